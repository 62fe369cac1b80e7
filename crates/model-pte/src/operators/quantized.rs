//! Quantisation: an integer `q` stands for `(q - zero_point) * scale`.
//!
//! The steps have the order and the dtypes of PyTorch's definitions, since a value near a tie would
//! otherwise land on another integer.

use core_graph::Function::{Add, Div, Mul, Sub};
use core_tensor::{Axes, Tensor};
use core_types::{DType, Error, Result};

use super::Row;
use super::elementwise::clamped;
use super::indexing::from_start;
use super::products::of_rank;
use super::terms::{Term, binary, convert, working_dtype};
use crate::call::Call;
use crate::value::Value;

pub(super) const ROWS: &[Row] = &[
    Row::only("quantized_decomposed::add", &["default", "out"], add),
    Row::all("quantized_decomposed::choose_qparams", choose_for_tensor),
    Row::all("quantized_decomposed::choose_qparams_per_token_asymmetric", choose_for_tokens),
    Row::all("quantized_decomposed::dequantize_per_channel", |call| {
        Scaling::per_channel(call)?.dequantize(call.tensor(0, "input")?).map(Into::into)
    }),
    Row::all("quantized_decomposed::dequantize_per_tensor", |call| {
        let input = convert(call.tensor(0, "input")?, call.declared()?.dtype)?;
        Scaling::per_tensor(call, 1)?.dequantize(&input).map(Into::into)
    }),
    Row::all("quantized_decomposed::dequantize_per_token", |call| {
        Scaling::per_token(call)?.dequantize(call.tensor(0, "input")?).map(Into::into)
    }),
    Row::all("quantized_decomposed::embedding_2bit", |call| embedding(call, 2)),
    Row::all("quantized_decomposed::embedding_4bit", |call| embedding(call, 4)),
    Row::all("quantized_decomposed::embedding_byte", |call| embedding(call, 8)),
    Row::all("quantized_decomposed::mixed_linear", |call| {
        call.tensor(0, "input")?.matmul(&mixed_weights(call)?.transpose(0, 1)?).map(Into::into)
    }),
    Row::all("quantized_decomposed::mixed_mm", |call| {
        call.tensor(0, "input")?.matmul(&mixed_weights(call)?).map(Into::into)
    }),
    Row::all("quantized_decomposed::quantize_per_channel", |call| {
        saturate(call, &Scaling::per_channel(call)?.quantize(call.tensor(0, "input")?)?, 4)
    }),
    Row::all("quantized_decomposed::quantize_per_tensor", |call| {
        saturate(call, &Scaling::per_tensor(call, 1)?.quantize(call.tensor(0, "input")?)?, 3)
    }),
    Row::all("quantized_decomposed::quantize_per_token", |call| {
        // This one alone adds the zero point before it rounds.
        let scaling = Scaling::per_token(call)?;
        let steps = scaling.shift(scaling.divide(call.tensor(0, "input")?)?)?;
        saturate(call, &steps.round()?, 3)
    }),
];

/// Scales and zero points that broadcast to the tensor that they describe.
struct Scaling {
    scale: Term,
    zero_point: Option<Term>,
}

impl Scaling {
    /// From the arguments at `first` and after it, with each tensor rearranged by `arrange`.
    fn new(
        call: &Call<'_>,
        first: usize,
        arrange: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Self> {
        let arranged = |term| match term {
            Term::Tensor(tensor) => arrange(&tensor).map(Term::Tensor),
            number => Ok(number),
        };
        let zero_point = call.get::<Option<Term>>(first + 1, "zero_point")?;
        Ok(Self {
            scale: arranged(call.get(first, "scale")?)?,
            zero_point: zero_point.map(arranged).transpose()?,
        })
    }

    fn per_tensor(call: &Call<'_>, first: usize) -> Result<Self> {
        Self::new(call, first, |values| values.reshape(&[]))
    }

    fn per_channel(call: &Call<'_>) -> Result<Self> {
        let input = call.tensor(0, "input")?;
        let axis = input.layout().axis("axis", call.get(3, "axis")?)?;
        let mut shape = vec![1; input.shape().len()];
        shape[axis] = input.shape()[axis];
        Self::new(call, 1, |values| values.reshape(&shape))
    }

    fn per_token(call: &Call<'_>) -> Result<Self> {
        let mut shape = call.tensor(0, "input")?.shape().to_vec();
        if let Some(last) = shape.last_mut() {
            *last = 1;
        }
        Self::new(call, 1, |values| values.reshape(&shape))
    }

    fn divide(&self, values: &Tensor) -> Result<Tensor> {
        match &self.scale {
            Term::Number(scale) => binary(Mul, values, scale.to_f64().recip()),
            Term::Tensor(scale) => binary(Mul, values, binary(Div, 1.0, scale)?),
        }
    }

    fn shift(&self, steps: Tensor) -> Result<Tensor> {
        match &self.zero_point {
            Some(zero_point) => binary(Add, steps, zero_point.clone()),
            None => Ok(steps),
        }
    }

    /// The integers are still floats, and have no bounds yet.
    fn quantize(&self, values: &Tensor) -> Result<Tensor> {
        self.shift(self.divide(&convert(values, working_dtype(values.dtype()))?)?.round()?)
    }

    fn dequantize(&self, integers: &Tensor) -> Result<Tensor> {
        let steps = match &self.zero_point {
            // The difference of two bytes needs more than a byte.
            Some(zero_point) if integers.dtype().is_integer() && integers.dtype().size() < 4 => {
                binary(Sub, integers.cast(DType::I32)?, zero_point.clone())?
            }
            Some(zero_point) => binary(Sub, integers, zero_point.clone())?,
            None => integers.clone(),
        };
        binary(Mul, steps, self.scale.clone())
    }
}

/// Clamps to the bounds in the arguments at `first` and after it, and casts to the result's dtype.
fn saturate(call: &Call<'_>, steps: &Tensor, first: usize) -> Result<Value> {
    let (low, high) = (call.get(first, "quant_min")?, call.get(first + 1, "quant_max")?);
    clamped(steps, Some(low), Some(high))?.cast(call.declared()?.dtype).map(Into::into)
}

fn add(call: &Call<'_>) -> Result<Value> {
    let real = |position, name| {
        let integers = convert(call.tensor(position, name)?, DType::F32)?;
        Scaling::per_tensor(call, position + 1)?.dequantize(&integers)
    };
    let sum = real(0, "a")?.add(real(5, "b")?)?;
    saturate(call, &Scaling::per_tensor(call, 10)?.quantize(&sum)?, 12)
}

/// The least and the greatest of the elements and 0, and the scale that spans them in `steps`.
fn span(input: &Tensor, axes: Axes, steps: f64, least_scale: f64) -> Result<[Tensor; 3]> {
    let (low, high) = (input.min(axes.clone())?.minimum(0)?, input.max(axes)?.maximum(0)?);
    let scale = high.sub(&low)?.div(steps)?.maximum(least_scale)?;
    Ok([low, high, scale])
}

fn choose_for_tensor(call: &Call<'_>) -> Result<Value> {
    let (least, most) = (call.get::<f64>(1, "quant_min")?, call.get::<f64>(2, "quant_max")?);
    let [low, _, scale] =
        span(call.tensor(0, "input")?, (..).into(), most - least, call.get(3, "eps")?)?;
    let zero_point = binary(Sub, least, low.div(&scale)?.round()?)?.clamp(least, most)?;
    [scale, zero_point].iter().map(|value| value.reshape(&[1])).collect()
}

fn choose_for_tokens(call: &Call<'_>) -> Result<Value> {
    let (least, most, last_axis) = (-128.0, 127.0, Axes::from(-1).keep_dims());
    let [low, high, scale] =
        span(call.tensor(0, "input")?, last_axis, most - least, f32::EPSILON.into())?;
    let (low, high) = (low.div(&scale)?, high.div(&scale)?);
    let starts_at_low = low.add(least)?.add(high.add(most)?)?.gt(0)?;
    let zero_point =
        starts_at_low.where_cond(binary(Sub, least, low)?, binary(Sub, most, high)?)?;
    Ok(Value::from_iter([scale, zero_point.clamp(least, most)?.round()?]))
}

/// Repeats a value for each row, or for each group of a row's columns, to the shape of the matrix.
/// The last group may be shorter than the others.
fn spread(values: &Tensor, matrix: &Tensor) -> Result<Tensor> {
    let (rows, columns) = (matrix.shape()[0], matrix.shape()[1]);
    match *values.shape() {
        [given] | [given, 1] if given == rows => values.reshape(&[rows, 1]),
        [given, groups] if given == rows && (1..=columns).contains(&groups) => {
            let width = columns.div_ceil(groups);
            let repeated = values.unsqueeze(2)?.expand(&[rows, groups, width])?;
            repeated.reshape(&[rows, groups * width])?.slice(1, ..columns, 1)
        }
        _ => {
            let (ours, theirs) = (values.shape(), matrix.shape());
            let reason = format!("shape {ours:?} does not fit weights of shape {theirs:?}");
            Err(Error::invalid("weight_scales", reason))
        }
    }
}

fn mixed_weights(call: &Call<'_>) -> Result<Tensor> {
    let weights = of_rank::<2>(call, 1, "weight")?;
    let real = Scaling::new(call, 2, |values| spread(values, weights))?.dequantize(weights)?;
    convert(&real, call.tensor(0, "input")?.dtype())
}

/// Only the chosen rows are unpacked, so the table stays small.
fn embedding(call: &Call<'_>, bits: u8) -> Result<Value> {
    let indices = from_start(call, 5, "indices")?;
    let chosen = indices.reshape(&[indices.layout().element_count()])?;
    let rows = unpack(&of_rank::<2>(call, 0, "weight")?.index_select(0, &chosen)?, bits)?;
    let scaling = Scaling::new(call, 1, |values| spread(&values.index_select(0, &chosen)?, &rows))?;
    let shape = [indices.shape(), &rows.shape()[1..]].concat();
    scaling.dequantize(&rows)?.reshape(&shape).map(Into::into)
}

/// The signed fields of a matrix of bytes. Fields of 4 bits start at a byte's high end, and those
/// of 2 at its low end.
fn unpack(bytes: &Tensor, bits: u8) -> Result<Tensor> {
    let places: &[i32] = match bits {
        2 => &[1, 4, 16, 64],
        4 => &[16, 1],
        _ => return Ok(bytes.clone()),
    };
    let shape = [bytes.shape()[0], bytes.shape()[1] * places.len()];
    let places = Tensor::from_slice(places, &[places.len()], bytes.queue())?;
    let unsigned = convert(bytes, DType::U8)?.cast(DType::I32)?.unsqueeze(2)?;
    unsigned.div(places)?.and((1 << bits) - 1)?.sub(1 << (bits - 1))?.reshape(&shape)
}
