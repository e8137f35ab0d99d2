//! Windows, names and periods as people write them.

use keyfade_file::Window;
use keyfade_identity::{Identity, Period, Periods};

use crate::units::{parse_duration, time};

pub(crate) fn parse_window(text: &str) -> Result<Window, &'static str> {
    match text.trim().eq_ignore_ascii_case("never") {
        true => Ok(Window::Unlimited),
        false => parse_duration(text).map(Window::Of),
    }
}

pub(crate) fn parse_identity(text: &str) -> Result<Identity, String> {
    keyfade_file::list::refuse_run_together(text)?;
    text.parse().map_err(|error: keyfade_identity::Error| error.to_string())
}

pub(crate) fn parse_periods(text: &str) -> Result<Periods, String> {
    match parse_window(text)? {
        Window::Of(length) => Periods::every(length).map_err(|error| error.to_string()),
        _ => Ok(Periods::ENDLESS),
    }
}

/// For JSON: the start and the end, or null for an endless period.
pub(crate) fn period_json(period: Period) -> serde_json::Value {
    period.end().map(|end| [period.start(), end].map(time).to_vec()).into()
}
