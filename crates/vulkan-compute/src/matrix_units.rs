//! Finding a device's cooperative matrices, which run on its matrix units.

use ash::{khr, vk};
use core_types::internal::MatrixUnits;

use crate::instance::{Instance, has_extension};

/// The shapes `[M, N, K]` that the kernels can work with, the best first.
const FRAGMENTS: [[u32; 3]; 5] = [[16, 16, 16], [16, 8, 16], [8, 16, 16], [8, 8, 16], [8, 8, 8]];

/// `None` unless the device multiplies `f16` matrices with `f32` accumulation, and has the other
/// features that the kernels need. `version` is the device's version of Vulkan.
pub(crate) fn find(
    instance: &ash::Instance,
    handle: vk::PhysicalDevice,
    version: u32,
    extensions: &[vk::ExtensionProperties],
) -> Option<MatrixUnits> {
    if version < vk::API_VERSION_1_3 || !has_extension(extensions, khr::cooperative_matrix::NAME) {
        return None;
    }
    let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
    let mut features_1_2 = vk::PhysicalDeviceVulkan12Features::default();
    let mut features = vk::PhysicalDeviceFeatures2::default()
        .push_next(&mut matrices)
        .push_next(&mut features_1_2);
    let mut properties_1_2 = vk::PhysicalDeviceVulkan12Properties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut properties_1_2);
    let entry = &Instance::get().ok()?.entry;
    // SAFETY: the device has every structure in the chains. A loader may be too old to find the
    // extension's function, which is asked for by name before it is called.
    let offered = unsafe {
        instance.get_physical_device_features2(handle, &mut features);
        instance.get_physical_device_properties2(handle, &mut properties);
        let name = c"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";
        entry.get_instance_proc_addr(instance.handle(), name.as_ptr())?;
        let functions = khr::cooperative_matrix::Instance::new(entry, instance);
        let query = functions.fp().get_physical_device_cooperative_matrix_properties_khr;
        let mut count = 0;
        query(handle, &mut count, std::ptr::null_mut()).result().ok()?;
        let mut offered = vec![vk::CooperativeMatrixPropertiesKHR::default(); count as usize];
        query(handle, &mut count, offered.as_mut_ptr()).result().ok()?;
        offered
    };
    let needed = [
        matrices.cooperative_matrix,
        features_1_2.shader_float16,
        features_1_2.vulkan_memory_model,
        properties_1_2.shader_signed_zero_inf_nan_preserve_float16,
    ];
    let is_offered = |fragment: &[u32; 3]| {
        offered.iter().any(|one| {
            [one.m_size, one.n_size, one.k_size] == *fragment
                && [one.a_type, one.b_type] == [vk::ComponentTypeKHR::FLOAT16; 2]
                && [one.c_type, one.result_type] == [vk::ComponentTypeKHR::FLOAT32; 2]
                && one.saturating_accumulation == vk::FALSE
                && one.scope == vk::ScopeKHR::SUBGROUP
        })
    };
    let fragment = FRAGMENTS.into_iter().find(is_offered).filter(|_| needed == [vk::TRUE; 4])?;
    Some(MatrixUnits { fragment, multiplies_bf16: false })
}
