//! The process's connection to the Vulkan loader.

use std::env;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use ash::{ext, khr, vk};
use core_types::{Error, Result};

use crate::validation;

/// MoltenVK's `MVK_CONFIG_FAST_MATH_ON_DEMAND`.
const FAST_MATH_ON_DEMAND: i32 = 2;

/// The Vulkan instance. It lives as long as the process, because creating one loads every driver,
/// which is slow.
pub(crate) struct Instance {
    /// The loader's entry points. This also keeps the loader's library loaded.
    pub(crate) entry: ash::Entry,
    pub(crate) raw: ash::Instance,
}

pub(crate) fn unavailable(reason: impl Into<String>) -> Error {
    Error::DeviceUnavailable { label: "Vulkan", reason: reason.into() }
}

impl Instance {
    pub(crate) fn get() -> Result<&'static Self> {
        static INSTANCE: LazyLock<Result<Instance, String>> =
            LazyLock::new(|| load_loader().and_then(Instance::create));
        INSTANCE.as_ref().map_err(unavailable)
    }

    fn create(entry: ash::Entry) -> Result<Self, String> {
        let application = vk::ApplicationInfo::default()
            .engine_name(c"framestride")
            .api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        // SAFETY: the loader is alive.
        let offered = unsafe { entry.enumerate_instance_extension_properties(None) }
            .map_err(|error| format!("listing extensions failed with {error:?}"))?;
        let mut extensions = Vec::new();

        // The loader hides drivers that are built on another interface, as MoltenVK is on Metal,
        // from a program that does not ask for them.
        if has_extension(&offered, khr::portability_enumeration::NAME) {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        // By default, some versions of MoltenVK compile with fast maths even a kernel that asks to
        // keep NaN and infinity. Other drivers ignore a setting that does not name them.
        let settings = [vk::LayerSettingEXT {
            value_count: 1,
            p_values: std::ptr::from_ref(&FAST_MATH_ON_DEMAND).cast(),
            ..vk::LayerSettingEXT::default()
                .layer_name(c"MoltenVK")
                .setting_name(c"MVK_CONFIG_FAST_MATH_ENABLED")
                .ty(vk::LayerSettingTypeEXT::INT32)
        }];
        let mut settings = vk::LayerSettingsCreateInfoEXT::default().settings(&settings);
        if has_extension(&offered, ext::layer_settings::NAME) {
            extensions.push(ext::layer_settings::NAME.as_ptr());
            info = info.push_next(&mut settings);
        }

        let validated = validation::is_requested();
        let layers = [validation::LAYER.as_ptr()];
        let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut features =
            vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
        if validated {
            extensions
                .extend([ext::debug_utils::NAME, ext::validation_features::NAME].map(CStr::as_ptr));
            info = info.enabled_layer_names(&layers).push_next(&mut features);
        }
        info = info.enabled_extension_names(&extensions);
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
        Ok(Self { entry, raw })
    }
}

pub(crate) fn has_extension(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

fn load_loader() -> Result<ash::Entry, String> {
    let others = other_loaders(env::consts::OS, env::var_os("VULKAN_SDK").map(PathBuf::from));
    // SAFETY: the system's Vulkan loader is trusted, and the entry outlives all that it makes.
    unsafe {
        ash::Entry::load().or_else(|error| {
            others.iter().find_map(|path| ash::Entry::load_from(path).ok()).ok_or(error)
        })
    }
    .map_err(|error| {
        format!("the Vulkan loader could not be loaded ({error}); install it, or use the CPU")
    })
}

/// Where else to look if the loader's usual name is not found. macOS has no loader of its own, and
/// does not search the folders where the SDK, Homebrew and MacPorts put theirs. MoltenVK can also
/// be loaded in place of the loader, so it is the last resort.
fn other_loaders(system: &str, sdk: Option<PathBuf>) -> Vec<PathBuf> {
    if system != "macos" {
        return Vec::new();
    }
    let usual = ["", "/opt/homebrew/lib", "/usr/local/lib", "/opt/local/lib"].map(PathBuf::from);
    let folders = Vec::from_iter(sdk.map(|sdk| sdk.join("lib")).into_iter().chain(usual));
    (["libvulkan.1.dylib", "libMoltenVK.dylib"].iter())
        .flat_map(|name| folders.iter().map(move |folder| folder.join(name)))
        .collect()
}

pub(crate) const NO_DRIVER: &str =
    "no driver was found; install your GPU's Vulkan driver, or use the CPU";

#[cfg(test)]
mod tests;
