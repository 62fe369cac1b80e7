//! Finding MoltenVK, which these tests imitate by answering the driver's calls themselves.

use std::ffi::{CString, c_char, c_void};
use std::sync::Mutex;
use std::{mem, slice};

use core_types::internal::lock;

use super::*;
use crate::adapter::inspect;
use crate::context::create_device;
use crate::context::tests::open_context;
use crate::spy::address_of;

/// Returns `names` in the manner of Vulkan's calls that enumerate extensions.
unsafe fn offer(
    names: &[&CStr],
    count: *mut u32,
    list: *mut vk::ExtensionProperties,
) -> vk::Result {
    // SAFETY: the caller passes a count, and either no list or one with room for that count.
    unsafe {
        *count = names.len() as u32;
        for (at, name) in names.iter().enumerate().filter(|_| !list.is_null()) {
            list.add(at).write(vk::ExtensionProperties::default().extension_name(name).unwrap());
        }
    }
    vk::Result::SUCCESS
}

unsafe fn enabled(names: *const *const c_char, count: u32) -> Vec<CString> {
    // SAFETY: the caller passes this many names.
    (0..count as usize).map(|at| unsafe { CStr::from_ptr(*names.add(at)) }.to_owned()).collect()
}

#[test]
fn portability_drivers_are_asked_for_and_their_fast_maths_is_turned_off() {
    /// The flags, the extensions, and each setting with its value.
    type Request = (vk::InstanceCreateFlags, Vec<CString>, Vec<(CString, i32)>);
    static REQUEST: Mutex<Option<Request>> = Mutex::new(None);
    static OFFERED: Mutex<&[&CStr]> = Mutex::new(&[]);

    unsafe extern "system" fn list(
        _: *const c_char,
        count: *mut u32,
        list: *mut vk::ExtensionProperties,
    ) -> vk::Result {
        // SAFETY: the arguments are those of the real call.
        unsafe { offer(&lock(&OFFERED), count, list) }
    }
    unsafe extern "system" fn create(
        info: &vk::InstanceCreateInfo<'_>,
        _: *const c_void,
        _: *mut vk::Instance,
    ) -> vk::Result {
        let (mut next, mut settings) = (info.p_next.cast::<vk::BaseInStructure<'_>>(), Vec::new());
        // SAFETY: the chain is valid, and each structure is of the type that it states.
        unsafe {
            while let Some(link) = next.as_ref() {
                if link.s_type == vk::StructureType::LAYER_SETTINGS_CREATE_INFO_EXT {
                    let all = &*next.cast::<vk::LayerSettingsCreateInfoEXT<'_>>();
                    for each in slice::from_raw_parts(all.p_settings, all.setting_count as usize) {
                        let name = CStr::from_ptr(each.p_setting_name).to_owned();
                        settings.push((name, *each.p_values.cast()));
                    }
                }
                next = link.p_next;
            }
            let names = enabled(info.pp_enabled_extension_names, info.enabled_extension_count);
            *lock(&REQUEST) = Some((info.flags, names, settings));
        }
        vk::Result::ERROR_INCOMPATIBLE_DRIVER
    }
    unsafe extern "system" fn find(_: vk::Instance, name: *const c_char) -> vk::PFN_vkVoidFunction {
        // SAFETY: the name ends in a zero, and the caller gives each function its real type back.
        unsafe {
            mem::transmute::<*const c_void, vk::PFN_vkVoidFunction>(
                match CStr::from_ptr(name).to_bytes() {
                    b"vkEnumerateInstanceExtensionProperties" => list as *const c_void,
                    b"vkCreateInstance" => create as *const c_void,
                    _ => std::ptr::null(),
                },
            )
        }
    }
    let request = |offered| {
        *lock(&OFFERED) = offered;
        // SAFETY: `find` gives the two functions that are called before creation fails.
        let entry =
            unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr: find }) };
        assert!(Instance::create(entry).is_err());
        lock(&REQUEST).take().unwrap()
    };

    const OF_MOLTEN_VK: &[&CStr] = &[khr::portability_enumeration::NAME, ext::layer_settings::NAME];
    let (flags, extensions, settings) = request(OF_MOLTEN_VK);
    assert_eq!(flags, vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
    assert!(OF_MOLTEN_VK.iter().all(|&name| extensions.contains(&name.into())));
    assert_eq!(settings, [(c"MVK_CONFIG_FAST_MATH_ENABLED".into(), 2)]);

    // An older loader refuses an extension that it does not know.
    let (flags, extensions, settings) = request(&[]);
    assert!(flags.is_empty() && settings.is_empty());
    assert!(!OF_MOLTEN_VK.iter().any(|&name| extensions.contains(&name.into())));
}

#[test]
fn a_device_that_lists_the_portability_subset_is_opened_with_it() {
    static ENABLED: Mutex<Vec<CString>> = Mutex::new(Vec::new());
    unsafe extern "system" fn list(
        _: vk::PhysicalDevice,
        _: *const c_char,
        count: *mut u32,
        list: *mut vk::ExtensionProperties,
    ) -> vk::Result {
        // SAFETY: the arguments are those of the real call.
        unsafe { offer(&[khr::portability_subset::NAME], count, list) }
    }
    unsafe extern "system" fn create(
        _: vk::PhysicalDevice,
        info: &vk::DeviceCreateInfo<'_>,
        _: *const c_void,
        _: *mut vk::Device,
    ) -> vk::Result {
        // SAFETY: the description is valid.
        *lock(&ENABLED) =
            unsafe { enabled(info.pp_enabled_extension_names, info.enabled_extension_count) };
        vk::Result::ERROR_INITIALIZATION_FAILED
    }

    let Some(context) = open_context() else { return };
    let Instance { entry, raw } = Instance::get().unwrap();
    let find = |name: &CStr| match name.to_bytes() {
        b"vkEnumerateDeviceExtensionProperties" => list as *const c_void,
        b"vkCreateDevice" => create as *const c_void,
        // SAFETY: the instance is alive.
        _ => address_of(unsafe { entry.get_instance_proc_addr(raw.handle(), name.as_ptr()) }),
    };
    // SAFETY: each name gives a function of its type.
    let instance = unsafe { ash::Instance::load_with(find, raw.handle()) };
    let adapter = inspect(&instance, context.adapter.handle, 0).unwrap();
    assert!(create_device(&instance, &adapter).is_err());
    assert_eq!(*lock(&ENABLED), [CString::from(khr::portability_subset::NAME)]);
}

#[test]
fn on_macos_every_loader_is_tried_before_molten_vk_itself() {
    let paths = other_loaders("macos", Some("/sdk".into()));
    let place = |path: &str| paths.iter().position(|each| each.as_os_str() == path).unwrap();
    assert_eq!(place("/sdk/lib/libvulkan.1.dylib"), 0);
    assert!(place("/opt/homebrew/lib/libvulkan.1.dylib") < place("/sdk/lib/libMoltenVK.dylib"));
    assert!(other_loaders("linux", Some("/sdk".into())).is_empty());
}
