//! A file that is being written: its muxer, and the interleaving of its streams' packets.

use std::mem::ManuallyDrop;
use std::{io, process};

use super::backlog::Backlog;
use super::containers::Container;
use super::destination::{Destination, Draft};
use crate::error::{Error, Fault, Result};
use crate::ffmpeg::Packet;
use crate::ffmpeg::output::{Codec, Muxer, Options, StreamSetup};

pub(super) struct Output {
    pub(super) container: Container,
    pub(super) muxer: Muxer,
    draft: Draft,
    /// A stream's setup is known once its encoder is open.
    setups: Vec<Option<StreamSetup>>,
    /// For each stream: its buffered packets, and the unit of its timestamps in seconds.
    backlogs: Vec<(Backlog, f64)>,
    has_header: bool,
    /// An MP4's movie timescale: the ticks per second in which it states where streams start and
    /// end.
    pub(super) movie_rate: u32,
    pub(super) comment: Option<String>,
    /// The container's own options, which override ours.
    pub(super) options: Options,
}

impl Output {
    pub(super) fn open(
        destination: Destination,
        container: Container,
        streams: usize,
    ) -> Result<Self, Fault> {
        let draft = destination.open()?;
        Ok(Self {
            container,
            muxer: Muxer::new(container.muxer, draft.file()?)?,
            setups: (0..streams).map(|_| None).collect(),
            backlogs: (0..streams).map(|_| (Backlog::new(draft.folder()), 0.0)).collect(),
            draft,
            has_header: false,
            movie_rate: 90_000,
            comment: None,
            options: Options::new(),
        })
    }

    pub(super) fn check_codec(&self, codec: Codec) -> Result<(), Fault> {
        let refusal = || {
            Fault::Request(format!(
                "a .{} cannot hold {}",
                self.container.extension,
                codec.id().name()
            ))
        };
        self.muxer.may_hold(codec).then_some(()).ok_or_else(refusal)
    }

    /// The header is written once all streams are set up.
    pub(super) fn set_up(&mut self, stream: usize, setup: StreamSetup) -> Result<(), Fault> {
        self.backlogs[stream].1 = setup.time_base.into();
        self.setups[stream] = Some(setup);
        if self.setups.iter().all(Option::is_some) {
            let (setups, rate) =
                (Vec::from_iter(self.setups.drain(..).flatten()), self.movie_rate.to_string());
            // A plain WAV ends at 4 GiB.
            let mut options = vec![("movie_timescale", &*rate), ("rf64", "auto")];
            options.extend(self.options.iter().map(|(name, value)| (&**name, &**value)));
            self.muxer.start(&setups, &options, self.comment.as_deref())?;
            self.has_header = true;
        }
        Ok(())
    }

    pub(super) fn write(
        &mut self,
        stream: usize,
        packets: impl IntoIterator<Item = Packet>,
    ) -> Result<(), Fault> {
        for packet in packets {
            self.backlogs[stream].0.push(packet)?;
            while self.has_header
                && self.backlogs.iter().all(|(backlog, _)| backlog.first().is_some())
            {
                self.write_the_earliest()?;
            }
        }
        Ok(())
    }

    /// Writes the buffered packet with the earliest decoding time. Returns false if there is none.
    fn write_the_earliest(&mut self) -> Result<bool, Fault> {
        let time = |(stream, (backlog, tick)): (usize, &(Backlog, f64))| {
            Some((backlog.first()?.dts().unwrap_or(i64::MIN) as f64 * tick, stream))
        };
        let earliest =
            self.backlogs.iter().enumerate().filter_map(time).min_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, stream)) = earliest else { return Ok(false) };
        let packet = self.backlogs[stream].0.pop()?.expect("it has a first packet");
        self.muxer.write(stream, packet).map(|()| true)
    }

    pub(super) fn finish(mut self) -> Result<Option<Vec<u8>>, Fault> {
        while self.write_the_earliest()? {}
        self.muxer.finish()?;
        Ok(self.draft.publish()?)
    }
}

/// Holds the state of a writer, and discards it after any failure that may have left a gap in the
/// file.
pub(super) struct Guarded<State> {
    name: String,
    state: ManuallyDrop<Option<State>>,
    process: u32,
}

impl<State> Guarded<State> {
    pub(super) fn new(
        destination: Destination,
        open: impl FnOnce(Destination) -> Result<State, Fault>,
    ) -> Result<Self> {
        let mut guarded = Self {
            name: destination.to_string(),
            state: ManuallyDrop::new(None),
            process: process::id(),
        };
        *guarded.state = Some(open(destination).map_err(|fault| guarded.error(fault))?);
        Ok(guarded)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Runs a read-only check, whose failure leaves the writer usable.
    pub(super) fn inspect<T>(&self, check: impl FnOnce(&State) -> Result<T, Fault>) -> Result<T> {
        self.check_usable()?;
        check(self.state.as_ref().expect("it is usable")).map_err(|fault| self.error(fault))
    }

    pub(super) fn change(
        &mut self,
        work: impl FnOnce(&mut State) -> Result<(), Fault>,
    ) -> Result<()> {
        let mut state = self.take()?;
        work(&mut state).map_err(|fault| self.error(fault))?;
        *self.state = Some(state);
        Ok(())
    }

    pub(super) fn end<T>(mut self, finish: impl FnOnce(State) -> Result<T, Fault>) -> Result<T> {
        finish(self.take()?).map_err(|fault| self.error(fault))
    }

    fn take(&mut self) -> Result<State> {
        self.check_usable().map(|()| self.state.take().expect("it is usable"))
    }

    fn check_usable(&self) -> Result<()> {
        let reason = match &*self.state {
            _ if self.process != process::id() => "a writer cannot be used after a fork",
            None => "the file was given up after an earlier error",
            Some(_) => return Ok(()),
        };
        Err(self.error(io::Error::other(reason).into()))
    }

    fn error(&self, fault: Fault) -> Error {
        let fault = match fault {
            Fault::Content(reason) => Fault::Request(reason),
            other => other,
        };
        fault.named(self.name.clone(), "")
    }
}

impl<State> Drop for Guarded<State> {
    fn drop(&mut self) {
        // A forked child leaks the state: the encoders' threads do not exist there, and the file
        // belongs to the parent.
        if self.process == process::id() {
            *self.state = None;
        }
    }
}
