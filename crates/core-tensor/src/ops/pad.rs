//! Borders around a tensor.

use std::ops::Range;

use core_graph::Shape;
use core_types::{Error, Result};

use crate::destination::resolve;
use crate::ops::copy::{copy, copy_elements};
use crate::{Number, Tensor};

/// What a border holds. The examples pad `1 2 3` with two on each side.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// `0 0 1 2 3 0 0`, for a constant of 0.
    Constant(Number),
    /// `1 1 1 2 3 3 3`.
    Edge,
    /// `3 2 1 2 3 2 1`.
    Reflect,
    /// `2 3 1 2 3 1 2`.
    Wrap,
}

impl Padding {
    /// [`Constant`](Self::Constant), from any number.
    pub fn constant(value: impl Into<Number>) -> Self {
        Self::Constant(value.into())
    }
}

impl Tensor {
    /// Adds borders, as NumPy does. `widths` has those before and after each of the last axes, in the
    /// axes' order. A border may be wider than the tensor.
    ///
    /// # Errors
    /// If there are more widths than axes, a constant does not suit the dtype, an axis with nothing to
    /// repeat would be padded, or memory runs out.
    pub fn pad(&self, widths: &[[usize; 2]], padding: Padding) -> Result<Self> {
        self.pad_to(widths, padding, None)
    }

    /// As [`pad`](Self::pad), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn pad_into(
        &self,
        widths: &[[usize; 2]],
        padding: Padding,
        destination: &Self,
    ) -> Result<()> {
        self.pad_to(widths, padding, Some(destination)).map(drop)
    }

    fn pad_to(
        &self,
        widths: &[[usize; 2]],
        padding: Padding,
        destination: Option<&Self>,
    ) -> Result<Self> {
        let refuse =
            |problem: String| Error::invalid("pad", format!("shape {:?} {problem}", self.shape()));
        let first = self.shape().len().checked_sub(widths.len());
        let first =
            first.ok_or_else(|| refuse(format!("has fewer axes than the widths {widths:?}")))?;
        let mut shape = Shape::from(self.shape());
        for (axis, &[before, after]) in (first..).zip(widths) {
            if let Padding::Constant(value) = padding {
                value.in_dtype("pad", self.dtype())?;
            } else if shape[axis] == 0 && [before, after] != [0, 0] {
                return Err(refuse(format!("has nothing to repeat along axis {axis}")));
            }
            shape[axis] = shape[axis].saturating_add(before).saturating_add(after);
        }
        let result = resolve("pad", destination, (&shape, self.dtype()), &[self])?;
        if result.layout().is_empty() {
            return Ok(result);
        }

        let middle =
            |axis: usize| widths[axis - first][0]..widths[axis - first][0] + self.shape()[axis];
        let narrowed = |axes: Range<usize>| {
            axes.into_iter()
                .try_fold(result.clone(), |view, axis| view.slice(axis as isize, middle(axis), 1))
        };
        copy("pad", self, &narrowed(first..shape.len())?)?;
        // Inner axes first, so that the larger borders are whole rows.
        for axis in (first..shape.len()).rev() {
            let (view, filled) = (narrowed(first..axis)?, middle(axis));
            let mirrored = shape[axis] - filled.end..shape[axis] - filled.start;
            extend(&view.flip(axis as isize)?, axis as isize, mirrored, padding)?;
            extend(&view, axis as isize, filled, padding)?;
        }
        Ok(result)
    }
}

/// Fills what follows `filled` along `axis`.
fn extend(view: &Tensor, axis: isize, mut filled: Range<usize>, padding: Padding) -> Result<()> {
    let (size, original) = (view.shape()[axis as usize], filled.len());
    while filled.end < size {
        let (rest, end) = (size - filled.end, filled.end);
        let source = match padding {
            Padding::Constant(value) => return view.slice(axis, end.., 1)?.fill(value),
            Padding::Reflect if original > 1 && filled.len() == original => {
                view.slice(axis, end - 1 - rest.min(original - 1)..end - 1, -1)?
            }
            Padding::Reflect | Padding::Wrap if original > 1 => {
                // Copy whole periods of the pattern, so that the filled part doubles each time.
                let period = if padding == Padding::Wrap { original } else { 2 * (original - 1) };
                let back = filled.len() / period * period;
                view.slice(axis, end - back..end - back + rest.min(back), 1)?
            }
            _ => view.slice(axis, end - 1..end, 1)?.expand(view.slice(axis, end.., 1)?.shape())?,
        };
        filled.end += source.shape()[axis as usize];
        let (source, border) =
            (source.trimmed()?, view.slice(axis, end..filled.end, 1)?.trimmed()?);
        // SAFETY: the two are different parts of an axis of a view that does not overlap itself.
        unsafe { copy_elements("pad", &source, &border) }?;
    }
    Ok(())
}
