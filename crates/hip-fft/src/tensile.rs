//! Finding rocBLAS's kernels, which are files of its generator, Tensile.
//!
//! rocBLAS aborts the process at the first multiplication on a GPU for which it has no such files,
//! as is the case for many Radeons. It cannot be asked beforehand, so its search is repeated here.

use std::env;
use std::path::{Path, PathBuf};

/// Where rocBLAS looks, relative to its own folder. It takes the first that exists.
const FOLDERS: [&str; 4] =
    ["../../Tensile/library", "library", "../rocblas/library", "rocblas/library"];

/// Whether the rocBLAS in `folder` has kernels for a GPU such as `gfx90a`.
pub(crate) fn has_kernels(folder: &Path, architecture: &str) -> bool {
    let chosen = env::var_os("ROCBLAS_TENSILE_LIBPATH").map(PathBuf::from);
    chosen.or_else(|| default_folder(folder)).is_some_and(|folder| has_index(folder, architecture))
}

fn default_folder(folder: &Path) -> Option<PathBuf> {
    FOLDERS.into_iter().map(|name| folder.join(name)).find(|folder| folder.exists())
}

fn has_index(folder: PathBuf, architecture: &str) -> bool {
    let folder = Some(folder.join(architecture)).filter(|own| own.exists()).unwrap_or(folder);
    // A build for several GPUs may have one index for all of them. With that, a multiplication on
    // any other GPU returns an error.
    let suffixes = [format!("_lazy_{architecture}"), format!("_{architecture}"), String::new()];
    suffixes.iter().any(|suffix| folder.join(format!("TensileLibrary{suffix}.dat")).exists())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_an_index_for_the_very_architecture_counts() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("opt/rocm/lib");
        assert_eq!(default_folder(&folder), None);
        let kernels = folder.join("rocblas/library");
        fs::create_dir_all(kernels.join("gfx942")).unwrap();
        for name in ["TensileLibrary_lazy_gfx1030.dat", "gfx942/TensileLibrary_gfx942.dat"] {
            fs::write(kernels.join(name), "").unwrap();
        }
        let found = ["gfx1030", "gfx942", "gfx103", "gfx1031"]
            .map(|architecture| has_index(default_folder(&folder).unwrap(), architecture));
        assert_eq!(found, [true, true, false, false]);
    }
}
