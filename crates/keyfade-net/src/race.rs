//! A staggered race between ways to do one thing (RFC 8305, section 5).

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

/// Starts each attempt `delay` after the one before, or as soon as one fails. The first to succeed wins,
/// and the others are dropped. `attempts` is not empty.
///
/// After an error that `is_conclusive`, only the attempts under way go on. If all fail, this gives the
/// first such error, or else the first of all.
pub(crate) async fn staggered<T, E>(
    attempts: Vec<impl Future<Output = Result<T, E>>>,
    delay: Duration,
    is_conclusive: impl Fn(&E) -> bool,
) -> Result<T, E> {
    let (mut waiting, mut running) = (attempts.into_iter(), FuturesUnordered::new());
    let mut failure = None;
    loop {
        let may_start = !failure.as_ref().is_some_and(&is_conclusive);
        running.extend(may_start.then(|| waiting.next()).flatten());
        let ended = match may_start && waiting.len() > 0 {
            true => tokio::time::timeout(delay, running.next()).await,
            false => Ok(running.next().await),
        };
        match ended {
            Ok(Some(Ok(won))) => return Ok(won),
            Ok(Some(Err(error))) if failure.is_none() || (may_start && is_conclusive(&error)) => {
                failure = Some(error);
            }
            Ok(None) => return Err(failure.expect("there was an attempt")),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Each attempt ends with its result after so many milliseconds. Negative errors are conclusive.
    async fn race(attempts: &[(u64, Result<u8, i8>)]) -> (u128, Result<u8, i8>) {
        let attempt = async |&(millis, result): &(u64, _)| {
            (sleep(Duration::from_millis(millis)).await, result).1
        };
        let (start, delay) = (Instant::now(), Duration::from_millis(250));
        let result =
            staggered(attempts.iter().map(attempt).collect(), delay, |&error| error < 0).await;
        (start.elapsed().as_millis(), result)
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_attempt_costs_one_delay_and_a_failed_one_nothing() {
        assert_eq!(race(&[(30_000, Err(1)), (10, Ok(2))]).await, (260, Ok(2)));
        assert_eq!(race(&[(5, Err(1)), (10, Ok(2))]).await, (15, Ok(2)));
        assert_eq!(race(&[(600, Ok(1)), (600, Ok(2))]).await, (600, Ok(1)));
        assert_eq!(race(&[(5, Err(1)), (5, Err(2))]).await, (10, Err(1)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_conclusive_error_starts_nothing_and_stops_nothing() {
        assert_eq!(race(&[(5, Err(1)), (5, Err(-2)), (5, Ok(3))]).await, (10, Err(-2)));
        assert_eq!(race(&[(900, Ok(1)), (5, Err(-2)), (5, Ok(3))]).await, (900, Ok(1)));
    }
}
