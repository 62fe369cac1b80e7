//! Sums each row of a matrix with a kernel of one's own, on whichever GPU there is.
//!
//! `cargo run --example own_kernel`

use core_tensor::{DType, Tensor};
use core_types::{Argument, KernelSource, Launch, ParameterType, Result};

/// One work group for each row. Its size is a power of two.
const ROW_SUMS: &str = "
DYNAMIC_SHARED(f32, partial);

KERNEL {
    f32 sum = 0.0f;
    for (idx column = LOCAL_X; column < args.columns; column += GROUP_SIZE_X) {
        sum += load_f32(args.matrix, GLOBAL_Y * args.columns + column);
    }
    partial[LOCAL_X] = sum;
    for (i32 reach = GROUP_SIZE_X / 2; reach > 0; reach /= 2) {
        BARRIER();
        if (LOCAL_X < reach) partial[LOCAL_X] += partial[LOCAL_X + reach];
    }
    if (LOCAL_X == 0) store_f32(args.sums, GLOBAL_Y, partial[0]);
}";

fn main() -> Result<()> {
    let device = (cuda_adapter::default_device().or_else(|_| hip_fft::default_device()))
        .or_else(|_| vulkan_compute::default_device())?;
    let source = (KernelSource::dialect("row_sums", ROW_SUMS))
        .parameter("matrix", ParameterType::Input)
        .parameter("sums", ParameterType::Output)
        .parameter("columns", ParameterType::Index);
    let (kernel, queue) = (device.compile(&source)?, device.queue()?);

    let values: Vec<f32> = (0..3000_u16).map(f32::from).collect();
    let matrix = Tensor::from_slice(&values, &[3, 1000], &queue)?;
    let sums = Tensor::empty(&[3], DType::F32, &queue)?;
    let launch = Launch::new(&[64, 3]).group_size(&[64, 1]).shared_memory_bytes(64 * 4);
    let arguments = [matrix.buffer().into(), sums.buffer().into(), Argument::Index(1000)];
    // SAFETY: each group reads one row and writes one sum, and has a float for each of its threads.
    unsafe { queue.launch(&kernel, &launch, &arguments)? };

    let sums = sums.to_vec::<f32>()?;
    println!("{device} gives {sums:?}");
    assert_eq!(sums, [499_500.0, 1_499_500.0, 2_499_500.0]);
    Ok(())
}
