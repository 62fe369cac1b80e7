//! Decoding the declarations of a SPIR-V module with `rspirv`.
//!
//! A module may come from a user, and `rspirv` cannot be given all of it. It panics at a string
//! whose instruction runs past the end, and at some damaged forms of `OpSpecConstantOp`; and it
//! refuses valid forms of that instruction, such as a vector shuffle. So the instructions' lengths
//! are checked here first, and only those in [`DECODED`] are passed on. That also skips the bodies
//! of functions, which are most of a kernel.

use rspirv::binary::{self, Consumer, ParseAction};
use rspirv::dr::{Instruction, ModuleHeader};
use rspirv::spirv::{MAGIC_NUMBER, Op};

const HEADER_WORDS: usize = 5;

/// The instructions that `reflection` and `float_controls` look at.
const DECODED: [Op; 17] = [
    Op::Capability,
    Op::EntryPoint,
    Op::ExecutionMode,
    Op::Decorate,
    Op::TypeBool,
    Op::TypeInt,
    Op::TypeFloat,
    Op::TypeVector,
    Op::TypeMatrix,
    Op::TypeArray,
    Op::TypeStruct,
    Op::TypePointer,
    Op::Constant,
    Op::SpecConstantComposite,
    Op::Variable,
    Op::Function,
    Op::FunctionEnd,
];

pub(crate) struct Module {
    pub(crate) words: Vec<u32>,
    /// The module's instructions that are in [`DECODED`], in order.
    pub(crate) declarations: Vec<Instruction>,
    /// The position among the words at which each declaration starts.
    starts: Vec<usize>,
}

impl Module {
    /// The error says what is wrong with `binary`.
    pub(crate) fn parse(binary: &[u8]) -> Result<Self, String> {
        const CUT_SHORT: &str = "the module is cut short";
        let words: Vec<u32> = bytemuck::pod_collect_to_vec(binary);
        if words.len() < HEADER_WORDS || words[0] != MAGIC_NUMBER {
            return Err("it is not SPIR-V".into());
        }
        if !binary.len().is_multiple_of(size_of::<u32>()) {
            return Err(CUT_SHORT.into());
        }
        let (mut selected, mut starts) = (words[..HEADER_WORDS].to_vec(), Vec::new());
        let mut start = HEADER_WORDS;
        while let Some(&first) = words.get(start) {
            // An instruction's first word holds its length in words, and then its opcode.
            let len = (first >> 16) as usize;
            let instruction = words.get(start..start + len).filter(|_| len > 0).ok_or(CUT_SHORT)?;
            if DECODED.iter().any(|&opcode| opcode as u32 == first & 0xffff) {
                selected.extend(instruction);
                starts.push(start);
            }
            start += len;
        }
        let mut decoded = Collector::default();
        // The library's own message would give a position among the selected words.
        binary::parse_words(&selected, &mut decoded).map_err(|error| {
            starts.get(decoded.0.len()).map_or(error.to_string(), |start| {
                format!("its instruction at word {start} is damaged, or is of a later SPIR-V")
            })
        })?;
        Ok(Self { words, declarations: decoded.0, starts })
    }

    /// The declarations that have this opcode.
    pub(crate) fn all(&self, opcode: Op) -> impl Iterator<Item = &Instruction> {
        self.declarations.iter().filter(move |instruction| instruction.class.opcode == opcode)
    }

    /// The position among the words of the first declaration that has this opcode.
    pub(crate) fn start_of_first(&self, opcode: Op) -> Option<usize> {
        let first = self.declarations.iter().position(|each| each.class.opcode == opcode)?;
        Some(self.starts[first])
    }
}

/// Keeps each instruction that the parser decodes.
#[derive(Default)]
struct Collector(Vec<Instruction>);

impl Consumer for Collector {
    fn initialize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn finalize(&mut self) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_header(&mut self, _: ModuleHeader) -> ParseAction {
        ParseAction::Continue
    }

    fn consume_instruction(&mut self, instruction: Instruction) -> ParseAction {
        self.0.push(instruction);
        ParseAction::Continue
    }
}
