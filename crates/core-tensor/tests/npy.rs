//! `.npy` files, against bytes laid out as NumPy's description of the format gives them.

use std::fs;

use core_tensor::{DType, Queue, Result, Tensor};

fn file(descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let fields =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{fields:<117}\n").as_bytes(), data].concat()
}

fn load(bytes: &[u8]) -> Result<Tensor> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Tensor::load_npy(&file, &Queue::cpu())
}

#[test]
fn either_byte_order_and_either_axis_order_give_the_same_tensor() {
    let (rows, columns) = ([1_i16, 2, 3, 4, 5, -600], [1_i16, 4, 2, 5, 3, -600]);
    for (fortran_order, values) in [("False", rows), ("True", columns)] {
        for (descr, data) in
            [("<i2", values.map(i16::to_le_bytes)), (">i2", values.map(i16::to_be_bytes))]
        {
            let tensor = load(&file(descr, fortran_order, "(2, 3)", data.as_flattened())).unwrap();
            assert_eq!((tensor.shape(), tensor.to_vec().unwrap()), (&[2, 3][..], rows.to_vec()));
        }
    }
}

#[test]
fn wide_unsigned_integers_keep_their_values() {
    for (descr, data) in [(">u4", &[0xff; 4][..]), (">u8", &u64::from(u32::MAX).to_be_bytes())] {
        let tensor = load(&file(descr, "False", "(1L,)", data)).unwrap();
        assert_eq!(tensor.to_vec::<i64>().unwrap(), [4_294_967_295]);
    }
}

#[test]
fn a_view_is_saved_in_row_major_order() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("view.npy");
    let matrix = Tensor::from_slice(&[1_u8, 2, 3, 4, 5, 6], &[3, 2], &Queue::cpu()).unwrap();
    matrix.slice(0, 1.., 1).unwrap().permute(&[1, 0]).unwrap().save_npy(&path).unwrap();
    let bytes = fs::read(path).unwrap();
    let (header, data) = bytes.split_at(10 + usize::from(bytes[8]));
    assert_eq!(data, [3, 5, 4, 6]);
    let header = String::from_utf8_lossy(header).replace(' ', "");
    assert!(header.contains("'descr':'|u1','fortran_order':False,'shape':(2,2"), "{header}");
}

#[test]
fn every_dtype_and_rank_comes_back_as_it_was_saved() {
    let (folder, queue) = (tempfile::tempdir().unwrap(), Queue::cpu());
    let path = folder.path().join("tensor.npy");
    for &dtype in
        DType::ALL.iter().filter(|&&dtype| ![DType::BF16, DType::ComplexF16].contains(&dtype))
    {
        let modulus = if dtype == DType::Bool { 2 } else { 101 };
        for shape in [&[][..], &[5], &[2, 0, 3], &[2, 1, 3, 4], &[3, 1 << 19]] {
            let values: Vec<i32> =
                (0..shape.iter().product()).map(|at: usize| at as i32 % modulus).collect();
            let tensor = Tensor::from_slice(&values, shape, &queue).unwrap();
            tensor.cast(dtype).unwrap().save_npy(&path).unwrap();
            let loaded = Tensor::load_npy(&path, &queue).unwrap();
            assert_eq!((loaded.dtype(), loaded.shape()), (dtype, shape));
            let loaded = if dtype.is_complex() { loaded.real().unwrap() } else { loaded };
            assert!(loaded.cast(DType::I32).unwrap().to_vec::<i32>().unwrap() == values);
        }
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let whole = file("<f4", "False", "(3,)", &[0; 12]);
    assert!(load(&whole).is_ok());
    assert!((0..whole.len()).all(|len| load(&whole[..len]).is_err()));
}

#[test]
fn a_bad_file_is_refused_in_one_line_with_the_cause() {
    for (bytes, cause) in [
        (b"<!doctype html>\n<p>".to_vec(), "not a .npy file"),
        (file("<f4", "False", "(1000000, 1000000)", &[]), "needs 4000000000000 bytes"),
        (file("<f4", "False", "(4294967296, 4294967296)", &[]), "too many elements"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "claims 4294967295 bytes"),
        (file("<u8", "False", "(1,)", &[0xff; 8]), "2^63"),
        (file("<f4", "False", "(-1,)", &[]), "not a .npy file"),
        (file("<f4", "Maybe\n", "(1,)", &[]), "not a .npy file"),
        (file("<U3", "False", "(1,)", &[0; 12]), "<U3"),
    ] {
        let message = load(&bytes).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains('\n'), "{message}");
    }
}

#[test]
fn a_failed_save_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let taken = folder.path().join("taken.npy");
    fs::create_dir(&taken).unwrap();
    let zeros = |dtype| Tensor::zeros(&[2], dtype, &Queue::cpu()).unwrap();
    assert!(zeros(DType::U8).save_npy(&taken).unwrap_err().to_string().contains("taken.npy"));
    let error = zeros(DType::BF16).save_npy(folder.path().join("new.npy")).unwrap_err();
    assert!(error.to_string().contains("no bf16"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
