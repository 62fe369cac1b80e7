//! The planner's result: phases of local transforms, and of copies between parts.

use std::fmt;

use core_tensor::{DType, Layout};

use super::Request;
use crate::Transform;
use crate::divided::Division;

/// One of a part's three buffers. The data goes back and forth between the two work buffers, and
/// the one that it ends in becomes the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Store {
    Input,
    Work(usize),
}

/// A tensor in one of a part's buffers.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub(crate) part: usize,
    pub(crate) store: Store,
    pub(crate) dtype: DType,
    pub(crate) layout: Layout,
}

/// A transform within one part. With no axes it only copies.
#[derive(Debug)]
pub(crate) struct Local {
    pub(crate) transform: Transform,
    pub(crate) from: View,
    pub(crate) to: View,
    /// The tensors of its store callbacks, as views of the table of chirps.
    pub(crate) chirps: Vec<Layout>,
}

#[derive(Debug)]
pub(crate) enum Phase {
    Transforms(Vec<Local>),
    Exchange {
        division: Division,
        /// Contiguous views that are set to zero first, because the input is padded.
        cleared: Vec<View>,
        /// Each source and destination.
        copies: Vec<[View; 2]>,
    },
}

#[derive(Debug)]
pub(crate) struct Schedule {
    pub(crate) request: Request,
    pub(crate) phases: Vec<Phase>,
    /// The sizes of each part's work buffers.
    pub(crate) work_bytes: Vec<[usize; 2]>,
    pub(crate) output: Division,
    /// The buffer at whose start each part of the output lies.
    pub(crate) result: Store,
    /// The factors of the length, if the four-step algorithm is used.
    pub(crate) factors: Option<[usize; 2]>,
}

impl Phase {
    pub(super) fn exchanged_bytes(&self) -> usize {
        let Self::Exchange { copies, .. } = self else { return 0 };
        let between_parts = copies.iter().filter(|[from, to]| from.part != to.part);
        let sizes = between_parts.map(|[from, _]| from.layout.element_count() * from.dtype.size());
        sizes.fold(0, usize::saturating_add)
    }
}

impl Schedule {
    pub(crate) fn exchanged_bytes(&self) -> usize {
        self.phases.iter().map(Phase::exchanged_bytes).fold(0, usize::saturating_add)
    }

    /// The most that any part allocates.
    pub(super) fn peak_bytes(&self) -> usize {
        self.work_bytes.iter().map(|&[a, b]| a.saturating_add(b)).max().unwrap_or(0)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Request { name, signal, axes, complex, input, .. } = &self.request;
        let precision = complex.real();
        write!(
            out,
            "{name} of {signal:?} over axes {axes:?} in {precision}, divided along {input}"
        )?;
        if let Some([first, second]) = self.factors {
            write!(out, "\n  axis {} is viewed as two axes, of {first} and {second}", axes[0])?;
        }
        for (phase, number) in self.phases.iter().zip(1..) {
            write!(out, "\n  step {number}: ")?;
            match phase {
                Phase::Exchange { division, copies, .. } => {
                    let (bytes, count) = (phase.exchanged_bytes(), copies.len());
                    write!(
                        out,
                        "exchange to {division}: {count} blocks, {bytes} bytes between parts"
                    )?;
                }
                Phase::Transforms(locals) => {
                    let Local { transform: Transform { name, axes, .. }, chirps, .. } = &locals[0];
                    match axes.is_empty() {
                        true => write!(out, "local reordering of the half spectrum")?,
                        false => write!(out, "local {name} over axes {axes:?}")?,
                    }
                    let twiddles = if chirps.is_empty() { "" } else { ", with twiddle factors" };
                    write!(out, "{twiddles}: {} chunks", locals.len())?;
                }
            }
        }
        Ok(())
    }
}
