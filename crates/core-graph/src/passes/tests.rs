//! Which nodes the passes join or remove. The conformance cases check the values on every device.

use core_types::{DType, Layout};

use super::{drop_unused, fuse_maps};
use crate::{Action, Expr, Function, Map, Node, Op, Program, Storage, View};

fn optimise(program: Program) -> Program {
    fuse_maps(drop_unused(program))
}

#[derive(Default)]
struct Builder(Program);

impl Builder {
    fn buffer(&mut self, storage: Storage, shape: &[usize]) -> View {
        self.0.buffers.push(storage);
        let layout = Layout::contiguous(shape).unwrap();
        let bytes = 0..4 * layout.element_count();
        View { buffer: self.0.buffers.len() - 1, bytes, dtype: DType::F32, layout }
    }

    fn external(&mut self) -> View {
        self.buffer(Storage::External, &[4, 4])
    }

    fn apply_into(&mut self, function: Function, inputs: &[&View], output: &View) {
        let map = Map::of_tensors(function.name(), Expr::function(function, DType::F32));
        self.push(Action::Op(Op::Map(map)), inputs, output);
    }

    /// Into a new intermediate of the first input's shape.
    fn apply(&mut self, function: Function, inputs: &[&View]) -> View {
        let bytes = 4 * inputs[0].layout.element_count();
        let output = self.buffer(Storage::Intermediate { bytes }, inputs[0].layout.shape());
        self.apply_into(function, inputs, &output);
        output
    }

    fn push(&mut self, action: Action, inputs: &[&View], output: &View) {
        let inputs = inputs.iter().copied().cloned().collect();
        self.0.nodes.push(Node { action, inputs, outputs: vec![output.clone()] });
    }

    /// For each node of the optimised program, how many steps and tensors it has.
    fn optimised(self) -> Vec<(usize, usize)> {
        let size = |node: &Node| match &node.action {
            Action::Op(Op::Map(map)) => (map.expr.steps().len(), node.inputs.len()),
            _ => (0, node.inputs.len()),
        };
        optimise(self.0).nodes.iter().map(size).collect()
    }
}

fn transposed(view: &View) -> View {
    View { layout: view.layout.permute(&[1, 0]).unwrap(), ..view.clone() }
}

#[test]
fn a_diamond_is_one_map_that_computes_the_shared_value_once() {
    let mut program = Builder::default();
    let (x, y) = (program.external(), program.external());
    let shared = program.apply(Function::Exp, &[&x]);
    let [left, right] = [Function::Neg, Function::Tanh].map(|f| program.apply(f, &[&shared]));
    let product = program.apply(Function::Mul, &[&left, &right]);
    program.apply_into(Function::Add, &[&product, &x], &y);
    assert_eq!(program.optimised(), [(5, 1)]);
}

#[test]
fn a_chain_in_place_is_one_map() {
    let mut program = Builder::default();
    let x = program.external();
    (0..5).for_each(|_| program.apply_into(Function::Neg, &[&x], &x));
    assert_eq!(program.optimised(), [(5, 1)]);
}

#[test]
fn a_permutation_or_a_reshape_between_two_maps_moves_to_the_inputs() {
    let mut program = Builder::default();
    let (x, row) = (program.external(), program.buffer(Storage::External, &[4]));
    let y = program.buffer(Storage::External, &[2, 2, 4]);
    let sum = transposed(&program.apply(Function::Add, &[&x, &row]));
    let split = View { layout: sum.layout.reshape(&[2, 2, 4]).unwrap().unwrap(), ..sum };
    program.apply_into(Function::Neg, &[&split], &y);
    let [Node { inputs, .. }] = &optimise(program.0).nodes[..] else { panic!("it is not fused") };
    assert_eq!([inputs[0].layout.strides(), inputs[1].layout.strides()], [[2, 1, 4], [2, 1, 0]]);
}

#[test]
fn a_result_that_anything_else_can_see_is_stored() {
    let mut program = Builder::default();
    let (x, y, z) = (program.external(), program.external(), program.external());
    program.apply_into(Function::Exp, &[&x], &y);
    let twice_read = program.apply(Function::Neg, &[&y]);
    program.apply_into(Function::Abs, &[&twice_read], &z);
    program.push(Action::Custom(0), &[&twice_read], &x);
    assert_eq!(program.optimised(), [(1, 1), (1, 1), (1, 1), (0, 1)]);
}

#[test]
fn a_map_does_not_move_past_a_write_to_its_input() {
    let mut program = Builder::default();
    let (x, y) = (program.external(), program.external());
    let before = program.apply(Function::Exp, &[&x]);
    program.push(Action::Custom(0), &[], &x);
    program.apply_into(Function::Neg, &[&before], &y);
    assert_eq!(program.optimised(), [(1, 1), (0, 0), (1, 1)]);
}

#[test]
fn a_fused_map_never_reads_what_it_writes_elsewhere() {
    let mut program = Builder::default();
    let x = program.external();
    let turned = program.apply(Function::Exp, &[&transposed(&x)]);
    program.apply_into(Function::Neg, &[&turned], &x);
    assert_eq!(program.optimised(), [(1, 1), (1, 1)]);
}

#[test]
fn a_broadcast_result_and_aliased_memory_are_left_alone() {
    let mut program = Builder::default();
    let (y, aliased) = (program.external(), program.buffer(Storage::Aliased, &[4, 4]));
    let row = program.buffer(Storage::External, &[4]);
    let [small, unknown] = [&row, &aliased].map(|input| program.apply(Function::Exp, &[input]));
    program.apply_into(Function::Add, &[&small, &unknown], &y);
    assert_eq!(program.optimised(), [(1, 1), (1, 1), (1, 2)]);
}

#[test]
fn a_long_chain_is_cut_into_maps_that_fit_a_kernel() {
    let mut program = Builder::default();
    let total = program.external();
    for _ in 0..13 {
        let term = program.external();
        program.apply_into(Function::Add, &[&total, &term], &total);
    }
    (0..26).for_each(|_| program.apply_into(Function::Neg, &[&total], &total));
    assert_eq!(program.optimised(), [(1, 2), (6, 7), (32, 7)]);
}

#[test]
fn what_nothing_reads_is_removed_and_does_not_prevent_fusion() {
    let mut program = Builder::default();
    let (x, y) = (program.external(), program.external());
    let shared = program.apply(Function::Exp, &[&x]);
    let unused = program.apply(Function::Tanh, &[&shared]);
    program.apply(Function::Abs, &[&unused]);
    program.apply_into(Function::Neg, &[&shared], &y);
    assert_eq!(program.optimised(), [(2, 1)]);
}

#[test]
fn a_fill_is_not_taken_for_other_elements_of_the_same_span() {
    let mut program = Builder::default();
    let (x, y) =
        (program.buffer(Storage::External, &[3, 3]), program.buffer(Storage::External, &[3, 2]));
    let whole = program.apply(Function::Neg, &[&x]);
    let [rows, columns] = [0, 1]
        .map(|axis| View { layout: whole.layout.slice(axis, .., 2).unwrap(), ..whole.clone() });
    let numbers = [Some(crate::Constant::zero(DType::F32))][..].into();
    let fill = Map { name: "fill", expr: Expr::cast(DType::F32, DType::F32), numbers };
    program.push(Action::Op(Op::Map(fill)), &[], &rows);
    program.apply_into(Function::Abs, &[&columns], &y);
    assert_eq!(program.optimised(), [(1, 1), (0, 0), (1, 1)]);
}

#[test]
fn a_kernel_gets_only_a_few_remainders_of_floats() {
    let mut program = Builder::default();
    let (x, divisor) = (program.external(), program.external());
    (0..5).for_each(|_| program.apply_into(Function::Rem, &[&x, &divisor], &x));
    assert_eq!(program.optimised(), [(1, 2), (2, 2), (2, 2)]);
}
