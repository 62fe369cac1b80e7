//! An expression as a list of loops over registers, each of which holds a block of elements.

use core_graph::expr::{StepKind, ValueId};
use core_graph::{Constant, Function, Map};
use core_types::DType;
use smallvec::SmallVec;

use super::loops::{Loop, broadcast_loop, function_loop, loop_dtype};
use crate::cpu::convert::{Converter, converter};
use crate::number::cast_constant;

/// Where an instruction finds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    /// The block of one of the map's tensors, in its own dtype.
    Tensor(u8),
    /// One of [`Bytecode::numbers`].
    Number(u8),
    /// The result of an earlier instruction.
    Result(u8),
}

#[derive(Clone, Copy)]
pub(super) enum Kernel {
    Function(Loop),
    /// From elements of this size.
    Convert(Converter, u8),
}

#[derive(Clone, Copy)]
pub(super) struct Instruction {
    pub(super) kernel: Kernel,
    /// The last is repeated if the kernel has fewer than three.
    pub(super) operands: [Slot; 3],
    /// The size of an element of the result.
    pub(super) result_size: u8,
    /// The register for the result, which holds none of the operands. The last instruction has none.
    pub(super) register: u8,
}

pub(super) struct Bytecode {
    /// At least one. The last gives the map's result, in its own dtype.
    pub(super) instructions: SmallVec<[Instruction; 4]>,
    /// Each with whether its slot has one element. Otherwise the slot has many copies of it.
    pub(super) numbers: SmallVec<[(Constant, bool); 2]>,
    /// For each tensor, whether its slot has only the first element of each row.
    pub(super) has_one_per_row: [bool; Map::MAX_TENSORS],
    pub(super) registers: usize,
    /// The size of the largest element in any slot.
    pub(super) widest_element: usize,
}

/// Where a value of the expression is in one dtype. An `f16` value may have a second form, in `f32`.
struct Form {
    value: ValueId,
    dtype: DType,
    slot: Slot,
}

struct Compiler<'a> {
    map: &'a Map,
    is_constant_in_rows: &'a dyn Fn(usize) -> bool,
    /// The first form of each value is in the value's own dtype.
    forms: SmallVec<[Form; 8]>,
    code: Bytecode,
}

impl Bytecode {
    /// `is_constant_in_rows` says of a tensor whether each row of a block has just one of its elements.
    pub(super) fn compile(map: &Map, is_constant_in_rows: &dyn Fn(usize) -> bool) -> Self {
        let expr = &map.expr;
        let widest_element = expr.dtypes().map(DType::size).max().unwrap_or(1);
        let (instructions, numbers, has_one_per_row) = Default::default();
        let code = Self { instructions, numbers, has_one_per_row, registers: 0, widest_element };
        let forms = (map.tensor_inputs().zip(0..))
            .map(|(value, tensor)| Form {
                value,
                dtype: expr.dtype(value),
                slot: Slot::Tensor(tensor),
            })
            .collect();
        let mut compiler = Compiler { map, is_constant_in_rows, forms, code };

        for (value, step) in (expr.inputs().len()..).zip(expr.steps()) {
            let slot = match step.kind {
                StepKind::Cast => compiler.cast(step.operands[0], step.dtype),
                StepKind::Apply(function, dtype) => {
                    let (kernel, operands) = compiler.call(function, dtype, &step.operands);
                    let kernel = Kernel::Function(kernel);
                    let computed = loop_dtype(function, step.dtype);
                    match compiler.emit(kernel, operands, computed) {
                        slot if computed == step.dtype => slot,
                        slot => compiler.convert(slot, computed, step.dtype),
                    }
                }
            };
            compiler.forms.push(Form { value, dtype: step.dtype, slot });
        }
        if expr.steps().is_empty() {
            compiler.cast(0, expr.result_dtype());
        }
        compiler.code.assign_registers();
        compiler.code
    }

    /// Gives each result the lowest register that is free, so that a chain takes turns on two and
    /// stays in the first cache.
    fn assign_registers(&mut self) {
        let mut last_uses = SmallVec::<[usize; 4]>::from_elem(0, self.instructions.len());
        for (position, instruction) in self.instructions.iter().enumerate() {
            for operand in instruction.operands {
                if let Slot::Result(earlier) = operand {
                    last_uses[usize::from(earlier)] = position;
                }
            }
        }
        let mut busy_until = SmallVec::<[usize; 4]>::new();
        for position in 0..self.instructions.len() - 1 {
            let free = busy_until.iter().position(|&last_use| last_use < position);
            let register = free.unwrap_or_else(|| {
                busy_until.push(0);
                busy_until.len() - 1
            });
            busy_until[register] = last_uses[position];
            self.instructions[position].register = narrow(register);
        }
        self.registers = busy_until.len();
    }
}

impl Compiler<'_> {
    /// The loop for a step, and the slots of its operands.
    fn call(
        &mut self,
        function: Function,
        dtype: DType,
        operands: &[ValueId],
    ) -> (Loop, [Slot; 3]) {
        let broadcast = operands.iter().enumerate().rev().find_map(|(position, &operand)| {
            let kernel = broadcast_loop(function, dtype, position)?;
            Some((position, kernel, self.one_per_row(operand)?))
        });
        let mut slots = [Slot::Tensor(0); 3];
        for (position, &operand) in operands.iter().enumerate() {
            slots[position..].fill(match broadcast {
                Some((constant, _, slot)) if constant == position => slot,
                _ => self.slot(operand, loop_dtype(function, self.map.expr.dtype(operand))),
            });
        }
        (broadcast.map_or_else(|| function_loop(function, dtype), |(_, kernel, _)| kernel), slots)
    }

    /// A slot with one `f32` of `value` for each row, if that is all there is to it.
    fn one_per_row(&mut self, value: ValueId) -> Option<Slot> {
        let expr = &self.map.expr;
        if let Some(number) = *self.map.numbers.get(value)? {
            self.code.widest_element = self.code.widest_element.max(DType::F32.size());
            self.code.numbers.push((cast_constant(number, DType::F32), true));
            return Some(Slot::Number(narrow(self.code.numbers.len() - 1)));
        }
        let tensor = self.map.tensor_inputs().position(|input| input == value)?;
        // Any other use of the tensor would need its whole block.
        let uses =
            expr.steps().iter().flat_map(|step| &step.operands).filter(|&&used| used == value);
        let is_suited = expr.dtype(value) == DType::F32
            && (self.is_constant_in_rows)(tensor)
            && uses.count() == 1;
        self.code.has_one_per_row[tensor] = is_suited;
        is_suited.then_some(Slot::Tensor(narrow(tensor)))
    }

    /// The slot that has `value` as `dtype`, which is its own dtype or its compute dtype.
    fn slot(&mut self, value: ValueId, dtype: DType) -> Slot {
        let known = self.forms.iter().find(|form| (form.value, form.dtype) == (value, dtype));
        if let Some(form) = known {
            return form.slot;
        }
        let slot = match self.map.numbers.get(value) {
            Some(&Some(number)) => {
                self.code.widest_element = self.code.widest_element.max(dtype.size());
                self.code.numbers.push((cast_constant(number, dtype), false));
                Slot::Number(narrow(self.code.numbers.len() - 1))
            }
            _ => self.cast(value, dtype),
        };
        self.forms.push(Form { value, dtype, slot });
        slot
    }

    fn cast(&mut self, value: ValueId, to: DType) -> Slot {
        let from = self.map.expr.dtype(value);
        let slot = self.slot(value, from);
        self.convert(slot, from, to)
    }

    fn convert(&mut self, slot: Slot, from: DType, to: DType) -> Slot {
        self.emit(Kernel::Convert(converter(from, to), narrow(from.size())), [slot; 3], to)
    }

    fn emit(&mut self, kernel: Kernel, operands: [Slot; 3], dtype: DType) -> Slot {
        let (code, result_size) = (&mut self.code, narrow(dtype.size()));
        code.widest_element = code.widest_element.max(dtype.size());
        code.instructions.push(Instruction { kernel, operands, result_size, register: 0 });
        Slot::Result(narrow(code.instructions.len() - 1))
    }
}

fn narrow(number: usize) -> u8 {
    number.try_into().expect("fusion keeps an expression far shorter")
}
