//! Clips whose pictures are decoded beforehand, for the simulated NVDEC to return.

use std::fs;

use test_support::Clips;

/// A folder of clips, with the pre-decoded pictures of them all.
#[derive(Default)]
pub(crate) struct Library(pub(crate) Clips);

/// How a clip is made.
#[derive(Clone, Copy)]
pub(crate) struct Recipe<'a> {
    /// The file's name, whose extension picks the container.
    pub(crate) name: &'a str,
    pub(crate) frames: usize,
    pub(crate) size: [usize; 2],
    /// What the stream's headers crop from the left, the top, the right and the bottom.
    pub(crate) margins: [usize; 4],
    pub(crate) options: &'a str,
}

impl Library {
    /// The value for `SIMULATED_PICTURES`.
    pub(crate) fn pictures(&self) -> String {
        self.0.path("pictures").display().to_string()
    }

    /// Encodes a clip, and returns its path.
    pub(crate) fn add(&self, recipe: Recipe<'_>) -> String {
        let Recipe { name, frames, size: [width, height], margins, options } = recipe;
        let path = self.0.encode(name, frames, &format!("-s {width}x{height} {options}"));
        let (depth, format) = if options.contains("p10") { (10, "p010le") } else { (8, "nv12") };
        // The same range on both sides keeps FFmpeg from rescaling the samples of a full-range clip.
        let to_raw = format!("-vf scale=in_range=pc:out_range=pc -pix_fmt {format} -f rawvideo -");
        let raw = self.0.ffmpeg(&format!("-apply_cropping 0 -i {name} {to_raw}"));
        let pictures = Vec::from_iter(raw.chunks(raw.len() / frames));

        let packets = self.packets(name);
        let [left, top, right, bottom] = margins;
        let area = format!("{left} {top} {} {}", width - right, height - bottom);
        let has_lengths = options.contains("libx26") && !name.ends_with(".ts");
        fs::create_dir_all(self.pictures()).unwrap();
        for (number, (time, packet)) in packets.iter().enumerate() {
            let order = packets.iter().filter(|other| other.0 < *time).count();
            let line = format!("{width} {height} {area} {depth} {order}\n");
            let end = match has_lengths {
                true => last_unit(packet),
                false => after_last_start_code(packet),
            };
            let file = self.0.path(&format!("pictures/{name}-{number:04}"));
            fs::write(file, [line.as_bytes(), pictures[order], end].concat()).unwrap();
        }
        path.display().to_string()
    }

    /// The time and the bytes of each packet.
    fn packets(&self, name: &str) -> Vec<(i64, Vec<u8>)> {
        let listing = self.0.ffmpeg(&format!("-i {name} -c copy -f framecrc -"));
        let bytes = self.0.ffmpeg(&format!("-i {name} -c copy -f rawvideo -"));
        let mut rest = &bytes[..];
        let packet = |line: &str| {
            let field = |at: usize| line.split(',').nth(at)?.trim().parse::<i64>().ok();
            Some((field(2)?, rest.split_off(..field(4)? as usize)?.to_vec()))
        };
        String::from_utf8(listing).unwrap().lines().filter_map(packet).collect()
    }
}

/// The last NAL unit of `packet`, in which each unit follows its length in four bytes.
fn last_unit(packet: &[u8]) -> &[u8] {
    let (length, rest) = packet.split_first_chunk().unwrap();
    match rest.split_at(u32::from_be_bytes(*length) as usize) {
        (unit, []) => unit,
        (_, later) => last_unit(later),
    }
}

fn after_last_start_code(packet: &[u8]) -> &[u8] {
    &packet[packet.windows(3).rposition(|bytes| bytes == [0, 0, 1]).unwrap_or(0)..]
}
