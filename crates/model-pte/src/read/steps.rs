//! A method's instructions, with each call split into its arguments and its results.

use std::sync::Arc;

use super::builder::Builder;
use super::delegate::DelegateCall;
use super::flatbuffer::Table;
use super::values::positions;
use super::{Reader, Result, bail, ensure, pick, position};
use crate::method::{OperatorCall, Slot, SlotId};

mod plan {
    pub(super) const CHAINS: usize = 5;
    pub(super) const OPERATORS: usize = 6;
    pub(super) const DELEGATES: usize = 7;
}

/// The field of the table `Chain` that lists its instructions.
const INSTRUCTIONS: usize = 2;

/// One instruction of the file.
pub(super) enum Step<'a> {
    Call(OperatorCall),
    /// A call of an in-place operator, whose result is its first argument.
    /// `returned` is another name for that argument from then on.
    Update {
        call: OperatorCall,
        returned: SlotId,
    },
    Delegate(DelegateCall<'a>),
    Move {
        from: SlotId,
        to: SlotId,
    },
    /// The destination is a position among the steps.
    JumpIfFalse {
        condition: SlotId,
        destination: usize,
    },
    /// It only frees memory, or has been noted as unsupported.
    Skip,
}

impl Step<'_> {
    /// The slots that it reads, which may be lists, and those that it writes.
    pub(super) fn operands(&self) -> (&[SlotId], &[SlotId]) {
        use std::slice::from_ref;
        match self {
            Self::Call(call) | Self::Update { call, .. } => (&call.arguments, &call.results),
            Self::Delegate(call) => (&call.arguments, &call.results),
            Self::Move { from, to } => (from_ref(from), from_ref(to)),
            Self::JumpIfFalse { condition, .. } => (from_ref(condition), &[]),
            Self::Skip => (&[], &[]),
        }
    }
}

/// The steps of all chains, which run one after the other. The method has `count` values.
pub(super) fn read<'a>(
    plan: Table<'a>,
    count: usize,
    builder: &Builder<'_>,
    reader: &mut Reader<'a>,
) -> Result<Vec<Step<'a>>> {
    let name = |table: &Table<'_>| Ok((table.string(0)?.into(), table.string(1)?.into()));
    let operators: Vec<(Arc<str>, Arc<str>)> =
        plan.tables(plan::OPERATORS)?.iter().map(name).collect::<Result<_>>()?;
    let delegates = plan.tables(plan::DELEGATES)?;
    let mut steps = Vec::new();
    for chain in plan.tables(plan::CHAINS)? {
        let (first, instructions) = (steps.len(), chain.tables(INSTRUCTIONS)?);
        let mut read_step = |instruction: &Table<'a>| {
            let (kind, table) = instruction.union(0)?;
            let value = |field| position(table.number::<i32>(field)?, count, "value");
            let operands = || positions(table.numbers::<i32>(1)?, count);
            let step = match kind {
                1 => {
                    let (name, overload) = pick(&operators, table.number::<i32>(0)?, "operator")?;
                    // Each call's names are looked up, and may be copied.
                    reader.budget.spend::<u8>(name.len() + overload.len())?;
                    kernel_call(name, overload, operands()?, builder)?
                }
                2 => {
                    let delegate = pick(&delegates, table.number::<i32>(0)?, "delegate")?;
                    DelegateCall::read(*delegate, operands()?, reader)?
                        .map_or(Step::Skip, Step::Delegate)
                }
                3 => {
                    ensure!(!builder.is_list(value(0)?), "it moves a list");
                    Step::Move { from: value(0)?, to: value(1)? }
                }
                4 => {
                    let places = instructions.len() + 1;
                    let place = position(table.number::<i32>(1)?, places, "jump destination")?;
                    Step::JumpIfFalse { condition: value(0)?, destination: first + place }
                }
                5 => Step::Skip,
                _ => {
                    reader.lacks(format!("instructions of kind {kind}"));
                    Step::Skip
                }
            };
            let writes_list = step.operands().1.iter().any(|&result| builder.is_list(result));
            ensure!(!writes_list, "a result is a list");
            Ok(step)
        };
        for instruction in &instructions {
            let step: Result<Step<'a>> = read_step(instruction);
            let at = steps.len();
            steps.push(step.map_err(|damage| damage.within(format_args!("instruction {at}")))?);
        }
    }
    Ok(steps)
}

fn kernel_call(
    name: &Arc<str>,
    overload: &Arc<str>,
    mut operands: Vec<SlotId>,
    builder: &Builder<'_>,
) -> Result<Step<'static>> {
    let call = |arguments, results| OperatorCall {
        operator: name.clone(),
        overload: overload.clone(),
        arguments,
        results,
    };
    let (Some(&first), Some(&last)) = (operands.first(), operands.last()) else {
        bail!("{name} has no operands");
    };
    if &**name == "executorch_prim::et_copy_index" {
        return Ok(Step::Call(call(operands, vec![first])));
    }
    if name.ends_with('_') && !name.ends_with("__") {
        let are_tensors = builder.declared(first).and(builder.declared(last)).is_some();
        ensure!(are_tensors && operands.len() > 1, "{name} has no tensor to update");
        operands.pop();
        let call = call(operands, vec![first]);
        return Ok(Step::Update { call, returned: last });
    }
    let (argument_count, results) = split(&operands, builder)?;
    operands.truncate(argument_count);
    Ok(Step::Call(call(operands, results)))
}

/// The number of arguments, and the results.
///
/// The operands are the arguments, then the `out` arguments, and then what is returned, which
/// repeats them. Several tensors may be given as one list, or one by one, in either place. An
/// operator without an `out` form has only its one result after the arguments.
fn split(operands: &[SlotId], builder: &Builder<'_>) -> Result<(usize, Vec<SlotId>)> {
    let last = operands.len() - 1;
    let is_tensor = |&slot: &SlotId| builder.declared(slot).is_some();
    let (returned_start, returned) = if builder.is_list(operands[last]) {
        (last, builder.flatten(&operands[last..])?)
    } else {
        // The tensors at the end start after the first mention of the last one.
        let mentions_last = |&slot: &SlotId| match &builder.slots[slot] {
            Slot::List(items) => items.last() == Some(&operands[last]),
            _ => slot == operands[last],
        };
        match operands[..last].iter().rposition(mentions_last) {
            Some(at) if operands[at + 1..].iter().all(is_tensor) => {
                (at + 1, operands[at + 1..].to_vec())
            }
            _ => return Ok((last, vec![operands[last]])),
        }
    };
    let before = &operands[..returned_start];
    match before {
        _ if !returned.is_empty() && before.ends_with(&returned) => {
            Ok((before.len() - returned.len(), returned))
        }
        [arguments @ .., outs] if builder.flatten(&[*outs])? == returned => {
            Ok((arguments.len(), returned))
        }
        // An operator without an `out` form can return a list too.
        _ if returned_start == last => Ok((last, returned)),
        _ => bail!("what it returns is not its outputs"),
    }
}
