//! Every key, in one table that also gives the help screen.

use ratatui::crossterm::event::KeyCode::{self, Char};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Lines(isize),
    Pages(isize),
    Open,
    Back,
    TurnPage(isize),
    GoToPage(usize),
    Sort,
    Reverse,
    Measure,
    Group,
    Space,
    Idle,
    Filter,
    Search,
    NextMatch,
    Pause,
    Travel(isize),
    Window,
    Baseline,
    Zoom,
    /// The setting where there is one, and time otherwise.
    Sideways(isize),
    Pin,
    Compare,
    Original,
    Save,
    Help,
    Quit,
}

pub struct Binding {
    pub label: &'static str,
    pub help: &'static str,
    keys: &'static [(KeyCode, Action)],
}

const fn bind(label: &'static str, help: &'static str, keys: &'static [(KeyCode, Action)]) -> Binding {
    Binding { label, help, keys }
}

use Action::*;

pub const MOVING: &[Binding] = &[
    bind("↑ ↓", "select, scroll", &[(KeyCode::Up, Lines(-1)), (KeyCode::Down, Lines(1))]),
    bind("k j", "the same", &[(Char('k'), Lines(-1)), (Char('j'), Lines(1))]),
    bind("PgUp PgDn", "by a screen", &[(KeyCode::PageUp, Pages(-1)), (KeyCode::PageDown, Pages(1))]),
    bind(
        "Home End",
        "to either end",
        &[(KeyCode::Home, Lines(isize::MIN)), (KeyCode::End, Lines(isize::MAX))],
    ),
    bind("Enter", "open, unfold stacks", &[(KeyCode::Enter, Open)]),
    bind("Esc", "go back, clear filter", &[(KeyCode::Esc, Back), (KeyCode::Backspace, Back)]),
    bind("Tab 1-5", "change page", &[(KeyCode::Tab, TurnPage(1)), (KeyCode::BackTab, TurnPage(-1))]),
];

pub const TABLE: &[Binding] = &[
    bind("s r", "sort, reverse", &[(Char('s'), Sort), (Char('r'), Reverse)]),
    bind("h", "waits or holds", &[(Char('h'), Measure)]),
    bind("g", "group by caller, thread…", &[(Char('g'), Group)]),
    bind("u", "user, kernel or both", &[(Char('u'), Space)]),
    bind("i", "idle waits", &[(Char('i'), Idle)]),
    bind("f", "filter", &[(Char('f'), Filter)]),
    bind("/ n", "search, next match", &[(Char('/'), Search), (Char('n'), NextMatch)]),
];

pub const TIME: &[Binding] = &[
    bind("Space", "pause, resume", &[(Char(' '), Pause)]),
    bind("[ ]", "one interval back, on", &[(Char('['), Travel(-1)), (Char(']'), Travel(1))]),
    bind("{ }", "ten intervals", &[(Char('{'), Travel(-10)), (Char('}'), Travel(10))]),
    bind("a", "show 1, 10 or all", &[(Char('a'), Window)]),
    bind("b", "mark, drop a baseline", &[(Char('b'), Baseline)]),
    bind("z", "zoom to a stall, back", &[(Char('z'), Zoom)]),
];

pub const SETTING: &[Binding] = &[
    bind("← →", "pin another value", &[(KeyCode::Left, Sideways(-1)), (KeyCode::Right, Sideways(1))]),
    bind("- +", "the same", &[(Char('-'), Sideways(-1)), (Char('+'), Sideways(1)), (Char('='), Sideways(1))]),
    bind("p", "pin this value, unpin", &[(Char('p'), Pin)]),
    bind("c", "compare all, in rounds", &[(Char('c'), Compare)]),
];

pub const RESTORING: &[Binding] = &[bind("o", "back to the original", &[(Char('o'), Original)])];

pub const GENERAL: &[Binding] = &[
    bind("w", "save what is on screen", &[(Char('w'), Save)]),
    bind("?", "these keys", &[(Char('?'), Help), (KeyCode::F(1), Help)]),
    bind("q Ctrl-C", "quit", &[(Char('q'), Quit)]),
];

fn all_keys() -> impl Iterator<Item = (KeyCode, Action)> {
    let bindings = [MOVING, TABLE, TIME, SETTING, RESTORING, GENERAL].into_iter().flatten();
    bindings.flat_map(|binding| binding.keys).copied()
}

pub fn action(code: KeyCode) -> Option<Action> {
    match code {
        Char(digit @ '1'..='5') => Some(GoToPage(digit as usize - '1' as usize)),
        _ => all_keys().find(|(key, _)| *key == code).map(|(_, action)| action),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings() {
        all_keys().for_each(|(key, meaning)| assert_eq!(action(key), Some(meaning), "{key}"));
    }
}
