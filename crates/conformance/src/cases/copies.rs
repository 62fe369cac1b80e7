//! Patterns, rectangles, kinds of memory, and copies between devices.

use anyhow::{Result, bail};
use core_types::{Buffer, Device, MemoryKind, Rect};

use super::{Skip, expect_equal, expect_error, random_bytes};
use crate::guarded::{Fixture, POISON};

cases!("copies":
    patterns_of_any_size,
    random_boxes_between_any_memory,
    a_box_of_very_many_rows,
    overlapping_boxes,
    bad_boxes_are_refused,
    managed_memory,
    between_devices,
);

fn kinds(device: &Device) -> Vec<MemoryKind> {
    let managed = device.limits().has_managed_memory.then_some(MemoryKind::Managed);
    [MemoryKind::Device, MemoryKind::Pinned].into_iter().chain(managed).collect()
}

fn patterns_of_any_size(fixture: &Fixture) -> Result<()> {
    for (period, count) in [(1, 9), (2, 7), (2, 8), (3, 400_000), (4, 5), (16, 3), (300_001, 3)] {
        for start in [0, 1, 4] {
            let (pattern, len) = (random_bytes(period as u64, period), period * count);
            let buffer = fixture.queue.allocate(start + len)?;
            fixture.queue.fill_pattern(&buffer.slice(start..)?, &pattern)?;
            expect_equal(
                &fixture.download(&buffer)?,
                &[vec![POISON; start], pattern.repeat(count)].concat(),
            )?;
        }
    }
    let buffer = fixture.queue.allocate(8)?;
    expect_error(fixture.queue.fill_pattern(&buffer, &[1; 3]), "multiple of the pattern's 3")?;
    expect_error(fixture.queue.fill_pattern(&buffer, &[]), "multiple of the pattern's 0")
}

/// Where a box lies in a buffer.
#[derive(Clone, Copy)]
struct Place {
    origin: [usize; 3],
    pitches: [usize; 2],
}

impl Place {
    /// Half of the time an axis has no margin, so that the copy can merge it with the next axis.
    fn random(random: &mut fastrand::Rng, extent: [usize; 3]) -> Self {
        let mut margin = || if random.bool() { 0 } else { random.usize(..4) };
        let origin = [(); 3].map(|()| margin());
        let row_pitch = origin[0] + extent[0] + margin();
        Self { origin, pitches: [row_pitch, row_pitch * (origin[1] + extent[1]) + margin()] }
    }

    fn rect(self, buffer: &Buffer) -> Rect<'_> {
        Rect::new(buffer, self.pitches[0]).slice_pitch(self.pitches[1]).origin(self.origin)
    }

    fn positions(self, [width, height, depth]: [usize; 3]) -> impl Iterator<Item = usize> {
        let ([x, y, z], [row, slice]) = (self.origin, self.pitches);
        (0..width * height * depth).map(move |at| {
            x + at % width + (y + at / width % height) * row + (z + at / width / height) * slice
        })
    }
}

const BOX_BUFFER_BYTES: usize = 8192;

/// Copies a random box. `bytes` are what the two buffers hold.
fn check_box(
    fixture: &Fixture,
    random: &mut fastrand::Rng,
    [source, destination]: [&Buffer; 2],
    bytes: [Vec<u8>; 2],
) -> Result<()> {
    let extent = [random.usize(1..40), random.usize(1..8), random.usize(1..6)];
    let [from, to] = [(); 2].map(|()| Place::random(random, extent));
    fixture.queue.copy_rect(from.rect(source), to.rect(destination), extent)?;
    let [original, mut expected] = bytes;
    for (from, to) in from.positions(extent).zip(to.positions(extent)) {
        expected[to] = original[from];
    }
    expect_equal(&fixture.download(destination)?, &expected)
}

fn random_boxes_between_any_memory(fixture: &Fixture) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(4);
    for owner in fixture.other_devices.iter().chain([fixture.device(); 8]) {
        let queue = owner.queue()?;
        for from in kinds(owner) {
            for to in kinds(fixture.device()) {
                let bytes = random_bytes(random.u64(..), BOX_BUFFER_BYTES);
                let source = queue.allocate_in(from, BOX_BUFFER_BYTES)?;
                queue.upload(&bytes, &source)?;
                let destination = fixture.queue.allocate_in(to, BOX_BUFFER_BYTES)?;
                let bytes = [bytes, vec![POISON; BOX_BUFFER_BYTES]];
                check_box(fixture, &mut random, [&source, &destination], bytes)?;
            }
        }
    }
    Ok(())
}

/// The box has so many rows that it is copied by several commands.
fn a_box_of_very_many_rows(fixture: &Fixture) -> Result<()> {
    let (queue, [rows, slices]) = (&fixture.queue, [66_001, 2]);
    let slice = 2 * rows + 1;
    let bytes = Vec::from_iter((0..slice * slices).map(|at| (at % 251) as u8));
    let (source, destination) = (queue.allocate(bytes.len())?, queue.allocate(rows * slices)?);
    queue.upload(&bytes, &source)?;
    let (from, to) =
        (Rect::new(&source, 2).slice_pitch(slice), Rect::new(&destination, 1).slice_pitch(rows));
    queue.copy_rect(from, to, [1, rows, slices])?;
    let expected = (0..rows * slices).map(|at| bytes[at / rows * slice + at % rows * 2]);
    expect_equal(&fixture.download(&destination)?, &Vec::from_iter(expected))
}

fn overlapping_boxes(fixture: &Fixture) -> Result<()> {
    let (mut random, buffer) =
        (fastrand::Rng::with_seed(5), fixture.queue.allocate(BOX_BUFFER_BYTES)?);
    (0..20).try_for_each(|seed| {
        let bytes = random_bytes(seed, BOX_BUFFER_BYTES);
        fixture.queue.upload(&bytes, &buffer)?;
        check_box(fixture, &mut random, [&buffer; 2], [bytes.clone(), bytes])
    })
}

fn bad_boxes_are_refused(fixture: &Fixture) -> Result<()> {
    let (source, destination) = (fixture.queue.allocate(1000)?, fixture.queue.allocate(100)?);
    let (from, to) = (Rect::new(&source, 20).slice_pitch(400), Rect::new(&destination, 10));
    for (to, extent, words) in [
        (to.origin([3, 0, 0]), [8, 1, 1], "needs rows of 11 bytes, and the row pitch is 10"),
        (to, [10, 11, 1], "needs 110 bytes, and the buffer has 100"),
        (to.slice_pitch(25), [6, 3, 2], "needs slices of 26 bytes, and the slice pitch is 25"),
        (to.origin([0, usize::MAX, 0]), [1, 2, 1], "and the buffer has 100"),
    ] {
        expect_error(fixture.queue.copy_rect(from, to, extent), words)?;
    }
    fixture.queue.copy_rect(from, to, [500, 0, 1])?;
    expect_equal(&fixture.download(&destination)?, &[POISON; 100])
}

fn managed_memory(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.queue;
    if !fixture.device().limits().has_managed_memory {
        expect_error(queue.allocate_in(MemoryKind::Managed, 8), "managed memory")?;
        bail!(Skip("the device has none"));
    }
    let (managed, mut bytes) =
        (queue.allocate_in(MemoryKind::Managed, 9000)?, random_bytes(6, 9000));
    managed.write()?.copy_from_slice(&bytes);
    queue.copy(&managed.slice(..4000)?, &managed.slice(5000..)?)?;
    bytes.copy_within(..4000, 5000);
    expect_equal(&managed.read()?, &bytes)
}

fn between_devices(fixture: &Fixture) -> Result<()> {
    if fixture.other_devices.is_empty() {
        bail!(Skip("there is no other device"));
    }
    for other in &fixture.other_devices {
        let theirs = other.queue()?;
        let pairs = kinds(other)
            .into_iter()
            .flat_map(|from| kinds(fixture.device()).into_iter().map(move |to| (from, to, 70_001)));
        // The last transfer is large enough to be staged in several pieces.
        for (from, to, len) in pairs.chain([(MemoryKind::Device, MemoryKind::Device, 25 << 20)]) {
            let (bytes, source) = (random_bytes(7, len), theirs.allocate_in(from, len)?);
            let destination = fixture.queue.allocate_in(to, len)?;
            theirs.upload(&bytes, &source)?;
            fixture.queue.transfer(&source, &destination)?;
            theirs.fill(&source, 0)?.wait()?;
            expect_equal(&fixture.download(&destination)?, &bytes)?;
        }
    }
    Ok(())
}
