//! The rounds of a pass: plan; then patch and act where the plan lacks nothing; then read what the others lack.

use std::collections::BTreeSet;

use super::calls::together;
use super::save::Saved;
use super::{Case, Pass, Role};
use crate::plan::{Action, Round};
use crate::workflow;

/// The longest chain of facts and actions takes about eight. The rest is for conflicts.
const ROUNDS: usize = 24;

impl Pass<'_> {
    pub(super) async fn settle(&mut self, cases: &mut [Case], balancers_ahead: bool) {
        for round in 0..=ROUNDS {
            // The last plans are not applied. They carry what came of the last actions into the notices.
            let is_last = round == ROUNDS || self.now() >= self.env.deadline;
            self.plan(cases, balancers_ahead);
            if is_last || cases.iter().all(|case| case.is_settled) {
                return;
            }
            let ready = cases.iter_mut().enumerate().filter(|(_, case)| {
                !case.is_settled
                    && (case.plan.needs.is_empty() || case.plan.urgent && case.subject.unwritable.is_none())
            });
            let applied = together(ready.map(async |(index, case)| (index, self.apply(case).await))).await;

            let mut actions = Vec::new();
            for (index, (saved, planned)) in applied {
                let Some(case) = cases.get(index) else { continue };
                if case.plan.doubts_instance && matches!(saved, Saved::Written | Saved::Conflict) {
                    self.doubt(case);
                }
                actions.extend(planned.into_iter().map(|action| (index, action)));
            }
            self.act(cases, actions).await;
            let open = cases.iter_mut().filter(|case| !case.is_settled);
            let needs: BTreeSet<_> = open.flat_map(|case| case.plan.needs.iter().cloned()).collect();
            self.read(needs).await;
        }
    }

    fn plan(&self, cases: &mut [Case], balancers_ahead: bool) {
        let (settings, facts, role, began) = (self.env.settings, &self.facts, self.role, self.began);
        for case in cases.iter_mut().filter(|case| !case.is_settled) {
            let (now, is_crowded, is_deployed) = (self.now(), self.is_crowded, self.env.is_deployed);
            let round = Round { settings, facts, role, now, began, balancers_ahead, is_crowded, is_deployed };
            case.plan = workflow::plan(round, &case.subject);
        }
    }

    /// Returns the actions that may follow.
    async fn apply(&self, case: &mut Case) -> (Saved, Vec<Action>) {
        let Case { subject, plan, reports, is_settled } = case;
        let was_writable = subject.unwritable.is_none();
        let saved = self.save(subject, plan, reports).await;
        let mut actions = std::mem::take(&mut plan.actions);
        match saved {
            Saved::Conflict => return (saved, Vec::new()),
            Saved::NotWritten => {
                actions.retain(|action| !action.rests_on_patch());
                plan.retry = true;
                // The marks are not on, but the warnings among the steps are true all the same.
                reports.extend(std::mem::take(&mut plan.steps).into_iter().filter(|step| plan.is_noted(step)));
            }
            Saved::Unchanged | Saved::Written if self.env.settings.dry_run => {}
            Saved::Unchanged | Saved::Written => reports.append(&mut plan.steps),
        }
        if !plan.needs.is_empty() {
            // An event function's urgent patch is all that it is for.
            *is_settled = self.role == Role::Event;
            return (saved, Vec::new());
        }
        // The plan counted on its patch. Another one is made, which knows that the Node is as it was.
        if saved == Saved::NotWritten && was_writable {
            return (saved, Vec::new());
        }
        // A write is followed by another look, since one workflow's step may be what an earlier one waits for.
        *is_settled = actions.is_empty() && saved != Saved::Written;
        (saved, actions)
    }

    /// The instance may be starting just as it is fenced.
    fn doubt(&mut self, case: &Case) {
        self.facts.instances.remove(&case.subject.instance);
        if let Some(node) = case.subject.node() {
            self.facts.heartbeats.remove(&node.name);
        }
    }
}
