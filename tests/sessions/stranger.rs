//! A user who is not root, with a home of their own.

use lockscope_testkit::{known_program, lockscope_path, succeed};
use std::os::unix::fs::{MetadataExt, chown};
use std::path::PathBuf;
use std::process::Command;

/// `daemon`, whom every Debian and Ubuntu system knows.
pub const UID: u32 = 1;
pub const GID: u32 = 1;

/// It holds copies of `lockscope` and `churn`, because the checkout may be closed to other users.
pub struct Home(tempfile::TempDir);

impl Home {
    pub fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        chown(&home.0, Some(UID), Some(GID)).unwrap();
        succeed(
            Command::new("install")
                .arg(lockscope_path())
                .arg(known_program("hostile", "churn"))
                .arg(home.0.path()),
        );
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn owner_and_mode(&self, name: &str) -> (u32, u32) {
        let found = self.path(name).symlink_metadata().unwrap();
        (found.uid(), found.mode() & 0o777)
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new("env");
        command.args(words).current_dir(&self.0).env("HOME", self.0.path()).env_remove("XDG_STATE_HOME");
        command
    }

    /// lockscope as sudo starts it.
    pub fn sudo(&self, arguments: &str) -> Command {
        self.command(&format!("SUDO_UID={UID} SUDO_GID={GID} ./lockscope {arguments}"))
    }

    /// lockscope as this user, with only these capabilities.
    pub fn with_capabilities(&self, list: &str, arguments: &str) -> Command {
        let ids = format!("--reuid {UID} --regid {GID} --clear-groups");
        self.command(&format!(
            "setpriv {ids} --inh-caps {list} --ambient-caps {list} ./lockscope {arguments}"
        ))
    }
}
