//! Finding the videos of a data set, and naming their copies.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};
use crate::write::identity;

/// The extensions that identify the videos among the files in a folder.
pub const VIDEO_EXTENSIONS: [&str; 29] = [
    "3gp", "264", "265", "asf", "avi", "dv", "flv", "gif", "h264", "h265", "hevc", "ivf", "m2ts",
    "m2v", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf", "nut", "ogv", "ts", "vob",
    "webm", "wmv", "y4m",
];

/// A video to repack, and the path of its copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepackJob {
    /// The video.
    pub source: PathBuf,
    /// Its copy, which is an MP4.
    pub destination: PathBuf,
}

impl RepackJob {
    /// Creates one job, for a caller that names the copies itself.
    pub fn new(source: impl Into<PathBuf>, destination: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), destination: destination.into() }
    }

    /// Creates a job for each input file and for each video in an input folder. A folder's videos
    /// are sorted by name.
    ///
    /// A file becomes `folder/NAME.mp4`. The videos of a folder keep their paths below it. If there
    /// are several inputs, a folder's own name is kept too.
    ///
    /// # Errors
    /// If a folder cannot be listed, there are no videos, two copies would get the same name, or a
    /// copy would replace a source.
    pub fn plan(inputs: &[impl AsRef<Path>], folder: impl AsRef<Path>) -> Result<Vec<Self>> {
        let (folder, mut jobs) = (folder.as_ref(), Vec::new());
        for input in inputs.iter().map(AsRef::as_ref) {
            let name = || {
                input
                    .file_name()
                    .map(PathBuf::from)
                    .or_else(|| Some(input.canonicalize().ok()?.file_name()?.into()))
            };
            let named = folder.join(name().unwrap_or_default());
            if !input.is_dir() {
                jobs.push(Self::new(input, named.with_extension("mp4")));
                continue;
            }
            let root = if inputs.len() > 1 { &named } else { folder };
            for video in videos_in(input, folder)? {
                let below = video.strip_prefix(input).expect("it was found there");
                jobs.push(Self::new(&video, root.join(below).with_extension("mp4")));
            }
        }
        check(jobs, folder)
    }
}

/// Lists the videos below `folder`. Hidden files are left out, since macOS leaves one beside each
/// file that it copies. Earlier copies are left out too, if `output` is within `folder`.
fn videos_in(folder: &Path, output: &Path) -> Result<Vec<PathBuf>> {
    let output = identity(output);
    let is_wanted = |entry: &DirEntry| {
        let is_output =
            || entry.file_type().is_dir() && output.is_some() && identity(entry.path()) == output;
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_output())
    };
    let is_video = |path: &Path| {
        let extension = path.extension().unwrap_or_default();
        VIDEO_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let mut videos = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_wanted)
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => videos.push(entry.into_path()),
            // A link to an ancestor folder is skipped, because that folder's files are listed
            // anyway.
            Err(error) if error.loop_ancestor().is_some() => {}
            // A broken link is reported with the other bad files, if it has a video's name.
            Err(error) if error.path().is_some_and(|path| path.is_symlink() && !path.exists()) => {
                videos.extend(error.path().map(PathBuf::from));
            }
            Err(error) => {
                let name = error.path().unwrap_or(folder).display().to_string();
                return Err(Error::Io { name, cause: error.into() });
            }
        }
    }
    videos.retain(|path| is_video(path));
    Ok(videos)
}

/// Removes duplicate jobs, and rejects jobs that would overwrite a source or each other.
fn check(mut jobs: Vec<RepackJob>, folder: &Path) -> Result<Vec<RepackJob>> {
    let refuse = |path: &Path, reason: String| {
        Err(Error::InvalidRequest { name: path.display().to_string(), reason })
    };
    let mut seen = HashSet::new();
    jobs.retain(|job| seen.insert((job.source.clone(), job.destination.clone())));
    let sources: HashSet<_> = jobs.iter().filter_map(|job| identity(&job.source)).collect();
    let mut source_of = HashMap::new();
    for RepackJob { source, destination } in &jobs {
        if identity(destination).is_some_and(|file| sources.contains(&file)) {
            return refuse(
                destination,
                "it is a source, and would be replaced; choose another folder".into(),
            );
        } else if let Some(other) = source_of.insert(destination, source) {
            return refuse(
                destination,
                format!("both {} and {} would get this name", other.display(), source.display()),
            );
        }
    }
    if jobs.is_empty() {
        return refuse(folder, "there are no videos to repack into it".into());
    }
    Ok(jobs)
}
