//! Transforms across the two devices of a vendor. The first can read the second's memory, but not
//! the reverse, so every exchange goes both peer to peer and through the host.

mod child;

use std::time::Duration;
use std::{process, thread};

use child::{Parent, VENDORS, device};
use core_types::{Error, Rect, Result};
use hip_fft::{Complex, DividedOptions, DividedTensor, Division, Queue, Tensor, Transform};

/// Transforms a matrix on both devices, and compares the result with the CPU's.
fn transform(vendor: &str) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let values =
        Vec::from_iter((0..64).map(|_| Complex::new(random.f32() - 0.5, random.f32() - 0.5)));
    let (whole, fft) =
        (Tensor::from_slice(&values, &[8, 8], &Queue::cpu())?, Transform::fft(&[0, 1]));
    let queues = [device(vendor, 0)?.queue()?, device(vendor, 1)?.queue()?];
    let input = DividedTensor::scatter(&whole, &Division::along(0, &[1, 1]), &queues)?;
    let plan = fft.plan_divided(&input, &DividedOptions::new().chunks(2))?;
    eprintln!("planned");
    let actual = plan.execute(&input)?.gather(whole.queue())?.to_vec::<Complex<f32>>()?;
    let expected = fft.apply(&whole)?.to_vec::<Complex<f32>>()?;
    let error: f32 = actual.iter().zip(&expected).map(|(a, b)| (a - b).norm_sqr()).sum();
    let size: f32 = expected.iter().map(Complex::norm_sqr).sum();
    assert!((error / size).sqrt() <= 3e-7 * 6_f32.sqrt(), "the result is wrong");
    Ok(())
}

#[test]
fn the_result_is_right_in_any_order_of_work() {
    let parent = Parent::of(|vendor| transform(vendor).unwrap());
    for vendor in VENDORS {
        for seed in 0..8 {
            parent.run(vendor, &[("SIMULATED_SEED", &seed.to_string())]).unwrap();
        }
        let printed = parent.run(vendor, &[("SIMULATED_IGNORE_WAITS", "1")]).unwrap_err();
        assert!(printed.contains("planned"), "{printed}");
    }
}

#[test]
fn rows_go_peer_to_peer_without_packing() {
    let parent = Parent::of(|vendor| {
        let queues = [0, 1].map(|ordinal| device(vendor, ordinal).unwrap().queue().unwrap());
        let [to, from] = queues.each_ref().map(|queue| queue.allocate(6).unwrap());
        queues[0].fill(&to, 0).unwrap();
        queues[1].upload(&[1, 2, 3, 4, 5, 6], &from).unwrap();
        let allocations =
            || queues.each_ref().map(|queue| queue.device().memory_stats().driver_allocations);
        let before = allocations();
        let corner = Rect::new(&from, 3).origin([1, 0, 0]);
        queues[0].copy_rect(corner, Rect::new(&to, 3), [2, 2, 1]).unwrap();
        assert_eq!(allocations(), before);
        // A later write must not overtake the copy.
        queues[1].fill(&from, 9).unwrap().wait().unwrap();
        let mut bytes = [0; 6];
        queues[0].download(&to, &mut bytes).unwrap();
        assert_eq!(bytes, [2, 3, 0, 5, 6, 0]);
    });
    VENDORS.iter().for_each(|vendor| drop(parent.run(vendor, &[]).unwrap()));
}

#[test]
fn a_device_that_is_lost_midway_gives_an_error_and_no_hang() {
    let parent = Parent::of(|vendor| {
        thread::spawn(|| {
            thread::sleep(Duration::from_secs(300));
            eprintln!("it hangs");
            process::abort();
        });
        if let Err(error) = transform(vendor) {
            assert!(matches!(error, Error::DeviceLost { .. }), "{error}");
            eprintln!("{error}");
        }
    });
    // An event is recorded after every command, so this loses a device at each step in turn.
    for (vendor, function) in [("cuda", "cuEventRecord"), ("hip", "hipEventRecord")] {
        let outcomes = (1..).map(|call: u32| {
            let call = call.to_string();
            let variables =
                [("SIMULATED_COUNT_ONLY", function), ("SIMULATED_LOSE_DEVICE_AT_CALL", &call)];
            parent.run(vendor, &variables).unwrap_or_else(|printed| panic!("{vendor}: {printed}"))
        });
        let reached = outcomes.take_while(|printed| printed.contains("reached call"));
        let midway: String = reached.filter(|printed| printed.starts_with("planned")).collect();
        for ordinal in 0..2 {
            assert!(
                midway.contains(&format!("{vendor}:{ordinal}: the device was lost")),
                "{midway}"
            );
        }
    }
}
