//! Reading ExecuTorch's files.
//!
//! Each method goes through four stages: its values are read (`values`), then its instructions
//! (`steps`); `aliases` finds what the file's memory plan implies; and `lower` writes the result.
//! The graph of a `delegate` becomes ordinary calls in that last stage.

mod aliases;
mod budget;
mod builder;
mod delegate;
mod expansions;
mod flatbuffer;
mod header;
mod lower;
mod steps;
mod storage;
mod values;
mod vulkan;
mod weights;
mod xnnpack;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

use self::aliases::StateKey;
use self::budget::Budget;
use self::flatbuffer::Table;
use self::storage::Storage;
use self::weights::Weights;
use crate::data::Data;
use crate::method::Contents;

type Result<T> = std::result::Result<T, Damage>;

/// The field of the table `Program` that lists its methods.
const EXECUTION_PLANS: usize = 1;

/// Reads a `.pte` file, and the `.ptd` file that has its external weights.
pub(crate) fn read(program: &Data, weights: Option<&Data>) -> Result<Contents> {
    let budget = Budget::for_file(program.len() + weights.map_or(0, |weights| weights.len()));
    let segment_base = header::check_program(program)?;
    let weights = weights.map(|file| Weights::read(file, &budget).map_err(Damage::in_weights));
    let root = Table::root(program, &budget)?;
    let storage = Storage::read(program, root, segment_base, weights.transpose()?)?;
    let mut reader = Reader {
        storage: &storage,
        budget: &budget,
        contents: Contents::default(),
        shared_states: HashMap::new(),
    };
    let mut names = BTreeSet::new();
    for plan in root.tables(EXECUTION_PLANS)? {
        let method = lower::method(plan, &mut reader)?;
        ensure!(names.insert(method.name.clone()), "two methods are called {:?}", method.name);
        reader.contents.methods.push(method);
    }
    ensure!(!names.is_empty(), "the program has no methods");
    Ok(reader.contents)
}

/// What the stages share.
struct Reader<'a> {
    storage: &'a Storage<'a>,
    budget: &'a Budget,
    contents: Contents,
    /// The positions in `contents.states` of those that another method may use too.
    shared_states: HashMap<StateKey<'a>, usize>,
}

impl Reader<'_> {
    /// Notes something that the file needs and the reader lacks. Reading goes on, to find the rest.
    fn lacks(&mut self, what: impl Into<String>) {
        self.contents.unsupported.insert(what.into());
    }

    /// Whether nothing is known to be lacking. Otherwise a value may seem to come from nowhere.
    fn is_complete(&self) -> bool {
        self.contents.unsupported.is_empty()
    }

    /// The bytes stored under a name, in either file. If there are none, the name is noted as absent.
    fn named(&mut self, name: &str) -> Option<Data> {
        let data = self.storage.named(name);
        if data.is_none() {
            self.contents.absent_weights.insert(name.into());
        }
        data
    }
}

/// Why a file is not valid.
#[derive(Debug)]
pub(crate) struct Damage {
    /// Whether the fault is in the file of weights, and not in the program.
    pub(crate) is_in_weights: bool,
    pub(crate) reason: String,
}

impl Damage {
    fn new(reason: impl Into<String>) -> Self {
        Self { is_in_weights: false, reason: reason.into() }
    }

    fn in_weights(self) -> Self {
        Self { is_in_weights: true, ..self }
    }

    /// Says in which part of the program the fault is.
    fn within(self, part: impl Display) -> Self {
        if self.is_in_weights { self } else { Self::new(format!("{part}: {}", self.reason)) }
    }
}

/// Returns a [`Damage`] with this message.
macro_rules! bail {
    ($($message:tt)+) => { return Err($crate::read::Damage::new(format!($($message)+))) };
}

/// Returns a [`Damage`] with this message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            $crate::read::bail!($($message)+);
        }
    };
}

use {bail, ensure};

/// A number from the file as a position among `count` things, which `what` names in the singular.
fn position(index: impl Into<i64>, count: usize, what: &str) -> Result<usize> {
    let index = index.into();
    match usize::try_from(index) {
        Ok(index) if index < count => Ok(index),
        _ => bail!("there is no {what} {index}: there are {count}"),
    }
}

/// The item that a number from the file refers to.
fn pick<'a, T>(items: &'a [T], index: impl Into<i64>, what: &str) -> Result<&'a T> {
    Ok(&items[position(index, items.len(), what)?])
}

/// `size` bytes of `data` from `start` on, where both numbers come from the file.
fn part_of(data: &Data, start: u64, size: u64, what: &str) -> Result<Data> {
    let part = || data.slice(start.try_into().ok()?, size.try_into().ok()?);
    let Some(part) = part() else {
        bail!("{what} needs {size} bytes from byte {start}, and only {} are stored", data.len());
    };
    Ok(part)
}
