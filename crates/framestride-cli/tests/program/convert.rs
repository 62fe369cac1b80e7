//! `convert`.

use core_tensor::{DType, Queue, Tensor};

use crate::failures::expect_error;
use crate::{Folder, assert_same, has_vulkan};

/// With `in.npy`, which counts from 0 in a shape of `[2, 3, 2]`.
fn folder() -> Folder {
    let (folder, counting) = (Folder::new(), Vec::from_iter(0..12_u8));
    let input = Tensor::from_slice(&counting, &[2, 3, 2], &Queue::cpu()).unwrap();
    input.save_npy(folder.0.path("in.npy")).unwrap();
    folder
}

#[test]
fn axes_are_permuted_as_by_numpy_and_elements_are_converted() {
    let folder = folder();
    let transposed = [0_u8, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11];
    let transposed = Tensor::from_slice(&transposed, &[2, 2, 3], &Queue::cpu()).unwrap();
    for device in ["cpu"].into_iter().chain(has_vulkan().then_some("vulkan")) {
        let words = format!("convert in.npy --permute 2,0,1 --device {device}");
        assert_same(&folder.tensor(&words), &transposed, device);
        let halves = folder.tensors(&format!("{words} --dtype F16"));
        assert_same(&halves["tensor"], &transposed.cast(DType::F16).unwrap(), device);
    }
    let cast = folder.tensor("convert in.npy --dtype i32 --device cpu");
    assert_eq!((cast.shape(), cast.to_vec().unwrap()), (&[2, 3, 2][..], Vec::from_iter(0..12_i32)));
}

#[test]
fn a_wrong_permutation_or_file_is_named() {
    let folder = folder();
    for words in ["in.npy --permute 0,1", "in.npy --permute 0,1,1", "clip.mp4", "missing.npy"] {
        let mut command = folder.command(&format!("convert {words} --device cpu -o out.npy"));
        expect_error(&mut command, &[words.split(' ').next().unwrap()]);
    }
    assert!(!folder.0.path("out.npy").exists());
}
