//! The commands that the manual shows still work, and its links and its reference are complete.

mod commands;
mod reference;

use lockscope_testkit::repository;

/// The path from the repository's root, and the text, of every page.
fn pages() -> Vec<(String, String)> {
    let docs = std::fs::read_dir(repository().join("docs")).unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names =
        docs.filter(|name| name.ends_with(".md")).chain(["README.md".into(), "ARCHITECTURE.md".into()]);
    names.map(|name| (name.clone(), std::fs::read_to_string(repository().join(name)).unwrap())).collect()
}
