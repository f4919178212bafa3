//! Where one instance stands in the target groups.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::model::Health;
use crate::model::digest;
use crate::model::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Targets {
    /// Every group has been searched for the instance.
    #[serde(rename = "surveyed", skip_serializing_if = "is_default")]
    pub is_searched: bool,
    /// Until then, digests of the groups that have: under ELB's rate limit a search may take several passes.
    #[serde(skip_serializing_if = "is_default")]
    pub searched: BTreeSet<String>,
    #[serde(rename = "targets", skip_serializing_if = "is_default")]
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub group: String,
    pub port: Option<u16>,
    #[serde(rename = "standing")]
    pub state: TargetState,
    /// Someone else had deregistered it before we saw it, so it is not ours to register again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: bool,
    /// The group had no healthy target besides departing ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TargetState {
    Registered,
    /// Deregistered at this time, in a group whose delay has not been read.
    Deregistered(Time),
    /// Not worth another look before this time.
    DrainingUntil(Time),
    Gone,
}

/// From an ARN that ends in `targetgroup/NAME/ID`.
pub fn group_name(arn: &str) -> &str {
    arn.split('/').nth(1).unwrap_or(arn)
}

impl Entry {
    /// `name:port`.
    pub fn label(&self) -> String {
        let name = group_name(&self.group);
        self.port.map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"))
    }

    pub fn is_due(&self, now: Time) -> bool {
        match self.state {
            TargetState::Registered => true,
            TargetState::DrainingUntil(until) => until <= now,
            TargetState::Deregistered(_) | TargetState::Gone => false,
        }
    }
}

impl Targets {
    pub fn digest(group: &str) -> String {
        digest::short(&[group])
    }

    pub fn has_searched(&self, digest: &str) -> bool {
        self.is_searched || self.searched.contains(digest)
    }

    pub fn has_registered(&self) -> bool {
        self.entries.iter().any(|entry| entry.state == TargetState::Registered)
    }

    pub fn is_deregistered(&self) -> bool {
        self.is_searched && !self.has_registered()
    }

    pub fn remaining(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.state != TargetState::Gone)
    }

    /// No load balancer sends it anything.
    pub fn is_clear(&self) -> bool {
        self.is_searched && self.remaining().next().is_none()
    }

    pub fn last_in(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.last)
    }

    pub fn in_group(&mut self, group: &str) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().filter(move |entry| entry.group == group)
    }

    /// Takes in the instance's ports in one group, as ELB has just listed them.
    pub fn observe(&mut self, group: &str, seen: &[(Option<u16>, Health)], others_are_healthy: bool, now: Time) {
        if !self.is_searched {
            self.searched.insert(Self::digest(group));
        }
        for entry in self.in_group(group).filter(|entry| seen.iter().all(|(port, _)| *port != entry.port)) {
            entry.last &= entry.state != TargetState::Registered;
            entry.state = TargetState::Gone;
        }
        for &(port, health) in seen {
            if self.in_group(group).all(|entry| entry.port != port) {
                let state = TargetState::Gone;
                self.entries.push(Entry { group: group.to_owned(), port, state, foreign: true, last: false });
            }
            for entry in self.in_group(group).filter(|entry| entry.port == port) {
                if health != Health::Draining {
                    entry.state = TargetState::Registered;
                    entry.foreign = false;
                    entry.last = health == Health::Healthy && !others_are_healthy;
                } else if matches!(entry.state, TargetState::Registered | TargetState::Gone) {
                    // Since when it drains is unknown, so it is watched from now on.
                    entry.state = TargetState::DrainingUntil(now);
                }
            }
        }
    }

    pub fn learn_delay(&mut self, group: &str, delay: Duration) {
        for entry in self.in_group(group) {
            if let TargetState::Deregistered(at) = entry.state {
                entry.state = TargetState::DrainingUntil(at + delay);
            }
        }
    }

    /// The instance may have been registered since it was last looked for.
    pub fn search_again(&mut self) {
        self.is_searched = false;
        self.searched.clear();
    }

    /// Adds what another pass found out.
    pub fn absorb(&mut self, other: &Self) {
        self.is_searched |= other.is_searched;
        self.searched.extend(other.searched.iter().cloned());
        if self.is_searched {
            self.searched.clear();
        }
        self.remember(other);
    }

    /// Of two ledgers of unknown age, the one that saw a target registered is believed. If it is wrong, that costs a read.
    pub fn doubt_gone(&mut self, other: &Self) {
        for seen in other.entries.iter().filter(|entry| entry.state == TargetState::Registered) {
            for entry in self.in_group(&seen.group).filter(|it| it.port == seen.port && it.state == TargetState::Gone) {
                entry.state = TargetState::Registered;
            }
        }
    }

    /// Adds the targets of another ledger, so that none is forgotten when the instance comes back.
    pub fn remember(&mut self, other: &Self) {
        for theirs in &other.entries {
            match self.entries.iter_mut().find(|ours| ours.group == theirs.group && ours.port == theirs.port) {
                Some(ours) => ours.foreign &= theirs.foreign,
                None => self.entries.push(theirs.clone()),
            }
        }
    }
}
