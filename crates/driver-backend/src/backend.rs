//! The implementation of the backend traits for any [`Driver`].

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use core_types::internal::{
    Backend, Code, Compiler, GraphStep, Interop, KernelRequirements, LoadedGraph, LoadedKernel,
    Memory, Stream, StreamOrigin, Timer, Wait, lock,
};
use core_types::{
    DType, DeviceInfo, DeviceLimits, Error, KernelSource, MemoryKind, PointerKind, RawStream,
    Result,
};

use crate::graph::DriverGraph;
use crate::kernel::DriverKernel;
use crate::session::Session;
use crate::stream::DriverStream;
use crate::timer::DriverTimer;
use crate::{Driver, Failure, Rtc, Target, memory};

pub(crate) struct DriverBackend<D: Driver> {
    session: Arc<Session<D>>,
    limits: DeviceLimits,
    target: Target,
    /// The peer devices that have been tried, by ordinal; `None` if peer access is not possible. A
    /// peer is kept open, since closing its context would end peer access.
    peers: Mutex<BTreeMap<usize, Option<Arc<Session<D>>>>>,
}

impl<D: Driver> DriverBackend<D> {
    pub(crate) fn new(session: Session<D>, limits: DeviceLimits, target: Target) -> Self {
        Self { session: Arc::new(session), limits, target, peers: Mutex::default() }
    }

    fn rtc(&self, source: &KernelSource) -> Result<&'static Rtc> {
        D::compiler().map_err(|advice| Error::NoCompiler {
            device: self.session.info.to_string(),
            kernel: source.name.clone(),
            advice,
        })
    }
}

// SAFETY: every object holds the session; drivers align blocks to 256 bytes, and keep pinned and
// managed memory coherent; and `stream.rs` gives the order that a stream promises.
unsafe impl<D: Driver> Backend for DriverBackend<D> {
    fn info(&self) -> &DeviceInfo {
        &self.session.info
    }

    fn limits(&self) -> &DeviceLimits {
        &self.limits
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<Box<dyn Memory>> {
        memory::allocate(&self.session, bytes, kind)
    }

    fn create_stream(&self, origin: StreamOrigin) -> Result<Box<dyn Stream>> {
        Ok(Box::new(DriverStream::new(&self.session, origin)?))
    }

    unsafe fn record(&self, steps: &[GraphStep<'_>]) -> Result<Box<LoadedGraph>> {
        // SAFETY: the caller's promise.
        Ok(Box::new(unsafe { DriverGraph::record(&self.session, steps)? }))
    }

    fn create_timer(&self) -> Result<Box<dyn Timer>> {
        Ok(Box::new(DriverTimer::new(&self.session)?))
    }

    fn connect(&self, peer: &dyn Backend) -> Result<bool> {
        let Some(Self { session: peer, .. }) = (peer as &dyn Any).downcast_ref() else {
            return Ok(false);
        };
        let mut peers = lock(&self.peers);
        if let Some(known) = peers.get(&peer.info.ordinal()) {
            return Ok(known.is_some());
        }
        let is_connected = self.session.run(|driver| {
            // SAFETY: the device is current, and the peer is open.
            let enable = || unsafe { driver.enable_peer(&peer.driver) };
            // A driver allows only a few peers. If it refuses this one, copies are staged through
            // the host instead.
            Ok(driver.can_access_peer(&peer.driver)?
                && matches!(
                    enable(),
                    Ok(()) | Err(Failure { code: Failure::PEER_ALREADY_ENABLED, .. })
                ))
        })?;
        peers.insert(peer.info.ordinal(), is_connected.then(|| peer.clone()));
        Ok(is_connected)
    }

    fn compiler(&self) -> Option<&dyn Compiler> {
        Some(self)
    }

    fn gemm_workspace_bytes(&self, dtype: DType) -> Result<Option<usize>> {
        // The library loads each of its kernels at its first use, which waits for the whole device
        // to be idle.
        self.session.closed_gates.wait_for_none();
        // SAFETY: the device is current.
        self.session.run(|driver| Ok(unsafe { driver.gemm_workspace_bytes(dtype) }))
    }

    fn interop(&self) -> Option<&dyn Interop> {
        Some(self)
    }
}

impl<D: Driver> Compiler for DriverBackend<D> {
    fn accepts(&self, source: &KernelSource) -> bool {
        matches!(source.code, Code::Dialect(_)) || (self.target.is_native)(&source.code)
    }

    fn pack_key(&self, source: &KernelSource) -> String {
        self.target.pack_key(source)
    }

    fn identity(&self, source: &KernelSource) -> Result<String> {
        let rtc = self.rtc(source)?;
        Ok(format!("{} {}", rtc.identity, self.target.request(rtc).0))
    }

    fn compile(&self, source: &KernelSource) -> Result<Vec<u8>> {
        Ok(self.target.compile(self.rtc(source)?, source, &[])?.binary)
    }

    unsafe fn load(
        &self,
        source: &KernelSource,
        binary: &[u8],
    ) -> Result<(Box<LoadedKernel>, KernelRequirements)> {
        // SAFETY: the caller vouches for the binary.
        let (kernel, needs) =
            unsafe { DriverKernel::load(&self.session, &self.limits, source, binary)? };
        Ok((Box::new(kernel), needs))
    }
}

impl<D: Driver> Interop for DriverBackend<D> {
    fn context(&self) -> usize {
        self.session.driver.context()
    }

    fn raw_stream(&self, stream: &dyn Stream) -> RawStream {
        DriverStream::<D>::of(stream).raw
    }

    fn follows_all_without_blocking(&self) -> bool {
        self.session.driver.can_record_all()
    }

    fn locate(&self, address: usize) -> Result<PointerKind> {
        // SAFETY: the device is current, and any address may be asked about.
        self.session.run(|driver| unsafe { driver.locate(address) })
    }

    unsafe fn adopt_memory(
        &self,
        address: usize,
        kind: MemoryKind,
        owner: Box<dyn Send + Sync>,
    ) -> Result<Box<dyn Memory>> {
        if kind == MemoryKind::Managed && !self.limits.has_managed_memory {
            return Err(Error::unsupported("adopt_memory", self.info(), "managed memory"));
        }
        // SAFETY: the device is current, and the caller vouches for the memory.
        self.session.run(|driver| unsafe { memory::wrap(driver, address, kind, owner) })
    }

    unsafe fn make_wait(&self, foreign: RawStream, wait: Wait<'_>) -> Result<()> {
        let ours = DriverStream::of(wait.stream);
        // SAFETY: the device is current, and the caller vouches for the stream.
        self.session.run(|driver| unsafe { ours.make_wait(driver, foreign, wait.tick) })
    }
}
