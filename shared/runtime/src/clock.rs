use std::time::Duration;

use async_trait::async_trait;
use usher_core::model::time::Time;
use usher_core::ports::Clock;

pub struct WallClock;

#[async_trait(?Send)]
impl Clock for WallClock {
    fn now(&self) -> Time {
        jiff::Timestamp::now().into()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}
