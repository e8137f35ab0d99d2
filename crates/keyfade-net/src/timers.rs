//! How often an idle connection is pinged, and how long its peer may be silent.

use std::time::Duration;

use keyfade_core::time::HOUR;
use keyfade_vault::platform;
use rustix::net::sockopt;
use tokio::net::TcpStream;

use crate::error::{Error, ErrorKind};

/// Many NATs forget a UDP flow after 30 s (RFC 9308, section 3.2).
const QUIC_KEEPALIVE: Duration = Duration::from_secs(25);
/// The shorter of both sides' timeouts applies, so a long one here leaves the choice to clients.
const QUIC_SERVER_TIMEOUT: Duration = HOUR.saturating_mul(2);
const TCP_KEEPALIVE: Duration = Duration::from_secs(300);
/// The kernel's own time between probes that get no answer.
const TCP_PROBE_INTERVAL: Duration = Duration::from_secs(75);
const SHORTEST: Duration = Duration::from_secs(1);
/// Linux takes no longer keepalive time.
const LONGEST_KEEPALIVE: Duration = HOUR.saturating_mul(9);
/// Linux counts the timeout in 31 bits of milliseconds.
const LONGEST_TIMEOUT: Duration = HOUR.saturating_mul(24 * 24);

/// What was asked for. Each transport and side has its own defaults for the rest.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimerChoices {
    /// `Some(None)` means never.
    pub(crate) keepalive: Option<Option<Duration>>,
    pub(crate) idle_timeout: Option<Duration>,
}

/// A QUIC connection's timers. `None` means never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Timers {
    pub(crate) keepalive: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
}

impl TimerChoices {
    pub(crate) fn check(self) -> Result<Self, Error> {
        let is_outside = |time: Duration, longest| !(SHORTEST..=longest).contains(&time);
        let flaw = match (self.keepalive.flatten(), self.idle_timeout) {
            (Some(keepalive), _) if is_outside(keepalive, LONGEST_KEEPALIVE) => {
                "the keepalive time must be from 1 second to 9 hours, or never"
            }
            (_, Some(timeout)) if is_outside(timeout, LONGEST_TIMEOUT) => {
                "the idle timeout must be from 1 second to 24 days"
            }
            (Some(keepalive), Some(timeout)) if keepalive >= timeout => {
                "the keepalive time must be shorter than the idle timeout"
            }
            _ => return Ok(self),
        };
        Err(Error::new(ErrorKind::Usage, flaw))
    }

    /// By default a client pings, and outlasts four handshake timeouts of silence. One that never pings
    /// sets no timeout of its own.
    pub(crate) fn for_quic_client(self, handshake_timeout: Duration) -> Timers {
        let timeout = self.timeout_or(4 * handshake_timeout);
        let keepalive = self.keepalive.unwrap_or(Some(QUIC_KEEPALIVE.min(timeout / 3)));
        Timers { keepalive, idle_timeout: keepalive.map(|_| timeout).or(self.idle_timeout) }
    }

    /// By default a server does not ping, since that would wake its clients. But clients do not fit their
    /// pings to the server's timeout, so it does if theirs would come too seldom.
    pub(crate) fn for_quic_server(self) -> Timers {
        let timeout = self.timeout_or(QUIC_SERVER_TIMEOUT);
        let default = Some(timeout / 3).filter(|&interval| interval < QUIC_KEEPALIVE);
        Timers { keepalive: self.keepalive.unwrap_or(default), idle_timeout: Some(timeout) }
    }

    /// The kernel's timeout counts only while data or a keepalive probe goes unanswered, or the peer's
    /// window stays closed.
    // Options fail only on a socket that is already dead, which its next use reports.
    pub(crate) fn apply(self, socket: &TcpStream) {
        let default = self.idle_timeout.map_or(TCP_KEEPALIVE, |it| TCP_KEEPALIVE.min(it / 3));
        let keepalive = self.keepalive.unwrap_or(Some(default.max(SHORTEST)));
        let _ = sockopt::set_socket_keepalive(socket, keepalive.is_some());
        if let Some(keepalive) = keepalive {
            let _ = sockopt::set_tcp_keepidle(socket, keepalive);
            let _ = sockopt::set_tcp_keepintvl(socket, keepalive.min(TCP_PROBE_INTERVAL));
        }
        if let Some(timeout) = self.idle_timeout {
            let _ = platform::limit_retransmission(socket, timeout);
        }
    }

    fn timeout_or(self, default: Duration) -> Duration {
        self.idle_timeout.unwrap_or(default.max(3 * self.keepalive.flatten().unwrap_or_default()))
    }
}
