//! Times and sizes as people write them.

use std::time::{Duration, SystemTime};

use jiff::civil::{DateTime, date};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

pub(crate) fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    if text.trim().ends_with('M') {
        return Err("write mo for months, or m for minutes");
    }
    let span = text.trim().to_lowercase().parse::<Span>().ok();
    // Months and years need a date to count from.
    let signed = span.and_then(|span| span.to_duration(date(2001, 1, 1)).ok());
    signed
        .and_then(|signed| signed.try_into().ok())
        .ok_or("write a length of time with its unit, as in 200ms, 30s, 10m, 1h, 30d or 5y")
}

/// Events a second.
pub(crate) fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let (count, unit) = text.split_once('/').unwrap_or((text, "s"));
    let period = parse_duration(unit).or_else(|_| parse_duration(&format!("1{unit}")));
    let rate = count.trim().parse::<f64>().ok().zip(period.ok());
    rate.map(|(count, period)| count / period.as_secs_f64())
        .ok_or("write a rate above zero, as in 50/day, 2/h or 0.5")
}

/// A moment without an offset is local time.
pub(crate) fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("now") {
        return Ok(SystemTime::now());
    }
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let moment = text.parse::<Timestamp>().ok().or_else(local);
    moment
        .and_then(|moment| moment.try_into().ok())
        .ok_or("write a time as 2027-01-31, 2027-01-31T09:00, 2027-01-31T09:00:00Z or now")
}

/// To the second, in UTC.
pub(crate) fn time(moment: SystemTime) -> String {
    let seconds = moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    format!("{:.0}", Timestamp::from_second(seconds as i64).unwrap_or(Timestamp::MAX))
}

pub(crate) fn duration(time: Duration) -> String {
    const UNITS: [(f64, &str); 7] = [
        (1e-6, "µs"),
        (1e-3, "ms"),
        (1.0, "s"),
        (60.0, "minutes"),
        (3600.0, "hours"),
        (86_400.0, "days"),
        (31_557_600.0, "years"),
    ];
    scaled(time.as_secs_f64(), &UNITS)
}

/// For JSON.
pub(crate) fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1000.0
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn bytes(count: u64) -> String {
    match count {
        0..10_000 => format!("{count} bytes"),
        _ => scaled(count as f64, &[(1e3, "kB"), (1e6, "MB"), (1e9, "GB"), (1e12, "TB")]),
    }
}

/// In the largest unit that gives 1 or at least 2, to one decimal.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (size, name) =
        units.iter().rfind(|(size, _)| value >= 2.0 * size || value == *size).unwrap_or(&units[0]);
    let name = name
        .strip_suffix('s')
        .filter(|singular| value == *size && singular.len() > 2)
        .unwrap_or(name);
    format!("{} {name}", (value / size * 10.0).round() / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        let millis = |text| parse_duration(text).ok().map(|time| time.as_millis());
        assert_eq!(
            ["200ms", "1.5s", " 2 Minutes", "1d"].map(millis),
            [200, 1500, 120_000, 86_400_000].map(Some)
        );
        assert_eq!(["30", "", "-1s", "soon", "99999y"].map(millis), [None; 5]);
    }

    #[test]
    fn values_read_naturally() {
        assert_eq!(duration(Duration::from_micros(204_340)), "204.3 ms");
        assert_eq!(duration(Duration::from_secs(30)), "30 s");
        assert_eq!([bytes(1173), bytes(5_460_480)], ["1173 bytes", "5.5 MB"]);
        assert_eq!(
            time(SystemTime::UNIX_EPOCH + Duration::from_millis(1_800_000_000_999)),
            "2027-01-15T08:00:00Z"
        );
    }
}
