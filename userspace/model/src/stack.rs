//! Named call stacks.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Shared text. It may come from the target, so a view must escape it.
pub type Text = Arc<str>;

/// An executable, library, kernel image or kernel module.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Module {
    pub path: Text,
    /// Lower-case hexadecimal.
    pub build_id: Option<Text>,
}

/// A place that can be named later, from a debug file with the same build id.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct FileAddress {
    pub module: Arc<Module>,
    /// The address as the ELF file's own symbols give it. For a return address, one byte earlier.
    pub offset: u64,
}

/// Only `function` is needed: a frame of an interpreter or of just-in-time code has no offset or address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Frame {
    /// Demangled, without offset or compiler suffix; `library+0xoffset` where there is no symbol.
    pub function: Text,
    /// Bytes into the function. Null for an inlined frame, and where there is no symbol.
    pub function_offset: Option<u64>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub inlined: bool,
    pub kernel: bool,
    pub address: Option<FileAddress>,
}

impl Frame {
    pub fn named(function: &str) -> Self {
        Self { function: function.into(), ..Self::default() }
    }
}

/// Frames from the innermost outwards, inlined ones included. Empty if the stack was lost.
// Cheap to clone, hash and compare.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(rename = "Frames", with = "Vec<Frame>")]
pub struct Stack {
    frames: Arc<[Frame]>,
    caller: Option<usize>,
    taker: Option<usize>,
    hash: u64,
}

impl Stack {
    /// The name that reports give the caller of a stack that was lost.
    pub const UNKNOWN_CALLER: &str = "[unknown]";

    /// `caller` indexes the first frame that is neither inlined nor a lock wrapper.
    pub fn new(frames: Vec<Frame>, caller: Option<usize>) -> Self {
        if frames.is_empty() {
            return Self::default();
        }
        let mut hasher = rustc_hash::FxHasher::default();
        frames.hash(&mut hasher);
        let caller = caller.filter(|&index| index < frames.len());
        Self { frames: frames.into(), caller, taker: None, hash: hasher.finish() }
    }

    /// `taker` indexes the first frame past the lock's own functions. Those from there to the caller are a library's.
    pub fn taken_at(self, taker: Option<usize>) -> Self {
        Self { taker: taker.filter(|&taker| Some(taker) < self.caller), ..self }
    }

    /// The same frames, with another caller.
    pub fn called_from(&self, caller: Option<usize>) -> Self {
        Self::new(self.frames.to_vec(), caller).taken_at(self.taker)
    }

    /// Null where the caller takes the lock itself.
    pub fn taker_index(&self) -> Option<usize> {
        self.taker
    }

    /// A stack of bare function names whose first is the caller.
    pub fn of_functions(functions: &[&str]) -> Self {
        Self::new(functions.iter().map(|name| Frame::named(name)).collect(), Some(0))
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    pub fn caller_index(&self) -> Option<usize> {
        self.caller
    }

    pub fn caller(&self) -> Option<&Frame> {
        self.caller.map(|index| &self.frames[index])
    }

    pub fn caller_name(&self) -> &str {
        self.caller().map_or(Self::UNKNOWN_CALLER, |frame| &frame.function)
    }
}

impl Serialize for Stack {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.frames.serialize(to)
    }
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
            && (self.caller, self.taker) == (other.caller, other.taker)
            && (Arc::ptr_eq(&self.frames, &other.frames) || self.frames == other.frames)
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
