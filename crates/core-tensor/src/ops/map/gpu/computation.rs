//! The part of a map's kernel that computes, which tensors and textures share.
//!
//! Light functions with the same dtypes share a kernel, and an argument picks among them. Such a
//! branch is free beside the loads, and it spares a compilation for each function. For the same
//! reason, whether an operand of one function is a tensor or a number is also an argument.

use core_graph::expr::{Cost, StepKind};
use core_graph::{Constant, Expr, Function, Map};
use core_types::internal::{Input, Numbered, Output};
use core_types::{Buffer, DType, KernelSource, kernel_arguments};
use smallvec::{SmallVec, smallvec};

use crate::gpu::{self, Indexing, NumberArgument};

/// What a kernel computes from the values of its inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Computation {
    /// If it is one function, this is the first of those that share the kernel.
    expr: Expr,
    /// Whether each input of the expression is an operand of the kernel, and so may be a tensor.
    is_operand: SmallVec<[bool; 8]>,
}

kernel_arguments! {
    pub(crate) struct ComputationArguments<'a>(computation: &'a Computation) {
        /// Picks among the functions that share the kernel.
        function: i32,
        /// Bit `n` says that operand `n` is a number.
        number_operands: u32,
        /// Always 0; `WIDEN` in `operations.h` needs it.
        zero: i32,
        result: Output<'a>,
        /// One for each operand but the result.
        inputs: Numbered<Input<'a>> = vec![(); computation.operand_inputs().count()],
        /// One for each input of the expression.
        numbers: Numbered<NumberArgument> = computation.expr.inputs().to_vec(),
    }
}

/// The functions that share a kernel with `function`, which is one of them.
fn family(function: Function, dtype: DType) -> impl Iterator<Item = Function> {
    // A long function has a kernel of its own, since it would raise the others' use of registers.
    let signature = move |member: Function| {
        let result = member.result_dtype(dtype)?;
        (member.cost(dtype) == Cost::Light).then(|| (member.arity(), member.is_choice(), result))
    };
    let own = signature(function);
    let is_member =
        move |&other: &Function| other == function || own.is_some() && signature(other) == own;
    Function::ALL.iter().copied().filter(is_member)
}

impl Computation {
    pub(crate) fn new(map: &Map) -> Self {
        if let Some((function, dtype)) = map.expr.as_function() {
            return Self::of_function(function, dtype);
        }
        let is_operand = map.numbers.iter().map(|number| number.is_none() || map.expr.is_cast());
        Self { expr: map.expr.clone(), is_operand: is_operand.collect() }
    }

    pub(crate) fn of_function(function: Function, dtype: DType) -> Self {
        let first = family(function, dtype).next().expect("it is in its own family");
        Self { expr: Expr::function(first, dtype), is_operand: smallvec![true; first.arity()] }
    }

    pub(crate) fn expr(&self) -> &Expr {
        &self.expr
    }

    /// The inputs of the expression that are the kernel's operands 1, 2 and so on.
    pub(crate) fn operand_inputs(&self) -> impl Iterator<Item = usize> {
        (0..self.is_operand.len()).filter(|&input| self.is_operand[input])
    }

    /// The dtype of each operand. Operand 0 is the result.
    pub(crate) fn operand_dtypes(&self) -> SmallVec<[DType; 8]> {
        let inputs = self.operand_inputs().map(|input| self.expr.dtype(input));
        [self.expr.result_dtype()].into_iter().chain(inputs).collect()
    }

    /// Specialises a kernel that is built on `operations.h`. `kind` starts its name.
    pub(crate) fn source(&self, kind: &str, text: &str, indexing: Indexing) -> KernelSource {
        let (expr, dtypes) = (&self.expr, self.operand_dtypes());
        let number = |input: usize| {
            NumberArgument::text(&format!("args.map_numbers_{}", input + 1), expr.dtype(input))
        };
        let mut values = Vec::from_iter((0..expr.inputs().len()).map(number));
        let mut source = indexing.source(&format!("{kind}_{}", self.name()), text, &dtypes);
        for (operand, input) in (1..).zip(self.operand_inputs()) {
            source = source.define(format!("NUMBER_{operand}"), &values[input]);
            values[input] = format!("values_{operand}[lane]");
        }

        let each_lane =
            |expr: &Expr| format!("EACH_LANE {{ {} }}", expr.to_dialect(&values, "results[lane]"));
        let mut compute = each_lane(expr);
        if let Some((first, dtype)) = expr.as_function() {
            let case = |other| {
                format!(
                    "case {}: {} break; ",
                    other as i32,
                    each_lane(&Expr::function(other, dtype))
                )
            };
            let cases: String = family(first, dtype).skip(1).map(case).collect();
            compute = format!("switch (args.map_function) {{ {cases}default: {compute} break; }}");
        }
        let each_input: String =
            (1..dtypes.len()).map(|operand| format!("step({operand}) ")).collect();
        gpu::define_maths(source, expr.maths_dtypes().next())
            .uses_f64(expr.dtypes().any(|dtype| dtype.real() == DType::F64))
            .define("OPERANDS", dtypes.len())
            .define("EACH_INPUT(step)", each_input)
            .define("COMPUTE", compute)
    }

    /// The first few steps, for a profiler to show.
    fn name(&self) -> String {
        let names = self.expr.steps().iter().take(4).map(|step| match step.kind {
            StepKind::Apply(function, _) => function.name(),
            StepKind::Cast => "cast",
        });
        if self.expr.is_cast() { "cast".into() } else { Vec::from_iter(names).join("_") }
    }

    /// The arguments for `map`, whose computation this is. `buffers` has a buffer for each operand;
    /// the kernel does not read that of a number.
    pub(crate) fn arguments<'a>(
        &self,
        map: &Map,
        buffers: &[&'a Buffer],
    ) -> ComputationArguments<'a> {
        let is_number = self.operand_inputs().map(|input| map.numbers[input].is_some());
        let number = |(number, &dtype): (&Option<Constant>, &DType)| {
            NumberArgument(number.unwrap_or(Constant::zero(dtype)))
        };
        ComputationArguments {
            function: map.expr.as_function().map_or(0, |(function, _)| function as i32),
            number_operands: gpu::bit_mask([false].into_iter().chain(is_number)),
            zero: 0,
            result: Output(buffers[0]),
            inputs: Numbered(buffers[1..].iter().copied().map(Input).collect()),
            numbers: Numbered(map.numbers.iter().zip(self.expr.inputs()).map(number).collect()),
        }
    }
}
