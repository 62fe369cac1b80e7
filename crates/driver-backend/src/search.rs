//! Finding a vendor's library.

use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Loads the library that `variable` names, or else the first of `candidates` that loads. The error
/// is `advice`, followed by the reason why each existing candidate failed to load.
pub fn load_first<T, E: Display>(
    variable: &str,
    candidates: impl IntoIterator<Item = PathBuf>,
    advice: &str,
    load: impl Fn(&Path) -> Result<T, E>,
) -> Result<T, String> {
    load_best(variable, candidates, advice, load, |_| Ok(()), ())
}

/// As [`load_first`], but takes the first candidate of the highest `rank`. An error from `rank`
/// says why a library is of no use. Libraries are slow to load, so one that is `ideal` ends the search.
pub fn load_best<T, E: Display, R: Ord>(
    variable: &str,
    candidates: impl IntoIterator<Item = PathBuf>,
    advice: &str,
    load: impl Fn(&Path) -> Result<T, E>,
    rank: impl Fn(&T) -> Result<R, String>,
    ideal: R,
) -> Result<T, String> {
    if let Some(path) = env::var_os(variable).filter(|path| !path.is_empty()) {
        return load(path.as_ref()).map_err(|error| format!("{variable}: {error}"));
    }
    let mut message = format!("{advice}, or name the library in {variable}");
    let mut best: Option<(R, T)> = None;
    for path in candidates {
        match load(&path).map(|library| (rank(&library), library)) {
            Ok((Ok(rank), library)) if rank >= ideal => return Ok(library),
            Ok((Ok(rank), library)) => {
                if best.as_ref().is_none_or(|(highest, _)| rank > *highest) {
                    best = Some((rank, library));
                }
            }
            Ok((Err(reason), _)) => message += &format!("; {}: {reason}", path.display()),
            Err(error) if path.is_file() => message += &format!("; {}: {error}", path.display()),
            Err(_) => {}
        }
    }
    best.map(|(_, library)| library).ok_or(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A library's rank is the length of its name, and 3 is ideal.
    fn choose(names: &[&str]) -> Result<String, String> {
        let load = |path: &Path| match path.to_str().unwrap() {
            "absent" => Err("no such file"),
            name => Ok(name.to_owned()),
        };
        let rank =
            |name: &String| if name == "old" { Err("too old".into()) } else { Ok(name.len()) };
        load_best("UNSET_VARIABLE", names.iter().map(PathBuf::from), "install it", load, rank, 3)
    }

    #[test]
    fn the_first_library_of_the_highest_rank_is_chosen_and_refusals_are_explained() {
        assert_eq!(choose(&["absent", "a", "old", "bb", "cc"]).unwrap(), "bb");
        assert_eq!(choose(&["a", "bbb", "cccc"]).unwrap(), "bbb");
        let expected = "install it, or name the library in UNSET_VARIABLE; old: too old";
        assert_eq!(choose(&["absent", "old"]).unwrap_err(), expected);
    }
}
