//! How much of ELB's rate limits we have used lately.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::time::{Time, seconds};

/// No bucket takes this long to fill, so a later time comes from a clock that is wrong.
const LONGEST_REFILL: Duration = seconds(10);

/// A token bucket: it allows a `burst` of calls at once, and then one each `interval`.
#[derive(Clone, Copy)]
pub struct Bucket {
    pub name: &'static str,
    pub burst: u32,
    pub interval: Duration,
}

impl Bucket {
    /// A bucket that will be full within this time has a token now.
    fn slack(&self) -> Duration {
        self.interval * self.burst.saturating_sub(1)
    }
}

/// When each bucket will be full again, by its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace(BTreeMap<String, Time>);

impl Pace {
    fn full_at(&self, bucket: &Bucket, now: Time) -> Time {
        self.0.get(bucket.name).map_or(now, |time| now.max(*time))
    }

    /// Takes a token from each bucket, and says when the call may be made. Takes none if that is after `until`.
    pub fn reserve(&mut self, buckets: &[Bucket], now: Time, until: Time) -> Option<Time> {
        let turn = buckets.iter().map(|bucket| self.full_at(bucket, now) - bucket.slack()).fold(now, Time::max);
        if turn > until.max(now) {
            return None;
        }
        for bucket in buckets {
            self.0.insert(bucket.name.to_owned(), self.full_at(bucket, now) + bucket.interval);
        }
        Some(turn)
    }

    /// Has the buckets give no token before `time`.
    pub fn empty_until(&mut self, buckets: &[Bucket], time: Time) {
        for bucket in buckets {
            self.0.insert(bucket.name.to_owned(), self.full_at(bucket, time + bucket.slack()));
        }
    }

    pub fn is_half_full(&self, bucket: &Bucket, now: Time) -> bool {
        self.full_at(bucket, now) <= now + bucket.interval * (bucket.burst / 2)
    }

    /// Takes in what another process has used.
    pub fn absorb(&mut self, other: Self, now: Time) {
        for (name, time) in other.0.into_iter().filter(|(_, time)| now < *time && *time < now + LONGEST_REFILL) {
            let ours = self.0.entry(name).or_default();
            *ours = time.max(*ours);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WIDE: Bucket = Bucket { name: "wide", burst: 4, interval: seconds(1) };
    const NARROW: Bucket = Bucket { name: "narrow", burst: 2, interval: seconds(2) };

    fn at(second: i64) -> Time {
        Time::from_millis(second * 1000)
    }

    /// Gives the second of each call that is asked for `now` and may be made by `until`.
    fn turns(pace: &mut Pace, buckets: &[Bucket], now: i64, until: i64) -> Vec<i64> {
        std::iter::from_fn(|| pace.reserve(buckets, at(now), at(until))).map(|turn| turn.millis() / 1000).collect()
    }

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate_of_the_narrowest_bucket() {
        let mut pace = Pace::default();
        assert_eq!(turns(&mut pace, &[WIDE, NARROW], 0, 2), [0, 0, 2]);
        assert_eq!(turns(&mut pace, &[WIDE], 0, 2), [0, 1, 2]);
        assert_eq!([3, 4].map(|now| pace.is_half_full(&WIDE, at(now))), [false, true]);
        assert_eq!(turns(&mut pace, &[WIDE], 60, 0), [60; 4]);
    }

    #[test]
    fn an_emptied_bucket_gives_no_burst() {
        let mut pace = Pace::default();
        pace.empty_until(&[WIDE], at(1));
        assert_eq!(turns(&mut pace, &[WIDE], 0, 3), [1, 2, 3]);
    }

    #[test]
    fn what_another_process_used_counts_unless_its_clock_is_far_ahead() {
        for (their_time, expected) in [(0, vec![1]), (60, vec![0, 0, 0, 0, 1])] {
            let (mut ours, mut theirs) = (Pace::default(), Pace::default());
            turns(&mut theirs, &[WIDE], their_time, 0);
            ours.absorb(theirs, at(0));
            assert_eq!(turns(&mut ours, &[WIDE], 0, 1), expected);
        }
    }
}
