//! The table of cases by device.

use std::fmt;

#[derive(Debug)]
pub(crate) enum Outcome {
    Passed,
    Failed(String),
    Skipped(String),
    Absent { is_expected: bool },
}

impl Outcome {
    fn word(&self) -> &'static str {
        match self {
            Self::Passed => PASSED,
            Self::Failed(_) | Self::Absent { is_expected: true } => FAILED,
            Self::Skipped(_) | Self::Absent { is_expected: false } => SKIPPED,
        }
    }
}

const PASSED: &str = "ok";
const FAILED: &str = "FAILED";
const SKIPPED: &str = "skipped";

/// The outcome of each case on each device. It displays as a table, with the reasons below.
#[derive(Debug)]
pub struct Report {
    /// Each device's name and description.
    pub(crate) columns: Vec<(String, String)>,
    pub(crate) rows: Vec<(&'static str, Vec<Outcome>)>,
}

impl Report {
    /// Whether no case failed.
    pub fn is_success(&self) -> bool {
        self.count(FAILED) == 0
    }

    /// Whether the filter left no case.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn count(&self, word: &str) -> usize {
        self.rows
            .iter()
            .flat_map(|(_, outcomes)| outcomes)
            .filter(|outcome| outcome.word() == word)
            .count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let mut line = |first: &str, cells: Vec<&str>| {
            let cells: String = cells.iter().map(|cell| format!("  {cell:<9}")).collect();
            writeln!(out, "{first:<width$}{}", cells.trim_end())
        };
        line("", self.columns.iter().map(|(name, _)| name.as_str()).collect())?;
        for (case, outcomes) in &self.rows {
            line(case, outcomes.iter().map(Outcome::word).collect())?;
        }
        writeln!(out)?;
        for (column, (device, description)) in self.columns.iter().enumerate() {
            writeln!(out, "{device}: {description}")?;
            for (case, outcomes) in &self.rows {
                if let Outcome::Failed(reason) | Outcome::Skipped(reason) = &outcomes[column] {
                    writeln!(out, "  {} {case}: {reason}", outcomes[column].word())?;
                }
            }
        }
        let [passed, failed, skipped] = [PASSED, FAILED, SKIPPED].map(|word| self.count(word));
        write!(out, "\n{passed} passed, {failed} failed, {skipped} skipped")
    }
}
