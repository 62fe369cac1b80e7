//! The state of all devices, and the table of handles.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{LazyLock, Mutex, MutexGuard};

use crate::blas::Blas;
use crate::fault;
use crate::graphs::Graph;
use crate::kernel::{Function, Module};
use crate::memory::Arena;
use crate::nvdec::Decoder;
use crate::settings::SETTINGS;
use crate::streams::{Event, Role, Stream};

pub(crate) const DEVICES_OF_EACH_VENDOR: i32 = 2;

/// The error codes that both vendors share.
pub(crate) mod code {
    pub(crate) const INVALID_VALUE: u32 = 1;
    pub(crate) const OUT_OF_MEMORY: u32 = 2;
    pub(crate) const INVALID_DEVICE: u32 = 101;
    pub(crate) const NO_BINARY_FOR_GPU: u32 = 209;
    pub(crate) const NOT_FOUND: u32 = 500;
    pub(crate) const NOT_READY: u32 = 600;
    pub(crate) const ILLEGAL_ADDRESS: u32 = 700;
    pub(crate) const PEER_ALREADY_ENABLED: u32 = 704;
    pub(crate) const UNKNOWN: u32 = 999;
}

pub(crate) type Outcome<T = ()> = Result<T, u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Vendor {
    Cuda,
    Hip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Gpu {
    pub(crate) vendor: Vendor,
    pub(crate) ordinal: i32,
}

impl Gpu {
    pub(crate) fn new(vendor: Vendor, ordinal: i32) -> Outcome<Self> {
        let exists = (0..DEVICES_OF_EACH_VENDOR).contains(&ordinal);
        exists.then_some(Self { vendor, ordinal }).ok_or(code::INVALID_DEVICE)
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} device {}", self.vendor, self.ordinal)
    }
}

/// Objects of one kind, each on a device. A handle is never used twice.
pub(crate) struct Table<T> {
    kind: &'static str,
    pub(crate) live: BTreeMap<usize, (Gpu, T)>,
    next: usize,
}

impl<T> Table<T> {
    /// Handles count up from `first`, which differs for each kind so that their handles never
    /// collide.
    fn new(kind: &'static str, first: usize) -> Self {
        Self { kind, live: BTreeMap::new(), next: first }
    }

    pub(crate) fn insert(&mut self, gpu: Gpu, object: T) -> usize {
        self.next += 16;
        self.live.insert(self.next, (gpu, object));
        self.next
    }

    pub(crate) fn on_any_device(&mut self, handle: usize) -> &mut (Gpu, T) {
        let kind = self.kind;
        (self.live.get_mut(&handle))
            .unwrap_or_else(|| fault(format!("use after free: {handle:#x} is no live {kind}")))
    }

    pub(crate) fn get(&mut self, current: Gpu, handle: usize) -> &mut T {
        let kind = self.kind;
        let (owner, object) = self.on_any_device(handle);
        if *owner != current {
            fault(format!("wrong context: the {kind} is of {owner}, and {current} is current"));
        }
        object
    }

    pub(crate) fn remove(&mut self, current: Gpu, handle: usize) -> T {
        self.get(current, handle);
        self.live.remove(&handle).expect("it was just found").1
    }

    fn leaks(&self) -> impl Iterator<Item = (Gpu, &'static str)> {
        self.live.values().map(|(gpu, _)| (*gpu, self.kind))
    }
}

pub(crate) struct Machine {
    pub(crate) arena: Arena,
    pub(crate) streams: Table<Stream>,
    pub(crate) events: Table<Event>,
    pub(crate) modules: Table<Module>,
    /// Each function belongs to a module, and is removed when that is unloaded.
    pub(crate) functions: Table<Function>,
    pub(crate) graphs: Table<Graph>,
    pub(crate) decoders: Table<Decoder>,
    pub(crate) blas_handles: Table<Blas>,
    /// The pairs of devices with peer access, in which the first can access the memory of the
    /// second.
    pub(crate) peers: BTreeSet<(Gpu, Gpu)>,
    pub(crate) lost: BTreeSet<Gpu>,
    /// The reference count of each of CUDA's primary contexts.
    pub(crate) retained: BTreeMap<Gpu, usize>,
    pub(crate) calls: u64,
    pub(crate) random: fastrand::Rng,
}

pub(crate) fn machine() -> MutexGuard<'static, Machine> {
    static MACHINE: LazyLock<Mutex<Machine>> = LazyLock::new(|| {
        extern "C" fn at_exit() {
            machine().expect_no_leak(|_| true);
            if let Some((gpu, _)) = machine().retained.first_key_value() {
                fault(format!("leak: the context of {gpu} is still retained"));
            }
        }
        // SAFETY: the library stays loaded until the process ends.
        unsafe { libc::atexit(at_exit) };
        Mutex::new(Machine {
            arena: Arena::reserve(),
            streams: Table::new("stream", 1 << 40),
            events: Table::new("event", 2 << 40),
            modules: Table::new("module", 3 << 40),
            functions: Table::new("function", 4 << 40),
            graphs: Table::new("graph", 5 << 40),
            decoders: Table::new("video decoder", 6 << 40),
            blas_handles: Table::new("BLAS handle", 7 << 40),
            peers: BTreeSet::new(),
            lost: BTreeSet::new(),
            retained: BTreeMap::new(),
            calls: 0,
            random: fastrand::Rng::with_seed(SETTINGS.seed),
        })
    });
    MACHINE.lock().expect("a panic aborts")
}

impl Machine {
    pub(crate) fn expect_no_leak(&self, is_closed: impl Fn(Gpu) -> bool) {
        let streams = self.streams.live.values().filter(|(_, stream)| stream.role == Role::Created);
        let leak = (streams.map(|(gpu, _)| (*gpu, "stream")))
            .chain(self.arena.blocks.values().map(|block| (block.gpu, "block of memory")))
            .chain(self.events.leaks().chain(self.modules.leaks()).chain(self.graphs.leaks()))
            .chain(self.decoders.leaks().chain(self.blas_handles.leaks()))
            .find(|&(gpu, _)| is_closed(gpu));
        if let Some((gpu, kind)) = leak {
            fault(format!("leak: {gpu} still has one {kind} or more"));
        }
    }

    pub(crate) fn enable_peer(&mut self, from: Gpu, to: Gpu) -> Outcome {
        if from == to {
            fault("a device was made its own peer");
        }
        self.peers.insert((from, to)).then_some(()).ok_or(code::PEER_ALREADY_ENABLED)
    }
}
