use crate::pages;
use lockscope_testkit::{lockscope, repository, succeed, text};
use regex::Regex;

#[test]
fn every_link_leads_to_a_file() {
    let link = Regex::new(r"\]\(([^):#]+)(#[^)]*)?\)").unwrap();
    for (name, page) in pages() {
        for found in link.captures_iter(&page) {
            assert!(
                repository().join(&name).with_file_name("").join(&found[1]).exists(),
                "{name}: {}",
                &found[1]
            );
        }
    }
}

#[test]
fn the_reference_has_every_command() {
    let reference = std::fs::read_to_string(repository().join("docs/commands.md")).unwrap();
    for parent in ["", "arc ", "generate "] {
        let help = text(&succeed(lockscope().args(parent.split_whitespace()).arg("--help")).stdout);
        let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
        let names =
            listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
        for name in names.filter(|&name| name != "help") {
            assert!(reference.contains(&format!("| `{parent}{name}")), "{parent}{name} is missing");
        }
    }
}
