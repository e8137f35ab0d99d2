//! What the keeper tells an operator about its clock and its key's end.

use std::time::Duration;

use keyfade_core::time::{DAY, HOUR, WallTime};

use crate::catalog::Catalog;
use crate::schedule::RENEWAL_MARGIN;
use crate::schedule_clock::ScheduleTime;

/// Devices that are seldom online need a new `server.pub` by other means, which takes a while.
const KEY_NOTICE: Duration = DAY.saturating_mul(180);

/// What has been said, so that it is not said in every round.
#[derive(Debug, Default)]
pub(super) struct Alarms {
    clock_behind: bool,
    clock_jumped: bool,
    next_key_notice: WallTime,
}

impl Alarms {
    pub(super) fn check(&mut self, catalog: &Catalog, time: ScheduleTime) {
        let behind = time.now.since(time.wall);
        let far_behind = behind > catalog.schedule.timing.lag;
        if !std::mem::replace(&mut self.clock_behind, far_behind) && far_behind {
            tracing::warn!(
                "the clock is {} seconds behind the key's schedule, which never steps back; if \
                 the clock is right, restart once with the new-key option",
                behind.as_secs()
            );
        }
        match (std::mem::replace(&mut self.clock_jumped, time.jump.is_some()), time.jump) {
            (false, Some(jump)) => tracing::error!(
                "the clock is {} hours ahead of the key's schedule, so early data is off; if the \
                 clock is wrong, correct it now, since the schedule soon follows it",
                jump.as_secs() / HOUR.as_secs()
            ),
            (true, None) => {
                tracing::info!("the clock matches the key's schedule again, so early data resumes")
            }
            _ => {}
        }
        if let Some(days_left) = self.key_notice(catalog.ends(), time.now) {
            tracing::warn!(
                "the key runs out in {days_left} days, and replaces itself {} days before that; \
                 clients then fetch the new one, so check that they trust the certificate",
                days(RENEWAL_MARGIN)
            );
        }
    }

    /// The days that are left, once a day, when they are few.
    fn key_notice(&mut self, end: WallTime, now: WallTime) -> Option<u64> {
        let left = end.since(now);
        let due = (RENEWAL_MARGIN..=KEY_NOTICE).contains(&left) && now >= self.next_key_notice;
        due.then(|| {
            self.next_key_notice = now + DAY;
            days(left)
        })
    }
}

fn days(length: Duration) -> u64 {
    length.as_secs() / DAY.as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_s_end_is_announced_daily_from_half_a_year_before() {
        let (mut alarms, end) = (Alarms::default(), WallTime::ZERO + 200 * DAY);
        let hours = (0..200 * 24).map(|hour| WallTime::ZERO + hour * HOUR);
        assert!(hours.filter_map(|now| alarms.key_notice(end, now)).eq((30..=180).rev()));
    }
}
