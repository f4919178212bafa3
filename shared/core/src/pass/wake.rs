//! Turns "some Elastic IP moved" into notices for the nodes that it may concern.

use super::Pass;
use crate::model::names;
use crate::model::selector::Selector;
use crate::plan::POLL;
use crate::plan::facts::{Fact, Need};
use crate::ports::Freshness;
use crate::report::{Kind, Report};
use crate::stored::message::AddressChange;
use crate::stored::notice::{Cause, Notice};

impl Pass<'_> {
    pub(super) async fn wake(&mut self, mut changes: Vec<AddressChange>) -> Vec<Notice> {
        if changes.is_empty() || !self.env.settings.arrival.uses_addresses() {
            return Vec::new();
        }
        self.read([Need::Addresses].into()).await;
        let selector = Selector::one(names::ADDRESS, Vec::new(), false);
        let watched = self.few_nodes("list the Nodes that need an address", &selector, Freshness::Cached).await;
        let now = self.now();
        let (Some(Fact::Known(addresses)), Ok(watched)) = (&self.facts.addresses, watched) else {
            changes.retain(|change| now < change.expires);
            if changes.is_empty() {
                self.outcome.reports.push(Report::new(Kind::Expired, "an address change is left to the sweep"));
            } else if !self.env.settings.dry_run {
                self.outcome.later.entry(POLL).or_default().address_changes = changes;
            }
            return Vec::new();
        };

        let check = |instance| Notice::until_next_sweep(instance, Cause::Check, now);
        let gainers = addresses.iter().filter(|address| {
            address.interface.is_some() && changes.iter().any(|change| change.interface == address.interface)
        });
        let mut notices: Vec<Notice> = gainers.filter_map(|address| address.instance.clone()).map(check).collect();
        for node in watched {
            let (Some(id), Some(label)) = (&node.instance, node.labels.get(names::ADDRESS)) else { continue };
            if addresses.iter().any(|address| address.ip == *label && address.instance.as_ref() == Some(id)) {
                continue;
            }
            let mut notice = check(id.clone());
            notice.progress.nodes = vec![node.name.clone()];
            // A node that was waiting already is being looked at. One more chain for each event would multiply.
            if label == names::NO_ADDRESS_VALUE {
                notice.expires = now;
            }
            notices.push(notice);
        }
        if notices.is_empty() {
            self.outcome.reports.push(Report::new(Kind::Ignored, "no node of the cluster lost or awaits an address"));
        }
        notices
    }
}
