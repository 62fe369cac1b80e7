//! Buffering the packets of one stream until those of the other streams arrive.
//!
//! A caller may write all the frames before any sound. Players need the streams interleaved, so the
//! packets are buffered, and beyond a few megabytes their data is spilled to disk.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::error::Fault;
use crate::ffmpeg::{Packet, with_data};

const MAX_BYTES_IN_MEMORY: usize = 8 << 20;

pub(super) struct Backlog {
    /// Each packet, with the offset and the length of its data if that is on disk.
    packets: VecDeque<(Packet, Option<(u64, usize)>)>,
    bytes_in_memory: usize,
    folder: PathBuf,
    /// The spill file, and how many of its bytes are used.
    spill: Option<(File, u64)>,
}

impl Backlog {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { packets: VecDeque::new(), bytes_in_memory: 0, folder, spill: None }
    }

    pub(super) fn first(&self) -> Option<&Packet> {
        self.packets.front().map(|(packet, _)| packet)
    }

    pub(super) fn push(&mut self, packet: Packet) -> Result<(), Fault> {
        let Some(data) = packet.data().filter(|_| self.bytes_in_memory > MAX_BYTES_IN_MEMORY)
        else {
            self.bytes_in_memory += packet.size();
            self.packets.push_back((packet, None));
            return Ok(());
        };
        let (file, used) = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert((tempfile::tempfile_in(&self.folder)?, 0)),
        };
        file.write_all_at(data, *used)?;
        self.packets.push_back((with_data(&packet, &[0])?, Some((*used, data.len()))));
        *used += data.len() as u64;
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Result<Option<Packet>, Fault> {
        let Some((packet, place)) = self.packets.pop_front() else { return Ok(None) };
        let (Some((start, len)), Some((file, used))) = (place, &mut self.spill) else {
            self.bytes_in_memory -= packet.size();
            return Ok(Some(packet));
        };
        let mut data = vec![0; len];
        file.read_exact_at(&mut data, start)?;
        if start + len as u64 == *used {
            *used = 0;
        }
        with_data(&packet, &data).map(Some)
    }
}
