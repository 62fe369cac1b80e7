//! Checks the trials that choose between the plain kernels and their variants.

mod child;

use child::{Parent, VENDORS, device};
use core_tensor::internal::{Variant, failed_variants, with_variant};
use core_tensor::{Conv2d, DType, Result, Tensor};

/// Sums rows of small integers, which is exact. Prints the variants that failed their checks.
fn sum_rows(vendor: &str) {
    let gpu = device(vendor, 0).unwrap();
    let values = Vec::from_iter((0..100 * 200).map(|at| (at % 7) as f32));
    let matrix = Tensor::from_slice(&values, &[100, 200], &gpu.queue().unwrap()).unwrap();
    let expected = Vec::from_iter(values.chunks(200).map(|row| row.iter().sum::<f32>()));
    assert_eq!(matrix.sum(1).unwrap().to_vec::<f32>().unwrap(), expected);
    eprint!("{}", failed_variants(&gpu).concat());
}

/// Variables that make the Nth launch fail, and with it the child.
fn failing_launch(number: &str) -> [(&str, &str); 2] {
    [("SIMULATED_COUNT_ONLY", "cuLaunchKernel"), ("SIMULATED_FAIL_CALL", number)]
}

#[test]
fn a_variant_that_disagrees_is_reported_and_not_used() {
    let parent = Parent::of(sum_rows);
    for vendor in VENDORS {
        let printed = parent.run(vendor, &[("SIMULATED_BREAK_SHUFFLES", "1")]).unwrap();
        assert!(printed.starts_with("Subgroups for"), "{printed}");
        assert!(printed.contains("where the plain kernel gave"), "{printed}");
        // The verdict was not kept on disk.
        assert_eq!(parent.run(vendor, &[]).unwrap(), "");
        // Nor is the winner that is now on disk trusted without a check.
        parent.run(vendor, &[("SIMULATED_BREAK_SHUFFLES", "1")]).unwrap();
    }
}

/// The check is two launches, and the sum itself is one. Any more are those of the timing.
#[test]
fn only_the_first_process_times_the_variants() {
    let parent = Parent::of(sum_rows);
    let printed = parent.run("cuda", &failing_launch("4")).unwrap_err();
    assert!(printed.contains("a simulated failure"), "{printed}");
    assert_eq!(parent.run("cuda", &[]).unwrap(), "");
    assert_eq!(parent.run("cuda", &failing_launch("4")).unwrap(), "");
}

#[test]
fn a_variable_turns_the_variants_and_their_trials_off() {
    let parent = Parent::of(sum_rows);
    let variables = [&failing_launch("2")[..], &[("FRAMESTRIDE_PLAIN_KERNELS", "1")]].concat();
    assert_eq!(parent.run("cuda", &variables).unwrap(), "");
}

/// The conformance cases run the variants that are offered, and so would not miss one that never is.
#[test]
fn each_variant_is_offered_and_passes_its_check() {
    let parent = Parent::of(|vendor| {
        let queue = device(vendor, 0).unwrap().queue().unwrap();
        let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F16, &queue).unwrap();
        let (square, long, images) = (zeros(&[16, 16]), zeros(&[9000]), zeros(&[8, 8, 3, 3]));
        let operations: [(Variant, &dyn Fn() -> Result<Tensor>); 7] = [
            (Variant::Subgroups, &|| square.softmax(1)),
            (Variant::Subgroups, &|| square.argmax(1)),
            (Variant::OneLaunch, &|| long.softmax(0)),
            (Variant::OneLaunch, &|| long.sum(0)),
            (Variant::OneLaunch, &|| images.group_norm(2, Some(&zeros(&[8])), None, 1e-5)),
            (Variant::MatrixUnits, &|| square.matmul(&square)),
            (Variant::MatrixUnits, &|| images.conv2d(&images, None, Conv2d::new())),
        ];
        for (number, (variant, operation)) in operations.into_iter().enumerate() {
            let (result, forced) = with_variant(variant, operation);
            assert!(result.is_ok() && forced.was_used, "{number}: {result:?}, {forced:?}");
        }
    });
    parent.run("cuda", &[]).unwrap();
}
