//! The pre-decoded pictures in the folder `SIMULATED_PICTURES`.
//!
//! Each file is for one packet, and the names sort in decode order. A file has a line of numbers,
//! then the picture in NV12 or P010 at its coded size, and then the last bytes of its packet. The
//! numbers are the coded width and height; the left, top, right and bottom of the display area; the
//! bit depth; and the picture's position in display order.

use std::fs;
use std::sync::{Arc, LazyLock};

use crate::fault;
use crate::settings::SETTINGS;

const JUNK: u8 = 0xcd;

pub(super) struct Predecoded {
    pub(super) coded_size: [usize; 2],
    pub(super) display_area: [usize; 4],
    pub(super) depth: usize,
    pub(super) order: usize,
    samples: Vec<u8>,
    pub(super) end_of_packet: Vec<u8>,
}

pub(super) static PICTURES: LazyLock<Vec<Predecoded>> = LazyLock::new(|| {
    let entries = SETTINGS.pictures.iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten();
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.sort();
    let read = |path| {
        let picture = fs::read(path).ok().and_then(|file| Predecoded::parse(&file));
        picture.unwrap_or_else(|| fault(format!("{path:?} is no ready-made picture")))
    };
    paths.iter().map(read).collect()
});

impl Predecoded {
    fn parse(file: &[u8]) -> Option<Self> {
        let line = file.split(|&byte| byte == b'\n').next()?;
        let numbers = str::from_utf8(line).ok()?.split(' ').map(|word| word.parse().ok());
        let [width, height, left, top, right, bottom, depth, order]: [usize; 8] =
            numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let len = width * height / 2 * 3 * depth.div_ceil(8);
        let (samples, end_of_packet) = file.get(line.len() + 1..)?.split_at_checked(len)?;
        Some(Self {
            coded_size: [width, height],
            display_area: [left, top, right, bottom],
            depth,
            order,
            samples: samples.into(),
            end_of_packet: end_of_packet.into(),
        })
    }

    pub(super) fn sample_bytes(&self) -> usize {
        self.depth.div_ceil(8)
    }

    /// The picture's rows, padded to `pitch`; or junk in their place, if the picture `is_corrupt`.
    pub(super) fn padded(&self, pitch: usize, is_corrupt: bool) -> Arc<[u8]> {
        let row_bytes = self.coded_size[0] * self.sample_bytes();
        let mut bytes = vec![JUNK; self.samples.len() / row_bytes * pitch];
        if !is_corrupt {
            for (to, row) in bytes.chunks_mut(pitch).zip(self.samples.chunks(row_bytes)) {
                to[..row_bytes].copy_from_slice(row);
            }
        }
        bytes.into()
    }
}
