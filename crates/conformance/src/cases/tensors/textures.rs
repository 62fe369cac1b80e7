//! Packed textures, on the devices that have them.

use anyhow::{Context, Result, bail};
use core_tensor::{DType, Number, Operand, Packing, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, thinned};
use super::formulas::FORMULAS;
use super::value::Value;
use crate::cases::{Skip, expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("textures":
    random_views_through_every_packing,
    every_operation_with_broadcasts,
    padding_lanes_never_reach_a_result,
    limits_and_misfits,
);

const PACKINGS: [Packing; 3] = [Packing::Width, Packing::Height, Packing::Channels];

/// A device without textures must say so, and skips the rest.
fn needs_textures(fixture: &Fixture) -> Result<()> {
    if fixture.device().limits().texture_extent.is_none() {
        let tensor = Tensor::zeros(&[4], DType::F32, &fixture.queue)?;
        expect_error(tensor.to_texture(Packing::Width), "textures, which are Vulkan's")?;
        bail!(Skip("the device has no textures"));
    }
    Ok(())
}

fn random_shape(random: &mut Rng) -> Vec<usize> {
    (0..random.usize(..6)).map(|axis| random.usize(1..[4, 10, 4, 7, 11][axis])).collect()
}

fn random_views_through_every_packing(fixture: &Fixture) -> Result<()> {
    needs_textures(fixture)?;
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    for dtype in [DType::Bool, DType::I8, DType::F16, DType::F32, DType::ComplexF16] {
        for (first, second) in PACKINGS.into_iter().flat_map(|a| PACKINGS.map(|b| (a, b))) {
            let shape = random_shape(random);
            let array = Array::any(random, &shape, dtype);
            let texture = array.scatter(random, queue)?.to_texture(first)?.repack(second)?;
            let outcome = array.expect_of(
                (random, queue),
                Tolerance::EXACT,
                || texture.to_tensor(),
                |destination| texture.to_tensor_into(destination),
            );
            outcome.with_context(|| format!("packed by {first}, and then by {second}"))?;
        }
    }
    Ok(())
}

fn every_operation_with_broadcasts(fixture: &Fixture) -> Result<()> {
    needs_textures(fixture)?;
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.queue);
    let dtypes = [DType::F32, DType::F32, DType::F16, DType::U8, DType::I32, DType::ComplexF16];
    for formula in FORMULAS.iter().flat_map(|formula| vec![formula; formula.operands]) {
        let dtypes: Vec<DType> = dtypes.into_iter().filter(|&dtype| formula.takes(dtype)).collect();
        let (dtype, packing) = (dtypes[random.usize(..dtypes.len())], PACKINGS[random.usize(..3)]);
        let (shape, whole) = (random_shape(random), random.usize(..formula.operands));
        let (mut arrays, mut textures) = (Vec::new(), Vec::new());
        for at in 0..formula.operands {
            let shape = if at == whole { shape.clone() } else { thinned(random, &shape) };
            arrays.push(Array::any(random, &shape, formula.operand_dtype(at, dtype)));
            textures.push(arrays[at].upload(queue)?.to_texture(packing)?);
        }
        let mut others: Vec<Operand<_>> = textures[1..].iter().map(Operand::from).collect();
        if let (Some(other), Some(last)) = (others.last_mut(), arrays.last())
            && last.shape.is_empty()
        {
            *other = Number::from(last.values[0]).into();
        }
        let expected = formula.evaluate(&shape, &arrays);
        let destination = Tensor::zeros(&shape, expected.dtype, queue)?.to_texture(packing)?;
        let result =
            (formula.on_textures)(&textures[0], others, random.bool().then_some(&destination))?;
        (expected.expect(&result.to_tensor()?, formula.tolerance))
            .with_context(|| format!("{} of {textures:?}", formula.name))?;
    }
    Ok(())
}

fn padding_lanes_never_reach_a_result(fixture: &Fixture) -> Result<()> {
    needs_textures(fixture)?;
    let channels = Array::from_fn(&[2, 5, 3, 3], DType::F32, |at| Value::Integer(1 << at[1]));
    let texture = channels.upload(&fixture.queue)?.to_texture(Packing::Channels)?;
    expect_equal(&texture.extent(), &[3, 3, 4])?;
    // Lanes of zeros become NaN here.
    texture.div_into(&texture, &texture)?;
    expect_equal(&texture.to_tensor()?.sum(..)?.to_vec()?, &[90.0_f32])?;
    expect_equal(&texture.repack(Packing::Width)?.to_tensor()?.sum(..)?.to_vec()?, &[90.0_f32])
}

fn limits_and_misfits(fixture: &Fixture) -> Result<()> {
    needs_textures(fixture)?;
    let ones = |shape: &[usize], dtype| Tensor::full(shape, 1, dtype, &fixture.queue);
    let limit = fixture.device().limits().texture_extent.unwrap_or_default();
    match ones(&[16385, 384], DType::U8)?.to_texture(Packing::Width) {
        Ok(tall) => expect_equal(&tall.to_tensor()?.sum(..)?.to_vec()?, &[16385 * 384_i64])?,
        refused => expect_error(refused, &format!("its limit is {limit}"))?,
    }
    let square = ones(&[5, 5], DType::F32)?;
    let (wide, high) = (square.to_texture(Packing::Width)?, square.to_texture(Packing::Height)?);
    expect_error(wide.add(&high), "packings by width and by height differ")?;
    expect_error(wide.neg_into(&high), "differ")?;
    expect_error(ones(&[4], DType::I64)?.to_texture(Packing::Width), "at most 4 bytes")?;
    let empty = ones(&[2, 1, 1, 0], DType::F32)?.to_texture(Packing::Channels)?;
    expect_equal(empty.exp()?.repack(Packing::Width)?.to_tensor()?.shape(), &[2, 1, 1, 0])
}
