//! Views, copies between layouts, and transfers.

use anyhow::{Context, Result, bail, ensure};
use core_tensor::{DType, DimOrder, Element, Error, Layout, Queue, Tensor};
use fastrand::Rng;

use super::array::{indices, positions, random_shape, random_view};
use crate::cases::{Skip, expect_equal, expect_error};
use crate::guarded::{Fixture, POISON};

cases!("layouts":
    random_views_into_random_views,
    partial_tiles_of_a_transpose,
    results_too_large_for_the_caches,
    every_dim_order,
    dim_orders_are_checked,
    rank_16,
    reshape_keeps_logical_order,
    empty_tensors_and_scalars,
    transfers_of_views,
    bad_destinations_stay_untouched,
    beyond_the_binding_range,
    positions_beyond_31_bits,
);

/// A tensor whose every element is its own position.
fn counting(shape: &[usize], queue: &Queue) -> Result<Tensor> {
    let values: Vec<i32> = (0..shape.iter().product::<usize>() as i32).collect();
    Ok(Tensor::from_slice(&values, shape, queue)?)
}

fn expect_positions(tensor: &Tensor, view: &Tensor) -> Result<()> {
    let expected: Vec<i32> = positions(view.layout()).into_iter().map(|at| at as i32).collect();
    expect_equal(&tensor.to_vec()?, &expected)
}

fn random_views_into_random_views(fixture: &Fixture) -> Result<()> {
    let mut random = Rng::with_seed(4);
    for _ in 0..25 {
        random_copy::<u8, u8>(fixture, &mut random)?;
        random_copy::<i16, f32>(fixture, &mut random)?;
        random_copy::<u8, i16>(fixture, &mut random)?;
        random_copy::<i64, i64>(fixture, &mut random)?;
    }
    Ok(())
}

fn random_copy<S: Element, D: Element + From<S>>(
    fixture: &Fixture,
    random: &mut Rng,
) -> Result<()> {
    let shape = random_shape(random);
    let stored: Vec<usize> =
        shape.iter().map(|&size| if random.u8(..6) == 0 { 1 } else { size }).collect();

    let source = random_view(random, &stored, S::DTYPE, &fixture.queue)?.expand(&shape)?;
    let mut values = vec![S::zeroed(); source.buffer().len() / size_of::<S>()];
    random.fill(bytemuck::cast_slice_mut(&mut values));
    fixture.queue.upload(bytemuck::cast_slice(&values), source.buffer())?;
    let destination = random_view(random, &shape, D::DTYPE, &fixture.queue)?;
    source.cast_into(&destination)?;

    // The gaps between the destination's elements must keep their bytes.
    let mut expected = vec![POISON; destination.buffer().len()];
    for (from, to) in positions(source.layout()).into_iter().zip(positions(destination.layout())) {
        let value = D::from(values[from]);
        expected[to * size_of::<D>()..][..size_of::<D>()]
            .copy_from_slice(bytemuck::bytes_of(&value));
    }
    expect_equal(&fixture.download(destination.buffer())?, &expected)
        .with_context(|| format!("{:?} to {:?}", source.layout(), destination.layout()))
}

fn partial_tiles_of_a_transpose(fixture: &Fixture) -> Result<()> {
    for shape in [[27, 31, 31], [531, 3, 301]] {
        let view = counting(&shape, &fixture.queue)?.permute(&[1, 2, 0])?;
        expect_positions(&view.contiguous()?, &view)?;
    }
    let images = counting(&[2, 3, 5, 7], &fixture.queue)?;
    let channels_last = images.to_dim_order(&DimOrder::new(&[0, 2, 3, 1])?, None)?;
    expect_equal(channels_last.strides(), &[105, 1, 21, 3])?;
    expect_positions(&channels_last, &images)
}

/// A transpose, a shuffle and whole runs, into destinations that start anywhere in a cache line.
fn results_too_large_for_the_caches(fixture: &Fixture) -> Result<()> {
    let copies =
        [([1, 1031, 1029], [0, 2, 1]), ([7, 50_001, 3], [0, 2, 1]), ([9, 5851, 20], [1, 0, 2])];
    for (shape, order) in copies {
        let view = counting(&shape, &fixture.queue)?.permute(&order)?;
        for (dtype, skipped) in [(DType::I32, 4), (DType::I32, 1), (DType::F32, 3)] {
            let all =
                Tensor::empty(&[skipped + shape.iter().product::<usize>()], dtype, &fixture.queue)?;
            let destination = all.slice(0, skipped.., 1)?.reshape(view.shape())?;
            view.cast_into(&destination)?;
            expect_positions(&destination.cast(DType::I32)?, &view)
                .with_context(|| format!("{shape:?} to {dtype}, from element {skipped}"))?;
        }
    }
    Ok(())
}

fn every_dim_order(fixture: &Fixture) -> Result<()> {
    for shape in [[2, 3, 19, 37], [17, 4, 2, 33]] {
        let tensor = counting(&shape, &fixture.queue)?;
        let orders = indices(&[4; 4]).filter_map(|order| DimOrder::new(&order).ok());
        for order in orders {
            let narrow = tensor.to_dim_order(&order, DType::I16)?;
            ensure!(narrow.layout().has_dim_order(&order), "{order:?} gave {:?}", narrow.layout());
            expect_equal(narrow.to_dim_order(None, None)?.strides(), narrow.strides())?;
            let back = Tensor::empty(&shape, DType::I32, &fixture.queue)?;
            narrow.to_dim_order_into(&DimOrder::new(&[0, 1, 2, 3])?, DType::I32, &back)?;
            expect_positions(&back, &tensor).with_context(|| format!("{order:?}"))?;
        }
    }
    Ok(())
}

fn dim_orders_are_checked(fixture: &Fixture) -> Result<()> {
    let (images, last) = (counting(&[8, 2, 3, 3], &fixture.queue)?, DimOrder::channels_last(4)?);
    expect_error(DimOrder::new(&[0, 2, 2, 1]), "[0, 2, 2, 1]")?;
    expect_error(images.to_dim_order(&DimOrder::new(&[1, 0])?, None), "[1, 0]")?;
    let planar = Tensor::zeros(images.shape(), DType::I32, &fixture.queue)?;
    let refusal = "needs strides [18, 1, 6, 2], and the destination has [18, 9, 3, 1]";
    expect_error(images.to_dim_order_into(&last, None, &planar), refusal)?;
    expect_equal(&planar.to_vec()?, &[0; 144])?;

    // The stride of an axis of size 1 means nothing.
    let grey = Layout::new(&[8, 1, 3, 3], &[9, 1, 3, 1], 0)?;
    ensure!(grey.is_contiguous() && grey.is_channels_last());
    let grey = Tensor::from_buffer(planar.buffer().clone(), DType::I32, grey)?;
    let first = images.slice(1, ..1, 1)?;
    first.to_dim_order_into(&last, None, &grey)?;
    expect_positions(&grey, &first)
}

fn rank_16(fixture: &Fixture) -> Result<()> {
    let reversed: Vec<isize> = (1..=16).map(|back| -back).collect();
    let view = counting(&[2; 16], &fixture.queue)?.permute(&reversed)?;
    expect_error(view.unsqueeze(0), "rank 17 is above the limit of 16")?;
    expect_positions(&view, &view)
}

fn reshape_keeps_logical_order(fixture: &Fixture) -> Result<()> {
    let buffer = counting(&[6], &fixture.queue)?.buffer().clone();
    let columns = Tensor::from_buffer(buffer, DType::I32, Layout::new(&[3, 2, 1], &[1, 3, 6], 0)?)?;
    for shape in [&[1, 3, 2][..], &[2, 3], &[6]] {
        expect_equal(&columns.reshape(shape)?.to_vec::<i32>()?, &[0, 3, 1, 4, 2, 5])?;
    }
    Ok(())
}

fn empty_tensors_and_scalars(fixture: &Fixture) -> Result<()> {
    let empty = Tensor::zeros(&[2, 1, 1, 0], DType::F32, &fixture.queue)?;
    let changed = empty
        .flip(0)?
        .permute(&[3, 0, 1, 2])?
        .cast(DType::U8)?
        .to(&Queue::cpu())?
        .to(&fixture.queue)?;
    expect_equal(changed.shape(), &[0, 2, 1, 1])?;
    expect_equal(&changed.reshape(&[0])?.to_vec::<u8>()?, &[])?;

    let scalar = Tensor::from_slice(&[-7_i16], &[], &fixture.queue)?;
    expect_equal(&scalar.cast(DType::F32)?.to_vec()?, &[-7.0_f32])?;
    expect_equal(&scalar.expand(&[2, 2])?.to_vec()?, &[-7_i16; 4])
}

fn transfers_of_views(fixture: &Fixture) -> Result<()> {
    let mut random = Rng::with_seed(5);
    for [from, to] in [[&Queue::cpu(), &fixture.queue], [&fixture.queue, &Queue::cpu()]] {
        let whole = counting(&[4, 5, 6], from)?;
        let views = [
            whole.select(0, 2)?,
            whole.permute(&[2, 0, 1])?,
            whole.slice(1, 1.., -2)?,
            whole.expand(&[2, 4, 5, 6])?,
        ];
        for view in views {
            let moved = view.to(to)?;
            ensure!(moved.device() == to.device(), "the tensor is on {}", moved.device());
            expect_positions(&moved, &view)?;
            let destination = random_view(&mut random, view.shape(), DType::I32, to)?;
            view.transfer_into(&destination)?;
            expect_positions(&destination, &view)?;
        }
    }
    Ok(())
}

fn bad_destinations_stay_untouched(fixture: &Fixture) -> Result<()> {
    let (tensor, source) =
        (counting(&[4, 4], &fixture.queue)?, Tensor::zeros(&[4, 4], DType::I32, &fixture.queue)?);
    expect_error(source.slice(0, ..3, 1)?.copy_into(&tensor), "expected shape [3, 4], got [4, 4]")?;
    expect_error(source.cast(DType::U8)?.copy_into(&tensor), "expected dtype u8, got i32")?;
    if fixture.device() != Queue::cpu().device() {
        let refusal = format!("expected device cpu, got {}", fixture.device());
        expect_error(source.to(&Queue::cpu())?.copy_into(&tensor), &refusal)?;
    }
    expect_error(source.copy_into(&tensor.select(0, 1)?.expand(&[4, 4])?), "overlaps itself")?;
    expect_error(
        tensor.slice(0, ..3, 1)?.copy_into(&tensor.slice(0, 1.., 1)?),
        "overlaps the source",
    )?;
    expect_error(tensor.permute(&[1, 0])?.copy_into(&tensor), "overlaps the source")?;
    tensor.copy_into(&tensor)?;
    expect_positions(&tensor, &tensor)
}

/// Vulkan guarantees a range of only 128 MiB for one buffer binding.
fn beyond_the_binding_range(fixture: &Fixture) -> Result<()> {
    let (rows, columns) = (4200, 4099);
    let values: Vec<i64> = (0..rows * columns).collect();
    let tensor = Tensor::from_slice(&values, &[rows as usize, columns as usize], &fixture.queue)?;
    ensure!(tensor.buffer().len() > 128 << 20);
    drop(values);
    let upside_down: Vec<i64> =
        (0..rows).rev().flat_map(|row| row * columns..(row + 1) * columns).collect();
    expect_equal(&tensor.flip(0)?.to_vec()?, &upside_down)
}

fn positions_beyond_31_bits(fixture: &Fixture) -> Result<()> {
    // Only a few of these bytes are touched. The queue has no guards, since filling the buffer with
    // poison would commit all its memory.
    let (queue, len) =
        (fixture.device().queue()?, fixture.device().limits().buffer_bytes.min(5 << 30));
    let sparse = match queue.allocate(len - 4096) {
        Ok(buffer) if len >= i32::MAX as usize => buffer,
        Ok(_) | Err(Error::OutOfMemory { .. }) => bail!(Skip("there is no room for such a buffer")),
        Err(error) => bail!(error),
    };
    let stride = (sparse.len() - 3) / 2;
    let layout = Layout::new(&[3, 3], &[-(stride as isize), 1], 2 * stride)?;
    let view = Tensor::from_buffer(sparse.clone(), DType::U8, layout)?;
    counting(&[3, 3], &fixture.queue)?.cast_into(&view)?;
    expect_equal(&fixture.download(&sparse.slice(2 * stride..2 * stride + 3)?)?, &[0, 1, 2])?;
    expect_equal(
        &view.to(&fixture.queue)?.permute(&[1, 0])?.to_vec::<u8>()?,
        &[0, 3, 6, 1, 4, 7, 2, 5, 8],
    )
}
