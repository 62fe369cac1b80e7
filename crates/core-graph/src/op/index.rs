//! Operations that take or give indices along one axis, and their shape rules.

use core_types::{DType, Error, Result};

use crate::shape::{mismatch, with_an_axis};
use crate::{DTypeSet, Shape, TensorType, check_same_dtype};

/// Each element of the result is the source's at the same place, except that along `axis` an index
/// says where. The inputs are the source and the indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gather {
    /// The method that users called.
    pub name: &'static str,
    /// The axis that the indices count along.
    pub axis: usize,
}

impl Gather {
    pub(super) fn infer(
        self,
        source: TensorType<'_>,
        indices: TensorType<'_>,
    ) -> Result<(Shape, DType)> {
        check_indices(self.name, source.shape, self.axis, indices)?;
        Ok((indices.shape.into(), source.dtype))
    }
}

/// The reverse of a [`Gather`], on a copy of a base. The inputs are the base, the indices and the
/// source. Elements that go to one place arrive in the order of `axis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scatter {
    /// The axis that the indices count along.
    pub axis: usize,
    /// Whether an element is added to what is there, and does not replace it.
    pub adds: bool,
}

impl Scatter {
    /// The name of its method.
    pub fn name(self) -> &'static str {
        if self.adds { "scatter_add" } else { "scatter" }
    }

    pub(super) fn infer(
        self,
        base: TensorType<'_>,
        indices: TensorType<'_>,
        source: TensorType<'_>,
    ) -> Result<(Shape, DType)> {
        check_same_dtype(self.name(), base.dtype, source.dtype)?;
        check_indices(self.name(), base.shape, self.axis, indices)?;
        check_covers(self.name(), ("source", source.shape), indices.shape, None)?;
        Ok((base.shape.into(), base.dtype))
    }
}

/// A stable sort along one axis, in which NaN is the greatest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argsort {
    /// The method that users called.
    pub name: &'static str,
    /// The axis that is sorted.
    pub axis: usize,
    /// Whether the greatest value comes first.
    pub is_descending: bool,
    /// How many indices of each line the result has.
    pub count: usize,
}

impl Argsort {
    pub(super) fn infer(
        self,
        TensorType { shape, dtype }: TensorType<'_>,
    ) -> Result<(Shape, DType)> {
        let Self { name, axis, count, .. } = self;
        DTypeSet::Ordered.check(name, dtype)?;
        if count > with_an_axis(shape)[axis] {
            let reason = format!("axis {axis} of shape {shape:?} has fewer than {count} elements");
            return Err(Error::invalid(name, reason));
        }
        let size = |(other, &size)| if other == axis { count } else { size };
        Ok((shape.iter().enumerate().map(size).collect(), DType::I64))
    }
}

/// Checks indices along `axis` of `shape`, as far as that is possible without their values.
fn check_indices(
    operation: &'static str,
    shape: &[usize],
    axis: usize,
    indices: TensorType<'_>,
) -> Result<()> {
    if !matches!(indices.dtype, DType::I32 | DType::I64) {
        let reason = format!("indices must be i64 or i32, and these are {}", indices.dtype);
        return Err(Error::invalid(operation, reason));
    }
    check_covers(operation, ("tensor", shape), indices.shape, Some(axis))?;
    if with_an_axis(shape)[axis] == 0 && !indices.shape.contains(&0) {
        let reason = format!("every index is out of bounds for axis {axis} of size 0");
        return Err(Error::invalid(operation, reason));
    }
    Ok(())
}

/// Checks that an operand has an element at each place where there is an index, on every axis but
/// `except`.
fn check_covers(
    operation: &'static str,
    (role, shape): (&str, &[usize]),
    indices: &[usize],
    except: Option<usize>,
) -> Result<()> {
    let (sizes, needed) = (with_an_axis(shape), with_an_axis(indices));
    let is_short = |&axis: &usize| Some(axis) != except && sizes[axis] < needed[axis];
    let reason = if needed.contains(&0) {
        return Ok(());
    } else if sizes.len() != needed.len() {
        format!("the {role} and the indices must have the same rank")
    } else if let Some(axis) = (0..sizes.len()).find(is_short) {
        format!("the indices are longer than the {role} along axis {axis}")
    } else {
        return Ok(());
    };
    Err(mismatch(operation, [shape, indices], reason))
}
