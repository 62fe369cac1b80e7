//! Callbacks: steps that are applied to each element as the first pass loads it, or as the last
//! pass stores it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ptr::NonNull;
use std::sync::Arc;

use core_types::{Complex, DType, Element};

/// A step that is fused into a transform, by [`Transform::load`](crate::Transform::load) or
/// [`store`](crate::Transform::store), and runs exactly once for each element.
///
/// Its code is part of the plan. Its tensors are given to each [`Execution`](crate::Execution), in
/// the order of the callbacks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Callback(pub(crate) Step);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Window {
        axis: isize,
    },
    Multiply {
        dtype: DType,
        conjugates: bool,
    },
    /// The bits of an `f64`.
    Scale(u64),
    Conjugate,
    RealPart,
    Magnitude,
    Power,
    LogPower {
        floor: u64,
    },
    Dialect {
        text: Arc<str>,
        tensors: usize,
    },
    Closure {
        body: Closure,
        tensors: usize,
    },
}

type Body = dyn Fn(Complex<f64>, usize, &CallbackData<'_>) -> Complex<f64> + Send + Sync;

/// Clones are equal, so they share a cached plan.
#[derive(Clone)]
pub(crate) struct Closure(pub(crate) Arc<Body>);

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Closure {}

impl Hash for Closure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).addr().hash(state);
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl Callback {
    /// Multiplies by a real tensor of one axis, which lies along `axis`. Its dtype is `f64` in a
    /// transform of `f64`, and otherwise `f32`.
    pub fn window(axis: isize) -> Self {
        Self(Step::Window { axis })
    }

    /// Multiplies by a real or complex tensor of `dtype`, which is broadcast to the operand's shape.
    pub fn multiply(dtype: DType) -> Self {
        Self(Step::Multiply { dtype, conjugates: false })
    }

    /// As [`multiply`](Self::multiply), by the tensor's conjugate.
    pub fn multiply_conjugate(dtype: DType) -> Self {
        Self(Step::Multiply { dtype, conjugates: true })
    }

    /// Multiplies by a number.
    pub fn scale(factor: f64) -> Self {
        Self(Step::Scale(factor.to_bits()))
    }

    /// Negates the imaginary part.
    pub fn conjugate() -> Self {
        Self(Step::Conjugate)
    }

    /// Drops the imaginary part. As a store callback it makes the output real, as do `magnitude`,
    /// `power` and `log_power`.
    pub fn real_part() -> Self {
        Self(Step::RealPart)
    }

    /// The absolute value.
    pub fn magnitude() -> Self {
        Self(Step::Magnitude)
    }

    /// The square of the absolute value.
    pub fn power() -> Self {
        Self(Step::Power)
    }

    /// The power in decibels, `10 * log10(max(power, floor))`, to the precision of `f32`.
    pub fn log_power(floor: f64) -> Self {
        Self(Step::LogPower { floor: floor.to_bits() })
    }

    /// Statements in the kernel dialect, for a GPU, that take `tensors` contiguous tensors.
    ///
    /// They change `re` and `im`, whose type is `real`. `index` is the element's row-major index in
    /// its operand, and `data0`, `data1`, … are the addresses of the tensors.
    ///
    /// # Safety
    /// In every execution the statements load only within those tensors. They store nothing, use no
    /// shared memory and no barrier, and do not return.
    pub unsafe fn dialect(statements: &str, tensors: usize) -> Self {
        Self(Step::Dialect { text: statements.into(), tensors })
    }

    /// A function for the CPU that takes `tensors` contiguous tensors. It is given an element and
    /// the element's row-major index in its operand. It is called in any order, and on several
    /// threads.
    ///
    /// It must not use the transform's own tensors, which could deadlock. Cached plans keep the
    /// closure and what it captures alive.
    pub fn closure(
        tensors: usize,
        body: impl Fn(Complex<f64>, usize, &CallbackData<'_>) -> Complex<f64> + Send + Sync + 'static,
    ) -> Self {
        Self(Step::Closure { body: Closure(Arc::new(body)), tensors })
    }
}

impl Step {
    pub(crate) fn tensors(&self) -> usize {
        match *self {
            Self::Window { .. } | Self::Multiply { .. } => 1,
            Self::Dialect { tensors, .. } | Self::Closure { tensors, .. } => tensors,
            _ => 0,
        }
    }

    pub(crate) fn is_user_defined(&self) -> bool {
        matches!(self, Self::Dialect { .. } | Self::Closure { .. })
    }

    /// Whether the step's result is real, given whether its input was.
    pub(crate) fn gives_real(&self, was_real: bool) -> bool {
        match self {
            Self::RealPart | Self::Magnitude | Self::Power | Self::LogPower { .. } => true,
            Self::Multiply { dtype, .. } => was_real && !dtype.is_complex(),
            Self::Window { .. } | Self::Scale(_) | Self::Conjugate => was_real,
            Self::Dialect { .. } | Self::Closure { .. } => false,
        }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Window { .. } => "window",
            Self::Multiply { .. } => "multiply",
            Self::Scale(_) => "scale",
            Self::Conjugate => "conjugate",
            Self::RealPart => "real part",
            Self::Magnitude => "magnitude",
            Self::Power => "power",
            Self::LogPower { .. } => "log power",
            Self::Dialect { .. } => "dialect",
            Self::Closure { .. } => "closure",
        }
    }
}

/// The tensors of a [closure](Callback::closure), in this execution.
#[derive(Debug)]
pub struct CallbackData<'a>(pub(crate) &'a [(DType, NonNull<[u8]>)]);

impl CallbackData<'_> {
    /// The elements of this callback's tensor number `tensor`.
    ///
    /// # Panics
    /// If there is no such tensor, or `T` is not its dtype.
    pub fn get<T: Element>(&self, tensor: usize) -> &[T] {
        let (dtype, bytes) = self.0[tensor];
        assert!(dtype == T::DTYPE, "tensor {tensor} is {dtype}, not {}", T::DTYPE);
        // SAFETY: the execution has leased the bytes, and checked that it writes none of them.
        bytemuck::cast_slice(unsafe { bytes.as_ref() })
    }
}
