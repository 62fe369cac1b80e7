//! The operators that a method can call, each in terms of the methods of `Tensor`.
//!
//! Each file exports its `ROWS`, and `docs/operators.md` lists their names.

mod activations;
mod advanced_indexing;
mod arithmetic;
mod attention;
mod convolution;
mod creation;
mod delegated;
mod elementwise;
mod indexing;
mod joining;
mod masks;
mod norms;
mod padding;
mod pooling;
mod primitives;
mod products;
mod quantized;
mod reductions;
mod resampling;
mod spectral;
mod terms;
#[cfg(test)]
mod tests;
mod views;

use core_types::Result;

use crate::call::Call;
use crate::value::Value;

pub(crate) type Operator = fn(&Call<'_>) -> Result<Value>;

#[rustfmt::skip]
const TABLE: &[&[Row]] = &[
    activations::ROWS,
    advanced_indexing::ROWS,
    arithmetic::ROWS,
    attention::ROWS,
    convolution::ROWS,
    creation::ROWS,
    delegated::ROWS,
    elementwise::ROWS,
    indexing::ROWS,
    joining::ROWS,
    masks::ROWS,
    norms::ROWS,
    padding::ROWS,
    pooling::ROWS,
    primitives::ROWS,
    products::ROWS,
    quantized::ROWS,
    reductions::ROWS,
    resampling::ROWS,
    spectral::ROWS,
    views::ROWS,
];

/// Delegates may name these without the `_copy` that their rows have.
const VIEWS: &[&str] = &[
    "alias",
    "as_strided",
    "detach",
    "diagonal",
    "expand",
    "narrow",
    "permute",
    "select",
    "slice",
    "split",
    "split_with_sizes",
    "squeeze",
    "t",
    "transpose",
    "unbind",
    "unfold",
    "unsqueeze",
    "view",
    "view_as_complex",
    "view_as_real",
];

/// Some overloads of an operator, and the function that computes them.
struct Row {
    /// With its namespace, such as `aten::add`.
    name: &'static str,
    /// `None` stands for all.
    overloads: Option<&'static [&'static str]>,
    operator: Operator,
}

impl Row {
    /// A row for an operator whose overloads all have their arguments in the same places.
    const fn all(name: &'static str, operator: Operator) -> Self {
        Self { name, overloads: None, operator }
    }

    /// A row for these overloads. No rule leads from the portable spelling to the functional one
    /// (`any.out` is `any.dim`), so both are listed. The overload without a name is `default`.
    const fn only(
        name: &'static str,
        overloads: &'static [&'static str],
        operator: Operator,
    ) -> Self {
        Self { name, overloads: Some(overloads), operator }
    }

    fn serves(&self, name: &str, overload: &str) -> bool {
        self.name == name && self.overloads.is_none_or(|listed| listed.contains(&overload))
    }
}

fn rows() -> impl Iterator<Item = &'static Row> {
    TABLE.iter().copied().flatten()
}

/// The operator of this name and overload, as [`OperatorCall`](crate::method::OperatorCall) spells them.
pub(crate) fn find(operator: &str, overload: &str) -> Option<Operator> {
    let overload = if overload.is_empty() { "default" } else { overload };
    let named = |name: &str| rows().find(|row| row.serves(name, overload)).map(|row| row.operator);
    named(operator).or_else(|| match operator.strip_prefix("aten::")? {
        view if VIEWS.contains(&view) => named(&format!("{operator}_copy")),
        // An operator that works in place returns its new value here, as the functional one does.
        _ => named(operator.strip_suffix('_')?),
    })
}

/// The name of every operator, with its namespace.
#[cfg(test)]
pub(crate) fn names() -> std::collections::BTreeSet<&'static str> {
    rows().map(|row| row.name).collect()
}
