//! Tiny exported programs, against the answers that PyTorch gave. `export.py` writes both.

mod calls;
mod fuzz;
mod refusals;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use core_tensor::{DType, Queue, Result, Tensor, load_safetensors};
use core_types::internal::BackendEntry;
use model_pte::Model;

fn path_of(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/files").join(file)
}

fn contents(file: &str) -> Vec<u8> {
    fs::read(path_of(file)).unwrap()
}

/// The names of the programs, without their extension.
fn names() -> Vec<String> {
    let files = fs::read_dir(path_of("")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names = Vec::from_iter(
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".pte")?.to_owned())),
    );
    names.sort();
    assert!(names.len() > 12);
    names
}

fn load(name: &str, queue: &Queue) -> Result<Model> {
    let [program, weights] =
        ["pte", "ptd"].map(|extension| path_of(&format!("{name}.{extension}")));
    match weights.exists() {
        true => Model::load_with_weights(program, weights, queue),
        false => Model::load(program, queue),
    }
}

fn floats(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to(&Queue::cpu())?.cast(DType::F64)?.to_vec()
}

/// Makes the recorded calls in their order, and returns what was wrong.
fn faults_of(model: &Model, answers: &BTreeMap<String, Tensor>) -> Result<Vec<String>> {
    let (tolerance, mut faults) = (floats(&answers["tolerance"])?[0], Vec::new());
    let calls = Vec::from_iter(answers.keys().filter_map(|key| key.strip_suffix(".output.0")));
    assert!((1..=10).contains(&calls.len()), "the calls are sorted by one digit");
    for call in calls {
        let side = |side| (0..).map_while(move |at| answers.get(&format!("{call}.{side}.{at}")));
        let inputs =
            side("input").map(|input| input.to(model.queue())).collect::<Result<Vec<_>>>()?;
        let outputs = model.run_method(call.split_once('.').unwrap().1, &inputs)?;
        assert_eq!(outputs.len(), side("output").count());
        for (output, expected) in outputs.iter().zip(side("output")) {
            let (ours, theirs) = (floats(output)?, floats(expected)?);
            let allowed = tolerance * theirs.iter().fold(0.0, |most, value| value.abs().max(most));
            if (output.dtype(), output.shape()) != (expected.dtype(), expected.shape()) {
                faults.push(format!("call {call} gave {output:?}, and PyTorch {expected:?}"));
            } else if !ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() <= allowed) {
                faults.push(format!("call {call} gave {ours:?}, and PyTorch {theirs:?}"));
            }
        }
    }
    Ok(faults)
}

fn check_every_program(backend: BackendEntry) {
    let Some(device) = test_support::present(backend.name, (backend.device)(0)) else { return };
    let queue = device.queue().unwrap();
    let check = |name: &str| {
        let answers = load_safetensors(path_of(&format!("{name}.safetensors")), &Queue::cpu())?;
        let model = load(name, &queue)?;
        let is_delegated = ["xnnpack", "vulkan"].iter().any(|delegate| name.starts_with(delegate));
        assert_eq!(model.info().delegates().len(), usize::from(is_delegated), "{name}");
        let traced = faults_of(&model, &answers)?;
        // This time every call is a replay.
        model.reset_state()?;
        Result::Ok([traced, faults_of(&model, &answers)?].concat())
    };
    let mut report = String::new();
    for name in names() {
        for fault in
            check(&name).unwrap_or_else(|error: core_tensor::Error| vec![error.to_string()])
        {
            report += &format!("{name}: {fault}\n");
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn programs_give_pytorchs_answers_on_the_cpu() {
    check_every_program(BackendEntry::CPU);
}

#[test]
fn programs_give_pytorchs_answers_on_vulkan() {
    check_every_program(vulkan_compute::internal::BACKEND);
}

#[test]
fn programs_give_pytorchs_answers_on_cuda() {
    check_every_program(cuda_adapter::internal::BACKEND);
}

#[test]
fn programs_give_pytorchs_answers_on_hip() {
    check_every_program(hip_fft::internal::BACKEND);
}
