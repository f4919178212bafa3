//! On-arrival taints: each is given once to a new node, and then left to whoever removes it.

use std::collections::BTreeSet;

use super::declaration::{Declaration, agree, by_place, place};
use super::{is_behind_gate, is_ours_to_set, may_add};
use crate::model::names;
use crate::model::{Effect, Node, has_all};
use crate::plan::Context;
use crate::plan::draft::Draft;
use crate::settings::Propagation;
use crate::stored::notice::Cause;

#[derive(Default)]
pub struct Welcome {
    pub added: Vec<String>,
    /// A NoExecute taint waits for its admission.
    pub is_held_back: bool,
}

pub fn welcome(cx: &mut Context<'_>, draft: &mut Draft<'_>, node: &Node, declaration: &Declaration) -> Welcome {
    let mut welcome = Welcome::default();
    let mut declared = cx.settings.pool_taints.pools.iter().flat_map(|pool| &pool.taints);
    if declared.all(|taint| taint.propagation == Propagation::Always) {
        draft.record.pool = None;
        return welcome;
    }
    let Some(mut given) = draft.record.pool.take().or_else(|| is_new(cx, draft, node).then(BTreeSet::new)) else {
        return welcome;
    };
    for (place, values) in by_place(&declaration.on_arrival) {
        let Some(&taint) = values.first().filter(|_| !given.contains(&place)) else { continue };
        let is_there = draft.occupant(&taint.clone().into()) == Some(true);
        if agree(cx, &values) && !is_there && is_ours_to_set(cx, draft, node, taint, false) {
            if !may_add(cx, taint, true) {
                welcome.is_held_back = true;
                continue;
            }
            draft.add_taint(taint.clone());
            welcome.added.push(taint.to_string());
        }
        given.insert(place);
    }
    draft.record.pool = Some(given);
    welcome
}

/// A node is no longer new once it is through its gates, Karpenter has given it its labels, and it is owed no taint.
pub fn end_welcome(cx: &Context<'_>, draft: &mut Draft<'_>) {
    let (Some(node), Some(given)) = (cx.node(), &draft.record.pool) else { return };
    let pools = cx.settings.pool_taints.pools.iter().filter(|pool| has_all(&node.labels, &pool.node_labels));
    let is_owed = pools.flat_map(|pool| &pool.taints).any(|declared| {
        (declared.propagation, declared.effect) == (Propagation::OnArrival, Effect::NoExecute)
            && !given.contains(&place(&declared.taint()))
    });
    if !is_owed && !is_behind_gate(cx, draft) && !draft.has_taint(names::KARPENTER_UNREGISTERED) {
        draft.record.pool = None;
    }
}

/// It is behind its first gate, or we see it for the first time and it has only just launched.
fn is_new(cx: &mut Context<'_>, draft: &Draft<'_>, node: &Node) -> bool {
    let young_since = cx.now - cx.settings.arrival.timeout.0;
    let is_launching = cx.notice(Cause::is_arrival).is_some();
    is_behind_gate(cx, draft)
        || !node.labels.contains_key(names::INSTANCE_ID)
            && node.created > young_since
            && (is_launching || cx.instance().is_none_or(|instance| instance.launched > young_since))
}
