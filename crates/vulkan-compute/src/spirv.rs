//! From the shared kernel text to SPIR-V.

use std::fmt::Write;

use core_types::internal::{KernelSource, ParameterType};
use core_types::{Error, Result};
use glslang::{
    CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target, VulkanVersion,
};

use crate::context::PUSH_CONSTANT_BYTES;

/// Whether arguments of this size are passed through memory, with their address pushed instead.
pub(crate) fn arguments_go_in_memory(bytes: usize) -> bool {
    bytes > PUSH_CONSTANT_BYTES
}

/// The compiler, its target and the whole shader. SPIR-V is the same for every device.
pub(crate) fn cache_key(source: &KernelSource) -> String {
    format!("glslang {} for Vulkan 1.2\n{}", compiler_version(), shader_text(source))
}

fn compiler_version() -> String {
    let mut version =
        glslang_sys::glslang_version_t { major: 0, minor: 0, patch: 0, flavor: std::ptr::null() };
    // SAFETY: the call only fills in the structure.
    unsafe { glslang_sys::glslang_get_version(&mut version) };
    format!("{}.{}.{}", version.major, version.minor, version.patch)
}

fn shader_text(source: &KernelSource) -> String {
    let mut parameters = String::new();
    for parameter in &source.parameters {
        let kind = match parameter.kind {
            ParameterType::Input | ParameterType::Output => "address",
            ParameterType::Index => "idx",
            ParameterType::F32 => "f32",
        };
        let suffix = parameter.array_len.map(|len| format!("[{len}]")).unwrap_or_default();
        let _ = write!(parameters, "{kind} {}{suffix}; ", parameter.name);
    }
    let flag = |on: bool| u8::from(on).to_string();
    let [x, y, z] = source.group_size.map(|size| size.to_string());
    let for_prelude = [
        ("PARAMETERS", parameters),
        ("ARGUMENTS_IN_MEMORY", flag(arguments_go_in_memory(source.argument_bytes()))),
        ("WIDE_INDICES", flag(source.wide_indices)),
        ("USES_F64", flag(source.uses_f64)),
        ("GROUP_SIZE_X", x),
        ("GROUP_SIZE_Y", y),
        ("GROUP_SIZE_Z", z),
    ];
    let macros = |defines: &[(&str, String)]| -> String {
        defines.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect()
    };
    format!(
        "#version 460\n{}{}{}#line 1\n{}",
        macros(&for_prelude),
        framestride_shaders::GLSL_PRELUDE,
        macros(&source.defines),
        source.text
    )
}

/// Compiles a kernel for Vulkan 1.2. It needs no device.
///
/// # Errors
/// If the text does not compile.
pub fn compile_to_spirv(source: &KernelSource) -> Result<Vec<u8>> {
    let rejected = |log: String| Error::Compile { kernel: source.name.clone(), log };
    let text = shader_text(source);
    if text.contains('\0') {
        return Err(rejected("the text holds a zero byte".into()));
    }
    let compiler =
        glslang::Compiler::acquire().ok_or_else(|| rejected("glslang did not start".into()))?;
    let target =
        Target::Vulkan { version: VulkanVersion::Vulkan1_2, spirv_version: SpirvVersion::SPIRV1_5 };
    let options = CompilerOptions { target, ..Default::default() };
    let text = ShaderSource::from(text);
    let words = ShaderInput::new(
        &text,
        ShaderStage::Compute,
        &options,
        None::<&[(&str, Option<&str>)]>,
        None,
    )
    .and_then(|input| compiler.create_shader(input))
    .and_then(|shader| shader.compile())
    .map_err(|error| rejected(error.to_string()))?;
    Ok(bytemuck::cast_slice(&words).to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_is_reported_at_its_line_of_the_kernel() {
        let source = KernelSource::new("broken", "KERNEL {\n    missing = 1;\n}", [1; 3]);
        let message = compile_to_spirv(&source).unwrap_err().to_string();
        assert!(message.starts_with("kernel broken did not compile"), "{message}");
        assert!(message.contains("0:2: 'missing'"), "{message}");
    }

    #[test]
    fn every_specialisation_has_its_own_key() {
        let plain = KernelSource::new("kernel", "KERNEL {}", [1; 3]);
        let variants = [
            plain.clone().define("N", 1),
            plain.clone().wide_indices(true),
            plain.clone().uses_f64(true),
            plain.clone().parameter("x", ParameterType::F32),
            KernelSource::new("kernel", "KERNEL {}", [2, 1, 1]),
        ];
        assert!(variants.iter().all(|variant| cache_key(variant) != cache_key(&plain)));
    }
}
