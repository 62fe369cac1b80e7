//! NVIDIA's video decoder, as FFmpeg calls it, with the layouts of `cuviddec.h`.
//!
//! It decodes nothing. Each file in the folder `SIMULATED_PICTURES` is a picture in NV12 or P010,
//! at its coded size, followed by its packet, which has one slice. What is simulated is the life of
//! a surface: it is written late, on the decoder's stream, and reused as soon as it is unmapped.

use std::collections::BTreeMap;
use std::ffi::c_ulong;
use std::sync::Arc;
use std::{fs, slice};

use crate::calls::{code_of, exports, give, on, releasing};
use crate::cuda::current;
use crate::fault;
use crate::machine::code;
use crate::memory::Kind;
use crate::settings::SETTINGS;
use crate::streams::Work;

const PITCH_ALIGNMENT: usize = 256;
const CHROMA_420: u32 = 1;

pub(crate) struct Decoder {
    row_bytes: usize,
    /// Of luma and of chroma together.
    rows: usize,
    /// By their index, with padded rows.
    pictures: BTreeMap<i32, Arc<[u8]>>,
    /// Whether each surface is mapped, by its address.
    surfaces: BTreeMap<usize, bool>,
    most_surfaces: usize,
}

impl Decoder {
    fn pitch(&self) -> usize {
        self.row_bytes.next_multiple_of(PITCH_ALIGNMENT)
    }

    fn look_up(&self, slice: &[u8]) -> Option<Arc<[u8]>> {
        let entries = fs::read_dir(SETTINGS.pictures.as_ref()?).ok()?;
        let mut files = entries.filter_map(|entry| fs::read(entry.ok()?.path()).ok());
        let file = files.find(|file| file.ends_with(slice))?;
        let padding = vec![0xcd; self.pitch() - self.row_bytes];
        let rows = file.chunks(self.row_bytes).take(self.rows);
        Some(rows.flat_map(|row| row.iter().chain(&padding)).copied().collect())
    }
}

#[repr(C)]
struct Capabilities {
    codec: u32,
    chroma: u32,
    depth_and_reserved: [u32; 4],
    is_supported: u8,
    engines_and_formats: [u8; 3],
    most_width_height_and_blocks: [u32; 3],
}

#[repr(C)]
struct Creation {
    size: [c_ulong; 2],
    decode_surfaces: c_ulong,
    codec_and_chroma: [u32; 2],
    flags: c_ulong,
    depth_above_8: c_ulong,
    limits: [c_ulong; 4],
    area_and_formats: [u32; 4],
    target_size: [c_ulong; 2],
    output_surfaces: c_ulong,
}

#[repr(C)]
struct Picture {
    size: [i32; 2],
    index: i32,
    fields: [i32; 3],
    len: u32,
    bitstream: *const u8,
}

#[repr(C)]
struct Processing {
    fields_and_raw_buffers: [u64; 7],
    stream: usize,
}

exports! { code_of;
    fn cuvidGetDecoderCaps(asked: &mut Capabilities) {
        asked.is_supported = (SETTINGS.pictures.is_some() && asked.chroma == CHROMA_420).into();
        asked.most_width_height_and_blocks = [4096, 4096, 65_536];
        on(current(), |_, _| Ok(()))
    }
    fn cuvidCreateDecoder(to: *mut usize, creation: &Creation) {
        let [width, height] = creation.size.map(|side| side as usize);
        let decoder = Decoder {
            row_bytes: width * if creation.depth_above_8 == 0 { 1 } else { 2 },
            rows: height * 3 / 2,
            pictures: BTreeMap::new(),
            surfaces: BTreeMap::new(),
            most_surfaces: creation.output_surfaces as usize,
        };
        give(to, on(current(), |machine, gpu| Ok(machine.decoders.insert(gpu, decoder))))
    }
    fn cuvidDestroyDecoder(decoder: usize) {
        releasing(current(), |machine, gpu| {
            for (surface, is_mapped) in machine.decoders.remove(gpu, decoder).surfaces {
                if is_mapped {
                    fault("a decoder was destroyed while a surface was mapped");
                }
                machine.arena.free(gpu, false, surface);
            }
        })
    }
    fn cuvidDecodePicture(decoder: usize, picture: &Picture) {
        let bitstream = slice::from_raw_parts(picture.bitstream, picture.len as usize);
        on(current(), |machine, gpu| {
            let decoder = machine.decoders.get(gpu, decoder);
            let found = bitstream.strip_prefix(&[0, 0, 1]).and_then(|slice| decoder.look_up(slice));
            decoder.pictures.insert(picture.index, found.ok_or(code::INVALID_VALUE)?);
            Ok(())
        })
    }
    fn cuvidMapVideoFrame64(handle: usize, index: i32, to: *mut usize, pitch: *mut u32, how: &Processing) {
        give(to, on(current(), |machine, gpu| {
            let decoder = machine.decoders.get(gpu, handle);
            let bytes = decoder.pictures.get(&index).ok_or(code::INVALID_VALUE)?.clone();
            *pitch = decoder.pitch() as u32;
            let surface = match decoder.surfaces.iter().find(|(_, is_mapped)| !**is_mapped) {
                Some((&surface, _)) => surface,
                None if decoder.surfaces.len() == decoder.most_surfaces => {
                    fault("more surfaces were mapped than the decoder has")
                }
                None => machine.arena.allocate(gpu, Kind::Device, bytes.len())?,
            };
            machine.decoders.get(gpu, handle).surfaces.insert(surface, true);
            machine.enqueue(gpu, how.stream, Work::Decode { surface, bytes }).map(|()| surface)
        }))
    }
    fn cuvidUnmapVideoFrame64(decoder: usize, surface: usize) {
        releasing(current(), |machine, gpu| {
            if machine.decoders.get(gpu, decoder).surfaces.insert(surface, false) != Some(true) {
                fault("a surface that is not mapped was unmapped");
            }
        })
    }
}

/// FFmpeg loads nothing unless these exist too.
macro_rules! never_called {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            fault(concat!(stringify!($name), " is not simulated"))
        }
    )*};
}

never_called! {
    cuArray3DCreate_v2 cuArrayDestroy cuCtxCreate_v2 cuCtxDestroy_v2 cuCtxGetDevice cuCtxSetLimit
    cuDeviceComputeCapability cuDevicePrimaryCtxGetState cuDevicePrimaryCtxRelease
    cuDevicePrimaryCtxReset cuDevicePrimaryCtxSetFlags cuGLGetDevices_v2 cuGraphicsGLRegisterImage
    cuGraphicsMapResources cuGraphicsResourceGetMappedPointer_v2 cuGraphicsSubResourceGetMappedArray
    cuGraphicsUnmapResources cuGraphicsUnregisterResource cuLinkAddData cuLinkComplete cuLinkCreate
    cuLinkDestroy cuMemAllocPitch_v2 cuMemcpy cuMemcpy2DAsync_v2 cuMemcpy2D_v2 cuMemcpyDtoDAsync_v2
    cuMemcpyDtoD_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoH_v2 cuMemcpyHtoDAsync_v2 cuMemcpyHtoD_v2
    cuModuleGetGlobal cuModuleLoadData cuStreamAddCallback cuStreamCreate cuStreamQuery
    cuTexObjectCreate cuTexObjectDestroy
    cuvidCreateVideoParser cuvidCreateVideoSource cuvidCreateVideoSourceW cuvidCtxLock
    cuvidCtxLockCreate cuvidCtxLockDestroy cuvidCtxUnlock cuvidDestroyVideoParser
    cuvidDestroyVideoSource cuvidGetDecodeStatus cuvidGetSourceAudioFormat cuvidGetSourceVideoFormat
    cuvidGetVideoSourceState cuvidParseVideoData cuvidReconfigureDecoder cuvidSetVideoSourceState
}
