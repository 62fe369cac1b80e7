//! Running under Khronos's validation layer.

use std::ffi::{CStr, c_void};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, process};

use ash::vk;

pub(crate) const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// Does what `FRAMESTRIDE_VULKAN_VALIDATION=1` does: runs under the validation layer, and aborts
/// the process at its first message. Call it before anything else in this crate.
pub fn enable_validation() {
    REQUESTED.store(true, Ordering::Relaxed);
}

pub(crate) fn is_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
        || env::var_os("FRAMESTRIDE_VULKAN_VALIDATION").is_some_and(|value| value == "1")
}

pub(crate) fn messenger_info() -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
    use vk::{
        DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type,
    };
    vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(Severity::WARNING | Severity::ERROR)
        .message_type(Type::VALIDATION | Type::PERFORMANCE)
        .pfn_user_callback(Some(abort_with_message))
}

/// Aborting is what makes a message fail a test wherever it comes from, even a destructor.
unsafe extern "system" fn abort_with_message(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, whose message ends in a zero.
    let message = unsafe { (*data).message_as_c_str() }.unwrap_or_default().to_string_lossy();
    // Not `eprintln!`, whose output a test harness would capture and then lose.
    let _ = writeln!(io::stderr(), "Vulkan validation: {message}");
    process::abort()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::tests::open_context;

    #[test]
    fn a_validation_message_ends_the_process() {
        const IS_CHILD: &str = "FRAMESTRIDE_TEST_MISUSE_VULKAN";
        let Some(context) = open_context() else { return };
        if env::var_os(IS_CHILD).is_some() {
            // SAFETY: a size of zero is invalid, and the layer stops it before the driver sees it.
            let _ = unsafe { context.device.create_buffer(&vk::BufferCreateInfo::default(), None) };
            return;
        }
        let child = process::Command::new(env::current_exe().unwrap())
            .arg("a_validation_message_ends_the_process")
            .env(IS_CHILD, "1")
            .output()
            .unwrap();
        assert!(!child.status.success());
        assert!(String::from_utf8_lossy(&child.stderr).contains("VUID-VkBufferCreateInfo"));
    }
}
