//! Where ROCm's libraries are.

use std::env;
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
    let is_loaded = |name: &&PathBuf| {
        // SAFETY: this loads nothing.
        unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.is_ok()
    };
    let roots = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let installed = (roots.chain(["/opt/rocm".into()]).filter(|root| root.is_absolute()))
        .flat_map(|root| names.clone().map(|name| root.join("lib").join(name)));
    names.iter().filter(is_loaded).chain(&names).cloned().chain(installed).collect()
}
