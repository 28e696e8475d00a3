//! The data on PostgreSQL: what differs by major version, and what its events and functions mean.

use lockscope_model::{Role, pattern};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;

const VERSIONS: [(u32, &str); 5] = [
    (14, include_str!("versions/14.toml")),
    (15, include_str!("versions/15.toml")),
    (16, include_str!("versions/16.toml")),
    (17, include_str!("versions/17.toml")),
    (18, include_str!("versions/18.toml")),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Version {
    /// In PGPROC.
    pub pid_offset: u64,
    pub lw_wait_mode_offset: u32,
    /// The first and the last name in each of the build's own tables. Together they count from 1.
    pub lwlock_tables: Vec<[String; 2]>,
    /// By class, and in the order of their numbers. A build has these only as code.
    pub events: BTreeMap<String, String>,
}

impl Version {
    pub fn of(major: u32) -> Result<Self, String> {
        let ([(oldest, _), .., (newest, _)], known) =
            (VERSIONS, VERSIONS.iter().find(|(it, _)| *it == major));
        let (_, data) =
            known.ok_or(format!("it is version {major}, and lockscope knows {oldest} to {newest}"))?;
        Ok(toml::from_str(data).expect("a test reads every version"))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Common {
    wrappers: String,
    roles: BTreeMap<Role, String>,
}

static COMMON: LazyLock<Common> =
    LazyLock::new(|| toml::from_str(include_str!("knowledge.toml")).expect("a test reads this file"));

fn is_among(patterns: &str, name: &str) -> bool {
    patterns.split_whitespace().any(|one| pattern::matches(one, name))
}

pub(super) fn is_wrapper(function: &str) -> bool {
    is_among(&COMMON.wrappers, function)
}

/// For an event whose class does not decide. Version 17 changed the case of many names.
pub(super) fn role_of(event: &str) -> Role {
    let known = COMMON.roles.iter().find(|(_, patterns)| is_among(patterns, &event.to_lowercase()));
    known.map_or(Role::Unclassified, |(&role, _)| role)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_known_version_has_the_same_types_of_lock_as_the_programs() {
        for (major, _) in VERSIONS {
            let types = &Version::of(major).unwrap().events["Lock"];
            assert!(types.starts_with("relation extend frozenid page tuple transactionid "), "{major}");
        }
    }

    #[test]
    fn an_event_is_idle_only_if_it_is_known_to_be() {
        let events =
            ["IPC:ProcArrayGroupUpdate", "IPC:BufferIo", "Timeout:PgSleep", "Extension:Extension", "IPC:#99"];
        let roles = [Role::Contention, Role::Io, Role::Idle, Role::Unclassified, Role::Unclassified];
        assert_eq!(events.map(role_of), roles);
    }
}
