//! Finding hipRTC.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use core_types::internal::Code;
use driver_backend::{Rtc, Target};

use crate::{api, libraries};

/// The target of a GPU such as `gfx90a`. No target features such as `xnack` are named, so the code
/// runs whether they are on or off.
pub fn target(architecture: &str) -> Target {
    Target {
        option: format!("--offload-arch={architecture}"),
        cuda_architecture: None,
        family: format!("HIP {architecture}"),
        is_native: |code| matches!(code, Code::HipC(_)),
    }
}

/// hipRTC, loaded on the first call.
///
/// # Errors
/// Advice on how to get it.
pub fn compiler() -> Result<&'static Rtc, String> {
    static LOADED: OnceLock<Result<Rtc, String>> = OnceLock::new();
    LOADED.get_or_init(find).as_ref().map_err(String::clone)
}

fn find() -> Result<Rtc, String> {
    // SAFETY: a library with its name, or that the user says is hipRTC, is trusted to be.
    let load =
        |path: &Path| unsafe { Rtc::load(path.as_ref(), &[] as &[&Path], ["hiprtc", "Code"]) };
    // In early versions of ROCm it is part of the runtime.
    let mut rtc = libraries::load_first("FRAMESTRIDE_HIPRTC", &["hiprtc", api::STEM], load)?;
    // `hiprtcVersion` gives 9.0 in every release of ROCm, so only the file tells releases apart.
    if let Some(file) = libraries::file_of(rtc.address()).and_then(|path| describe_file(&path)) {
        rtc.identity = format!("{} {file}", rtc.identity);
    }
    Ok(rtc)
}

/// A description that changes when a link is pointed at another file, or the file is replaced.
fn describe_file(path: &Path) -> Option<String> {
    let (path, metadata) = (path.canonicalize().ok()?, path.metadata().ok()?);
    Some(format!("{} {} {}", path.display(), metadata.len(), metadata.mtime()))
}
