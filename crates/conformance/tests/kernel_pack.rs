//! Precompiled kernels on Vulkan: from a kernel pack, and as SPIR-V. The simulated driver's tests
//! cover packs for CUDA and HIP.

use core_tensor::{DType, Tensor};
use core_types::internal::encode_kernel_pack;
use core_types::{KernelSource, Launch, ParameterType};

#[test]
fn a_kernel_in_the_pack_is_not_compiled() {
    let Some(device) = test_support::present("vulkan", vulkan_compute::default_device()) else {
        return;
    };
    let kernels = core_tensor::internal::standard_kernels();
    let kernel = kernels.iter().find(|kernel| kernel.name.contains("each_cast_f32_u8")).unwrap();
    let entries = [128, 256].map(|push_constant_bytes| {
        (
            vulkan_compute::internal::pack_key(kernel, push_constant_bytes),
            vulkan_compute::internal::compile_to_spirv(kernel, push_constant_bytes).unwrap(),
        )
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, encode_kernel_pack(&entries)).unwrap();
    // SAFETY: this test wrote it.
    unsafe { core_types::load_kernel_pack(&file) }.unwrap();

    let bytes = Tensor::from_slice(&[3_u8, 200], &[2], &device.queue().unwrap()).unwrap();
    assert_eq!(bytes.cast(DType::F32).unwrap().to_vec::<f32>().unwrap(), [3.0, 200.0]);
    let stats = device.kernel_stats();
    assert_eq!((stats.compiled, stats.read_from_disk, stats.read_from_pack), (0, 0, 1));
}

#[test]
fn a_module_of_spirv_takes_its_parameters_as_push_constants() {
    let Some(device) = test_support::present("vulkan", vulkan_compute::default_device()) else {
        return;
    };
    let declare = |source: KernelSource| {
        source.parameter("to", ParameterType::Output).parameter("value", ParameterType::I32)
    };
    let text = declare(KernelSource::dialect(
        "set",
        "KERNEL { store_i32(args.to, GLOBAL_X, args.value); }",
    ));
    let module =
        vulkan_compute::internal::compile_to_spirv(&text.group_size([2, 1, 1]), 128).unwrap();
    // SAFETY: glslang made it.
    let source = unsafe { KernelSource::spirv("main", module) };
    // A kernel in the dialect has the grid as its first parameter.
    let source = declare(source.parameter("grid", ParameterType::Grid));
    let too_many = source.clone().array("more", ParameterType::F32, 1000);
    assert!(device.compile(&too_many).unwrap_err().to_string().contains("bytes of push constants"));

    let (kernel, queue) = (device.compile(&source).unwrap(), device.queue().unwrap());
    let values = Tensor::zeros(&[2], DType::I32, &queue).unwrap();
    // SAFETY: the one group has a thread for each element.
    unsafe { queue.launch(&kernel, &Launch::new(&[2]), &[values.buffer().into(), 7.into()]) }
        .unwrap();
    assert_eq!(values.to_vec::<i32>().unwrap(), [7, 7]);
}
