//! What a kernel is compiled for.

use core_types::internal::Code;
use core_types::{Error, KernelSource, Result};

use crate::rtc::Output;
use crate::{Compiled, Rtc};

/// A GPU's architecture, as a compiler and a kernel pack name it.
#[derive(Clone, Debug)]
pub struct Target {
    /// The compiler option that selects this architecture.
    pub option: String,
    /// The number of an NVIDIA architecture, such as 90 for `sm_90`.
    pub cuda_architecture: Option<i32>,
    /// A name that is the same for all GPUs and drivers that can load each other's binaries from a
    /// pack.
    pub family: String,
    /// Whether `code` is in one of the vendor's own languages.
    pub is_native: fn(&Code) -> bool,
}

impl Target {
    /// A kernel's key in a kernel pack.
    pub fn pack_key(&self, source: &KernelSource) -> String {
        format!("{}\n{}", self.family, program_text(source))
    }

    /// The architecture whose PTX is used instead of machine code, if a compiler that has only the
    /// `known` architectures is too old for this GPU. The driver compiles PTX for any later GPU.
    pub fn ptx_fallback(&self, known: &[i32]) -> Option<i32> {
        let wanted = self.cuda_architecture.filter(|wanted| !known.contains(wanted))?;
        known.iter().copied().filter(|&known| known < wanted).max()
    }

    /// The option that `rtc` is given for this GPU, and the output that is taken from it.
    pub(crate) fn request(&self, rtc: &Rtc) -> (String, Output) {
        match self.ptx_fallback(&rtc.architectures) {
            Some(older) => (format!("--gpu-architecture=compute_{older}"), Output::Ptx),
            None => (self.option.clone(), Output::MachineCode),
        }
    }

    /// Compiles a kernel. It needs no device.
    pub fn compile(&self, rtc: &Rtc, source: &KernelSource, more: &[&str]) -> Result<Compiled> {
        let (option, output) = self.request(rtc);
        let options = [&[option.as_str()], more].concat();
        (rtc.compile(&program_text(source), &options, output))
            .map_err(|log| Error::Compile { kernel: source.name.clone(), log })
    }
}

fn program_text(source: &KernelSource) -> String {
    let (prelude, text) = match &source.code {
        Code::Dialect(text) => {
            (source.prelude_macros() + framestride_shaders::CUDA_HIP_PRELUDE, text)
        }
        Code::CudaC(text) | Code::HipC(text) => (String::new(), text),
        _ => unreachable!("it is not text to compile"),
    };
    format!("{prelude}{}#line 1\n{text}", source.macros())
}
