//! TCP through keyfade: a terminator in front of a service, and its two kinds of client.
//!
//! Every byte arrives once and in order. Closing one direction closes that direction at the far
//! end, and a connection that breaks anywhere is reset at both ends.

mod drain;
mod forwarder;
mod join;
#[cfg(feature = "server")]
mod limits;
#[cfg(feature = "server")]
mod proxy_header;
mod splice;
#[cfg(feature = "server")]
mod terminator;
#[cfg(feature = "server")]
#[cfg_attr(not(feature = "internal"), allow(unreachable_pub, reason = "that feature exports it"))]
pub(crate) mod upstream;

use std::convert::Infallible;

pub use self::forwarder::Forwarder;
pub use self::join::join;
#[cfg(feature = "server")]
pub use self::terminator::Terminator;
use crate::client::Client;
use crate::sockets::Listeners;

/// Carries every connection to `listeners` to the client's server, for as long as it is polled.
pub async fn forward(client: Client, listeners: impl Into<Listeners>) -> Infallible {
    Forwarder::new(client).run(listeners).await
}
