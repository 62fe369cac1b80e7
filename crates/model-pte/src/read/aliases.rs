//! What the file's memory plan implies: which tensors are constants, state, or views of others.
//!
//! The exporter numbers values in the order in which it meets them. Weights, state and inputs come
//! first. A static view has no instruction, and is only a later value at the same place in memory.
//! Its base is in use until then, so nothing else has been put at that place in between.

use std::collections::{BTreeMap, HashMap};

use core_types::DType;

use super::builder::Builder;
use super::steps::Step;
use super::values::Placement;
use super::{Damage, Reader, Result};
use crate::data::Data;
use crate::method::{Declared, Origin, Sizes, Slot, SlotId, State};

/// The arena of each method's own tensors. State that methods share is planned in a later one.
const PRIVATE_ARENA: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place<'a> {
    Planned(u32, u64),
    Named(&'a str),
    Stored(u32),
}

/// Tensors with equal keys have the same memory. The number is their size in bytes.
pub(super) type StateKey<'a> = (Place<'a>, DType, usize);

/// How a value is related to an earlier one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Alias {
    None,
    /// It is a reshape of this value, which is no view itself.
    View(SlotId),
    /// An instruction computes it in the memory of this state.
    Overwrites(SlotId),
}

/// What the steps do with a value.
#[derive(Clone, Copy, Default)]
struct Usage {
    is_input: bool,
    is_read: bool,
    /// Whether a step gives it a value, without regard to what it held.
    is_computed: bool,
    is_updated: bool,
    /// The tensor that an in-place operator returned as this value.
    returned_from: Option<SlotId>,
}

/// What a tensor turns out to be.
#[derive(Clone, Copy)]
enum Role<'a> {
    /// An input, or a result.
    Computed,
    Empty,
    Constant,
    State(StateKey<'a>),
    /// A view that has its base's place.
    View(SlotId),
    /// What an in-place operator returns, which earlier exporters give a place of its own.
    Returned(SlotId),
    Overwrites(SlotId),
    /// Nothing gives it a value.
    Unset,
}

/// What is known when the values are taken in order.
struct Survey<'a> {
    usages: Vec<Usage>,
    /// Weights, state and inputs are among this many first values.
    placeholder_count: usize,
    last_input: Option<SlotId>,
    /// The last tensor at each place that is not a view.
    bases: HashMap<StateKey<'a>, SlotId>,
    /// The end of each state's memory, by its arena and its start.
    state_ends: BTreeMap<(u32, u64), u64>,
}

/// Sets the origin of each tensor, and returns each value's alias.
pub(super) fn resolve<'a>(
    placements: &[Placement<'a>],
    steps: &mut [Step<'_>],
    [inputs, outputs]: [&[SlotId]; 2],
    builder: &mut Builder<'_>,
    reader: &mut Reader<'a>,
) -> Result<Vec<Alias>> {
    turn_carries_into_moves(steps, builder)?;
    let usages = find_usages(steps, inputs, outputs, builder)?;
    let is_placeholder = |&id: &SlotId| {
        usages[id].is_input || builder.declared(id).is_some() && !usages[id].is_computed
    };
    let mut survey = Survey {
        placeholder_count: (0..placements.len()).take_while(is_placeholder).count(),
        last_input: inputs.iter().copied().max(),
        usages,
        bases: HashMap::new(),
        state_ends: BTreeMap::new(),
    };
    let is_complete = reader.is_complete();
    let mut aliases = vec![Alias::None; builder.slots.len()];
    for (id, placement) in placements.iter().enumerate() {
        let Some(declared) = builder.declared(id) else { continue };
        let size = declared.byte_count();
        let key = place_of(placement).map(|place| (place, declared.dtype, size));
        let role = survey.role(id, placement, key, builder);
        let within = |damage: Damage| damage.within(format_args!("value {id}"));
        let mut origin = Origin::Computed;
        match role {
            Role::Computed if is_complete && survey.overlaps_state(placement, size) => {
                reader.lacks("results that are planned in a part of a mutable buffer");
            }
            Role::Unset if is_complete && survey.usages[id].is_read => {
                // The exporter loses the base of a view of a loop's operand or an in-place result.
                reader.lacks("views whose base is not in the file");
            }
            Role::Computed | Role::Unset => {}
            Role::Empty => origin = Origin::Constant(Vec::new().into()),
            Role::Constant => {
                let data = stored_data(placement, declared, reader).map_err(within)?;
                origin = data.map_or(origin, Origin::Constant);
            }
            Role::State(key) => {
                origin =
                    Origin::State(find_state(key, placement, declared, reader).map_err(within)?);
                let end = |start: (u32, u64)| (start, start.1.saturating_add(size as u64));
                survey.state_ends.extend(placement.planned.map(end));
            }
            Role::View(base) | Role::Returned(base) => {
                aliases[id] = match aliases[base] {
                    Alias::View(root) | Alias::Overwrites(root) => Alias::View(root),
                    Alias::None => Alias::View(base),
                };
            }
            Role::Overwrites(state) => aliases[id] = Alias::Overwrites(state),
        }
        match (role, key) {
            (Role::Computed | Role::State(_) | Role::Returned(_), Some(key)) => {
                survey.bases.insert(key, id);
            }
            (Role::Constant, Some(key)) => _ = survey.bases.entry(key).or_insert(id),
            _ => {}
        }
        if let Slot::Tensor(_, slot_origin) = &mut builder.slots[id] {
            *slot_origin = origin;
        }
    }
    Ok(aliases)
}

impl<'a> Survey<'a> {
    fn role(
        &self,
        id: SlotId,
        placement: &Placement<'a>,
        key: Option<StateKey<'a>>,
        builder: &Builder<'_>,
    ) -> Role<'a> {
        let usage = self.usages[id];
        let base = key.and_then(|key| self.bases.get(&key).copied());
        let declared = |slot| builder.declared(slot).expect("only tensors have places");
        if let Some(updated) = usage.returned_from.filter(|&updated| updated < id) {
            return Role::Returned(updated);
        }
        if usage.is_input || usage.is_computed {
            return match base.map(|base| (base, &builder.slots[base])) {
                Some((state, Slot::Tensor(_, Origin::State(_)))) if !usage.is_input => {
                    Role::Overwrites(state)
                }
                _ => Role::Computed,
            };
        }
        match (key, base) {
            _ if declared(id).sizes != Sizes::Exact => Role::Unset,
            _ if declared(id).byte_count() == 0 => Role::Empty,
            (None, _) => Role::Unset,
            // Equal bytes are stored once, so a weight can have another's place and be no view of
            // it. The difference shows only if the other is not in row-major order.
            (Some((Place::Stored(_), ..)), Some(base))
                if Some(id) > self.last_input && !declared(base).is_row_major() =>
            {
                Role::View(base)
            }
            (Some((Place::Stored(_), ..)), _) => Role::Constant,
            (_, Some(base)) => Role::View(base),
            (Some((Place::Named(_), ..)), _) if placement.is_external && !usage.is_updated => {
                Role::Constant
            }
            (Some(key), _) if id < self.placeholder_count || placement.has_data() => {
                Role::State(key)
            }
            _ => Role::Unset,
        }
    }

    fn overlaps_state(&self, placement: &Placement<'_>, size: usize) -> bool {
        let Some((arena, start)) = placement.planned.filter(|_| size > 0) else { return false };
        let end = start.saturating_add(size as u64);
        let last_before = self.state_ends.range((arena, 0)..(arena, end)).next_back();
        last_before.is_some_and(|(_, &state_end)| state_end > start)
    }
}

fn place_of<'a>(placement: &Placement<'a>) -> Option<Place<'a>> {
    match *placement {
        Placement { planned: Some((arena, offset)), .. } => Some(Place::Planned(arena, offset)),
        Placement { name, .. } if !name.is_empty() => Some(Place::Named(name)),
        Placement { stored, .. } => (stored > 0).then_some(Place::Stored(stored)),
    }
}

/// `scan` sets its carry with `copy_`, once before the loop and once in it. Unlike state, a carry
/// holds nothing before the first of them.
fn turn_carries_into_moves(steps: &mut [Step<'_>], builder: &Builder<'_>) -> Result<()> {
    let mut is_seen = vec![false; builder.slots.len()];
    let mut copies = HashMap::<SlotId, Vec<(usize, SlotId)>>::new();
    for (at, step) in steps.iter().enumerate() {
        if let Step::Update { call, returned } = step
            && let ("aten::copy_", &[to, from, ..]) = (&*call.operator, &call.arguments[..])
            && (!is_seen[to] || copies.contains_key(&to))
            && let (Some(source), Some(target)) = (builder.declared(from), builder.declared(to))
            && (source.dtype, &source.shape, *returned) == (target.dtype, &target.shape, to)
        {
            copies.entry(to).or_default().push((at, from));
        }
        let (arguments, results) = step.operands();
        for &slot in builder.flatten(arguments)?.iter().chain(results) {
            is_seen[slot] = true;
        }
    }
    for (to, copies) in copies.into_iter().filter(|(_, copies)| copies.len() > 1) {
        for (at, from) in copies {
            steps[at] = Step::Move { from, to };
        }
    }
    Ok(())
}

fn find_usages(
    steps: &[Step<'_>],
    inputs: &[SlotId],
    outputs: &[SlotId],
    builder: &Builder<'_>,
) -> Result<Vec<Usage>> {
    let mut usages = vec![Usage::default(); builder.slots.len()];
    inputs.iter().for_each(|&input| usages[input].is_input = true);
    builder.flatten(outputs)?.into_iter().for_each(|output| usages[output].is_read = true);
    for step in steps {
        let (arguments, results) = step.operands();
        builder.flatten(arguments)?.into_iter().for_each(|slot| usages[slot].is_read = true);
        if let Step::Update { returned, .. } = *step {
            usages[results[0]].is_updated = true;
            usages[returned].returned_from = Some(results[0]);
        } else {
            results.iter().for_each(|&result| usages[result].is_computed = true);
        }
    }
    Ok(usages)
}

/// A tensor's bytes, unless it has none, or they are external and were not given.
fn stored_data(
    placement: &Placement<'_>,
    declared: &Declared,
    reader: &mut Reader<'_>,
) -> Result<Option<Data>> {
    let (storage, size) = (reader.storage, declared.byte_count());
    match placement {
        Placement { is_external: true, name, .. } => {
            storage.check_named(name, declared)?;
            Ok(reader.named(name))
        }
        Placement { stored: 0, .. } => Ok(None),
        Placement { planned: None, stored, .. } => storage.constant(*stored, size).map(Some),
        Placement { group, stored, .. } => storage.first_value(*group, *stored, size).map(Some),
    }
}

/// The position of a mutable buffer in the program's states, to which it is added if it is new.
fn find_state<'a>(
    key: StateKey<'a>,
    placement: &Placement<'_>,
    declared: &Declared,
    reader: &mut Reader<'a>,
) -> Result<usize> {
    let initial = stored_data(placement, declared, reader)?;
    let is_shared = !matches!(key.0, Place::Planned(..=PRIVATE_ARENA, _));
    let states = &mut reader.contents.states;
    if let Some(&at) = reader.shared_states.get(&key)
        && states[at].declared.is_stored_as(declared)
    {
        states[at].initial = states[at].initial.take().or(initial);
        return Ok(at);
    }
    reader.budget.spend::<State>(1)?;
    states.push(State { declared: declared.clone(), initial });
    if is_shared {
        reader.shared_states.insert(key, states.len() - 1);
    }
    Ok(states.len() - 1)
}
