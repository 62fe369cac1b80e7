//! Computing a model's folded constants and packed weights, once for all its input shapes.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Debug};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use core_graph::{Action, Constant, Program, Storage, View};
use core_types::internal::{ProcessLocal, Trace, lock, without_capture};
use core_types::{Buffer, DType, Layout, Queue, Result};
use xxhash_rust::xxh3::xxh3_128;

use super::execute::{self, tensor_in};
use crate::Tensor;
use crate::ops::layer::Packing;

/// A digest of how a constant is computed, and from what.
type Key = u128;

/// The constants that the recordings of one model share. Each lasts while a recording uses it.
///
/// A constant that is read-only is known by its address, so it must outlive the cache.
pub struct ConstantCache {
    known: ProcessLocal<Mutex<HashMap<Key, Weak<Tensor>>>>,
    after_reading: Box<dyn Fn() + Send + Sync>,
}

impl ConstantCache {
    /// `after_reading` is called whenever weights have been read that may not be needed again.
    pub fn new(after_reading: impl Fn() + Send + Sync + 'static) -> Self {
        Self { known: ProcessLocal::new(), after_reading: Box::new(after_reading) }
    }
}

impl Debug for ConstantCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ConstantCache")
    }
}

/// Computes the folded buffers of one program, each when it is first asked for. So weights that are
/// only a step on the way to packed ones exist one at a time.
pub(super) struct Folder<'a> {
    program: &'a Program,
    trace: &'a Trace,
    queue: &'a Queue,
    cache: &'a ConstantCache,
    /// It stays locked, so that two threads do not pack the same weights.
    known: MutexGuard<'a, HashMap<Key, Weak<Tensor>>>,
    keys: Vec<Key>,
    /// For each folded buffer, the nodes that write it.
    writers: Vec<Vec<usize>>,
    /// For each buffer, how many nodes read it.
    readers: Vec<usize>,
    /// Buffers that several nodes read, which stay until the program is recorded.
    shared: HashMap<usize, Buffer>,
    used: Vec<Arc<Tensor>>,
}

impl<'a> Folder<'a> {
    pub(super) fn new(
        program: &'a Program,
        trace: &'a Trace,
        queue: &'a Queue,
        cache: &'a ConstantCache,
    ) -> Self {
        let first_key = |(block, storage): (usize, &Storage)| match storage {
            Storage::Constant => {
                identify(&trace.kept_buffer(block, 0..1).expect("a constant is kept"))
            }
            _ => digest(storage),
        };
        let mut keys = Vec::from_iter(program.buffers.iter().enumerate().map(first_key));
        let (mut writers, mut readers) = (vec![Vec::new(); keys.len()], vec![0; keys.len()]);
        for (position, node) in program.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|view| readers[view.buffer] += 1);
            if let [result] = &node.outputs[..]
                && program.buffers[result.buffer].is_constant()
            {
                let operands = Vec::from_iter(node.operands().map(|view| view_key(&keys, view)));
                keys[result.buffer] = digest(&(&node.action, operands));
                writers[result.buffer].push(position);
            }
        }
        let mut known = lock(cache.known.get());
        known.retain(|_, constant| constant.strong_count() > 0);
        let (shared, used) = Default::default();
        Self { program, trace, queue, cache, known, keys, writers, readers, shared, used }
    }

    /// The constants that were asked for, which the recording must keep alive.
    pub(super) fn into_used(self) -> Vec<Arc<Tensor>> {
        self.used
    }

    /// A folded buffer that the recording reads.
    pub(super) fn kept(&mut self, buffer: usize) -> Result<Buffer> {
        let bytes = self.cached(self.keys[buffer], |folder| {
            let bytes = folder.compute(buffer)?;
            let layout = Layout::contiguous(&[bytes.len()])?;
            Tensor::from_buffer(bytes, DType::U8, layout)
        });
        Ok(bytes?.buffer().clone())
    }

    pub(super) fn packed(&mut self, weights: &View, packing: Packing) -> Result<Tensor> {
        let key = digest(&(view_key(&self.keys, weights), packing));
        self.cached(key, |folder| {
            let weights = folder.tensor(weights)?;
            folder.release_sources();
            packing.pack(&weights)
        })
    }

    /// The value of a constant of one element.
    pub(super) fn number(&mut self, view: &View) -> Result<Constant> {
        let mut number = Constant::zero(view.dtype);
        self.queue.download(self.tensor(view)?.buffer(), number.bytes_mut())?;
        Ok(number)
    }

    /// A view of a constant, which is not kept.
    pub(super) fn tensor(&mut self, view: &View) -> Result<Tensor> {
        let bytes = match self.trace_buffer(view) {
            Some(bytes) => bytes,
            None => self.compute(view.buffer)?.slice(view.bytes.clone())?,
        };
        tensor_in(bytes, view)
    }

    fn trace_buffer(&self, view: &View) -> Option<Buffer> {
        let is_kept = self.program.buffers[view.buffer] == Storage::Constant;
        is_kept.then(|| self.trace.kept_buffer(view.buffer, view.bytes.clone()))?
    }

    /// Gives back the memory that a constant was made from. The pool would keep a block of each size,
    /// which together are about as large as the weights.
    fn release_sources(&self) {
        const MAX_CACHED_BYTES: usize = 2 << 20;
        (self.cache.after_reading)();
        let device = self.queue.device();
        if device.is_cpu() && device.memory_stats().cached_bytes > MAX_CACHED_BYTES {
            device.release_cached_memory();
        }
    }

    fn cached(
        &mut self,
        key: Key,
        make: impl FnOnce(&mut Self) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let constant = match self.known.get(&key).and_then(Weak::upgrade) {
            Some(known) => known,
            None => {
                let made = Arc::new(without_capture(|| make(self))?);
                self.release_sources();
                self.known.insert(key, Arc::downgrade(&made));
                made
            }
        };
        self.used.push(constant.clone());
        Ok(Tensor::clone(&constant))
    }

    /// Runs the nodes that a folded buffer depends on.
    fn compute(&mut self, wanted: usize) -> Result<Buffer> {
        let (mut live, mut positions) = (HashMap::new(), BTreeSet::new());
        let (mut pending, mut last_uses) = (vec![wanted], HashMap::from([(wanted, usize::MAX)]));
        while let Some(buffer) = pending.pop() {
            let known = || Some(self.known.get(&self.keys[buffer])?.upgrade()?.buffer().clone());
            if let Some(bytes) = self.shared.get(&buffer).cloned().or_else(known) {
                live.insert(buffer, bytes);
                continue;
            }
            for &position in &self.writers[buffer] {
                positions.insert(position);
                for input in &self.program.nodes[position].inputs {
                    let last_use = last_uses.entry(input.buffer).or_insert_with(|| {
                        pending.push(input.buffer);
                        position
                    });
                    *last_use = position.max(*last_use);
                }
            }
        }
        for position in positions {
            let node = &self.program.nodes[position];
            let Action::Op(op) = &node.action else {
                unreachable!("a custom node is never folded")
            };
            execute::run(op, node, |view| {
                let bytes = match self.trace_buffer(view) {
                    Some(bytes) => bytes,
                    None => self.allocated(&mut live, view.buffer)?.slice(view.bytes.clone())?,
                };
                tensor_in(bytes, view)
            })?;
            for input in node.inputs.iter().filter(|input| last_uses[&input.buffer] == position) {
                live.remove(&input.buffer);
            }
        }
        self.allocated(&mut live, wanted)
    }

    fn allocated(&mut self, live: &mut HashMap<usize, Buffer>, buffer: usize) -> Result<Buffer> {
        if let Some(bytes) = live.get(&buffer) {
            return Ok(bytes.clone());
        }
        let Storage::Folded { bytes } = self.program.buffers[buffer] else {
            unreachable!("it is folded")
        };
        let bytes = self.queue.allocate(bytes)?;
        if self.readers[buffer] > 1 {
            self.shared.insert(buffer, bytes.clone());
        }
        Ok(live.entry(buffer).or_insert(bytes).clone())
    }
}

/// The key of a constant that the caller made. Only a weight can be the same in another trace.
fn identify(first_byte: &Buffer) -> Key {
    static TABLES: AtomicU64 = AtomicU64::new(0);
    match first_byte.is_read_only() {
        true => digest(&("weight", first_byte.address())),
        false => digest(&("table", TABLES.fetch_add(1, Ordering::Relaxed))),
    }
}

fn view_key(keys: &[Key], View { buffer, bytes, dtype, layout }: &View) -> Key {
    digest(&(keys[*buffer], bytes, dtype, layout))
}

/// Operations hold floats, so they cannot be hashed. Their debug text shows every field exactly.
fn digest(value: &impl Debug) -> Key {
    xxh3_128(format!("{value:?}").as_bytes())
}
