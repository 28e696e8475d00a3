//! The stalls of the whole trace, and the zoom to one of them.

use crate::app::{App, Page};
use lockscope_analysis::report;
use lockscope_model::{Profile, Stall};
use lockscope_views::lanes::Picture;

/// While there is one, every page shows the intervals of this stall.
pub struct Zoom {
    pub stall: Stall,
    pub picture: Picture,
}

impl App {
    /// A chain can span intervals, and a stall must stay listed after its own has passed. So no window applies.
    pub(crate) fn find_stalls(&mut self) {
        let snapshot = self.history.whole();
        let report = report::build(&self.info, &snapshot, &self.options);
        self.whole = Some(Profile { report, snapshot, timeline: None });
    }

    pub(crate) fn stalls(&self) -> &[Stall] {
        self.whole.as_ref().map_or(&[], |whole| &whole.report.stalls)
    }

    pub(crate) fn lists_stalls(&self) -> bool {
        self.page == Page::Stalls && self.zoom.is_none()
    }

    /// To the selected stall or, from another page, to the longest.
    pub(crate) fn zoom_in(&mut self) {
        if !self.pages().contains(&Page::Stalls) {
            return;
        }
        if self.page != Page::Stalls {
            self.go_to(Page::Stalls);
        }
        let Some((stall, whole)) = self.stalls().get(self.choice.index).zip(self.whole.as_ref()) else {
            return;
        };
        self.zoom = Some(Zoom { picture: Picture::of(stall, whole), stall: stall.clone() });
        self.go_to(Page::Stalls);
        self.refresh();
    }

    /// Back to the list, and to the window from before.
    pub(crate) fn zoom_out(&mut self) {
        let Some(Zoom { stall, .. }) = self.zoom.take() else { return };
        self.go_to(Page::Stalls);
        self.refresh();
        self.choice.index = self.stalls().iter().position(|it| it.chain == stall.chain).unwrap_or(0);
        self.choice.has_moved = true;
    }
}
