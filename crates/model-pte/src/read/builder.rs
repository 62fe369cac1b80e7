//! Appending slots and instructions to a method, within the budget.

use std::collections::HashMap;

use super::Result;
use super::budget::Budget;
use crate::method::{Declared, Instruction, OperatorCall, Slot, SlotId};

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
    Slot(SlotId),
    Ints(&'a [i64]),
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

    fn argument(&mut self, argument: Argument<'_>) -> Result<SlotId> {
        match argument {
            Argument::Slot(slot) => Ok(slot),
            Argument::Ints(values) => {
                let items = values.iter().map(|&value| self.int(value)).collect::<Result<_>>()?;
                self.slot(Slot::List(items))
            }
        }
    }
}
