//! `ndarray`, `image` and `.safetensors` files.

use std::fs;

use core_tensor::{
    DType, Queue, Tensor, load_safetensors, load_safetensors_entries, save_safetensors,
};
use image::{Luma, Rgb, RgbImage};
use ndarray::{Array, Array2, s};

#[test]
fn an_array_and_its_tensor_share_their_elements() {
    let whole = Array::from_shape_fn((4, 5, 6), |(a, b, c)| (100 * a + 10 * b + c) as i32);
    let array = whole.slice_move(s![1..;-1, .., 1..;2]).reversed_axes();
    let (expected, first) = (array.clone().into_dyn(), array.as_ptr());
    let tensor = Tensor::from_ndarray(array).unwrap();
    assert_eq!(tensor.to_vec::<i32>().unwrap(), Vec::from_iter(expected.iter().copied()));
    let borrowed = tensor.as_ndarray::<i32>().unwrap();
    assert_eq!((borrowed.view().as_ptr(), borrowed.view()), (first, expected.view()));
    assert!(tensor.fill(0).unwrap_err().to_string().contains("guard"));
    drop(borrowed);

    tensor.flip(0).unwrap().as_ndarray_mut::<i32>().unwrap().view_mut()[[0, 0, 0]] = -1;
    assert_eq!(tensor.as_ndarray::<i32>().unwrap().view()[[2, 0, 0]], -1);
}

#[test]
fn a_repeating_view_can_be_read_but_not_written() {
    let row = Tensor::from_slice(&[1_u8, 2], &[2], &Queue::cpu()).unwrap();
    let rows = row.expand(&[3, 2]).unwrap();
    assert_eq!(rows.as_ndarray::<u8>().unwrap().view().sum(), 9);
    assert!(rows.as_ndarray_mut::<u8>().unwrap_err().to_string().contains("overlaps"));
    assert!(rows.as_ndarray::<i8>().unwrap_err().to_string().contains("dtype"));
}

#[test]
fn an_empty_array_keeps_its_shape() {
    let tensor = Tensor::from_ndarray(Array2::<f64>::zeros((3, 0))).unwrap();
    assert_eq!(tensor.as_ndarray::<f64>().unwrap().view().shape(), [3, 0]);
    assert_eq!(tensor.as_ndarray_mut::<f64>().unwrap().view_mut().shape(), [3, 0]);
}

#[test]
fn a_picture_is_height_width_and_channels() {
    let picture = RgbImage::from_fn(3, 2, |x, y| Rgb([x as u8, y as u8, 9]));
    let tensor = Tensor::from_image(picture.clone()).unwrap();
    assert_eq!(tensor.shape(), [2, 3, 3]);
    let mirrored = tensor.flip(1).unwrap().to_image::<Rgb<u8>>().unwrap();
    assert_eq!(mirrored, image::imageops::flip_horizontal(&picture));
    assert!(tensor.to_image::<Luma<u8>>().unwrap_err().to_string().contains("[height, width, 1]"));
}

#[test]
fn safetensors_are_laid_out_as_the_format_says() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let columns = Tensor::from_slice(&[1_i16, 2, 3, -4], &[2, 2], &Queue::cpu()).unwrap();
    save_safetensors(&file, [("x", &columns.transpose(0, 1).unwrap())]).unwrap();
    let bytes = fs::read(&file).unwrap();
    let (length, rest) = bytes.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    assert_eq!(header.trim_ascii(), br#"{"x":{"dtype":"I16","shape":[2,2],"data_offsets":[0,8]}}"#);
    assert_eq!(data, [1_i16, 3, 2, -4].map(i16::to_le_bytes).as_flattened());
    let loaded = load_safetensors(&file, &Queue::cpu()).unwrap();
    assert_eq!(loaded["x"].to_vec::<i16>().unwrap(), [1, 3, 2, -4]);

    let wide = Tensor::zeros(&[1], DType::ComplexF64, &Queue::cpu()).unwrap();
    assert!(save_safetensors(&file, [("x", &wide)]).unwrap_err().to_string().contains("cf64"));
    assert!(save_safetensors(&file, [("x", &columns); 2]).is_err());
    assert_eq!(fs::read(&file).unwrap(), bytes);

    for length in 0..bytes.len() {
        fs::write(&file, &bytes[..length]).unwrap();
        let error = load_safetensors(&file, &Queue::cpu()).unwrap_err();
        assert!(error.to_string().contains("not a whole .safetensors file"), "{error}");
    }
}

#[test]
fn an_entry_of_an_unknown_dtype_leaves_the_others_readable() {
    let header = br#"{"odd":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]},
        "plain":{"dtype":"U8","shape":[2],"data_offsets":[2,4]}}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    let length = (header.len() as u64).to_le_bytes();
    fs::write(&file, [&length[..], header, &[1, 2, 3, 4]].concat()).unwrap();

    let tensors = load_safetensors(&file, &Queue::cpu()).unwrap();
    assert_eq!(Vec::from_iter(tensors.keys()), ["plain"]);
    assert_eq!(tensors["plain"].to_vec::<u8>().unwrap(), [3, 4]);
    let entries = load_safetensors_entries(&file, &Queue::cpu()).unwrap();
    assert!(entries["odd"].as_ref().unwrap_err().to_string().contains("F8_E4M3"));
}
