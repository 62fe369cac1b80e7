//! A tensor whose parts are on several devices.

use core_tensor::{DType, Error, Layout, Queue, Result, Tensor};

use super::Division;
use super::division::{Region, element_count, shape_of};

/// A tensor that is divided into parts, each a contiguous [`Tensor`] on a queue of its own choice.
///
/// The devices may be of different kinds, and one may hold several parts. Clones share the memory.
#[derive(Clone, Debug)]
pub struct DividedTensor {
    shape: Vec<usize>,
    division: Division,
    parts: Vec<Tensor>,
}

impl DividedTensor {
    /// Copies each part of `tensor` to its queue.
    ///
    /// # Errors
    /// If the division does not suit the shape, there is not one queue for each part, or memory
    /// runs out.
    pub fn scatter(tensor: &Tensor, division: &Division, queues: &[Queue]) -> Result<Self> {
        let division = checked("scatter", division, tensor.shape(), queues.len(), "queues")?;
        let copy = |(region, queue): (Region, &Queue)| {
            let part = Tensor::empty(&shape_of(&region), tensor.dtype(), queue)?;
            if element_count(&region) > 0 {
                view(tensor, &region)?.transfer_into(&part)?;
            }
            Ok(part)
        };
        let parts = division.regions(tensor.shape()).into_iter().zip(queues).map(copy);
        Ok(Self { shape: tensor.shape().to_vec(), parts: parts.collect::<Result<_>>()?, division })
    }

    /// A tensor of `shape`, from parts that are on their devices already. Nothing is copied.
    ///
    /// # Errors
    /// If the parts are not contiguous, differ in dtype, or do not have the shapes that
    /// [`Division::ranges`] gives.
    pub fn from_parts(shape: &[usize], division: &Division, parts: Vec<Tensor>) -> Result<Self> {
        let operation = "from_parts";
        let division = checked(operation, division, shape, parts.len(), "tensors")?;
        for (number, (part, region)) in parts.iter().zip(division.regions(shape)).enumerate() {
            let (expected, dtype) = (shape_of(&region), parts[0].dtype());
            let fault = if part.shape() != expected {
                format!("needs shape {expected:?}, and has {:?}", part.shape())
            } else if part.dtype() != dtype {
                format!("is {}, and part 0 is {dtype}", part.dtype())
            } else if !part.layout().is_contiguous() {
                format!("has strides {:?}, and must be contiguous", part.strides())
            } else {
                continue;
            };
            return Err(Error::invalid(operation, format!("part {number} {fault}")));
        }
        Ok(Self { shape: shape.to_vec(), division, parts })
    }

    /// Copies all parts to one contiguous tensor on `queue`.
    ///
    /// # Errors
    /// If memory runs out, or a device was lost.
    pub fn gather(&self, queue: &Queue) -> Result<Tensor> {
        let whole = Tensor::empty(&self.shape, self.dtype(), queue)?;
        for (part, region) in self.parts.iter().zip(self.division.regions(&self.shape)) {
            if element_count(&region) > 0 {
                part.transfer_into(&view(&whole, &region)?)?;
            }
        }
        Ok(whole)
    }

    /// The shape of the whole tensor.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.parts[0].dtype()
    }

    /// Which indices each part holds.
    pub fn division(&self) -> &Division {
        &self.division
    }

    /// The parts, in the order of [`Division::ranges`].
    pub fn parts(&self) -> &[Tensor] {
        &self.parts
    }
}

/// Resolves the division, and checks that it has `count` parts.
fn checked(
    operation: &'static str,
    division: &Division,
    shape: &[usize],
    count: usize,
    things: &str,
) -> Result<Division> {
    let division = division.resolved(operation, Layout::contiguous(shape)?.rank())?;
    let parts = division.part_count();
    if parts != count {
        let reason = format!("the division has {parts} parts, and there are {count} {things}");
        return Err(Error::invalid(operation, reason));
    }
    Ok(division)
}

fn view(whole: &Tensor, region: &Region) -> Result<Tensor> {
    let mut ranges = region.iter().zip(0..);
    ranges.try_fold(whole.clone(), |view, (range, axis)| view.slice(axis, range.clone(), 1))
}
