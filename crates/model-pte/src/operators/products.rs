//! Products of matrices, and distances between their rows.

use core_graph::shape::check_rank;
use core_graph::{Function, Op, TensorType, check_same_dtype};
use core_tensor::Tensor;
use core_types::{DType, Error, Result};

use super::Row;
use super::creation::check_size;
use super::terms::{Literal, binary, convert, in_floats, working_dtype};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("aten::_cdist_forward", |call| {
        let (left, right) = (call.tensor(0, "x1")?, call.tensor(1, "x2")?);
        distances(left, right, call.get(2, "p")?).map(Into::into)
    }),
    Row::all("aten::_pdist_forward", distances_within),
    Row::all("aten::addmm", add_product),
    Row::all("aten::bmm", |call| {
        matmul(of_rank::<3>(call, 0, "input")?, of_rank::<3>(call, 1, "mat2")?).map(Into::into)
    }),
    Row::all("aten::linear", linear),
    Row::all("aten::matmul", |call| {
        matmul(call.tensor(0, "input")?, call.tensor(1, "other")?).map(Into::into)
    }),
    Row::all("aten::mm", |call| {
        matmul(of_rank::<2>(call, 0, "input")?, of_rank::<2>(call, 1, "mat2")?).map(Into::into)
    }),
];

pub(super) fn of_rank<'a, const RANK: usize>(
    call: &Call<'a>,
    position: usize,
    name: &'static str,
) -> Result<&'a Tensor> {
    let tensor = call.tensor(position, name)?;
    check_rank::<RANK>(name, "tensor", tensor.shape()).map(|_| tensor)
}

/// The shape of a product, whatever its dtype.
fn product_shape(left: &Tensor, right: &Tensor) -> Result<Vec<usize>> {
    check_same_dtype("matmul", left.dtype(), right.dtype())?;
    let types = [left, right].map(|side| TensorType { shape: side.shape(), dtype: DType::F32 });
    let (shape, _) = Op::Matmul.infer(&types)?;
    check_size(&shape, left.dtype()).map(|()| shape.to_vec())
}

/// `Tensor::matmul`, also for integers and complex numbers.
fn matmul(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    if left.dtype().is_float() {
        return left.matmul(right);
    }
    let shape = product_shape(left, right)?;
    let rows = if left.shape().len() == 1 { left.unsqueeze(0)? } else { left.clone() };
    let columns = if right.shape().len() == 1 { right.unsqueeze(1)? } else { right.clone() };
    let sums = pair_up(&rows, &columns, Function::Add, |a, b| a.mul(b)?.sum(-1))?;
    convert(&sums, left.dtype())?.reshape(&shape)
}

/// Reduces each row of `left` with each column of `right`, as a product does. `reduce` gets a
/// stretch of their common axis as the last axis, and `combine` joins the stretches' results.
fn pair_up(
    left: &Tensor,
    right: &Tensor,
    combine: Function,
    reduce: impl Fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    /// A stretch has about this many pairs, so that they never all need memory at once.
    const PAIRS: usize = 1 << 20;
    /// This bounds the length of the recording.
    const MOST_STRETCHES: usize = 1024;

    let results: usize = product_shape(left, right)?.iter().product();
    let (rows, columns) = (left.unsqueeze(-2)?, right.transpose(-1, -2)?.unsqueeze(-3)?);
    let depth = rows.shape()[rows.shape().len() - 1];
    let length = (PAIRS / results.max(1)).max(depth.div_ceil(MOST_STRETCHES)).max(1);
    let stretch = |start: usize| {
        let range = start..depth.min(start + length);
        reduce(&rows.slice(-1, range.clone(), 1)?, &columns.slice(-1, range, 1)?)
    };
    (length..depth)
        .step_by(length)
        .try_fold(stretch(0)?, |so_far, start| binary(combine, so_far, stretch(start)?))
}

fn add_bias(product: &Tensor, bias: &Tensor) -> Result<Tensor> {
    bias.expand(product.shape())?;
    product.add(convert(bias, product.dtype())?)
}

fn linear(call: &Call<'_>) -> Result<Value> {
    let weights = call.tensor(1, "weight")?.transpose(0, -1)?;
    let product = matmul(call.tensor(0, "input")?, &weights)?;
    match call.get(2, "bias")? {
        Some(bias) => add_bias(&product, bias).map(Into::into),
        None => Ok(product.into()),
    }
}

fn add_product(call: &Call<'_>) -> Result<Value> {
    let bias = call.tensor(0, "input")?;
    let (left, right) = (of_rank::<2>(call, 1, "mat1")?, of_rank::<2>(call, 2, "mat2")?);
    let beta = call.get_or(3, "beta", Literal::Int(1))?;
    let alpha = call.get_or(4, "alpha", Literal::Int(1))?;
    if alpha.to_f64() == 1.0 && beta.to_f64() == 1.0 {
        return add_bias(&matmul(left, right)?, bias).map(Into::into);
    }
    let dtype = working_dtype(left.dtype());
    let product = matmul(&convert(left, dtype)?, &convert(right, dtype)?)?;
    let mut sum = product.mul(alpha.to_number(dtype))?;
    // With a beta of 0, a NaN in the bias does not reach the result.
    if beta.to_f64() != 0.0 {
        sum = add_bias(&sum, &convert(bias, dtype)?.mul(beta.to_number(dtype))?)?;
    }
    convert(&sum, left.dtype()).map(Into::into)
}

/// The distance in the `p`-norm from each row of `left` to each of `right`.
fn distances(left: &Tensor, right: &Tensor, p: f64) -> Result<Tensor> {
    if p.is_nan() || p < 0.0 {
        return Err(Error::invalid("p", format!("it must not be negative, and is {p}")));
    }
    in_floats(left, |left| {
        let right = convert(right, left.dtype())?.transpose(-1, -2)?;
        let combine = if p.is_infinite() { Function::Maximum } else { Function::Add };
        let totals = pair_up(left, &right, combine, |a, b| {
            let gaps = a.sub(b)?.abs()?;
            match p {
                0.0 => gaps.sign()?.sum(-1),
                1.0 => gaps.sum(-1),
                2.0 => gaps.mul(&gaps)?.sum(-1),
                f64::INFINITY if !gaps.layout().is_empty() => gaps.max(-1),
                _ => gaps.pow(p)?.sum(-1),
            }
        })?;
        match p {
            0.0 | 1.0 | f64::INFINITY => Ok(totals),
            2.0 => totals.sqrt(),
            _ => totals.pow(p.recip()),
        }
    })
}

/// The distance from each row to each later one.
fn distances_within(call: &Call<'_>) -> Result<Value> {
    let input = of_rank::<2>(call, 0, "input")?;
    let all = distances(input, input, call.get_or(1, "p", 2.0)?)?;
    if all.layout().is_empty() {
        return all.reshape(&[0]).map(Into::into);
    }
    let rows = (0..all.shape()[0]).map(|row| all.select(0, row)?.slice(0, row + 1.., 1));
    Tensor::concat(&rows.collect::<Result<Vec<_>>>()?, 0).map(Into::into)
}
