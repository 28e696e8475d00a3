//! `lockscope serve`.

use crate::output;
use crate::reporting::JudgementArgs;
use crate::target::TargetArgs;
use crate::time::parse_interval;
use anyhow::{Context, Result};
use lockscope_analysis::report;
use lockscope_runner::{Session, http};
use lockscope_views::metrics::{CONTENT_TYPE, Metrics};
use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

const MAX_BLIND_SPOTS_TOLD: usize = 1000;

const EXAMPLES: &str = "Examples:
  lockscope serve -a
  lockscope serve --cgroup /sys/fs/cgroup/system.slice/postgresql.service --listen 9754";

/// Trace without end, and serve the totals to Prometheus
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// HOST:PORT, or a port on loopback. Whoever reaches it can read the names of locks and functions
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9753", value_parser = parse_address)]
    listen: SocketAddr,
    /// The time between updates of the metrics
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_interval)]
    interval: Duration,
    /// The most locks with series of their own; the rest add up under [other]
    #[arg(long, value_name = "N", default_value_t = 50)]
    max_locks: u16,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    judgement: JudgementArgs,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    match text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => {
            let found = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
            found.ok_or_else(|| "not an address; write it like 127.0.0.1:9753, [::1]:9753 or 9753".to_owned())
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, options) = (args.target.target()?, args.judgement.options()?);
    let listener = TcpListener::bind(args.listen).with_context(|| {
        format!("cannot listen on {} (choose another address with --listen)", args.listen)
    })?;
    let address = listener.local_addr()?;

    let mut session = Session::start(target, &args.target.scope.options())?;
    let info = session.info().clone();
    let mut metrics = Metrics::new(args.max_locks.into());
    let page = http::serve(listener, CONTENT_TYPE, metrics.to_text())?;
    output::notice(&format!("serving http://{address}/metrics"));
    let mut told = BTreeSet::new();
    session.every(args.interval, |snapshot| {
        metrics.add(&report::build(&info, snapshot, &options), &snapshot.lost);
        page.replace(metrics.to_text());
        // A metric can only count the blind spots, so the log names them as they turn up.
        for spot in &snapshot.blind_spots {
            if told.len() < MAX_BLIND_SPOTS_TOLD && told.insert(spot.clone()) {
                output::notice(&format!("blind spot: {spot}"));
            }
        }
        Ok(())
    })?;
    session.finish()?;
    Ok(ExitCode::SUCCESS)
}
