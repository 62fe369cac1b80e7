//! What lasts from one call to the next: recordings, state, and the mapping of the file.

use std::fs;

use core_tensor::{DType, Queue, Tensor};
use model_pte::Model;

use crate::{contents, floats, load};

#[test]
fn a_value_may_have_more_outcomes_than_a_plan_keeps() {
    let queue = Queue::cpu();
    let model = load("selection", &queue).unwrap();
    for count in (0..=72).chain(0..=72) {
        let values = Vec::from_iter((0..72).map(|at| if at < count { 1.0_f32 } else { -1.0 }));
        let outputs = model.run(&[Tensor::from_slice(&values, &[8, 9], &queue).unwrap()]).unwrap();
        let expected = Vec::from_iter((0..count).flat_map(|at| [at / 9 * 2, at % 9 * 2]));
        assert_eq!(outputs[0].to_vec::<i64>().unwrap(), expected);
    }
}

/// Writes a row of ones to the cache, and returns the cache's running sums.
fn write_row(cache: &Model, position: i64) -> core_tensor::Result<Vec<f64>> {
    let row = Tensor::full(&[1, 2], 1, DType::F32, cache.queue())?;
    floats(&cache.run(&[row, Tensor::from_slice(&[position], &[1], cache.queue())?])?[0])
}

#[test]
fn a_call_with_an_index_out_of_bounds_leaves_the_state_as_it_was() {
    let vulkan = test_support::present("vulkan", vulkan_compute::default_device());
    for queue in vulkan.map(|device| device.queue().unwrap()).into_iter().chain([Queue::cpu()]) {
        let cache = load("cache", &queue).unwrap();
        for position in [3, -4, i64::MAX] {
            let error = write_row(&cache, position).unwrap_err().to_string();
            assert!(error.contains("out of bounds"), "{error}");
        }
        assert_eq!(write_row(&cache, 1).unwrap(), [0.0, 0.0, 1.0, 1.0, 1.0, 1.0]);
    }
}

#[test]
fn a_file_may_be_replaced_but_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let [path, other] = ["model.pte", "other"].map(|name| folder.path().join(name));
    let fresh = || {
        fs::write(&path, contents("cache.pte")).unwrap();
        Model::load(&path, &Queue::cpu()).unwrap()
    };
    let model = fresh();
    fs::write(&other, "something else").unwrap();
    fs::rename(&other, &path).unwrap();
    assert_eq!(write_row(&model, 0).unwrap(), [1.0; 6]);

    let model = fresh();
    fs::write(&path, "").unwrap();
    assert!(write_row(&model, 0).unwrap_err().to_string().contains("overwritten"));
}

#[test]
fn a_negative_token_is_an_error() {
    let queue = Queue::cpu();
    let ids = Tensor::from_slice(&[1_i64, -1], &[2], &queue).unwrap();
    let inputs = [ids, Tensor::zeros(&[3], DType::F32, &queue).unwrap()];
    let error = load("lookup", &queue).unwrap().run(&inputs).unwrap_err().to_string();
    assert!(error.contains("negative"), "{error}");
}
