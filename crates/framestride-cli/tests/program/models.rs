//! `run`, and `probe` of a model. Most methods of `pictures.pte` double their input, so their
//! outputs can be compared with what `frames` gives.

use std::fs;

use core_tensor::{DType, Queue, Tensor, load_safetensors, save_safetensors};
use serde_json::{Value, json};

use crate::failures::expect_error;
use crate::{Folder, assert_same, has_vulkan, values};

fn with_models() -> Folder {
    let folder = Folder::new();
    folder.add_program("pictures.pte", "model.pte");
    folder.add_program("dynamic-batch.pte", "dynamic.pte");
    folder
}

fn doubled(folder: &Folder, words: &str) -> Tensor {
    folder.tensor(&format!("frames clip.mp4 {words}")).cast(DType::F32).unwrap().mul(2).unwrap()
}

#[test]
fn an_image_model_gives_a_row_of_each_output_for_each_frame() {
    let folder = with_models();
    // The model takes 4 frames, and the decoder gives up to 256 at once. These leave a last batch
    // that is partly padding, and clips of 3 frames lie across the model's batches.
    for (selection, device) in [
        ("--uniform 4", "cpu"),
        ("--indices 7", "cpu"),
        ("--fps 250.5", "cpu"),
        ("--clips 90 --clip-frames 3", "cpu"),
        ("--all", if has_vulkan() { "vulkan" } else { "cpu" }),
    ] {
        let words = format!("clip.mp4 {selection} --normalize imagenet --device {device}");
        let frames = folder.tensors(&format!("frames {words} --size 8x6"));
        let outputs = folder.tensors(&format!("run model.pte {words}"));
        assert_eq!(outputs.len(), 6);
        for label in ["indices", "pts_seconds", "duration_seconds"] {
            assert_same(&outputs[label], &frames[label], selection);
        }
        let frames = &frames["frames"];
        assert_same(&outputs["0"], &frames.mul(2).unwrap(), selection);
        let corners = frames.select(-1, 0).unwrap().select(-1, 0).unwrap();
        assert_same(&outputs["1"], &corners.gt(0).unwrap(), selection);
        assert_same(&outputs["2"], &frames.max([-2, -1]).unwrap(), selection);
    }
}

#[test]
fn frames_are_formatted_as_by_the_frames_command_and_then_cast() {
    let folder = with_models();
    for (given, implied) in [
        ("--dtype f32", "--size 8x6"),
        ("--dtype u8 --colour bgr", "--size 8x6"),
        ("--mean 0.5 --std 0.25 --crop 40x40", "--size 8x6"),
        ("--dtype f16 --shorter-side 7 --crop 8x6", "--layout nchw"),
        ("--dtype f32 --letterbox 8x6", "--layout nchw"),
    ] {
        let output = folder.tensor(&format!("run model.pte clip.mp4 --uniform 5 {given}"));
        assert_same(&output, &doubled(&folder, &format!("--uniform 5 {given} {implied}")), given);
    }
}

#[test]
fn a_model_of_grey_bytes_needs_no_option_and_its_scalar_gets_a_row_for_each_frame() {
    let folder = with_models();
    let frames = folder.tensor("frames clip.mp4 --uniform 3 --size 8x6 --colour grey");
    let sums = folder.tensor("run model.pte clip.mp4 --uniform 3 --method grey_total");
    assert_same(&sums, &frames.sum([1, 2, 3]).unwrap(), "");
}

#[test]
fn a_clip_model_gets_clips_in_its_own_order_of_axes() {
    let folder = with_models();
    let run = |words: &str| folder.tensors(&format!("run model.pte clip.mp4 --dtype f32 {words}"));
    let clips = doubled(&folder, "--clips 3 --clip-frames 4 --size 8x6 --dtype f32");
    assert_same(&run("--clips 3 --method by_frame")["0"], &clips, "by frame");
    let by_channel = clips.transpose(1, 2).unwrap();
    assert_same(&run("--clips 3 --method by_channel")["0"], &by_channel, "by channel");

    let cut = run("--range 0:10 --method by_frame");
    let indices = [0_i64, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9];
    assert_same(
        &cut["indices"],
        &Tensor::from_slice(&indices, &[3, 4], &Queue::cpu()).unwrap(),
        "",
    );
    let frames = doubled(&folder, "--indices 0,1,2,3,4,5,6,7,8,9,9,9 --size 8x6 --dtype f32");
    assert_same(&cut["0"], &frames.reshape(&[3, 4, 3, 6, 8]).unwrap(), "cut into clips");
    let short = doubled(&folder, "--indices 0,1,2,2 --size 8x6 --dtype f32").unsqueeze(0).unwrap();
    assert_same(&run("--range 0:3 --method by_frame")["0"], &short, "less than one clip");

    let clip = doubled(&folder, "--clips 1 --clip-frames 3 --size 8x6 --dtype f32");
    for axis in [1, 2] {
        let output = &run(&format!("--clips 1 --method three_frames --time-axis {axis}"))["0"];
        assert_same(output, &clip.transpose(1, axis).unwrap(), "three frames");
    }
}

#[test]
fn a_dynamic_batch_has_any_size_up_to_its_bound() {
    let folder = with_models();
    let expected = doubled(&folder, "--all --size 8x6 --dtype f32");
    for option in ["", " --batch-size 7", " --batch-size 64"] {
        let words = format!("run dynamic.pte clip.mp4 --all --dtype f32{option}");
        assert_same(&folder.tensor(&words), &expected, option);
    }
    let words = "run dynamic.pte clip.mp4 --all --dtype f32 --batch-size 65 -o out.npy";
    expect_error(&mut folder.command(words), &["up to [64, 3, 6, 8]", "cannot be 65"]);
}

#[test]
fn a_file_of_tensors_is_given_to_the_model_as_it_is() {
    let folder = with_models();
    let frames = folder.tensor("frames clip.mp4 --uniform 4 --size 8x6 --dtype f32");
    frames.save_npy(folder.0.path("in.npy")).unwrap();
    save_safetensors(folder.0.path("in.safetensors"), [("0", &frames)]).unwrap();
    for input in ["in.npy", "in.safetensors"] {
        let outputs = folder.tensors(&format!("run model.pte {input}"));
        assert_eq!(Vec::from_iter(outputs.keys()), ["0", "1", "2"]);
        assert_eq!(values(&outputs["0"]), values(&frames.mul(2).unwrap()));
    }
}

#[test]
fn external_weights_give_pytorchs_answer() {
    let folder = Folder::new();
    for name in ["external.pte", "external.ptd", "external.safetensors"] {
        folder.add_program(name, name);
    }
    let recorded = load_safetensors(folder.0.path("external.safetensors"), &Queue::cpu()).unwrap();
    recorded["0.forward.input.0"].save_npy(folder.0.path("in.npy")).unwrap();
    let output = folder.tensor("run external.pte in.npy --weights external.ptd");
    let error = output.sub(&recorded["0.forward.output.0"]).unwrap().abs().unwrap();
    assert!(values(&error).iter().all(|&error| error < 1e-5));
    expect_error(&mut folder.command("run external.pte in.npy -o out.npy"), &[".ptd file"]);
    assert!(folder.run("probe external.pte").contains("it needs a .ptd file"));
}

#[test]
fn what_does_not_fit_the_model_is_an_error_and_leaves_an_older_output_intact() {
    let folder = with_models();
    folder.run("frames clip.mp4 --uniform 3 --size 8x6 --dtype f32 -o three.safetensors");
    folder.run("frames clip.mp4 --uniform 3 --size 8x6 --dtype f32 -o three.npy");
    fs::write(folder.0.path("out.npy"), "older").unwrap();
    for (words, cause) in [
        ("clip.mp4 --all", "does not say how its pixels are scaled"),
        ("clip.mp4 --all --dtype f32 --size 8x8", "the frames are 8x8; give --size or --crop 8x6"),
        ("clip.mp4 --all --dtype f32 --colour grey", "none of its axes"),
        ("clip.mp4 --all --dtype f32 --layout nhwc", "none of its axes"),
        ("clip.mp4 --all --dtype f32 --batch-size 2", "--batch-size cannot be 2"),
        ("clip.mp4 --all --dtype f32 --method grey_total", "cannot hold pixels of f32"),
        ("clip.mp4 --all --dtype f32 --method three_frames", "--time-axis"),
        ("clip.mp4 --all --dtype f32 --method batch_total", "has no row for each of the 2"),
        ("clip.mp4 --all --dtype f32 --method absent", "by_channel"),
        ("clip.mp4 --range 0:0 --dtype f32", "no frame is selected"),
        ("clip.mp4 --clips 2 --clip-frames 5 --dtype f32 --method by_frame", "4 frames, not 5"),
        ("three.npy", "[4, 3, 6, 8]"),
        ("three.safetensors", "takes tensors named [\"0\"]"),
    ] {
        expect_error(&mut folder.command(&format!("run model.pte {words} -o out.npy")), &[cause]);
        assert_eq!(fs::read(folder.0.path("out.npy")).unwrap(), b"older");
    }
    for words in [
        "run model.pte clip.mp4 --dtype f32 -o out.npy",
        "run model.pte clip.mp4 --dtype f32 --seed 1 -o out.npy",
        "run model.pte three.npy --all -o out.npy",
        "run model.pte three.npy --normalize imagenet -o out.npy",
        "probe clip.mp4 --profile",
    ] {
        assert_eq!(folder.command(words).output().unwrap().status.code(), Some(2), "{words}");
    }
}

#[test]
fn damage_late_in_the_video_leaves_no_output() {
    let folder = with_models();
    let mut bytes = fs::read(folder.0.path("clip.mp4")).unwrap();
    bytes[folder.0.packets("clip.mp4")[25].clone()].fill(0xff);
    fs::write(folder.0.path("clip.mp4"), bytes).unwrap();
    let words = "run model.pte clip.mp4 --fps 500 --dtype f32 -o out.safetensors";
    expect_error(&mut folder.command(words), &["cannot be decoded"]);
    assert!(!folder.0.path("out.safetensors").exists());
}

#[test]
fn probe_describes_a_model_whatever_its_name_and_times_it() {
    let folder = with_models();
    folder.add_program("dynamic-batch.pte", "model.bin");
    let text = folder.run("probe model.bin --profile --device cpu");
    for part in ["input 0   f32 up to [64, 3, 6, 8]", "can run   yes", "in all, on cpu"] {
        assert!(text.contains(part), "{text}");
    }
    let object: Value = folder.run("probe model.pte --json --profile").parse().unwrap();
    let methods = object["methods"].as_array().unwrap();
    let forward = methods.iter().find(|method| method["name"] == "forward").unwrap();
    let flags =
        json!({ "shape": [4, 3], "dtype": "bool", "is_dynamic": false, "is_number": false });
    assert_eq!(forward["outputs"][1], flags);
    assert_eq!((&object["missing"], &object["operators"]["aten::amax"]), (&json!([]), &json!(1)));
    assert!(object["profile"]["operations"][0]["seconds"].is_f64());

    let mut program = fs::read(folder.0.path("model.pte")).unwrap();
    let name = program.windows(10).position(|bytes| bytes == b"aten::amax").unwrap();
    program[name + 8] = b'\n';
    fs::write(folder.0.path("unknown.pte"), program).unwrap();
    let text = folder.run("probe unknown.pte");
    assert!(text.ends_with("missing   the operator aten::am x.out\ncan run   no\n"), "{text}");

    fs::write(folder.0.path("damaged.pte"), "Not a model.").unwrap();
    expect_error(&mut folder.command("probe damaged.pte"), &["damaged.pte", "ExecuTorch"]);
}
