//! Element-wise operations.

use bytemuck::pod_read_unaligned;
use core_types::{DType, Result, bf16, f16};
use smallvec::{SmallVec, smallvec};

use crate::shape::broadcast;
use crate::{Expr, Shape, TensorType, check_dtype};

/// One element of a dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    /// The element is in the first bytes, and the rest are zero.
    bits: u128,
    /// The type of the element.
    pub dtype: DType,
}

impl Constant {
    /// The element whose bits are all zero.
    pub fn zero(dtype: DType) -> Self {
        Self { bits: 0, dtype }
    }

    /// The same bytes as another dtype. If that is wider, the extra bytes are zero.
    #[must_use]
    pub fn reinterpret(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// The element, aligned for any dtype.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.bits)[..self.dtype.size()]
    }

    /// Its value, if it is a float.
    pub(crate) fn to_float(self) -> Option<f64> {
        match self.dtype {
            DType::F16 => Some(pod_read_unaligned::<f16>(self.bytes()).into()),
            DType::BF16 => Some(pod_read_unaligned::<bf16>(self.bytes()).into()),
            DType::F32 => Some(pod_read_unaligned::<f32>(self.bytes()).into()),
            DType::F64 => Some(pod_read_unaligned(self.bytes())),
            _ => None,
        }
    }

    /// The element, to be set.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::bytes_of_mut(&mut self.bits)[..self.dtype.size()]
    }
}

/// An expression whose inputs are tensors or numbers. The tensors broadcast to the result.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    /// The method that users called.
    pub name: &'static str,
    /// What is computed for each element.
    pub expr: Expr,
    /// For each input of the expression: its value if it is a number, or `None` if it is a tensor.
    ///
    /// A number that only enters arithmetic may be in its input's
    /// [compute dtype](crate::compute_dtype), so that `f16` values can be divided by 70000.
    pub numbers: SmallVec<[Option<Constant>; 3]>,
}

impl Map {
    /// The most tensors that one map reads. Kernels have room for this many.
    pub const MAX_TENSORS: usize = 7;

    /// A map whose inputs are all tensors.
    pub fn of_tensors(name: &'static str, expr: Expr) -> Self {
        Self { name, numbers: smallvec![None; expr.inputs().len()], expr }
    }

    /// The positions of the tensors among the expression's inputs.
    pub fn tensor_inputs(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.numbers.len()).filter(|&input| self.numbers[input].is_none())
    }

    /// Whether it only copies one tensor, perhaps into another dtype.
    pub fn is_copy(&self) -> bool {
        self.expr.is_cast() && self.numbers[0].is_none()
    }

    /// The shape and the dtype of the result, given the types of the tensors.
    ///
    /// # Errors
    /// If a tensor is not of its input's dtype, or the shapes do not broadcast.
    pub fn infer(&self, tensors: &[TensorType<'_>]) -> Result<(Shape, DType)> {
        let mut shape = Shape::from(tensors.first().map_or(&[][..], |first| first.shape));
        for (input, tensor) in self.tensor_inputs().zip(tensors) {
            check_dtype(self.name, self.expr.inputs()[input], tensor.dtype)?;
            if *shape != *tensor.shape {
                shape = broadcast(self.name, &shape, tensor.shape)?;
            }
        }
        Ok((shape, self.expr.result_dtype()))
    }
}
