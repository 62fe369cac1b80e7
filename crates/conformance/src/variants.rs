//! Running a case with each variant of its operations' kernels.

use anyhow::{Context, Result, ensure};
use core_tensor::internal::{Variant, failed_variants, with_variant};
use core_types::Device;

/// Runs `attempt` with the plain kernels, and then with each variant that its operations offer.
///
/// A case whose expected results take long to compute can call this itself, round its operations
/// alone. An outer call then meets no variant, and so runs the case once.
pub(crate) fn with_each_variant(
    device: &Device,
    mut attempt: impl FnMut() -> Result<()>,
) -> Result<()> {
    let (outcome, plain) = with_variant(Variant::Plain, &mut attempt);
    outcome?;
    for variant in plain.offered {
        let (outcome, _) = with_variant(variant, &mut attempt);
        outcome.with_context(|| format!("with the variant {variant:?}"))?;
        expect_no_failed_variant(device)?;
    }
    Ok(())
}

/// A variant that fails its check is replaced by the plain kernel, so the results alone would not
/// reveal the failure.
pub(crate) fn expect_no_failed_variant(device: &Device) -> Result<()> {
    let failed = failed_variants(device);
    ensure!(failed.is_empty(), "these variants fail on this device, and are not used: {failed:?}");
    Ok(())
}
