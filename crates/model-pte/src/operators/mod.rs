//! The operators that a method can call, each in terms of the methods of `Tensor`.

use core_types::Result;

use crate::call::Call;
use crate::value::Value;

pub(crate) type Operator = fn(&Call<'_>) -> Result<Value>;

/// The operator of this name and overload, as [`OperatorCall`](crate::method::OperatorCall) spells them.
pub(crate) fn find(_operator: &str, _overload: &str) -> Option<Operator> {
    None
}
