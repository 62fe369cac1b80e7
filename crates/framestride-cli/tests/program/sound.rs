//! `audio` and `spectrum --audio`.

use std::fs::{self, File};
use std::io::BufReader;

use crate::failures::expect_error;
use crate::{Folder, assert_same, values};

/// With `tones.wav`: 1 kHz for a second and then 3 kHz, at 8000 samples a second.
fn folder() -> Folder {
    let folder = Folder::new();
    let tones = "aevalsrc=sin(2*PI*t*(1000+2000*floor(t))):s=8000:d=2";
    folder.0.ffmpeg(&format!("-f lavfi -i {tones} -c:a pcm_f32le tones.wav"));
    folder
}

#[test]
fn a_time_range_is_written_as_channels_of_samples() {
    let folder = folder();
    let tensors = folder.tensors("audio tones.wav --during 0.5..1.5 --channels 2 --device cpu");
    let played = folder.0.ffmpeg("-i tones.wav -f f32le -");
    let played = played.as_chunks().0[4000..12_000].iter().map(|&bytes| f32::from_le_bytes(bytes));
    assert_eq!(tensors["samples"].shape(), [2, 8000]);
    assert!(values(&tensors["samples"]) == Vec::from_iter(played).repeat(2));
    assert_eq!(values(&tensors["sample_rate"]), [8000.0]);
    assert_eq!(folder.tensor("audio tones.wav --sample-rate 100 --device cpu").shape(), [1, 200]);
    assert!(folder.run("probe tones.wav").contains("1 x 8000 Hz"));
    expect_error(
        &mut folder.command("audio clip.mp4 -o out.npy"),
        &["clip.mp4", "no audio stream"],
    );
}

#[test]
fn a_spectrogram_has_time_across_and_frequency_upwards() {
    let folder = folder();
    folder.run("spectrum tones.wav --audio --device cpu -o tones.png");
    let file = BufReader::new(File::open(folder.0.path("tones.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    // A column for each 256 samples, and a row for each 8000/1024 Hz.
    assert_eq!(reader.info().size(), (63, 513));
    let mut levels = vec![0; 63 * 513];
    reader.next_frame(&mut levels).unwrap();
    for (column, row) in [(15, 512 - 128), (47, 512 - 384)] {
        assert_eq!((0..513).max_by_key(|row| levels[row * 63 + column]), Some(row));
        assert!(levels[row * 63 + column] >= 254, "a sine at full scale is white");
    }
}

#[test]
fn sound_is_streamed_whatever_the_limit_on_a_tensor() {
    let folder = folder();
    let whole = folder.tensor("audio tones.wav --channels 3 --device cpu");
    let batched =
        folder.tensor("audio tones.wav --channels 3 --limit tensor_bytes=4000 --device cpu");
    assert_same(&batched, &whole, "in batches");

    std::os::unix::fs::symlink("/dev/stdout", folder.0.path("pipe.npy")).unwrap();
    let piped = folder.command("audio tones.wav --channels 3 --device cpu -o pipe.npy").output();
    assert!(piped.unwrap().stdout == fs::read(folder.0.path("out.NPY")).unwrap());
}

#[test]
fn a_long_spectrogram_shows_a_click_in_its_own_column() {
    let folder = Folder::new();
    // The click is at the boundary of two batches, and each column covers two hops of 256 samples.
    let click = "aevalsrc=eq(n\\,131072):s=8000:d=100";
    folder.0.ffmpeg(&format!("-f lavfi -i {click} click.wav"));
    folder.run("spectrum click.wav --audio --limit tensor_bytes=3300000 --device cpu -o click.png");
    let file = BufReader::new(File::open(folder.0.path("click.png")).unwrap());
    let mut reader = png::Decoder::new(file).read_info().unwrap();
    assert_eq!(reader.info().size(), (1563, 513));
    let mut levels = vec![0; 1563 * 513];
    reader.next_frame(&mut levels).unwrap();
    let row = &levels[100 * 1563..][..1563];
    assert_eq!(Vec::from_iter((0..1563).filter(|&column| row[column] > 0)), [255, 256]);
}

#[test]
fn a_cut_file_is_refused_unless_it_is_allowed() {
    let folder = folder();
    let bytes = fs::read(folder.0.path("tones.wav")).unwrap();
    fs::write(folder.0.path("cut.wav"), &bytes[..bytes.len() - 4 * 8000]).unwrap();
    for words in ["audio cut.wav -o cut.npy", "spectrum cut.wav --audio -o cut.png"] {
        expect_error(
            &mut folder.command(&format!("{words} --device cpu")),
            &["cut.wav", "cut short"],
        );
        folder.run(&format!("{words} --allow-truncated --device cpu"));
    }
    for (name, is_cut) in [("cut.wav", true), ("tones.wav", false), ("clip.mp4", false)] {
        assert_eq!(folder.run(&format!("probe {name}")).contains("cut short"), is_cut);
        let field = format!("\"is_truncated\": {is_cut}");
        assert!(folder.run(&format!("probe {name} --json")).contains(&field));
    }
    assert_eq!(folder.tensor("audio cut.wav --allow-truncated --device cpu").shape(), [1, 8000]);
    assert_eq!(folder.tensor("audio cut.wav --during 0..0.5 --device cpu").shape(), [1, 4000]);
}
