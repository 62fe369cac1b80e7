//! Reflection: the capabilities, work-group size and shared memory that a SPIR-V module needs.
//! Drivers do not check these against the device, so the runtime must.

use std::collections::HashMap;

use core_types::internal::KernelRequirements;
use rspirv::dr::Operand::{self, IdRef, LiteralBit32, LiteralBit64, LiteralString};
use rspirv::spirv::{
    BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass, Word,
};

use crate::spirv_module::Module;

/// The specialisation constants of a work group's size are 0, 1 and 2. This one is the number of
/// bytes of dynamic shared memory.
pub(crate) const SHARED_BYTES_CONSTANT: u32 = 3;

/// The capabilities that are enabled on every device that we open.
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

/// The optional features that a module may use, beyond [`CAPABILITIES`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Allowed {
    pub(crate) f64: bool,
    pub(crate) f16: bool,
    pub(crate) subgroups: bool,
    pub(crate) images: bool,
    pub(crate) matrices: bool,
}

impl Allowed {
    fn includes(self, capability: Capability) -> bool {
        match capability {
            Capability::Float64 => self.f64,
            Capability::Float16 => self.f16 || self.matrices,
            Capability::GroupNonUniformShuffle | Capability::GroupNonUniformArithmetic => {
                self.subgroups
            }
            Capability::CooperativeMatrixKHR | Capability::VulkanMemoryModel => self.matrices,
            other => CAPABILITIES.contains(&other),
        }
    }
}

/// The needs of the entry point `name`, or why the device cannot run it.
pub(crate) fn inspect(
    module: &Module,
    name: &str,
    allowed: Allowed,
) -> Result<KernelRequirements, String> {
    for declaration in module.all(Op::Capability) {
        if let [Operand::Capability(capability)] = declaration.operands[..]
            && !allowed.includes(capability)
        {
            return Err(format!("it needs the capability {capability:?}"));
        }
    }
    if !allowed.images && decorated(module, Decoration::DescriptorSet).next().is_some() {
        return Err("it uses descriptors; pass buffers as addresses in push constants".into());
    }
    Ok(KernelRequirements {
        group_size: fixed_group_size(module, entry_function(module, name)?)?,
        shared_memory_bytes: static_shared_bytes(module),
        ..KernelRequirements::default()
    })
}

/// Each id that has `decoration`, with the decoration's own operands.
fn decorated(module: &Module, decoration: Decoration) -> impl Iterator<Item = (Word, &[Operand])> {
    module.all(Op::Decorate).filter_map(move |declaration| match declaration.operands[..] {
        [IdRef(id), Operand::Decoration(kind), ref rest @ ..] if kind == decoration => {
            Some((id, rest))
        }
        _ => None,
    })
}

fn entry_function(module: &Module, name: &str) -> Result<Word, String> {
    const COMPUTE: ExecutionModel = ExecutionModel::GLCompute;
    let named = module.all(Op::EntryPoint).find_map(|entry| match entry.operands[..] {
        [Operand::ExecutionModel(COMPUTE), IdRef(id), LiteralString(ref text), ..] => {
            (text == name).then_some(id)
        }
        _ => None,
    });
    let id = named.ok_or_else(|| format!("it has no compute entry point named {name}"))?;
    let is_defined = module.all(Op::Function).any(|function| function.result_id == Some(id));
    if !is_defined || module.all(Op::Function).count() != module.all(Op::FunctionEnd).count() {
        return Err("the module is cut short".into());
    }
    Ok(id)
}

/// The work-group size of the entry point, or `None` if specialisation constants give it.
fn fixed_group_size(module: &Module, entry: Word) -> Result<Option<[u32; 3]>, String> {
    // A constant that is decorated as the built-in size overrides the entry point's own size.
    let built_in = decorated(module, Decoration::BuiltIn)
        .find(|(_, which)| **which == [Operand::BuiltIn(BuiltIn::WorkgroupSize)])
        .map(|(id, _)| id);
    if let Some(size) =
        module.all(Op::SpecConstantComposite).find(|each| each.result_id == built_in)
    {
        let numbers: HashMap<_, _> = decorated(module, Decoration::SpecId).collect();
        let number_of = |axis: &Operand| numbers.get(&axis.id_ref_any()?)?.first().cloned();
        if !size.operands.iter().map(number_of).eq([0, 1, 2].map(|n| Some(LiteralBit32(n)))) {
            return Err("its group size must be fixed, or be constants 0, 1 and 2".into());
        }
        return Ok(None);
    }
    Ok(module.all(Op::ExecutionMode).find_map(|mode| match mode.operands[..] {
        [
            IdRef(function),
            Operand::ExecutionMode(ExecutionMode::LocalSize),
            LiteralBit32(x),
            LiteralBit32(y),
            LiteralBit32(z),
        ] if function == entry => Some([x, y, z]),
        _ => None,
    }))
}

/// The total size of the variables in shared memory.
fn static_shared_bytes(module: &Module) -> u32 {
    // By id: the size of a type, the size of what a pointer points to, or the value of a constant.
    let (mut known, mut total) = (HashMap::<Word, u32>::new(), 0_u32);
    for declaration in &module.declarations {
        let of = |id: Word| known.get(&id).copied().unwrap_or(0);
        let value = match (declaration.class.opcode, &declaration.operands[..]) {
            (Op::TypeBool, _) => 4,
            (Op::TypeInt | Op::TypeFloat, &[LiteralBit32(bits), ..]) => bits / 8,
            (Op::TypeVector | Op::TypeMatrix, &[IdRef(part), LiteralBit32(count)]) => {
                of(part).saturating_mul(count)
            }
            // The length of dynamic shared memory is a specialisation constant, so it counts as 0
            // here. The launch accounts for it.
            (Op::TypeArray, &[IdRef(element), IdRef(length)]) => {
                of(element).saturating_mul(of(length))
            }
            (Op::TypeStruct, members) => {
                members.iter().filter_map(Operand::id_ref_any).map(of).fold(0, u32::saturating_add)
            }
            (Op::TypePointer, &[_, IdRef(pointee)]) => of(pointee),
            (Op::Constant, &[LiteralBit32(value)]) => value,
            (Op::Constant, &[LiteralBit64(value)]) => value.try_into().unwrap_or(u32::MAX),
            (Op::Variable, [Operand::StorageClass(StorageClass::Workgroup), ..]) => {
                total = total.saturating_add(declaration.result_type.map_or(0, of));
                continue;
            }
            _ => continue,
        };
        known.extend(declaration.result_id.map(|id| (id, value)));
    }
    total
}

#[cfg(test)]
mod tests {
    use core_types::KernelSource;

    use super::*;
    use crate::float_controls::preserve_special_values;
    use crate::glsl::compile_to_spirv;

    fn compiled(text: &str) -> Vec<u8> {
        compile_to_spirv(&KernelSource::dialect("test", text), 128).unwrap()
    }

    fn needs_of(binary: &[u8], name: &str) -> Result<KernelRequirements, String> {
        inspect(&Module::parse(binary)?, name, Allowed::default())
    }

    #[test]
    fn the_group_size_and_the_static_shared_memory_are_found() {
        let text = "SHARED f32 tile[4][33]; SHARED i64 total; DYNAMIC_SHARED(i32, more);
            KERNEL { tile[LOCAL_X][0] = f32(total) + f32(more[LOCAL_X]); }";
        let free = KernelSource::dialect("test", text);
        let needs = |source| needs_of(&compile_to_spirv(source, 128).unwrap(), "main").unwrap();
        assert_eq!(
            needs(&free),
            KernelRequirements { shared_memory_bytes: 536, ..Default::default() }
        );
        assert_eq!(needs(&free.clone().group_size([4, 2, 1])).group_size, Some([4, 2, 1]));
    }

    #[test]
    fn what_the_device_was_not_opened_for_is_refused() {
        let refusal = |text, name| needs_of(&compiled(text), name).unwrap_err();
        assert!(refusal("KERNEL {}", "other").contains("no compute entry point named other"));
        assert!(refusal("SHARED f64 x; KERNEL { x = x * x; }", "main").contains("Float64"));
        let bound = "layout(binding = 0) buffer B { int x; }; KERNEL { x = 1; }";
        assert!(refusal(bound, "main").contains("descriptors"));
    }

    #[test]
    fn a_shuffle_of_specialisation_constants_is_accepted() {
        let text = "SHARED uvec2 sizes; KERNEL { sizes = gl_WorkGroupSize.yx; }";
        assert_eq!(needs_of(&compiled(text), "main").unwrap().shared_memory_bytes, 8);
    }

    const SMALL_KERNEL: &str = "SHARED f32 a[9]; KERNEL { a[0] = 1.0f; }";

    #[test]
    fn a_module_that_is_cut_anywhere_is_refused() {
        let binary = compiled(SMALL_KERNEL);
        needs_of(&binary, "main").unwrap();
        assert!((0..binary.len()).all(|len| needs_of(&binary[..len], "main").is_err()));
    }

    #[test]
    fn a_damaged_operand_is_reported_at_its_instruction() {
        let module = Module::parse(&compiled(SMALL_KERNEL)).unwrap();
        let (start, mut words) = (module.start_of_first(Op::EntryPoint).unwrap(), module.words);
        words[start + 1] = u32::MAX;
        let refusal = needs_of(bytemuck::cast_slice(&words), "main").unwrap_err();
        assert!(refusal.starts_with(&format!("its instruction at word {start} is damaged")));
    }

    /// Does all that loading a kernel does before it calls the driver.
    fn loads(binary: &[u8]) -> bool {
        Module::parse(binary).is_ok_and(|module| {
            preserve_special_values(&module);
            inspect(&module, "main", Allowed::default()).is_ok()
        })
    }

    #[test]
    fn no_damaged_word_causes_a_panic() {
        let words = Module::parse(&compiled(SMALL_KERNEL)).unwrap().words;
        let mut refusals = 0;
        for at in 0..words.len() {
            // Among these are an endless instruction, and opcodes at which `rspirv` itself panics.
            let endless = words[at] | 0xffff << 16;
            for word in [0, 1 << 16, u32::MAX, endless, Op::Constant as u32, Op::Switch as u32] {
                let damaged = [&words[..at], &[word], &words[at + 1..]].concat();
                refusals += usize::from(!loads(bytemuck::cast_slice(&damaged)));
            }
        }
        assert!(refusals > 0);
    }

    #[test]
    fn fuzz_a_spirv_module() {
        let dynamic = "DYNAMIC_SHARED(i32, more); KERNEL { more[LOCAL_X] = GROUP_SIZE_X; }";
        test_support::fuzz(&[SMALL_KERNEL, dynamic].map(compiled), loads);
    }
}
