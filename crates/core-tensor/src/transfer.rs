//! Moving tensors between devices.

use core_types::{Queue, Result};

use crate::Tensor;
use crate::checks::check_destination;
use crate::destination::layout_like;

impl Tensor {
    /// This tensor on `queue`. On another device that is a copy, without gaps and in the same dim
    /// order. On the same device it is a view.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn to(&self, queue: &Queue) -> Result<Self> {
        if self.device() == queue.device() {
            return Self::from_buffer(
                self.buffer().with_queue(queue)?,
                self.dtype(),
                self.layout().clone(),
            );
        }
        let layout = layout_like(self.shape(), self.layout())?;
        let moved = Self::allocate(layout, self.dtype(), queue)?;
        self.transfer_into(&moved)?;
        Ok(moved)
    }

    /// Copies the values to `destination`, which may be on any device.
    ///
    /// # Errors
    /// If the destination has another shape or dtype, or overlaps itself or this tensor.
    pub fn transfer_into(&self, destination: &Self) -> Result<()> {
        check_destination(
            "transfer",
            destination,
            self.shape(),
            self.dtype(),
            destination.device(),
        )?;
        if self.device() == destination.device() {
            return self.copy_into(destination);
        }
        let order = destination.layout().dim_order();
        if !destination.layout().has_dim_order(&order) {
            return self.to(destination.queue())?.copy_into(destination);
        }
        let source = if self.layout().has_dim_order(&order) {
            self.trimmed()?
        } else {
            self.to_dim_order(&order, None)?
        };
        destination.queue().transfer(source.buffer(), destination.trimmed()?.buffer()).map(drop)
    }
}
