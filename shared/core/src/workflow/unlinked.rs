//! A Node whose `providerID` names no instance is never acted on. If it seems to run on one of ours, that is reported.

use std::time::Duration;

use super::spared;
use crate::model::time::minutes;
use crate::model::{Instance, Node};
use crate::plan::{Plan, View};
use crate::report::Kind;
use crate::stored::notice::Cause;

/// The cloud controller sets the `providerID` shortly after a Node has registered.
const JOINING: Duration = minutes(5);

/// Says what is wrong with such a Node, and how to mend it.
pub fn describe(node: &Node, instance: &Instance) -> (String, String) {
    let (name, id) = (&node.name, &instance.id);
    let right = format!("aws:///{}/{id}", instance.zone);
    let (fault, mend) = if node.provider_id.is_empty() {
        let patch = format!(r#"kubectl patch node {name} -p '{{"spec":{{"providerID":"{right}"}}}}'"#);
        ("no providerID".to_owned(), format!("run `{patch}`, and start new kubelets with --provider-id"))
    } else {
        let mend =
            format!("start its kubelet with --provider-id={right}, and delete the Node so that it registers anew");
        (format!("the providerID `{:.100}`", node.provider_id), mend)
    };
    (format!("Node {name} seems to run on {id} but has {fault}, so it is never drained or fenced"), mend)
}

pub fn warn(view: &View, plan: &mut Plan) {
    let Some(instance) = view.instance() else { return };
    let Some(node) = view.subject.unlinked.as_deref().filter(|node| spared(node, view.settings).is_none()) else {
        return;
    };
    let (problem, mend) = describe(node, instance);
    if view.notice(Cause::ends_run).is_some() {
        plan.condition(Kind::UnlinkedNode, "", format!("{problem}, and the instance is going now: {mend}"));
    } else if view.now >= instance.launched + JOINING {
        plan.note(Kind::UnlinkedNode, format!("{problem}: {mend}"));
    }
}
