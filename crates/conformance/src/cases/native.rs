//! Kernels in a vendor's language, and sharing streams and memory. A second queue of ours stands in
//! for the other library, since the runtime cannot tell whose a raw handle is.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use core_tensor::Tensor;
use core_types::{
    Argument, DeviceClass, KernelSource, Launch, MemoryKind, NativeHandles, ParameterType,
    PointerKind,
};

use super::{LARGE, Skip, expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("native":
    kernel_in_c,
    kernel_in_ptx,
    kinds_of_pointer,
    adopted_stream_and_memory,
    ordering_with_a_foreign_stream,
    foreign_work_is_ordered,
);

const ADD_IN_C: &str = r#"extern "C" __global__ void add(int step, int* values) {
    values[blockIdx.x * blockDim.x + threadIdx.x] += step;
}"#;

const ADD_IN_PTX: &str = ".version 7.0
.target sm_52
.address_size 64
.visible .entry add(.param .s32 step, .param .u64 values) {
    .reg .b32 %r<6>;
    .reg .b64 %d<2>;
    ld.param.s32 %r0, [step];
    ld.param.u64 %d0, [values];
    mov.u32 %r1, %ctaid.x;
    mov.u32 %r2, %ntid.x;
    mov.u32 %r3, %tid.x;
    mad.lo.u32 %r4, %r1, %r2, %r3;
    mad.wide.u32 %d1, %r4, 4, %d0;
    ld.s32 %r5, [%d1];
    add.s32 %r5, %r5, %r0;
    st.s32 [%d1], %r5;
    ret;
}";

fn handles(fixture: &Fixture) -> Result<NativeHandles<'_>> {
    let handles = fixture.device().native_handles();
    handles.ok_or_else(|| anyhow::anyhow!(Skip("it is for CUDA and HIP")))
}

fn check_add(fixture: &Fixture, source: KernelSource) -> Result<()> {
    let source =
        source.parameter("step", ParameterType::I32).parameter("values", ParameterType::Output);
    let kernel = fixture.device().compile(&source)?;
    let values = Tensor::from_slice(&(0..96).collect::<Vec<i32>>(), &[96], &fixture.queue)?;
    let arguments = [Argument::I32(-5), values.buffer().into()];
    // SAFETY: the groups are whole, and each thread uses only its own element.
    unsafe { fixture.queue.launch(&kernel, &Launch::new(&[96]).group_size(&[32]), &arguments)? };
    expect_equal(&values.to_vec()?, &(-5..91).collect::<Vec<i32>>())
}

fn kernel_in_c(fixture: &Fixture) -> Result<()> {
    handles(fixture)?;
    let [cuda, hip] = [KernelSource::cuda_c, KernelSource::hip_c];
    let (own, other) =
        if fixture.device().info().backend() == "cuda" { (cuda, hip) } else { (hip, cuda) };
    expect_error(fixture.device().compile(&other("add", ADD_IN_C)), "does not support kernels in")?;
    expect_error(fixture.device().compile(&own("missing", ADD_IN_C)), "no entry point missing")?;
    check_add(fixture, own("add", ADD_IN_C))
}

fn kernel_in_ptx(fixture: &Fixture) -> Result<()> {
    let info = fixture.device().info();
    if info.backend() != "cuda" || info.class() == DeviceClass::Emulator {
        bail!(Skip("it needs NVIDIA's own driver"));
    }
    expect_error(fixture.device().compile(&KernelSource::ptx("add", ".version")), "not compile")?;
    check_add(fixture, KernelSource::ptx("add", ADD_IN_PTX))
}

fn kinds_of_pointer(fixture: &Fixture) -> Result<()> {
    let (handles, device) = (handles(fixture)?, fixture.device());
    let kinds = [
        (MemoryKind::Device, PointerKind::Device(device.info().ordinal())),
        (MemoryKind::Pinned, PointerKind::Pinned),
        (MemoryKind::Managed, PointerKind::Managed),
    ];
    for &(memory, expected) in &kinds[..2 + usize::from(device.limits().has_managed_memory)] {
        let inside = fixture.queue.allocate_in(memory, 100)?.slice(33..)?;
        expect_equal(&[handles.locate(handles.pointer(&inside)?)?], &[expected])?;
    }
    let mut plain = [0_u8; 4];
    expect_equal(&[handles.locate(plain.as_ptr().cast())?], &[PointerKind::Host])?;
    // SAFETY: the bytes outlive the attempt.
    let adopted = unsafe { handles.adopt_memory(&fixture.queue, plain.as_mut_ptr().cast(), 4, ()) };
    expect_error(adopted, "plain host memory")
}

fn adopted_stream_and_memory(fixture: &Fixture) -> Result<()> {
    let (handles, theirs) = (handles(fixture)?, fixture.another_queue()?);
    let (memory, copy) = (Arc::new(theirs.allocate(LARGE)?), fixture.queue.allocate(LARGE)?);
    theirs.fill(&memory, 9)?;
    {
        // SAFETY: their queue outlives this block, and its fill is ahead of ours on the stream.
        let adopted = unsafe {
            let queue = handles.adopt_stream(handles.stream(&theirs)?)?;
            handles.adopt_memory(&queue, handles.pointer(&memory)?, LARGE, memory.clone())?
        };
        ensure!(handles.stream(adopted.queue())? == handles.stream(&theirs)?, "another stream");
        fixture.queue.copy(&adopted, &copy)?;
    }
    expect_equal(&fixture.download(&copy)?, &vec![9; LARGE])?;
    fixture.device().synchronize()?;
    Arc::into_inner(memory).map(drop).context("the memory's owner was not released")
}

fn ordering_with_a_foreign_stream(fixture: &Fixture) -> Result<()> {
    let (handles, ours, theirs) = (handles(fixture)?, &fixture.queue, fixture.another_queue()?);
    let (large, small) = (ours.allocate(LARGE)?, ours.allocate(4)?);
    let earlier = theirs.fill(&large, 1)?;
    // SAFETY: the stream's queue is alive.
    unsafe { handles.wait_for_stream(ours, handles.stream(&theirs)?)? };
    ours.fill(&small, 1)?.wait()?;
    ensure!(earlier.is_done()?, "our fill overtook the foreign stream");

    let earlier = ours.fill(&large, 2)?;
    // SAFETY: as above.
    unsafe { handles.make_stream_wait(handles.stream(&theirs)?, &earlier)? };
    theirs.fill(&small, 2)?.wait()?;
    ensure!(earlier.is_done()?, "the foreign stream overtook our fill");
    Ok(())
}

fn foreign_work_is_ordered(fixture: &Fixture) -> Result<()> {
    let (handles, buffer) = (handles(fixture)?, fixture.queue.allocate(LARGE)?);
    let (writer, mut given) = (fixture.another_queue()?.fill(&buffer, 1)?, None);
    // SAFETY: the work does nothing on the device.
    let event =
        unsafe { handles.enqueue(&fixture.queue, &[&buffer], &[], |stream| given = Some(stream))? };
    ensure!(given == Some(handles.stream(&fixture.queue)?), "the work got another stream");
    event.wait()?;
    ensure!(writer.is_done()?, "the work overtook a write to its input");
    Ok(())
}
