//! The ring buffer's events, as typed values.

use crate::{Plain, Row, abi, text};
use lockscope_model::Text;

#[derive(Clone, Debug)]
pub struct UserStack {
    pub id: u64,
    pub space: u64,
    /// Names the code that was mapped; see `abi.h`.
    pub layout: u64,
    pub registers: abi::registers,
    /// From the stack pointer up. Empty for a sleeping thread, whose stack can be read from its process.
    pub bytes: Vec<u8>,
}

/// A program file, under the name that it gives its process, that has not been filed as plain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewProgram {
    pub(crate) id: u64,
    pub inode: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessChange {
    /// The parent is 0 when it is not traced.
    Forked {
        parent: u64,
        parent_layout: u64,
    },
    Executed {
        previous: u64,
        program: Option<NewProgram>,
    },
    MappedCode,
    Exited,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A measurement that no table could take, or a wait that is long or among the worst.
    Sample(Box<Row>),
    UserStack(UserStack),
    KernelStack {
        id: u64,
        return_addresses: Vec<u64>,
    },
    Process {
        space: u64,
        name: Text,
        change: ProcessChange,
        at: u64,
    },
    Handover(Box<abi::handover_event>),
    /// For the source that defines this number to read.
    OfSource {
        number: u32,
        bytes: Vec<u8>,
    },
}

fn user_stack(bytes: &[u8]) -> Option<UserStack> {
    let head = abi::user_stack_event::read(bytes)?;
    let start = size_of_val(&head) + head.registers.sp.checked_sub(head.base)? as usize;
    let bytes = bytes.get(start..size_of_val(&head) + head.size as usize)?.to_vec();
    Some(UserStack { id: head.id, space: head.space, layout: head.layout, registers: head.registers, bytes })
}

impl Event {
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        use abi::event_type as e;
        let process = |change: fn(&abi::process_event) -> ProcessChange| {
            let raw = abi::process_event::read(bytes)?;
            let (name, change) = (text(&raw.name).into(), change(&raw));
            Some(Self::Process { space: raw.space, name, change, at: raw.at })
        };
        match abi::event_type(u16::read(bytes)?.into()) {
            e::EVENT_SAMPLE => Some(Self::Sample(Row::of_sample(&abi::sample::read(bytes)?).into())),
            e::EVENT_USER_STACK => user_stack(bytes).map(Self::UserStack),
            e::EVENT_KERNEL_STACK => {
                let raw = abi::kernel_stack_event::read(bytes)?;
                Some(Self::KernelStack {
                    id: raw.id,
                    return_addresses: raw.frames.get(..raw.depth as usize)?.to_vec(),
                })
            }
            e::EVENT_FORK => {
                process(|raw| ProcessChange::Forked { parent: raw.previous_space, parent_layout: raw.layout })
            }
            e::EVENT_EXEC => process(|raw| ProcessChange::Executed {
                previous: raw.previous_space,
                program: (raw.new_program != 0)
                    .then_some(NewProgram { id: raw.new_program, inode: raw.inode }),
            }),
            e::EVENT_CODE_MAPPED => process(|_| ProcessChange::MappedCode),
            e::EVENT_EXIT => process(|_| ProcessChange::Exited),
            e::EVENT_HANDOVER => Some(Self::Handover(abi::handover_event::read(bytes)?.into())),
            abi::event_type(number) => Some(Self::OfSource { number, bytes: bytes.to_vec() }),
        }
    }
}
