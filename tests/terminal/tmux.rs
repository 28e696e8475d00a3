//! An interactive shell in a tmux server of the test's own.

use lockscope_testkit::{build_directory, succeed, text};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Terminal {
    directory: TempDir,
}

impl Terminal {
    /// Starts bash in an empty directory, with `lockscope` on its path.
    pub fn open(width: u16, height: u16) -> Self {
        let terminal = Self { directory: tempfile::tempdir().unwrap() };
        let path = format!("PATH={}:{}", build_directory().display(), std::env::var("PATH").unwrap());
        let mut start = terminal.tmux();
        start.args(["new-session", "-d", "-x", &width.to_string(), "-y", &height.to_string(), "-c"]);
        start.arg(terminal.directory.path()).args(["env", "-u", "NO_COLOR", &path, "PS1=$ ", "HISTFILE="]);
        succeed(start.args(["bash", "--norc", "--noediting"]));
        terminal.run("stty -g > modes; echo \"shell\" ready");
        terminal.wait_for("shell ready");
        terminal
    }

    fn tmux(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.env_remove("TMUX").env("LC_ALL", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]);
        tmux.arg(self.path("socket"));
        tmux
    }

    fn ask(&self, arguments: &[&str]) -> String {
        text(&succeed(self.tmux().args(arguments)).stdout)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn run(&self, line: &str) {
        self.ask(&["send-keys", "-l", line]);
        self.press("Enter");
    }

    /// Keys by tmux's names, between spaces.
    pub fn press(&self, keys: &str) {
        succeed(self.tmux().args(["send-keys", "--"]).args(keys.split(' ')));
    }

    pub fn resize(&self, width: u16, height: u16) {
        self.ask(&["resize-window", "-x", &width.to_string(), "-y", &height.to_string()]);
    }

    pub fn styled_screen(&self) -> String {
        self.ask(&["capture-pane", "-p", "-e"])
    }

    /// Gives the first screen that meets the condition.
    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let screen = self.ask(&["capture-pane", "-p"]);
            if condition(&screen) {
                return screen;
            }
            assert!(began.elapsed() < PATIENCE, "waited in vain for {what}:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, wanted: &str) -> String {
        self.wait_until(wanted, |screen| screen.contains(wanted))
    }

    #[track_caller]
    pub fn wait_for_file(&self, name: &str, contents: &str) {
        let holds = |_: &str| std::fs::read_to_string(self.path(name)).is_ok_and(|found| found == contents);
        self.wait_until(&format!("{contents:?} in {name}"), holds);
    }

    /// Checks that the shell has its screen, cursor and modes back, and its last command's status.
    #[track_caller]
    pub fn assert_restored(&self, status: i32) {
        let is_back = |_: &str| {
            self.ask(&["display", "-p", "#{alternate_on} #{cursor_flag} #{pane_current_command}"])
                == "0 1 bash\n"
        };
        self.wait_until("the shell's screen", is_back);
        self.run("echo $? > status; stty -g > now");
        self.wait_for_file("now", &std::fs::read_to_string(self.path("modes")).unwrap());
        self.wait_for_file("status", &format!("{status}\n"));
        std::fs::remove_file(self.path("now")).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux().arg("kill-server").output();
    }
}
