//! What a function returns: what it did, what it waits for, or why the event was not its business.

use serde::Serialize;
use usher_core::report::{Kind, Report};

use crate::engine::Finish;

/// Lambda takes 6 MB, and a person reads far less. The logs have all.
const REPORTS_LIMIT: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Done,
    Waiting,
    Ignored,
}

#[derive(Debug, Default, Serialize)]
pub struct Response {
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub reports: Vec<Report>,
    pub queued: usize,
    #[serde(rename = "batchItemFailures", skip_serializing_if = "Option::is_none")]
    pub failures: Option<Vec<ItemFailure>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemFailure {
    pub item_identifier: String,
}

impl Response {
    /// Takes in one pass's reports. What an earlier pass waited for is out of date, and nothing is said twice.
    pub fn add(&mut self, reports: &[Report]) {
        let is_wait = |report: &Report| matches!(report.kind, Kind::Waiting | Kind::SlowWrite);
        self.reports.retain(|old| !is_wait(old) || reports.iter().all(|new| new.instance != old.instance));
        for new in reports {
            if self.reports.len() < REPORTS_LIMIT && !self.reports.iter().any(|old| old.says_the_same(new)) {
                self.reports.push(new.clone());
            }
        }
    }

    pub fn close(&mut self, finish: &Finish) {
        self.queued = finish.queued;
        if finish.queued > 0 || finish.is_left_to_copy || !finish.unfinished.is_empty() {
            self.outcome = Outcome::Waiting;
        } else if !self.reports.is_empty() && self.reports.iter().all(|report| report.kind == Kind::Ignored) {
            self.outcome = Outcome::Ignored;
            self.reason = Some(usher_core::model::text::list(self.reports.iter().map(|report| &report.message)));
        }
    }
}
