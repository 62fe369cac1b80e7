//! Generates the index arithmetic from a line's number to its offset in each tensor. Sizes and
//! strides are arguments, so that one kernel serves any batch.

use std::cell::RefCell;

use super::symbols::{Text, emit};
use crate::execution::Bindings;
use crate::planner::Pass;

/// An entry of the kernel's argument `numbers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Number {
    Fixed(isize),
    /// The offset of one of a side's callback tensors, which is known only at each execution.
    Offset {
        side: usize,
        tensor: usize,
    },
    Stride {
        side: usize,
        tensor: usize,
        axis: usize,
    },
}

impl Number {
    pub(super) fn value(self, bindings: &Bindings) -> isize {
        match self {
            Self::Fixed(value) => value,
            Self::Offset { side, tensor } => bindings.data[side][tensor].layout().offset() as isize,
            Self::Stride { side, tensor, axis } => bindings.data[side][tensor].strides()[axis],
        }
    }
}

/// A linear function of an element's indices, such as its offset in a tensor.
pub(super) struct Linear {
    /// The variable that holds its value at position 0 of the line.
    name: String,
    per_position: String,
    definition: String,
}

impl Linear {
    pub(super) fn at(&self, position: &str) -> String {
        format!("({} + {position} * {})", self.name, self.per_position)
    }
}

pub(super) struct Addressing<'a> {
    pass: &'a Pass,
    pub(super) numbers: RefCell<Vec<Number>>,
    lines: String,
    sizes: Vec<String>,
}

impl<'a> Addressing<'a> {
    pub(super) fn new(pass: &'a Pass) -> Self {
        let mut this =
            Self { pass, numbers: RefCell::default(), lines: String::new(), sizes: Vec::new() };
        this.lines = this.argument(Number::Fixed(pass.lines() as isize));
        // Division by a constant is much cheaper than by an argument. The outermost loop needs no
        // division at all.
        let inner = pass.loops.iter().rev().skip(1).rev();
        this.sizes = (inner.map(|each| match each.axis == pass.axis {
            true => format!("idx({})", each.size),
            false => this.argument(Number::Fixed(each.size as isize)),
        }))
        .collect();
        this
    }

    pub(super) fn argument(&self, number: Number) -> String {
        let mut numbers = self.numbers.borrow_mut();
        numbers.push(number);
        format!("args.numbers[{}]", numbers.len() - 1)
    }

    /// `offset` plus the index times the strides.
    pub(super) fn linear(
        &self,
        name: String,
        offset: Number,
        stride: impl Fn(usize) -> Number,
    ) -> Linear {
        let factor = |number| match number {
            Number::Fixed(plain @ (0 | 1)) => plain.to_string(),
            _ => self.argument(number),
        };
        let others =
            self.pass.loops.iter().enumerate().filter(|(_, each)| each.axis != self.pass.axis);
        let terms = others
            .map(|(number, each)| format!(" + iteration{number} * {}", factor(stride(each.axis))));
        let definition = format!("idx {name} = {}{};", factor(offset), terms.collect::<String>());
        Linear { name, per_position: factor(stride(self.pass.axis)), definition }
    }

    /// Emits the variables that locate `line` of the work group: `is_line`, which is false beyond
    /// the last line; `start`, the line's first position on `side`; and each of `linears`.
    pub(super) fn locate<'b>(
        &self,
        text: &Text,
        side: usize,
        linears: impl Iterator<Item = &'b Linear>,
    ) {
        emit!(text, "idx rest = first_line + line;\nbool is_line = rest < {};", self.lines);
        // A line beyond the last is not stored, and loads nothing.
        emit!(text, "if (!is_line) rest = 0;\nidx start = 0;");
        for (number, each) in self.pass.loops.iter().enumerate() {
            emit!(text, "idx iteration{number} = rest;");
            if let Some(size) = self.sizes.get(number) {
                emit!(text, "rest /= {size};\niteration{number} -= rest * {size};");
            }
            if each.axis == self.pass.axis {
                emit!(text, "start += iteration{number} * {};", index(each.steps[side]));
            }
        }
        linears.for_each(|linear| text.line(&linear.definition));
    }
}

/// A constant of type `idx`.
pub(super) fn index(value: usize) -> String {
    if value > i32::MAX as usize { format!("idx({value}L)") } else { format!("idx({value})") }
}
