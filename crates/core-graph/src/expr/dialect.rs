//! Printing an expression in the kernel dialect.

use std::sync::atomic::{AtomicU8, Ordering};

use core_types::DType;

use super::symbol::Tracer;
use super::{Expr, Function, StepKind};
use crate::compute_dtype;

/// How much code a function is on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// A few instructions.
    #[default]
    Light,
    /// A long sequence, such as an integer division.
    Heavy,
    /// It calls the elementary functions of `maths.h`.
    Maths,
}

/// The dialect's type for computing with `dtype`.
pub fn dialect_type(dtype: DType) -> &'static str {
    match compute_dtype(dtype) {
        DType::ComplexF32 => "ComplexF32",
        DType::ComplexF64 => "ComplexF64",
        real => real.name(),
    }
}

impl Function {
    /// How much code it is for operands of `dtype`, which it accepts.
    pub fn cost(self, dtype: DType) -> Cost {
        // Every launch asks, and tracing allocates. Atomics need no lock, which a fork could leave held.
        const UNKNOWN: u8 = u8::MAX;
        static KNOWN: [[AtomicU8; DType::ALL.len()]; Function::ALL.len()] =
            [const { [const { AtomicU8::new(UNKNOWN) }; _] }; _];
        let known = &KNOWN[self as usize][dtype as usize];
        if known.load(Ordering::Relaxed) == UNKNOWN {
            let tracer = Tracer::default();
            self.print(&tracer, dtype, &vec![""; self.arity()]);
            known.store(tracer.cost() as u8, Ordering::Relaxed);
        }
        [Cost::Light, Cost::Heavy, Cost::Maths][usize::from(known.load(Ordering::Relaxed))]
    }

    fn print(self, tracer: &Tracer, dtype: DType, operands: &[&str]) -> String {
        let symbol = |(dtype, &text): (DType, &&str)| {
            let dtype = if dtype == DType::Bool { dtype } else { compute_dtype(dtype) };
            tracer.symbol(dtype, text.into())
        };
        let symbols = self.operand_dtypes(dtype).into_iter().zip(operands).map(symbol);
        self.trace(&Vec::from_iter(symbols)).to_string()
    }
}

impl Expr {
    /// The float type, `f32` or `f64`, of each step that calls an elementary function. One kernel
    /// has those functions for only one type.
    pub fn maths_dtypes(&self) -> impl Iterator<Item = DType> {
        self.steps().iter().filter_map(|step| match step.kind {
            StepKind::Apply(function, dtype) if function.cost(dtype) == Cost::Maths => {
                Some(compute_dtype(dtype).real())
            }
            _ => None,
        })
    }

    /// Statements that compute the expression from `inputs`, and assign it to `result`. All are in
    /// their [`dialect_type`]. Storing the result is what rounds it to its own dtype.
    pub fn to_dialect(&self, inputs: &[String], result: &str) -> String {
        let (tracer, mut names, mut statements) =
            (Tracer::default(), inputs.to_vec(), String::new());
        for step in self.steps() {
            let (dtype, name) = (step.dtype, format!("value_{}", names.len()));
            let operands = Vec::from_iter(step.operands.iter().map(|&operand| &*names[operand]));
            let mut value = match step.kind {
                StepKind::Apply(function, dtype) => function.print(&tracer, dtype, &operands),
                StepKind::Cast => print_cast(operands[0], self.dtype(step.operands[0]), dtype),
            };
            let is_narrow = dtype != compute_dtype(dtype) && dtype != DType::Bool;
            if is_narrow && names.len() != self.result() {
                value = format!("decode_{dtype}(encode_{dtype}({value}))");
            }
            let qualifier = if dtype.is_float() { "ROUNDED " } else { "" };
            statements += &format!("{qualifier}{} {name} = {value}; ", dialect_type(dtype));
            names.push(name);
        }
        format!("{statements}{result} = {};", names[self.result()])
    }
}

/// A conversion by the rules of Rust's `as`.
fn print_cast(value: &str, from: DType, to: DType) -> String {
    let (source, target) = (dialect_type(from), dialect_type(to));
    if to.is_complex() {
        let part = dialect_type(to.real());
        return format!("make_complex({part}({value}.re), {part}({value}.im))");
    }
    let (lowest, highest) = match to {
        // NaN is true, which an ordered comparison with `!=` would miss.
        DType::Bool => return format!("({value} == {source}(0) ? 0 : 1)"),
        DType::I64 if !from.is_float() => return format!("WIDEN({value})"),
        _ if !from.is_float() || to.is_float() => return format!("{target}({value})"),
        DType::U8 => ("0", "255"),
        DType::I8 => ("-128", "127"),
        DType::U16 => ("0", "65535"),
        DType::I16 => ("-32768", "32767"),
        DType::I32 => ("-2147483647 - 1", "2147483647"),
        _ => ("-9223372036854775807L - 1L", "9223372036854775807L"),
    };
    format!(
        "(isnan({value}) ? {target}(0) : {value} <= {source}({lowest}) ? {target}({lowest}) \
         : {value} >= {source}({highest}) ? {target}({highest}) : {target}({value}))"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intermediate_is_rounded_to_its_dtype_and_the_result_is_left_to_the_store() {
        let mut expr = Expr::new([DType::F16; 2]);
        let sum = expr.push_function(Function::Add, &[0, 1]);
        expr.push_function(Function::Sigmoid, &[sum]);
        assert_eq!(
            expr.to_dialect(&["a".into(), "b".into()], "c"),
            "ROUNDED f32 value_2 = decode_f16(encode_f16((a + b))); \
             ROUNDED f32 value_3 = ((1e0f) / ((1e0f) + exp_of((-value_2)))); c = value_3;"
        );
    }

    #[test]
    fn the_cost_of_a_function_depends_on_its_dtype() {
        let cost = |function: Function| [DType::U8, DType::F16].map(|dtype| function.cost(dtype));
        assert_eq!(cost(Function::Clamp), [Cost::Light, Cost::Light]);
        assert_eq!(cost(Function::Div), [Cost::Heavy, Cost::Light]);
        assert_eq!(cost(Function::Pow), [Cost::Heavy, Cost::Maths]);
        assert_eq!(Function::Abs.cost(DType::ComplexF32), Cost::Maths);
    }
}
