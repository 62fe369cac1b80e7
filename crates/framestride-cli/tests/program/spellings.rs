//! Python's names for options and their values.

use core_tensor::DType;

use crate::{Folder, assert_same};

#[test]
fn pythons_spellings_give_the_same_frames() {
    let folder = Folder::new();
    for (own, pythons) in [
        ("--uniform 2 --colour grey --dtype f32", "--uniform 2 --color gray --dtype float32"),
        ("--uniform 2 --dtype f16 --stream 0", "--uniform 2 --dtype float16 --stream_index 0"),
        ("--all --dtype u8 --layout nhwc", "--all --dtype uint8 --dimension-order NHWC"),
        (
            "--all --shorter-side 9 --filter nearest",
            "--all --shorter_side=9 --interpolation nearest",
        ),
        ("--uniform 2 --flip horizontal", "--uniform 2 --horizontal_flip"),
        ("--uniform 2 --flip vertical", "--uniform 2 --vertical-flip"),
        (
            "--clips 1 --during 1..1.1 --clip-frames 9 --past-end repeat",
            "--clips 1 --during 1..1.1 --num_frames_per_clip 9 --policy repeat_last",
        ),
    ] {
        let frames = |words| folder.tensor(&format!("frames clip.mp4 --device cpu {words}"));
        assert_same(&frames(pythons), &frames(own), pythons);
    }
}

#[test]
fn pythons_dtypes_can_be_converted_to() {
    let folder = Folder::new();
    folder.run("frames clip.mp4 --indices 0 --device cpu -o in.npy");
    for (name, dtype) in [("int16", DType::I16), ("Complex64", DType::ComplexF32)] {
        let converted = folder.tensor(&format!("convert in.npy --dtype {name} --device cpu"));
        assert_eq!(converted.dtype(), dtype);
    }
}
