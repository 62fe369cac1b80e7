//! Reductions, matmul, convolution and pooling, as the naive loops that define them, in `f64`.

use core_tensor::DType;

use super::array::{Array, indices};
use super::formulas::greatest;
use super::value::Value;

/// `fold` of the elements along `axes`, in row-major order. The axes stay, with size 1.
pub(super) fn reduce(
    array: &Array,
    axes: &[usize],
    dtype: DType,
    fold: impl Fn(&[Value]) -> Value,
) -> Array {
    let only = |is_reduced: bool| -> Vec<usize> {
        let size = |(axis, &size)| if axes.contains(&axis) == is_reduced { size } else { 1 };
        array.shape.iter().enumerate().map(size).collect()
    };
    Array::from_fn(&only(false), dtype, |kept| {
        let element = |mut index: Vec<usize>| {
            index.iter_mut().zip(kept).for_each(|(at, kept)| *at += kept);
            array.at(&index)
        };
        fold(&indices(&only(true)).map(element).collect::<Vec<_>>())
    })
}

/// `transform` of each line along `axis`. The lines that it gives all have one length.
pub(super) fn along(
    array: &Array,
    axis: usize,
    dtype: DType,
    transform: impl Fn(&[Value]) -> Vec<Value>,
) -> Array {
    let (size, step) = (array.shape[axis], array.shape[axis + 1..].iter().product::<usize>());
    let lines = Vec::from_iter((0..array.values.len() / size).map(|line| {
        let from_first = array.values[line / step * step * size + line % step..].iter();
        transform(&Vec::from_iter(from_first.step_by(step).take(size).copied()))
    }));
    let (mut shape, len) = (array.shape.clone(), lines[0].len());
    shape[axis] = len;
    let value = |at: usize| lines[at / step / len * step + at % step][at / step % len].cast(dtype);
    Array { shape, dtype, values: (0..lines.len() * len).map(value).collect() }
}

pub(super) fn softmax(array: &Array, axes: &[usize]) -> Array {
    let total = |values: &[Value]| Value::Float(values.iter().map(|x| x.float().exp()).sum());
    let totals = reduce(array, axes, DType::F64, total);
    Array::from_fn(&array.shape, array.dtype, |index| {
        Value::Float(array.at(index).float().exp() / totals.at(index).float())
    })
}

/// Both have rank 2 or more, and their other axes broadcast to `batch`.
pub(super) fn matmul(batch: &[usize], left: &Array, right: &Array) -> Array {
    let (&[.., rows, depth], &[.., columns]) = (&left.shape[..], &right.shape[..]) else {
        unreachable!("they are matrices")
    };
    Array::from_fn(&[batch, &[rows, columns]].concat(), left.dtype, |index| {
        let (mut ours, mut theirs, last) = (index.to_vec(), index.to_vec(), index.len() - 1);
        let term = |step| {
            (ours[last], theirs[last - 1]) = (step, step);
            left.at(&ours).float() * right.at(&theirs).float()
        };
        Value::Float((0..depth).map(term).sum())
    })
}

/// Each pair is for the height and the width.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub(super) size: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
    pub(super) dilation: [usize; 2],
}

impl Window {
    /// `None` if the window is larger than the padded image.
    pub(super) fn output(&self, images: &Array, channels: usize) -> Option<[usize; 4]> {
        let size = |axis: usize| {
            let padded = images.shape[2 + axis] + 2 * self.padding[axis];
            let room = padded.checked_sub((self.size[axis] - 1) * self.dilation[axis] + 1)?;
            Some(room / self.stride[axis] + 1)
        };
        Some([images.shape[0], channels, size(0)?, size(1)?])
    }

    /// The places in the window of `output` that are not padding, with their pixels.
    fn taps(
        &self,
        images: &Array,
        output: &[usize],
        channel: usize,
    ) -> impl Iterator<Item = ([usize; 2], f64)> {
        let places = (0..self.size[0]).flat_map(|y| (0..self.size[1]).map(move |x| [y, x]));
        places.filter_map(move |place| {
            let [y, x] = [0, 1].map(|axis| {
                let padded =
                    output[2 + axis] * self.stride[axis] + place[axis] * self.dilation[axis];
                padded.checked_sub(self.padding[axis]).filter(|&at| at < images.shape[2 + axis])
            });
            Some((place, images.at(&[output[0], channel, y?, x?]).float()))
        })
    }

    pub(super) fn convolve(
        &self,
        images: &Array,
        weights: &Array,
        bias: Option<&Array>,
    ) -> Option<Array> {
        let (outputs, channels) = (weights.shape[0], weights.shape[1]);
        let groups = images.shape[1] / channels;
        Some(Array::from_fn(&self.output(images, outputs)?, images.dtype, |index| {
            let mut sum = bias.map_or(0.0, |bias| bias.values[index[1]].float());
            let group = index[1] / (outputs / groups);
            for channel in 0..channels {
                for ([y, x], pixel) in self.taps(images, index, group * channels + channel) {
                    sum += pixel * weights.at(&[index[1], channel, y, x]).float();
                }
            }
            Value::Float(sum)
        }))
    }

    pub(super) fn max_pool(&self, images: &Array) -> Option<Array> {
        self.pool(images, |pixels| pixels.fold(f64::NEG_INFINITY, greatest))
    }

    pub(super) fn avg_pool(&self, images: &Array) -> Option<Array> {
        self.pool(images, |pixels| pixels.sum::<f64>() / (self.size[0] * self.size[1]) as f64)
    }

    fn pool(
        &self,
        images: &Array,
        fold: impl Fn(&mut dyn Iterator<Item = f64>) -> f64,
    ) -> Option<Array> {
        Some(Array::from_fn(&self.output(images, images.shape[1])?, images.dtype, |index| {
            Value::Float(fold(&mut self.taps(images, index, index[1]).map(|(_, pixel)| pixel)))
        }))
    }
}
