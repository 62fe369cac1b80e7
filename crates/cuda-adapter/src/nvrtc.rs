//! Finding NVRTC, which is installed separately from the driver.

use std::path::Path;
use std::sync::OnceLock;

use core_types::internal::Code;
use driver_backend::{Driver, Rtc, Target};

use crate::driver::{Cuda, OLDEST_VERSION, driver_version};
use crate::folders::{library_folders, matching};

const VARIABLE: &str = "FRAMESTRIDE_NVRTC";
/// The major version of CUDA to look for when there is no driver to ask.
const NEWEST_KNOWN_VERSION: i32 = 13;

/// The target of a GPU with this compute capability, under a driver of this major version.
pub fn target(driver: i32, [major, minor]: [i32; 2]) -> Target {
    Target {
        option: format!("--gpu-architecture=sm_{major}{minor}"),
        cuda_architecture: Some(major * 10 + minor),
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

/// How well an NVRTC serves a GPU, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Unusable,
    /// It is older than the GPU, so the driver must finish compiling its PTX.
    Ptx,
    /// It is a later minor release than the driver, which loads its machine code but not its PTX.
    NewerThanDriver,
    Native,
}

/// The fit of an NVRTC that has this `version` and compiles for the `known` architectures.
fn fit(version: [i32; 2], known: &[i32], driver: [i32; 2], gpu: &Target) -> Fit {
    let knows_gpu = gpu.cuda_architecture.is_some_and(|wanted| known.contains(&wanted));
    match (knows_gpu, version <= driver) {
        (true, true) => Fit::Native,
        (true, false) if version[0] == driver[0] => Fit::NewerThanDriver,
        (false, true) if gpu.ptx_fallback(known).is_some() => Fit::Ptx,
        _ => Fit::Unusable,
    }
}

/// The major and minor version of CUDA that the driver supports, if there is a driver.
fn driver_release() -> Option<[i32; 2]> {
    let (major, mut version) = (driver_version()?, 0);
    // SAFETY: the driver is loaded, since it has just answered.
    unsafe { cudarc::driver::sys::cuDriverGetVersion(&mut version) };
    Some([major, version % 1000 / 10])
}

fn find() -> Result<Rtc, String> {
    let driver = driver_release().unwrap_or([NEWEST_KNOWN_VERSION, 0]);
    let ordinals = 0..Cuda::device_count().unwrap_or(0);
    let gpus = Vec::from_iter(ordinals.filter_map(|ordinal| Cuda::target(ordinal).ok()));
    let folders = library_folders();
    let names = (OLDEST_VERSION..=driver[0]).rev().map(|major| format!("libnvrtc.so.{major}"));
    let candidates = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));

    // A driver for CUDA 13 still runs the GPUs before sm_75, which its NVRTC has dropped.
    let has_dropped_gpu = gpus.iter().any(|gpu| gpu.cuda_architecture < Some(75));
    let major = if has_dropped_gpu { 12 } else { driver[0].min(NEWEST_KNOWN_VERSION) };
    let advice = format!(
        "found no libnvrtc.so.{major} that suits the GPU and its driver; install the CUDA {major} \
         toolkit or the Python extra framestride[cuda{major}]"
    );
    let rank = |rtc: &Rtc| {
        let fits = gpus.iter().map(|gpu| fit(rtc.version, &rtc.architectures, driver, gpu));
        let usable = Vec::from_iter(fits.filter(|&fit| fit != Fit::Unusable));
        if usable.is_empty() && !gpus.is_empty() {
            return Err(format!("NVRTC {} makes no code that this GPU runs", rtc.identity));
        }
        // Serving more GPUs matters most, and then how well the worst of them is served.
        Ok((usable.len(), usable.into_iter().min().unwrap_or(Fit::Native)))
    };
    driver_backend::load_best(VARIABLE, candidates, &advice, load, rank, (gpus.len(), Fit::Native))
}

fn load(path: &Path) -> Result<Rtc, String> {
    // NVRTC loads its builtins library by name alone, which fails outside the loader's path. So
    // that library is loaded first, from NVRTC's own folder.
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    let builtins: Vec<_> =
        folder.into_iter().flat_map(|folder| matching(folder, "libnvrtc-builtins.so.*")).collect();
    // SAFETY: a library with NVRTC's name, or that the user says is NVRTC, is trusted to be.
    unsafe { Rtc::load(path.as_ref(), &builtins, ["nvrtc", "CUBIN"]) }.map_err(|e| e.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_fits_only_if_the_driver_loads_what_it_makes_for_the_gpu() {
        let v12_4 = ([12, 4], &[50, 70, 75, 80, 89, 90][..]);
        let v13_1 = ([13, 1], &[75, 80, 89, 90, 100, 120][..]);
        for ((version, known), driver, gpu, expected) in [
            (v12_4, [12, 4], [9, 0], Fit::Native),
            (v12_4, [13, 0], [7, 0], Fit::Native),
            (v12_4, [12, 8], [12, 0], Fit::Ptx),
            (v12_4, [12, 2], [9, 0], Fit::NewerThanDriver),
            (v13_1, [13, 0], [12, 1], Fit::Unusable),
            (v13_1, [12, 8], [9, 0], Fit::Unusable),
            (v13_1, [13, 1], [7, 0], Fit::Unusable),
        ] {
            let found = fit(version, known, driver, &target(driver[0], gpu));
            assert_eq!(found, expected, "NVRTC {version:?}, driver {driver:?}, GPU {gpu:?}");
        }
        assert_eq!(target(12, [12, 0]).ptx_fallback(v12_4.1), Some(90));
        assert_eq!(target(12, [8, 6]).ptx_fallback(v12_4.1), Some(80));
    }
}
