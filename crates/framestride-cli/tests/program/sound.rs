//! `audio` and `spectrum --audio`.

use std::fs::File;
use std::io::BufReader;

use crate::failures::expect_error;
use crate::{Folder, values};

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
