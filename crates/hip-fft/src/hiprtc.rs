//! Finding hipRTC.

use std::path::Path;
use std::sync::OnceLock;

use core_types::internal::Code;
use driver_backend::{Rtc, Target};

use crate::{api, libraries};

/// The target of a GPU such as `gfx90a`. With no features named, code suits every mode of it.
pub fn target(architecture: &str) -> Target {
    Target {
        option: format!("--offload-arch={architecture}"),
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
    libraries::load_first("FRAMESTRIDE_HIPRTC", &["hiprtc", api::STEM], load)
}
