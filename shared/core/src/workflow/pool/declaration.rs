//! What the settings and the group's tags declare for one Node.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::text::list;
use crate::model::{Node, Taint, has_all};
use crate::plan::{Plan, View};
use crate::report::Kind;
use crate::settings::Propagation;

const TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/taint/";

#[derive(Default)]
pub struct Declaration {
    pub always: Vec<Taint>,
    pub on_arrival: Vec<Taint>,
    /// Keys whose tag is faulty. What we hold under them stays: a typo must not strip a pool of its isolation.
    pub in_doubt: Vec<String>,
    /// The group's tags could not be read.
    pub is_partial: bool,
}

pub fn declare(view: &View, plan: &mut Plan, node: &Node) -> Declaration {
    let settings = &view.settings.pool_taints;
    let mut declaration = Declaration::default();
    for declared in
        settings.pools.iter().filter(|pool| has_all(&node.labels, &pool.node_labels)).flat_map(|pool| &pool.taints)
    {
        match declared.propagation {
            Propagation::Always => declaration.always.push(declared.taint()),
            Propagation::OnArrival => declaration.on_arrival.push(declared.taint()),
        }
    }
    declaration.is_partial = settings.from_group_tags && declare_from_group(view, plan, &mut declaration).is_none();
    declaration
}

/// Gives `None` if the tags could not be read.
fn declare_from_group(view: &View, plan: &mut Plan, declaration: &mut Declaration) -> Option<()> {
    let Some(name) = view.instance()?.group() else { return Some(()) };
    for (tag, text) in &view.group(name)?.as_ref()?.tags {
        // cluster-autoscaler is told of startup taints by the same tags.
        let Some(key) = tag.strip_prefix(TAG_PREFIX).filter(|key| !view.settings.arrival.is_gate(key)) else {
            continue;
        };
        let taint = text
            .trim()
            .rsplit_once(':')
            .ok_or_else(|| format!("`{text}` must read VALUE:Effect, or :Effect"))
            .and_then(|(value, effect)| {
                let taint = Taint::new(key, value, effect.parse()?);
                view.settings.pool_taints.check(&taint).map(|()| taint).map_err(|(_, problem)| problem)
            });
        match taint {
            Ok(taint) => declaration.always.push(taint),
            Err(problem) => {
                plan.condition(Kind::BadTag, tag, format!("tag {tag} of group {name} is refused: {problem}"));
                declaration.in_doubt.push(key.to_owned());
            }
        }
    }
    Some(())
}

pub fn by_place(taints: &[Taint]) -> BTreeMap<String, Vec<&Taint>> {
    let mut places: BTreeMap<String, Vec<&Taint>> = BTreeMap::new();
    for taint in taints {
        places.entry(place(taint)).or_default().push(taint);
    }
    places
}

pub fn place(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

/// Returns whether the pools give one value for a key and an effect. If they give several, that is reported.
pub fn require_one_value(plan: &mut Plan, values: &[&Taint]) -> bool {
    let distinct: BTreeSet<String> = values.iter().map(ToString::to_string).collect();
    if distinct.len() > 1 {
        let taints = list(&distinct);
        let message = format!("its pools disagree, so the taint is left as it is: {taints}");
        plan.condition(Kind::TaintConflict, &taints, message);
    }
    distinct.len() == 1
}
