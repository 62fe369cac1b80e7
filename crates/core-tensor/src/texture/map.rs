//! Element-wise operations on textures.

use std::array;

use core_graph::{Function, Shape};
use core_types::internal::{KernelParameter, KernelSpec};
use core_types::{DType, KernelSource, Launch, Layout, Result, kernel_arguments};
use smallvec::SmallVec;

use super::{Texture, on_texels};
use crate::checks::Description;
use crate::gpu::{self, Indexing, WalkArguments};
use crate::ops::map::gpu::computation::{Computation, ComputationArguments};
use crate::ops::map::operand::{Operand, function_map};
use crate::walk::Walk;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct TextureMap {
    computation: Computation,
    indexing: Indexing,
}

kernel_arguments! {
    struct Arguments<'a>(kernel: &'a TextureMap) {
        map: ComputationArguments<'a> = &kernel.computation,
        /// Bit `n` says that operand `n` is broadcast along the packed axis.
        repeated_lanes: u32,
        /// For each input, its stride in x and then in y: 1, or 0 if it is broadcast along that
        /// axis.
        xy_strides: [isize; 6],
        /// Over the z of each operand.
        walk: WalkArguments = (kernel.indexing, 4),
    }
}

impl KernelSpec for TextureMap {
    fn source(&self) -> KernelSource {
        let source =
            self.computation.source("texels", framestride_shaders::TEXTURE_MAP, self.indexing);
        Arguments::declare(on_texels(source, self.computation.expr().result_dtype()), "", self)
    }
}

impl Texture {
    pub(crate) fn apply(
        function: Function,
        operands: &[Operand<'_, Self>],
        destination: Option<&Self>,
    ) -> Result<Self> {
        let (map, name) = (function_map(function, operands, Self::dtype)?, function.name());
        let textures: SmallVec<[_; 3]> = operands.iter().filter_map(Operand::array).collect();
        let types: SmallVec<[_; 3]> =
            textures.iter().map(|input| input.describe().tensor_type()).collect();
        let ((shape, dtype), first) = (map.infer(&types)?, textures[0]);
        textures.iter().try_for_each(|other| first.device().expect_same(name, other.device()))?;
        textures
            .iter()
            .chain(&destination)
            .try_for_each(|other| first.check_same_packing(name, other))?;
        let result = if let Some(destination) = destination {
            Description { shape: &shape, dtype, device: first.device() }
                .expect(name, destination.describe())?;
            destination.clone()
        } else {
            // SAFETY: the kernel writes it.
            unsafe { Self::allocate(name, &shape, dtype, first.packing, first.queue()) }?
        };
        if result.image.is_empty() {
            return Ok(result);
        }

        let inputs: [_; 3] = array::from_fn(|at| operands.get(at).and_then(Operand::array));
        let layers = [Some(&result), inputs[0], inputs[1], inputs[2]]
            .map(|texture| texture.map(Self::layers));
        let walk = Walk::over(layers.each_ref().map(Option::as_ref));
        let indexing = Indexing::new(walk.axes.len(), 0, []);
        let kernel = TextureMap { computation: Computation::new(&map), indexing };
        let sizes = inputs.map(|input| input.map_or([1; 3], Self::sizes));
        let repeats_lane = sizes.map(|sizes| sizes[result.packing.axis()] == 1);
        // Images are bound by position, so an operand that is a number gets a placeholder, which is
        // never read.
        let [a, b, c] = inputs.map(|input| &input.unwrap_or(first).image);
        let arguments = Arguments {
            map: kernel.computation.arguments(&map, &[&result.image, a, b, c][..=operands.len()]),
            repeated_lanes: gpu::bit_mask([false].into_iter().chain(repeats_lane)),
            xy_strides: array::from_fn(|at| isize::from(sizes[at / 2][at % 2] > 1)),
            walk: WalkArguments::new(&walk, indexing),
        };
        let (compiled, threads) = (result.device().kernel(&kernel)?, result.extent());
        // SAFETY: the inputs broadcast to the result, so each texel is in its image. One thread stores
        // each, after it has fetched any input at the same place.
        unsafe { result.queue().launch(&compiled, &Launch::new(&threads), &arguments.list()) }?;
        drop(arguments);
        Ok(result)
    }

    /// A layout that gives the z coordinate of each layer of each image.
    fn layers(&self) -> Layout {
        let shape: Shape = self.batch().iter().copied().chain([self.image_extent()[2]]).collect();
        Layout::contiguous(&shape).expect("it is no larger than the texture's shape")
    }
}

pub(super) fn standard() -> Vec<KernelSource> {
    let kernels = |dtype| {
        [Function::Relu, Function::Add, Function::Clamp].map(|function| TextureMap {
            computation: Computation::of_function(function, dtype),
            indexing: Indexing::USUAL,
        })
    };
    gpu::sources([DType::F32, DType::F16].into_iter().flat_map(kernels))
}
