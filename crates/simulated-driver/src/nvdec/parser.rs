//! NVIDIA's bitstream parser, with the layouts of `nvcuvid.h`.
//!
//! A packet that it does not recognise is a damaged one. Its picture and all later ones are junk,
//! but only its own is reported.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_ulong};
use std::slice;

use super::pictures::{PICTURES, Predecoded};
use super::{AV1, CHROMA_420, H264, HEVC};
use crate::calls::{code_of, exports, global, write_out};
use crate::fault;
use crate::machine::{Outcome, code};
use crate::settings::SETTINGS;

const END_OF_STREAM: c_ulong = 1;
const END_OF_PICTURE: c_ulong = 8;
/// How many pictures of H.264 or HEVC are held back for reordering, and how many surfaces any
/// stream needs.
const REORDERING: usize = 3;
const MIN_SURFACES: u8 = 5;

thread_local!(static IS_STARTING_A_SEQUENCE: Cell<bool> = const { Cell::new(false) });

pub(super) fn is_starting_a_sequence() -> bool {
    IS_STARTING_A_SEQUENCE.get()
}

#[derive(Clone, Copy)]
pub(super) struct Picture {
    pub(super) codec: u32,
    pub(super) predecoded: &'static Predecoded,
    pub(super) is_damaged: bool,
    pub(super) is_corrupt: bool,
}

/// `CUVIDPICPARAMS`, with our own picture in the place of the codec's later fields.
#[repr(C)]
pub(super) struct PictureParameters {
    size_in_macroblocks: [c_int; 2],
    pub(super) surface: c_int,
    unused: [u32; 43],
    own_size: [u32; 2],
    picture: Picture,
}

impl PictureParameters {
    pub(super) fn picture(&self) -> Picture {
        self.picture
    }
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct Sequence {
    codec: u32,
    frame_rate: [u32; 2],
    is_progressive: u8,
    depths_above_8: [u8; 2],
    min_surfaces: u8,
    coded_size: [u32; 2],
    display_area: [u32; 4],
    chroma: u32,
    unused: [u32; 5],
}

#[repr(C)]
struct Display {
    surface: c_int,
    fields: [c_int; 3],
    timestamp: i64,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Parameters {
    codec: u32,
    decode_surfaces: u32,
    options: [u32; 8],
    listener: usize,
    on_sequence: extern "C" fn(usize, &Sequence) -> c_int,
    on_picture: extern "C" fn(usize, &PictureParameters) -> c_int,
    on_display: extern "C" fn(usize, &Display) -> c_int,
}

#[repr(C)]
struct Packet {
    flags: c_ulong,
    len: c_ulong,
    payload: *const u8,
}

struct Parser {
    parameters: Parameters,
    has_parameter_sets: bool,
    sequence: Option<Sequence>,
    /// Where the last packet is among the pre-decoded pictures.
    last: Option<usize>,
    last_surface: c_int,
    /// The surfaces that have not been displayed, by the display order of their pictures.
    waiting: BTreeMap<usize, c_int>,
    has_met_damage: bool,
}

fn accepted(answer: c_int) -> Outcome<c_int> {
    if answer > 0 { Ok(answer) } else { Err(code::UNKNOWN) }
}

impl Parser {
    /// Whether the real parser would find a picture in this payload.
    fn understands(&mut self, payload: &[u8]) -> bool {
        let mut headers = payload.windows(4).filter_map(|bytes| bytes.strip_prefix(&[0, 0, 1]));
        match self.parameters.codec {
            H264 => self.has_parameter_sets |= headers.any(|header| header[0] & 0x1f == 7),
            HEVC => self.has_parameter_sets |= headers.any(|header| header[0] >> 1 == 33),
            AV1 => return payload.starts_with(&[0x12, 0]),
            _ => return true,
        }
        self.has_parameter_sets
    }

    fn parse(&mut self, payload: &[u8]) -> Outcome {
        // Short packets can be alike, so the search starts after the last one.
        let next = self.last.map_or(0, |last| last + 1);
        let found = ((next..PICTURES.len()).chain(0..next))
            .find(|&at| payload.ends_with(&PICTURES[at].end_of_packet));
        let at = found.or(self.last.map(|_| next).filter(|&next| next < PICTURES.len()));
        let Some(at) = at.filter(|_| self.understands(payload)) else { return Ok(()) };
        let (Parameters { codec, listener, on_picture, .. }, predecoded) =
            (self.parameters, &PICTURES[at]);
        self.last = Some(at);
        self.has_met_damage |= found.is_none();
        self.start_sequence(predecoded)?;
        let surface = self.free_surface();
        let (is_damaged, is_corrupt) = (found.is_none(), self.has_met_damage);
        accepted(on_picture(
            listener,
            &PictureParameters {
                size_in_macroblocks: predecoded.coded_size.map(|side| side.div_ceil(16) as c_int),
                surface,
                unused: [0; 43],
                own_size: predecoded.coded_size.map(|side| side as u32),
                picture: Picture { codec, predecoded, is_damaged, is_corrupt },
            },
        ))?;
        self.waiting.insert(predecoded.order, surface);
        self.display_all_but(if matches!(codec, H264 | HEVC) { REORDERING } else { 0 })
    }

    fn start_sequence(&mut self, picture: &Predecoded) -> Outcome {
        let sequence = Sequence {
            codec: self.parameters.codec,
            frame_rate: [0; 2],
            is_progressive: 1,
            depths_above_8: [picture.depth as u8 - 8; 2],
            min_surfaces: MIN_SURFACES,
            coded_size: picture.coded_size.map(|side| side as u32),
            display_area: picture.display_area.map(|edge| edge as u32),
            chroma: CHROMA_420,
            unused: [0; 5],
        };
        if self.sequence.replace(sequence) == Some(sequence) {
            return Ok(());
        }
        self.display_all_but(0)?;
        IS_STARTING_A_SEQUENCE.set(true);
        let answer = (self.parameters.on_sequence)(self.parameters.listener, &sequence);
        IS_STARTING_A_SEQUENCE.set(false);
        if accepted(answer)? > 1 {
            self.parameters.decode_surfaces = answer as u32;
        }
        if self.parameters.decode_surfaces < MIN_SURFACES.into() {
            fault("a parser has fewer surfaces than its stream needs");
        }
        Ok(())
    }

    /// With an even seed a surface is reused as soon as it may be, and otherwise the surfaces are
    /// used round-robin.
    fn free_surface(&mut self) -> c_int {
        let count = self.parameters.decode_surfaces as c_int;
        let first = if SETTINGS.seed.is_multiple_of(2) { 0 } else { self.last_surface + 1 };
        let mut surfaces = (first..).map(|surface| surface % count);
        let free = surfaces.find(|surface| !self.waiting.values().any(|used| used == surface));
        self.last_surface = free.expect("there are more surfaces than waiting pictures");
        self.last_surface
    }

    fn display_all_but(&mut self, kept: usize) -> Outcome {
        while self.waiting.len() > kept
            && let Some((_, surface)) = self.waiting.pop_first()
        {
            let display = Display { surface, fields: [1, 0, 0], timestamp: 0 };
            accepted((self.parameters.on_display)(self.parameters.listener, &display))?;
        }
        Ok(())
    }
}

// The callbacks call the driver, so a parser lives outside the machine and its lock.
exports! { code_of;
    fn cuvidCreateVideoParser(to: *mut *mut Parser, parameters: &Parameters) {
        global(|_| Ok(()))?;
        let parser = Parser {
            parameters: *parameters,
            has_parameter_sets: false,
            sequence: None,
            last: None,
            last_surface: 0,
            waiting: BTreeMap::new(),
            has_met_damage: false,
        };
        write_out(to, Ok(Box::into_raw(Box::new(parser))))
    }
    fn cuvidParseVideoData(parser: &mut Parser, packet: &Packet) {
        global(|_| Ok(()))?;
        if packet.flags & END_OF_STREAM != 0 {
            return parser.display_all_but(0);
        }
        if packet.flags & END_OF_PICTURE == 0 {
            fault("only packets that are marked as whole pictures are simulated");
        }
        parser.parse(slice::from_raw_parts(packet.payload, packet.len as usize))
    }
    fn cuvidDestroyVideoParser(parser: *mut Parser) {
        drop(Box::from_raw(parser));
        global(|_| Ok(()))
    }
}
