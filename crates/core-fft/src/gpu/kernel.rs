//! Generates the kernel of one pass, and its tables.
//!
//! In each phase a thread has a few slots. Each slot processes one `item` (a butterfly, a pair or a
//! point) of one `line`, and keeps its points in the register array `held` until all threads have
//! read theirs.

use std::array;
use std::cell::RefCell;

use core_types::internal::{KernelParameter, needs_wide_indices};
use core_types::{Complex, DType, DeviceLimits, KernelSource};

use super::addressing::{Addressing, Number, index};
use super::arguments::Arguments;
use super::edges::Edge;
use super::primes::odd_butterfly;
use super::shape::{Phase, Shape, Stage, Task};
use super::symbols::{Text, emit};
use crate::arithmetic::{Point, Value};
use crate::butterflies::{butterfly, mix_pair, with_radix};
use crate::planner::{Coding, Core, Pass};
use crate::problem::Problem;
use crate::twiddles::{Rader, Roots, chirp, chirp_filter, digit_reversed, pair_twiddle, root};

pub(super) struct Generated {
    pub(super) source: KernelSource,
    pub(super) shape: Shape,
    pub(super) numbers: Vec<Number>,
    pub(super) tables: Vec<Complex<f64>>,
    pub(super) is_wide: bool,
}

struct Generator<'a> {
    text: &'a Text,
    pass: &'a Pass,
    shape: &'a Shape,
    addressing: &'a Addressing<'a>,
    edges: [Edge<'a>; 2],
    rader: Option<Rader>,
    /// The tables start with Bluestein's chirp or Rader's order, if the pass uses either.
    tables: RefCell<Vec<Complex<f64>>>,
}

pub(super) fn generate(problem: &Problem, pass: &Pass, limits: &DeviceLimits) -> Generated {
    let precision = problem.precision();
    let (text, shape, addressing) =
        (Text::new(precision), Shape::new(pass, limits, precision), Addressing::new(pass));
    let edges = [0, 1].map(|side| Edge::new(&text, problem, pass, side, &addressing));
    let chirped = if pass.chirps.contains(&true) { pass.sizes.complex } else { 0 };
    let rader = shape.is_rader.then(|| Rader::new(pass.length));
    // The order is stored as reals, two to an entry. They are far too small to be rounded.
    let order = rader.iter().flat_map(|rader| rader.order.as_chunks().0);
    let order = order.map(|&[even, odd]| Complex::new(even as f64, odd as f64));
    let tables = RefCell::new((0..chirped).map(|n| chirp(n, chirped)).chain(order).collect());
    let generator = Generator {
        text: &text,
        pass,
        shape: &shape,
        addressing: &addressing,
        edges,
        rader,
        tables,
    };
    (0..shape.phases.len()).for_each(|number| generator.phase(number));

    // The parts of complex `f16` and packed reals are addressed at twice the index, and idle
    // threads have numbers beyond the last line. All of these must fit the index type.
    let extents = pass
        .places
        .iter()
        .flat_map(|place| [place.pattern.span(), place.pattern.shape.iter().product()]);
    let threads = pass.lines().div_ceil(shape.lines).saturating_mul(shape.threads.max(shape.lines));
    let largest =
        extents.chain([threads, pass.sizes.signal, generator.tables.borrow().len()]).max();
    let is_wide = needs_wide_indices(largest.unwrap_or(0).saturating_mul(2));
    let source = generator.declare(problem, precision).wide_indices(is_wide);
    let (numbers, tables) = (addressing.numbers.take(), generator.tables.take());
    Generated { source, shape, numbers, tables, is_wide }
}

impl Generator<'_> {
    fn declare(&self, problem: &Problem, precision: DType) -> KernelSource {
        let (Shape { lines, threads, tile_strides: [by_line, by_point], .. }, pass) =
            (self.shape, self.pass);
        let functions: String = self.edges.iter().map(Edge::functions).collect();
        let body =
            format!("KERNEL {{\nidx first_line = GROUP_X * {lines};\n{}}}\n", self.text.take());
        let name = format!("{}_{precision}_{}_of_{}", problem.name, pass.length, pass.sizes.signal);
        let (shift, is_f64) = (self.shape.swizzle.unwrap_or(0), precision == DType::F64);
        let source =
            KernelSource::dialect(name, [framestride_shaders::FFT, &functions, &body].concat())
                .group_size([*threads as u32, 1, 1])
                .uses_f64(is_f64)
                .define("TILE_POINTS", self.shape.shared_bytes / (2 * precision.size()))
                .define("LINE_STRIDE", by_line)
                .define("POINT_STRIDE", by_point)
                .define("SWIZZLE_SHIFT", shift)
                .define("SWIZZLE_MASK", Shape::swizzle_mask(shift));
        let counts = self.edges.each_ref().map(Edge::buffer_counts);
        Arguments::declare(source, "", (counts, precision, self.addressing.numbers.borrow().len()))
    }

    /// Appends a table. The returned function gives the kernel's expression for one of its entries.
    fn table(&self, entries: impl IntoIterator<Item = Complex<f64>>) -> impl Fn(&str) -> String {
        let start = self.tables.borrow().len();
        self.tables.borrow_mut().extend(entries);
        move |at| entry(start, at)
    }

    /// As [`table`](Self::table), for the roots of an order that may be large.
    fn roots(&self, order: usize) -> impl Fn(&str) -> String {
        let Roots { shift, coarse, fine } = Roots::<f64>::new(order);
        let [coarse, fine] =
            [coarse, fine].map(|part| self.table(part.into_iter().map(Point::widen)));
        move |power| {
            let (high, low) = (
                format!("(({power}) >> {shift})"),
                format!("(({power}) & {})", index((1 << shift) - 1)),
            );
            format!("times({}, {})", coarse(&high), fine(&low))
        }
    }

    fn phase(&self, number: usize) {
        let (text, phase) = (self.text, &self.shape.phases[number]);
        let is_global = [number == 0, number + 1 == self.shape.phases.len()];
        let width = match phase.task {
            Task::Move => 1,
            Task::Pair => 2,
            Task::Butterfly { stage, .. } => stage.radix,
        };
        let slots = (self.shape.lines * phase.items).div_ceil(self.shape.threads);
        emit!(text, "{{ Complex held[{}];", slots * width);
        emit!(text, "#define HELD(at) held[slot * {width} + (at)]");
        for side in 0..2 {
            // A phase that both reads and writes shared memory needs a barrier between the two.
            let waits = !is_global.contains(&true);
            if side == 0 || waits {
                self.open_slots(phase, slots);
            }
            emit!(text, "{{");
            let has_filter =
                side == 0 && matches!(phase.task, Task::Butterfly { convolves: true, .. });
            if is_global[side] || has_filter && self.rader.is_none() && !self.pass.is_whole() {
                self.addressing.locate(
                    text,
                    side,
                    self.edges[side].linears().filter(|_| is_global[side]),
                );
            }
            match phase.task {
                Task::Move => self.move_point(side, is_global),
                Task::Pair => self.move_pair(side, is_global),
                Task::Butterfly { stage, convolves, starts, ends } => match side {
                    0 => self.compute(stage, convolves, starts, is_global[0]),
                    _ => self.put(
                        if convolves { Stage { done: 1, ..stage } } else { stage },
                        ends,
                        is_global[1],
                    ),
                },
            }
            emit!(text, "}}");
            if side == 1 || waits {
                emit!(text, "}} }}\n{}", if is_global[1] { "" } else { "BARRIER();" });
            }
        }
        emit!(text, "#undef HELD\n}}");
    }

    fn open_slots(&self, phase: &Phase, slots: usize) {
        let (text, Shape { lines, threads, .. }, items) = (self.text, self.shape, phase.items);
        emit!(text, "UNROLL for (i32 slot = 0; slot < {slots}; slot++) {{");
        emit!(text, "u32 work = u32(LOCAL_X + slot * {threads});");
        emit!(text, "if ({} || work < {}u) {{", slots * threads == lines * items, lines * items);
        match phase.is_across {
            true => emit!(text, "i32 line = i32(work % {lines}u), item = i32(work / {lines}u);"),
            false => emit!(text, "i32 line = i32(work / {items}u), item = i32(work % {items}u);"),
        }
        emit!(text, "Complex point;");
    }

    /// Emits a load (side 0) or a store (side 1) between the variable `point` and point `at` of the
    /// line, in global or in shared memory.
    fn transfer(&self, side: usize, is_global: bool, at: &str) {
        emit!(self.text, "{{");
        if is_global {
            emit!(
                self.text,
                "idx position = start + idx({at}) * {};",
                index(self.pass.steps[side])
            );
        }
        match (side, is_global) {
            (0, true) => self.edges[0].load("position"),
            (_, true) => self.edges[1].store("position"),
            (0, false) => emit!(self.text, "point = get(line, {at});"),
            (_, false) => emit!(self.text, "put(line, {at}, point);"),
        }
        emit!(self.text, "}}");
    }

    fn move_point(&self, side: usize, is_global: [bool; 2]) {
        emit!(self.text, "i32 at = item;");
        if side == 1 && is_global[1] {
            self.twiddle(1);
        }
        self.transfer(side, is_global[side], "at");
        if side == 0 && is_global[0] {
            self.twiddle(0);
        }
        let is_half = self.pass.codings[0] == Coding::Half && self.pass.is_whole();
        if side == 1 && is_global[0] && is_half {
            let signal = self.pass.sizes.signal;
            emit!(
                self.text,
                "if (item > 0) put(line, {signal} - item, make_complex(point.re, -point.im));"
            );
        }
    }

    /// Emits the mixing of points `k` and `half - k`. The spectrum of packed reals has no point
    /// `half`, and the middle point is its own partner.
    fn move_pair(&self, side: usize, is_global: [bool; 2]) {
        let (text, pass, half) = (self.text, self.pass, index(self.pass.sizes.complex));
        let (is_alone, is_to_spectrum) =
            (pass.core == Core::Pairs, is_global[1] && pass.codings[1] == Coding::Paired);
        // In a pass of their own the pairs are the lines, so `start` is that of the lower point.
        let (k, partner) = match is_alone {
            true => ("start", format!("{half} - 2 * start")),
            false => ("idx(item)", format!("i32({half}) - item")),
        };
        let has_half = (side == 1) == is_to_spectrum;
        let has_partner = format!("2 * {k} != {half} && ({has_half} || {k} != 0)");
        if side == 1 {
            emit!(text, "point = HELD(0);");
            self.transfer(1, is_global[1], "item");
            emit!(text, "point = HELD(1);\nif ({has_partner})");
            return self.transfer(1, is_global[1], &partner);
        }
        self.transfer(0, is_global[0], "item");
        emit!(text, "HELD(0) = point;\nif ({has_partner})");
        self.transfer(0, is_global[0], &partner);
        if !is_to_spectrum {
            emit!(text, "if ({k} == 0) {{ HELD(0).im = real(0); point.im = real(0); }}");
        }
        let twiddle_of = |k| pair_twiddle(k, pass.sizes.signal, is_to_spectrum);
        let twiddle = if is_alone {
            let (root, quarter) = (text.point(&self.roots(pass.sizes.signal)(k)), twiddle_of(0).im);
            let sign = root.re.constant(quarter);
            Point { re: -root.im, im: root.re }.scaled([sign; 2])
        } else {
            text.point(&self.table((0..=pass.sizes.complex / 2).map(twiddle_of))(k))
        };
        let scale = twiddle.re.constant(if is_to_spectrum { 0.5 } else { 1.0 });
        let [lower, upper] = mix_pair([text.point("HELD(0)"), text.point("point")], twiddle, scale);
        emit!(text, "HELD(0) = {lower};\nHELD(1) = {upper};");
    }

    /// The position along the axis of point `at`, on a side.
    fn position(&self, side: usize, has_start: bool) -> String {
        let start = if has_start { "start" } else { "idx(0)" };
        format!("({start} + idx(at) * {})", index(self.pass.steps[side]))
    }

    fn twiddle(&self, side: usize) {
        if self.pass.twiddle == Some(side) {
            let step = self.pass.steps[side];
            let root = self.roots(self.pass.length * step)(&format!(
                "idx(at) * (start % {})",
                index(step)
            ));
            emit!(self.text, "point = times(point, {root});");
        }
    }

    /// Where a stage's point `at` is in the line. `is_outer` marks the loads of the first stage and
    /// the stores of the last, which Rader's method permutes.
    fn place(&self, is_outer: bool) -> &'static str {
        match (&self.rader, is_outer) {
            (None, _) => "at",
            (Some(_), false) => "at + 1",
            (Some(_), true) => "i32(load_real(args.tables, idx(at)))",
        }
    }

    /// Emits the loads and the arithmetic of a butterfly, whose results stay in `held`.
    fn compute(&self, stage: Stage, convolves: bool, starts: bool, is_global: bool) {
        let (text, pass, Stage { radix, done }) = (self.text, self.pass, stage);
        self.open_legs(radix);
        if starts && pass.chirps[0] {
            let position = self.position(0, is_global);
            emit!(
                text,
                "point = make_complex(real(0), real(0));\nif ({position} < {}) {{",
                index(pass.sizes.complex)
            );
            self.transfer(0, is_global, "at");
            emit!(text, "point = times(point, {}); }}", entry(0, &position));
        } else {
            self.transfer(0, is_global, self.place(starts));
        }
        if starts && self.rader.is_none() {
            self.twiddle(0);
        } else if done > 1 {
            let powers = (1..radix).flat_map(|leg| (0..done).map(move |within| leg * within));
            let twiddles = self.table(powers.map(|power| root(power, done * radix)));
            let at = format!("(leg - 1) * {done} + i32(u32(item) % {done}u)");
            emit!(text, "if (leg > 0) point = times(point, {});", twiddles(&at));
        }
        emit!(text, "HELD(leg) = point; }}");
        self.butterfly(radix);
        if convolves {
            match &self.rader {
                Some(rader) => self.filter_by_rader(rader, radix),
                None => self.filter_by_bluestein(radix),
            }
            self.butterfly(radix);
        }
    }

    /// Opens a loop over the points of a butterfly, each of which is point `at` of the stage.
    fn open_legs(&self, radix: usize) {
        let length = self.pass.length - usize::from(self.rader.is_some());
        emit!(self.text, "UNROLL for (i32 leg = 0; leg < {radix}; leg++) {{");
        emit!(self.text, "i32 at = item + leg * {};", length / radix);
    }

    fn filter_by_bluestein(&self, radix: usize) {
        let (text, pass) = (self.text, self.pass);
        let (factors, padded) = (&pass.sizes.factors, pass.sizes.factors.iter().product());
        let mut filter = vec![Complex::ZERO; padded];
        for (k, value) in chirp_filter(pass.sizes.complex, padded).into_iter().enumerate() {
            filter[digit_reversed(k, factors)] = value;
        }
        self.open_legs(radix);
        let factor = self.table(filter)(&self.position(0, !pass.is_whole()));
        emit!(text, "point = times(HELD(leg), {factor});");
        emit!(text, "HELD(leg) = make_complex(point.re, -point.im); }}");
    }

    /// The thread that has the zero frequency also deals with point 0 of the line, which no other
    /// thread touches. Output 0 is that point plus the zero frequency. Every other output needs the
    /// point added too, which is the same as adding it to the zero frequency of the product.
    fn filter_by_rader(&self, rader: &Rader, radix: usize) {
        let text = self.text;
        emit!(text, "Complex first = make_complex(real(0), real(0));");
        emit!(
            text,
            "if (item == 0) {{ first = get(line, 0); put(line, 0, plus(first, HELD(0))); }}"
        );
        self.open_legs(radix);
        let factor = self.table(rader.filter.iter().copied())("at");
        emit!(text, "HELD(leg) = times(HELD(leg), {factor}); }}\nHELD(0) = plus(HELD(0), first);");
    }

    fn butterfly(&self, radix: usize) {
        let read = |leg| self.text.point(&format!("HELD({leg})"));
        let results = with_radix!(radix,
            <N, A, B> => butterfly::<_, N, A, B>(array::from_fn(read)).to_vec(),
            _ => if radix == 1 { Vec::new() } else { odd_butterfly(&Vec::from_iter((0..radix).map(read))) });
        results
            .iter()
            .enumerate()
            .for_each(|(leg, result)| emit!(self.text, "HELD({leg}) = {result};"));
    }

    fn put(&self, Stage { radix, done }: Stage, ends: bool, is_global: bool) {
        let (text, pass) = (self.text, self.pass);
        emit!(text, "UNROLL for (i32 leg = 0; leg < {radix}; leg++) {{\npoint = HELD(leg);");
        emit!(
            text,
            "i32 at = i32(u32(item) / {done}u * {}u + u32(item) % {done}u) + leg * {done};",
            done * radix
        );
        if ends && self.rader.is_none() {
            self.twiddle(1);
        }
        if ends && pass.chirps[1] {
            let position = self.position(1, is_global);
            emit!(text, "if ({position} < {}) {{", index(pass.sizes.complex));
            emit!(text, "point = times_conjugate({}, point);", entry(0, &position));
            self.transfer(1, is_global, "at");
            emit!(text, "}}");
        } else {
            self.transfer(1, is_global, self.place(ends));
        }
        emit!(text, "}}");
    }
}

fn entry(start: usize, at: &str) -> String {
    format!("load_complex(args.tables, {} + idx({at}))", index(start))
}
