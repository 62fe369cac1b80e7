//! Convolution and pooling with every instruction set, against naive loops in `f64`.

use core_graph::Sliding;
use core_types::set_num_threads;
use fastrand::Rng;

use super::*;
use crate::activation::tests::{SMOOTH, exact};

/// What lies between and around the pixels. No kernel may read or change it.
const GAP: f32 = f32::NAN;

/// Images of `[batch, height, width, channels]`, with gaps.
#[derive(Clone)]
struct Array {
    elements: Vec<f32>,
    shape: [usize; 4],
    strides: [usize; 3],
}

impl Array {
    fn new(random: &mut Rng, shape: [usize; 4]) -> Self {
        let pixel = shape[3] + random.usize(..2) * 5;
        let row = pixel * shape[2] + random.usize(..2) * 3;
        let strides = [row * shape[1] + 1, row, pixel];
        let mut array = Self { elements: vec![GAP; strides[0] * shape[0] + 16], shape, strides };
        for index in indices(shape) {
            let at = array.position(index);
            array.elements[at] = 2.0 * random.f32() - 1.0;
        }
        array
    }

    fn position(&self, index: [usize; 4]) -> usize {
        (0..3).map(|axis| index[axis] * self.strides[axis]).sum::<usize>() + index[3]
    }

    fn get(&self, index: [usize; 4]) -> f64 {
        self.elements[self.position(index)].into()
    }

    /// The input of an output pixel at one tap, unless that is padding.
    fn tap(&self, geometry: &Geometry, index: [usize; 4], tap: [usize; 2]) -> Option<f64> {
        let [y, x] = source(geometry, [index[1], index[2]], tap)?;
        Some(self.get([index[0], y, x, index[3]]))
    }

    fn images(&mut self) -> Images {
        Images { first: self.elements.as_mut_ptr(), strides: self.strides.map(|it| it as isize) }
    }

    fn bits(&self) -> &[u32] {
        bytemuck::cast_slice(&self.elements)
    }

    /// Checks each element against its expected value and allowed error, and that the gaps are intact.
    fn expect(mut self, expected: &[(f64, f64)], context: &str) {
        for (index, &(expected, allowed)) in indices(self.shape).zip(expected) {
            let (actual, at) = (self.get(index), self.position(index));
            let is_same = actual == expected || actual.is_nan() && expected.is_nan();
            let is_near = is_same || (actual - expected).abs() <= allowed;
            assert!(is_near, "{context} at {index:?}: {actual}, not {expected}");
            self.elements[at] = GAP;
        }
        assert!(self.bits().iter().all(|&bits| bits == GAP.to_bits()), "{context} wrote a gap");
    }
}

/// The input pixel under one tap of an output pixel, unless that is padding.
fn source(geometry: &Geometry, pixel: [usize; 2], tap: [usize; 2]) -> Option<[usize; 2]> {
    let at = [0, 1].map(|axis| {
        let from = pixel[axis] as isize * geometry.stride[axis] - geometry.padding[axis];
        (from + tap[axis] as isize * geometry.dilation[axis]) as usize
    });
    (0..2).all(|axis| at[axis] < geometry.image[axis] as usize).then_some(at)
}

fn indices(shape: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    let [_, b, c, d] = shape;
    (0..shape.iter().product()).map(move |at| [at / d / c / b, at / d / c % b, at / d % c, at % d])
}

fn random_geometry(random: &mut Rng) -> Geometry {
    loop {
        let mut pair = |least, most| [(); 2].map(|()| random.usize(least..=most));
        let sliding = Sliding { stride: pair(1, 3), padding: pair(0, 2), dilation: pair(1, 2) };
        if let Ok(geometry) = sliding.geometry("test", pair(1, 14), pair(1, 5)) {
            return geometry;
        }
    }
}

fn plain_geometry(image: [usize; 2], window: [usize; 2], padding: [usize; 2]) -> Geometry {
    Sliding { stride: [1; 2], padding, dilation: [1; 2] }.geometry("test", image, window).unwrap()
}

fn arrays(random: &mut Rng, geometry: &Geometry, [channels, outputs]: [usize; 2]) -> [Array; 3] {
    let (batch, [height, width], [rows, columns]) =
        (random.usize(1..3), geometry.image.map(|it| it as usize), geometry.output);
    let result = [batch, rows, columns, outputs];
    [[batch, height, width, channels], result, result].map(|shape| Array::new(random, shape))
}

/// Weights in one of the dim orders that are packed in different ways, and their strides.
fn random_weights(random: &mut Rng, shape: [usize; 4]) -> (Vec<f32>, [usize; 4]) {
    let (mut strides, mut len) = ([0; 4], 1);
    for axis in [[3, 2, 1, 0], [1, 3, 2, 0], [0, 1, 3, 2], [2, 3, 0, 1]][random.usize(..4)] {
        strides[axis] = len;
        len *= shape[axis];
    }
    (Vec::from_iter((0..len).map(|_| 2.0 * random.f32() - 1.0)), strides)
}

/// Checks a convolution with a random epilogue, on one thread and on three.
fn check(random: &mut Rng, filter: Filter, geometry: Geometry) {
    let Filter { groups, outputs, channels, window: [rows, columns], .. } = filter;
    let [mut input, blank, mut residual] =
        arrays(random, &geometry, [groups * channels, groups * outputs]);
    let (weights, strides) = random_weights(random, [groups * outputs, channels, rows, columns]);
    let weight =
        |index: [usize; 4]| weights[(0..4).map(|axis| index[axis] * strides[axis]).sum::<usize>()];
    let bias = Array::new(random, [1, 1, 1, groups * outputs]);
    let others = [Activation::Identity, Activation::Clamp { low: -0.5, high: 2.0 }];
    let epilogue = Epilogue {
        bias: random.bool().then_some(bias.elements.as_ptr()),
        residual: random.bool().then_some(residual.images()),
        activation: random.choice([&SMOOTH[..], &others, &others].concat()).unwrap(),
    };
    // Each addition rounds a sum of about sqrt(terms) / 3 by up to half an epsilon, and these errors
    // add as a random walk, to about terms / 15 epsilons. Blocks make that grow more slowly.
    let terms = (channels * rows * columns) as f64;
    let growth = if matches!(filter.method, Method::Winograd { .. }) { 8.0 } else { 1.0 };
    let allowed =
        growth * (8.0 + (terms * terms.min(512.0)).sqrt() / 2.0) * f64::from(f32::EPSILON);
    let expected = Vec::from_iter(indices(blank.shape).map(|index @ [image, y, x, output]| {
        let products = indices([1, channels, rows, columns]).map(|[_, channel, row, column]| {
            let from = [image, y, x, output / outputs * channels + channel];
            let value = input.tap(&geometry, from, [row, column]).unwrap_or(0.0);
            value * f64::from(weight([output, channel, row, column]))
        });
        let sum = products.sum::<f64>()
            + epilogue.bias.map_or(0.0, |_| bias.get([0, 0, 0, output]))
            + epilogue.residual.map_or(0.0, |_| residual.get(index));
        (exact(epilogue.activation, sum), allowed)
    }));
    for vectors in Vectors::available() {
        let mut packed = vec![GAP; filter.packed_len(vectors)];
        filter.pack(vectors, &weights, (0, strides.map(|stride| stride as isize)), &mut packed);
        let [alone, shared] = [1, 3].map(|threads| {
            set_num_threads(threads);
            let (mut result, batch) = (blank.clone(), blank.shape[0]);
            let sweep = Sweep { batch, geometry, input: input.images(), result: result.images() };
            // SAFETY: each operand is an array of its own, with the right shape.
            unsafe { convolve(vectors, &sweep, (filter, &packed), &epilogue) }.unwrap();
            result
        });
        let context = format!("{vectors:?}, {filter:?}, {geometry:?}, {epilogue:?}");
        assert!(alone.bits() == shared.bits(), "{context} depends on the threads");
        alone.expect(&expected, &context);
    }
}

#[test]
fn direct_convolutions_of_any_geometry_match_naive_loops() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..150 {
        let (geometry, groups) = (random_geometry(random), [1, 1, 3][random.usize(..3)]);
        let outputs = [1, 3, 16, 29, 45, 64, 70][random.usize(..7)];
        let ([rows, columns], channels) = (geometry.window, [1, 3, 8, 23][random.usize(..4)]);
        check(random, Filter::new(groups, [groups * outputs, channels, rows, columns]), geometry);
    }
}

#[test]
fn long_sums_and_many_rows_are_taken_in_blocks() {
    let random = &mut Rng::with_seed(2);
    for (image, side, channels, outputs) in [
        ([1, 1], 1, 20_000, 70),
        ([1, 13], 1, 1100, 230),
        ([3, 3], 3, 600, 33),
        ([7, 7], 3, 130, 80),
        ([30, 31], 1, 16, 96),
    ] {
        let geometry = plain_geometry(image, [side; 2], [side / 2; 2]);
        check(random, Filter::new(1, [outputs, channels, side, side]), geometry);
    }
}

#[test]
fn depthwise_convolutions_match_naive_loops() {
    let random = &mut Rng::with_seed(3);
    let mut geometries = Vec::from_iter((0..80).map(|_| random_geometry(random)));
    geometries.extend([3, 5, 7].map(|side| plain_geometry([20, 23], [side; 2], [side / 2; 2])));
    for geometry in geometries {
        let ([rows, columns], groups) = (geometry.window, random.usize(2..150));
        let filter = Filter::new(groups, [groups, 1, rows, columns]);
        assert_eq!(filter.method, Method::Depthwise);
        check(random, filter, geometry);
    }
}

#[test]
fn winograd_convolutions_match_naive_loops() {
    let random = &mut Rng::with_seed(4);
    for round in 0..48 {
        let tile = [[4, 4], [2, 2], [4, 1], [1, 4]][round % 4];
        let (window, most) = (tile.map(|it| if it == 1 { 1 } else { 3 }), 12 + round / 40 * 24);
        let mut pair = |least, most| [(); 2].map(|()| random.usize(least..=most));
        let geometry = plain_geometry(pair(3, most), window, pair(0, 2));
        let shape = [random.usize(1..90), random.usize(1..50), window[0], window[1]];
        let filter = Filter { method: Method::Winograd { tile }, ..Filter::new(1, shape) };
        check(random, filter, geometry);
    }
}

#[test]
fn winograd_is_chosen_where_it_saves_time_and_costs_little_memory() {
    let method = |side: usize, channels: usize| {
        let geometry = plain_geometry([side; 2], [3; 2], [1; 2]);
        Filter::new(1, [channels, channels, 3, 3]).or_winograd(1, &geometry).method
    };
    assert_eq!(method(56, 64), Method::Winograd { tile: [4, 4] });
    assert_eq!(method(14, 256), Method::Winograd { tile: [2, 2] });
    assert_eq!([method(3, 512), method(224, 3)], [Method::Direct; 2]);
}

#[test]
fn planar_windows_match_naive_loops() {
    let random = &mut Rng::with_seed(6);
    let mut geometries = Vec::from_iter((0..150).map(|_| random_geometry(random)));
    geometries.extend([[300, 70], [2, 2500]].map(|it| plain_geometry(it, [3; 2], [1; 2])));
    for (round, geometry) in geometries.into_iter().filter(Planar::suits).enumerate() {
        let ([height, width], [rows, columns]) =
            (geometry.image.map(|it| it as usize), geometry.window);
        let (multiplier, taps) = (random.usize(1..3), rows * columns);
        let mut input = Array::new(random, [2, 3, height, width]);
        let blank = Array::new(random, [2, 3 * multiplier, geometry.output[0], geometry.output[1]]);
        let weights = Vec::from_iter((0..6 * taps + 6).map(|_| random.f32() - 0.5));
        let (weights, bias) = weights.split_at(6 * taps);
        let fold = [
            PlanarFold::Convolution { weights, bias: Some(bias) },
            PlanarFold::Pool(PoolKind::Max),
            PlanarFold::Pool(PoolKind::Average),
        ][round % 3];
        let expected = Vec::from_iter(indices(blank.shape).map(|[image, output, y, x]| {
            let values = (0..taps).filter_map(|tap| {
                let [y, x] = source(&geometry, [y, x], [tap / columns, tap % columns])?;
                Some((input.get([image, output / multiplier, y, x]), weights[output * taps + tap]))
            });
            let value = match round % 3 {
                0 => values.fold(bias[output].into(), |sum, (a, b)| sum + a * f64::from(b)),
                1 => values.fold(f64::NEG_INFINITY, |most, (value, _)| most.max(value)),
                _ => values.map(|(value, _)| value).sum::<f64>() / taps as f64,
            };
            (value, 8.0 * f64::from(f32::EPSILON))
        }));
        for vectors in Vectors::available() {
            let (mut result, channels) = (blank.clone(), [3, 3 * multiplier]);
            let (from, to) = (input.images(), result.images());
            let planar = Planar { batch: 2, channels, geometry, input: from, result: to };
            // SAFETY: each operand is an array of its own, with the right shape.
            unsafe { planar.run(vectors, fold) }.unwrap();
            result.expect(&expected, &format!("{vectors:?}, round {round}, {geometry:?}"));
        }
    }
}

#[test]
fn pooling_matches_naive_loops_and_keeps_special_values() {
    let random = &mut Rng::with_seed(5);
    for kind in [PoolKind::Max, PoolKind::Average].repeat(40) {
        let (geometry, channels) = (random_geometry(random), random.usize(1..100));
        let [mut input, blank, _] = arrays(random, &geometry, [channels; 2]);
        for special in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].repeat(9) {
            let at = input.position(input.shape.map(|size| random.usize(..size)));
            input.elements[at] = special;
        }
        let [rows, columns] = geometry.window;
        let expected = Vec::from_iter(indices(blank.shape).map(|index| {
            let taps = indices([1, 1, rows, columns]);
            let taps = taps.filter_map(|[.., y, x]| input.tap(&geometry, index, [y, x]));
            let greater = |a: f64, b: f64| if b > a || b.is_nan() { b } else { a };
            match kind {
                PoolKind::Max => (taps.fold(f64::NEG_INFINITY, greater), 0.0),
                PoolKind::Average => {
                    (taps.sum::<f64>() / (rows * columns) as f64, 4.0 * f64::from(f32::EPSILON))
                }
            }
        }));
        for vectors in Vectors::available() {
            let (mut result, batch) = (blank.clone(), blank.shape[0]);
            let sweep = Sweep { batch, geometry, input: input.images(), result: result.images() };
            // SAFETY: each operand is an array of its own, with the right shape.
            unsafe { pool(vectors, &sweep, channels, kind) }.unwrap();
            result.expect(&expected, &format!("{vectors:?}, {kind:?}, {geometry:?}"));
        }
    }
}
