//! How a trial can end without figures.

#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    /// This trial failed; others may not.
    #[error("{reason}")]
    Failed { reason: String, output: String },
    #[error("the program deadlocked. {0}")]
    Deadlocked(String),
    #[error("interrupted")]
    Interrupted,
    /// It would fail every trial alike.
    #[error(transparent)]
    Fatal(#[from] anyhow::Error),
}

impl From<crate::Error> for TrialError {
    fn from(error: crate::Error) -> Self {
        anyhow::Error::from(error).context("cannot trace a trial (--no-trace does without)").into()
    }
}

pub fn failed(reason: String) -> TrialError {
    TrialError::Failed { reason, output: String::new() }
}
