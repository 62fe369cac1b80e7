//! When a stream submits, and with which barriers and semaphores.

use ash::vk;
use core_types::MemoryKind;
use core_types::internal::Region;

use super::*;
use crate::memory::VulkanMemory;
use crate::spy::{Call, Spy};

/// A delay so long that the timer never submits a batch during a test.
const FOREVER: Duration = Duration::from_secs(3600);

/// Two streams of one device, and memory for their commands.
struct Fixture {
    streams: [VulkanStream; 2],
    device_local: VulkanMemory,
    pinned: VulkanMemory,
    spy: Spy,
}

impl Fixture {
    fn new(linger: Duration) -> Option<Self> {
        let (spy, context) = Spy::open()?;
        let (context, list) = (Arc::new(context), StreamList::default());
        let streams =
            [(); 2].map(|()| VulkanStream::new(&context, &list, Priority::Normal, linger).unwrap());
        let [device_local, pinned] = [MemoryKind::Device, MemoryKind::Pinned]
            .map(|kind| VulkanMemory::new(&context, 4 << 20, kind).unwrap());
        Some(Self { streams, device_local, pinned, spy })
    }

    /// `after` is a stream and a tick. Every test gives ticks in order, and waits for all of them.
    fn submit(&self, stream: usize, tick: u64, command: Command<'_>, after: Option<(usize, u64)>) {
        let wait = after.map(|(other, tick)| Wait { stream: &self.streams[other], tick });
        // SAFETY: the regions are valid, and the memory outlives the commands.
        unsafe { self.streams[stream].submit(tick, &command, wait.as_slice(), None) }.unwrap();
    }

    /// A command that fills the 4-byte word at index `word`.
    fn fill(&self, word: u64) -> Command<'_> {
        let destination = Region { memory: &self.device_local, offset: 4 * word as usize, len: 4 };
        Command::Fill { destination, word: [1; 4] }
    }

    fn read_back(&self, len: usize) -> Command<'_> {
        let [source, destination] =
            [&self.device_local, &self.pinned].map(|memory| Region { memory, offset: 0, len });
        Command::Copy { source, destination }
    }

    /// Leaves tick 2 of the first stream in its open batch.
    fn with_open_batch() -> Option<Self> {
        let fixture = Self::new(FOREVER)?;
        (1..=2).for_each(|tick| fixture.submit(0, tick, fixture.fill(tick), None));
        assert_eq!(fixture.spy.take_submissions(), [Some(1)]);
        Some(fixture)
    }
}

#[test]
fn waits_reach_the_driver_as_barriers_and_semaphores() {
    use vk::PipelineStageFlags as Stages;
    let Some(fixture) = Fixture::with_open_batch() else { return };
    fixture.submit(0, 3, fixture.fill(1), Some((0, 1)));
    fixture.submit(1, 1, fixture.read_back(32), Some((0, 3)));
    fixture.streams[1].wait(1).unwrap();
    fixture.streams[0].wait(3).unwrap();

    let expected = [
        Call::Barrier(Stages::COMPUTE_SHADER | Stages::TRANSFER),
        Call::Submit { waits: vec![], tick: Some(3) },
        Call::Barrier(Stages::HOST),
        Call::Submit { waits: vec![fixture.streams[0].progress.raw], tick: Some(1) },
    ];
    assert_eq!(fixture.spy.take_calls(), expected);
}

#[test]
fn work_completes_although_the_caller_never_calls_again() {
    let Some(fixture) = Fixture::new(LINGER) else { return };
    for tick in 1..=200 {
        fixture.submit(0, tick, fixture.fill(tick), None);
        if tick % 5 == 0 {
            // Wait on the semaphore directly, since waiting through the stream would submit the
            // batch.
            fixture.streams[0].progress.wait(tick).unwrap();
        }
    }
}

#[test]
fn a_caller_that_keeps_polling_gets_its_work_submitted() {
    let Some(fixture) = Fixture::with_open_batch() else { return };
    fixture.streams[0].completed().unwrap();
    assert_eq!(fixture.spy.take_submissions(), [], "the runtime polls in every allocation");
    while fixture.streams[0].completed().unwrap() < 2 {}
    assert_eq!(fixture.spy.take_submissions(), [Some(2)]);
}

#[test]
fn a_large_command_starts_at_once_and_does_not_delay_those_before_it() {
    let Some(fixture) = Fixture::with_open_batch() else { return };
    fixture.submit(0, 3, fixture.read_back(4 << 20), Some((0, 2)));
    assert_eq!(fixture.spy.take_submissions(), [Some(2), Some(3)]);
    fixture.streams[0].wait(3).unwrap();
}

#[test]
fn no_earlier_command_of_any_stream_is_held_behind_a_gate() {
    for gated in 0..2 {
        let Some(fixture) = Fixture::with_open_batch() else { return };
        let tick = [3, 1][gated];
        fixture.submit(gated, tick, Command::Gate { number: 1 }, None);
        lock(&fixture.streams[gated].batcher).flush().unwrap();
        let expected = [
            Call::Submit { waits: vec![], tick: Some(2) },
            Call::Submit { waits: vec![fixture.streams[gated].gate.raw], tick: Some(tick) },
        ];
        assert_eq!(fixture.spy.take_calls(), expected);
        fixture.streams[gated].open_gate(1).unwrap();
        fixture.streams[gated].wait(tick).unwrap();
        fixture.streams[0].wait(2).unwrap();
    }
}

#[test]
fn a_batch_that_cannot_be_submitted_fails_every_later_call() {
    let Some(fixture) = Fixture::with_open_batch() else { return };
    let [first, second] = &fixture.streams;
    fixture.spy.fail_next_submission(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
    let after_first = [Wait { stream: first, tick: 2 }];
    // SAFETY: a marker touches nothing.
    let errors = unsafe {
        [
            first.wait(2),
            first.completed().map(drop),
            first.submit(3, &Command::Marker, &[], None),
            second.submit(1, &Command::Marker, &after_first, None),
        ]
    };
    for error in errors.map(Result::unwrap_err) {
        assert!(matches!(error, Error::DeviceLost { .. }), "{error}");
        assert!(error.to_string().contains("ERROR_OUT_OF_DEVICE_MEMORY"), "{error}");
    }
}

#[test]
fn commands_that_a_reset_abandoned_do_not_count_as_complete() {
    let Some(fixture) = Fixture::with_open_batch() else { return };
    fixture.spy.reset_gpu();
    assert!(matches!(fixture.streams[0].wait(2), Err(Error::DeviceLost { .. })));
    assert!(matches!(fixture.streams[0].completed(), Err(Error::DeviceLost { .. })));
}
