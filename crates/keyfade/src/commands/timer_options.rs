//! The options that `connect` and `serve` share for idle connections.

use std::time::Duration;

use crate::units;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct TimerOptions {
    /// Ping a connection that has been idle this long, or never [default: 25s from a QUIC client, never from a QUIC server, 5m over TCP]
    #[arg(long, value_name = "TIME|never", value_parser = parse_keepalive)]
    pub(super) keepalive: Option<Keepalive>,
    /// Give up on a peer that has been silent this long; over QUIC the shorter of both sides' applies [default: 2m on a QUIC client, 2h on a QUIC server]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    pub(super) idle_timeout: Option<Duration>,
}

/// `None` means never.
#[derive(Clone, Copy)]
pub(super) struct Keepalive(pub(super) Option<Duration>);

fn parse_keepalive(text: &str) -> Result<Keepalive, String> {
    match text.trim().eq_ignore_ascii_case("never") {
        true => Ok(Keepalive(None)),
        false => units::parse_duration(text)
            .map(Some)
            .map(Keepalive)
            .map_err(|why| format!("{why}, or write never")),
    }
}
