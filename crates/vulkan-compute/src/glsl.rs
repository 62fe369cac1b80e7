//! Compiling the kernel dialect to SPIR-V with glslang.

use core_types::internal::Code;
use core_types::{Error, KernelSource, Result};
use glslang::{
    CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target, VulkanVersion,
};

/// A kernel's key in a kernel pack. The SPIR-V depends on the device only by whether the kernel's
/// arguments fit in `push_constant_bytes`.
pub fn pack_key(source: &KernelSource, push_constant_bytes: usize) -> String {
    format!("Vulkan 1.2\n{}", shader_text(source, push_constant_bytes))
}

pub(crate) fn compiler_version() -> String {
    let mut version =
        glslang_sys::glslang_version_t { major: 0, minor: 0, patch: 0, flavor: std::ptr::null() };
    // SAFETY: the call only fills in the structure.
    unsafe { glslang_sys::glslang_get_version(&mut version) };
    format!("glslang {}.{}.{}", version.major, version.minor, version.patch)
}

fn shader_text(source: &KernelSource, push_constant_bytes: usize) -> String {
    let text =
        if let Code::Dialect(text) = &source.code { text } else { "#error not in the dialect" };
    format!(
        "#version 460\n#define ARGUMENTS_IN_MEMORY {}\n{}{}{}#line 1\n{text}",
        u8::from(source.argument_bytes() > push_constant_bytes),
        source.prelude_macros(),
        framestride_shaders::GLSL_PRELUDE,
        source.macros(),
    )
}

/// Compiles a kernel in the dialect for Vulkan 1.2. It needs no device. Arguments that are larger
/// than `push_constant_bytes` are read from memory, whose address is pushed instead.
///
/// # Errors
/// If the text does not compile.
pub fn compile_to_spirv(source: &KernelSource, push_constant_bytes: usize) -> Result<Vec<u8>> {
    let rejected = |log: String| Error::Compile { kernel: source.name.clone(), log };
    let text = shader_text(source, push_constant_bytes);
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
    use core_types::ParameterType;

    use super::*;

    #[test]
    fn a_mistake_is_reported_at_its_line_of_the_kernel() {
        let source = KernelSource::dialect("broken", "KERNEL {\n    missing = 1;\n}");
        let message = compile_to_spirv(&source, 128).unwrap_err().to_string();
        assert!(message.starts_with("kernel broken did not compile"), "{message}");
        assert!(message.contains("0:2: 'missing'"), "{message}");
    }

    #[test]
    fn every_specialisation_has_its_own_key() {
        let plain = KernelSource::dialect("kernel", "KERNEL {}");
        let variants = [
            plain.clone().define("N", 1),
            plain.clone().wide_indices(true),
            plain.clone().uses_f64(true),
            plain.clone().uses_f16(true),
            plain.clone().uses_subgroups(true),
            plain.clone().parameter("x", ParameterType::F32),
            plain.clone().group_size([2, 1, 1]),
        ];
        assert!(variants.iter().all(|variant| pack_key(variant, 128) != pack_key(&plain, 128)));
    }

    #[test]
    fn the_key_depends_on_the_push_constants_only_where_the_code_does() {
        let differs = |floats| {
            let source = KernelSource::dialect("kernel", "KERNEL {}");
            let source = source.array("values", ParameterType::F32, floats);
            pack_key(&source, 128) != pack_key(&source, 256)
        };
        // The grid takes the first 36 bytes.
        assert_eq!([23, 24, 55, 56].map(differs), [false, true, true, false]);
    }
}
