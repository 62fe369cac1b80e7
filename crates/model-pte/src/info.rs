//! What a program takes, gives and needs.

use std::collections::BTreeMap;
use std::path::Path;

use core_types::{DType, Error, Result};

use crate::data::Data;
use crate::method::{Contents, Instruction, Method, Origin, Sizes, Slot, SlotId};
use crate::operators;
use crate::source::Source;

/// A description of a program, which need not be one that can run.
#[derive(Clone, Debug)]
pub struct ModelInfo {
    methods: Vec<MethodInfo>,
    operators: BTreeMap<String, usize>,
    delegates: Vec<String>,
    missing: Vec<String>,
    needs_weights: bool,
    constant_bytes: usize,
    has_state: bool,
}

/// The signature of a method.
#[derive(Clone, Debug)]
pub struct MethodInfo {
    name: String,
    inputs: Vec<ValueInfo>,
    outputs: Vec<ValueInfo>,
}

/// The type of an input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueInfo {
    shape: Vec<usize>,
    dtype: DType,
    is_dynamic: bool,
    is_number: bool,
}

impl ModelInfo {
    /// Describes a `.pte` file, without loading its weights.
    ///
    /// # Errors
    /// If the file cannot be read, or is not a valid program.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let source = Source { program: Data::open(path.as_ref())?, weights: None };
        Ok(Self::of(&source.read()?))
    }

    pub(crate) fn of(contents: &Contents) -> Self {
        let (mut counts, mut constants) = (BTreeMap::<_, usize>::new(), BTreeMap::new());
        for method in &contents.methods {
            for instruction in &method.instructions {
                if let Instruction::Call(call) = instruction {
                    *counts.entry((&*call.operator, &*call.overload)).or_default() += 1;
                }
            }
            for slot in &method.slots {
                if let Slot::Tensor(_, Origin::Constant(data)) = slot {
                    constants.insert(data.as_ptr(), data.len());
                }
            }
        }
        let (mut missing, mut operators) =
            (Vec::from_iter(contents.unsupported.iter().cloned()), BTreeMap::new());
        for ((operator, overload), count) in counts {
            *operators.entry(operator.to_owned()).or_default() += count;
            if operators::find(operator, overload).is_none() {
                let dot = if overload.is_empty() { "" } else { "." };
                missing.push(format!("the operator {operator}{dot}{overload}"));
            }
        }
        Self {
            methods: contents.methods.iter().map(MethodInfo::of).collect(),
            operators,
            delegates: contents.delegates.iter().cloned().collect(),
            missing,
            needs_weights: !contents.absent_weights.is_empty(),
            constant_bytes: constants.values().sum(),
            has_state: !contents.states.is_empty(),
        }
    }

    /// Its methods, in the file's order.
    pub fn methods(&self) -> &[MethodInfo] {
        &self.methods
    }

    /// The method of this name. Without a name: `forward`, or else the only one.
    ///
    /// # Errors
    /// If there is no such method. The message lists those that there are.
    pub fn method(&self, name: Option<&str>) -> Result<&MethodInfo> {
        Ok(&self.methods[self.position(name)?])
    }

    pub(crate) fn position(&self, name: Option<&str>) -> Result<usize> {
        let wanted = name.unwrap_or("forward");
        let position = self.methods.iter().position(|method| method.name == wanted);
        position.or((name.is_none() && self.methods.len() == 1).then_some(0)).ok_or_else(|| {
            let names = Vec::from_iter(self.methods.iter().map(MethodInfo::name));
            Error::invalid("model", format!("there is no method {wanted:?}; there are {names:?}"))
        })
    }

    /// The name of each operator, those inside delegates too, and how many calls of it there are.
    pub fn operators(&self) -> impl ExactSizeIterator<Item = (&str, usize)> {
        self.operators.iter().map(|(name, &count)| (name.as_str(), count))
    }

    /// The backends that parts of it were delegated to. Those parts run on framestride's own kernels.
    pub fn delegates(&self) -> &[String] {
        &self.delegates
    }

    /// All that it needs and framestride lacks, such as `the operator aten::rand.out`. It loads only
    /// if there is nothing.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    /// Whether it has weights in a `.ptd` file that was not given.
    pub fn needs_weights(&self) -> bool {
        self.needs_weights
    }

    /// The size of its weights and other constants.
    pub fn constant_bytes(&self) -> usize {
        self.constant_bytes
    }

    /// Whether it has buffers that last from call to call.
    pub fn has_state(&self) -> bool {
        self.has_state
    }
}

impl MethodInfo {
    fn of(method: &Method) -> Self {
        let describe = |slots: &[SlotId]| {
            slots.iter().filter_map(|&slot| ValueInfo::of(&method.slots[slot])).collect()
        };
        Self {
            name: method.name.clone(),
            inputs: describe(&method.inputs),
            outputs: describe(&method.outputs),
        }
    }

    /// Its name, which is `forward` for a model that was exported in the usual way.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its arguments, flattened. Those that were `None` or a string when it was exported are left out.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.inputs
    }

    /// Its results, flattened in the same way.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.outputs
    }
}

impl ValueInfo {
    /// `None` unless the slot is a tensor or a number.
    pub(crate) fn of(slot: &Slot) -> Option<Self> {
        let number =
            |dtype| Some(Self { shape: Vec::new(), dtype, is_dynamic: false, is_number: true });
        match slot {
            Slot::Bool(_) => number(DType::Bool),
            Slot::Int(_) => number(DType::I64),
            Slot::Double(_) => number(DType::F64),
            Slot::Tensor(declared, _) => Some(Self {
                shape: declared.shape.clone(),
                dtype: declared.dtype,
                is_dynamic: declared.sizes != Sizes::Exact,
                is_number: false,
            }),
            Slot::None | Slot::String(_) | Slot::List(_) => None,
        }
    }

    /// The size of each axis; or the most that it can be, if the shape [is dynamic](Self::is_dynamic).
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether some axis can be shorter than [`shape`](Self::shape) says. The file does not say which.
    pub fn is_dynamic(&self) -> bool {
        self.is_dynamic
    }

    /// Whether it is a Python number in the model. It is passed as a tensor of rank 0.
    pub fn is_number(&self) -> bool {
        self.is_number
    }
}
