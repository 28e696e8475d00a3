//! Shell commands that test a remedy on the same target.

use lockscope_model::TraceInfo;

/// Null if a word holds a NUL, which no shell can pass.
fn lockscope<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<String> {
    shlex::try_join(["lockscope"].into_iter().chain(words)).ok()
}

/// The target, if it is a launched command. Arguments of a mere load generator are not ours to vary.
fn launched(info: &TraceInfo) -> Option<&[String]> {
    let (first, command) = info.target_arguments.split_first()?;
    (first == "--" && !command.is_empty()).then_some(command)
}

/// Traces the same target again, with more flags.
pub(super) fn stat(info: &TraceInfo, flags: &[&str]) -> Option<String> {
    let target = &info.target_arguments;
    target.first()?;
    let ends = target.iter().any(|word| word == "--" || word.starts_with("--duration"));
    let duration: &[&str] = if ends { &[] } else { &["--duration", "10s"] };
    lockscope(["stat"].iter().chain(flags).chain(duration).copied().chain(target.iter().map(String::as_str)))
}

/// For a target whose time goes to computing.
pub(super) fn cpu_profile(info: &TraceInfo) -> Option<String> {
    let target: Vec<&str> = match &info.target_arguments[..] {
        [flag, pid, ..] if flag == "--pid" => vec!["--pid", pid],
        [dashes, ..] if dashes == "--" => info.target_arguments.iter().map(String::as_str).collect(),
        _ => vec!["-a"],
    };
    shlex::try_join(["perf", "record", "-g"].into_iter().chain(target)).ok()
}

/// Reads the same recording again, with more flags.
pub(super) fn report(file: &str, flags: &[&str]) -> Option<String> {
    let file = if file.starts_with('-') && file != "-" { format!("./{file}") } else { file.to_owned() };
    lockscope(["report"].iter().chain(flags).copied().chain([&*file]))
}

fn tune(name: &str, values: &[u64], command: &[String]) -> Option<String> {
    let values: Vec<_> = values.iter().map(u64::to_string).collect();
    let parameter = format!("{name}={}", values.join(","));
    lockscope(["tune", "--param", &parameter, "--"].into_iter().chain(command.iter().map(String::as_str)))
}

/// Sweeps an environment variable.
pub(super) fn tune_variable(info: &TraceInfo, name: &str, values: &[u64]) -> Option<String> {
    // An assignment of the command's own, as after `env`, would override the sweep. None can be taken out of a script.
    let assignment = format!("{name}=");
    let is_script = |word: &String| word.contains(&assignment) && word.contains(char::is_whitespace);
    if launched(info)?.iter().any(is_script) {
        return None;
    }
    let rest = launched(info)?.iter().filter(|word| !word.starts_with(&assignment)).cloned();
    let mut command = vec!["env".to_owned(), format!("{assignment}{{{name}}}")];
    command.extend(rest);
    tune(name, values, &command)
}

/// Sweeps the first number on the command line whose option has one of `words` in its name, as in
/// `--shards 4` or `num_shards=4`. `values` gives the sweep from the present value, or declines.
pub(super) fn tune_option(
    info: &TraceInfo,
    words: &[&str],
    values: impl Fn(u64) -> Option<Vec<u64>>,
) -> Option<String> {
    let command = launched(info)?;
    (1..command.len()).find_map(|at| {
        let (option, prefix, number) = match command[at].rsplit_once('=') {
            Some((option, number)) => (option, format!("{option}="), number),
            None if command[at - 1].starts_with('-') => (&*command[at - 1], String::new(), &*command[at]),
            None => return None,
        };
        // A script for `sh -c` is no option, whatever it ends in.
        let plain = option.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let name = words.iter().find(|word| plain && option.to_ascii_lowercase().contains(**word))?;
        let values = values(number.parse().ok()?)?;
        let mut command = command.to_vec();
        command[at] = format!("{prefix}{{{name}}}");
        tune(name, &values, &command)
    })
}
