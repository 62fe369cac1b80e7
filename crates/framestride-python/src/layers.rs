//! Norms and attention, with the arguments of `torch.nn.functional`.

use core_tensor::{Attention, DType, Error, Result, Tensor as Core};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::arguments::{Count, GivenTensor, Integers};
use crate::operations::{Object, Out, either_form, produce};

/// The number of axes in `normalized`, which must be the last of the tensor's shape.
fn count_axes(operation: &str, x: &Core, normalized: &[usize]) -> PyResult<usize> {
    let shape = x.shape();
    shape.ends_with(normalized).then_some(normalized.len()).ok_or_else(|| {
        PyValueError::new_err(format!(
            "{operation}: shape {shape:?} does not end in {normalized:?}"
        ))
    })
}

/// `(x - mean) / sqrt(variance + eps) * weight + bias` over the last axes, as in PyTorch.
#[pyfunction]
#[pyo3(signature = (x, normalized_shape, weight = None, bias = None, eps = 1e-5, *, out = None) -> "Tensor")]
#[pyo3(text_signature = "(x, normalized_shape, weight=None, bias=None, eps=1e-05, *, out=None)")]
pub(crate) fn layer_norm<'py>(
    x: GivenTensor<'py>,
    normalized_shape: Integers<usize>,
    weight: Option<GivenTensor<'py>>,
    bias: Option<GivenTensor<'py>>,
    eps: f64,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let (py, x, weight, bias) = (x.object.py(), &*x, weight.as_deref(), bias.as_deref());
    let axes = count_axes("layer_norm", x, &normalized_shape.0)?;
    either_form!(py, out, Core::layer_norm, Core::layer_norm_into, x, axes, weight, bias, eps)
}

/// `x / sqrt(mean(x * x) + eps) * weight` over the last axes, as in PyTorch. The default `eps` is
/// the epsilon of float32, or of float64 for that dtype.
#[pyfunction]
#[pyo3(signature = (x, normalized_shape, weight = None, eps = None, *, out = None) -> "Tensor")]
pub(crate) fn rms_norm<'py>(
    x: GivenTensor<'py>,
    normalized_shape: Integers<usize>,
    weight: Option<GivenTensor<'py>>,
    eps: Option<f64>,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let (py, x, weight) = (x.object.py(), &*x, weight.as_deref());
    let axes = count_axes("rms_norm", x, &normalized_shape.0)?;
    let eps =
        eps.unwrap_or(if x.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() });
    either_form!(py, out, Core::rms_norm, Core::rms_norm_into, x, axes, weight, eps)
}

/// Normalises each group of channels of `[batch, channels, ...]`, as in PyTorch.
#[pyfunction]
#[pyo3(signature = (x, num_groups, weight = None, bias = None, eps = 1e-5, *, out = None) -> "Tensor")]
#[pyo3(text_signature = "(x, num_groups, weight=None, bias=None, eps=1e-05, *, out=None)")]
pub(crate) fn group_norm<'py>(
    x: GivenTensor<'py>,
    num_groups: Count,
    weight: Option<GivenTensor<'py>>,
    bias: Option<GivenTensor<'py>>,
    eps: f64,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    let (py, x, weight, bias) = (x.object.py(), &*x, weight.as_deref(), bias.as_deref());
    let groups = num_groups.0;
    either_form!(py, out, Core::group_norm, Core::group_norm_into, x, groups, weight, bias, eps)
}

/// Repeats each head of a key or a value for its group of the query's heads.
fn with_heads_of(query: &Core, shared: &Core) -> Result<Core> {
    let (mut shape, refuse) =
        (shared.shape().to_vec(), |reason| Error::invalid("attention", reason));
    let (&[.., wanted, _, _], &[.., heads, _, _]) = (query.shape(), shared.shape()) else {
        return Err(refuse("enable_gqa needs an axis of heads".into()));
    };
    if heads == 0 || !wanted.is_multiple_of(heads) {
        return Err(refuse(format!("the query's {wanted} heads are not a multiple of {heads}")));
    }
    let axis = shape.len() - 3;
    let grouped = [&shape[..=axis], &[wanted / heads], &shape[axis + 1..]].concat();
    shape[axis] = wanted;
    shared.unsqueeze(-3)?.expand(&grouped)?.reshape(&shape)
}

/// `softmax(scale * query @ key.mT + attn_mask) @ value`, as in PyTorch, without storing the scores.
/// A mask of bools is true for the keys that take part. `dropout_p` must be 0.
#[pyfunction]
#[pyo3(signature = (
    query, key, value, attn_mask = None, dropout_p = 0.0, is_causal = false,
    *, scale = None, enable_gqa = false, out = None,
) -> "Tensor")]
#[expect(clippy::too_many_arguments, reason = "they are PyTorch's")]
pub(crate) fn scaled_dot_product_attention<'py>(
    query: GivenTensor<'py>,
    key: GivenTensor<'py>,
    value: GivenTensor<'py>,
    attn_mask: Option<GivenTensor<'py>>,
    dropout_p: f64,
    is_causal: bool,
    scale: Option<f64>,
    enable_gqa: bool,
    out: Out<'py>,
) -> PyResult<Object<'py>> {
    if dropout_p != 0.0 {
        return Err(PyValueError::new_err("dropout_p must be 0, since dropout is for training"));
    }
    let options = if is_causal { Attention::new().causal() } else { Attention::new() };
    let options = scale.into_iter().fold(options, Attention::scale);
    let (py, query, shared, mask) =
        (query.object.py(), &*query, [&*key, &*value], attn_mask.as_deref());
    produce(py, out.as_ref(), |out| {
        let [key, value] =
            shared.map(|x| if enable_gqa { with_heads_of(query, x) } else { Ok(x.clone()) });
        match out {
            None => query.attention(&key?, &value?, mask, options).map(Some),
            Some(out) => query.attention_into(&key?, &value?, mask, options, out).map(|()| None),
        }
    })
}
