//! One decoder among threads and processes.

use std::{fs, thread};

use test_support::{Clips, passes_in_forked_child};
use video_frame::{Queue, VideoDecoder};

use crate::H264;
use crate::reference::Played;

#[test]
fn threads_share_a_decoder() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", 40, H264)).unwrap();
    let played = Played::new(&clips, "clip.mp4");
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| played.check_any_request(&video, &Queue::cpu()));
        }
    });
}

#[test]
fn a_decoder_that_was_used_before_a_fork_serves_both_processes() {
    let clips = Clips::default();
    let video = VideoDecoder::open(clips.encode("clip.mp4", 40, H264)).unwrap();
    let played = Played::new(&clips, "clip.mp4");
    // The second request leaves a multithreaded decoder in the pool.
    played.check(&video, &[5, 30], &Queue::cpu()).unwrap();
    played.check(&video, &[23], &Queue::cpu()).unwrap();
    assert!(passes_in_forked_child(|| played.check_any_request(&video, &Queue::cpu())));
    played.check_any_request(&video, &Queue::cpu());
    assert!(passes_in_forked_child(move || drop(video)));
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn dropped_decoders_leave_no_memory_thread_or_file_descriptor() {
    let clips = Clips::default();
    let path = clips.encode("clip.mp4", 24, H264);
    let played = Played::new(&clips, "clip.mp4");
    let open_and_drop = || {
        let video = VideoDecoder::open(&path).unwrap();
        played.check(&video, &[10, 22], &Queue::cpu()).unwrap();
        played.check(&video, &[11], &Queue::cpu()).unwrap();
    };
    let counts =
        || ["task", "fd"].map(|of| fs::read_dir(format!("/proc/self/{of}")).unwrap().count());
    // SAFETY: it only reads the allocator's counters, which include FFmpeg's memory.
    let allocated = || unsafe { libc::mallinfo2().uordblks + libc::mallinfo2().hblkhd };
    // This runs in a child process, so that other tests' threads and files are not counted.
    assert!(passes_in_forked_child(|| {
        (0..20).for_each(|_| open_and_drop());
        let ([threads, descriptors], bytes) = (counts(), allocated());
        (0..300).for_each(|_| open_and_drop());
        (0..10_000).for_each(|_| drop(VideoDecoder::open(&path).unwrap()));
        // Threads cache some freed blocks, so some growth is allowed. A kilobyte per decoder is
        // less than leaking any part of one would add.
        assert!(allocated() < bytes + 300 * 1024, "from {bytes} bytes to {}", allocated());
        // The kernel may still list the last decoder's threads for a moment after they are joined.
        assert!(counts()[0] <= threads + core_types::num_threads());
        assert_eq!(counts()[1], descriptors);
    }));
}

#[test]
#[cfg(target_os = "linux")]
fn idle_decoders_end_their_threads_and_carry_on_later() {
    let clips = Clips::default();
    let (path, played) = (clips.encode("clip.mp4", 40, H264), Played::new(&clips, "clip.mp4"));
    let threads = || fs::read_dir("/proc/self/task").unwrap().count();
    assert!(passes_in_forked_child(|| {
        video_frame::set_num_threads(4);
        let videos = Vec::from_iter((0..10).map(|_| VideoDecoder::open(&path).unwrap()));
        let walk = |frames: std::ops::Range<usize>| {
            for video in &videos {
                frames.clone().for_each(|at| played.check(video, &[at], &Queue::cpu()).unwrap());
            }
        };
        walk(9..14);
        // Only the shared pool's threads should remain. The limit on the wait just keeps a failure
        // from hanging.
        let has_ended = |_| {
            thread::sleep(std::time::Duration::from_millis(50));
            threads() <= 4
        };
        assert!((0..1200).any(has_ended), "{} threads", threads());
        walk(14..40);
    }));
}

#[test]
#[cfg(target_os = "linux")]
fn memory_that_the_system_refuses_is_an_error() {
    let clips = Clips::default();
    let path = clips.encode("clip.mp4", 12, &format!("-vf scale=640:480 {H264}"));
    for megabytes in (10..400).step_by(97) {
        let hold_many = || {
            let statm = fs::read_to_string("/proc/self/statm").unwrap();
            let pages: u64 = statm.split(' ').next().unwrap().parse().unwrap();
            let most = pages * 4096 + (megabytes << 20);
            // SAFETY: it only reads the limit.
            unsafe {
                libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: most, rlim_max: most })
            };
            let mut held = Vec::with_capacity(2000);
            let error = (0..2000).find_map(|_| {
                let video = VideoDecoder::open(&path).inspect(|video| held.push(video.clone()));
                video.and_then(|of| of.frames_at(&[7], &Played::format(), &Queue::cpu())).err()
            });
            drop(held);
            assert!(error.unwrap().to_string().contains("memory"));
        };
        assert!(passes_in_forked_child(hold_many), "with {megabytes} MB");
    }
}
