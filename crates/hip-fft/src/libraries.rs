//! Where ROCm's libraries are.

use std::env;
use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY};

/// Loads the library that `variable` names, or else the first that is found for any of `stems`.
pub(crate) fn load_first<T>(
    variable: &str,
    stems: &[&str],
    load: impl Fn(&Path) -> Result<T, libloading::Error>,
) -> Result<T, String> {
    let advice = format!("found no usable lib{}.so; install ROCm 5.2 or later", stems[0]);
    driver_backend::load_first(
        variable,
        stems.iter().flat_map(|stem| candidates(stem)),
        &advice,
        load,
    )
}

fn candidates(stem: &str) -> Vec<PathBuf> {
    let names =
        [".7", ".6", ".5", ""].map(|version| PathBuf::from(format!("lib{stem}.so{version}")));
    // PyTorch brings a runtime of its own, and its handles are not valid in a second copy. So a
    // library that is already loaded comes first.
    let loaded = names.iter().filter(|name| is_loaded(name));
    let roots = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let installed = (roots.chain(["/opt/rocm".into()]).filter(|root| root.is_absolute()))
        .flat_map(|root| names.clone().map(|name| root.join("lib").join(name)));
    loaded.chain(&names).cloned().chain(installed).collect()
}

pub(crate) fn is_loaded(name: &Path) -> bool {
    // SAFETY: this loads nothing.
    unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
}

/// The file of the loaded library that holds `address`. The loader chose it, if the library was
/// asked for by its name alone.
pub(crate) fn file_of(address: *const c_void) -> Option<PathBuf> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: on success `dladdr` fills the structure, whose name lives as long as the library.
    let name = unsafe {
        let is_found = libc::dladdr(address, info.as_mut_ptr()) != 0;
        is_found.then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

pub(crate) fn folder_of(address: *const c_void) -> Option<PathBuf> {
    Some(file_of(address)?.parent()?.to_owned())
}
