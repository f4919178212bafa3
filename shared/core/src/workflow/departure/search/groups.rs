//! The account's target groups, and how likely each is to hold an instance of the cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::time::{Time, minutes};
use crate::model::{GroupKind, InstanceId, Pairs, TargetGroup, digest, has_all, is_group_of};
use crate::settings::Settings;
use crate::stored::{KnownGroups, Targets};

/// So many groups can all be read within the burst that ELB allows, so their tags are not worth a call.
const FEW: usize = 30;
/// Up to so many groups of IP targets that have the cluster's tag are all read at once. Most hold only pods that move.
const FEW_OF_ADDRESSES: usize = 20;
/// A group's tags are read again after this long.
const TAGS_KEPT_FOR: Duration = minutes(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chance {
    Likely,
    /// The group's tags must be read first.
    Unknown,
    Unlikely,
    /// The group is not searched.
    None,
}

pub struct Listed {
    pub group: TargetGroup,
    pub digest: String,
    /// The list itself says that the group holds a departing instance.
    holds_one: bool,
}

pub struct Groups<'a> {
    settings: &'a Settings,
    listed: Vec<Listed>,
    known: KnownGroups,
    is_crowded: bool,
    /// So many groups of IP targets are known to have the cluster's tag.
    own_of_addresses: usize,
    /// The digests of the groups whose tags could not be read in this step.
    unreadable: BTreeSet<String>,
}

impl<'a> Groups<'a> {
    /// Begins with no group listed, and with as much of what earlier steps knew as still holds.
    pub fn new(settings: &'a Settings, mut known: KnownGroups, now: Time) -> Self {
        let tags = settings.load_balancers.tags.iter().flat_map(|(key, value)| [key.as_str(), value]);
        let judged_by = digest::short(&tags.chain([settings.cluster.as_str()]).collect::<Vec<_>>());
        if known.settings != judged_by {
            known = KnownGroups { settings: judged_by, ..KnownGroups::default() };
        }
        if known.read.is_empty() || now.since(known.since).max(known.since.since(now)) >= TAGS_KEPT_FOR {
            (known.read, known.since) = (BTreeSet::new(), now);
        }
        known.updated = now;
        Self {
            settings,
            listed: Vec::new(),
            known,
            is_crowded: false,
            own_of_addresses: 0,
            unreadable: BTreeSet::new(),
        }
    }

    /// Takes in ELB's list, and keeps the groups that are wanted. What it no longer has is forgotten, if it `is_new`.
    pub(super) fn list(
        &mut self,
        groups: &[TargetGroup],
        is_new: bool,
        is_wanted: impl Fn(&TargetGroup) -> bool,
        is_departing: impl Fn(&InstanceId) -> bool,
    ) {
        let listed = groups.iter().map(|group| Listed {
            group: group.clone(),
            digest: Targets::digest(&group.id),
            holds_one: group.lists_any(&is_departing),
        });
        self.listed = listed.collect();
        if is_new {
            self.known.keep_only(&self.listed.iter().map(|it| &it.digest).collect());
        }
        self.listed.retain(|it| is_wanted(&it.group));
        self.is_crowded = self.listed.iter().filter(|it| it.group.kind == GroupKind::Instances).count() > FEW;
        self.count_own_of_addresses();
    }

    fn count_own_of_addresses(&mut self) {
        let is_own = |it: &&Listed| it.group.kind == GroupKind::Addresses && self.known.ours.contains(&it.digest);
        self.own_of_addresses = self.listed.iter().filter(is_own).count();
    }

    /// Whether it is worth a call to find out which groups are attached to an Auto Scaling group.
    pub fn wants_hints(&self) -> bool {
        self.is_crowded && self.settings.load_balancers.tags.is_empty()
    }

    fn chance(&self, Listed { group, digest, holds_one }: &Listed) -> Chance {
        let (is_read, is_filtered) = (self.known.read.contains(digest), !self.settings.load_balancers.tags.is_empty());
        let once_read = |chance| if is_read { chance } else { Chance::Unknown };
        match group.kind {
            _ if is_read && self.known.excluded.contains(digest) => Chance::None,
            _ if is_filtered && !is_read => Chance::Unknown,
            _ if self.unreadable.contains(digest) => Chance::Likely,
            GroupKind::Addresses if !self.known.ours.contains(digest) => once_read(Chance::None),
            GroupKind::Addresses if self.own_of_addresses > FEW_OF_ADDRESSES && !self.has_held_ours(digest) => {
                Chance::Unlikely
            }
            GroupKind::Addresses => Chance::Likely,
            _ if is_filtered || *holds_one || self.is_hinted(digest) => Chance::Likely,
            GroupKind::Instances if !self.is_crowded => Chance::Likely,
            GroupKind::Instances => once_read(Chance::Unlikely),
            // One that does not list the instance matters only if the cloud controller may be draining it.
            GroupKind::Classic(_) => once_read(Chance::None),
        }
    }

    pub fn with(&self, chance: Chance) -> impl Iterator<Item = &Listed> {
        self.listed.iter().filter(move |listed| self.chance(listed) == chance)
    }

    pub fn has_held_ours(&self, digest: &str) -> bool {
        self.known.seen.contains(digest)
    }

    fn is_hinted(&self, digest: &str) -> bool {
        self.has_held_ours(digest) || self.known.ours.contains(digest)
    }

    /// Gives the groups whose tags are to be read, with those first that are most likely to be the cluster's.
    pub fn awaiting_tags(&self) -> Vec<&Listed> {
        let mut groups: Vec<_> =
            self.with(Chance::Unknown).filter(|it| !self.unreadable.contains(&it.digest)).collect();
        // Both the cloud controller and the AWS Load Balancer Controller begin their groups' names with `k8s-`.
        groups.sort_by_key(|Listed { group, digest, .. }| {
            (!self.is_hinted(digest), self.known.excluded.contains(digest), !group.id.contains("/k8s-"))
        });
        groups
    }

    /// A group that has been deleted has no tags.
    pub fn learn_tags(&mut self, group: &str, tags: Option<&Pairs>) {
        let (digest, settings) = (Targets::digest(group), self.settings);
        let is_ours = tags.is_some_and(|tags| is_group_of(tags, &settings.cluster));
        let is_excluded = !tags.is_some_and(|tags| has_all(tags, &settings.load_balancers.tags));
        for (set, belongs) in [(&mut self.known.ours, is_ours), (&mut self.known.excluded, is_excluded)] {
            _ = if belongs { set.insert(digest.clone()) } else { set.remove(&digest) };
        }
        self.known.read.insert(digest);
        if is_ours {
            self.count_own_of_addresses();
        }
    }

    /// Says whether IP targets may be deregistered from the group, or gives `None` if its tags must be read first.
    pub fn allows_addresses(&self, group: &str) -> Option<bool> {
        let (digest, known) = (Targets::digest(group), &self.known);
        known.read.contains(&digest).then(|| known.ours.contains(&digest) && !known.excluded.contains(&digest))
    }

    /// Without its tags a group cannot be called unlikely, so it is searched at once if the settings allow that.
    pub fn go_without_tags(&mut self, group: &str) {
        self.unreadable.insert(Targets::digest(group));
    }

    /// Notes that the group holds an instance of the cluster, or is attached to the Auto Scaling group of one.
    pub fn learn_of_use(&mut self, group: &str) {
        self.known.seen.insert(Targets::digest(group));
    }

    pub fn into_known(self) -> KnownGroups {
        self.known
    }
}
