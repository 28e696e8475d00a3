//! What the keys do.

use crate::app::{App, Page, Prompt, Source, Window};
use crate::choice::Choice;
use crate::keys::{self, Action};
use crate::panels;
use lockscope_analysis::trials::live::Mode;
use lockscope_model::Snapshot;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Debug)]
pub enum Command {
    Set(Mode),
    /// The screen as text, and the intervals behind it as one.
    Save {
        screen: String,
        snapshot: Box<Snapshot>,
    },
    Quit,
}

impl App {
    pub fn press(&mut self, key: KeyEvent) -> Option<Command> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return None;
        }
        self.notice = None;
        if let Some(prompt) = self.prompt {
            self.type_into(prompt, key.code);
            return None;
        }
        let action = keys::action(key.code);
        if self.help && !matches!(action, Some(Action::Lines(_) | Action::Pages(_))) {
            (self.help, self.scroll) = (false, 0);
            return None;
        }
        let was_scrolled = self.is_scrolled();
        let command = self.act(action?);
        self.hold_still_for_reading(was_scrolled);
        command
    }

    fn is_scrolled(&self) -> bool {
        self.scroll > 0 || self.choice.index > 0
    }

    /// A live page changes its length with every interval, so its text would jump once it is scrolled.
    fn hold_still_for_reading(&mut self, was_scrolled: bool) {
        let reading = self.shows_time() && self.is_scrolled();
        if reading && !was_scrolled && self.paused_at.is_none() {
            self.toggle_pause();
            self.paused_to_read = self.paused_at.is_some();
        } else if !reading && self.paused_to_read {
            self.toggle_pause();
        }
    }

    fn act(&mut self, action: Action) -> Option<Command> {
        match action {
            Action::Lines(lines) => {
                let entries = self.choices().len();
                if entries == 0 || !self.choice.step(lines, entries) {
                    self.move_by(lines);
                }
            }
            Action::Pages(pages) => self.move_by(pages * self.page_height.max(1) as isize),
            Action::Open => self.open(),
            Action::Back => self.go_back(),
            Action::TurnPage(by) => {
                let pages = self.pages();
                let at = pages.iter().position(|&page| page == self.page)?;
                self.go_to(pages[(at as isize + by).rem_euclid(pages.len() as isize) as usize]);
            }
            Action::GoToPage(index) => self.go_to(*self.pages().get(index)?),
            Action::Sort => self.change_table(|table| table.next_order()),
            Action::Reverse => self.change_table(|table| table.query.reversed ^= true),
            Action::Measure => self.change_table(|table| table.next_measure()),
            Action::Group => self.change_table(|table| table.next_grouping()),
            Action::Space => self.change_table(|table| table.next_space()),
            Action::Idle => self.change_table(|table| table.query.idle ^= true),
            Action::Filter => self.ask(Prompt::Filter),
            Action::Search => self.ask(Prompt::Search),
            Action::NextMatch if self.table.search.is_empty() => self.ask(Prompt::Search),
            Action::NextMatch => self.find_from(self.table.selected + 1),
            Action::Pause => self.toggle_pause(),
            Action::Travel(by) => self.travel(by),
            Action::Sideways(by) if !self.can_tune() => self.travel(by),
            Action::Window => self.next_window(),
            Action::Zoom if self.zoom.is_some() => self.zoom_out(),
            Action::Zoom => self.zoom_in(),
            Action::Baseline => self.toggle_baseline(),
            Action::Sideways(_) | Action::Pin | Action::Compare | Action::Original => {
                return self.steer(action);
            }
            Action::Save => return self.save(),
            Action::Help => (self.help, self.scroll) = (true, 0),
            Action::Quit => return Some(Command::Quit),
        }
        None
    }

    fn move_by(&mut self, lines: isize) {
        if self.shows_table() {
            self.table.select(self.table.selected.saturating_add_signed(lines));
        } else {
            let from_the_end = self.shows_output() && !self.help;
            let lines = if from_the_end { lines.saturating_neg() } else { lines };
            self.scroll = self.scroll.saturating_add_signed(lines).min(self.hidden_lines);
        }
    }

    pub(crate) fn go_to(&mut self, page: Page) {
        (self.page, self.opened, self.scroll) = (page, None, 0);
        self.choice = Choice::default();
        if self.lists_stalls() {
            self.find_stalls();
        }
    }

    fn open(&mut self) {
        if self.lists_stalls() {
            return self.zoom_in();
        }
        if self.opened.is_some() || self.page == Page::Stalls {
            self.unfolded ^= true;
            return;
        }
        let in_table = self.table.selection().filter(|_| self.shows_table()).map(|row| row.lock_id);
        let Some(id) = in_table.or(self.chosen()) else { return };
        let reports = [Some(self.report_of_page()), self.table.query.baseline.as_ref()].into_iter().flatten();
        let lock = reports.flat_map(|report| report.all_locks()).find(|lock| lock.id == id);
        let opened = lock.map(|lock| (id, lock.name.clone()));
        (self.opened, self.scroll) = (opened, 0);
    }

    fn go_back(&mut self) {
        if self.opened.take().is_some() {
            (self.scroll, self.choice.has_moved) = (0, true);
            return;
        }
        let has_filter = self.shows_table() && !self.table.query.filter.is_empty();
        if self.zoom.is_some() && !has_filter {
            return self.zoom_out();
        }
        if self.shows_table() {
            self.table.search.clear();
            self.change_table(|table| table.query.filter.clear());
        }
        self.go_to(Page::Locks);
    }

    fn change_table(&mut self, change: impl FnOnce(&mut crate::table::Table)) {
        self.go_to(Page::Locks);
        change(&mut self.table);
        self.table.rebuild(&self.report);
        self.place_window();
    }

    fn ask(&mut self, prompt: Prompt) {
        self.go_to(Page::Locks);
        self.table.search.clear();
        self.prompt = Some(prompt);
    }

    fn type_into(&mut self, prompt: Prompt, key: KeyCode) {
        let typed =
            if prompt == Prompt::Filter { &mut self.table.query.filter } else { &mut self.table.search };
        match key {
            KeyCode::Char(character) => typed.push(character),
            KeyCode::Backspace => drop(typed.pop()),
            KeyCode::Esc => typed.clear(),
            _ => {}
        }
        if matches!(key, KeyCode::Esc | KeyCode::Enter) {
            self.prompt = None;
        }
        match prompt {
            Prompt::Filter => self.table.rebuild(&self.report),
            Prompt::Search if !self.table.search.is_empty() => self.find_from(0),
            Prompt::Search => {}
        }
    }

    fn find_from(&mut self, start: usize) {
        self.go_to(Page::Locks);
        if !self.table.find_from(start) {
            self.notice = Some(format!("No row matches \"{}\".", self.table.search));
        }
    }

    fn toggle_pause(&mut self) {
        self.paused_to_read = false;
        if self.paused_at.take().is_none() && self.source == Source::Live {
            self.paused_at = self.history.intervals().last().map(|interval| interval.snapshot.start_ns);
        }
        self.refresh();
    }

    fn travel(&mut self, by: isize) {
        let Some(last) = self.history.intervals().len().checked_sub(1) else { return };
        // A step goes on from the stall.
        if self.zoom.take().is_some() {
            self.window = Window::One;
        }
        let target = match self.window {
            // From the whole trace, the first step enters it at the near end.
            Window::Whole if by > 0 => 0,
            Window::Whole => self.shown.end.saturating_sub(1),
            _ => self.shown.end.saturating_sub(1).saturating_add_signed(by),
        };
        if self.window == Window::Whole {
            self.window = Window::One;
        }
        let follows_again = target > last && self.source == Source::Live;
        let start_ns = self.history.intervals()[target.min(last)].snapshot.start_ns;
        (self.paused_at, self.paused_to_read) = ((!follows_again).then_some(start_ns), false);
        self.refresh();
    }

    fn next_window(&mut self) {
        self.zoom = None;
        self.window = match self.window {
            Window::One => Window::Ten,
            Window::Ten => Window::Whole,
            Window::Whole => Window::One,
        };
        if self.window == Window::Whole {
            (self.paused_at, self.paused_to_read) = (None, false);
        }
        self.refresh();
    }

    pub(crate) fn toggle_baseline(&mut self) {
        let mark = self.table.query.baseline.is_none() && !self.shown.is_empty();
        let (name, report) = self.earlier.clone().unwrap_or_else(|| (self.shown_name(), self.report.clone()));
        self.baseline_name = name;
        self.change_table(|table| table.query.baseline = mark.then_some(report));
        self.describe_change();
    }

    fn steer(&mut self, action: Action) -> Option<Command> {
        let Some(tuning) = self.tuning.as_mut().filter(|_| self.source == Source::Live) else {
            self.notice = Some("There is no live setting; `lockscope top --param` adds one.".to_owned());
            return None;
        };
        let variants = &tuning.comparison.plan.variants;
        let original = variants.iter().position(|variant| Some(&variant.label) == tuning.original.as_ref());
        let current = match tuning.mode {
            Mode::Pinned(variant) => Some(variant),
            Mode::Rounds => tuning.applied,
            Mode::Original => original,
        };
        tuning.mode = match (action, tuning.mode) {
            (Action::Sideways(by), _) => {
                Mode::Pinned(current.map_or(0, |at| at.saturating_add_signed(by).min(variants.len() - 1)))
            }
            (Action::Pin, Mode::Pinned(_)) | (Action::Compare, _) => Mode::Rounds,
            (Action::Pin, _) => Mode::Pinned(current.unwrap_or(0)),
            _ => tuning.original.as_ref().map(|_| Mode::Original)?,
        };
        Some(Command::Set(tuning.mode))
    }

    fn save(&mut self) -> Option<Command> {
        if self.shown.is_empty() {
            self.notice = Some("There is nothing to save yet.".to_owned());
            return None;
        }
        let intervals =
            if self.lists_stalls() { 0..self.history.intervals().len() } else { self.shown.clone() };
        let snapshot = Box::new(self.history.merged(intervals));
        Some(Command::Save { screen: panels::capture(self, self.area.width, self.area.height), snapshot })
    }
}
