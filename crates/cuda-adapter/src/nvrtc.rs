//! Finding NVRTC, which is no part of the driver.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use core_types::internal::Code;
use driver_backend::{Rtc, Target};

use crate::driver::{OLDEST_VERSION, driver_version, oldest_capability};

const VARIABLE: &str = "FRAMESTRIDE_NVRTC";
/// What to look for where there is no driver to ask.
const NEWEST_KNOWN_VERSION: i32 = 13;

/// The target of a GPU with this compute capability, under a driver of this major version.
pub fn target(driver: i32, [major, minor]: [i32; 2]) -> Target {
    Target {
        option: format!("--gpu-architecture=sm_{major}{minor}"),
        // Machine code for x.0 runs on every x.y, but no driver loads that of a later CUDA.
        family: format!("CUDA {driver} sm_{major}0"),
        is_native: |code| matches!(code, Code::CudaC(_) | Code::Ptx(_)),
    }
}

/// NVRTC, loaded on the first call.
///
/// # Errors
/// Advice on how to get it.
pub fn compiler() -> Result<&'static Rtc, String> {
    static LOADED: OnceLock<Result<Rtc, String>> = OnceLock::new();
    LOADED.get_or_init(find).as_ref().map_err(String::clone)
}

fn find() -> Result<Rtc, String> {
    // A driver for CUDA 13 still runs GPUs that its NVRTC has dropped.
    let has_dropped_gpu = oldest_capability().is_some_and(|capability| capability < [7, 5]);
    let newest =
        if has_dropped_gpu { 12 } else { driver_version().unwrap_or(NEWEST_KNOWN_VERSION) };
    let folders = folders(|name| env::var_os(name).map(PathBuf::from));
    let names = (OLDEST_VERSION..=newest).rev().map(|major| format!("libnvrtc.so.{major}"));
    let candidates = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
    let advice = format!(
        "libnvrtc.so.{newest} was not found; install the CUDA toolkit, or NVIDIA's NVRTC package for Python"
    );
    driver_backend::load_first(VARIABLE, candidates, &advice, load)
}

fn load(path: &Path) -> Result<Rtc, String> {
    // NVRTC asks the loader for this by name alone.
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    let builtins: Vec<_> =
        folder.into_iter().flat_map(|folder| matching(folder, "libnvrtc-builtins.so.*")).collect();
    // SAFETY: a library with NVRTC's name, or that the user says is NVRTC, is trusted to be.
    unsafe { Rtc::load(path.as_ref(), &builtins, ["nvrtc", "CUBIN"]) }.map_err(|e| e.to_string())
}

/// Where to look, in order. The empty path leaves the search to the loader.
fn folders(variable: impl Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
    let toolkits = [variable("CUDA_PATH"), variable("CUDA_HOME"), Some("/usr/local/cuda".into())];
    let programs = variable("PATH").unwrap_or_default();
    let pythons = [variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")]
        .into_iter()
        .chain([variable("HOME").map(|home| home.join(".local"))])
        .flatten()
        .chain(env::split_paths(&programs).filter_map(|bin| Some(bin.parent()?.to_owned())));
    // A relative path would load code from wherever the program happens to run.
    let packages = (pythons.filter(|prefix| prefix.is_absolute()))
        .flat_map(|prefix| matching(&prefix, "lib/python3*/*-packages/nvidia/cu*/lib"));
    let toolkits = toolkits.into_iter().flatten().filter(|root| root.is_absolute());
    [PathBuf::new()]
        .into_iter()
        .chain(toolkits.map(|root| root.join("lib64")))
        .chain(packages)
        .collect()
}

fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolkits_come_before_the_packages_of_each_python() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        let packages = [
            at("a [venv]/lib/python3.12/site-packages/nvidia/cu13/lib"),
            at("usr/lib/python3.11/dist-packages/nvidia/cuda_nvrtc/lib"),
        ];
        packages.iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
        let found = folders(|name| match name {
            "CUDA_PATH" => Some(at("toolkit")),
            "CUDA_HOME" => Some("relative".into()),
            "VIRTUAL_ENV" => Some(at("a [venv]")),
            "PATH" => Some(env::join_paths([at("none/bin"), at("usr/bin")]).unwrap().into()),
            _ => None,
        });
        assert_eq!(found[..3], ["".into(), at("toolkit/lib64"), "/usr/local/cuda/lib64".into()]);
        assert_eq!(found[3..], packages);
    }
}
