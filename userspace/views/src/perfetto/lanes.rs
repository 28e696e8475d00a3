//! Deals overlapping spans into lanes, since Perfetto ends whichever slice of a track began last.

use std::ops::Range;

/// The ends of the spans that are open in each lane, the outermost first.
#[derive(Default)]
pub struct Lanes(Vec<Vec<u64>>);

impl Lanes {
    /// The first lane in which `span` nests at most `max_depth` deep. Spans must come by their start, and the
    /// longer first.
    pub fn place(&mut self, span: &Range<u64>, max_depth: usize) -> usize {
        let fitting = self.0.iter_mut().position(|open| {
            open.retain(|&end| end > span.start);
            open.len() < max_depth && open.last().is_none_or(|&end| span.end <= end)
        });
        let lane = fitting.unwrap_or_else(|| {
            self.0.push(Vec::new());
            self.0.len() - 1
        });
        self.0[lane].push(span.end);
        lane
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_span_that_crosses_another_or_lies_too_deep_gets_a_new_lane() {
        let placed = |max_depth| {
            let mut lanes = Lanes::default();
            [0..10, 2..10, 3..4, 5..12, 10..11].map(|span| lanes.place(&span, max_depth))
        };
        assert_eq!(placed(3), [0, 0, 0, 1, 0]);
        assert_eq!(placed(1), [0, 1, 2, 2, 0]);
    }
}
