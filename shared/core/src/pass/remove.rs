//! Takes a pod off its node: by eviction, or at a deadline by deletion.

use super::Pass;
use super::writes::{Attempt, Late};
use crate::model::Pod;
use crate::plan::Action;
use crate::plan::facts::Tried;
use crate::plan::subject::Subject;
use crate::ports::{Answer, Eviction, Fault, Grace};
use crate::report::Report;
use crate::stored::WriteNews;

impl Pass<'_> {
    pub(super) async fn remove(&self, subject: &Subject, action: &Action, pod: &Pod) -> Tried {
        let (cluster, owned_pod) = (self.env.cluster, pod.clone());
        let (verb, grace) = match action {
            Action::Delete(_) => ("delete", None),
            Action::EvictAtOnce(_) => ("evict", Some(Grace::Zero)),
            _ => ("evict", Some(Grace::Own)),
        };
        let call = async move || match grace {
            Some(grace) => cluster.evict(&owned_pod, grace).await,
            None => cluster.delete_pod(&owned_pod).await.map(|()| Eviction::Begun),
        };
        let what = format!("{verb} pod {pod}");
        match self.writes.make((subject.instance.clone(), action.key()), call).await {
            Attempt::Answered(answer) => outcome(answer.inspect_err(|error| self.calls.report(&what, error))),
            Attempt::Slow(write) => {
                let (key, done) = (action.key(), self.report(action).map(|report| subject.sign(report)));
                self.writes.keep(write, what, move |answer| late(key, outcome(answer), done));
                Tried::UnderWay
            }
            Attempt::UnderWay => Tried::UnderWay,
        }
    }
}

fn outcome(answer: Answer<Eviction>) -> Tried {
    match answer {
        Ok(Eviction::Begun) => Tried::Done,
        Ok(Eviction::Gone) => Tried::Gone,
        Ok(Eviction::Refused(refusal)) => Tried::Refused(refusal),
        Err(error) if error.fault == Fault::Missing => Tried::Gone,
        Err(error) => Tried::Failed(error.fault),
    }
}

fn late(key: String, tried: Tried, done: Option<Report>) -> Late {
    let failed = matches!(tried, Tried::Refused(_) | Tried::Failed(_)) && tried != Tried::Failed(Fault::NotTried);
    Late {
        reports: done.into_iter().filter(|_| tried == Tried::Done).collect(),
        news: Some(WriteNews::SlowEviction { failed }),
        // Any other outcome shows on the pod itself.
        tried: if matches!(tried, Tried::Refused(_)) { vec![(key, tried)] } else { Vec::new() },
    }
}
