//! The one kind of descriptor set: three images that are read, and one that is written.

use std::sync::Arc;

use ash::prelude::VkResult;
use ash::vk;
use core_types::Result;
use core_types::internal::ImageUse;

use crate::context::Context;
use crate::image::{VulkanImage, WHOLE_IMAGE};

/// The binding of the written image. The images that are read have the lower bindings, and are
/// sampled images so that they go through the texture cache.
const OUTPUT_BINDING: u32 = 3;

fn type_of(binding: u32) -> vk::DescriptorType {
    match binding {
        OUTPUT_BINDING => vk::DescriptorType::STORAGE_IMAGE,
        _ => vk::DescriptorType::SAMPLED_IMAGE,
    }
}

pub(crate) fn create_layout(device: &ash::Device) -> VkResult<vk::DescriptorSetLayout> {
    let bindings = [0, 1, 2, OUTPUT_BINDING].map(|binding| {
        vk::DescriptorSetLayoutBinding::default()
            .binding(binding)
            .descriptor_type(type_of(binding))
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
    });
    let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
    // SAFETY: every device allows this many.
    unsafe { device.create_descriptor_set_layout(&info, None) }
}

/// A descriptor set in a descriptor pool of its own.
pub(crate) struct ImageSet {
    context: Arc<Context>,
    pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
}

impl ImageSet {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Self> {
        let sizes = [(0, OUTPUT_BINDING), (OUTPUT_BINDING, 1)].map(|(first, descriptor_count)| {
            vk::DescriptorPoolSize { ty: type_of(first), descriptor_count }
        });
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        // SAFETY: the sizes are not zero.
        let pool = unsafe { context.device.create_descriptor_pool(&info, None) }
            .map_err(context.failed("vkCreateDescriptorPool"))?;
        let mut made = Self { context: context.clone(), pool, set: vk::DescriptorSet::null() };
        let layouts = [context.set_layout];
        let info =
            vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        // SAFETY: the pool is this thread's alone, and has room for the set.
        made.set = unsafe { context.device.allocate_descriptor_sets(&info) }
            .map_err(context.failed("vkAllocateDescriptorSets"))?[0];
        Ok(made)
    }

    /// Binds `images`. An image that is only written is transitioned from the undefined to the
    /// general layout, which discards its contents.
    ///
    /// # Safety
    /// There is an image, `commands` is recording, and no pending command uses this set.
    pub(crate) unsafe fn bind(&self, commands: vk::CommandBuffer, images: &[ImageUse<'_>]) {
        let device = &self.context.device;
        let read = || {
            images.iter().filter(|used| !used.is_written).map(|used| VulkanImage::of(used.image))
        };
        let written =
            images.iter().find(|used| used.is_written).map(|used| VulkanImage::of(used.image));
        for binding in 0..=OUTPUT_BINDING {
            // Lavapipe dereferences even the bindings that a kernel does not use, so none may be
            // stale.
            let own =
                if binding == OUTPUT_BINDING { written } else { read().nth(binding as usize) };
            let image = own.unwrap_or(VulkanImage::of(images[0].image));
            let info = [vk::DescriptorImageInfo::default()
                .image_view(image.view)
                .image_layout(vk::ImageLayout::GENERAL)];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(self.set)
                .dst_binding(binding)
                .descriptor_type(type_of(binding))
                .image_info(&info);
            // SAFETY: the set is idle, and the image has both usages.
            unsafe { device.update_descriptor_sets(&[write], &[]) }
        }
        if let Some(fresh) = written.filter(|fresh| read().all(|other| other.image != fresh.image))
        {
            let barrier = vk::ImageMemoryBarrier::default()
                .src_access_mask(vk::AccessFlags::SHADER_WRITE)
                .dst_access_mask(vk::AccessFlags::SHADER_WRITE)
                .new_layout(vk::ImageLayout::GENERAL)
                .src_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .dst_queue_family_index(vk::QUEUE_FAMILY_IGNORED)
                .image(fresh.image)
                .subresource_range(WHOLE_IMAGE);
            let (stage, flags) =
                (vk::PipelineStageFlags::COMPUTE_SHADER, vk::DependencyFlags::empty());
            // SAFETY: the buffer is recording.
            unsafe {
                device.cmd_pipeline_barrier(commands, stage, stage, flags, &[], &[], &[barrier])
            }
        }
        let (point, layout) = (vk::PipelineBindPoint::COMPUTE, self.context.pipeline_layout);
        // SAFETY: the buffer is recording, and the layout has this set.
        unsafe { device.cmd_bind_descriptor_sets(commands, point, layout, 0, &[self.set], &[]) }
    }
}

impl Drop for ImageSet {
    fn drop(&mut self) {
        // SAFETY: its recording is not pending when it is dropped.
        unsafe { self.context.device.destroy_descriptor_pool(self.pool, None) }
    }
}
