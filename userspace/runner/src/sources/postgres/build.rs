//! One executable of PostgreSQL: where its variables are, and what its wait events are called.

use super::knowledge::{self, Version};
use lockscope_model::{LockIdentity, LockKind, Role, Space};
use lockscope_probe::abi::event_class;
use lockscope_symbols::Program;
use regex::bytes::Regex;

const MOST_LWLOCK_NAMES: usize = 256;
const CLASSES: [&str; 11] =
    ["", "LWLock", "", "Lock", "BufferPin", "Activity", "Client", "Extension", "IPC", "Timeout", "IO"];

/// `wait_event_info`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Event(pub u32);

impl Event {
    pub fn class(self) -> event_class {
        event_class(self.0 >> 24)
    }

    pub fn number(self) -> u32 {
        self.0 & 0xffff
    }
}

/// From the start of the code.
pub(super) struct Variables {
    pub my_wait_event_info: u64,
    pub my_proc: u64,
    pub my_be_entry: u64,
    pub error_context_stack: u64,
    pub named_tranches: u64,
    pub named_tranche_count: u64,
}

pub(super) struct Build {
    pub version: Version,
    pub variables: Variables,
    lwlocks: Vec<Option<String>>,
}

fn version_in(constants: &[u8]) -> Result<Version, String> {
    let banner = Regex::new(r"PostgreSQL ([0-9]{1,3})[.0-9a-z]* [ -~]*compiled by").expect("it is valid");
    let major = banner.captures(constants).and_then(|found| str::from_utf8(&found[1]).ok()?.parse().ok());
    Version::of(major.ok_or("it does not state its version")?)
}

impl Build {
    /// Null for another program. The error says why this PostgreSQL is not understood.
    pub fn of(program: &Program) -> Option<Result<Self, String>> {
        program.past_start_of_code("MainLWLockArray").map(|_| Self::read(program))
    }

    fn read(program: &Program) -> Result<Self, String> {
        let version = version_in(program.constants())?;
        let find = |name| program.past_start_of_code(name).ok_or(format!("it does not export {name}"));
        let variables = Variables {
            my_wait_event_info: find("my_wait_event_info")?,
            my_proc: find("MyProc")?,
            my_be_entry: find("MyBEEntry")?,
            error_context_stack: find("error_context_stack")?,
            named_tranches: find("NamedLWLockTrancheArray")?,
            named_tranche_count: find("NamedLWLockTrancheRequests")?,
        };
        let mut lwlocks = vec![None];
        for [first, last] in &version.lwlock_tables {
            let table = program.strings_between(first, last, MOST_LWLOCK_NAMES);
            lwlocks.extend(table.ok_or("the names of its LWLocks were not found")?);
        }
        Ok(Self { version, variables, lwlocks })
    }

    /// Null for what an extension has added.
    pub fn name_in_class(&self, event: Event) -> Option<&str> {
        if event.class() == event_class::CLASS_LWLOCK {
            return self.lwlocks.get(event.number() as usize)?.as_deref();
        }
        let names = self.version.events.get(*CLASSES.get(event.class().0 as usize)?)?;
        names.split_whitespace().nth(event.number() as usize)
    }

    /// Whether the event's name stands for many LWLocks. The single ones come first.
    pub fn is_tranche(&self, event: Event) -> bool {
        let mut up_to_it = self.lwlocks.iter().take(event.number() as usize + 1).flatten();
        event.class() == event_class::CLASS_LWLOCK && up_to_it.any(|name| name == "XactBuffer")
    }
}

/// As `pg_stat_activity` has it, such as `Lock:tuple`. An event without a name shows its number.
pub(super) fn identity(event: Event, name: Option<&str>) -> LockIdentity {
    let class = CLASSES.get(event.class().0 as usize).filter(|class| !class.is_empty());
    let class = class.map_or_else(|| format!("#{}", event.class().0), |&class| class.to_owned());
    let whole = name.map_or_else(|| format!("{class}:#{}", event.number()), |name| format!("{class}:{name}"));
    let (kind, role) = match event.class() {
        event_class::CLASS_LOCK => (LockKind::Transaction, Role::Contention),
        event_class::CLASS_LWLOCK | event_class::CLASS_BUFFER_PIN => (LockKind::Rwlock, Role::Contention),
        event_class::CLASS_CLIENT if knowledge::role_of(&whole) == Role::Io => (LockKind::Event, Role::Io),
        event_class::CLASS_ACTIVITY | event_class::CLASS_CLIENT => (LockKind::Event, Role::Idle),
        event_class::CLASS_IO => (LockKind::Event, Role::Io),
        _ => (LockKind::Event, knowledge::role_of(&whole)),
    };
    LockIdentity { role, id_stable: name.is_some(), ..LockIdentity::named(Space::User, kind, &whole) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(banner: &str) -> Option<String> {
        version_in(
            format!("\0PostgreSQL 15.1\0{banner} on x86_64-pc-linux-gnu, compiled by gcc\0").as_bytes(),
        )
        .err()
    }

    #[test]
    fn a_version_that_is_not_known_is_refused_with_the_cause() {
        assert_eq!(refusal("PostgreSQL 15.18 (Debian 15.18-0+deb12u1)"), None);
        assert_eq!(refusal("PostgreSQL 18rc1"), None);
        for (banner, cause) in [
            ("PostgreSQL 19devel", "it is version 19, and lockscope knows 14 to 18"),
            ("PostgreSQL 9.6.24", "it is version 9,"),
            ("OtherSQL 15.2", "it does not state its version"),
        ] {
            assert!(refusal(banner).unwrap().starts_with(cause), "{banner}");
        }
    }

    #[test]
    fn a_client_is_awaited_in_idleness_but_its_full_socket_is_io() {
        let roles = ["ClientRead", "ClientWrite"].map(|name| identity(Event(0x0600_0000), Some(name)).role);
        assert_eq!(roles, [Role::Idle, Role::Io]);
    }

    #[test]
    fn an_event_without_a_name_keeps_the_role_of_its_class() {
        let named = |event| {
            let identity = identity(Event(event), None);
            (identity.name.to_string(), identity.role, identity.id_stable)
        };
        assert_eq!(named(0x0100_0063), ("LWLock:#99".into(), Role::Contention, false));
        assert_eq!(named(0x0b00_0001), ("#11:#1".into(), Role::Unclassified, false));
    }
}
