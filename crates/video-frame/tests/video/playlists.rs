//! HLS and DASH, and which files a playlist is allowed to open.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use test_support::Clips;
use video_frame::{AudioDecoder, ErrorKind, Queue, Source, VideoDecoder};

use crate::H264;
use crate::reference::Played;
use crate::server::{Response, Server};

const HLS: &str = "-hls_time 0.48 -hls_playlist_type vod";
const DASH: &str = "-seg_duration 0.48";

/// A folder with `clip.mp4`, whose three groups of pictures are copied into the playlist `name`.
fn packaged(name: &str, options: &str) -> (Clips, Played) {
    let clips = Clips::default();
    clips.encode("clip.mp4", 36, H264);
    fs::write(clips.path("key"), "sixteen bytes...").unwrap();
    fs::write(clips.path("key.info"), "key\nkey\n").unwrap();
    clips.ffmpeg(&format!("-i clip.mp4 -c copy {options} {name}"));
    let played = Played::new(&clips, "clip.mp4");
    (clips, played)
}

#[test]
fn each_kind_of_playlist_gives_the_frames_of_its_clip() {
    for (name, options) in [
        ("list.m3u8", HLS.into()),
        ("list.m3u8", format!("{HLS} -hls_flags single_file")),
        ("list.m3u8", format!("{HLS} -hls_key_info_file key.info")),
        ("list.m3u8", format!("{HLS} -hls_segment_type fmp4")),
        ("list.m3u8", format!("{HLS} -hls_segment_type fmp4 -hls_flags single_file")),
        ("list.mpd", DASH.into()),
        ("list.mpd", format!("{DASH} -use_template 0")),
        ("list.mpd", format!("{DASH} -use_timeline 0")),
        ("list.mpd", format!("{DASH} -single_file 1")),
    ] {
        let (clips, played) = packaged(name, &options);
        for knows_ranges in [true, false] {
            let server = Server::of_folder(clips.path(""), knows_ranges);
            let video = VideoDecoder::open(server.source(name)).expect(&options);
            assert_eq!(video.metadata().num_frames, 36, "{options}");
            for indices in [&[35, 2, 14][..], &[25], &[13], &[0]] {
                played.check(&video, indices, &Queue::cpu()).expect(&options);
            }
        }
    }
}

#[test]
fn a_manifest_gives_the_sound_and_the_frames_of_its_clip() {
    let clips = Clips::default();
    clips.ffmpeg(&format!(
        "-f lavfi -i testsrc2=s=96x64:d=8 -f lavfi -i anoisesrc=d=8:r=8000:seed=1 {H264} \
         -c:a flac -sample_fmt s16 -strict -2 clip.mp4"
    ));
    clips.ffmpeg("-i clip.mp4 -c copy -strict -2 -seg_duration 1 -dash_segment_type mp4 list.mpd");
    let source = Server::of_folder(clips.path(""), true).source("list.mpd");
    let video = VideoDecoder::open(source.clone()).unwrap();
    Played::new(&clips, "clip.mp4").check(&video, &[199, 30], &Queue::cpu()).unwrap();
    let [remote, local] =
        [source, clips.path("clip.mp4").into()].map(|source| AudioDecoder::open(source).unwrap());
    for seconds in [6.0..7.0, 2.5..3.0, 0.0..7.5] {
        let [remote, local] = [&remote, &local].map(|audio| {
            audio.samples(seconds.clone(), &Queue::cpu()).unwrap().data.to_vec::<f32>().unwrap()
        });
        assert!(remote == local, "{seconds:?}");
    }
}

#[test]
fn a_master_playlist_and_its_variant_may_both_be_redirected() {
    let (clips, played) = packaged("list.m3u8", HLS);
    let master = "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\nlist.m3u8\n";
    fs::write(clips.path("master.m3u8"), master).unwrap();
    let folder = clips.path("");
    let server = Server::new(move |request| {
        let mut request = request.clone();
        match request.name.clone().split_once('/') {
            None if request.name == "watch" => {
                Response::status(302).with("Location", "a/master.m3u8")
            }
            Some(("a", "list.m3u8")) => Response::status(307).with("Location", "../b/list.m3u8"),
            Some(("a", name @ "master.m3u8") | ("b", name)) => {
                request.name = name.into();
                request.file(&folder, true)
            }
            _ => Response::status(404),
        }
    });
    let video = VideoDecoder::open(server.source("watch")).unwrap();
    played.check(&video, &[35, 2, 14], &Queue::cpu()).unwrap();
}

#[test]
fn any_part_that_is_missing_or_empty_is_an_error_that_names_it() {
    let encrypted = format!("{HLS} -hls_key_info_file key.info");
    for (name, options, parts) in [
        ("list.m3u8", HLS, &["list0.ts", "list1.ts", "list2.ts"][..]),
        ("list.m3u8", &encrypted, &["key", "list1.ts"]),
        (
            "list.mpd",
            DASH,
            &["init-stream0.m4s", "chunk-stream0-00002.m4s", "chunk-stream0-00003.m4s"],
        ),
    ] {
        let (clips, _) = packaged(name, options);
        for (&part, status) in parts.iter().flat_map(|part| [(part, 404), (part, 200)]) {
            let folder = clips.path("");
            let server = Server::new(move |request| match request.name == part {
                true => Response::status(status),
                false => request.file(&folder, true),
            });
            let error = VideoDecoder::open(server.source(name)).unwrap_err();
            assert!(error.kind() == ErrorKind::Io && error.to_string().contains(part), "{error}");
        }
    }
}

#[test]
fn a_segment_that_fails_later_is_an_error_and_the_decoders_recover() {
    let clips = Clips::default();
    clips.ffmpeg(
        "-f lavfi -i testsrc2=s=96x64:d=20 -f lavfi -i sine=d=20:r=8000 -c:v libx264 -g 25 \
         -preset ultrafast -hls_time 4 -hls_playlist_type vod list.m3u8",
    );
    let (folder, is_away) = (clips.path(""), Arc::new(AtomicBool::new(false)));
    let fails = is_away.clone();
    let server =
        Server::new(move |request| match request.name == "list3.ts" && fails.load(SeqCst) {
            true => Response::status(403),
            false => request.file(&folder, true),
        });
    let video = VideoDecoder::open(server.source("list.m3u8")).unwrap();
    let audio = AudioDecoder::open(server.source("list.m3u8")).unwrap();
    let played = Played::new(&clips, "list.m3u8");
    let sound = || audio.samples(.., &Queue::cpu()).map(|all| all.data.to_vec::<f32>().unwrap());
    let whole = sound().unwrap();

    is_away.store(true, SeqCst);
    for error in [played.check(&video, &[350], &Queue::cpu()).unwrap_err(), sound().unwrap_err()] {
        assert!(error.kind() == ErrorKind::Io && error.to_string().contains("list3.ts"), "{error}");
    }
    is_away.store(false, SeqCst);
    played.check(&video, &[350], &Queue::cpu()).unwrap();
    assert!(sound().unwrap() == whole);
}

#[test]
fn a_live_playlist_and_a_wrong_key_are_refused() {
    let (clips, _) = packaged("list.m3u8", &format!("{HLS} -hls_key_info_file key.info"));
    let server = Server::of_folder(clips.path(""), true);
    let list = fs::read_to_string(clips.path("list.m3u8")).unwrap();
    fs::write(clips.path("live.m3u8"), list.replace("#EXT-X-ENDLIST", "")).unwrap();
    fs::write(clips.path("key"), "another key.....").unwrap();
    for (name, cause) in [("live.m3u8", "it is live"), ("list.m3u8", "key is wrong")] {
        let error = VideoDecoder::open(server.source(name)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_playlist_on_the_network_opens_no_local_file() {
    for (name, options, segment) in [("list.m3u8", HLS, "list1"), ("list.mpd", DASH, "chunk-")] {
        let (clips, _) = packaged(name, options);
        let list = fs::read_to_string(clips.path(name)).unwrap();
        let local = format!("file://{}", clips.path(segment).display());
        fs::write(clips.path(name), list.replace(segment, &local)).unwrap();
        let error = VideoDecoder::open(Server::of_folder(clips.path(""), true).source(name));
        assert!(error.unwrap_err().to_string().contains("only to HTTP"));
    }
}

#[test]
fn a_local_list_opens_no_url_and_no_other_file() {
    let (clips, _) = packaged("list.m3u8", HLS);
    clips.ffmpeg(&format!("-i clip.mp4 -c copy {DASH} list.mpd"));
    let server = Server::of_folder(clips.path(""), true);
    let [hls, dash] =
        ["list.m3u8", "list.mpd"].map(|name| fs::read_to_string(clips.path(name)).unwrap());
    for base in [server.url(""), clips.path("").display().to_string()] {
        for list in [
            hls.replace("\nlist", &format!("\n{base}list")),
            dash.replace("\"init-", &format!("\"{base}init-"))
                .replace("\"chunk-", &format!("\"{base}chunk-")),
            format!("ffconcat version 1.0\nfile '{base}clip.mp4'\n"),
        ] {
            let path = clips.path("local");
            fs::write(&path, &list).unwrap();
            let url = Source::url(format!("file://{}", path.display()));
            for source in [Source::path(path), url, Source::bytes(list)] {
                let error = VideoDecoder::open(source).unwrap_err();
                assert!(error.to_string().contains("a list of other files"), "{error}");
            }
        }
    }
    assert_eq!(server.connections(), 0);
}
