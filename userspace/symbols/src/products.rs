//! What `products.toml` knows about the code of one program or library.

use crate::primitives::Rules;
use lockscope_model::pattern::matches;
use rustc_hash::FxHashSet;
use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Product {
    files: Vec<String>,
    pub primitives: Rules,
    wrappers: Vec<String>,
    inner: Vec<String>,
    #[serde(rename = "fingerprint")]
    pub fingerprints: Vec<Fingerprint>,
}

/// How to know a function without its symbol.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fingerprint {
    pub function: String,
    pub longest: u64,
    has: Vec<String>,
    #[serde(default)]
    lacks: Vec<String>,
    /// The waits that go unrecognised without this function.
    pub sees: Option<String>,
    /// The class of the mutex that the function takes itself. Such a function is a caller, and no wrapper.
    pub takes: Option<String>,
}

/// The calls, mnemonics and constants of a function, as a fingerprint writes them.
pub type Traits = FxHashSet<String>;

#[derive(Deserialize)]
struct File {
    product: Vec<Product>,
}

static ALL: LazyLock<File> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/products.toml")).expect("a test reads the products")
});

fn is_listed(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

impl Product {
    pub fn of(file_name: &str) -> Option<&'static Self> {
        ALL.product.iter().find(|product| is_listed(&product.files, file_name))
    }

    pub fn is_wrapper(&self, path: &str) -> bool {
        is_listed(&self.wrappers, path)
    }

    /// `path` is empty for a function without a symbol.
    pub fn is_inner(&self, path: &str) -> bool {
        is_listed(&self.inner, path)
    }
}

impl Fingerprint {
    pub fn fits(&self, traits: &Traits) -> bool {
        self.has.iter().all(|one| traits.contains(one)) && !self.lacks.iter().any(|one| traits.contains(one))
    }

    pub fn first_callee(&self) -> Option<&str> {
        self.has.iter().find_map(|one| one.strip_prefix("call "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::primitives::Rule;

    #[test]
    fn every_fingerprint_finds_a_function_that_has_a_meaning() {
        for product in &ALL.product {
            for fingerprint @ Fingerprint { function, sees, .. } in &product.fingerprints {
                let rule = product.primitives.find(function).or(Rule::of(function));
                assert!(
                    rule.is_some() || product.is_wrapper(function) || fingerprint.takes.is_some(),
                    "{function}"
                );
                assert!(sees.is_none() || fingerprint.first_callee().is_some(), "{function}");
            }
        }
    }

    #[test]
    fn a_common_name_means_nothing_outside_its_product() {
        let rule = Product::of("mariadbd").unwrap().primitives.find("lock_wait").unwrap();
        assert_eq!(rule.class, Some("InnoDB row lock"));
        assert!(Rule::of("lock_wait").is_none());
        assert!(Product::of("mysqldump").is_none() && Product::of("mysqld_exporter").is_none());
    }
}
