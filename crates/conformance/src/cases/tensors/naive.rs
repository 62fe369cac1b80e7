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

/// Each option has a value for each spatial axis.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window<const AXES: usize = 2> {
    pub(super) size: [usize; AXES],
    pub(super) stride: [usize; AXES],
    pub(super) padding: [usize; AXES],
    pub(super) dilation: [usize; AXES],
}

impl<const AXES: usize> Window<AXES> {
    /// `None` if the window is larger than the padded image.
    pub(super) fn output(&self, images: &Array, channels: usize) -> Option<Vec<usize>> {
        let size = |axis: usize| {
            let padded = images.shape[2 + axis] + 2 * self.padding[axis];
            let room = padded.checked_sub((self.size[axis] - 1) * self.dilation[axis] + 1)?;
            Some(room / self.stride[axis] + 1)
        };
        [Some(images.shape[0]), Some(channels)].into_iter().chain((0..AXES).map(size)).collect()
    }

    /// The places in the window at `position` that are within `sizes`. Each comes as its number in
    /// the window and its number in the image, both in row-major order.
    pub(super) fn taps(
        &self,
        sizes: &[usize],
        position: &[usize],
    ) -> impl Iterator<Item = (usize, usize)> {
        (0..self.size.iter().product()).filter_map(move |tap: usize| {
            let (mut rest, mut pixel, mut inner) = (tap, 0, 1);
            for axis in (0..AXES).rev() {
                let padded = position[axis] * self.stride[axis]
                    + rest % self.size[axis] * self.dilation[axis];
                pixel += inner
                    * padded.checked_sub(self.padding[axis]).filter(|&at| at < sizes[axis])?;
                (rest, inner) = (rest / self.size[axis], inner * sizes[axis]);
            }
            Some((tap, pixel))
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
            let taps = Vec::from_iter(self.taps(&images.shape[2..], &index[2..]));
            for channel in 0..channels {
                let pixels = plane(images, index[0], group * channels + channel);
                let weights = plane(weights, index[1], channel);
                for &(tap, pixel) in &taps {
                    sum += pixels[pixel].float() * weights[tap].float();
                }
            }
            Value::Float(sum)
        }))
    }

    pub(super) fn max_pool(&self, images: &Array) -> Option<Array> {
        self.pool(images, |pixels| pixels.fold(f64::NEG_INFINITY, greatest))
    }

    pub(super) fn avg_pool(&self, images: &Array) -> Option<Array> {
        self.pool(images, |pixels| pixels.sum::<f64>() / self.size.iter().product::<usize>() as f64)
    }

    fn pool(
        &self,
        images: &Array,
        fold: impl Fn(&mut dyn Iterator<Item = f64>) -> f64,
    ) -> Option<Array> {
        Some(Array::from_fn(&self.output(images, images.shape[1])?, images.dtype, |index| {
            let (pixels, taps) =
                (plane(images, index[0], index[1]), self.taps(&images.shape[2..], &index[2..]));
            Value::Float(fold(&mut taps.map(|(_, pixel)| pixels[pixel].float())))
        }))
    }
}

/// The elements at one index of each of the first two axes.
pub(super) fn plane(array: &Array, first: usize, second: usize) -> &[Value] {
    let len: usize = array.shape[2..].iter().product();
    &array.values[(first * array.shape[1] + second) * len..][..len]
}
