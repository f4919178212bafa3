//! A Node whose `providerID` names no instance is never acted on. If it seems to run on one of ours, that is said.

use std::time::Duration;

use crate::model::time::minutes;
use crate::model::{Instance, Node};
use crate::plan::Context;
use crate::plan::subject::spared;
use crate::report::Kind;
use crate::stored::notice::Cause;

/// The cloud controller sets the `providerID` shortly after a Node has registered.
const JOINING: Duration = minutes(5);

/// What is wrong with such a Node, and how to mend it.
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

pub fn warn(cx: &mut Context<'_>, instance: &Instance) {
    let Some(node) = cx.subject.unlinked.as_deref().filter(|node| spared(node, cx.settings).is_none()) else { return };
    let (problem, mend) = describe(node, instance);
    if cx.notice(Cause::is_doom).is_some() {
        cx.condition(Kind::UnlinkedNode, "", format!("{problem}, and the instance is going now: {mend}"));
    } else if cx.now >= instance.launched + JOINING {
        cx.note(Kind::UnlinkedNode, format!("{problem}: {mend}"));
    }
}
