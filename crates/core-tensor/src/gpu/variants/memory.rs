//! Where the outcomes of trials are kept: in the process, and on disk.
//!
//! They are not attachments of the device, because those are dropped when its memory is released or
//! it is closed, and a second trial could choose differently. Sizes are grouped into classes, so the
//! number of outcomes is bounded.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;

use core_types::internal::{DiskCache, ProcessLocal, lock};
use core_types::{Device, Result};

use super::{Problem, Variant};

/// A device's backend and its ordinal.
type DeviceId = (&'static str, usize);

/// A `HashMap<(DeviceId, Key), Value>` for each pair of types that [`once`] is called with.
static OUTCOMES: ProcessLocal<Mutex<HashMap<TypeId, Box<dyn Any + Send>>>> = ProcessLocal::new();
static FAILURES: ProcessLocal<Mutex<Vec<(DeviceId, String)>>> = ProcessLocal::new();

fn id_of(device: &Device) -> DeviceId {
    (device.info().backend(), device.info().ordinal())
}

fn with_outcomes<Map: Any + Default + Send, T>(body: impl FnOnce(&mut Map) -> T) -> T {
    let mut all = lock(OUTCOMES.get());
    let map = all.entry(TypeId::of::<Map>()).or_insert_with(|| Box::<Map>::default());
    body(map.downcast_mut().expect("each map is filed under its own type"))
}

/// The value of `key`, which `compute` gives if there is none yet. No lock is held meanwhile, since
/// a trial waits for the device and may start other trials. If several threads compute a value, all
/// get that of the first to finish.
pub(super) fn once<Key: Eq + Hash + Send + 'static, Value: Copy + Send + 'static>(
    device: &Device,
    key: Key,
    compute: impl FnOnce() -> Result<Value>,
) -> Result<Value> {
    let key = (id_of(device), key);
    if let Some(known) =
        with_outcomes(|map: &mut HashMap<(DeviceId, Key), Value>| map.get(&key).copied())
    {
        return Ok(known);
    }
    let value = compute()?;
    Ok(with_outcomes(|map: &mut HashMap<_, _>| *map.entry(key).or_insert(value)))
}

pub(super) fn note_failure(device: &Device, description: String) {
    let (mut failures, failure) = (lock(FAILURES.get()), (id_of(device), description));
    if !failures.contains(&failure) {
        failures.push(failure);
    }
}

/// Describes each variant that has failed its check on `device`, and so is not used.
pub fn failed_variants(device: &Device) -> Vec<String> {
    let failures = lock(FAILURES.get());
    let own = failures.iter().filter(|(id, _)| *id == id_of(device));
    own.map(|(_, description)| description.clone()).collect()
}

/// The key has the device's name and not its ordinal, so that GPUs of one model share a winner.
fn disk_key(device: &Device, problem: impl Problem, rivals: &[Variant]) -> String {
    let (info, version) = (device.info(), env!("CARGO_PKG_VERSION"));
    format!("fastest variant {version} {} {} {problem:?} {rivals:?}", info.backend(), info.name())
}

/// The fastest of `rivals` and the plain variant, if some process has timed them.
pub(super) fn load_winner(
    device: &Device,
    problem: impl Problem,
    rivals: &[Variant],
) -> Option<Variant> {
    let name = DiskCache::for_user().load(&[disk_key(device, problem, rivals).as_bytes()])?;
    let mut candidates = rivals.iter().copied().chain([Variant::Plain]);
    candidates.find(|variant| format!("{variant:?}").as_bytes() == name)
}

pub(super) fn store_winner(
    device: &Device,
    problem: impl Problem,
    rivals: &[Variant],
    winner: Variant,
) {
    let key = disk_key(device, problem, rivals);
    DiskCache::for_user().store(&[key.as_bytes()], format!("{winner:?}").as_bytes());
}
