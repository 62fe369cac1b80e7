//! Fitting a video's frames to the input of a model: its layout, its size and its batches.

use anyhow::{bail, ensure};
use core_tensor::Tensor;
use model_pte::ValueInfo;
use video_frame::FrameFormat;

use crate::format_options::{FormatOptions, Layout};
use crate::output::Kind;

/// A dynamic batch's upper bound is often far more than is worth holding in memory.
const DYNAMIC_BATCH_SIZE: usize = 16;

/// Where the channels are in a model's input. The batch is always its first axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    /// `[N, C, H, W]` or `[N, H, W, C]`.
    Images(Layout),
    /// `[N, T, C, H, W]` or `[N, T, H, W, C]`.
    Clips(Layout),
    /// `[N, C, T, H, W]`.
    ClipsByChannel,
}

impl Order {
    fn layout(self) -> Layout {
        match self {
            Self::Images(layout) | Self::Clips(layout) => layout,
            Self::ClipsByChannel => Layout::Nchw,
        }
    }

    fn time_axis(self) -> Option<usize> {
        match self {
            Self::Images(_) => None,
            Self::Clips(_) => Some(1),
            Self::ClipsByChannel => Some(2),
        }
    }

    /// The channels, the height and the width in a shape that has this order.
    fn picture(self, shape: &[usize]) -> [usize; 3] {
        let [first, second, third] = [3, 2, 1].map(|back| shape[shape.len() - back]);
        match self {
            Self::ClipsByChannel => [shape[1], second, third],
            _ if self.layout() == Layout::Nhwc => [third, first, second],
            _ => [first, second, third],
        }
    }
}

/// A model's input, read as a batch of images or of clips.
#[derive(Debug)]
pub(super) struct PictureInput<'a> {
    declared: &'a ValueInfo,
    order: Order,
}

impl<'a> PictureInput<'a> {
    /// Finds the order in which an axis has as many channels as the frames can have.
    pub(super) fn new(
        declared: &'a ValueInfo,
        format: &FormatOptions,
        time_axis: Option<u8>,
    ) -> anyhow::Result<Self> {
        let shape = declared.shape();
        let orders: &[Order] = match shape.len() {
            _ if shape.contains(&0) => &[],
            4 => &[Order::Images(Layout::Nchw), Order::Images(Layout::Nhwc)],
            5 => &[Order::ClipsByChannel, Order::Clips(Layout::Nchw), Order::Clips(Layout::Nhwc)],
            _ => &[],
        };
        ensure!(!orders.is_empty(), "that is not a batch of images or of clips");
        let with_channels = |channels: usize| {
            Vec::from_iter(orders.iter().copied().filter(|order| {
                order.picture(shape)[0] == channels
                    && format.layout.is_none_or(|layout| layout == order.layout())
                    && time_axis.is_none_or(|axis| order.time_axis() == Some(axis.into()))
            }))
        };
        let counts = format.channels().map_or(vec![3, 1], |count| vec![count]);
        let fitting = counts.iter().map(|&count| with_channels(count)).find(|all| !all.is_empty());
        match fitting.as_deref() {
            Some(&[order]) => Ok(Self { declared, order }),
            Some(_) => bail!("its channels could be on several axes; give --layout or --time-axis"),
            None => bail!("with these options, none of its axes can hold {} channels", counts[0]),
        }
    }

    /// The frames of a clip, if the model takes clips.
    pub(super) fn clip_frames(&self) -> Option<usize> {
        self.order.time_axis().map(|axis| self.declared.shape()[axis])
    }

    /// The format of the options, completed with what the model declares.
    pub(super) fn frame_format(
        &self,
        options: FormatOptions,
        seed: u64,
    ) -> anyhow::Result<FrameFormat> {
        let ([channels, height, width], dtype) =
            (self.order.picture(self.declared.shape()), self.declared.dtype());
        // With the wrong scale a model still gives answers, so the scale is never guessed.
        ensure!(
            options.names_a_scale() || !dtype.is_float(),
            "the file does not say how its pixels are scaled; give --normalize imagenet, --mean and \
             --std, --dtype f32 for 0..1, or --dtype u8 for 0..255"
        );
        let options = options.with_defaults([width, height], channels, self.order.layout());
        let format = options.format(Kind::Npy, seed);
        let made = format.storage().0;
        ensure!(dtype.is_float() || dtype.holds(made), "that cannot hold pixels of {made}");
        Ok(format)
    }

    /// `selected` is the shape of all the selected frames, or clips, together.
    pub(super) fn plan(
        &self,
        selected: &[usize],
        batch_size: Option<usize>,
    ) -> anyhow::Result<Plan> {
        let (shape, is_dynamic) = (self.declared.shape(), self.declared.is_dynamic());
        let fits = |size: usize, declared: usize| size == declared || is_dynamic && size < declared;
        let [_, height, width] = Order::Images(self.order.layout()).picture(selected);
        let [_, declared_height, declared_width] = self.order.picture(shape);
        ensure!(
            fits(height, declared_height) && fits(width, declared_width),
            "the frames are {width}x{height}; give --size or --crop {declared_width}x{declared_height}"
        );
        let default_size = if is_dynamic { shape[0].min(DYNAMIC_BATCH_SIZE) } else { shape[0] };
        let batch_size = batch_size.unwrap_or(default_size);
        ensure!(fits(batch_size, shape[0]), "--batch-size cannot be {batch_size}");

        let (leading, frame_shape) = selected.split_at(selected.len() - 3);
        let (rows, clip_frames) = match (self.clip_frames(), leading) {
            (None, _) => (leading.to_vec(), None),
            (Some(declared), _) => {
                let (clips, frames) = match *leading {
                    [clips, frames] => (clips, frames),
                    [frames] if is_dynamic && frames < declared => (1, frames),
                    _ => (leading[0].div_ceil(declared), declared),
                };
                ensure!(fits(frames, declared), "its clips have {declared} frames, not {frames}");
                (vec![clips], Some(frames))
            }
        };
        Ok(Plan {
            rows,
            batch_size,
            clip_frames,
            frame_shape: frame_shape.into(),
            order: self.order,
        })
    }
}

/// How the selected frames are divided into calls of the model. A row is a frame or a clip.
#[derive(Debug)]
pub(super) struct Plan {
    /// The leading axes of each output in the file.
    pub(super) rows: Vec<usize>,
    batch_size: usize,
    clip_frames: Option<usize>,
    frame_shape: Vec<usize>,
    order: Order,
}

impl Plan {
    /// The shape of the indices and times that say which frames each row is for.
    pub(super) fn label_shape(&self) -> Vec<usize> {
        self.rows.iter().copied().chain(self.clip_frames).collect()
    }

    pub(super) fn frames_per_row(&self) -> usize {
        self.clip_frames.unwrap_or(1)
    }

    /// The shape of the frames of one call.
    pub(super) fn frames_shape(&self) -> Vec<usize> {
        [&[self.batch_size.saturating_mul(self.frames_per_row())], &self.frame_shape[..]].concat()
    }

    /// A view of the frames of one call, as the model takes them.
    pub(super) fn input_of(&self, frames: &Tensor) -> core_tensor::Result<Tensor> {
        let Some(clip_frames) = self.clip_frames else { return Ok(frames.clone()) };
        let clips =
            frames.reshape(&[&[self.batch_size, clip_frames], &self.frame_shape[..]].concat())?;
        if self.order == Order::ClipsByChannel { clips.transpose(1, 2) } else { Ok(clips) }
    }

    /// The first `count` rows of an output. The others are for the padding of the last batch.
    pub(super) fn rows_of(&self, output: &Tensor, count: usize) -> anyhow::Result<Tensor> {
        let (shape, size) = (output.shape(), self.batch_size);
        if shape.first() == Some(&size) {
            return Ok(output.slice(0, ..count, 1)?);
        }
        ensure!(size == 1, "its shape {shape:?} has no row for each of the {size} in a batch");
        Ok(output.unsqueeze(0)?)
    }
}
