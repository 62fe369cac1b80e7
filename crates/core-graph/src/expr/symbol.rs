//! Symbolic values. Evaluating a formula on them records its text in the kernel dialect.
//!
//! The text calls the functions of `operations.h`, and those of `maths.h`, whose names end in `_of`.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Arguments};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use core_types::DType;

use super::dialect::{Cost, dialect_type};
use super::scalar::{Any, Bits, Complex, Float, Integer, Number, Ordered, Real};

/// Owns the text of symbols, so that they can be `Copy` as real values are.
#[derive(Default)]
pub(super) struct Tracer {
    texts: RefCell<Vec<String>>,
    cost: Cell<Cost>,
}

impl Tracer {
    pub(super) fn symbol(&self, dtype: DType, text: String) -> Symbol<'_> {
        let mut texts = self.texts.borrow_mut();
        texts.push(text);
        Symbol { tracer: self, index: texts.len() - 1, dtype }
    }

    /// The cost of the most costly primitive that has been traced.
    pub(super) fn cost(&self) -> Cost {
        self.cost.get()
    }
}

/// An expression of the dialect, which needs no parentheses around it. A `bool` is an `i32` that
/// is 0 or 1.
#[derive(Clone, Copy)]
pub(super) struct Symbol<'a> {
    tracer: &'a Tracer,
    index: usize,
    dtype: DType,
}

impl fmt::Display for Symbol<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.tracer.texts.borrow()[self.index])
    }
}

impl Symbol<'_> {
    /// A new symbol of the same dtype.
    fn with(self, text: Arguments<'_>) -> Self {
        self.tracer.symbol(self.dtype, text.to_string())
    }

    fn costing(self, cost: Cost) -> Self {
        self.tracer.cost.set(self.tracer.cost().max(cost));
        self
    }

    /// A `bool` from a condition of the dialect.
    fn truth(self, condition: Arguments<'_>) -> Self {
        self.tracer.symbol(DType::Bool, format!("truth({condition})"))
    }

    fn maths(self, function: &str) -> Self {
        self.with(format_args!("{function}_of({self})")).costing(Cost::Maths)
    }

    fn binary_maths(self, function: &str, other: Self) -> Self {
        self.with(format_args!("{function}_of({self}, {other})")).costing(Cost::Maths)
    }

    fn call(self, function: &str, other: Self) -> Self {
        self.with(format_args!("{function}({self}, {other})"))
    }

    fn infix(self, operator: char, other: Self) -> Self {
        self.with(format_args!("({self} {operator} {other})"))
    }

    /// Floats have the dialect's own operator. Integers must wrap and complex numbers are
    /// structures, so both have a function in its place.
    fn arithmetic(self, operator: char, function: &str, other: Self) -> Self {
        if self.dtype.is_float() { self.infix(operator, other) } else { self.call(function, other) }
    }

    /// The real and the imaginary part of a complex number.
    fn parts(self) -> [Self; 2] {
        ["re", "im"].map(|part| self.tracer.symbol(self.dtype.real(), format!("{self}.{part}")))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl $trait for Symbol<'_> {
            type Output = Self;

            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    )*};
}

operators! {
    Add add |a, b| a.arithmetic('+', "add", b);
    Sub sub |a, b| a.arithmetic('-', "subtract", b);
    Mul mul |a, b| a.call("multiply", b);
    Div div |a, b| {
        let cost = if a.dtype.is_integer() { Cost::Heavy } else { Cost::Light };
        a.arithmetic('/', "divide", b).costing(cost)
    };
    Rem rem |a, b| match a.dtype.is_float() {
        true => a.binary_maths("fmod", b),
        false => a.call("truncated_remainder", b).costing(Cost::Heavy),
    };
    BitAnd bitand |a, b| a.infix('&', b);
    BitOr bitor |a, b| a.infix('|', b);
    BitXor bitxor |a, b| a.infix('^', b);
}

impl Neg for Symbol<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        match self.dtype.is_float() {
            true => self.with(format_args!("(-{self})")),
            false => self.with(format_args!("negate({self})")),
        }
    }
}

impl Not for Symbol<'_> {
    type Output = Self;

    fn not(self) -> Self {
        match self.dtype {
            DType::Bool => self.with(format_args!("({self} ^ 1)")),
            _ => self.with(format_args!("(~{self})")),
        }
    }
}

impl Any for Symbol<'_> {
    type Bool = Self;

    fn equals(self, other: Self) -> Self {
        match self.dtype.is_complex() {
            true => self.truth(format_args!("is_equal({self}, {other})")),
            false => self.truth(format_args!("{self} == {other}")),
        }
    }

    fn select(condition: Self, if_true: Self, if_false: Self) -> Self {
        if_true.with(format_args!("({condition} != 0 ? {if_true} : {if_false})"))
    }
}

impl Ordered for Symbol<'_> {
    fn less(self, other: Self) -> Self {
        self.truth(format_args!("{self} < {other}"))
    }

    fn less_or_equal(self, other: Self) -> Self {
        self.truth(format_args!("{self} <= {other}"))
    }
}

impl Bits for Symbol<'_> {}

impl Number for Symbol<'_> {
    type Real = Self;

    fn abs(self) -> Self {
        if self.dtype.is_complex() {
            let [re, im] = self.parts();
            re.binary_maths("hypot", im)
        } else if self.dtype.is_float() {
            self.with(format_args!("abs({self})"))
        } else {
            self.with(format_args!("magnitude({self})"))
        }
    }
}

impl Real for Symbol<'_> {
    fn constant(self, value: f64) -> Self {
        match self.dtype {
            DType::F32 => self.with(format_args!("({:e}f)", value as f32)),
            // GLSL and C have no literal of `f64` in common.
            DType::F64 => {
                let (low, high) = (value.to_bits() as u32, value.to_bits() >> 32);
                self.with(format_args!("double_from_halves({low:#x}u, {high:#x}u)"))
            }
            integer => self.with(format_args!("{}({})", dialect_type(integer), value as i32)),
        }
    }

    fn pow(self, exponent: Self) -> Self {
        match self.dtype.is_float() {
            true => self.binary_maths("pow", exponent),
            false => self.call("power", exponent).costing(Cost::Heavy),
        }
    }

    fn minimum(self, other: Self) -> Self {
        self.call("minimum", other)
    }

    fn maximum(self, other: Self) -> Self {
        self.call("maximum", other)
    }
}

impl Integer for Symbol<'_> {
    fn shift_left(self, count: Self) -> Self {
        self.call("shift_left", count)
    }

    fn shift_right(self, count: Self) -> Self {
        self.call("shift_right", count)
    }
}

macro_rules! maths_methods {
    ($($name:ident),*) => {$(
        fn $name(self) -> Self {
            self.maths(stringify!($name))
        }
    )*};
}

impl Float for Symbol<'_> {
    maths_methods!(sqrt, exp, log, sin, cos, tanh, erf);

    fn is_nan(self) -> Self {
        self.truth(format_args!("isnan({self})"))
    }

    fn floor(self) -> Self {
        self.with(format_args!("floor({self})"))
    }

    fn ceil(self) -> Self {
        self.with(format_args!("ceil({self})"))
    }

    fn round_ties_even(self) -> Self {
        self.with(format_args!("round_even({self})"))
    }

    fn atan2(self, x: Self) -> Self {
        self.binary_maths("atan2", x)
    }
}

impl Complex for Symbol<'_> {
    fn conj(self) -> Self {
        let [re, im] = self.parts();
        self.with(format_args!("make_complex({re}, {})", -im))
    }

    fn angle(self) -> Self {
        let [re, im] = self.parts();
        im.atan2(re)
    }
}
