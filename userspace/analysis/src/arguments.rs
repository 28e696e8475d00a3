//! Takes a launched command's arguments out of what others may read.
//!
//! Any argument may be a password, and nothing tells which, so only the program's name stays.

use lockscope_model::TraceInfo;
use lockscope_model::report::Report;

/// A shell refuses a command that still has this in it, and so runs nothing with the wrong arguments.
const PLACEHOLDER: &str = "<arguments>";

/// `./load …` for a command line or a script that starts with `./load`.
pub fn program_only(command: &str) -> String {
    let start = command.trim().trim_start_matches(['\'', '"', '(']);
    let program = leading_name(start);
    match start[program.len()..].trim_matches(['\'', '"', ')']) {
        "" => command.to_owned(),
        rest if rest.starts_with('=') => format!("{program}=…"),
        _ => format!("{program} …").trim_start().to_owned(),
    }
}

/// It ends where a shell would see an argument, an assigned value or a redirection.
fn leading_name(text: &str) -> &str {
    text.split(|c: char| c.is_whitespace() || "=;&|<>()'\"`".contains(c)).next().unwrap_or_default()
}

/// The launched command, also where it only supplied the load.
fn launched(info: &TraceInfo) -> &[String] {
    info.target_arguments.splitn(2, |word| word == "--").nth(1).unwrap_or_default()
}

pub fn has_any(info: &TraceInfo) -> bool {
    launched(info).len() > 1
}

/// For a recording that is passed on. Findings then suggest no command that would launch the program.
pub fn without(info: &TraceInfo) -> TraceInfo {
    let is_launched = info.target_arguments.first().is_some_and(|first| first == "--");
    TraceInfo {
        target: if is_launched { program_only(&info.target) } else { info.target.clone() },
        target_arguments: info.target_arguments.iter().take_while(|word| *word != "--").cloned().collect(),
        ..info.clone()
    }
}

pub fn withhold(report: &mut Report, info: &TraceInfo) {
    if info.target_arguments.first().is_some_and(|first| first == "--") {
        report.target = program_only(&report.target);
    }
    let commands = report.findings.iter_mut().map(|finding| &mut finding.command);
    for command in
        commands.chain(report.answer.iter_mut().map(|it| &mut it.command)).filter(|_| has_any(info))
    {
        *command = command.take().and_then(|command| suggestion(&command, launched(info)));
    }
}

/// Keeps lockscope's own words, the program, and the option that a sweep varies.
fn suggestion(command: &str, launched: &[String]) -> Option<String> {
    let words = shlex::split(command)?;
    let Some(dashes) = words.iter().position(|word| word == "--") else { return Some(command.to_owned()) };
    let (own, target) = words.split_at(dashes + 1);
    let mut shown = vec![shlex::try_join(own.iter().map(String::as_str)).ok()?];
    let is_ours = |word: &String| !launched.contains(word);
    for (at, word) in target.iter().enumerate() {
        let is_varied = target.get(at + 1).is_some_and(|next| is_ours(next) && next.starts_with('{'));
        if is_ours(word) || is_varied || *word == launched[0] {
            shown.push(shlex::try_quote(word).ok()?.into_owned());
        } else if shown.last()? != PLACEHOLDER {
            shown.push(PLACEHOLDER.to_owned());
        }
    }
    Some(shown.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_of_a_command_line_or_script_stays() {
        for (command, shown) in [
            ("./load", "./load"),
            ("(none)", "(none)"),
            ("mysql -phunter2", "mysql …"),
            ("'./größe' hunter2", "./größe …"),
            ("'./load hunter2'", "./load …"),
            ("PGPASSWORD=hunter2 psql", "PGPASSWORD=…"),
            ("./load<<<hunter2", "./load …"),
            ("(./load\thunter2)", "./load …"),
            ("./load\nhunter2", "./load …"),
            ("<hunter2 ./load", "…"),
        ] {
            assert_eq!([program_only(command), program_only(shown)], [shown; 2]);
        }
    }

    #[test]
    fn a_suggestion_keeps_what_is_swept() {
        let launched = ["db", "-p", "hunter2", "--shards", "1", "--", "{hunter2}"].map(String::from);
        for (whole, shown) in [
            ("stat --pid 7 -- db -p hunter2 -- '{hunter2}'", "stat --pid 7 -- db <arguments>"),
            (
                "tune -- db -p hunter2 --shards '{shards}' -- '{hunter2}'",
                "tune -- db <arguments> --shards '{shards}' <arguments>",
            ),
            ("tune -- env 'N={N}' db -p hunter2", "tune -- env 'N={N}' db <arguments>"),
        ] {
            assert_eq!(suggestion(whole, &launched).unwrap(), shown);
        }
    }
}
