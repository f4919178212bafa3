//! Reports, rendered for people and for CloudWatch. A failure to report never fails a workflow.

mod logs;
mod metrics;
mod notification;

use std::time::Duration;

use futures::StreamExt;
pub use logs::{log, start as start_logging};
pub use metrics::emit as emit_metrics;
use usher_core::model::time::{Time, seconds};
use usher_core::pass::within;
use usher_core::plan::load;
use usher_core::report::{EventTiming, Report};

use crate::engine::Engine;

const TIME_LIMIT: Duration = seconds(2);
const TIME_PER_EVENT: Duration = Duration::from_millis(10);
/// So many Events are in flight at once.
const WIDTH: usize = 8;

/// Sends the news to the Nodes' Events and to the topic. It runs only once the follow-up is queued.
pub async fn announce(engine: &Engine, reports: &[Report], deadline: Time) {
    let news: Vec<&Report> = reports.iter().filter(|report| report.news).collect();
    if news.is_empty() || engine.settings.dry_run {
        return;
    }
    let clock = engine.clock();
    let recorded = load::worth_an_event(&news);
    let limit = TIME_LIMIT + TIME_PER_EVENT * u32::try_from(recorded.len()).unwrap_or(0);
    let limit = limit.min(deadline.since(clock.now()));
    let news: Vec<&Report> = news.into_iter().filter(|report| !report.is_only_an_event()).collect();
    let events = async {
        // One Node's Events go one after another, so that they are listed in the order in which they happened.
        let stories = recorded.chunk_by(|a, b| a.node == b.node).map(async |story| {
            for report in story {
                let at = if let EventTiming::Owed(at) = report.event { at } else { clock.now() };
                engine.cluster.record_event(report, at).await?;
            }
            Ok(())
        });
        futures::stream::iter(stories).buffer_unordered(WIDTH).collect::<Vec<_>>().await.into_iter().collect()
    };
    let notify = async {
        match engine
            .settings
            .notifications
            .topic_arn
            .as_ref()
            .zip(notification::render(&engine.settings.cluster, &news))
        {
            Some((topic, (subject, body))) => engine.aws.publish(topic, &subject, &body).await,
            None => Ok(()),
        }
    };
    let (events, notified) = futures::join!(within(clock, limit, events), within(clock, limit, notify));
    for (what, answer) in [("record Events", events), ("notify the topic", notified)] {
        if let Err(error) = answer {
            tracing::warn!("could not {what}: {error}");
        }
    }
}
