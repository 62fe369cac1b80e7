//! Where NVIDIA's libraries may be installed, beyond those of the driver.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Makes the search for libraries include the packages in these folders, which are `sys.path` of the
/// Python interpreter that this code runs in. Only the first call counts.
pub fn set_python_path(folders: Vec<PathBuf>) {
    let _ = PYTHON_PATH.set(folders);
}

fn python_path() -> &'static [PathBuf] {
    PYTHON_PATH.get().map_or(&[], Vec::as_slice)
}

/// Where to look, in order. The empty path leaves the search to the dynamic loader.
pub(crate) fn library_folders() -> Vec<PathBuf> {
    folders(python_path(), |name| env::var_os(name).map(PathBuf::from))
}

/// The folders of NVIDIA's packages in the Python that this code runs in.
pub(crate) fn own_packages() -> impl Iterator<Item = PathBuf> {
    packages_on(python_path())
}

fn packages_on(python_path: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    (python_path.iter().filter(|folder| folder.is_absolute()))
        .flat_map(|folder| matching(folder, "nvidia/cu*/lib"))
}

fn folders(python_path: &[PathBuf], variable: impl Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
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
        .chain(packages_on(python_path))
        .chain(toolkits.map(|root| root.join("lib64")))
        .chain(packages)
        .collect()
}

pub(crate) fn matching(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_running_python_comes_before_toolkits_and_those_before_other_pythons() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        let packages = [
            at("pip target/nvidia/cuda_nvrtc/lib"),
            at("a [venv]/lib/python3.12/site-packages/nvidia/cu13/lib"),
            at("usr/lib/python3.11/dist-packages/nvidia/cuda_nvrtc/lib"),
        ];
        packages.iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
        let found = folders(&["".into(), at("pip target")], |name| match name {
            "CUDA_PATH" => Some(at("toolkit")),
            "CUDA_HOME" => Some("relative".into()),
            "VIRTUAL_ENV" => Some(at("a [venv]")),
            "PATH" => Some(env::join_paths([at("none/bin"), at("usr/bin")]).unwrap().into()),
            _ => None,
        });
        assert_eq!(found[..2], ["".into(), packages[0].clone()]);
        assert_eq!(found[2..4], [at("toolkit/lib64"), "/usr/local/cuda/lib64".into()]);
        assert_eq!(found[4..], packages[1..]);
    }
}
