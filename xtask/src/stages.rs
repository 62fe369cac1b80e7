//! Running a list of commands to the end, whatever fails, and reporting on each.
//!
//! Tests often leave a core idle. So there are two lanes, which run at the same time, and each
//! runs its stages in the order of the list.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, ensure};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// The stage writes to the terminal.
    Foreground,
    /// The stage writes to a log file, which is printed when both lanes have finished.
    Background,
}

pub(crate) struct Stage {
    pub(crate) name: String,
    pub(crate) lane: Lane,
    /// The names of the earlier stages that must pass before this one starts.
    pub(crate) prerequisites: &'static [&'static str],
    pub(crate) command: Command,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Passed,
    Failed,
    NotRun { prerequisite: &'static str },
}

/// The name, outcome and duration of each stage. It prints as a table.
struct Report(Vec<(String, Outcome, Duration)>);

/// Runs the stages, and prints the background's logs and the table. Fails unless all passed.
pub(crate) fn run(stages: Vec<Stage>, log_folder: &Path) -> anyhow::Result<()> {
    let start = Instant::now();
    let report = execute(stages, log_folder, &mut io::stdout())?;
    println!("\n{report}");
    let seconds = start.elapsed().as_secs();
    let failed = report.failed();
    ensure!(failed.is_empty(), "after {seconds} s, these stages failed: {}", failed.join(", "));
    println!("All passed, in {seconds} s.");
    Ok(())
}

/// The stage called `name`, with all that it needs, directly or not.
pub(crate) fn select(mut stages: Vec<Stage>, name: &str) -> anyhow::Result<Vec<Stage>> {
    let names = Vec::from_iter(stages.iter().map(|stage| stage.name.as_str()));
    ensure!(names.contains(&name), "there is no stage {name:?}; there are {}", names.join(", "));
    let mut wanted = vec![name];
    for stage in stages.iter().rev() {
        if wanted.contains(&stage.name.as_str()) {
            wanted.extend(stage.prerequisites);
        }
    }
    stages.retain(|stage| wanted.contains(&stage.name.as_str()));
    Ok(stages)
}

fn execute(stages: Vec<Stage>, log_folder: &Path, logs: &mut impl Write) -> anyhow::Result<Report> {
    let names = Vec::from_iter(stages.iter().map(|stage| stage.name.clone()));
    for (index, stage) in stages.iter().enumerate() {
        // Waiting for a later stage could deadlock the lanes.
        for &needed in stage.prerequisites {
            let is_earlier = names[..index].iter().any(|name| name == needed);
            ensure!(is_earlier, "{} needs {needed}, which is not an earlier stage", stage.name);
        }
    }
    let results = Vec::from_iter(names.iter().map(|_| OnceLock::<(Outcome, Duration)>::new()));
    let wait_for_failure = |needed: &str| {
        let mut finished = names.iter().zip(&results).filter(|(name, _)| *name == needed);
        finished.any(|(_, result)| result.wait().0 != Outcome::Passed)
    };
    let log_of = |index: usize| log_folder.join(format!("{index}.log"));
    let run_lane = |stages: Vec<(usize, Stage)>| {
        for (index, stage) in stages {
            let result = match stage.prerequisites.iter().find(|name| wait_for_failure(name)) {
                Some(prerequisite) => (Outcome::NotRun { prerequisite }, Duration::ZERO),
                None => run_stage(stage, &log_of(index)),
            };
            results[index].get_or_init(|| result);
        }
    };
    let (foreground, background): (Vec<_>, Vec<_>) =
        stages.into_iter().enumerate().partition(|(_, stage)| stage.lane == Lane::Foreground);
    let logged = Vec::from_iter(background.iter().map(|&(index, _)| index));
    thread::scope(|scope| {
        scope.spawn(|| run_lane(background));
        run_lane(foreground);
    });

    for index in logged {
        if !matches!(results[index].wait().0, Outcome::NotRun { .. }) {
            writeln!(logs, "\n== {}, which ran in the background", names[index])?;
            logs.write_all(&fs::read(log_of(index)).context("a stage has no log")?)?;
        }
    }
    let rows = names.iter().zip(&results).map(|(name, result)| {
        let &(outcome, duration) = result.wait();
        (name.clone(), outcome, duration)
    });
    Ok(Report(rows.collect()))
}

fn run_stage(mut stage: Stage, log: &Path) -> (Outcome, Duration) {
    let start = Instant::now();
    let mut run = || {
        if stage.lane == Lane::Foreground {
            println!("\n== {}", stage.name);
        } else {
            let log = File::create(log)?;
            stage.command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        }
        stage.command.status()
    };
    let status = run().inspect_err(|error| eprintln!("{} did not start: {error}", stage.name));
    let has_passed = status.is_ok_and(|status| status.success());
    (if has_passed { Outcome::Passed } else { Outcome::Failed }, start.elapsed())
}

impl Report {
    /// A stage that was not run is left out, because one of its prerequisites is listed.
    fn failed(&self) -> Vec<&str> {
        let failed = self.0.iter().filter(|(_, outcome, _)| *outcome == Outcome::Failed);
        failed.map(|(name, ..)| name.as_str()).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["stage", "outcome", "seconds"].map(String::from);
        let rows = self.0.iter().map(|(name, outcome, duration)| {
            let seconds = duration.as_secs().to_string();
            match outcome {
                Outcome::Passed => [name.clone(), "passed".into(), seconds],
                Outcome::Failed => [name.clone(), "FAILED".into(), seconds],
                Outcome::NotRun { prerequisite } => {
                    [name.clone(), format!("not run: needs {prerequisite}"), "-".into()]
                }
            }
        });
        let rows = Vec::from_iter([header].into_iter().chain(rows));
        let [first, second] =
            [0, 1].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
        rows.iter().try_for_each(|[name, outcome, seconds]| {
            writeln!(formatter, "{name:first$}  {outcome:second$}  {seconds:>7}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Lane::{Background, Foreground};
    use super::Outcome::{Failed, NotRun, Passed};
    use super::*;

    fn stage(name: &str, lane: Lane, needs: &'static [&'static str], script: &str) -> Stage {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Stage { name: name.into(), lane, prerequisites: needs, command }
    }

    /// Runs the stages in an empty folder, and returns their outcomes and the background's logs.
    fn outcomes(mut stages: Vec<Stage>) -> anyhow::Result<(Vec<Outcome>, String)> {
        let (folder, mut logs) = (xshell::Shell::new()?.create_temp_dir()?, Vec::new());
        for stage in &mut stages {
            stage.command.current_dir(folder.path());
        }
        let Report(rows) = execute(stages, folder.path(), &mut logs)?;
        Ok((rows.iter().map(|row| row.1).collect(), String::from_utf8(logs)?))
    }

    #[test]
    fn a_failure_stops_only_the_stages_that_need_it() {
        let (outcomes, logs) = outcomes(vec![
            stage("build", Foreground, &[], "exit 1"),
            stage("wheel", Background, &["build"], "touch ran"),
            stage("pytest", Foreground, &["wheel"], "touch ran"),
            stage("killed", Background, &[], "echo out; echo error >&2; kill -KILL $$"),
            stage("lint", Background, &[], "test ! -e ran"),
            stage("format", Foreground, &[], "test ! -e ran"),
        ])
        .unwrap();
        let (no_build, no_wheel) =
            (NotRun { prerequisite: "build" }, NotRun { prerequisite: "wheel" });
        assert_eq!(outcomes, [Failed, no_build, no_wheel, Failed, Passed, Passed]);
        assert!(logs.contains("== killed, which ran in the background\nout\nerror\n"), "{logs}");
        assert!(!logs.contains("wheel"), "{logs}");
    }

    #[test]
    fn the_lanes_overlap_and_a_stage_waits_for_its_prerequisite_in_the_other() {
        // Each of the first two stages can only finish while the other runs.
        let meet = |own: &str, other: &str| {
            format!("touch {own}; timeout 60 sh -c 'until [ -e {other} ]; do sleep 0.01; done'")
        };
        let stages = vec![
            stage("first", Foreground, &[], &meet("a", "b")),
            stage("second", Background, &[], &(meet("b", "a") + " && sleep 0.2 && touch late")),
            stage("third", Foreground, &["second"], "test -e late"),
        ];
        assert_eq!(outcomes(stages).unwrap().0, [Passed; 3]);
    }

    #[test]
    fn a_program_that_is_missing_fails_its_stage_and_the_run() {
        let missing = |lane| Stage {
            command: Command::new("/no/such/program"),
            ..stage("missing", lane, &[], "")
        };
        let folder = xshell::Shell::new().unwrap().create_temp_dir().unwrap();
        for lane in [Foreground, Background] {
            let stages = vec![missing(lane), stage("next", lane, &[], "true")];
            let error = run(stages, folder.path()).unwrap_err().to_string();
            assert!(error.ends_with("these stages failed: missing"), "{error}");
            run(vec![stage("alone", lane, &[], "true")], folder.path()).unwrap();
        }
    }

    #[test]
    fn a_prerequisite_that_comes_later_is_refused() {
        let stages = vec![stage("a", Foreground, &["b"], ""), stage("b", Foreground, &[], "")];
        assert!(outcomes(stages).unwrap_err().to_string().contains("a needs b"));
    }

    #[test]
    fn one_stage_is_selected_with_its_indirect_prerequisites() {
        let needs: [(_, &[_]); 4] = [("a", &[]), ("b", &[]), ("c", &["a"]), ("d", &["c"])];
        let stages = || needs.map(|(name, needs)| stage(name, Foreground, needs, "")).into();
        let selected = select(stages(), "d").unwrap();
        assert_eq!(Vec::from_iter(selected.iter().map(|stage| &stage.name)), ["a", "c", "d"]);
        assert!(select(stages(), "e").is_err_and(|error| error.to_string().contains("a, b, c, d")));
    }

    #[test]
    fn the_table_has_a_row_for_each_stage() {
        let report = Report(vec![
            ("format".into(), Passed, Duration::from_secs(2)),
            ("build".into(), Failed, Duration::from_secs(130)),
            ("tests".into(), NotRun { prerequisite: "build" }, Duration::ZERO),
        ]);
        let table = "\
stage   outcome               seconds
format  passed                      2
build   FAILED                    130
tests   not run: needs build        -
";
        assert_eq!(report.to_string(), table);
    }
}
