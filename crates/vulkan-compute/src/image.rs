//! Three-dimensional images, which always have the general layout once they are written.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use ash::vk;
use core_types::Result;
use core_types::internal::{ImageShape, Memory};
use vk_mem::Alloc;

use crate::context::Context;
use crate::memory::on_device;

pub(crate) const WHOLE_IMAGE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

pub(crate) struct VulkanImage {
    context: Arc<Context>,
    pub(crate) image: vk::Image,
    pub(crate) view: vk::ImageView,
    allocation: vk_mem::Allocation,
}

impl VulkanImage {
    pub(crate) fn new(context: &Arc<Context>, shape: ImageShape) -> Result<Self> {
        // Every device can sample and store these three formats.
        let format = match shape.lane_bytes {
            1 => vk::Format::R8G8B8A8_UINT,
            2 => vk::Format::R16G16B16A16_UINT,
            _ => vk::Format::R32G32B32A32_UINT,
        };
        let [width, height, depth] = shape.extent;
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_3D)
            .format(format)
            .extent(vk::Extent3D { width, height, depth })
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .usage(vk::ImageUsageFlags::SAMPLED | vk::ImageUsageFlags::STORAGE);
        let (image, allocation) = on_device(context, shape.bytes(), |placement| {
            // SAFETY: the extent is within the device's limit.
            unsafe { context.allocator.create_image(&info, placement) }
                .map_err(context.failed_to_allocate("vmaCreateImage", shape.bytes()))
        })?;
        let mut made =
            Self { context: context.clone(), image, view: vk::ImageView::null(), allocation };
        let info = vk::ImageViewCreateInfo::default()
            .image(image)
            .view_type(vk::ImageViewType::TYPE_3D)
            .format(format)
            .subresource_range(WHOLE_IMAGE);
        // SAFETY: the image is bound, and has this type and format.
        made.view = unsafe { context.device.create_image_view(&info, None) }
            .map_err(context.failed("vkCreateImageView"))?;
        Ok(made)
    }

    pub(crate) fn of(memory: &dyn Memory) -> &Self {
        (memory as &dyn Any).downcast_ref().expect("dispatches name only this backend's images")
    }
}

impl Memory for VulkanImage {
    fn address(&self) -> u64 {
        0
    }

    fn host_pointer(&self) -> Option<NonNull<u8>> {
        None
    }
}

impl Drop for VulkanImage {
    fn drop(&mut self) {
        // SAFETY: a command keeps its images until it is complete. A null view is ignored.
        unsafe {
            self.context.device.destroy_image_view(self.view, None);
            self.context.allocator.destroy_image(self.image, &mut self.allocation);
        }
    }
}
