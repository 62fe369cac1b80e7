//! Where a file comes from, and which of its streams is read.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use test_support::{Clips, passes_in_forked_child};
use video_frame::{
    ContainerMetadata, ErrorKind, Queue, Source, StreamKind, VideoDecoder, VideoOptions,
};

use crate::reference::Played;
use crate::server::Server;
use crate::{H264, VP9};

#[test]
fn bytes_readers_and_urls_give_the_frames_of_the_file() {
    let clips = Clips::default();
    let servers = [true, false].map(|knows_ranges| Server::of_folder(clips.path(""), knows_ranges));
    // Nearly lossless noise, so that the file is larger than any buffer.
    for name in ["clip.mp4", "clip.ts"] {
        let path = clips.encode(name, 30, &format!("-vf noise=alls=30:allf=t {H264} -qp 1"));
        let played = Played::new(&clips, name);
        let local =
            [Source::bytes(fs::read(&path).unwrap()), Source::reader(File::open(&path).unwrap())];
        let remote = servers.iter().map(|server| server.source(name));
        for source in local.into_iter().chain(remote) {
            let video = VideoDecoder::open(source).unwrap();
            for indices in [&[29, 3, 17][..], &[13], &[0]] {
                played.check(&video, indices, &Queue::cpu()).unwrap();
            }
        }
    }
}

#[test]
fn other_schemes_go_to_ffmpeg_unless_they_lead_to_its_http_or_tls() {
    let clips = Clips::default();
    let path = clips.encode("clip.mp4", 30, H264);
    let video = VideoDecoder::open(Source::url(format!("file://{}", path.display()))).unwrap();
    Played::new(&clips, "clip.mp4").check(&video, &[29, 3], &Queue::cpu()).unwrap();

    let server = Server::of_folder(clips.path(""), true);
    for scheme in ["cache:http", "async:https", "tls", "rtmps", "absurd"] {
        let url = server.url("clip.mp4").replace("http", scheme);
        let error = VideoDecoder::open(Source::url(url)).unwrap_err();
        assert!(error.to_string().contains("not supported"), "{error}");
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_reader_is_refused_in_a_forked_child_and_goes_on_in_the_parent() {
    let clips = Clips::default();
    let path = clips.encode("clip.mp4", 30, H264);
    let played = Played::new(&clips, "clip.mp4");
    let video = VideoDecoder::open(Source::reader(File::open(path).unwrap())).unwrap();
    assert!(passes_in_forked_child(|| {
        let error = played.check(&video, &[17], &Queue::cpu()).unwrap_err();
        assert!(error.kind() == ErrorKind::Io && error.to_string().contains("after a fork"));
    }));
    played.check(&video, &[17], &Queue::cpu()).unwrap();
}

/// A reader that returns a few bytes at a time, and fails while its flag is set.
struct Flaky(Cursor<Vec<u8>>, Arc<AtomicBool>);

impl Read for Flaky {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.load(Ordering::Relaxed) {
            return Err(io::Error::other("the disk is away"));
        }
        (&mut self.0).take(300).read(buffer)
    }
}

impl Seek for Flaky {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

#[test]
fn the_error_of_a_reader_is_passed_on_and_the_decoder_recovers() {
    let clips = Clips::default();
    for name in ["clip.mp4", "clip.mkv", "clip.ts"] {
        let options = format!("-vf noise=alls=30:allf=t {H264} -qp 1");
        let bytes = fs::read(clips.encode(name, 30, &options)).unwrap();
        let (played, is_away) = (Played::new(&clips, name), Arc::new(AtomicBool::new(false)));
        let source = Source::reader(Flaky(Cursor::new(bytes), is_away.clone()));
        let video = VideoDecoder::open(source.clone()).unwrap();
        is_away.store(true, Ordering::Relaxed);
        let outcomes =
            [played.check(&video, &[11, 23], &Queue::cpu()), VideoDecoder::open(source).map(drop)];
        for error in outcomes.map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::Io, "{name}: {error}");
            assert_eq!(error.to_string(), "<reader>: the disk is away");
        }
        is_away.store(false, Ordering::Relaxed);
        played.check(&video, &[11, 23], &Queue::cpu()).unwrap();
    }
}

#[test]
fn streams_are_listed_and_any_can_be_chosen() {
    let clips = Clips::default();
    clips.encode("small.mkv", 10, &format!("-vf scale=48:32 {VP9}"));
    clips.encode("large.mkv", 20, H264);
    clips.ffmpeg(
        "-i small.mkv -f lavfi -i sine=d=1 -i large.mkv -map 0 -map 1 -map 2 -c:v copy -c:a flac \
         -disposition:0 0 -disposition:2 default -metadata title=Both -metadata:s:1 language=fra \
         both.mkv",
    );
    let path = clips.path("both.mkv");
    let container = ContainerMetadata::read(&path).unwrap();
    let listed = Vec::from_iter(container.streams.iter().map(|of| (of.kind, of.codec.as_str())));
    let video = StreamKind::Video;
    assert_eq!(listed, [(video, "vp9"), (StreamKind::Audio, "flac"), (video, "h264")]);
    assert_eq!([&container.tags["title"], &container.streams[1].tags["language"]], ["Both", "fra"]);
    assert_eq!((container.best_video_stream, container.best_audio_stream), (Some(2), Some(1)));

    for (options, name) in
        [(VideoOptions::new(), "large.mkv"), (VideoOptions::new().stream(0), "small.mkv")]
    {
        Played::new(&clips, name).check_any_request(&options.open(&path).unwrap(), &Queue::cpu());
    }
    for stream in [1, 3, usize::MAX] {
        let error = VideoOptions::new().stream(stream).open(&path).unwrap_err();
        assert!(error.to_string().ends_with(&format!("it has no video stream {stream}")));
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}
