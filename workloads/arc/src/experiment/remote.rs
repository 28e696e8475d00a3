//! Runs an experiment in a child process, where the tracer sees it as it sees any target.
//!
//! The parent writes `switch N` or `counters` on a line. The child answers each, and its own start, with one
//! line of JSON: the counters or an error. It ends with its input.

use super::{Counters, Experiment, Load, Options};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

type Reply = Result<Counters, String>;

/// The child's side.
pub fn serve(
    experiment: &dyn Experiment,
    options: &Options,
    requests: impl BufRead,
    mut replies: impl Write,
) -> Result<()> {
    let mut reply = |result: Result<Counters>| {
        let reply: Reply = result.map_err(|error| format!("{error:#}"));
        writeln!(replies, "{}", serde_json::to_string(&reply)?)?;
        anyhow::Ok(replies.flush()?)
    };
    let mut load = match experiment.start(options) {
        Ok(load) => load,
        Err(error) => return reply(Err(error)),
    };
    let variants = experiment.describe().variants.len();
    reply(load.counters())?;
    for request in requests.lines() {
        reply(answer(&mut *load, variants, request?.trim()))?;
    }
    Ok(())
}

fn answer(load: &mut dyn Load, variants: usize, request: &str) -> Result<Counters> {
    match request.split_once(' ') {
        None if request == "counters" => {}
        Some(("switch", number)) => match number.parse() {
            Ok(variant) if variant < variants => load.switch(variant)?,
            _ => bail!("there is no variant {number:?}; the experiment has {variants}, counted from 0"),
        },
        _ => bail!("unknown request {request:?}; send `counters` or `switch N`"),
    }
    load.counters()
}

/// The parent's side. Dropping it tells the child to end.
pub struct Client {
    requests: Box<dyn Write + Send>,
    replies: Box<dyn BufRead + Send>,
}

impl Client {
    /// The command to launch, where `program` is the `lockscope` binary. `experiment` is a name, or `--kernel`.
    pub fn command(program: &Path, experiment: &str, options: &Options) -> Command {
        let mut command = Command::new(program);
        command.args(["arc", "experiment", experiment]).stdin(Stdio::piped()).stdout(Stdio::piped());
        if let Some(threads) = options.threads {
            command.args(["--threads", &threads.to_string()]);
        }
        if options.spin {
            command.args(["--lock", "spin"]);
        }
        command
    }

    /// Takes the pipes of a launched [`Client::command`], and waits until its load runs in the first variant.
    pub fn connect(child: &mut Child) -> Result<Self> {
        let (requests, replies) = (child.stdin.take(), child.stdout.take());
        let (requests, replies) = requests.zip(replies).context("the experiment has no pipes")?;
        Self::over(requests, BufReader::new(replies))
    }

    fn over(requests: impl Write + Send + 'static, replies: impl BufRead + Send + 'static) -> Result<Self> {
        let mut client = Self { requests: Box::new(requests), replies: Box::new(replies) };
        client.receive()?;
        Ok(client)
    }

    fn ask(&mut self, request: &str) -> Result<Counters> {
        // Not kept as an I/O error: a broken pipe would pass for a reader that has seen enough output.
        let sent = self.requests.write_all(format!("{request}\n").as_bytes());
        sent.map_err(|error| anyhow!("the experiment's process has ended: {error}"))?;
        self.receive()
    }

    fn receive(&mut self) -> Result<Counters> {
        let mut line = String::new();
        ensure!(self.replies.read_line(&mut line)? > 0, "the experiment's process has ended");
        let reply: Reply = serde_json::from_str(&line).context("the experiment's answer is garbled")?;
        reply.map_err(anyhow::Error::msg)
    }
}

impl Load for Client {
    fn switch(&mut self, variant: usize) -> Result<()> {
        self.ask(&format!("switch {variant}")).map(drop)
    }

    fn counters(&mut self) -> Result<Counters> {
        self.ask("counters")
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Description, Published, Variant};
    use super::*;
    use std::time::Duration;

    /// Reports the variant that it is in as its operation count.
    struct Echo(usize);

    impl Experiment for Echo {
        fn describe(&self) -> Description {
            Description {
                name: "echo",
                title: "",
                summary: "",
                knob: "",
                variants: vec![Variant { label: String::new(), baseline: 0 }; 3],
                warm_up: Duration::ZERO,
                measure: Duration::ZERO,
                figures: Vec::new(),
                published: Published { source: "", columns: &[], rows: &[], lesson: "" },
            }
        }

        fn start(&self, options: &Options) -> Result<Box<dyn Load>> {
            ensure!(!options.spin, "cannot spin");
            Ok(Box::new(Echo(0)))
        }
    }

    impl Load for Echo {
        fn switch(&mut self, variant: usize) -> Result<()> {
            self.0 = variant;
            Ok(())
        }

        fn counters(&mut self) -> Result<Counters> {
            Ok(Counters { ops: self.0 as u64, ..Counters::default() })
        }
    }

    fn connect(options: Options) -> Result<Client> {
        let ((child_in, requests), (replies, child_out)) = (std::io::pipe()?, std::io::pipe()?);
        std::thread::spawn(move || serve(&Echo(0), &options, BufReader::new(child_in), child_out));
        Client::over(requests, BufReader::new(replies))
    }

    #[test]
    fn a_switch_reaches_the_load_and_a_bad_one_leaves_it_running() {
        let mut client = connect(Options::default()).unwrap();
        client.switch(2).unwrap();
        assert!(client.switch(3).unwrap_err().to_string().contains("no variant"));
        assert_eq!(client.counters().unwrap().ops, 2);
    }

    #[test]
    fn a_failed_start_reaches_the_client() {
        let error = connect(Options { spin: true, ..Options::default() }).err().unwrap();
        assert_eq!(error.to_string(), "cannot spin");
    }
}
