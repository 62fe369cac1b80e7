//! Checks when matrix multiplications go to the vendor's BLAS, and when they stay with our own
//! kernels.

mod child;

use child::{Parent, VENDORS, device};
use core_tensor::Tensor;
use core_tensor::internal::{Variant, with_variant};

/// Doubles a matrix by multiplying it with twice the identity, which is exact. The library is
/// preferred, so that no timing decides. Prints whether it was used.
fn double_a_matrix(word: &str) {
    let (vendor, side) = word.split_once(' ').unwrap();
    let (gpu, side) = (device(vendor, 0).unwrap(), side.parse::<usize>().unwrap());
    let matrix = |values: &[f32]| Tensor::from_slice(values, &[side; 2], &gpu.queue().unwrap());
    let numbers = Vec::from_iter((0..side * side).map(|at| (at as f32).cbrt()));
    let twos = Vec::from_iter((0..side * side).map(|at| 2.0 * f32::from(at % (side + 1) == 0)));
    let multiply = || matrix(&numbers).unwrap().matmul(&matrix(&twos).unwrap()).unwrap();
    let (product, forced) = with_variant(Variant::Blas, multiply);
    let expected = Vec::from_iter(numbers.iter().map(|number| 2.0 * number));
    assert_eq!(product.to_vec::<f32>().unwrap(), expected);
    eprint!("{}", if forced.was_used { "theirs" } else { "ours" });
}

#[test]
fn only_large_products_go_to_the_library() {
    let parent = Parent::of(double_a_matrix);
    for vendor in VENDORS {
        let users = [110, 100].map(|side| parent.run(&format!("{vendor} {side}"), &[]).unwrap());
        assert_eq!(users, ["theirs", "ours"], "{vendor}");
    }
}

#[test]
fn a_library_that_is_absent_fails_or_rounds_its_inputs_is_not_used() {
    let parent = Parent::of(double_a_matrix);
    let failing = |name| [("SIMULATED_COUNT_ONLY", name), ("SIMULATED_FAIL_CALL", "1")];
    let rounding = [("SIMULATED_ROUND_BLAS_INPUTS", "1")];
    for (vendor, variables) in [
        ("cuda", &[("FRAMESTRIDE_CUBLAS", "absent.so")][..]),
        ("cuda", &rounding),
        ("cuda", &failing("cublasCreate_v2")),
        ("cuda", &failing("cublasSetMathMode")),
        ("hip", &[("FRAMESTRIDE_ROCBLAS", "absent.so")]),
        // This folder has no kernels for the GPU.
        ("hip", &[("ROCBLAS_TENSILE_LIBPATH", ".")]),
        ("hip", &rounding),
        ("hip", &failing("rocblas_create_handle")),
        ("hip", &failing("rocblas_set_atomics_mode")),
        ("hip", &failing("rocblas_set_workspace")),
        ("hip", &failing("rocblas_set_stream")),
        ("hip", &failing("rocblas_gemm_strided_batched_ex")),
    ] {
        // The driver also says which call it made fail.
        let printed = parent.run(&format!("{vendor} 110"), variables).unwrap();
        assert_eq!(printed.lines().last(), Some("ours"), "{variables:?}");
    }
}
