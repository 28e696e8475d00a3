//! The pages in headless Chromium, worked by mouse and keyboard at the widths of a desktop and a phone.

mod chromium;
mod devtools;
mod flames;
mod kinds;
mod locks;
mod stalls;
mod timeline;

use crate::support::{report_of, save, stdout};
use lockscope_model::Snapshot;

fn page_of(snapshots: &[Snapshot]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    save(file.path(), snapshots);
    stdout(&mut report_of(file.path(), "--format html"))
}
