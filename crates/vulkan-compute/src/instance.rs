//! The process's connection to the Vulkan loader.

use std::sync::LazyLock;

use ash::{ext, vk};
use core_types::{Error, Result};

use crate::validation;

/// It lives as long as the process: making one loads every driver, which is slow.
pub(crate) struct Instance {
    /// Keeps the loader in memory.
    _entry: ash::Entry,
    pub(crate) raw: ash::Instance,
}

pub(crate) fn unavailable(reason: impl Into<String>) -> Error {
    Error::DeviceUnavailable { label: "Vulkan", reason: reason.into() }
}

impl Instance {
    pub(crate) fn get() -> Result<&'static Self> {
        static INSTANCE: LazyLock<Result<Instance, String>> = LazyLock::new(Instance::create);
        INSTANCE.as_ref().map_err(unavailable)
    }

    fn create() -> Result<Self, String> {
        // SAFETY: the system's Vulkan loader is trusted, and `entry` outlives all that it makes.
        let entry = unsafe { ash::Entry::load() }.map_err(|error| {
            format!("the Vulkan loader could not be loaded ({error}); install it, or use the CPU")
        })?;
        let application = vk::ApplicationInfo::default()
            .engine_name(c"framestride")
            .api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);

        let validated = validation::is_requested();
        let layers = [validation::LAYER.as_ptr()];
        let extensions = [ext::debug_utils::NAME.as_ptr(), ext::validation_features::NAME.as_ptr()];
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut features =
            vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        if validated {
            info = (info.enabled_layer_names(&layers).enabled_extension_names(&extensions))
                .push_next(&mut features);
        }
        // SAFETY: `info` and all that it points to are alive.
        let raw = unsafe { entry.create_instance(&info, None) }.map_err(|error| match error {
            vk::Result::ERROR_INCOMPATIBLE_DRIVER => NO_DRIVER.to_owned(),
            vk::Result::ERROR_LAYER_NOT_PRESENT => {
                "validation was asked for, and the validation layer is not installed".to_owned()
            }
            other => format!("vkCreateInstance failed with {other:?}"),
        })?;
        if validated {
            let debug_utils = ext::debug_utils::Instance::new(&entry, &raw);
            // SAFETY: the extension is enabled, and the callback is a plain function.
            unsafe {
                debug_utils.create_debug_utils_messenger(&validation::messenger_info(), None)
            }
            .map_err(|error| format!("vkCreateDebugUtilsMessengerEXT failed with {error:?}"))?;
        }
        Ok(Self { _entry: entry, raw })
    }
}

pub(crate) const NO_DRIVER: &str =
    "no driver was found; install your GPU's Vulkan driver, or use the CPU";
