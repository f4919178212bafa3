//! Pool taints: the declaration is the truth, as far as no other writer holds the same key and effect.

use std::collections::{BTreeMap, BTreeSet};

use crate::draft::Draft;
use crate::facts::{Admission, Limit};
use crate::model::{Effect, Node, Taint, has_all};
use crate::names;
use crate::notice::Cause;
use crate::plan::Context;
use crate::record::{Holder, Mark};
use crate::report::{Kind, Report};
use crate::settings::Propagation;
use crate::text::list;

const TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/taint/";

#[derive(Default)]
struct Declaration {
    always: Vec<Taint>,
    on_arrival: Vec<Taint>,
    /// Keys whose tag is faulty. What we hold under them stays: a typo must not strip a pool of its isolation.
    in_doubt: Vec<String>,
    /// The group's tags could not be read.
    is_partial: bool,
}

/// Returns whether the Node now has all the taints that it can be given.
pub fn plan(cx: &mut Context<'_>, draft: &mut Draft<'_>) -> bool {
    let Some(node) = cx.node() else { return true };
    let declaration = declare(cx, node);
    let before = held(draft);
    let mut wanted: Vec<Taint> = before
        .iter()
        .filter(|taint| declaration.is_partial || declaration.in_doubt.contains(&taint.key))
        .cloned()
        .collect();
    for values in by_place(&declaration.always).values() {
        let Some(&taint) = values.first() else { continue };
        if wanted.iter().any(|kept| kept.is(&taint.key, taint.effect)) {
            continue;
        }
        let ours = before.iter().find(|ours| ours.is(&taint.key, taint.effect));
        if agree(cx, values) && may_set(cx, draft, node, taint, ours.is_some()) {
            wanted.push(taint.clone());
        } else {
            wanted.extend(ours.cloned());
        }
    }
    // To put a NoExecute taint back is to evict again, which only an admission allows.
    wanted.retain(|taint| {
        let is_present = draft.taint(&taint.key, taint.effect).is_some();
        is_present || taint.effect != Effect::NoExecute || declaration.always.contains(taint) && may_evict(cx, draft)
    });
    let added: Vec<String> = wanted
        .iter()
        .filter(|taint| draft.occupant(&(*taint).clone().into()) != Some(true))
        .map(Taint::to_string)
        .collect();
    let removed: Vec<&Taint> =
        before.iter().filter(|old| wanted.iter().all(|new| !new.is(&old.key, old.effect))).collect();
    draft.keep(Holder::Pool, &wanted.iter().cloned().map(Mark::from).collect::<Vec<_>>());
    let added = [added, welcome(cx, draft, node, &declaration)].concat();
    for (verb, taints) in [("set", list(added)), ("removed", list(removed))] {
        if !taints.is_empty() {
            cx.step(Report::new(Kind::PoolTaints, format!("{verb} pool taints {taints}")));
        }
    }
    !declaration.is_partial
}

/// Once a node is through its gates and Karpenter has given it its labels, it is no longer new.
pub fn end_welcome(cx: &Context<'_>, draft: &mut Draft<'_>) {
    if !is_behind_gate(cx, draft) && !draft.has_taint(names::KARPENTER_UNREGISTERED) {
        draft.record.pool = None;
    }
}

fn held(draft: &Draft<'_>) -> Vec<Taint> {
    let taint = |mark| match mark {
        Mark::Taint { key, value, effect } => Some(Taint { key, value, effect, added: None }),
        Mark::Cordon | Mark::Exclusion => None,
    };
    draft.held_by(Holder::Pool).into_iter().filter_map(taint).collect()
}

fn declare(cx: &mut Context<'_>, node: &Node) -> Declaration {
    let settings = &cx.settings.pool_taints;
    let mut declaration = Declaration::default();
    for declared in
        settings.pools.iter().filter(|pool| has_all(&node.labels, &pool.node_labels)).flat_map(|pool| &pool.taints)
    {
        match declared.propagation {
            Propagation::Always => declaration.always.push(declared.taint()),
            Propagation::OnArrival => declaration.on_arrival.push(declared.taint()),
        }
    }
    declaration.is_partial = settings.from_group_tags && declare_from_group(cx, &mut declaration).is_none();
    declaration
}

/// `None` if the tags could not be read.
fn declare_from_group(cx: &mut Context<'_>, declaration: &mut Declaration) -> Option<()> {
    let Some(name) = cx.instance()?.group() else { return Some(()) };
    for (tag, text) in &cx.group(name)?.as_ref()?.tags {
        // cluster-autoscaler is told of startup taints by the same tags.
        let Some(key) = tag.strip_prefix(TAG_PREFIX).filter(|key| !cx.settings.arrival.is_gate(key)) else { continue };
        let taint = text
            .trim()
            .rsplit_once(':')
            .ok_or_else(|| format!("`{text}` must read VALUE:Effect, or :Effect"))
            .and_then(|(value, effect)| {
                let taint = Taint::new(key, value, effect.parse()?);
                cx.settings.pool_taints.check(&taint).map(|()| taint).map_err(|(_, problem)| problem)
            });
        match taint {
            Ok(taint) => declaration.always.push(taint),
            Err(problem) => {
                cx.condition(Kind::BadTag, tag, format!("tag {tag} of group {name} is refused: {problem}"));
                declaration.in_doubt.push(key.to_owned());
            }
        }
    }
    Some(())
}

fn by_place(taints: &[Taint]) -> BTreeMap<String, Vec<&Taint>> {
    let mut places: BTreeMap<String, Vec<&Taint>> = BTreeMap::new();
    for taint in taints {
        places.entry(place(taint)).or_default().push(taint);
    }
    places
}

fn place(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

fn agree(cx: &mut Context<'_>, values: &[&Taint]) -> bool {
    let distinct: BTreeSet<String> = values.iter().map(ToString::to_string).collect();
    if distinct.len() > 1 {
        let taints = list(&distinct);
        cx.condition(
            Kind::TaintConflict,
            &taints,
            format!("its pools disagree, so the taint is left as it is: {taints}"),
        );
    }
    distinct.len() == 1
}

fn may_set(cx: &mut Context<'_>, draft: &Draft<'_>, node: &Node, taint: &Taint, is_ours: bool) -> bool {
    let place = place(taint);
    let listed = node.annotations.get(names::CLUSTER_API_TAINTS);
    match draft.taint(&taint.key, taint.effect) {
        _ if listed.is_some_and(|pairs| pairs.split(',').any(|pair| pair.trim() == place)) => {
            cx.condition(
                Kind::TaintConflict,
                &place,
                format!("Cluster API manages taint {place}, so it is left alone"),
            );
        }
        Some(found) if found.value == taint.value && is_ours => return true,
        Some(found) if found.value == taint.value => {
            let message = format!("taint {taint} was set by another writer, and will stay if the pool drops it");
            cx.condition(Kind::TaintShared, &place, message);
        }
        Some(found) if !is_ours => {
            let message = format!("another writer has set taint {found}, so {taint} is not applied");
            cx.condition(Kind::TaintConflict, &place, message);
        }
        _ if taint.effect != Effect::NoExecute || may_evict(cx, draft) => return true,
        _ => cx.waiting(format_args!("the sweep to admit taint {taint}")),
    }
    false
}

/// A node behind its first gate has no pods to lose.
fn may_evict(cx: &mut Context<'_>, draft: &Draft<'_>) -> bool {
    is_behind_gate(cx, draft) || cx.admission(Limit::NoExecute) == Admission::Granted
}

fn is_behind_gate(cx: &Context<'_>, draft: &Draft<'_>) -> bool {
    let has_opened = |key| draft.record.arrival.gates.get(key) == Some(&true);
    cx.settings.arrival.gates.iter().any(|gate| draft.has_taint(&gate.taint) && !has_opened(&gate.taint))
}

/// Gives a new node each on-arrival taint once. Returns those that it adds.
fn welcome(cx: &mut Context<'_>, draft: &mut Draft<'_>, node: &Node, declaration: &Declaration) -> Vec<String> {
    let mut declared = cx.settings.pool_taints.pools.iter().flat_map(|pool| &pool.taints);
    if declared.all(|taint| taint.propagation == Propagation::Always) {
        draft.record.pool = None;
        return Vec::new();
    }
    let Some(mut given) = draft.record.pool.take().or_else(|| is_new(cx, draft, node).then(BTreeSet::new)) else {
        return Vec::new();
    };
    let mut added = Vec::new();
    for (place, values) in by_place(&declaration.on_arrival) {
        if let Some(&taint) = values.first()
            && agree(cx, &values)
            && given.insert(place)
            && draft.taint(&taint.key, taint.effect).is_none()
        {
            draft.add_taint(taint.clone());
            added.push(taint.to_string());
        }
    }
    draft.record.pool = Some(given);
    added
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
