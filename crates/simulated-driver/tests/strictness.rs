//! Checks that the simulated driver notices each kind of fault that it claims to.

mod child;

use std::{mem, ptr};

use child::{Parent, VENDORS, device};
use conformance::Target;
use core_tensor::{DType, Tensor};
use core_types::{KernelSource, Launch, ParameterType};
use cudarc::driver::sys;

#[test]
fn the_random_program_passes_in_any_order_and_fails_without_its_waits() {
    let parent = Parent::of(|vendor| {
        let targets = [Target::Present(device(vendor, 0).unwrap())];
        let report = conformance::run(&targets, "random_program");
        assert!(report.is_success() && !report.is_empty(), "{report}");
    });
    for vendor in VENDORS {
        for seed in ["1", "2", "3", "4"] {
            let seed = ("SIMULATED_SEED", seed);
            parent.run(vendor, &[seed]).unwrap();
            let printed = parent.run(vendor, &[seed, ("SIMULATED_IGNORE_WAITS", "1")]).unwrap_err();
            assert!(printed.contains("FAILED runtime/random_program"), "{printed}");
        }
    }
}

#[test]
fn a_faulty_kernel_is_caught() {
    let parent = Parent::of(|body| {
        let queue = device("cuda", 0).unwrap().queue().unwrap();
        let text = format!("SHARED i32 fixed[64]; DYNAMIC_SHARED(i32, added); KERNEL {{ {body} }}");
        let source = KernelSource::dialect("test", text).parameter("to", ParameterType::Output);
        let source = source.group_size([64, 1, 1]).uses_subgroups(true);
        let kernel = queue.device().compile(&source).unwrap();
        let values = Tensor::zeros(&[128], DType::I32, &queue).unwrap();
        let launch = Launch::new(&[128]).group_size(&[64]).shared_memory_bytes(256);
        // SAFETY: the simulated driver stops a faulty access before it happens.
        unsafe { queue.launch(&kernel, &launch, &[values.buffer().into()]) }.unwrap();
        assert!(values.to_vec::<i32>().unwrap() == [7; 128], "wrong values");
    });
    let exchange = |barrier| {
        format!(
            "fixed[LOCAL_X] = 7; {barrier} store_i32(args.to, GLOBAL_X, fixed[max(LOCAL_X - 1, 0)]);"
        )
    };
    parent.run(&exchange("BARRIER();"), &[]).unwrap();
    for (body, expected) in [
        (&*exchange(""), "wrong values"),
        (&*exchange("subgroup_sum(1);"), "wrong values"),
        ("if (SUBGROUP_LANE < 16) subgroup_sum(1);", "divergent warp operation"),
        ("subgroup_shuffle(1, SUBGROUP_SIZE);", "out of bounds: a lane"),
        ("store_i32(args.to, GLOBAL_X + 1, 7);", "out of bounds"),
        ("store_i32(args.to, GLOBAL_X, load_i32(address(0), GLOBAL_X));", "out of bounds"),
        ("store_i32(args.to + 2, 0, 7);", "misaligned"),
        ("fixed[LOCAL_X + 1] = 7;", "out of bounds: an array"),
        ("added[LOCAL_X + 1] = 7;", "out of bounds: dynamic shared memory"),
        ("if (LOCAL_X == 9) return; BARRIER();", "divergent barrier"),
        ("if (LOCAL_X < 32) BARRIER(); else BARRIER();", "divergent barrier"),
    ] {
        let printed = parent.run(body, &[]).unwrap_err();
        assert!(printed.contains(expected), "{body}: {printed}");
    }
}

#[test]
fn a_misuse_of_the_driver_is_caught() {
    let parent = Parent::of(|misuse| {
        let [first, second] = [0, 1].map(|ordinal| device("cuda", ordinal).unwrap());
        let [ours, theirs] =
            [&first, &second].map(|gpu| gpu.native_handles().unwrap().context().cast());
        let (mut block, mut event, default) = (0, ptr::null_mut(), ptr::null_mut());
        // SAFETY: the simulated driver stops each misuse before it does harm.
        unsafe {
            sys::cuCtxPushCurrent_v2(ours);
            sys::cuMemAlloc_v2(&mut block, 16);
            sys::cuEventCreate(&mut event, 0);
            match misuse {
                "free early" => drop(sys::cuMemFree_v2(block)),
                "switch context" => drop(sys::cuCtxPushCurrent_v2(theirs)),
                "pop context" => drop(sys::cuCtxPopCurrent_v2(&mut ptr::null_mut())),
                "forget a buffer" => {
                    mem::forget(device("hip", 0).unwrap().queue().unwrap().allocate(1))
                }
                _ => {}
            }
            sys::cuMemsetD8Async(block, 0, if misuse == "overrun" { 17 } else { 16 }, default);
            sys::cuStreamSynchronize(default);
            sys::cuMemFree_v2(block);
            if misuse != "forget an event" {
                sys::cuEventDestroy_v2(event);
            }
            if misuse == "reuse an event" {
                sys::cuEventRecord(event, default);
            }
        }
    });
    parent.run("none", &[]).unwrap();
    for (misuse, expected) in [
        ("free early", "use after free"),
        ("reuse an event", "use after free"),
        ("overrun", "out of bounds"),
        ("switch context", "wrong context"),
        ("pop context", "wrong context"),
        ("forget an event", "leak: Cuda device 0 still has one event"),
        ("forget a buffer", "leak: Hip device 0"),
    ] {
        let printed = parent.run(misuse, &[]).unwrap_err();
        assert!(printed.contains(expected), "{misuse}: {printed}");
    }
}
