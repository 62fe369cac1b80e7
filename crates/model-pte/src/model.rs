//! A loaded model.

use std::borrow::Borrow;
use std::fmt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use core_tensor::Tensor;
use core_tensor::internal::ConstantCache;
use core_types::internal::{ProcessLocal, lock};
use core_types::{Error, Queue, Result};

use crate::data::Data;
use crate::executable::{Executable, Uploaded};
use crate::method::State;
use crate::plan::{Context, Plan};
use crate::plan_pool::{PlanPool, Signature};
use crate::source::Source;
use crate::timing::Timing;
use crate::value::Value;
use crate::{ModelInfo, inputs};

/// A profile gives the shortest time of each operation in this many runs.
const PROFILE_RUNS: usize = 3;

/// A PyTorch model on one device.
///
/// The first call with each set of input shapes optimises the model for them, and records it. Later
/// calls replay that. Calls from several threads run side by side, unless the model has state.
pub struct Model {
    info: ModelInfo,
    methods: Vec<Executable>,
    states: Vec<(State, Tensor)>,
    /// Held while the states are in use.
    state_lock: ProcessLocal<Mutex<()>>,
    plans: PlanPool,
    constants: ConstantCache,
    source: Source,
    queue: Queue,
}

impl Model {
    /// Maps a `.pte` file, and puts its weights on the device of `queue`.
    ///
    /// # Errors
    /// If the file cannot be read or is not valid, or memory runs out. If it needs anything that is
    /// not here, the message lists all of that.
    pub fn load(path: impl AsRef<Path>, queue: &Queue) -> Result<Self> {
        Self::new(Source { program: Data::open(path.as_ref())?, weights: None }, queue)
    }

    /// As [`load`](Self::load), for a program whose weights are in a `.ptd` file.
    ///
    /// # Errors
    /// Also if a weight is not in that file, or is not of the type that the program declares.
    pub fn load_with_weights(
        path: impl AsRef<Path>,
        weights: impl AsRef<Path>,
        queue: &Queue,
    ) -> Result<Self> {
        let program = Data::open(path.as_ref())?;
        Self::new(Source { program, weights: Some(Data::open(weights.as_ref())?) }, queue)
    }

    /// A model from the contents of its files.
    ///
    /// # Errors
    /// Those of [`load_with_weights`](Self::load_with_weights).
    pub fn from_bytes(program: Vec<u8>, weights: Option<Vec<u8>>, queue: &Queue) -> Result<Self> {
        Self::new(Source { program: program.into(), weights: weights.map(Data::from) }, queue)
    }

    fn new(source: Source, queue: &Queue) -> Result<Self> {
        let contents = source.read()?;
        let info = ModelInfo::of(&contents);
        source.check_complete(&contents, info.missing())?;
        let allocate = |State { declared, .. }: &State| declared.allocate(&declared.shape, queue);
        let states = contents.states.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let mut uploaded = Uploaded::new();
        let methods = contents
            .methods
            .into_iter()
            .map(|method| Executable::new(method, &states, &mut uploaded, queue));
        let files = source.clone();
        let release_pages = move || files.files().for_each(Data::release_pages);
        let methods = methods.collect::<Result<_>>()?;
        release_pages();
        let model = Self {
            info,
            methods,
            states: contents.states.into_iter().zip(states).collect(),
            state_lock: ProcessLocal::new(),
            plans: PlanPool::default(),
            constants: ConstantCache::new(release_pages),
            source,
            queue: queue.clone(),
        };
        model.reset_state()?;
        Ok(model)
    }

    /// Its methods, with the shapes and dtypes of their inputs and outputs.
    pub fn info(&self) -> &ModelInfo {
        &self.info
    }

    /// The queue that it runs on.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Calls `forward`, or the only method. The inputs may have any strides, and are not changed.
    /// The outputs are new tensors.
    ///
    /// # Errors
    /// If the inputs are not on the model's device, or not as [`info`](Self::info) describes them; an
    /// index is out of bounds; the model's file was overwritten; or the device fails.
    pub fn run(&self, inputs: &[impl Borrow<Tensor>]) -> Result<Vec<Tensor>> {
        self.call(None, inputs)
    }

    /// As [`run`](Self::run), for the method of this name.
    ///
    /// # Errors
    /// Also if there is no such method.
    pub fn run_method(&self, name: &str, inputs: &[impl Borrow<Tensor>]) -> Result<Vec<Tensor>> {
        self.call(Some(name), inputs)
    }

    fn call(&self, name: Option<&str>, inputs: &[impl Borrow<Tensor>]) -> Result<Vec<Tensor>> {
        let (position, inputs, _state) = self.prepare(name, inputs)?;
        self.replay(position, &inputs)
    }

    /// Checks a call. Returns the method's position and its arguments, and locks any state that it uses.
    fn prepare(
        &self,
        name: Option<&str>,
        inputs: &[impl Borrow<Tensor>],
    ) -> Result<(usize, Vec<Value>, Option<MutexGuard<'_, ()>>)> {
        self.check_files()?;
        let position = self.info.position(name)?;
        let method = &self.methods[position];
        let inputs =
            inputs::check(method, &self.info.methods()[position], inputs, self.queue.device())?;
        Ok((position, inputs, (!method.states.is_empty()).then(|| lock(self.state_lock.get()))))
    }

    fn check_files(&self) -> Result<()> {
        self.source.files().try_for_each(Data::check_unchanged)
    }

    fn context(&self, position: usize) -> Context<'_> {
        Context { method: &self.methods[position], queue: &self.queue, constants: &self.constants }
    }

    fn replay(&self, position: usize, inputs: &[Value]) -> Result<Vec<Tensor>> {
        let context = self.context(position);
        self.plans.with(Signature::new(position, inputs), |plan| {
            let plan = match plan {
                Some(plan) => plan,
                None => plan.insert(Plan::new(context, inputs)?),
            };
            let copy = |(output, &slot): (&Tensor, _)| {
                let order = context.method.declared(slot).map(|declared| &declared.dim_order);
                output.to_dim_order(
                    order.filter(|order| order.axes().len() == output.shape().len()),
                    None,
                )
            };
            plan.run(context, inputs)?.iter().zip(&context.method.outputs).map(copy).collect()
        })
    }

    /// The time of each operation of a call, after fusion, in the order in which they run. `method`
    /// is as for [`ModelInfo::method`]. The state stays as it is.
    ///
    /// # Errors
    /// Those of [`run_method`](Self::run_method).
    pub fn profile(
        &self,
        method: Option<&str>,
        inputs: &[impl Borrow<Tensor>],
    ) -> Result<Vec<Timing>> {
        let (position, inputs, _state) = self.prepare(method, inputs)?;
        let states = &self.methods[position].states;
        let saved = states
            .iter()
            .map(|(_, state)| state.to_dim_order(None, None))
            .collect::<Result<Vec<_>>>()?;
        let restore =
            || saved.iter().zip(states).try_for_each(|(saved, (_, state))| saved.copy_into(state));
        // An ordinary call leaves the weights packed.
        self.replay(position, &inputs)?;
        restore()?;
        let mut shortest = Vec::<Timing>::new();
        for _ in 0..PROFILE_RUNS {
            let timings = self.context(position).time(&inputs);
            restore()?;
            let mut earlier = shortest.into_iter();
            let shorter =
                |new: Timing| earlier.next().filter(|old| old.time() < new.time()).unwrap_or(new);
            shortest = timings?.into_iter().map(Timing).map(shorter).collect();
        }
        Ok(shortest)
    }

    /// A copy of each buffer that lasts from call to call, such as a cache of keys and values.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn state(&self) -> Result<Vec<Tensor>> {
        let _state = lock(self.state_lock.get());
        self.states.iter().map(|(_, state)| state.to_dim_order(None, None)).collect()
    }

    /// Restores what [`state`](Self::state) gave. The tensors may be on any device.
    ///
    /// # Errors
    /// If they differ from the state in number, shape or dtype. Nothing is changed then.
    pub fn set_state(&self, tensors: &[impl Borrow<Tensor>]) -> Result<()> {
        let given = Vec::from_iter(
            tensors.iter().map(|tensor| (tensor.borrow().dtype(), tensor.borrow().shape())),
        );
        let expected =
            Vec::from_iter(self.states.iter().map(|(_, state)| (state.dtype(), state.shape())));
        if given != expected {
            return Err(Error::invalid(
                "set_state",
                format!("expected {expected:?}, got {given:?}"),
            ));
        }
        let _state = lock(self.state_lock.get());
        tensors
            .iter()
            .zip(&self.states)
            .try_for_each(|(given, (_, state))| given.borrow().transfer_into(state))
    }

    /// Gives the state the values that it had when the model was loaded.
    ///
    /// # Errors
    /// If the model's file was overwritten, or the device fails.
    pub fn reset_state(&self) -> Result<()> {
        self.check_files()?;
        let _state = lock(self.state_lock.get());
        self.states.iter().try_for_each(|(State { declared, initial }, state)| match initial {
            Some(data) => self
                .queue
                .copy(&data.to_buffer(declared.dtype, &self.queue)?, state.buffer())
                .map(drop),
            None => self.queue.fill(state.buffer(), 0).map(drop),
        })
    }

    /// The contents of its `.pte` file, and of its `.ptd` file if it has one.
    ///
    /// # Errors
    /// If one was overwritten after the model was loaded.
    pub fn to_bytes(&self) -> Result<(&[u8], Option<&[u8]>)> {
        self.check_files()?;
        Ok((&self.source.program, self.source.weights.as_deref()))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.info.methods().iter().map(|method| method.name()));
        write!(formatter, "Model({names:?} on {})", self.queue.device())
    }
}
