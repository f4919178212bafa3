//! What a function returns: what it did, what it waits for, or why the event was not its business.

use serde::Serialize;
use usher_core::report::{Kind, Report};

use crate::engine::Finish;

/// Lambda takes 6 MB, and a person reads far less. The logs have all.
const REPORTS_LIMIT: usize = 500;
/// The reports of a response name at most so many pods, budgets and target groups. Each name is under 320 bytes.
const NAMES_LIMIT: usize = 10_000;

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
        let names =
            |Report { details, .. }: &Report| details.pods.len() + details.budgets.len() + details.target_groups.len();
        let mut total: usize = self.reports.iter().map(names).sum();
        for new in reports {
            let has_room = self.reports.len() < REPORTS_LIMIT && total + names(new) <= NAMES_LIMIT;
            if has_room && !self.reports.iter().any(|old| old.says_the_same(new)) {
                total += names(new);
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
