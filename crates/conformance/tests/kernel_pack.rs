//! A loaded pack spares Vulkan its compiler. The simulated driver's tests show it for CUDA and HIP.

use core_tensor::{DType, Tensor};
use core_types::internal::encode_kernel_pack;

#[test]
fn a_kernel_in_the_pack_is_not_compiled() {
    let Some(device) = test_support::present("vulkan", vulkan_compute::default_device()) else {
        return;
    };
    let kernels = core_tensor::internal::standard_kernels();
    let kernel = kernels.iter().find(|kernel| kernel.name.contains("each_cast_f32_u8")).unwrap();
    let entry =
        (vulkan_compute::pack_key(kernel), vulkan_compute::compile_to_spirv(kernel).unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, encode_kernel_pack(&[entry])).unwrap();
    // SAFETY: this test wrote it.
    unsafe { core_types::load_kernel_pack(&file) }.unwrap();

    let bytes = Tensor::from_slice(&[3_u8, 200], &[2], &device.queue().unwrap()).unwrap();
    assert_eq!(bytes.cast(DType::F32).unwrap().to_vec::<f32>().unwrap(), [3.0, 200.0]);
    let stats = device.kernel_stats();
    assert_eq!((stats.compiled, stats.read_from_disk, stats.read_from_pack), (0, 0, 1));
}
