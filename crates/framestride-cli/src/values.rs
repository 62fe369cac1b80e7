//! Parsers for the values of options. Each error says what was expected.

use std::ops::{Range, RangeInclusive};

use core_types::Limit;

pub(crate) type Parsed<T> = Result<T, &'static str>;

pub(crate) fn index(text: &str) -> Parsed<usize> {
    text.trim().parse().map_err(|_| "expected a whole number, from 0")
}

pub(crate) fn axis(text: &str) -> Parsed<isize> {
    text.trim().parse().map_err(|_| "expected an axis, such as 0 or -1")
}

pub(crate) fn count(text: &str) -> Parsed<usize> {
    index(text).ok().filter(|&count| count > 0).ok_or("expected a whole number above 0")
}

pub(crate) fn size(text: &str) -> Parsed<[usize; 2]> {
    (text.split_once(['x', 'X', '×']))
        .and_then(|(width, height)| Some([count(width).ok()?, count(height).ok()?]))
        .ok_or("expected a width and a height above 0, such as 224x224")
}

/// Seconds, as a number or as a player shows them.
pub(crate) fn time(text: &str) -> Parsed<f64> {
    let number = |part: &str| part.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let is_clock = text.matches(':').count() <= 2 && !text.contains('-');
    let on_clock = || text.split(':').try_fold(0.0, |sum, part| Some(60.0 * sum + number(part)?));
    (number(text).or_else(|| is_clock.then(on_clock)?))
        .ok_or("expected a time, such as 90.5 or 1:30.5")
}

/// A number above zero, or a ratio of two.
pub(crate) fn positive(text: &str) -> Parsed<f64> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let number = |part: &str| part.trim().parse::<f64>().ok().filter(|&number| number > 0.0);
    (number(above).zip(number(below)).map(|(above, below)| above / below))
        .filter(|ratio| ratio.is_normal())
        .ok_or("expected a number above 0, such as 2.5 or 30000/1001")
}

pub(crate) fn positive_range(text: &str) -> Parsed<RangeInclusive<f64>> {
    (text.split_once(".."))
        .and_then(|(low, high)| Some(positive(low).ok()?..=positive(high).ok()?))
        .filter(|range| !range.is_empty())
        .ok_or("expected two numbers above 0, the lower first, such as 0.5..1 or 3/4..4/3")
}

pub(crate) fn probability(text: &str) -> Parsed<f64> {
    (text.trim().parse().ok().filter(|number| (0.0..=1.0).contains(number)))
        .ok_or("expected a number from 0 to 1")
}

/// A time for each end, of which either may be left out.
pub(crate) fn period(text: &str) -> Parsed<Range<f64>> {
    let end = |part: &str, open| if part.is_empty() { Some(open) } else { time(part).ok() };
    (text.split_once(".."))
        .and_then(|(from, to)| Some(end(from, 0.0)?..end(to, f64::INFINITY)?))
        .filter(|period| period.start <= period.end)
        .ok_or("expected a start and a later end, such as 2..4.5, 1:30.. or ..10")
}

pub(crate) fn limit(text: &str) -> Parsed<(Limit, usize)> {
    let named = |name: &str| {
        let name = name.trim().replace('-', "_");
        Limit::ALL.iter().copied().find(|limit| limit.name().eq_ignore_ascii_case(&name))
    };
    (text.split_once('=').and_then(|(name, most)| Some((named(name)?, index(most).ok()?)))).ok_or(
        "expected picture_pixels, frames, tensor_bytes, fft_length or model_steps, then = and a whole number",
    )
}

/// One number for all three channels, or one for each.
pub(crate) fn channels<T: std::str::FromStr + Copy>(text: &str) -> Parsed<[T; 3]> {
    let numbers: Option<Vec<T>> = text.split(',').map(|part| part.trim().parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[all]) => Ok([all; 3]),
        Some(&[first, second, third]) => Ok([first, second, third]),
        _ => Err("expected one number in range, or three with commas between them"),
    }
}
