//! Runs a sweep, after those of its stored trials that may stand beside new ones.

use super::course::Course;
use super::error::TrialError;
use super::journal::{Journal, START_OVER};
use super::named_files::NamedFiles;
use super::stored::{SweepHeader, SweepRecord};
use super::trial::Runner;
use anyhow::{Result, bail};
use lockscope_analysis::trials::{Evidence, Referee, SweepPlan};
use std::path::Path;

/// Without `save`, the journal is in the user's state directory, and goes once the sweep has succeeded.
pub fn sweep(course: &Course, plan: &SweepPlan, save: Option<&Path>, resume: bool) -> Result<Evidence> {
    let Course { runner, jobs, progress, .. } = *course;
    let (mut journal, records) = Journal::open(save, &header(plan, runner), resume, progress)?;
    let mut files = NamedFiles::default();
    jobs.iter().for_each(|job| files.note(&runner.commands(job)));
    let mut stored = Evidence::of(vec![Vec::new(); jobs.len()]);
    for (job, runs) in jobs.iter().zip(&mut stored.variants) {
        let now = files.digests(&runner.commands(job));
        for SweepRecord { trial, files, .. } in records.iter().filter(|record| record.params == job.params) {
            if let Some((word, _)) = files.iter().flatten().find(|(word, then)| now.get(*word) != Some(then))
            {
                bail!("cannot resume: {word} has changed since the stored trials ran; {START_OVER}");
            }
            runs.trials.push(trial.clone());
        }
    }
    if let kept @ 1.. = stored.trials().count() {
        progress.notice(&format!("resuming after {kept} finished trials"));
        // Without warm-ups no trial is run to be thrown away, unless nothing else vouches for the stored ones.
        let needs_control = course.warm_ups > 0 || records.iter().any(|record| record.files.is_none());
        if needs_control
            && course.rounds_after(&stored).next(|looks| plan.next_look(looks, &stored)).is_some()
        {
            control(course, plan, &stored)?;
        }
    }
    let evidence = course.play(plan, stored, |job, trial| {
        let files = Some(files.digests(&runner.commands(job)));
        journal.append(&SweepRecord { params: job.params.clone(), trial: trial.clone(), files });
    });
    journal.close(evidence.as_ref().is_ok_and(Evidence::is_whole));
    evidence
}

fn header(plan: &SweepPlan, runner: &Runner) -> SweepHeader {
    let hooks = runner.hooks.clone();
    let names: Vec<&str> = plan.grid.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
    let flags = [
        ("--param", Some(names.join(" "))),
        ("--setup", hooks.setup),
        ("--apply", hooks.apply),
        ("--cleanup", hooks.cleanup),
        ("--duration", runner.duration.map(|duration| duration.as_nanos().to_string())),
        ("directory", std::env::current_dir().ok().map(|directory| directory.display().to_string())),
    ];
    let mut settings = runner.readings.patterns();
    settings.extend(flags.into_iter().filter_map(|(flag, value)| Some((flag.to_owned(), value?))));
    settings.extend(
        hooks.writes.iter().map(|(name, path)| (format!("--write {name}"), path.display().to_string())),
    );
    let SweepPlan { command, machine, measures, .. } = plan.clone();
    SweepHeader { command, machine, measures, settings }
}

/// Finds what no named file shows: a rebuilt library, a program behind a script, a busier machine.
fn control(course: &Course, plan: &SweepPlan, stored: &Evidence) -> Result<()> {
    for (done, (job, runs)) in course.jobs.iter().zip(&stored.variants).enumerate() {
        let (label, mut error) = (&job.label, None);
        let movement = plan.movement_since(&runs.trials, |round| {
            course.progress.begin(
                &format!("{label}, against its stored trials"),
                course.jobs.len() - done - 1,
                None,
            );
            course.runner.run(job, round, false).map_err(|cause| error = Some(cause)).ok()
        });
        match (error, movement) {
            (Some(TrialError::Fatal(error)), _) => return Err(error),
            (Some(TrialError::Failed { reason, .. }), _) => {
                bail!("cannot resume: {label} ran before, and now {reason}")
            }
            (_, Some(movement)) => bail!(
                "cannot resume: with {label}, {movement} since the stored trials ran, so the program or the \
                 machine has changed; {START_OVER}"
            ),
            _ => {}
        }
    }
    Ok(())
}
