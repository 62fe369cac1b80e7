//! The statements that load and store one point: coding, padding, callbacks and storage.

use core_types::DType;

use super::addressing::{Addressing, Linear, Number, index};
use super::arguments::{BufferCounts, callback_buffer, operand_buffer};
use super::symbols::{Text, emit};
use crate::callback::Step;
use crate::operand::{Pattern, Storage};
use crate::planner::{Coding, Pass};
use crate::problem::Problem;

/// Generates the loads or the stores of a pass. Its statements work on the kernel's variable
/// `point`.
pub(super) struct Edge<'a> {
    text: &'a Text,
    problem: &'a Problem,
    pass: &'a Pass,
    side: usize,
    steps: &'a [Step],
    memory: Linear,
    /// For each padded axis, the element's index along it, and the size beyond which elements are
    /// padding.
    bounds: Vec<(Linear, String)>,
    /// For each callback that needs it, the element's offset in the callback's tensor, or its
    /// row-major index.
    places: Vec<Option<Linear>>,
}

impl<'a> Edge<'a> {
    pub(super) fn new(
        text: &'a Text,
        problem: &'a Problem,
        pass: &'a Pass,
        side: usize,
        addressing: &Addressing<'_>,
    ) -> Self {
        let (pattern, is_end) = (&pass.places[side].pattern, pass.is_end[side]);
        let fixed = |name: String, offset, strides: &[isize]| {
            addressing.linear(name, Number::Fixed(offset), |axis| Number::Fixed(strides[axis]))
        };
        let bound = |axis: usize| {
            let unit: Vec<_> =
                (0..pattern.shape.len()).map(|other| isize::from(other == axis)).collect();
            (
                fixed(format!("index{axis}"), 0, &unit),
                addressing.argument(Number::Fixed(pattern.shape[axis] as isize)),
            )
        };
        let (steps, mut next_tensor) = (if is_end { &problem.callbacks[side][..] } else { &[] }, 0);
        let place = |(number, step): (usize, &Step)| {
            let (name, tensor) = (format!("place{number}"), next_tensor);
            next_tensor += step.tensors();
            match step {
                _ if step.is_user_defined() => Some(fixed(name, 0, &pattern.row_major())),
                _ if step.tensors() == 0 => None,
                _ => Some(addressing.linear(name, Number::Offset { side, tensor }, |axis| {
                    Number::Stride { side, tensor, axis }
                })),
            }
        };
        Self {
            text,
            problem,
            pass,
            side,
            steps,
            memory: fixed("origin".into(), pattern.offset(), &pattern.strides),
            bounds: problem
                .padded_axes()
                .into_iter()
                .filter(|_| is_end && side == 0)
                .map(bound)
                .collect(),
            places: steps.iter().enumerate().map(place).collect(),
        }
    }

    pub(super) fn linears(&self) -> impl Iterator<Item = &Linear> {
        let bounds = self.bounds.iter().map(|(index, _)| index);
        [&self.memory].into_iter().chain(bounds).chain(self.places.iter().flatten())
    }

    fn pattern(&self) -> &Pattern {
        &self.pass.places[self.side].pattern
    }

    pub(super) fn buffer_counts(&self) -> BufferCounts {
        BufferCounts {
            operand: if self.pattern().storage == Storage::Planar { 2 } else { 1 },
            callback_data: self.steps.iter().map(Step::tensors).sum(),
        }
    }

    /// Wraps each user-defined callback in a function, so that its variables cannot clash with the
    /// kernel's.
    pub(super) fn functions(&self) -> String {
        let own = self.steps.iter().enumerate().filter_map(|(number, step)| {
            let Step::Dialect { text, tensors } = step else { return None };
            let data: String =
                (0..*tensors).map(|tensor| format!(", address data{tensor}")).collect();
            let head = format!(
                "FUNCTION Complex own{}_{number}(real re, real im, idx index{data})",
                self.side
            );
            Some(format!("{head} {{\n{text}\nreturn make_complex(re, im);\n}}\n"))
        });
        own.collect()
    }

    /// Emits a load of the point at `position` into `point`.
    pub(super) fn load(&self, position: &str) {
        let (text, signal) = (self.text, self.pass.sizes.signal);
        match self.pass.codings[0] {
            Coding::Packed => {
                self.fast_path_or_else(&format!("point = is_line ? load_complex(pairs, {position}) : make_complex(real(0), real(0));"));
                self.load_element(&format!("2 * {position}"));
                emit!(text, "real even = point.re;");
                self.load_element(&format!("2 * {position} + 1"));
                emit!(text, "point = make_complex(even, point.re); }}");
            }
            Coding::Half => {
                self.load_element(&format!("min({position}, {} - {position})", index(signal)));
                emit!(text, "if ({position} > {}) point.im = -point.im;", index(signal / 2));
                emit!(text, "if ({position} == 0) point.im = real(0);");
            }
            Coding::Real => {
                self.load_element(position);
                emit!(text, "point.im = real(0);");
            }
            Coding::Complex | Coding::Paired => self.load_element(position),
        }
        if self.conjugates() {
            emit!(text, "point.im = -point.im;");
        }
    }

    /// Emits a fast path, `statement`, which moves two packed reals as one complex number if the
    /// line is contiguous and aligned and has no callbacks or padding. It then opens a block for
    /// the general path, which the caller fills and closes.
    fn fast_path_or_else(&self, statement: &str) {
        let (text, Pattern { scalar, strides, .. }) = (self.text, self.pattern());
        let is_plain = self.steps.is_empty() && self.bounds.is_empty();
        if is_plain && strides[self.pass.axis] == 1 && *scalar == self.problem.precision() {
            let (buffer, size, origin) =
                (operand_buffer(self.side, 0), scalar.size(), self.memory.at("0"));
            emit!(text, "address pairs = {buffer} + address(i64({origin}) * {size});");
            emit!(text, "if ((u32(pairs) & {}u) == 0u) {{ {statement} }} else", 2 * size - 1);
        }
        emit!(text, "{{");
    }

    fn conjugates(&self) -> bool {
        let is_real = matches!(self.pass.codings[self.side], Coding::Real | Coding::Packed);
        self.pass.is_end[self.side] && self.problem.is_inverse && !is_real
    }

    fn load_element(&self, position: &str) {
        let (text, Pattern { scalar, storage, .. }) = (self.text, self.pattern());
        let bounds = self
            .bounds
            .iter()
            .map(|(index, bound)| format!(" && {} < {bound}", index.at("element")));
        emit!(text, "point = make_complex(real(0), real(0));\n{{ idx element = {position};");
        emit!(text, "if (is_line{}) {{", bounds.collect::<String>());
        emit!(text, "point = {};", read(*scalar, *storage, &self.memory.at("element")));
        self.callbacks();
        emit!(text, "}} }}");
    }

    /// Stores `point`, which it may change, at `position`.
    pub(super) fn store(&self, position: &str) {
        let text = self.text;
        if self.pass.is_end[1] {
            let sign = if self.conjugates() { "-" } else { "" };
            emit!(
                text,
                "point = make_complex(point.re * args.scale, {sign}point.im * args.scale);"
            );
        }
        match self.pass.codings[1] {
            Coding::Packed => {
                let scalar = self.pattern().scalar;
                self.fast_path_or_else(&format!(
                    "if (is_line) store_c{scalar}(pairs, {position}, point);"
                ));
                emit!(text, "real odd = point.im;\npoint.im = real(0);");
                self.store_element(&format!("2 * {position}"), "");
                emit!(text, "point = make_complex(odd, real(0));");
                self.store_element(&format!("2 * {position} + 1"), "");
                emit!(text, "}}");
            }
            Coding::Half => {
                emit!(text, "if ({position} == 0) point.im = real(0);");
                self.store_element(
                    position,
                    &format!(" && element <= {}", index(self.pass.sizes.signal / 2)),
                );
            }
            Coding::Real => {
                emit!(text, "point.im = real(0);");
                self.store_element(position, "");
            }
            Coding::Complex | Coding::Paired => self.store_element(position, ""),
        }
    }

    fn store_element(&self, position: &str, condition: &str) {
        let (text, Pattern { scalar, storage, .. }, at) =
            (self.text, self.pattern(), self.memory.at("element"));
        emit!(text, "{{ idx element = {position};\nif (is_line{condition}) {{");
        self.callbacks();
        let part = |number, at: &str, part| {
            let buffer = operand_buffer(1, number);
            emit!(text, "store_{scalar}({buffer}, {at}, point.{part});")
        };
        match storage {
            Storage::Real => part(0, &at, "re"),
            Storage::Planar => [(0, "re"), (1, "im")]
                .into_iter()
                .for_each(|(buffer, name)| part(buffer, &at, name)),
            Storage::Interleaved => {
                emit!(text, "store_c{scalar}({}, {at}, point);", operand_buffer(1, 0))
            }
        }
        emit!(text, "}} }}");
    }

    fn callbacks(&self) {
        let (text, side, mut tensor) = (self.text, self.side, 0);
        for (number, (step, place)) in self.steps.iter().zip(&self.places).enumerate() {
            let at = place.as_ref().map(|place| place.at("element")).unwrap_or_default();
            let real = |re: &str| format!("make_complex({re}, real(0))");
            let product = |dtype: DType, function| {
                let value = format!("load_{dtype}({}, {at})", callback_buffer(side, tensor));
                format!("{}(point, {value})", if dtype.is_complex() { function } else { "scaled" })
            };
            let result = match *step {
                Step::Window { .. } => product(self.problem.precision(), ""),
                Step::Multiply { dtype, conjugates } => {
                    product(dtype, if conjugates { "times_conjugate" } else { "times" })
                }
                Step::Scale(bits) => {
                    format!("scaled(point, {})", text.number(f64::from_bits(bits)))
                }
                Step::Conjugate => "make_complex(point.re, -point.im)".into(),
                Step::RealPart => real("point.re"),
                Step::Magnitude => real("magnitude(point)"),
                Step::Power => real("power(point)"),
                Step::LogPower { floor } => {
                    real(&format!("decibels(power(point), {})", text.number(f64::from_bits(floor))))
                }
                Step::Dialect { tensors, .. } => {
                    let data: String = (tensor..tensor + tensors)
                        .map(|n| format!(", {}", callback_buffer(side, n)))
                        .collect();
                    format!("own{side}_{number}(point.re, point.im, {at}{data})")
                }
                Step::Closure { .. } => unreachable!("the plan refused it"),
            };
            emit!(text, "point = {result};");
            tensor += step.tensors();
        }
    }
}

fn read(scalar: DType, storage: Storage, at: &str) -> String {
    let [first, second] = [0, 1].map(|part| operand_buffer(0, part));
    match storage {
        Storage::Real => format!("make_complex(load_{scalar}({first}, {at}), real(0))"),
        Storage::Planar => {
            format!("make_complex(load_{scalar}({first}, {at}), load_{scalar}({second}, {at}))")
        }
        Storage::Interleaved => format!("load_c{scalar}({first}, {at})"),
    }
}
