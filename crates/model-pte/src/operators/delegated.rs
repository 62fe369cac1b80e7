//! The Vulkan delegate's operators that are no short sequence of ATen's.

use core_tensor::Tensor;
use core_types::{DType, Error, Result};

use super::Row;
use super::creation::progression;
use super::products::of_rank;
use super::terms::{Literal, convert, in_floats};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::all("et_vk::apply_rotary_emb", |call| rotate_queries_and_keys(call, None, turn_pairs)),
    Row::all("et_vk::apply_rotary_emb_hf", |call| {
        rotate_queries_and_keys(call, Some(call.get(4, "start_pos")?), turn_halves)
    }),
    Row::all("et_vk::apply_rotary_emb_interleaved", rotate_interleaved),
    Row::all("et_vk::grid_priors", cell_centres),
];

/// Each is (batch, position, head, feature). The tables of cosines and sines have a row for each
/// position, from `start` on if that is given.
fn rotate_queries_and_keys(
    call: &Call<'_>,
    start: Option<usize>,
    turn: fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Value> {
    let rotate = |(position, name)| {
        in_floats(of_rank::<4>(call, position, name)?, |input| {
            let table = |position, name| {
                let rows = convert(of_rank::<2>(call, position, name)?, input.dtype())?;
                match start {
                    Some(start) => rows.slice(0, start..start + input.shape()[1], 1)?.unsqueeze(1),
                    None => rows.unsqueeze(1),
                }
            };
            turn(input, &table(2, "freqs_cos")?, &table(3, "freqs_sin")?)
        })
    };
    [(0, "xq"), (1, "xk")].into_iter().map(rotate).collect()
}

fn rotate_interleaved(call: &Call<'_>) -> Result<Value> {
    let turned = in_floats(of_rank::<3>(call, 0, "x")?, |input| {
        let table = convert(call.tensor(1, "freqs_cis")?, input.dtype())?;
        let table = table.reshape(&input.shape()[1..])?;
        turn_pairs(input, &table.slice(-1, .., 2)?, &table.slice(-1, 1.., 2)?)
    });
    turned.map(Into::into)
}

/// Each two neighbouring features are a point in the plane.
fn turn_pairs(input: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let (x, y) = (input.slice(-1, .., 2)?, input.slice(-1, 1.., 2)?);
    let turned = [x.mul(cos)?.sub(y.mul(sin)?)?, x.mul(sin)?.add(y.mul(cos)?)?];
    Tensor::stack(&turned, -1)?.reshape(input.shape())
}

/// Of the features that the tables cover, the first half are the x of points, and the second their y.
fn turn_halves(input: &Tensor, cos: &Tensor, sin: &Tensor) -> Result<Tensor> {
    let width = cos.shape()[2];
    let (x, y) = (input.slice(-1, ..width / 2, 1)?, input.slice(-1, width / 2..width, 1)?);
    let quarter_turn = Tensor::concat(&[y.neg()?, x], -1)?;
    let turned = input.slice(-1, ..width, 1)?.mul(cos)?.add(quarter_turn.mul(sin)?)?;
    Tensor::concat(&[turned, input.slice(-1, width.., 1)?], -1)
}

/// The x and the y in the image of each cell of a feature map, row by row.
fn cell_centres(call: &Call<'_>) -> Result<Value> {
    let &[.., height, width] = call.tensor(0, "input")?.shape() else {
        return Err(Error::invalid("input", "it needs at least two axes"));
    };
    let (stride, offset) = (call.get::<f64>(1, "stride")?, call.get::<f64>(2, "offset")?);
    let (first, step) = (Literal::Float(offset * stride), Literal::Float(stride));
    let along = |count| progression(first, step, count, DType::F32, call.queue);
    let (x, y) = (along(width)?, along(height)?.unsqueeze(1)?);
    let both = [x.expand(&[height, width])?, y.expand(&[height, width])?];
    Tensor::stack(&both, -1)?.reshape(&[height * width, 2]).map(Into::into)
}
