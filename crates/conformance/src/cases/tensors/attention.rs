//! Scaled dot-product attention.

use anyhow::{Context, Result};
use core_tensor::{Attention, DType, Graph, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, FLOATS, Tolerance, computable, indices, thinned};
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("attention":
    random_views_with_each_kind_of_mask,
    contiguous_heads_of_odd_sizes,
    very_many_keys,
    scores_that_are_far_apart,
    hidden_rows_are_zero_and_nan_stays,
    a_graph_replays_it,
    empty_axes,
    bad_operands,
);

/// The values are below 2, and a weight's error is that of a score, which is a sum of some dozens of
/// terms and is of magnitude up to a few.
const TOLERANCE: Tolerance = Tolerance { relative: 16.0, absolute: 32.0 };

struct Problem {
    batch: Vec<usize>,
    operands: [Array; 3],
    mask: Option<Array>,
    scale: Option<f64>,
    is_causal: bool,
}

impl Problem {
    /// The sizes are L, S, D and E. The keys and the values are often shared by several heads.
    fn new(random: &mut Rng, batch: &[usize], sizes: [usize; 4], dtype: DType) -> Self {
        let ([queries, keys, depth, columns], shared) = (sizes, thinned(random, batch));
        let operands =
            [(batch, [queries, depth]), (&shared, [keys, depth]), (&shared, [keys, columns])]
                .map(|(batch, size)| Array::noise(random, &[batch, &size].concat(), dtype));
        Self { batch: batch.into(), operands, mask: None, scale: None, is_causal: false }
    }

    /// Chooses a kind of mask by `variant`, and the other options at random.
    fn varied(self, random: &mut Rng, variant: usize) -> Self {
        let [queries, keys, ..] = self.sizes();
        let shape = thinned(random, &[&self.batch[..], &[queries, keys]].concat());
        let mask = match variant % 3 {
            0 => None,
            1 => Some(Array::small(random, &shape, DType::Bool)),
            _ => Some(Array::from_fn(&shape, self.operands[0].dtype, |_| {
                Value::Float(if random.u8(..5) == 0 { f64::NEG_INFINITY } else { random.f64() })
            })),
        };
        Self { mask, scale: random.bool().then_some(-0.11), is_causal: random.u8(..3) == 0, ..self }
    }

    fn sizes(&self) -> [usize; 4] {
        let [[queries, depth], _, [keys, columns]] = self
            .operands
            .each_ref()
            .map(|array| *array.shape.last_chunk().expect("it has matrices"));
        [queries, keys, depth, columns]
    }

    fn expected(&self) -> Array {
        let [queries, keys, depth, columns] = self.sizes();
        let (scale, dtype) =
            (self.scale.unwrap_or((depth as f64).powf(-0.5)), self.operands[0].dtype);
        let mut values = Vec::new();
        for head in indices(&self.batch) {
            let rows = |array: &Array, rows: usize, len: usize| -> Vec<Vec<f64>> {
                let at = |row, column| array.at(&[&head[..], &[row, column]].concat()).float();
                (0..rows).map(|row| (0..len).map(|column| at(row, column)).collect()).collect()
            };
            let [query, key, value] = &self.operands;
            let (key, value) = (rows(key, keys, depth), rows(value, keys, columns));
            let mask = self.mask.as_ref().map(|mask| (mask.dtype, rows(mask, queries, keys)));
            for (row, query) in rows(query, queries, depth).iter().enumerate() {
                let score = |at: usize| {
                    let score = scale * query.iter().zip(&key[at]).map(|(a, b)| a * b).sum::<f64>();
                    match &mask {
                        _ if self.is_causal && at > row => f64::NEG_INFINITY,
                        Some((DType::Bool, mask)) => score + mask[row][at].ln(),
                        Some((_, mask)) => score + mask[row][at],
                        None => score,
                    }
                };
                let weights = softmax_or_zeros((0..keys).map(score).collect());
                values.extend((0..columns).map(|column| {
                    let terms =
                        weights.iter().zip(&value).map(|(weight, row)| weight * row[column]);
                    Value::Float(terms.sum()).cast(dtype)
                }));
            }
        }
        Array { shape: [&self.batch[..], &[queries, columns]].concat(), dtype, values }
    }

    fn options(&self) -> Attention {
        let options = self.scale.map_or(Attention::new(), |scale| Attention::new().scale(scale));
        if self.is_causal { options.causal() } else { options }
    }

    fn check(&self, random: &mut Rng, queue: &Queue, is_scattered: bool) -> Result<()> {
        let mut upload = |array: &Array| {
            if is_scattered { array.scatter(random, queue) } else { array.upload(queue) }
        };
        let mask = self.mask.as_ref().map(&mut upload).transpose()?;
        let [query, key, value] = self.operands.each_ref().map(upload);
        let (query, key, value, mask, options) =
            (query?, key?, value?, mask.as_ref(), self.options());
        let outcome = self.expected().expect_of(
            (random, queue),
            TOLERANCE,
            || query.attention(&key, &value, mask, options),
            |destination| query.attention_into(&key, &value, mask, options, destination),
        );
        outcome
            .with_context(|| format!("{options:?} of {query:?}, {key:?}, {value:?} and {mask:?}"))
    }
}

fn softmax_or_zeros(scores: Vec<f64>) -> Vec<f64> {
    if scores.iter().all(|&score| score == f64::NEG_INFINITY) {
        return vec![0.0; scores.len()];
    }
    let greatest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = scores.iter().map(|score| (score - greatest).exp()).sum();
    scores.iter().map(|score| (score - greatest).exp() / total).collect()
}

fn random_views_with_each_kind_of_mask(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    for (variant, dtype) in computable(fixture.device(), &FLOATS).repeat(4).into_iter().enumerate()
    {
        let batch = Vec::from_iter((0..random.usize(..4)).map(|_| random.usize(1..3)));
        let sizes = [80, 80, 24, 24].map(|most| random.usize(1..most));
        let problem =
            Problem::new(random, &batch, sizes, dtype).varied(random, variant + variant / 3);
        problem.check(random, &fixture.queue, true)?;
    }
    Ok(())
}

/// Few queries, as in decoding; several tiles along each axis; and axes of size 1.
fn contiguous_heads_of_odd_sizes(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(2);
    let sizes =
        [[1, 150, 64, 64], [3, 37, 21, 83], [131, 135, 17, 5], [5, 20, 70, 131], [18, 1, 1, 1]];
    for (variant, sizes) in sizes.repeat(3).into_iter().enumerate() {
        let problem = Problem::new(random, &[2], sizes, DType::F32).varied(random, variant);
        problem.check(random, &fixture.queue, false)?;
    }
    Ok(())
}

/// A driver that ends long loops early would lose the last keys. On a small GPU the lengths lie on
/// both sides of the most that one work group may take.
fn very_many_keys(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(6);
    [52_000, 53_000].into_iter().try_for_each(|keys| {
        Problem::new(random, &[], [5, keys, 1, 1], DType::F32).check(random, &fixture.queue, false)
    })
}

/// The greatest score rises or falls by hundreds from one tile of keys to the next. The operands are
/// quarters, so the scores are exact.
fn scores_that_are_far_apart(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(3);
    for queries in [2, 20] {
        let operands = [[queries, 4], [200, 4], [200, 4]]
            .map(|shape| Array::small(random, &shape, DType::F32));
        let slope = |at: &[usize]| Value::Float((at[1] / 9) as f64 * [50.0, -50.0][at[0] % 2]);
        let mask = Some(Array::from_fn(&[queries, 200], DType::F32, slope));
        let problem = Problem { batch: vec![], operands, mask, scale: Some(1.0), is_causal: false };
        problem.check(random, &fixture.queue, false)?;
    }
    Ok(())
}

/// The first query sees no key, the second has a NaN, and the others see only the last key.
fn hidden_rows_are_zero_and_nan_stays(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(4);
    for dtype in computable(fixture.device(), &[DType::F32, DType::F64]) {
        for queries in [3, 9] {
            let mut problem = Problem::new(random, &[], [queries, 140, 4, 4], dtype);
            problem.operands[0].values[5] = Value::Float(f64::NAN);
            let is_seen = |at: &[usize]| Value::Integer((at[0] > 0 && at[1] == 139).into());
            problem.mask = Some(Array::from_fn(&[queries, 140], DType::Bool, is_seen));
            problem.check(random, &fixture.queue, false)?;
        }
    }
    Ok(())
}

/// One query takes the path of matmuls on a GPU, whose scratch the graph must place.
fn a_graph_replays_it(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(5), &fixture.queue);
    for queries in [2, 9] {
        let problem = Problem {
            is_causal: true,
            ..Problem::new(random, &[2], [queries, 11, 4, 4], DType::F32)
        };
        let [query, key, value] = problem.operands.each_ref().map(|array| array.upload(queue));
        let (query, key, value) = (query?, key?, value?);
        let example = Tensor::zeros(query.shape(), DType::F32, queue)?;
        let mut graph = Graph::record(&[example], |inputs| {
            Ok(vec![inputs[0].attention(&key, &value, None, problem.options())?])
        })?;
        problem.expected().expect(&graph.run(&[query])?[0], TOLERANCE)?;
    }
    Ok(())
}

fn empty_axes(fixture: &Fixture) -> Result<()> {
    let ones = |shape: [usize; 2]| Tensor::full(&shape, 1, DType::F32, &fixture.queue);
    let attend = |query, key, value| {
        ones(query)?.attention(&ones(key)?, &ones(value)?, None, Attention::new())?.to_vec::<f32>()
    };
    expect_equal(&attend([0, 2], [4, 2], [4, 3])?, &[])?;
    expect_equal(&attend([5, 2], [0, 2], [0, 3])?, &[0.0; 15])?;
    expect_equal(&attend([5, 0], [4, 0], [4, 3])?, &[1.0; 15])
}

fn bad_operands(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, &fixture.queue);
    let (query, options) = (zeros(&[2, 5, 4], DType::F32)?, Attention::new());
    let attend = |key: &[usize], value: &[usize]| {
        query.attention(&zeros(key, DType::F32)?, &zeros(value, DType::F32)?, None, options)
    };
    expect_error(attend(&[4], &[1, 4]), "the key must have rank 2 or more")?;
    expect_error(attend(&[2, 7, 3], &[2, 7, 4]), "axis 2 is 4 and 3")?;
    expect_error(attend(&[2, 7, 4], &[2, 6, 4]), "axis 1 is 7 and 6")?;
    expect_error(attend(&[3, 7, 4], &[3, 7, 4]), "do not broadcast")?;
    let masked =
        |shape, dtype| query.attention(&query, &query, Some(&zeros(shape, dtype)?), options);
    expect_error(masked(&[5, 4], DType::Bool), "does not broadcast to [2, 5, 5]")?;
    expect_error(masked(&[5, 5], DType::U8), "the mask must be bool or f32")?;
    expect_error(query.attention_into(&query, &query, None, options, &query), "overlaps")
}
