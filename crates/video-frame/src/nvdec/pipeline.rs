//! Following each picture from its packet, through a surface, to a frame.
//!
//! The engines work asynchronously, and fetching a picture waits for them. So a picture that the
//! parser has displayed stays in its surface until a few more have followed, or until the parser
//! needs that surface again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::c_int;
use std::mem;
use std::sync::Arc;

use core_types::{Buffer, Device, Event, Queue};
use media_picture::internal::{PictureFormat, Surface};

use super::api::{self, CHROMA_444, PictureParameters, Sequence};
use super::card::Lease;
use super::hardware::{HardwareDecoder, Verdict};
use super::parser::Listener;
use super::screening::Screened;
use super::shape::{Coding, SPARE_SURFACES, Shape};
use crate::error::Fault;
use crate::ffmpeg::{CodecId, Description, Frame};

/// How many displayed pictures stay in their surfaces, so that the engines can work ahead.
const PICTURES_AHEAD: usize = SPARE_SURFACES as usize - 1;

/// NVDEC's output for one packet.
#[derive(Clone)]
pub(crate) struct Picture {
    pub(crate) packet: usize,
    pub(crate) is_key: bool,
    pub(crate) is_damaged: bool,
    /// `None` if it was decoded only as a reference.
    pub(crate) planes: Option<Planes>,
}

/// A decoded surface, copied to a device buffer.
#[derive(Clone)]
pub(crate) struct Planes {
    buffer: Buffer,
    shape: Shape,
    /// The first column and the first row of the visible area.
    origin: [usize; 2],
}

impl Planes {
    /// `format` must have the visible size.
    pub(crate) fn surface(&self, format: PictureFormat) -> Surface {
        let ([width, height], [left, top]) = (self.shape.size, self.origin);
        let (luma, plane) = (top * width + left, width * height);
        let (starts, chroma_step) = if self.shape.coding.chroma == CHROMA_444 {
            ([luma, plane + luma, 2 * plane + luma], 1)
        } else {
            let chroma = plane + top / 2 * width + left;
            ([luma, chroma, chroma + 1], 2)
        };
        let padding_bits = 8 * format.sample_bytes() as u32 - format.depth;
        let buffer = self.buffer.clone();
        Surface { format, buffer, starts, pitches: [width; 2], chroma_step, padding_bits }
    }
}

/// A packet that was given to the parser.
#[derive(Clone)]
struct Sent {
    packet: usize,
    is_key: bool,
    may_be_wanted: bool,
    description: Arc<Description>,
}

pub(super) struct Pipeline {
    // Declared before `queue` so that it is dropped first, because `queue` keeps the device open
    // for the lease's decoder.
    lease: Lease,
    queue: Queue,
    codec: CodecId,
    /// The left, top, right and bottom of the visible area, once a sequence has started.
    display_area: Option<[usize; 4]>,
    /// The packet that the parser is processing.
    current: Option<Sent>,
    /// For each surface whose picture is waiting to be displayed, its packet. This is used only for
    /// H.264 and HEVC.
    waiting: BTreeMap<c_int, Sent>,
    /// The surface and the packet of each picture whose status has not been checked, in decoding
    /// order.
    unchecked: VecDeque<(c_int, usize)>,
    damaged: BTreeSet<usize>,
    /// The pictures that the parser has displayed, and that are still in their surfaces.
    displayed: VecDeque<(c_int, Sent)>,
    /// For each surface, the event that completes its last copy.
    copies: BTreeMap<c_int, Event>,
    ready: Vec<Frame>,
}

impl Pipeline {
    pub(super) fn new(device: &Device, codec: CodecId, lease: Lease) -> Result<Self, Fault> {
        Ok(Self {
            lease,
            queue: device.queue()?,
            codec,
            display_area: None,
            current: None,
            waiting: BTreeMap::new(),
            unchecked: VecDeque::new(),
            damaged: BTreeSet::new(),
            displayed: VecDeque::new(),
            copies: BTreeMap::new(),
            ready: Vec::new(),
        })
    }

    pub(super) fn device(&self) -> &Device {
        self.queue.device()
    }

    pub(super) fn is_sequential(&self) -> bool {
        self.lease.is_sequential()
    }

    /// Records the packet that the parser is given next.
    pub(super) fn expect(&mut self, packet: usize, screened: &Screened<'_>, may_be_wanted: bool) {
        let (is_key, description) = (screened.is_key, screened.description.clone());
        self.current = Some(Sent { packet, is_key, may_be_wanted, description });
    }

    /// Makes all displayed pictures ready.
    pub(super) fn flush(&mut self) -> Result<(), Fault> {
        (0..self.displayed.len()).try_for_each(|_| self.fetch_oldest())
    }

    pub(super) fn take_ready(&mut self) -> Vec<Frame> {
        mem::take(&mut self.ready)
    }

    /// Whether a picture may be shown after later packets have been decoded.
    fn reorders(&self) -> bool {
        matches!(self.codec, CodecId::H264 | CodecId::HEVC)
    }

    fn hardware(&self) -> Result<&HardwareDecoder, Fault> {
        (self.lease.decoder().filter(|_| self.display_area.is_some()))
            .ok_or_else(|| Fault::content("NVDEC found a picture before any sequence header"))
    }

    fn current(&self) -> Result<Sent, Fault> {
        self.current.clone().ok_or_else(|| Fault::content("NVDEC found a picture without a packet"))
    }

    /// Turns the oldest displayed picture into a frame.
    fn fetch_oldest(&mut self) -> Result<(), Fault> {
        let Some((surface, sent)) = self.displayed.pop_front() else { return Ok(()) };
        let planes = sent.may_be_wanted.then(|| self.copy(surface, &sent)).transpose()?;
        // A VP9 or AV1 packet can also hold hidden pictures, and damage in those counts against the
        // packet.
        while self.unchecked.front().is_some_and(|&(_, packet)| packet <= sent.packet) {
            self.check_oldest()?;
        }
        let Sent { packet, is_key, description, .. } = sent;
        let is_damaged = self.damaged.remove(&packet);
        self.ready.push(description.frame(Picture { packet, is_key, is_damaged, planes })?);
        Ok(())
    }

    fn copy(&mut self, surface: c_int, sent: &Sent) -> Result<Planes, Fault> {
        let (hardware, [width, height]) = (self.hardware()?, sent.description.size());
        let [left, top, right, bottom] = self.display_area.unwrap_or_default();
        if left + width > right || top + height > bottom {
            return Err(Fault::content("NVDEC and FFmpeg disagree on the size of a picture"));
        }
        let (shape, (buffer, copied)) = (hardware.shape(), hardware.copy(surface, &self.queue)?);
        self.copies.insert(surface, copied);
        Ok(Planes { buffer, shape, origin: [left, top] })
    }

    /// Waits for the decode status of the oldest unchecked picture.
    fn check_oldest(&mut self) -> Result<(), Fault> {
        let Some((surface, packet)) = self.unchecked.pop_front() else { return Ok(()) };
        let hardware = self.hardware()?;
        let (mut verdict, is_promised) =
            (hardware.verdict(surface)?, api::reports_damage(self.codec));
        if verdict == Verdict::InProgress || verdict == Verdict::Unknown && is_promised {
            hardware.wait(surface, &self.queue)?;
            verdict = hardware.verdict(surface)?;
        }
        match verdict {
            Verdict::Damaged => _ = self.damaged.insert(packet),
            Verdict::InProgress | Verdict::Unknown if is_promised => {
                return Err(Fault::content("NVDEC on this GPU does not report damage"));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Listener for Pipeline {
    fn start_sequence(&mut self, sequence: &Sequence) -> Result<u8, Fault> {
        let [depth, chroma_depth] = sequence.depths_above_8.map(|above| 8 + u32::from(above));
        let shape = Shape {
            coding: Coding { codec: sequence.codec, chroma: sequence.chroma, depth },
            size: sequence.coded_size.map(|side| side as usize),
            surfaces: sequence.least_surfaces.saturating_add(SPARE_SURFACES),
        };
        let area = sequence.display_area.map(|edge| edge.max(0) as usize);
        let [width, height] = shape.size;
        if shape.coding != self.lease.coding()
            || chroma_depth != depth
            || area[2] > width
            || area[3] > height
        {
            return Err(Fault::content("NVDEC and FFmpeg disagree on the format of the stream"));
        }
        if sequence.is_progressive == 0 && self.codec == CodecId::H264 {
            return Err(Fault::content("NVDEC is not used for interlaced video"));
        }
        match self.display_area.replace(area) {
            None => self.lease.configure(shape)?,
            // A sequence header can be repeated, or change in ways that do not matter.
            Some(earlier) => {
                let configured = self.hardware()?.shape();
                let is_same = earlier == area && configured.size == shape.size;
                if !is_same || configured.surfaces < shape.surfaces {
                    return Err(Fault::content("NVDEC is not used across a change of format"));
                }
            }
        }
        Ok(self.hardware()?.shape().surfaces)
    }

    unsafe fn decode(&mut self, picture: *const PictureParameters) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        let PictureParameters { surface, is_field, own_size, .. } = unsafe { picture.read() };
        let sent = self.current()?;
        if self.reorders() {
            let is_second = self.unchecked.back().is_some_and(|&(_, last)| last == sent.packet);
            if is_field != 0 || is_second {
                return Err(Fault::content("NVDEC is not used unless each packet is one frame"));
            }
        } else if own_size.map(|side| side as usize) != sent.description.size() {
            // The hardware would scale such a picture to the size of its sequence.
            return Err(Fault::content("NVDEC is not used across a change of format"));
        }
        while self.displayed.iter().any(|&(used, _)| used == surface) {
            self.fetch_oldest()?;
        }
        while self.unchecked.iter().any(|&(used, _)| used == surface) {
            self.check_oldest()?;
        }
        // The engines are not ordered by any stream, and a busy GPU may not have finished copying
        // from the surface yet.
        self.copies.remove(&surface).iter().try_for_each(Event::wait)?;
        // SAFETY: the caller's promise; and the decoder was configured for the current sequence.
        unsafe { self.hardware()?.decode(picture) }?;
        self.unchecked.push_back((surface, sent.packet));
        self.waiting.insert(surface, sent);
        Ok(())
    }

    fn display(&mut self, surface: c_int) -> Result<(), Fault> {
        // In VP8, VP9 and AV1 a packet displays one picture immediately, possibly one that an
        // earlier packet decoded. The parser's timestamps cannot identify packets, because it hands
        // them out in sorted order.
        let sent = match self.reorders() {
            true => self.waiting.remove(&surface),
            false => Some(self.current()?),
        };
        self.displayed.extend(sent.map(|sent| (surface, sent)));
        if self.displayed.len() > PICTURES_AHEAD { self.fetch_oldest() } else { Ok(()) }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.lease.decoder().iter().for_each(|hardware| hardware.leave(&self.queue));
    }
}
