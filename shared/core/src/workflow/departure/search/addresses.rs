//! The IP targets of pods that a drain leaves running, such as a DaemonSet's. No controller deregisters those before the
//! machine dies.
//!
//! An address passes from pod to pod, and a kubelet can write any into its record or its pods' status. So just before
//! one is deregistered, the group must be known for the cluster's, and the address for this node's alone.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::groups::{Chance, Groups, Listed};
use super::{Departing, Search};
use crate::model::{GroupKind, Pod, TargetId};
use crate::plan::{Fact, Facts};
use crate::stored::{Entry, TargetState, Targets};

/// An instance that has no Node has no pods.
pub(super) fn do_without(targets: &mut Targets) {
    let is_pods = |entry: &&mut Entry| entry.address.is_some() && entry.state == TargetState::Registered;
    targets.entries.iter_mut().filter(is_pods).for_each(Entry::disown);
    targets.addresses = (!targets.is_searched).then(BTreeSet::new);
}

impl Departing {
    pub(super) fn lacks_addresses(&self) -> bool {
        !self.targets.is_searched && self.targets.addresses.is_none()
    }

    /// Whether the group cannot be searched for the instance until its pods have been listed.
    pub(super) fn is_blind_to(&self, listed: &Listed) -> bool {
        listed.group.kind == GroupKind::Addresses && self.lacks_addresses()
    }

    pub(super) fn is_confirmed(&self, entry: &Entry) -> bool {
        entry.address.is_none_or(|address| self.confirmed.contains(&(entry.group.clone(), address)))
    }
}

impl Search {
    /// Takes the addresses from the lists of pods that have been read. Returns whether there were any new ones.
    pub fn learn_addresses(&mut self, facts: &Facts) -> bool {
        let mut has_learnt = false;
        for it in self.served.values_mut().filter(|it| it.lacks_addresses()) {
            let Some(pods) = it.node.as_ref().and_then(|node| facts.pods_on(node)).and_then(Fact::known) else {
                continue;
            };
            let addresses = it.targets.addresses.insert(pods.iter().filter_map(Pod::staying_address).collect());
            self.departing.extend(addresses.iter().copied().map(TargetId::Address));
            has_learnt |= !addresses.is_empty();
        }
        has_learnt
    }

    /// Gives the Nodes whose pods must be listed. There are none unless the cluster has a group of IP targets.
    pub fn nodes_to_list(&self, groups: &Groups, facts: &Facts) -> Vec<String> {
        let searched: Vec<&Listed> = groups.with(Chance::Likely).chain(groups.with(Chance::Unlikely)).collect();
        let is_blind = |it: &&Departing| searched.iter().any(|listed| it.is_blind_to(listed) && it.awaits(listed));
        let nodes = self.served.values().filter(is_blind).filter_map(|it| it.node.clone());
        nodes.filter(|node| facts.pods_on(node).is_none()).collect()
    }

    /// Gives the addresses that could leave the group now, if they are still their nodes'.
    pub fn addresses_to_confirm(&self, group: &str) -> BTreeSet<IpAddr> {
        let entries = self.served.values().filter(|it| it.node.is_some()).flat_map(Departing::ready_to_go);
        entries.filter(|entry| entry.group == group).filter_map(|entry| entry.address).collect()
    }

    /// Takes in all of the cluster's pods that have the address. Pass none if the group is not the cluster's.
    pub fn confirm(&mut self, group: &str, address: IpAddr, pods: &[Pod]) {
        let hosts: BTreeSet<&String> = pods.iter().filter(|pod| !pod.finished).map(|pod| &pod.node).collect();
        for it in self.served.values_mut() {
            let Some(node) = &it.node else { continue };
            if hosts.iter().eq([&node]) {
                it.confirmed.insert((group.to_owned(), address));
            } else {
                it.targets.in_group(group).filter(|entry| entry.address == Some(address)).for_each(Entry::disown);
            }
        }
    }
}
