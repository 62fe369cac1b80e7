//! Layer, RMS and group normalisation.

pub(super) mod composed;

use core_graph::{Norm, NormKind, Op, Shape};
use core_types::{Error, Result};
use smallvec::SmallVec;

use crate::destination::resolve;
use crate::ops::rows::{self, Affine, RowFunction};
use crate::{Tensor, ops};

/// Norms of floats, as in PyTorch. `f16` and `bf16` are computed in `f32`. The variance is the mean
/// of the squared distances from the mean, so it stays accurate when the mean is large.
impl Tensor {
    /// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, with the statistics of the last
    /// `axes_count` axes. The weight and the bias have the shape of those axes.
    ///
    /// # Errors
    /// If there are not that many axes, the operands do not fit each other or are not floats, or
    /// memory runs out.
    pub fn layer_norm(
        &self,
        axes_count: usize,
        weight: Option<&Self>,
        bias: Option<&Self>,
        epsilon: f64,
    ) -> Result<Self> {
        self.norm_last_axes(NormKind::Layer, axes_count, [weight, bias], epsilon, None)
    }

    /// As [`layer_norm`](Self::layer_norm), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn layer_norm_into(
        &self,
        axes_count: usize,
        weight: Option<&Self>,
        bias: Option<&Self>,
        epsilon: f64,
        destination: &Self,
    ) -> Result<()> {
        self.norm_last_axes(NormKind::Layer, axes_count, [weight, bias], epsilon, Some(destination))
            .map(drop)
    }

    /// `x / sqrt(mean(x²) + epsilon) * weight`, with the mean of the last `axes_count` axes. The
    /// weight has the shape of those axes.
    ///
    /// # Errors
    /// Those of [`layer_norm`](Self::layer_norm).
    pub fn rms_norm(&self, axes_count: usize, weight: Option<&Self>, epsilon: f64) -> Result<Self> {
        self.norm_last_axes(NormKind::Rms, axes_count, [weight, None], epsilon, None)
    }

    /// As [`rms_norm`](Self::rms_norm), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn rms_norm_into(
        &self,
        axes_count: usize,
        weight: Option<&Self>,
        epsilon: f64,
        destination: &Self,
    ) -> Result<()> {
        self.norm_last_axes(NormKind::Rms, axes_count, [weight, None], epsilon, Some(destination))
            .map(drop)
    }

    /// As [`layer_norm`](Self::layer_norm), for `[batch, channels, ..]`, with the statistics of each
    /// of `groups` runs of channels in each item of the batch. The weight and the bias have an
    /// element for each channel. With a group for each channel, it is instance normalisation.
    ///
    /// # Errors
    /// If the rank is below 2, `groups` does not divide the channels, the operands do not fit each
    /// other or are not floats, or memory runs out.
    pub fn group_norm(
        &self,
        groups: usize,
        weight: Option<&Self>,
        bias: Option<&Self>,
        epsilon: f64,
    ) -> Result<Self> {
        self.norm_groups(groups, [weight, bias], epsilon, None)
    }

    /// As [`group_norm`](Self::group_norm), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or an operand.
    pub fn group_norm_into(
        &self,
        groups: usize,
        weight: Option<&Self>,
        bias: Option<&Self>,
        epsilon: f64,
        destination: &Self,
    ) -> Result<()> {
        self.norm_groups(groups, [weight, bias], epsilon, Some(destination)).map(drop)
    }

    fn norm_last_axes(
        &self,
        kind: NormKind,
        axes_count: usize,
        affine: Affine<'_>,
        epsilon: f64,
        destination: Option<&Self>,
    ) -> Result<Self> {
        if let Some(first) = self.shape().len().checked_sub(axes_count) {
            check_shapes(kind, affine, &self.shape()[first..])?;
        }
        self.norm(kind, axes_count, affine, epsilon, destination)
    }

    fn norm_groups(
        &self,
        groups: usize,
        affine: Affine<'_>,
        epsilon: f64,
        destination: Option<&Self>,
    ) -> Result<Self> {
        let (kind, shape) = (NormKind::Group, self.shape());
        let &[batch, channels, ref space @ ..] = shape else {
            let reason = format!("the input must have rank 2 or more, and has shape {shape:?}");
            return Err(Error::invalid(kind.name(), reason));
        };
        if groups == 0 || !channels.is_multiple_of(groups) {
            let reason = format!("{channels} channels do not divide into {groups} groups");
            return Err(Error::invalid(kind.name(), reason));
        }
        check_shapes(kind, affine, &[channels])?;
        let result = resolve(kind.name(), destination, (shape, self.dtype()), &[self])?;
        // Splitting an axis is always a view.
        let split = [batch, groups, channels / groups];
        let grouped: Shape = split.iter().chain(space).copied().collect();
        let per_channel: Shape =
            split[1..].iter().copied().chain(space.iter().map(|_| 1)).collect();
        let [weight, bias] = affine.map(|given| given.map(|given| given.reshape(&per_channel)));
        let (weight, bias) = (weight.transpose()?, bias.transpose()?);
        let (affine, view) = ([weight.as_ref(), bias.as_ref()], result.reshape(&grouped)?);
        self.reshape(&grouped)?.norm(kind, 1 + space.len(), affine, epsilon, Some(&view))?;
        Ok(result)
    }

    fn norm(
        &self,
        kind: NormKind,
        axes_count: usize,
        [weight, bias]: Affine<'_>,
        epsilon: f64,
        destination: Option<&Self>,
    ) -> Result<Self> {
        let (has_weight, has_bias) = (weight.is_some(), bias.is_some());
        let inputs: SmallVec<[_; 3]> = [Some(self), weight, bias].into_iter().flatten().collect();
        let norm = Norm { kind, axes_count, has_weight, has_bias, epsilon };
        ops::apply(&Op::Norm(norm), &inputs, destination)
    }
}

fn check_shapes(kind: NormKind, affine: Affine<'_>, expected: &[usize]) -> Result<()> {
    for (role, given) in ["weight", "bias"].into_iter().zip(affine) {
        if let Some(shape) = given.map(Tensor::shape).filter(|&shape| shape != expected) {
            let reason = format!("the {role} must have shape {expected:?}, and has {shape:?}");
            return Err(Error::invalid(kind.name(), reason));
        }
    }
    Ok(())
}

pub(super) fn run(norm: Norm, inputs: &[&Tensor], result: &Tensor) -> Result<()> {
    let affine =
        [norm.has_weight.then(|| inputs[1]), norm.has_bias.then(|| inputs[inputs.len() - 1])];
    let function = match norm.kind {
        NormKind::Layer | NormKind::Group => RowFunction::LayerNorm,
        NormKind::Rms => RowFunction::RmsNorm,
    };
    let axes = norm.axes(result.shape().len());
    if rows::run_if_suited((function, norm.epsilon), axes, inputs[0], affine, result)? {
        return Ok(());
    }
    composed::run(norm, inputs[0], affine, result)
}
