//! Puts a point's values into a command or a hook, always as text.

use lockscope_model::trials::Params;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"];

/// A program and its arguments, in which `{NAME}` stands for a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(Vec<OsString>);

impl Template {
    /// Null for no words at all.
    pub fn new(words: Vec<OsString>) -> Option<Self> {
        (!words.is_empty()).then_some(Self(words))
    }

    pub fn script(script: &str) -> Self {
        Self(["sh", "-c", script].map(OsString::from).into())
    }

    pub fn mentions(&self, name: &str) -> bool {
        let forms = [format!("{{{name}}}"), format!("${name}")];
        self.0.iter().any(|word| forms.iter().any(|form| word.to_string_lossy().contains(form)))
    }

    /// Each value is also in the environment, under its parameter's name.
    pub fn command(&self, params: &Params) -> Command {
        let script = self.script_position();
        let fill = |(at, word): (usize, &OsString)| {
            OsString::from_vec(fill(word.as_bytes(), params, script == Some(at)))
        };
        let words: Vec<OsString> = self.0.iter().enumerate().map(fill).collect();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(params);
        let carried = params.values().enumerate().filter(|(_, value)| script.is_some() && !is_plain(value));
        command.envs(carried.map(|(index, value)| (carrier(index), value)));
        command
    }

    /// Finds the script of `sh -c`, also behind `env` or `taskset`, and in `bash -o pipefail -ec`.
    fn script_position(&self) -> Option<usize> {
        let is_shell = |word: &OsString| {
            Path::new(word).file_name().and_then(OsStr::to_str).is_some_and(|name| SHELLS.contains(&name))
        };
        let mut words = self.0.iter().enumerate().skip_while(|(_, word)| !is_shell(word)).skip(1);
        let mut reads_script = false;
        while let Some((at, word)) = words.next() {
            match word.as_bytes() {
                [b'-', b'-', ..] => {}
                [b'-' | b'+', letters @ ..] => {
                    reads_script |= letters.contains(&b'c');
                    if letters.iter().any(|letter| letter.eq_ignore_ascii_case(&b'o')) {
                        words.next();
                    }
                }
                _ => return reads_script.then_some(at),
            }
        }
        None
    }
}

impl std::fmt::Display for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quoted = |word: &OsString| {
            let word = word.to_string_lossy();
            let is_bare = is_plain(&word.replace(['{', '}', '='], "_"));
            if is_bare {
                word.into_owned()
            } else {
                shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into)
            }
        };
        f.write_str(&self.0.iter().map(quoted).collect::<Vec<_>>().join(" "))
    }
}

/// `sh -c script`, with each `{NAME}` standing for its value.
pub fn shell_command(script: &str, params: &Params) -> Command {
    Template::script(script).command(params)
}

/// It means the same to a shell inside any quotes and outside them.
fn is_plain(value: &str) -> bool {
    !value.is_empty()
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+.,:/@%".contains(&byte))
}

fn carrier(index: usize) -> String {
    format!("LOCKSCOPE_VALUE_{index}")
}

/// In a script, any value but a plain one becomes a reference to a variable, which a shell never reads as
/// code. So a misjudged quote can garble a value, but not run it.
fn fill(word: &[u8], params: &Params, is_script: bool) -> Vec<u8> {
    let mut filled = Vec::new();
    let mut quoting = Quoting::default();
    let mut rest = word;
    while let [byte, after @ ..] = rest {
        let is_variable = is_script && quoting.previous == b'$' && quoting.open.last() != Some(&b'\'');
        let names = |name: &str| {
            after.strip_prefix(name.as_bytes())?.strip_prefix(b"}").filter(|_| *byte == b'{' && !is_variable)
        };
        let found =
            params.iter().enumerate().find_map(|(index, (name, value))| Some((index, value, names(name)?)));
        let Some((index, value, after_name)) = found else {
            quoting.read(*byte);
            filled.push(*byte);
            rest = after;
            continue;
        };
        let text =
            if !is_script || is_plain(value) { value.clone() } else { quoting.reference(&carrier(index)) };
        filled.extend(text.bytes());
        rest = after_name;
    }
    filled
}

/// The quotes and parentheses that are open at one place in a script.
#[derive(Default)]
struct Quoting {
    open: Vec<u8>,
    /// Zero after an escaped character.
    previous: u8,
}

impl Quoting {
    fn read(&mut self, byte: u8) {
        let previous = std::mem::replace(&mut self.previous, byte);
        match (self.open.last(), byte) {
            (Some(b'\''), b'\'') | (Some(b'#'), b'\n') => drop(self.open.pop()),
            (Some(b'\'' | b'#'), _) => {}
            _ if previous == b'\\' => self.previous = 0,
            (Some(b'"'), b'"') | (Some(b'('), b')') => drop(self.open.pop()),
            (Some(b'"'), b'(') if previous == b'$' => self.open.push(byte),
            (Some(b'"'), _) => {}
            (_, b'#') if previous.is_ascii_whitespace() => self.open.push(byte),
            (_, b'\'' | b'"' | b'(') => self.open.push(byte),
            _ => {}
        }
    }

    fn reference(&self, variable: &str) -> String {
        match self.open.last() {
            Some(b'\'') => format!("'\"${{{variable}}}\"'"),
            Some(b'"') => format!("${{{variable}}}"),
            _ => format!("\"${{{variable}}}\""),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(words: &[&str], value: &str) -> String {
        let params = Params::from([("x".to_owned(), value.to_owned()), ("y".to_owned(), "2".to_owned())]);
        let template = Template::new(words.iter().map(OsString::from).collect()).unwrap();
        String::from_utf8(template.command(&params).output().unwrap().stdout).unwrap()
    }

    #[test]
    fn a_value_arrives_as_it_was_typed_whatever_quotes_it_stands_in() {
        let scripts = [
            "printf '<%s>' {x}",
            r#"printf '<%s>' "{x}""#,
            "printf '<%s>' '{x}'",
            r#"printf '<%s>' "$(printf %s {x})""#,
            r#"printf '<%s>' "${x}""#,
            ": \\' \"'\" # it's a comment\nprintf '<%s>' {x}",
        ];
        for value in
            ["7", "", "a  b", "a;echo b", "$(echo a)", "`echo a`", "it's", "\"*\"", "a\\", "{y}", "a\nb"]
        {
            let expected = format!("<{value}>");
            assert_eq!(printed(&["printf", "<%s>", "{x}"], value), expected);
            assert_eq!(printed(&["sh", "-c", r#"printf '<%s>' "$1""#, "sh", "{x}"], value), expected);
            for script in scripts {
                assert_eq!(printed(&["sh", "-c", script], value), expected, "{script}");
                assert_eq!(
                    printed(&["env", "bash", "-o", "pipefail", "-ec", script], value),
                    expected,
                    "{script}"
                );
            }
        }
    }

    #[test]
    fn other_braces_stay_and_numbers_can_be_computed_with() {
        assert_eq!(printed(&["printf", "%s", "{z}{{x}}{x"], "1"), "{z}{1}{x");
        assert_eq!(printed(&["sh", "-c", "printf %s $(({x} * {y}))"], "21"), "42");
    }
}
