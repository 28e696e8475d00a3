//! Statistics, recommendations and verdicts over repeated trials.
