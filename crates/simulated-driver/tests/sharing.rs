//! Sharing a process with other users of a driver, and running without the vendor's compiler.

mod child;

use std::{fs, ptr};

use child::{Parent, VENDORS, device};
use core_tensor::{DType, Tensor};
use core_types::internal::encode_kernel_pack;
use core_types::{Device, Layout, PointerKind, RawStream, Result};
use cudarc::driver::{result, sys};

fn cast_on(device: &Device) -> Result<()> {
    let bytes = Tensor::from_slice(&[3_u8, 200], &[2], &device.queue()?)?;
    assert_eq!(bytes.cast(DType::F32)?.to_vec::<f32>()?, [3.0, 200.0]);
    Ok(())
}

#[test]
fn cuda_shares_the_primary_context_and_leaves_the_current_one() {
    let parent = Parent::of(|_| {
        let [ours, other] = [0, 1].map(|ordinal| device("cuda", ordinal).unwrap());
        cast_on(&ours).unwrap();
        assert_eq!(result::ctx::get_current().unwrap(), None);
        let handles = ours.native_handles().unwrap();
        let (mut stream, mut block) = (ptr::null_mut(), 0);
        // SAFETY: these are the calls of another library, which keeps its handles while we use them.
        unsafe {
            let theirs = result::primary_ctx::retain(0).unwrap();
            assert_eq!(theirs, handles.context().cast());
            sys::cuCtxPushCurrent_v2(theirs);
            cast_on(&other).unwrap();
            assert_eq!(result::ctx::get_current().unwrap(), Some(theirs));

            sys::cuStreamCreateWithPriority(&mut stream, 1, 0);
            sys::cuMemAlloc_v2(&mut block, 3);
            let refused = other.native_handles().unwrap().adopt_stream(RawStream::from_ptr(stream));
            assert!(refused.unwrap_err().to_string().contains("not in the context of cuda:1"));
            for (value, stream) in [(5, stream), (6, ptr::null_mut())] {
                sys::cuMemsetD8Async(block, value, 3, stream);
                let queue = handles.adopt_stream(RawStream::from_ptr(stream)).unwrap();
                let buffer = handles.adopt_memory(&queue, block as _, 3, ()).unwrap();
                let tensor =
                    Tensor::from_buffer(buffer, DType::U8, Layout::contiguous(&[3]).unwrap());
                let on_ours = tensor.unwrap().to(&ours.queue().unwrap()).unwrap();
                assert_eq!(
                    on_ours.cast(DType::I32).unwrap().to_vec::<i32>().unwrap(),
                    [i32::from(value); 3]
                );
            }
            sys::cuMemFree_v2(block);
            sys::cuStreamDestroy_v2(stream);
            result::primary_ctx::release(0).unwrap();
        }
    });
    parent.run("", &[]).unwrap();
}

#[test]
fn hip_leaves_the_current_device_and_no_last_error() {
    let parent = Parent::of(|_| {
        let (ours, mut current) = (device("hip", 0).unwrap(), -1);
        // SAFETY: these are the functions' types.
        unsafe {
            let hip = libloading::Library::new("libamdhip64.so.7").unwrap();
            hip.get::<extern "C" fn(i32) -> u32>(b"hipSetDevice").unwrap()(1);
            cast_on(&ours).unwrap();
            let unknown = ours.native_handles().unwrap().locate((&raw const current).cast());
            assert_eq!(unknown.unwrap(), PointerKind::Host);
            hip.get::<extern "C" fn(&mut i32) -> u32>(b"hipGetDevice").unwrap()(&mut current);
            assert_eq!(
                (current, hip.get::<extern "C" fn() -> u32>(b"hipGetLastError").unwrap()()),
                (1, 0)
            );
        }
    });
    parent.run("", &[]).unwrap();
}

#[test]
fn with_a_pack_nothing_is_compiled_and_no_compiler_is_needed() {
    let parent = Parent::of(|word| {
        if word == "write" {
            let kernels = core_tensor::internal::standard_kernels();
            let casts = ["each_cast_f32_u8", "each_cast_u8_f32"]
                .map(|name| kernels.iter().find(|kernel| kernel.name.contains(name)).unwrap());
            let targets = [
                (cuda_adapter::internal::target(13, [7, 5]), cuda_adapter::internal::compiler()),
                (hip_fft::internal::target("gfx908"), hip_fft::internal::compiler()),
            ];
            let entries = targets.map(|(target, rtc)| {
                let rtc = rtc.unwrap();
                casts.map(|cast| {
                    (target.pack_key(cast), target.compile(rtc, cast, &[]).unwrap().binary)
                })
            });
            let entries = entries.concat();
            let spoil = |(key, _): &(String, _)| (key.clone(), b"from a later compiler".to_vec());
            let unfit = Vec::from_iter(entries.iter().map(spoil));
            fs::write("unfit.pack", encode_kernel_pack(&unfit)).unwrap();
            // SAFETY: the simulated driver refuses these binaries.
            unsafe { core_types::load_kernel_pack("unfit.pack") }.unwrap();
            VENDORS.iter().for_each(|vendor| cast_on(&device(vendor, 0).unwrap()).unwrap());
            return fs::write("kernels.pack", encode_kernel_pack(&entries)).unwrap();
        }
        let gpu = device(word, 0).unwrap();
        let advice = cast_on(&gpu).unwrap_err().to_string();
        assert!(advice.contains("needs a compiler") && advice.contains("FRAMESTRIDE_"), "{advice}");
        // SAFETY: this test wrote it.
        unsafe { core_types::load_kernel_pack("kernels.pack") }.unwrap();
        cast_on(&gpu).unwrap();
        assert_eq!((gpu.kernel_stats().compiled, gpu.kernel_stats().read_from_pack), (0, 1));

        // A fused kernel would need a compiler, so the graph keeps its two steps.
        let bytes =
            |values: &[u8]| Tensor::from_slice(values, &[2], &gpu.queue().unwrap()).unwrap();
        let there_and_back = |x: &[Tensor]| Ok(vec![x[0].cast(DType::F32)?.cast(DType::U8)?]);
        let mut graph = core_tensor::Graph::record(&[bytes(&[0, 0])], there_and_back).unwrap();
        assert_eq!(graph.run(&[bytes(&[3, 200])]).unwrap()[0].to_vec::<u8>().unwrap(), [3, 200]);
        assert_eq!(graph.command_count(), 2);
    });
    parent.run("write", &[]).unwrap();
    let no_compilers = [("FRAMESTRIDE_NVRTC", "/nowhere"), ("FRAMESTRIDE_HIPRTC", "/nowhere")];
    VENDORS.iter().for_each(|vendor| drop(parent.run(vendor, &no_compilers).unwrap()));
}
