//! Files on web servers that behave well and badly. The Python tests cover TLS.

use std::fs;
use std::net::TcpListener;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use test_support::{Clips, passes_in_forked_child};
use video_frame::{ErrorKind, Progress, Queue, Source, Stage, VideoDecoder, watch};

use crate::reference::Played;
use crate::server::{Response, Server};

const NAME: &str = "clip.mov";

/// 300 frames in more than two megabytes, whose index is the sample table.
fn large_clip() -> (Clips, Played, usize) {
    let clips = Clips::default();
    let options = format!("-vf noise=alls=99:allf=t {} -preset ultrafast -qp 1", crate::H264);
    let size = clips.encode(NAME, 300, &options).metadata().unwrap().len() as usize;
    assert!(size > 2 << 20);
    let played = Played::new(&clips, NAME);
    (clips, played, size)
}

#[test]
fn ranges_fetch_a_part_of_the_file_over_one_connection() {
    let (clips, played, size) = large_clip();
    let server = Server::of_folder(clips.path(""), true);
    let video = VideoDecoder::open(server.source(NAME)).unwrap();
    played.check(&video, &[70], &Queue::cpu()).unwrap();
    assert!(server.bytes_sent() < size / 2, "{} of {size}", server.bytes_sent());
    assert!(server.requests() > 2 && server.connections() == 1);
}

#[test]
fn a_late_frame_costs_only_the_first_bytes_of_the_keys_before_it() {
    let (clips, played, size) = large_clip();
    let server = Server::of_folder(clips.path(""), true);
    played.check(&VideoDecoder::open(server.source(NAME)).unwrap(), &[290], &Queue::cpu()).unwrap();
    assert!(server.bytes_sent() < size / 2, "{} of {size}", server.bytes_sent());
}

#[test]
fn without_ranges_the_file_is_downloaded_once() {
    let (clips, played, _) = large_clip();
    for is_chunked in [false, true] {
        let folder = clips.path("");
        let server =
            Server::new(move |request| Response { is_chunked, ..request.file(&folder, false) });
        let video = VideoDecoder::open(server.source(NAME)).unwrap();
        for indices in [&[149, 3, 70][..], &[13], &[0]] {
            played.check(&video, indices, &Queue::cpu()).unwrap();
        }
        assert!(passes_in_forked_child(|| played.check(&video, &[99], &Queue::cpu()).unwrap()));
        assert_eq!(server.requests(), 1);
    }
}

#[test]
fn a_forked_child_makes_its_own_connection() {
    let (clips, played, _) = large_clip();
    let server = Server::of_folder(clips.path(""), true);
    let video = VideoDecoder::open(server.source(NAME)).unwrap();
    assert!(passes_in_forked_child(|| played.check(&video, &[99], &Queue::cpu()).unwrap()));
    played.check(&video, &[50], &Queue::cpu()).unwrap();
    assert_eq!(server.connections(), 2);
}

#[test]
fn a_response_that_always_breaks_off_is_an_error_after_four_attempts() {
    let clips = Clips::default();
    clips.encode("clip.mkv", 30, crate::H264);
    std::thread::scope(|scope| {
        for (knows_ranges, is_chunked) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let folder = clips.path("");
            let server = Server::new(move |request| Response {
                is_chunked,
                breaks_off: true,
                ..request.file(&folder, knows_ranges)
            });
            scope.spawn(move || {
                let error = VideoDecoder::open(server.source("clip.mkv")).unwrap_err();
                assert_eq!((error.kind(), server.requests()), (ErrorKind::Io, 4), "{error}");
            });
        }
    });
}

#[test]
fn passing_failures_are_tried_again() {
    let (clips, played, _) = large_clip();
    for knows_ranges in [true, false] {
        let (folder, count) = (clips.path(""), AtomicUsize::new(0));
        let server = Server::new(move |request| match count.fetch_add(1, SeqCst) % 6 {
            0 => Response { breaks_off: true, ..request.file(&folder, knows_ranges) },
            2 => Response::status(503),
            4 => Response::status(429),
            _ => request.file(&folder, knows_ranges),
        });
        let video = VideoDecoder::open(server.source(NAME)).unwrap();
        played.check(&video, &[70], &Queue::cpu()).unwrap();
    }
}

#[test]
fn a_file_that_changes_between_requests_is_an_error() {
    let (clips, played, _) = large_clip();
    for header in ["ETag", "Last-Modified", "no header, but another size"] {
        let (folder, is_new) = (clips.path(""), Arc::new(AtomicBool::new(false)));
        let (version, is_by_size) = (is_new.clone(), header.contains(' '));
        let server = Server::new(move |request| match is_by_size {
            true => request.file(&folder, true),
            false => request.file(&folder, true).with(header, &version.load(SeqCst).to_string()),
        });
        let video = VideoDecoder::open(server.source(NAME)).unwrap();
        is_new.store(true, SeqCst);
        if is_by_size {
            fs::write(clips.path(NAME), fs::read(clips.path(NAME)).unwrap().repeat(2)).unwrap();
        }
        let error = played.check(&video, &[70], &Queue::cpu()).unwrap_err();
        assert!(error.kind() == ErrorKind::Io && error.to_string().contains("changed"), "{error}");
    }
}

#[test]
fn a_range_other_than_the_one_asked_for_is_an_error() {
    let server = Server::new(|_| {
        Response { body: vec![0; 10], ..Response::status(206) }
            .with("Content-Range", "bytes 5-14/99")
    });
    let error = VideoDecoder::open(server.source(NAME)).unwrap_err();
    assert!(error.to_string().contains("another range"), "{error}");
}

#[test]
fn a_redirect_gets_no_password_and_is_renewed_when_it_expires() {
    let (clips, played, _) = large_clip();
    let (folder, is_valid) = (clips.path(""), Arc::new(AtomicBool::new(false)));
    let is_still_valid = is_valid.clone();
    let store = Server::new(move |request| {
        match request.header("authorization").is_none() && is_still_valid.swap(false, SeqCst) {
            true => request.file(&folder, true),
            false => Response::status(403),
        }
    });
    let front = Server::new(move |request| {
        // This is `me:p@ss` in Base64.
        if request.header("authorization") != Some("Basic bWU6cEBzcw==") {
            return Response::status(401);
        }
        is_valid.store(true, SeqCst);
        Response::status(302).with("Location", &store.url(NAME))
    });
    let video =
        VideoDecoder::open(Source::url(front.url("a").replace("//", "//me:p%40ss@"))).unwrap();
    played.check(&video, &[70], &Queue::cpu()).unwrap();
}

#[test]
fn a_refusal_names_its_cause_and_no_secret() {
    let server = Server::new(|request| match request.name.as_str() {
        "loop" => Response::status(302).with("Location", "loop?secret"),
        "local" => Response::status(302).with("Location", "file:///secret.mp4"),
        "malformed" => Response::status(302).with("Location", "http://127.0.0.1:secret/"),
        "empty" => Response::status(200),
        status => Response::status(status.parse().unwrap()),
    });
    for (name, kind, cause) in [
        ("404", ErrorKind::NotFound, "404 Not Found"),
        ("403", ErrorKind::Io, "403 Forbidden"),
        ("loop", ErrorKind::Io, "redirected more than"),
        ("local", ErrorKind::Io, "only to HTTP"),
        ("malformed", ErrorKind::Io, "URL is malformed"),
        ("empty", ErrorKind::InvalidData, "is empty"),
    ] {
        let url = server.url(name).replace("//", "//me:secret@") + "?secret#secret";
        let error = VideoDecoder::open(Source::url(url)).unwrap_err();
        let message = error.to_string();
        assert!(message.starts_with(&format!("{}: ", server.url(name))), "{message}");
        assert!(error.kind() == kind && message.contains(cause), "{message}");
        assert!(!format!("{error:?}").contains("secret"), "{error:?}");
    }
}

#[test]
fn the_wait_for_a_silent_server_can_be_cancelled() {
    for scheme in ["http", "https"] {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let source = Source::url(format!("{scheme}://{}/clip.mp4", silent.local_addr().unwrap()));
        silent.set_nonblocking(true).unwrap();
        let polls_since_connecting = AtomicUsize::new(0);
        let observer = move |progress: Progress| {
            assert_eq!(progress.stage, Stage::Waiting);
            // The connection stays open, so that only the observer can end the wait.
            let is_connected = polls_since_connecting.load(SeqCst) > 0
                || silent.accept().map(std::mem::forget).is_ok();
            match is_connected && polls_since_connecting.fetch_add(1, SeqCst) == 3 {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        let error = watch(observer, || VideoDecoder::open(source)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
    }
}
