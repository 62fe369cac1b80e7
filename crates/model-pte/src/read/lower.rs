//! From the steps of a method to instructions on values, with every alias made explicit.

use std::collections::HashSet;

use super::aliases::{self, Alias};
use super::builder::{Argument, Builder};
use super::flatbuffer::Table;
use super::steps::{self, Step};
use super::{Reader, Result, ensure, values};
use crate::method::{Instruction, Method, Sizes, Slot, SlotId};

mod plan {
    pub(super) const NAME: usize = 0;
    pub(super) const CONTAINERS: usize = 1;
    pub(super) const VALUES: usize = 2;
    pub(super) const INPUTS: usize = 3;
    pub(super) const OUTPUTS: usize = 4;
}

mod containers {
    pub(super) const OUTPUTS: usize = 1;
}

/// Reads an `ExecutionPlan`.
pub(super) fn method<'a>(plan: Table<'a>, reader: &mut Reader<'a>) -> Result<Method> {
    let name = plan.string(plan::NAME)?;
    read_method(name, plan, reader).map_err(|damage| damage.within(format_args!("method {name}")))
}

fn read_method<'a>(name: &str, plan: Table<'a>, reader: &mut Reader<'a>) -> Result<Method> {
    let mut builder = Builder::new(reader.budget);
    let placements = values::read(&plan.tables(plan::VALUES)?, &mut builder, reader)?;
    let count = placements.len();
    let inputs = values::positions(plan.numbers::<i32>(plan::INPUTS)?, count)?;
    let outputs = values::positions(plan.numbers::<i32>(plan::OUTPUTS)?, count)?;
    ensure!(!inputs.iter().any(|&input| builder.is_list(input)), "an input is a list");
    let mut steps = steps::read(plan, count, &builder, reader)?;
    restore_dynamic_ints(&inputs, &steps, &mut builder)?;
    let ends = [&inputs[..], &outputs];
    let aliases = aliases::resolve(&placements, &mut steps, ends, &mut builder, reader)?;
    let set_at = vec![0; aliases.len()];
    let mut lowering = Lowering { builder, aliases, set_at, block_start: 0 };
    lowering.run(steps, &outputs, reader)?;
    let Builder { slots, instructions, .. } = lowering.builder;
    let outputs = outputs[changed_inputs(plan, inputs.len(), outputs.len())?..].to_vec();
    Ok(Method { name: name.into(), slots, inputs, outputs, instructions })
}

/// How many of the first outputs are no results, but the inputs that the method changes in place.
/// A text describes the nesting of the real results, with a leaf for each. It is in JSON or in
/// ExecuTorch's own notation, depending on how the exporter was installed.
fn changed_inputs(plan: Table<'_>, inputs: usize, outputs: usize) -> Result<usize> {
    let Some(containers) = plan.table(plan::CONTAINERS)? else { return Ok(0) };
    let nesting = containers.string(containers::OUTPUTS)?;
    let results =
        nesting.matches(if nesting.starts_with('[') { r#""type": null"# } else { "$" }).count();
    Ok(outputs.checked_sub(results).filter(|&extra| results > 0 && extra <= inputs).unwrap_or(0))
}

/// The exporter writes a null for an input that is a dynamic integer. No step reads an input that
/// really was `None`, since each such argument gets a null of its own.
fn restore_dynamic_ints(
    inputs: &[SlotId],
    steps: &[Step<'_>],
    builder: &mut Builder<'_>,
) -> Result<()> {
    let is_null = |&input: &SlotId| matches!(builder.slots[input], Slot::None);
    let mut nulls = HashSet::<_>::from_iter(inputs.iter().copied().filter(is_null));
    for step in steps {
        if nulls.is_empty() {
            break;
        }
        for read in
            builder.flatten(step.operands().0)?.into_iter().filter(|slot| nulls.remove(slot))
        {
            builder.slots[read] = Slot::Int(0);
        }
    }
    Ok(())
}

struct Lowering<'a> {
    builder: Builder<'a>,
    aliases: Vec<Alias>,
    /// For each value, the number of instructions there were just after it was last set.
    set_at: Vec<usize>,
    /// The last instruction that a jump leads to. Those before it may not have run.
    block_start: usize,
}

impl Lowering<'_> {
    fn run(
        &mut self,
        steps: Vec<Step<'_>>,
        outputs: &[SlotId],
        reader: &mut Reader<'_>,
    ) -> Result<()> {
        let mut is_destination = vec![false; steps.len() + 1];
        for step in &steps {
            if let Step::JumpIfFalse { destination, .. } = *step {
                is_destination[destination] = true;
            }
        }
        // The first instruction of each step, and of a last one that prepares the outputs.
        let mut starts = Vec::new();
        for (step, is_destination) in steps.into_iter().chain([Step::Skip]).zip(is_destination) {
            starts.push(self.builder.instructions.len());
            if is_destination {
                self.block_start = self.builder.instructions.len();
            }
            self.lower(step, reader)?;
        }
        self.refresh_views(outputs)?;
        for instruction in &mut self.builder.instructions {
            if let Instruction::JumpIfFalse { destination, .. } = instruction {
                *destination = starts[*destination];
            }
        }
        Ok(())
    }

    fn lower(&mut self, step: Step<'_>, reader: &mut Reader<'_>) -> Result<()> {
        let (arguments, results) = step.operands();
        let results = results.to_vec();
        self.refresh_views(arguments)?;
        match step {
            Step::Call(call) | Step::Update { call, .. } => {
                self.builder.push(Instruction::Call(call))?;
            }
            Step::Delegate(call) => call.inline(&mut self.builder, reader)?,
            Step::Move { from, to } => self.builder.push(Instruction::Move { from, to })?,
            Step::JumpIfFalse { condition, destination } => {
                self.builder.push(Instruction::JumpIfFalse { condition, destination })?;
            }
            Step::Skip => {}
        }
        for result in results {
            self.set_at[result] = self.builder.instructions.len();
            if let Alias::View(base) | Alias::Overwrites(base) = self.aliases[result] {
                self.reshape(result, base)?;
            }
        }
        Ok(())
    }

    /// Computes each view among these slots, unless it is sure to be up to date.
    fn refresh_views(&mut self, slots: &[SlotId]) -> Result<()> {
        for slot in self.builder.flatten(slots)? {
            if let Alias::View(base) = self.aliases[slot]
                && self.set_at[slot] <= self.set_at[base].max(self.block_start)
            {
                self.reshape(base, slot)?;
            }
        }
        Ok(())
    }

    /// The exporter makes an alias of a `view_copy` whatever the dim order of its base. The
    /// meaning is still that of the `view_copy`, which takes the elements in row-major order.
    fn reshape(&mut self, from: SlotId, to: SlotId) -> Result<()> {
        let [source, target] =
            [from, to].map(|slot| self.builder.declared(slot).expect("only tensors have aliases"));
        if source.shape == target.shape || target.sizes != Sizes::Exact {
            self.builder.push(Instruction::Move { from, to })?;
        } else {
            let shape = target.signed_shape();
            let arguments = [Argument::Value(from), Argument::Ints(&shape)];
            self.builder.call_into("aten::view_copy", &arguments, &[to])?;
        }
        self.set_at[to] = self.builder.instructions.len();
        Ok(())
    }
}
