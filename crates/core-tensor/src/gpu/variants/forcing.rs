//! Overriding the choice of variants on one thread, so that tests can run each of them.

use std::cell::RefCell;

use core_types::Result;

use super::Variant;

thread_local!(static FORCED: RefCell<Option<(Variant, Forced)>> = const { RefCell::new(None) });

/// What the operations under [`with_variant`] met.
#[derive(Clone, Debug, Default)]
pub struct Forced {
    /// Each variant that could have served one of them, apart from the plain one.
    pub offered: Vec<Variant>,
    /// Whether the forced variant passed its check, and was chosen for one of them.
    pub was_used: bool,
}

/// Runs `body`. Its operations use `variant` wherever that is offered and passes its check, however
/// small they are, and the plain kernels elsewhere.
pub fn with_variant<T>(variant: Variant, body: impl FnOnce() -> T) -> (T, Forced) {
    /// Restores the earlier override when it is dropped, also after a panic.
    struct Restore(Option<(Variant, Forced)>);
    impl Drop for Restore {
        fn drop(&mut self) {
            FORCED.set(self.0.take());
        }
    }
    let _restore = Restore(FORCED.replace(Some((variant, Forced::default()))));
    let value = body();
    (value, FORCED.take().expect("a nested call restores it").1)
}

/// The choice among `offered`, or `None` if this thread has no override.
pub(super) fn choose(
    offered: &[Variant],
    is_correct: impl FnOnce(Variant) -> Result<bool>,
) -> Option<Result<Variant>> {
    let wanted = FORCED.with_borrow(|forced| Some(forced.as_ref()?.0))?;
    // A check runs operations of its own, which are not the caller's and so are not noted.
    let (is_usable, _) =
        with_variant(Variant::Plain, || Ok(offered.contains(&wanted) && is_correct(wanted)?));
    Some(is_usable.map(|is_usable| {
        FORCED.with_borrow_mut(|forced| {
            let (_, met) = forced.as_mut().expect("it was restored");
            met.was_used |= is_usable;
            for variant in offered {
                if !met.offered.contains(variant) {
                    met.offered.push(*variant);
                }
            }
        });
        if is_usable { wanted } else { Variant::Plain }
    }))
}
