//! What the commands print and write.

use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::{Folder, has_vulkan, values};

#[test]
fn probe_describes_the_video() {
    let folder = Folder::new();
    let object: Value = folder.run("probe clip.mp4 --json").parse().unwrap();
    for (pointer, expected) in [
        ("/num_frames", json!(30)),
        ("/width", json!(96)),
        ("/height", json!(64)),
        ("/frame_rate", json!(25.0)),
        ("/duration_seconds", json!(1.2)),
        ("/picture/pixel_format", json!("yuv420p")),
        ("/container/streams/0/codec", json!("h264")),
    ] {
        assert_eq!(object.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert!(folder.run("probe clip.mp4").contains("96x64"));
}

#[test]
fn devices_accounts_for_every_backend() {
    let listing: Value = Folder::new().run("devices --json").parse().unwrap();
    let has = |list: &str, backend: &str| {
        listing[list].as_array().unwrap().iter().any(|entry| entry["backend"] == backend)
    };
    assert!(has("devices", "cpu"));
    assert_eq!(has("devices", "vulkan"), has_vulkan());
    assert!(
        ["vulkan", "cuda", "hip"].iter().all(|name| has("devices", name) != has("absent", name))
    );
}

#[test]
fn a_contact_sheet_has_the_frames_in_reading_order() {
    let folder = Folder::new();
    let tensor = folder.tensor("frames clip.mp4 --uniform 3 --size 10x6 --layout nhwc");
    folder.run("frames clip.mp4 --uniform 3 --size 10x6 -o sheet.png");
    let file = BufReader::new(File::open(folder.0.path("sheet.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    assert_eq!(reader.info().size(), (24, 16));
    let mut sheet = vec![0; 24 * 16 * 3];
    reader.next_frame(&mut sheet).unwrap();

    let rows = [(0, 0), (0, 14), (10, 0)]
        .into_iter()
        .flat_map(|(top, left)| (top..top + 6).map(move |row| (row * 24 + left) * 3));
    let cells: Vec<u8> = rows.flat_map(|start| sheet[start..start + 30].to_vec()).collect();
    assert_eq!(cells, tensor.to_vec::<u8>().unwrap());
}

#[test]
fn vulkan_keeps_its_kernels_on_disk_and_replaces_damaged_ones() {
    if !has_vulkan() {
        return;
    }
    let folder = Folder::new();
    let run = |device| {
        values(
            &folder.tensor(&format!("frames clip.mp4 --uniform 3 --dtype f32 --device {device}")),
        )
    };
    // A rewritten entry has a new inode.
    let entries = || -> std::collections::BTreeMap<_, _> {
        let files = fs::read_dir(folder.0.path("cache")).unwrap().map(Result::unwrap);
        files
            .map(|file| {
                (file.path(), (file.metadata().unwrap().ino(), fs::read(file.path()).unwrap()))
            })
            .collect()
    };
    let first = run("vulkan");
    let is_close = |(gpu, cpu): (&f32, f32)| (gpu - cpu).abs() < 16.0 * f32::EPSILON;
    assert!(first.iter().zip(run("cpu")).all(is_close));
    let stored = entries();
    assert_eq!(stored.len(), 2, "the SPIR-V and the pipeline");
    assert!(run("vulkan") == first && entries() == stored);

    for (path, (_, bytes)) in &stored {
        fs::write(path, &bytes[..bytes.len() - 4]).unwrap();
    }
    assert!(run("vulkan") == first);
    assert!(entries().iter().all(|(path, (_, bytes))| bytes.len() == stored[path].1.len()));
}

#[test]
fn selftest_and_bench_run_what_the_word_picks() {
    let folder = Folder::new();
    let table = folder.run("selftest fills_at --device cpu");
    assert!(table.ends_with("1 passed, 0 failed, 0 skipped\n"), "{table}");
    let figures = folder.run("bench picture --device cpu");
    assert!(figures.lines().count() == 2 && figures.ends_with("µs\n"), "{figures}");
    for words in ["selftest absurd", "bench absurd", "selftest --device cuda:99"] {
        assert_eq!(folder.command(words).output().unwrap().status.code(), Some(1), "{words}");
    }
}

#[test]
fn text_from_a_file_stays_text() {
    let (folder, title) = (Folder::new(), "\"\u{1b}[2J\u{9b}31m\u{7f}é");
    folder.0.ffmpeg(&format!("-i clip.mp4 -c copy -metadata title={title} tagged.mkv"));
    let [plain, json] =
        ["probe tagged.mkv", "probe tagged.mkv --json"].map(|words| folder.run(words));
    assert!(!(plain + &json).contains(|letter: char| letter.is_control() && letter != '\n'));
    let object: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(object["container"]["tags"]["title"], title);
}

#[test]
fn a_name_in_the_log_is_escaped() {
    let (folder, name) = (Folder::new(), "\u{1b}]0;a\u{7}\nb\u{9b}.mp4");
    fs::rename(folder.0.path("clip.mp4"), folder.0.path(name)).unwrap();
    let mut command = folder.command(&format!("frames {name} --indices 0 --device cpu -o out.npy"));
    let log = String::from_utf8(command.env("RUST_LOG", "trace").output().unwrap().stderr).unwrap();
    assert!(log.contains(r"\u{1b}]0;a\u{7}\nb\u{9b}.mp4"), "{log}");
    assert!(!log.contains(|letter: char| letter.is_control() && letter != '\n'));
}
