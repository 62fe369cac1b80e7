//! Element-wise operations on textures.

use std::array;

use core_types::internal::KernelSpec;
use core_types::{Argument, DType, KernelSource, Launch, Layout, Result};

use super::{Texture, on_texels};
use crate::checks::{Description, Shape};
use crate::elementwise::kernel::Computation;
use crate::elementwise::op::Op;
use crate::elementwise::{Operand, Signature};
use crate::gpu::{self, Indexing, WalkArguments};
use crate::walk::Walk;

/// The first of the flags that say that an input has one element along the packed axis.
const REPEATS_LANE: u32 = 1 << 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spec(Computation, Indexing);

impl KernelSpec for Spec {
    fn source(&self) -> KernelSource {
        let Self(computation, indexing) = *self;
        let source =
            computation.source("texels", framestride_shaders::TEXTURE_ELEMENTWISE, indexing);
        let source =
            gpu::declare_arrays(on_texels(source, computation.result_dtype()), 6, &["moves"]);
        indexing.declare_walk(source, "", 4)
    }
}

impl Texture {
    pub(crate) fn apply(
        op: Op,
        operands: &[Operand<'_, Self>],
        destination: Option<&Self>,
    ) -> Result<Self> {
        let (signature, name) = (Signature::new(op, operands, Self::describe)?, op.name());
        let (shape, dtype) = (&signature.shape[..], signature.result_dtype());
        let inputs: [_; 3] = array::from_fn(|at| operands.get(at).and_then(Operand::array));
        let first = inputs.into_iter().flatten().next().expect("the signature has one");
        inputs
            .into_iter()
            .chain([destination])
            .flatten()
            .try_for_each(|other| first.check_same_packing(name, other))?;
        let result = if let Some(destination) = destination {
            Description { shape, dtype, device: first.device() }
                .expect(name, destination.describe())?;
            destination.clone()
        } else {
            // SAFETY: the kernel writes it.
            unsafe { Self::allocate(name, shape, dtype, first.packing, first.queue()) }?
        };
        if result.image.is_empty() {
            return Ok(result);
        }

        let layers = [Some(&result), inputs[0], inputs[1], inputs[2]]
            .map(|texture| texture.map(Self::layers));
        let walk = Walk::over(layers.each_ref().map(Option::as_ref));
        let (computation, indexing) =
            (Computation::of(signature.op, signature.dtype), Indexing::new(walk.axes.len(), 0, []));
        let kernel = result.device().kernel(&Spec(computation, indexing))?;
        let sizes = inputs.map(|input| input.map_or([1; 3], Self::sizes));
        let flags = (0..3)
            .filter(|&at| sizes[at][result.packing.axis()] == 1)
            .map(|at| REPEATS_LANE << at)
            .sum();
        let moves =
            sizes.map(|[width, height, _]| [isize::from(width > 1), isize::from(height > 1)]);
        // Images are bound in order, so a number's place is held by one that is not read.
        let [a, b, c] = inputs.map(|input| &input.unwrap_or(first).image);
        let walk_arguments = WalkArguments::new(&walk, indexing);
        let mut arguments = computation.arguments(
            signature.op,
            flags,
            &[&result.image, a, b, c],
            signature.constants,
        );
        arguments.push(Argument::Indices(moves.as_flattened()));
        arguments.extend(walk_arguments.list());
        // SAFETY: the inputs broadcast to the result, so each texel is in its image. One thread stores
        // each, after it has fetched any input at the same place.
        unsafe { result.queue().launch(&kernel, &Launch::new(&result.extent()), &arguments) }?;
        drop(arguments);
        Ok(result)
    }

    /// The z of each layer of each image.
    fn layers(&self) -> Layout {
        let shape: Shape = self.batch().iter().copied().chain([self.image_extent()[2]]).collect();
        Layout::contiguous(&shape).expect("it is no larger than the texture's shape")
    }
}

pub(super) fn standard() -> Vec<KernelSource> {
    let ops = |dtype| {
        [Op::Relu, Op::Add, Op::Clamp].map(|op| Spec(Computation::of(op, dtype), Indexing::USUAL))
    };
    gpu::sources([DType::F32, DType::F16].into_iter().flat_map(ops))
}
