//! Appending slots and instructions to a method, within the budget.

use std::collections::HashMap;
use std::ops::Range;

use core_types::DType;

use super::budget::Budget;
use super::{Damage, Result, ensure, part_of};
use crate::data::Data;
use crate::method::{Declared, Instruction, OperatorCall, Origin, Slot, SlotId};

pub(super) struct Builder<'a> {
    pub(super) slots: Vec<Slot>,
    pub(super) instructions: Vec<Instruction>,
    /// The slots made by `int`. No instruction writes to them, so calls can share them.
    ints: HashMap<i64, SlotId>,
    budget: &'a Budget,
}

/// An argument of a call that the reader makes up.
#[derive(Clone, Copy)]
pub(super) enum Argument<'a> {
    Nothing,
    Bool(bool),
    Int(i64),
    Double(f64),
    Ints(&'a [i64]),
    /// Whatever this slot holds.
    Value(SlotId),
    Values(&'a [SlotId]),
}

impl<'a> Builder<'a> {
    pub(super) fn new(budget: &'a Budget) -> Self {
        Self { slots: Vec::new(), instructions: Vec::new(), ints: HashMap::new(), budget }
    }

    pub(super) fn slot(&mut self, slot: Slot) -> Result<SlotId> {
        self.budget.spend::<Slot>(1)?;
        self.slots.push(slot);
        Ok(self.slots.len() - 1)
    }

    fn int(&mut self, value: i64) -> Result<SlotId> {
        if let Some(&slot) = self.ints.get(&value) {
            return Ok(slot);
        }
        let slot = self.slot(Slot::Int(value))?;
        self.ints.insert(value, slot);
        Ok(slot)
    }

    /// A slot for a tensor that will be computed, whatever its shape.
    pub(super) fn tensor(&mut self, dtype: DType) -> Result<SlotId> {
        self.slot(Slot::Tensor(Declared::unknown(dtype), Origin::Computed))
    }

    /// A slot for a weight, which starts `data`. Without that it is one that was not given.
    pub(super) fn constant(&mut self, declared: Declared, data: Option<Data>) -> Result<SlotId> {
        let origin = constant_origin(&declared, data)?;
        self.slot(Slot::Tensor(declared, origin))
    }

    /// A list with a new slot for each item.
    pub(super) fn list_of<T>(&mut self, items: Vec<T>, slot: impl Fn(T) -> Slot) -> Result<Slot> {
        items.into_iter().map(|item| self.slot(slot(item))).collect::<Result<_>>().map(Slot::List)
    }

    pub(super) fn is_list(&self, slot: SlotId) -> bool {
        matches!(self.slots[slot], Slot::List(_))
    }

    pub(super) fn declared(&self, slot: SlotId) -> Option<&Declared> {
        match &self.slots[slot] {
            Slot::Tensor(declared, _) => Some(declared),
            _ => None,
        }
    }

    /// As [`Self::declared`], where nothing but a tensor will do.
    pub(super) fn tensor_type(&self, slot: SlotId) -> Result<&Declared> {
        self.declared(slot).ok_or_else(|| Damage::new("an operand is not a tensor"))
    }

    /// Fails if one of these slots is a list with a list in it.
    pub(super) fn check_lists(&self, slots: Range<SlotId>) -> Result<()> {
        for slot in &self.slots[slots] {
            if let Slot::List(items) = slot {
                ensure!(!items.iter().any(|&item| self.is_list(item)), "lists are nested");
            }
        }
        Ok(())
    }

    /// The slots, with each list replaced by its items.
    pub(super) fn flatten(&self, slots: &[SlotId]) -> Result<Vec<SlotId>> {
        let mut flat = Vec::new();
        for slot in slots {
            let items = match &self.slots[*slot] {
                Slot::List(items) => items,
                _ => std::slice::from_ref(slot),
            };
            self.budget.spend::<SlotId>(items.len())?;
            flat.extend(items);
        }
        Ok(flat)
    }

    pub(super) fn push(&mut self, instruction: Instruction) -> Result<()> {
        self.budget.spend::<Instruction>(1)?;
        self.instructions.push(instruction);
        Ok(())
    }

    /// Appends a call. `name` is like `aten::add.Tensor`, or has no overload for the default one.
    pub(super) fn call_into(
        &mut self,
        name: &str,
        arguments: &[Argument<'_>],
        results: &[SlotId],
    ) -> Result<()> {
        self.budget.spend::<SlotId>(arguments.len() + results.len() + name.len())?;
        let (operator, overload) = name.split_once('.').unwrap_or((name, "default"));
        let arguments = arguments.iter().map(|&argument| self.argument(argument));
        let call = OperatorCall {
            operator: operator.into(),
            overload: overload.into(),
            arguments: arguments.collect::<Result<_>>()?,
            results: results.into(),
        };
        self.push(Instruction::Call(call))
    }

    /// Appends a call that has one result, a tensor of `dtype`.
    pub(super) fn call(
        &mut self,
        name: &str,
        arguments: &[Argument<'_>],
        dtype: DType,
    ) -> Result<SlotId> {
        let result = self.tensor(dtype)?;
        self.call_into(name, arguments, &[result]).map(|()| result)
    }

    /// Appends a call whose result has the dtype of its first argument, `input`.
    pub(super) fn apply(
        &mut self,
        name: &str,
        input: SlotId,
        others: &[Argument<'_>],
    ) -> Result<SlotId> {
        let dtype = self.tensor_type(input)?.dtype;
        self.call(name, &[&[Argument::Value(input)], others].concat(), dtype)
    }

    fn argument(&mut self, argument: Argument<'_>) -> Result<SlotId> {
        match argument {
            Argument::Nothing => self.slot(Slot::None),
            Argument::Bool(value) => self.slot(Slot::Bool(value)),
            Argument::Int(value) => self.int(value),
            Argument::Double(value) => self.slot(Slot::Double(value)),
            Argument::Value(slot) => Ok(slot),
            Argument::Values(slots) => self.slot(Slot::List(slots.into())),
            Argument::Ints(values) => {
                let items = values.iter().map(|&value| self.int(value)).collect::<Result<_>>()?;
                self.slot(Slot::List(items))
            }
        }
    }
}

/// The origin of a weight that starts `data`, or that was not given.
pub(super) fn constant_origin(declared: &Declared, data: Option<Data>) -> Result<Origin> {
    let Some(data) = data else { return Ok(Origin::Computed) };
    part_of(&data, 0, declared.byte_count() as u64, "a weight").map(Origin::Constant)
}
