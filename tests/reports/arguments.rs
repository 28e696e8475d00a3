//! A password on a command line reaches no output that others can read.

use crate::fixture;
use crate::support::*;
use lockscope_model::TraceInfo;
use lockscope_store::Writer;
use lockscope_testkit::{lockscope, lockscope_path, succeed, text};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

const SECRET: &str = "Tr0ub4dor";
const TRIALS: &str = "--no-trace --runs 2 --warmup 0";

/// It holds `run.lsr`, a recording of `ledgerd SECRET --shards 1`, and advice that suggests a sweep of it.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self::recording(&["--", "ledgerd", SECRET, "--shards", "1"], &format!("ledgerd {SECRET} --shards 1"))
    }

    fn recording(arguments: &[&str], target: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let target_arguments = arguments.iter().map(|&word| word.to_owned()).collect();
        let info = TraceInfo { target: target.to_owned(), target_arguments, ..fixture::info() };
        let mut writer = Writer::new(Vec::new(), &info).unwrap();
        fixture::snapshots().iter().for_each(|snapshot| writer.append(snapshot).unwrap());
        fs::write(folder.0.path().join("run.lsr"), writer.finish().unwrap()).unwrap();
        let advice = "[[advice]]\nlocks = '*'\nremedy = 'Batch.'\ntune = { variable = 'N', values = [1, 2] }";
        fs::write(folder.0.path().join("advice.toml"), advice).unwrap();
        folder
    }

    fn command(&self, line: &str) -> Command {
        let line = line.replace("REPORT", "report run.lsr --advice advice.toml");
        let mut command = lockscope();
        command.args(shlex::split(&line.replace("SECRET", SECRET).replace("TRIALS", TRIALS)).unwrap());
        command.current_dir(&self.0).env("XDG_STATE_HOME", self.0.path());
        command
    }

    /// Makes `out`, which anyone can read.
    fn public_file(&self) -> File {
        let file = File::create(self.0.path().join("out")).unwrap();
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        file
    }

    fn out(&self) -> (String, u32) {
        let path = self.0.path().join("out");
        (text(&fs::read(&path).unwrap()), path.metadata().unwrap().mode() & 0o777)
    }

    /// The contents and mode of `out`, after `line` has replaced it.
    #[track_caller]
    fn written(&self, line: &str) -> (String, u32) {
        self.public_file();
        let output = self.command(line).output().unwrap();
        let said = text(&[output.stdout, output.stderr].concat());
        assert!(output.status.code() != Some(2) && !said.contains(SECRET), "{line}: {said}");
        self.out()
    }

    #[track_caller]
    fn assert_withheld(&self, line: &str, program: &str) {
        let (contents, mode) = self.written(line);
        assert!(!contents.contains(SECRET) && contents.contains(program), "{line}: {contents}");
        assert_eq!(mode, 0o644, "{line}");
    }
}

#[test]
fn reports_and_diffs_name_only_the_program() {
    let folder = Folder::new();
    for format in ["lockstat", "lockmeter", "svg", "html", "json --arguments hide"] {
        folder.assert_withheld(&format!("REPORT -o out --format {format}"), "ledgerd");
        assert!(!stdout(&mut folder.command(&format!("REPORT --format {format}"))).contains(SECRET));
    }
    for flags in
        ["--format csv -o out", "--format folded -o out", "--interval 5s -o out", "--emit html=out -o a.json"]
    {
        folder.assert_withheld(&format!("REPORT {flags}"), "ledger");
    }
    for format in ["text", "json", "csv", "html"] {
        folder.assert_withheld(&format!("diff run.lsr run.lsr -o out --format {format}"), "ledger");
    }
    folder.assert_withheld("REPORT -o out --format perfetto", "ledgerd …");
    succeed(&mut folder.command("REPORT -o out.gz"));
    let profile = text(&succeed(Command::new("zcat").arg(folder.0.path().join("out.gz"))).stdout);
    assert!(profile.contains("ledgerd …") && !profile.contains(SECRET));
    assert!(stdout(&mut folder.command("REPORT")).contains("ledgerd <arguments>\n"));
}

#[test]
fn the_arguments_of_a_load_are_withheld_too() {
    let folder = Folder::recording(&["--pid", "7", "--", "client", SECRET], "pid 7");
    folder.assert_withheld("REPORT -o out --format lockmeter --not-idle '*'", "pid 7");
}

#[test]
fn json_keeps_its_commands_in_a_file_that_becomes_private() {
    let folder = Folder::new();
    for flags in ["--format json -o out", "--emit json=out", "--interval 5s --format json -o out"] {
        let (contents, mode) = folder.written(&format!("REPORT {flags}"));
        assert!(contents.contains(&format!("ledgerd {SECRET} --shards 1")), "{flags}");
        assert_eq!(mode, 0o600, "{flags}");
    }
    succeed(folder.command("REPORT --format json").stdout(folder.public_file()));
    assert_eq!(folder.out().1, 0o600);
    fs::remove_file(folder.0.path().join("out")).unwrap();
    succeed(&mut folder.command("REPORT --format json -o out"));
    assert_eq!(folder.out().1, 0o600);

    Folder::recording(&["--pid", "7"], "pid 7").assert_withheld("REPORT --format json -o out", "pid 7");
}

#[test]
fn a_terminal_shows_the_command_to_try_while_the_page_does_not() {
    let folder = Folder::new();
    let on_terminal = |flags: &str| {
        let line = format!("\"$LOCKSCOPE\" report run.lsr --advice advice.toml --emit html=out {flags}");
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).env("LOCKSCOPE", lockscope_path());
        stdout(script.current_dir(&folder.0)).replace("\\\r\n    ", "")
    };
    assert!(on_terminal("").contains(&format!("ledgerd {SECRET} --shards 1")));
    assert!(!folder.out().0.contains(SECRET));
    assert!(!on_terminal("--arguments hide").contains(SECRET));
}

#[test]
fn gates_sweeps_and_baselines_name_only_the_program() {
    let folder = Folder::new();
    let hooks = "TRIALS --setup ': SECRET' --apply ': SECRET' --cleanup ': SECRET'";
    let sides = "--baseline 'true SECRET' --candidate 'PASSWORD=SECRET true'";
    for format in ["text", "json", "markdown", "html"] {
        folder.assert_withheld(
            &format!("tune {hooks} --param N=1,2 -o out --format {format} -- true SECRET"),
            "true …",
        );
        folder.assert_withheld(&format!("check {hooks} {sides} -o out --format {format}"), "true …");
    }
    folder.assert_withheld(&format!("check {hooks} {sides} --emit junit=out"), "testsuite");
    folder.assert_withheld(&format!("check {hooks} --baseline 'true SECRET' --save out"), "true …");

    succeed(&mut folder.command("check TRIALS --baseline 'true SECRET' --save whole --arguments show"));
    folder.assert_withheld("check TRIALS --against whole -o out -- true SECRET", "true …");
}

#[test]
fn a_saved_sweep_is_private_and_can_be_resumed() {
    let folder = Folder::new();
    let sweep = "tune TRIALS --param N=1 --save out";
    succeed(&mut folder.command(&format!("{sweep} -- true SECRET")));
    assert_eq!(folder.out().1, 0o600);
    fs::set_permissions(folder.0.path().join("out"), Permissions::from_mode(0o644)).unwrap();
    succeed(
        &mut folder
            .command("tune --no-trace --runs 3 --warmup 0 --param N=1 --save out --resume -- true SECRET"),
    );
    assert_eq!(folder.out().1, 0o600);
    refused(&mut folder.command(&format!("{sweep} --resume -- true other")), 2, "another command");
}

#[test]
fn asked_for_the_arguments_every_output_has_them() {
    let folder = Folder::new();
    for line in [
        "REPORT --arguments show --format html -o out",
        "REPORT --arguments show --format json -o out",
        "diff run.lsr run.lsr --arguments show -o out",
        "tune TRIALS --param N=1 --arguments show -o out -- true SECRET",
        "check TRIALS --arguments show --baseline true --candidate 'true SECRET' -o out",
    ] {
        let (contents, mode) = folder.written(line);
        assert!(contents.contains(SECRET) && mode == 0o644, "{line}");
    }
}
