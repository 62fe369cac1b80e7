//! Layers on every kind of view, against the separate operations in `f64`.

use core_graph::{Activation, Conv, Layer, Product, Sliding};
use core_types::{DType, Queue, Result};
use fastrand::Rng;

use crate::{Conv2d, Tensor};

const ACTIVATIONS: [Activation; 8] = [
    Activation::Identity,
    Activation::Clamp { low: 0.0, high: f32::INFINITY },
    Activation::Clamp { low: f32::NAN, high: 1.0 },
    Activation::Sigmoid,
    Activation::Silu,
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Hardswish,
];

/// Numbers between -1 and 1, in a view with a random dim order, gaps and directions. Half of all
/// views have contiguous `channels`.
fn view(random: &mut Rng, shape: &[usize], channels: usize, dtype: DType) -> Result<Tensor> {
    let mut order = Vec::from_iter(0..shape.len());
    random.shuffle(&mut order);
    let is_direct = random.bool();
    order.sort_by_key(|&axis| is_direct && axis == channels);
    let whole = Vec::from_iter(order.iter().map(|&axis| shape[axis] + random.usize(..2)));
    let values = Vec::from_iter((0..whole.iter().product()).map(|_| 2.0 * random.f32() - 1.0));
    let place = |axis| order.iter().position(|&other| other == axis).unwrap() as isize;
    let mut tensor = Tensor::from_slice(&values, &whole, &Queue::cpu())?.cast(dtype)?;
    tensor = tensor.permute(&Vec::from_iter((0..shape.len()).map(place)))?;
    for (axis, &size) in shape.iter().enumerate() {
        let step = if random.u8(..4) == 0 && !(is_direct && axis == channels) { -1 } else { 1 };
        tensor = tensor.slice(axis as isize, tensor.shape()[axis] - size.., step)?;
    }
    Ok(tensor)
}

fn check(random: &mut Rng, product: Product, input: &[usize], weights: &[usize]) -> Result<()> {
    let dtype = [DType::F32, DType::F32, DType::F16, DType::BF16][random.usize(..4)];
    let activation = random.choice(ACTIVATIONS).unwrap();
    let layer = Layer { product, has_bias: random.bool(), has_residual: random.bool(), activation };
    let axis = if product == Product::Matmul { input.len() - 1 } else { 1 };
    let mut inputs = vec![view(random, input, axis, dtype)?, view(random, weights, 1, dtype)?];
    let (left, right) = (inputs[0].cast(DType::F64)?, inputs[1].cast(DType::F64)?);
    let mut sum = match product {
        Product::Matmul => left.matmul(&right)?,
        Product::Conv(Conv { sliding: Sliding { stride, padding, dilation }, groups }) => {
            let options = Conv2d::new().stride(stride).padding(padding).dilation(dilation);
            left.conv2d(&right, None, options.groups(groups))?
        }
    };
    let shape = sum.shape().to_vec();
    if layer.has_bias {
        let mut column = vec![1; shape.len() - axis];
        column[0] = shape[axis];
        inputs.push(view(random, &column[..1], 0, dtype)?);
        sum = sum.add(&inputs[2].cast(DType::F64)?.reshape(&column)?)?;
    }
    if layer.has_residual {
        inputs.push(view(random, &shape, axis, dtype)?);
        sum = sum.add(&inputs[inputs.len() - 1].cast(DType::F64)?)?;
    }
    let expected = match activation {
        Activation::Identity => sum,
        Activation::Clamp { low, high } => sum.clamp(low, high)?,
        Activation::Sigmoid => sum.sigmoid()?,
        Activation::Silu => sum.silu()?,
        Activation::Gelu => sum.gelu()?,
        Activation::GeluTanh => sum.gelu_tanh()?,
        Activation::Hardswish => sum.hardswish()?,
    };
    let result = view(random, &shape, axis, dtype)?;
    super::run(layer, &Vec::from_iter(&inputs), &result)?;

    // The result is rounded once. Before that, the errors of up to 300 terms add as a random walk to
    // about 20 epsilons of `f32`, and Winograd's method has several times that.
    let rounding = match dtype {
        DType::F16 => 0.5_f64.powi(11),
        DType::BF16 => 0.5_f64.powi(8),
        _ => 0.0,
    };
    let actual = result.cast(DType::F64)?.to_vec::<f64>()?;
    for (actual, expected) in actual.into_iter().zip(expected.to_vec::<f64>()?) {
        assert!(
            (actual - expected).abs() <= 1e-4 + rounding * expected.abs()
                || actual.is_nan() && expected.is_nan(),
            "{layer:?} of {inputs:?}: {actual}, not {expected}"
        );
    }
    Ok(())
}

fn conv(stride: [usize; 2], padding: [usize; 2], dilation: [usize; 2], groups: usize) -> Product {
    Product::Conv(Conv { sliding: Sliding { stride, padding, dilation }, groups })
}

#[test]
fn linear_layers_take_any_rank_and_view() -> Result<()> {
    let random = &mut Rng::with_seed(1);
    for rank in [1, 2, 3, 4, 5, 6].repeat(16) {
        let mut input = Vec::from_iter((1..rank).map(|_| random.usize(1..4)));
        let weights = [(); 2].map(|()| [0, 1, 7, 45, 70][random.usize(..5)]);
        input.push(weights[0]);
        check(random, Product::Matmul, &input, &weights)?;
    }
    Ok(())
}

#[test]
fn convolution_layers_take_any_geometry_and_view() -> Result<()> {
    let random = &mut Rng::with_seed(2);
    for _ in 0..300 {
        let mut pair = |least, most| [(); 2].map(|()| random.usize(least..=most));
        let sliding = Sliding { stride: pair(1, 3), padding: pair(0, 3), dilation: pair(1, 2) };
        let (image, window) = (pair(0, 6), pair(1, 4));
        let (groups, channels, outputs) =
            [(1, 3, 20), (1, 1, 1), (1, 18, 5), (2, 2, 3), (19, 1, 1), (1, 0, 2)]
                [random.usize(..6)];
        if sliding.geometry("test", image, window).is_ok() {
            let input = [2, groups * channels, image[0], image[1]];
            let weights = [groups * outputs, channels, window[0], window[1]];
            check(random, Product::Conv(Conv { sliding, groups }), &input, &weights)?;
        }
    }
    Ok(())
}

#[test]
fn layers_that_are_large_enough_for_winograd_take_any_view() -> Result<()> {
    let random = &mut Rng::with_seed(3);
    for window @ [rows, columns] in [[3, 3], [3, 1], [1, 3]].repeat(3) {
        let product = conv([1; 2], window.map(|size| size / 2), [1; 2], 1);
        check(random, product, &[1, 33, 16, 15], &[200, 33, rows, columns])?;
    }
    Ok(())
}
