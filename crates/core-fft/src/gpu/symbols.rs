//! Symbolic arithmetic: each operation appends a statement to the source of a kernel.

use std::cell::RefCell;
use std::ops::{Add, Mul, Neg, Sub};

use core_types::DType;

use crate::arithmetic::{Point, Value};

/// A kernel's statements so far.
pub(super) struct Text {
    statements: RefCell<String>,
    /// What each symbol is called.
    names: RefCell<Vec<String>>,
    precision: DType,
}

/// A value of type `real`.
#[derive(Clone, Copy)]
pub(super) struct Symbol<'a> {
    text: &'a Text,
    number: usize,
}

/// Adds a formatted line to a [`Text`].
macro_rules! emit {
    ($text:expr, $($format:tt)*) => {
        $text.line(&format!($($format)*))
    };
}
pub(super) use emit;

impl Text {
    pub(super) fn new(precision: DType) -> Self {
        Self { statements: RefCell::default(), names: RefCell::default(), precision }
    }

    pub(super) fn line(&self, line: &str) {
        self.statements.borrow_mut().extend([line, "\n"]);
    }

    pub(super) fn take(&self) -> String {
        self.statements.take()
    }

    /// A symbol for an expression that does not change, and is cheap to repeat.
    pub(super) fn name(&self, expression: String) -> Symbol<'_> {
        let mut names = self.names.borrow_mut();
        names.push(expression);
        Symbol { text: self, number: names.len() - 1 }
    }

    /// A symbol for the value that an expression has now.
    pub(super) fn value(&self, expression: String) -> Symbol<'_> {
        let name = format!("t{}", self.names.borrow().len());
        emit!(self, "real {name} = {expression};");
        self.name(name)
    }

    /// The same for an expression of type `Complex`.
    pub(super) fn point(&self, expression: &str) -> Point<Symbol<'_>> {
        let name = format!("c{}", self.names.borrow().len());
        emit!(self, "Complex {name} = {expression};");
        Point { re: self.name(format!("{name}.re")), im: self.name(format!("{name}.im")) }
    }

    /// A literal for `number`. GLSL and C share no syntax for an `f64` literal, so it is written as
    /// the exact sum of three `f32` literals.
    pub(super) fn number(&self, number: f64) -> String {
        let mut rest = number;
        let mut next = || {
            let part = f64::from(rest as f32);
            rest -= part;
            format!("real({part:?}f)")
        };
        match self.precision {
            _ if !(number as f32).is_normal() && number != 0.0 => self.by_bits(number),
            DType::F64 if number != 0.0 && number.abs() < 1e-20 => self.by_bits(number),
            DType::F64 => format!("({} + {} + {})", next(), next(), next()),
            _ => next(),
        }
    }

    /// Writes a number by its bits, for values that `f32` literals cannot express.
    fn by_bits(&self, number: f64) -> String {
        match (self.precision, number.to_bits()) {
            (DType::F64, bits) => format!("double_from_halves({}u, {}u)", bits as u32, bits >> 32),
            _ => format!("float_from_bits({}u)", (number as f32).to_bits()),
        }
    }
}

impl std::fmt::Display for Symbol<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.text.names.borrow()[self.number])
    }
}

impl std::fmt::Display for Point<Symbol<'_>> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "make_complex({}, {})", self.re, self.im)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $sign:literal),*) => {$(
        impl $trait for Symbol<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.text.value(format!("{self} {} {other}", $sign))
            }
        }
    )*};
}
operators!(Add add "+", Sub sub "-", Mul mul "*");

impl Neg for Symbol<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.text.name(format!("(-{self})"))
    }
}

impl Value for Symbol<'_> {
    fn constant(self, number: f64) -> Self {
        self.text.name(self.text.number(number))
    }

    fn times_plus(self, factor: Self, term: Self) -> Self {
        self.text.value(format!("{self} * {factor} + {term}"))
    }

    fn times_minus(self, factor: Self, term: Self) -> Self {
        self.text.value(format!("{self} * {factor} - {term}"))
    }
}
