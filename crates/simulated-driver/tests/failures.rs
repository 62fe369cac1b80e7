//! What the runtime does when a driver fails. The simulated driver aborts a child that leaks.

mod child;

use child::{Parent, VENDORS, device};
use core_tensor::{DType, Graph, Tensor};
use core_types::{Error, MemoryKind, Priority, QueueOptions, Rect, Result};

/// Makes every kind of call, and checks the result if none fails.
fn tour(vendor: &str) -> Result<()> {
    let (gpu, peer) = (device(vendor, 0)?, device(vendor, 1)?);
    let (queue, on_peer) = (gpu.queue()?, peer.queue()?);
    let timed = gpu.queue_with(QueueOptions::new().timed().priority(Priority::High))?;
    let foreign = device(if vendor == "cuda" { "hip" } else { "cuda" }, 0)?.queue()?;

    let (pattern, bytes) = (on_peer.allocate(8)?, queue.allocate(8)?);
    on_peer.fill_pattern(&pattern, &[1, 2, 3, 4])?;
    queue.transfer(&pattern, &bytes)?;
    foreign.fill(&foreign.allocate(4)?, 0)?;
    timed.wait_for(&foreign)?;
    let managed = timed.allocate_in(MemoryKind::Managed, 4)?;
    let rows = timed.copy_rect(
        Rect::new(&bytes, 4).origin([1, 0, 0]),
        Rect::new(&managed, 2),
        [2, 2, 1],
    )?;

    let handles = gpu.native_handles().unwrap();
    // SAFETY: the stream and the memory outlive their uses, which follow the copy.
    let adopted = unsafe {
        let stream = handles.stream(&timed)?;
        handles.wait_for_stream(&queue, stream)?;
        handles.make_stream_wait(stream, &rows)?;
        handles.take_back(&bytes)?;
        queue.fill(&bytes, 0)?;
        handles.adopt_memory(&queue, handles.pointer(&managed)?, 4, ())?
    };
    let layout = core_types::Layout::contiguous(&[4])?;
    let floats = Tensor::from_buffer(adopted, DType::U8, layout).and_then(|tensor| {
        let example = Tensor::zeros(&[4], DType::U8, &queue)?;
        let mut graph = Graph::record(&[example], |inputs| Ok(vec![inputs[0].cast(DType::F32)?]))?;
        graph.run(&[tensor])?[0].to_vec::<f32>()
    });
    // `managed` must stay until the adopted buffer on the same memory is idle, even after an error.
    let _ = gpu.synchronize().or_else(|_| gpu.synchronize());
    rows.duration()?;
    on_peer.synchronize()?;
    assert_eq!(floats?, [2.0, 3.0, 2.0, 3.0]);
    Ok(())
}

/// Sets `variable` to each call of each function in turn. Returns what the children printed.
///
/// Threads and polls make the order of all calls vary, so the calls of each function are counted
/// separately.
fn at_each_call(parent: &Parent, vendor: &str, variable: &str) -> String {
    let sources = [include_str!("../src/cuda.rs"), include_str!("../src/hip.rs")];
    let declarations = sources.iter().flat_map(|source| source.split("    fn ").skip(1));
    let names = declarations.filter_map(|rest| Some(rest.split_once('(')?.0));
    let each = names.flat_map(|name| {
        let outcomes = (1..).map(move |call: u32| {
            let variables = [("SIMULATED_COUNT_ONLY", name), (variable, &call.to_string())];
            parent.run(vendor, &variables).unwrap_or_else(|printed| panic!("{vendor}: {printed}"))
        });
        outcomes.take_while(|printed| printed.contains("reached call"))
    });
    each.collect()
}

fn fail_each_call(vendor: &str, some_calls: [&str; 5]) {
    let parent = Parent::of(|vendor| {
        if let Err(error) = tour(vendor) {
            assert!(error.to_string().contains("a simulated failure"), "{error}");
            tour(vendor).unwrap();
        }
    });
    let failed = at_each_call(&parent, vendor, "SIMULATED_FAIL_CALL");
    assert!(some_calls.iter().all(|name| failed.contains(name)), "{failed}");
}

#[test]
fn any_call_to_cuda_can_fail_with_no_leak_and_no_harm() {
    let calls = [
        "cuEventRecord",
        "cuStreamWaitValue32",
        "cuLaunchKernel",
        "cuModuleUnload",
        "cuGraphLaunch",
    ];
    fail_each_call("cuda", calls);
}

#[test]
fn any_call_to_hip_can_fail_with_no_leak_and_no_harm() {
    let calls = [
        "hipEventRecord",
        "hipStreamWaitValue32",
        "hipModuleLaunchKernel",
        "hipFree",
        "hipGraphLaunch",
    ];
    fail_each_call("hip", calls);
}

#[test]
fn a_device_can_be_lost_at_any_call_and_opened_again() {
    let parent = Parent::of(|vendor| {
        if let Err(error) = tour(vendor) {
            assert!(matches!(error, Error::DeviceLost { .. }), "{error}");
            eprintln!("{error}");
            // Closing a primary context resets it.
            let queue = device("cuda", 0).unwrap().queue().unwrap();
            assert_eq!(
                Tensor::zeros(&[1], DType::U8, &queue).unwrap().to_vec::<u8>().unwrap(),
                [0]
            );
        }
    });
    let printed = at_each_call(&parent, "cuda", "SIMULATED_LOSE_DEVICE_AT_CALL");
    for device in ["cuda:0", "cuda:1", "hip:0"] {
        assert!(printed.contains(&format!("{device}: the device was lost: an illegal address")));
    }
}

#[test]
fn running_out_of_memory_leaves_the_device_usable() {
    let parent = Parent::of(|vendor| {
        let queue = device(vendor, 0).unwrap().queue().unwrap();
        let most = queue.device().info().memory_bytes().unwrap() as usize / 4 * 3;
        let held = queue.allocate(most).unwrap();
        let error = queue.allocate(most / 2).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { bytes, .. } if bytes == most / 2), "{error}");
        drop(held);
        queue.allocate(most / 2).unwrap();
        tour(vendor).unwrap();
    });
    VENDORS.iter().for_each(|vendor| drop(parent.run(vendor, &[]).unwrap()));
}
