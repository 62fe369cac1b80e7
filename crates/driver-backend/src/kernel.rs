//! A loaded module, and the launch of its function.

use std::ffi::{CStr, CString, c_void};
use std::sync::Arc;

use core_types::internal::{Code, Dispatch, KernelRequirements};
use core_types::{DeviceLimits, Error, KernelSource, RawStream, Result};
use smallvec::SmallVec;

use crate::session::{Owned, Session};
use crate::{Driver, Failure, FunctionAttribute, Handle, Resource, Status};

pub(crate) struct DriverKernel<D: Driver> {
    function: Handle,
    /// Where each of the function's parameters starts among the arguments.
    offsets: Vec<usize>,
    _module: Owned<D>,
}

impl<D: Driver> DriverKernel<D> {
    /// # Safety
    /// `binary` is a compiler's output, or PTX that ends in a zero.
    pub(crate) unsafe fn load(
        session: &Arc<Session<D>>,
        limits: &DeviceLimits,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<(Self, KernelRequirements)> {
        let rejected = |log: String| Error::Compile { kernel: source.name.clone(), log };
        let (entry, offsets) = match source.code {
            // A dialect kernel has one parameter, a structure that holds all the arguments.
            Code::Dialect(_) => (framestride_shaders::CUDA_HIP_ENTRY, vec![0]),
            _ => (&*source.name, source.parameter_bytes().map(|bytes| bytes.start).collect()),
        };
        let no_entry = || rejected(format!("there is no entry point {entry}; is it extern \"C\"?"));
        let name = CString::new(entry).map_err(|_| no_entry())?;
        let mut log = vec![0; 8192];
        session.closed_gates.wait_for_none();
        // SAFETY: the caller vouches for the binary, the device is current, and the module is new.
        let loaded = session.try_run(|driver| unsafe {
            let module = driver.load_module(binary.as_ptr().cast(), &mut log)?;
            let owned = session.own(Resource::Module(module));
            let function = driver.function(module, &name)?;
            let attribute = |which| driver.function_attribute(function, which);
            let needs = KernelRequirements {
                group_size: None,
                group_threads: Some(attribute(FunctionAttribute::GroupThreads)?),
                registers: attribute(FunctionAttribute::Registers)?,
                shared_memory_bytes: attribute(FunctionAttribute::SharedMemoryBytes)?,
            };
            let rest = limits.shared_memory_bytes.saturating_sub(needs.shared_memory_bytes);
            driver.allow_dynamic_shared_memory(function, rest)?;
            Ok((Self { function, offsets, _module: owned }, needs))
        });
        loaded.map_err(|failure| match CStr::from_bytes_until_nul(&log) {
            _ if failure.code == Failure::NO_SUCH_NAME => no_entry(),
            Ok(log) if !log.is_empty() => rejected(log.to_string_lossy().into()),
            _ if failure.rejects_image() => rejected(D::explain(failure.code)),
            _ => session.error(failure),
        })
    }

    /// # Safety
    /// The dispatch is valid for this device, which is current.
    pub(crate) unsafe fn launch(driver: &D, stream: RawStream, dispatch: &Dispatch<'_>) -> Status {
        let kernel: &Self = dispatch.kernel.downcast_ref().expect("the kernel is this device's");
        let pointer = |&offset: &usize| dispatch.arguments[offset..].as_ptr().cast_mut().cast();
        let mut parameters: SmallVec<[*mut c_void; 16]> =
            kernel.offsets.iter().map(pointer).collect();
        // SAFETY: there is a pointer for each parameter, which the driver only reads.
        unsafe { driver.launch(stream, kernel.function, dispatch, parameters.as_mut_ptr()) }
    }
}
