//! The user behind sudo, who gets the files that are written and runs the commands that are launched.

use nix::unistd::geteuid;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
}

struct Account {
    groups: Vec<u32>,
    name: Option<String>,
    home: Option<String>,
}

/// A static binary cannot load the system's name services, such as LDAP, so the system's tools are asked.
fn ask(tool: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(tool);
    command.args(arguments).env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin").stdin(Stdio::null());
    command.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

impl Account {
    fn of(uid: u32) -> Self {
        let entry = ask("getent", &["passwd", &uid.to_string()]);
        let field = |index| entry.split(':').nth(index).filter(|text| !text.is_empty()).map(str::to_owned);
        let groups = field(0).map(|name| ask("id", &["-G", "--", &name])).unwrap_or_default();
        Self {
            groups: groups.split_whitespace().filter_map(|group| group.parse().ok()).collect(),
            name: field(0).or_else(|| std::env::var("SUDO_USER").ok()),
            home: field(5),
        }
    }
}

impl Caller {
    /// Null unless this process is root by way of sudo, on behalf of another user.
    pub fn behind_sudo() -> Option<Self> {
        // To the kernel, the highest id means "no change".
        let id = |name| std::env::var(name).ok()?.parse().ok().filter(|&id| id != u32::MAX);
        let caller = Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? };
        (geteuid().is_root() && caller.uid != 0).then_some(caller)
    }

    fn account(self) -> &'static Account {
        static ACCOUNT: OnceLock<Account> = OnceLock::new();
        ACCOUNT.get_or_init(|| Account::of(self.uid))
    }

    pub fn name(self) -> String {
        self.account().name.clone().unwrap_or_else(|| format!("user {}", self.uid))
    }

    /// Makes `command` run with the caller's ids, groups and home, and no way back to root.
    pub fn adopt(self, command: &mut Command) {
        let Account { groups, name, home } = self.account();
        command.envs(name.iter().flat_map(|name| [("USER", name), ("LOGNAME", name)]));
        command.envs(home.iter().map(|home| ("HOME", home)));
        let change = move || {
            // SAFETY: the list is static, and has the length that is given.
            let failed = unsafe {
                libc::setgroups(groups.len(), groups.as_ptr()) != 0
                    || libc::setgid(self.gid) != 0
                    || libc::setuid(self.uid) != 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: between fork and exec the closure makes three system calls, and allocates nothing.
        unsafe { command.pre_exec(change) };
    }
}

/// Hands a new file or pipe to the caller, if there is one. A command of theirs could not open it as
/// `/dev/stdout` otherwise. Some file systems have no owners, which is no reason to fail.
pub fn give_to_caller(file: impl AsFd) {
    if let Some(Caller { uid, gid }) = Caller::behind_sudo() {
        let _ = std::os::unix::fs::fchown(file, Some(uid), Some(gid));
    }
}
