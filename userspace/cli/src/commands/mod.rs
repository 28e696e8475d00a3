//! One module per subcommand.

pub mod arc;
pub mod check;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod generate;
pub mod record;
pub mod report;
pub mod serve;
pub mod stat;
pub mod top;
pub mod tune;
