//! NVIDIA's video decoder, with the layouts of `cuviddec.h`.
//!
//! It decodes nothing: its [`parser`] recognises packets, and their [`pictures`] were decoded
//! beforehand. What is simulated is the cost and the rules of a decoder. It takes memory, is
//! counted, has limits on sizes and surfaces, and reports damage late. A mapped surface is written
//! late too, on the caller's stream, and is reused as soon as it is unmapped.

mod parser;
mod pictures;

use std::collections::BTreeMap;
use std::ffi::c_ulong;
use std::sync::Mutex;

use self::parser::Picture;
use crate::calls::{code_of, exports, on, releasing, write_out};
use crate::cuda::current;
use crate::fault;
use crate::machine::{Machine, Outcome, code};
use crate::memory::Kind;
use crate::settings::SETTINGS;
use crate::streams::Work;

const H264: u32 = 4;
const HEVC: u32 = 8;
const VP8: u32 = 9;
const VP9: u32 = 10;
const AV1: u32 = 11;
const CHROMA_420: u32 = 1;

/// The decode engines of each device. The first has as many as an H100, and the second as many as a
/// small consumer card.
const ENGINES: [u8; 2] = [7, 1];
const LARGEST_SIDE: usize = 4096;
const MAX_DECODE_SURFACES: usize = 32;
const PITCH_ALIGNMENT: usize = 256;
/// The memory that a decoder takes besides its surfaces.
const FIXED_BYTES: usize = 12 << 20;

/// The decoders that were made, the most that were alive at once, and the most bytes that they held.
static COUNTS: Mutex<[usize; 3]> = Mutex::new([0; 3]);

fn min_size(codec: u32) -> [usize; 2] {
    match codec {
        H264 | VP8 => [48, 16],
        HEVC => [144, 144],
        _ => [128, 128],
    }
}

fn is_supported(codec: u32, chroma: u32, depth_above_8: u32) -> bool {
    let takes_depth = depth_above_8 == 0 || depth_above_8 == 2 && matches!(codec, HEVC | VP9 | AV1);
    SETTINGS.pictures.is_some() && chroma == CHROMA_420 && takes_depth
}

/// The part of a decoder's description that can be reconfigured.
#[derive(Clone, Copy)]
struct Geometry {
    coded_size: [usize; 2],
    display_area: [i16; 4],
    target_size: [usize; 2],
    decode_surfaces: usize,
}

impl Geometry {
    fn check(self, codec: u32, largest_size: [usize; 2]) -> Outcome {
        let [width, height] = self.target_size;
        if self.display_area.map(|edge| edge as usize) != [0, 0, width, height]
            || self.target_size != self.coded_size
            || width % 2 == 1
            || height % 2 == 1
        {
            fault("a decoder was told to crop or to scale, or was given an odd target size");
        }
        let fits = |axis: usize| {
            (min_size(codec)[axis]..=largest_size[axis]).contains(&self.coded_size[axis])
                && largest_size[axis] <= LARGEST_SIDE
        };
        let has_surfaces = (1..=MAX_DECODE_SURFACES).contains(&self.decode_surfaces);
        (fits(0) && fits(1) && has_surfaces).then_some(()).ok_or(code::INVALID_VALUE)
    }
}

pub(crate) struct Decoder {
    codec: u32,
    sample_bytes: usize,
    largest_size: [usize; 2],
    geometry: Geometry,
    /// The block that stands for its decode surfaces, and that block's size.
    memory: [usize; 2],
    /// The picture in each surface, with its position in decode order.
    pictures: BTreeMap<i32, (usize, Picture)>,
    /// How many pictures it has been given, and how many of them its engine has finished.
    started: usize,
    finished: usize,
    /// Whether each output surface is mapped, by its address.
    outputs: BTreeMap<usize, bool>,
    max_outputs: usize,
}

impl Decoder {
    fn pitch(&self, width: usize) -> usize {
        (width * self.sample_bytes).next_multiple_of(PITCH_ALIGNMENT)
    }

    fn largest_surface_bytes(&self) -> usize {
        self.pitch(self.largest_size[0]) * self.largest_size[1] * 3 / 2
    }

    fn bytes_with(&self, surfaces: usize) -> usize {
        FIXED_BYTES + surfaces * self.largest_surface_bytes()
    }

    fn picture(&self, surface: i32) -> (usize, Picture) {
        let picture = self.pictures.get(&surface).copied();
        picture.unwrap_or_else(|| fault("a surface was used that holds no picture"))
    }
}

fn count(machine: &Machine, made: usize) {
    let bytes = machine.decoders.live.values().map(|(_, decoder)| decoder.memory[1]).sum();
    let [all, most_alive, most_bytes] = &mut *COUNTS.lock().expect("a panic aborts");
    *all += made;
    *most_alive = machine.decoders.live.len().max(*most_alive);
    *most_bytes = usize::max(bytes, *most_bytes);
}

#[repr(C)]
struct Capabilities {
    codec: u32,
    chroma: u32,
    depth_above_8: u32,
    reserved: [u32; 3],
    is_supported: u8,
    engines: u8,
    surface_formats: u16,
    largest_size: [u32; 2],
    max_macroblocks: u32,
    min_size: [u16; 2],
}

#[repr(C)]
struct Creation {
    coded_size: [c_ulong; 2],
    decode_surfaces: c_ulong,
    codec: u32,
    chroma: u32,
    flags: c_ulong,
    depth_above_8: c_ulong,
    is_intra_only: c_ulong,
    largest_size: [c_ulong; 2],
    reserved: c_ulong,
    display_area: [i16; 4],
    surface_format: u32,
    deinterlacing: u32,
    target_size: [c_ulong; 2],
    output_surfaces: c_ulong,
}

#[repr(C)]
struct Reconfiguration {
    coded_size: [u32; 2],
    target_size: [u32; 2],
    decode_surfaces: u32,
    reserved: [u32; 12],
    display_area: [i16; 4],
}

#[repr(C)]
struct Processing {
    fields_and_raw_buffers: [u64; 7],
    stream: usize,
}

exports! { code_of;
    fn simulatedDecoderCounts(to: *mut [usize; 3]) {
        write_out(to, Ok(*COUNTS.lock().expect("a panic aborts")))
    }
    fn cuvidGetDecoderCaps(asked: &mut Capabilities) {
        on(current(), |_, gpu| {
            if is_supported(asked.codec, asked.chroma, asked.depth_above_8) {
                (asked.is_supported, asked.engines) = (1, ENGINES[gpu.ordinal as usize]);
                asked.surface_formats = if asked.depth_above_8 == 0 { 0b01 } else { 0b11 };
                (asked.largest_size, asked.max_macroblocks) = ([LARGEST_SIDE as u32; 2], 65_536);
                asked.min_size = min_size(asked.codec).map(|side| side as u16);
            }
            Ok(())
        })
    }
    fn cuvidCreateDecoder(to: *mut usize, creation: &Creation) {
        if creation.surface_format != u32::from(creation.depth_above_8 > 0) {
            fault("a decoder was told to change the depth of its pictures");
        }
        let mut decoder = Decoder {
            codec: creation.codec,
            sample_bytes: 1 + creation.surface_format as usize,
            largest_size: creation.largest_size.map(|side| side as usize),
            geometry: Geometry {
                coded_size: creation.coded_size.map(|side| side as usize),
                display_area: creation.display_area,
                target_size: creation.target_size.map(|side| side as usize),
                decode_surfaces: creation.decode_surfaces as usize,
            },
            memory: [0; 2],
            pictures: BTreeMap::new(),
            started: 0,
            finished: 0,
            outputs: BTreeMap::new(),
            max_outputs: creation.output_surfaces as usize,
        };
        write_out(to, on(current(), |machine, gpu| {
            if !is_supported(creation.codec, creation.chroma, creation.depth_above_8 as u32) {
                return Err(code::INVALID_VALUE);
            }
            decoder.geometry.check(decoder.codec, decoder.largest_size)?;
            let bytes = decoder.bytes_with(decoder.geometry.decode_surfaces);
            decoder.memory = [machine.arena.allocate(gpu, Kind::Device, bytes)?, bytes];
            let handle = machine.decoders.insert(gpu, decoder);
            count(machine, 1);
            Ok(handle)
        }))
    }
    fn cuvidReconfigureDecoder(handle: usize, changes: &Reconfiguration) {
        if !parser::is_starting_a_sequence() {
            fault("a decoder was reconfigured outside the parser's callback for a sequence");
        }
        let geometry = Geometry {
            coded_size: changes.coded_size.map(|side| side as usize),
            display_area: changes.display_area,
            target_size: changes.target_size.map(|side| side as usize),
            decode_surfaces: changes.decode_surfaces as usize,
        };
        on(current(), |machine, gpu| {
            let decoder = machine.decoders.get(gpu, handle);
            geometry.check(decoder.codec, decoder.largest_size)?;
            let bytes = decoder.bytes_with(geometry.decode_surfaces);
            let block = machine.arena.allocate(gpu, Kind::Device, bytes)?;
            let decoder = machine.decoders.get(gpu, handle);
            let [old_block, _] = std::mem::replace(&mut decoder.memory, [block, bytes]);
            decoder.geometry = geometry;
            decoder.pictures.clear();
            machine.arena.free(gpu, false, old_block);
            count(machine, 0);
            Ok(())
        })
    }
    fn cuvidDestroyDecoder(handle: usize) {
        releasing(current(), |machine, gpu| {
            let decoder = machine.decoders.remove(gpu, handle);
            if decoder.outputs.values().any(|&is_mapped| is_mapped) {
                fault("a decoder was destroyed while a surface was mapped");
            }
            for block in decoder.outputs.into_keys().chain([decoder.memory[0]]) {
                machine.arena.free(gpu, false, block);
            }
        })
    }
    fn cuvidDecodePicture(handle: usize, parameters: &parser::PictureParameters) {
        on(current(), |machine, gpu| {
            let (decoder, picture) = (machine.decoders.get(gpu, handle), parameters.picture());
            if parameters.surface as usize >= decoder.geometry.decode_surfaces {
                fault("a picture was decoded into a surface that its decoder lacks");
            }
            if (picture.codec, picture.predecoded.coded_size, picture.predecoded.sample_bytes())
                != (decoder.codec, decoder.geometry.coded_size, decoder.sample_bytes)
            {
                fault("a picture was given to a decoder of another codec, size or depth");
            }
            decoder.pictures.insert(parameters.surface, (decoder.started, picture));
            decoder.started += 1;
            Ok(())
        })
    }
    fn cuvidGetDecodeStatus(handle: usize, surface: i32, to: *mut u32) {
        const NOT_SUPPORTED: u32 = 801;
        const IN_PROGRESS: u32 = 1;
        const SUCCESS: u32 = 2;
        const CONCEALED: u32 = 9;
        write_out(to, on(current(), |machine, gpu| {
            let has_advanced = machine.random.bool();
            let decoder = machine.decoders.get(gpu, handle);
            decoder.finished = decoder.started.min(decoder.finished + usize::from(has_advanced));
            let (place, picture) = decoder.picture(surface);
            if !matches!(decoder.codec, H264 | HEVC) {
                return Err(NOT_SUPPORTED);
            }
            Ok(if place >= decoder.finished {
                IN_PROGRESS
            } else if picture.is_damaged {
                CONCEALED
            } else {
                SUCCESS
            })
        }))
    }
    fn cuvidMapVideoFrame64(handle: usize, surface: i32, to: *mut usize, pitch: *mut u32, how: &Processing) {
        write_out(to, on(current(), |machine, gpu| {
            let decoder = machine.decoders.get(gpu, handle);
            let (place, picture) = decoder.picture(surface);
            decoder.finished = decoder.finished.max(place + 1);
            let row_pitch = decoder.pitch(decoder.geometry.target_size[0]);
            *pitch = row_pitch as u32;
            let output = match decoder.outputs.iter().find(|(_, is_mapped)| !**is_mapped) {
                Some((&output, _)) => output,
                None if decoder.outputs.len() == decoder.max_outputs => {
                    fault("more surfaces were mapped than the decoder has")
                }
                None => {
                    let bytes = decoder.largest_surface_bytes();
                    machine.arena.allocate(gpu, Kind::Device, bytes)?
                }
            };
            machine.decoders.get(gpu, handle).outputs.insert(output, true);
            let bytes = picture.predecoded.padded(row_pitch, picture.is_corrupt);
            machine.enqueue(gpu, how.stream, Work::Decode { surface: output, bytes }).map(|()| output)
        }))
    }
    fn cuvidUnmapVideoFrame64(handle: usize, output: usize) {
        releasing(current(), |machine, gpu| {
            if machine.decoders.get(gpu, handle).outputs.insert(output, false) != Some(true) {
                fault("a surface that is not mapped was unmapped");
            }
        })
    }
}
