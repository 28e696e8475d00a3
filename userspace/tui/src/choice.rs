//! The selection on a page of text whose entries can be opened.

use std::ops::Range;

#[derive(Default)]
pub struct Choice {
    pub index: usize,
    /// The next frame must scroll to the entry. Otherwise the selection follows the scrolling.
    pub has_moved: bool,
    /// Whether the last frame cut off the entry's start, and its end.
    is_cut: [bool; 2],
}

impl Choice {
    /// Moves among `count` entries, unless a step should rather scroll to the rest of this one.
    pub fn step(&mut self, by: isize, count: usize) -> bool {
        if by == -1 && self.is_cut[0] || by == 1 && self.is_cut[1] {
            return false;
        }
        let index = self.index.saturating_add_signed(by).min(count.saturating_sub(1));
        *self = Self { index, has_moved: true, is_cut: [false; 2] };
        true
    }

    /// Keeps the selection among the `height` lines in view, and gives the first of those.
    pub fn settle(&mut self, entries: &[Range<usize>], mut first: usize, height: usize) -> usize {
        let Some(last) = entries.len().checked_sub(1) else { return first };
        self.index = self.index.min(last);
        let chosen = &entries[self.index];
        if std::mem::take(&mut self.has_moved) {
            first = first.max(chosen.end.saturating_sub(height)).min(chosen.start);
        } else if chosen.end <= first || chosen.start >= first + height {
            self.index = entries.iter().position(|entry| entry.end > first).unwrap_or(last);
        }
        let chosen = &entries[self.index];
        self.is_cut = [chosen.start < first, chosen.end > first + height];
        first
    }
}
