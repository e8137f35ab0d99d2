//! The serial numbers and dates of `authority.pub` and `group.pub`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use keyfade_file::Window;
use keyfade_identity::Edition;
use serde_json::json;

use crate::report::Report;
use crate::{key_terms, units};

/// The arguments of `authority publish` and `group publish`.
#[derive(clap::Args)]
pub(crate) struct Publish {
    /// The directory
    #[arg(value_name = "DIR")]
    pub(super) directory: PathBuf,
    /// How long senders accept this edition and each later one, or "never" for no expiry [default: as before]
    #[arg(long, value_name = "TIME", value_parser = key_terms::parse_window)]
    valid_for: Option<Window>,
    /// Raise the serial number to this, above what senders saw before a backup was restored
    #[arg(long, value_name = "N")]
    serial: Option<u32>,
}

impl Publish {
    pub(super) fn adjust(&self, edition: Edition) -> Edition {
        let edition = match self.valid_for {
            Some(Window::Of(length)) => edition.valid_for(Some(length)),
            Some(_) => edition.valid_for(None),
            None => edition,
        };
        edition.at_least(self.serial.unwrap_or(0).into())
    }
}

pub(super) fn announce(edition: Option<Edition>, path: &Path) {
    edition.inspect(|edition| tracing::info!("give senders the new {path:?}: {}", text(edition)));
}

pub(super) fn describe(report: &mut Report, edition: Option<Edition>) {
    let fields = json!({
        "serial": edition.map(|edition| edition.serial()),
        "published": edition.map(|edition| units::time(edition.date())),
        "expires": edition.and_then(|edition| edition.expires()).map(units::time),
    });
    let unsigned = "none, so `publish` should give it one".into();
    report.add("edition", edition.as_ref().map_or(unsigned, text), fields);
}

fn text(edition: &Edition) -> String {
    let term = if edition.has_expired(SystemTime::now()) { "expired at" } else { "valid until" };
    let end =
        edition.expires().map_or("no expiry".into(), |end| format!("{term} {}", units::time(end)));
    format!("serial number {}, signed at {}, {end}", edition.serial(), units::time(edition.date()))
}
