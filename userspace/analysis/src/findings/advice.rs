//! Advice on known locks, from data files.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Advice {}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct AdviceError(String);

impl Advice {
    /// Reads the contents of an advice file.
    pub fn parse(text: &str) -> Result<Vec<Self>, AdviceError> {
        #[derive(Deserialize)]
        struct File {
            advice: Vec<Advice>,
        }
        toml::from_str(text).map(|file: File| file.advice).map_err(|error| AdviceError(error.to_string()))
    }
}
