//! The options of attention.

/// The options of [`Tensor::attention`](crate::Tensor::attention).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Attention {
    pub(super) scale: Option<f64>,
    pub(super) is_causal: bool,
}

impl Attention {
    /// Every query sees every key, and the scale is one over the square root of a query's length.
    pub fn new() -> Self {
        Self::default()
    }

    /// The factor of each dot product of a query and a key.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Query `i` sees only the keys up to `i`.
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }
}
