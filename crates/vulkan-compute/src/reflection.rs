//! What a SPIR-V module asks of the device. Drivers check none of it.

use std::collections::HashMap;
use std::iter;

use core_types::internal::KernelNeeds;
use spirv::{BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass};

/// The specialisation constants of a work group's size are 0, 1 and 2. This one is the number of
/// bytes of dynamic shared memory.
pub(crate) const SHARED_BYTES_CONSTANT: u32 = 3;
pub(crate) const HEADER_WORDS: usize = 5;

/// Those that every device we open has.
const CAPABILITIES: [Capability; 8] = [
    Capability::Matrix,
    Capability::Shader,
    Capability::Int64,
    Capability::GroupNonUniform,
    Capability::StorageBuffer8BitAccess,
    Capability::StorageBuffer16BitAccess,
    Capability::PhysicalStorageBufferAddresses,
    Capability::SignedZeroInfNanPreserve,
];

/// What a module may use beyond those.
#[derive(Clone, Copy, Default)]
pub(crate) struct Allowed {
    pub(crate) f64: bool,
    pub(crate) images: bool,
    pub(crate) matrices: bool,
}

/// The needs of the entry point `name`, or why the device cannot run it.
pub(crate) fn inspect(module: &[u32], name: &str, allowed: Allowed) -> Result<KernelNeeds, String> {
    if module.len() < HEADER_WORDS || module[0] != spirv::MAGIC_NUMBER {
        return Err("it is not SPIR-V".into());
    }
    let mut survey = Survey::default();
    for instruction in instructions(module) {
        let instruction = instruction.ok_or("the module is cut short")?;
        if let Some(operation) = Op::from_u32(instruction[0] & 0xffff) {
            survey.note(operation, &instruction[1..], name, allowed)?;
        }
    }
    survey.entry.ok_or_else(|| format!("it has no compute entry point named {name}"))?;
    Ok(survey.needs)
}

/// The instructions after the header. The last item is `None` if the module is cut short.
pub(crate) fn instructions(module: &[u32]) -> impl Iterator<Item = Option<&[u32]>> {
    let mut rest = &module[HEADER_WORDS..];
    iter::from_fn(move || {
        let words = (rest.first()? >> 16) as usize;
        let (instruction, later) = rest.split_at_checked(words).filter(|_| words > 0).unzip();
        rest = later.unwrap_or_default();
        Some(instruction)
    })
}

#[derive(Default)]
struct Survey {
    needs: KernelNeeds,
    entry: Option<u32>,
    /// What overrides the entry point's own size of work group.
    group_size_id: Option<u32>,
    constants: HashMap<u32, u32>,
    specialisations: HashMap<u32, u32>,
    /// Of each type, or of what it points to.
    bytes: HashMap<u32, u32>,
}

impl Survey {
    fn note(
        &mut self,
        operation: Op,
        operands: &[u32],
        name: &str,
        allowed: Allowed,
    ) -> Result<(), String> {
        let bytes = |id: u32| self.bytes.get(&id).copied().unwrap_or(0);
        let (id, size) = match (operation, operands) {
            (Op::TypeBool, &[id]) => (id, 4),
            (Op::TypeInt | Op::TypeFloat, &[id, bits, ..]) => (id, bits / 8),
            (Op::TypeVector | Op::TypeMatrix, &[id, part, count]) => {
                (id, bytes(part).saturating_mul(count))
            }
            // An array of specialised length is the dynamic one, which the launch accounts for.
            (Op::TypeArray, &[id, element, length]) => (
                id,
                bytes(element).saturating_mul(self.constants.get(&length).copied().unwrap_or(0)),
            ),
            (Op::TypeStruct, &[id, ref members @ ..]) => {
                (id, members.iter().map(|&member| bytes(member)).fold(0, u32::saturating_add))
            }
            (Op::TypePointer, &[id, _, target]) => (id, bytes(target)),
            _ => return self.note_use(operation, operands, name, allowed),
        };
        self.bytes.insert(id, size);
        Ok(())
    }

    fn note_use(
        &mut self,
        operation: Op,
        operands: &[u32],
        name: &str,
        allowed: Allowed,
    ) -> Result<(), String> {
        const COMPUTE: u32 = ExecutionModel::GLCompute as u32;
        const LOCAL_SIZE: u32 = ExecutionMode::LocalSize as u32;
        const SPEC_ID: u32 = Decoration::SpecId as u32;
        const BUILT_IN: u32 = Decoration::BuiltIn as u32;
        const DESCRIPTOR_SET: u32 = Decoration::DescriptorSet as u32;
        const GROUP_SIZE: u32 = BuiltIn::WorkgroupSize as u32;
        const SHARED: u32 = StorageClass::Workgroup as u32;
        match (operation, operands) {
            (Op::Capability, &[number]) => match Capability::from_u32(number) {
                Some(Capability::Float64) if allowed.f64 => {}
                Some(
                    Capability::CooperativeMatrixKHR
                    | Capability::Float16
                    | Capability::VulkanMemoryModel,
                ) if allowed.matrices => {}
                Some(known) if CAPABILITIES.contains(&known) => {}
                Some(other) => return Err(format!("it needs the capability {other:?}")),
                None => return Err(format!("it needs capability {number}")),
            },
            (Op::EntryPoint, &[COMPUTE, id, ref text @ ..]) => {
                let mut pieces = bytemuck::cast_slice::<u32, u8>(text).split(|&byte| byte == 0);
                self.entry = self.entry.or((pieces.next() == Some(name.as_bytes())).then_some(id));
            }
            (Op::ExecutionMode, &[id, LOCAL_SIZE, x, y, z]) if Some(id) == self.entry => {
                self.needs.group_size = Some([x, y, z]);
            }
            (Op::Decorate, &[_, DESCRIPTOR_SET, _]) if !allowed.images => {
                return Err(
                    "it uses descriptors; pass buffers as addresses in push constants".into()
                );
            }
            (Op::Decorate, &[id, SPEC_ID, number]) => _ = self.specialisations.insert(id, number),
            (Op::Decorate, &[id, BUILT_IN, GROUP_SIZE]) => self.group_size_id = Some(id),
            (Op::Constant, &[_, id, value, ..]) => _ = self.constants.insert(id, value),
            (Op::SpecConstantComposite, &[_, id, x, y, z]) if Some(id) == self.group_size_id => {
                if [x, y, z].map(|axis| self.specialisations.get(&axis).copied())
                    != [0, 1, 2].map(Some)
                {
                    return Err("its group size must be fixed, or be constants 0, 1 and 2".into());
                }
                self.needs.group_size = None;
            }
            (Op::Variable, &[pointer, _, SHARED, ..]) => {
                let (sum, more) = (&mut self.needs.shared_memory_bytes, self.bytes.get(&pointer));
                *sum = sum.saturating_add(more.copied().unwrap_or(0));
            }
            _ => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use core_types::KernelSource;

    use super::*;
    use crate::glsl::compile_to_spirv;

    fn words(source: &KernelSource) -> Vec<u32> {
        bytemuck::pod_collect_to_vec(&compile_to_spirv(source, 128).unwrap())
    }

    #[test]
    fn the_group_size_and_the_static_shared_memory_are_found() {
        let text = "SHARED f32 tile[4][33]; SHARED i64 total; DYNAMIC_SHARED(i32, more);
            KERNEL { tile[LOCAL_X][0] = f32(total) + f32(more[LOCAL_X]); }";
        let free = KernelSource::dialect("test", text);
        let needs = |source| inspect(&words(source), "main", Allowed::default()).unwrap();
        assert_eq!(needs(&free), KernelNeeds { shared_memory_bytes: 536, ..Default::default() });
        assert_eq!(needs(&free.clone().group_size([4, 2, 1])).group_size, Some([4, 2, 1]));
    }

    #[test]
    fn what_the_device_was_not_opened_for_is_refused() {
        let refusal = |text, name| {
            inspect(&words(&KernelSource::dialect("test", text)), name, Allowed::default())
                .unwrap_err()
        };
        assert!(refusal("KERNEL {}", "other").contains("no compute entry point named other"));
        assert!(refusal("SHARED f64 x; KERNEL { x = x * x; }", "main").contains("Float64"));
        let bound = "layout(binding = 0) buffer B { int x; }; KERNEL { x = 1; }";
        assert!(refusal(bound, "main").contains("descriptors"));
    }

    #[test]
    fn no_damage_makes_it_panic() {
        let module =
            words(&KernelSource::dialect("test", "SHARED f32 a[9]; KERNEL { a[0] = 1.0f; }"));
        for at in 0..module.len() {
            for word in [0, 1 << 16, u32::MAX] {
                let _ = inspect(
                    &[&module[..at], &[word], &module[at + 1..]].concat(),
                    "main",
                    Allowed { f64: true, ..Allowed::default() },
                );
            }
        }
        assert!((0..=HEADER_WORDS).all(|len| {
            inspect(&module[..len], "main", Allowed { f64: true, ..Allowed::default() }).is_err()
        }));
    }
}
