//! Whether CloudTrail will tell EventBridge of address changes.

use usher_core::ports::Answer;

use crate::Aws;
use crate::error::failed;

impl Aws {
    /// Looks at the trails that cover this Region, wherever they are kept.
    pub async fn has_logging_trail(&self) -> Answer<bool> {
        let client = aws_sdk_cloudtrail::Client::new(self.config().await);
        let trails = client.describe_trails().include_shadow_trails(true).send().await.map_err(failed)?;
        // An organization's trail may be closed to the caller, while another trail settles the question.
        let mut answer = Ok(false);
        for arn in trails.trail_list().iter().filter_map(|trail| trail.trail_arn()) {
            match client.get_trail_status().name(arn).send().await {
                Ok(status) if status.is_logging() == Some(true) => return Ok(true),
                Ok(_) => {}
                Err(error) => answer = Err(failed(error)),
            }
        }
        answer
    }
}
