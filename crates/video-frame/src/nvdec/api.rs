//! The functions of `libnvcuvid` and of the CUDA driver that we call, and their arguments.
//!
//! The layouts are those of `cuviddec.h`, `nvcuvid.h` and `cuda.h` on 64-bit Linux. Both libraries
//! come with NVIDIA's driver, so they are loaded at first use.

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::LazyLock;

use core_types::Device;
use libloading::Library;

use crate::error::Fault;
use crate::ffmpeg::CodecId;

/// A context, a stream, a parser or a decoder.
pub(super) type Handle = usize;
/// A `CUresult`.
pub(super) type Status = u32;

pub(super) const NOT_SUPPORTED: Status = 801;

pub(super) const CHROMA_420: u32 = 1;
pub(super) const CHROMA_444: u32 = 3;

/// The `cudaVideoCodec` of each codec whose standard specifies bit-exact decoding, so that hardware
/// and software agree.
pub(super) fn codec_number(codec: CodecId) -> Option<u32> {
    match codec {
        CodecId::H264 => Some(4),
        CodecId::HEVC => Some(8),
        CodecId::VP8 => Some(9),
        CodecId::VP9 => Some(10),
        CodecId::AV1 => Some(11),
        _ => None,
    }
}

/// Whether NVIDIA documents `cuvidGetDecodeStatus` for this codec.
pub(super) fn reports_damage(codec: CodecId) -> bool {
    matches!(codec, CodecId::H264 | CodecId::HEVC)
}

/// `CUVIDDECODECAPS`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Capabilities {
    pub(super) codec: u32,
    pub(super) chroma: u32,
    pub(super) depth_above_8: u32,
    pub(super) reserved: [u32; 3],
    pub(super) is_supported: u8,
    pub(super) engines: u8,
    pub(super) surface_formats: u16,
    pub(super) largest_size: [u32; 2],
    pub(super) most_macroblocks: u32,
    pub(super) least_size: [u16; 2],
    pub(super) unused: [u32; 11],
}

/// `CUVIDDECODECREATEINFO`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Creation {
    pub(super) coded_size: [c_ulong; 2],
    pub(super) decode_surfaces: c_ulong,
    pub(super) codec: u32,
    pub(super) chroma: u32,
    pub(super) flags: c_ulong,
    pub(super) depth_above_8: c_ulong,
    pub(super) is_intra_only: c_ulong,
    pub(super) largest_size: [c_ulong; 2],
    pub(super) reserved: c_ulong,
    pub(super) display_area: [i16; 4],
    pub(super) surface_format: u32,
    pub(super) deinterlacing: u32,
    pub(super) target_size: [c_ulong; 2],
    pub(super) output_surfaces: c_ulong,
    pub(super) unused: [c_ulong; 7],
}

/// `CUVIDRECONFIGUREDECODERINFO`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Reconfiguration {
    pub(super) coded_size: [u32; 2],
    pub(super) target_size: [u32; 2],
    pub(super) decode_surfaces: u32,
    pub(super) reserved: [u32; 12],
    pub(super) display_area: [i16; 4],
    pub(super) unused: [u32; 13],
}

/// The start of `CUVIDPICPARAMS`. The parser owns the whole structure, and we only pass it on.
#[repr(C)]
pub(super) struct PictureParameters {
    size_in_macroblocks: [c_int; 2],
    pub(super) surface: c_int,
    pub(super) is_field: c_int,
    unused: [u64; 21],
    /// The first codec-specific fields. In VP8, VP9 and AV1 they are the picture's size.
    pub(super) own_size: [u32; 2],
}

/// `CUVIDPROCPARAMS`.
#[repr(C)]
#[derive(Default)]
pub(super) struct Processing {
    pub(super) is_progressive: c_int,
    pub(super) fields_and_raw_buffers: [u32; 13],
    pub(super) stream: Handle,
    pub(super) unused: [u64; 25],
}

/// `CUVIDGETDECODESTATUS`.
#[repr(C)]
#[derive(Default)]
pub(super) struct DecodeStatus {
    pub(super) status: u32,
    pub(super) reserved: [u64; 23],
}

/// `CUVIDEOFORMAT`.
#[repr(C)]
pub(super) struct Sequence {
    pub(super) codec: u32,
    frame_rate: [u32; 2],
    pub(super) is_progressive: u8,
    /// The bit depths of luma and of chroma, minus 8.
    pub(super) depths_above_8: [u8; 2],
    pub(super) least_surfaces: u8,
    pub(super) coded_size: [u32; 2],
    /// Left, top, right and bottom.
    pub(super) display_area: [c_int; 4],
    pub(super) chroma: u32,
    unused: [u32; 5],
}

/// `CUVIDSOURCEDATAPACKET`.
#[repr(C)]
pub(super) struct SourcePacket {
    pub(super) flags: c_ulong,
    pub(super) len: c_ulong,
    pub(super) payload: *const u8,
    pub(super) timestamp: i64,
}

/// The start of `CUVIDPARSERDISPINFO`.
#[repr(C)]
pub(super) struct Display {
    pub(super) surface: c_int,
}

pub(super) type Callback<T> = unsafe extern "C" fn(*mut c_void, *const T) -> c_int;

/// `CUVIDPARSERPARAMS`.
#[repr(C)]
pub(super) struct ParserParameters {
    pub(super) codec: u32,
    pub(super) decode_surfaces: u32,
    /// The clock rate, the error threshold, the display delay, and flags.
    pub(super) options: [u32; 8],
    pub(super) listener: *mut c_void,
    pub(super) on_sequence: Callback<Sequence>,
    pub(super) on_picture: Callback<PictureParameters>,
    pub(super) on_display: Callback<Display>,
    pub(super) unused: [usize; 8],
}

/// One side of a `CUDA_MEMCPY2D`.
#[repr(C)]
pub(super) struct CopySide {
    origin: [usize; 2],
    memory_type: u32,
    host: usize,
    device: u64,
    array: usize,
    pitch: usize,
}

impl CopySide {
    pub(super) fn on_device(address: u64, pitch: usize) -> Self {
        const DEVICE_MEMORY: u32 = 2;
        Self {
            origin: [0; 2],
            memory_type: DEVICE_MEMORY,
            host: 0,
            device: address,
            array: 0,
            pitch,
        }
    }
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub(super) struct Copy2d {
    pub(super) from: CopySide,
    pub(super) to: CopySide,
    pub(super) row_bytes: usize,
    pub(super) rows: usize,
}

macro_rules! functions {
    ($($library:literal { $(fn $name:ident($($argument:ty),*);)* })*) => {
        #[expect(non_snake_case, reason = "the names are NVIDIA's")]
        pub(super) struct Functions {
            $($(pub(super) $name: unsafe extern "C" fn($($argument),*) -> Status,)*)*
        }

        impl Functions {
            /// # Safety
            /// The libraries with these names must be NVIDIA's.
            unsafe fn load() -> Result<Self, libloading::Error> {
                $(
                    // SAFETY: the caller's promise. The library is never unloaded.
                    let library = Box::leak(Box::new(unsafe { Library::new($library)? }));
                    $(
                        // SAFETY: the field has the type that NVIDIA's header gives the function.
                        #[expect(non_snake_case, reason = "the names are NVIDIA's")]
                        let $name = *unsafe { library.get(stringify!($name).as_bytes())? };
                    )*
                )*
                Ok(Self { $($($name,)*)* })
            }
        }
    };
}

functions! {
    "libcuda.so.1" {
        fn cuCtxPushCurrent_v2(Handle);
        fn cuCtxPopCurrent_v2(*mut Handle);
        fn cuMemcpy2DAsync_v2(*const Copy2d, Handle);
    }
    "libnvcuvid.so.1" {
        fn cuvidGetDecoderCaps(*mut Capabilities);
        fn cuvidCreateDecoder(*mut Handle, *mut Creation);
        fn cuvidReconfigureDecoder(Handle, *mut Reconfiguration);
        fn cuvidDestroyDecoder(Handle);
        fn cuvidDecodePicture(Handle, *const PictureParameters);
        fn cuvidGetDecodeStatus(Handle, c_int, *mut DecodeStatus);
        fn cuvidMapVideoFrame64(Handle, c_int, *mut u64, *mut u32, *mut Processing);
        fn cuvidUnmapVideoFrame64(Handle, u64);
        fn cuvidCreateVideoParser(*mut Handle, *mut ParserParameters);
        fn cuvidParseVideoData(Handle, *mut SourcePacket);
        fn cuvidDestroyVideoParser(Handle);
    }
}

pub(super) fn functions() -> Result<&'static Functions, Fault> {
    static LOADED: LazyLock<Result<Functions, String>> = LazyLock::new(|| {
        // SAFETY: a library with the name of NVIDIA's is trusted to be it.
        unsafe { Functions::load() }.map_err(|error| format!("NVDEC is not installed: {error}"))
    });
    LOADED.as_ref().map_err(Fault::content)
}

pub(super) fn check(function: &str, status: Status) -> Result<(), Fault> {
    match status {
        0 => Ok(()),
        _ => Err(Fault::content(format!("NVDEC failed: {function} gave CUDA error {status}"))),
    }
}

/// The primary context of a CUDA device. It is valid while that device is open, and does not keep
/// it open.
#[derive(Clone, Copy)]
pub(super) struct Context {
    handle: Handle,
    pub(super) functions: &'static Functions,
}

impl Context {
    pub(super) fn of(device: &Device) -> Result<Self, Fault> {
        let handles = device.native_handles().expect("CUDA has native handles");
        Ok(Self { handle: handles.context().expose_provenance(), functions: functions()? })
    }

    /// Runs `call` with this context current.
    pub(super) fn enter<T>(self, call: impl FnOnce(&Functions) -> T) -> Result<T, Fault> {
        // SAFETY: the context is live, and is popped by the thread that pushed it.
        unsafe {
            check("cuCtxPushCurrent", (self.functions.cuCtxPushCurrent_v2)(self.handle))?;
            let outcome = call(self.functions);
            // A failure to pop is ignored, because the outcome may be a new handle that would
            // otherwise leak.
            (self.functions.cuCtxPopCurrent_v2)(&mut 0);
            Ok(outcome)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    /// The numbers are what `sizeof` and `offsetof` give for NVIDIA's headers.
    #[test]
    fn the_layouts_are_those_of_the_headers() {
        assert_eq!(size_of::<Capabilities>(), 88);
        assert_eq!(size_of::<Creation>(), 176);
        assert_eq!(size_of::<Reconfiguration>(), 128);
        assert_eq!(offset_of!(PictureParameters, own_size), 184);
        assert_eq!([size_of::<Processing>(), offset_of!(Processing, stream)], [264, 56]);
        assert_eq!(size_of::<DecodeStatus>(), 192);
        assert_eq!(size_of::<Sequence>(), 64);
        assert_eq!(size_of::<SourcePacket>(), 32);
        assert_eq!(size_of::<ParserParameters>(), 136);
        assert_eq!(offset_of!(ParserParameters, listener), 40);
        assert_eq!(size_of::<Copy2d>(), 128);
    }
}
