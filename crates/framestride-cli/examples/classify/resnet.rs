//! ResNet-18, under the names that timm and torchvision give its weights.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use core_tensor::{Conv2d, DimOrder, Pool2d, Queue, Tensor, load_safetensors};

const BATCH_NORM_EPSILON: f64 = 1e-5;

/// A convolution, with the batch normalisation that follows it folded in.
struct Layer {
    weights: Tensor,
    bias: Tensor,
    options: Conv2d,
}

struct Block {
    layers: [Layer; 2],
    shortcut: Option<Layer>,
}

pub(crate) struct ResNet {
    stem: Layer,
    blocks: Vec<Block>,
    head: Tensor,
    head_bias: Tensor,
}

struct Weights(BTreeMap<String, Tensor>);

impl Weights {
    fn get(&self, layer: &str, part: &str) -> Result<&Tensor> {
        let name = format!("{layer}.{part}");
        self.0.get(&name).with_context(|| format!("ResNet-18 needs a tensor named {name}"))
    }

    fn layer(&self, convolution: &str, norm: &str, stride: usize) -> Result<Layer> {
        let deviation = self.get(norm, "running_var")?.add(BATCH_NORM_EPSILON)?.sqrt()?;
        let scale = self.get(norm, "weight")?.div(&deviation)?;
        let bias = self.get(norm, "bias")?.sub(&self.get(norm, "running_mean")?.mul(&scale)?)?;
        let scale = scale.reshape(&[scale.layout().element_count(), 1, 1, 1])?;
        let weights = self.get(convolution, "weight")?.mul(&scale)?;
        let options = Conv2d::new().stride([stride; 2]).padding([weights.shape()[2] / 2; 2]);
        let weights = weights.to_dim_order(&DimOrder::new(&[2, 3, 1, 0])?, None)?;
        Ok(Layer { weights, bias, options })
    }

    fn block(&self, stage: usize, place: usize) -> Result<Block> {
        let name = |part: &str| format!("layer{stage}.{place}.{part}");
        let stride = if stage > 1 && place == 0 { 2 } else { 1 };
        let shortcut = || self.layer(&name("downsample.0"), &name("downsample.1"), stride);
        Ok(Block {
            layers: [
                self.layer(&name("conv1"), &name("bn1"), stride)?,
                self.layer(&name("conv2"), &name("bn2"), 1)?,
            ],
            shortcut: (stride > 1).then(shortcut).transpose()?,
        })
    }
}

impl Layer {
    fn apply(&self, images: &Tensor) -> core_tensor::Result<Tensor> {
        images.conv2d(&self.weights, Some(&self.bias), self.options)
    }
}

impl ResNet {
    pub(crate) fn load(path: &Path, queue: &Queue) -> Result<Self> {
        let weights = Weights(load_safetensors(path, queue)?);
        let blocks = (0..8).map(|number| weights.block(1 + number / 2, number % 2));
        Ok(Self {
            stem: weights.layer("conv1", "bn1", 2)?,
            blocks: blocks.collect::<Result<_>>()?,
            head: weights.get("fc", "weight")?.transpose(0, 1)?,
            head_bias: weights.get("fc", "bias")?.clone(),
        })
    }

    pub(crate) fn logits(&self, images: &Tensor) -> core_tensor::Result<Tensor> {
        let pool = Pool2d::new([3, 3]).stride([2, 2]).padding([1, 1]);
        // ReLU and max pooling commute, and pooling first leaves ReLU a quarter of the work.
        let mut features = self.stem.apply(images)?.max_pool2d(pool)?.relu()?;
        for Block { layers: [first, second], shortcut } in &self.blocks {
            let change = second.apply(&first.apply(&features)?.relu()?)?;
            if let Some(shortcut) = shortcut {
                features = shortcut.apply(&features)?;
            }
            features = change.add(&features)?.relu()?;
        }
        features.mean([2, 3])?.matmul(&self.head)?.add(&self.head_bias)
    }
}
