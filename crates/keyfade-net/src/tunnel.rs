//! TCP through keyfade: a terminator in front of a service, and its two kinds of client.
//!
//! Every byte arrives once and in order. Closing one direction closes that direction at the far
//! end, and a connection that breaks anywhere is reset at both ends.

#[cfg(feature = "server")]
mod proxy_header;
mod splice;
#[cfg(feature = "server")]
mod terminator;

use std::convert::Infallible;
use std::time::Duration;

use keyfade_flight::EarlyData;
use keyfade_flight::endpoint::MAX_EARLY_DATA;
use keyfade_flight::server_key::KeyFields;
#[cfg(feature = "server")]
pub use terminator::Terminator;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use zeroize::Zeroizing;

use self::splice::splice;
use crate::client::Client;
use crate::error::{Error, ErrorKind};
use crate::opening::Connection;
use crate::sockets::{Listeners, ResetUnlessFinished, accept_forever};

/// How long a first flight waits for its data, counting the time that TCP takes to connect. It is
/// the most that a protocol whose server speaks first is delayed.
const WAIT_FOR_DATA: Duration = Duration::from_millis(50);
/// Long enough to see data that is already waiting, on a reader that needs another thread.
const LAST_LOOK: Duration = Duration::from_millis(5);

/// Carries every connection to `listeners` to the client's server, for as long as it is polled.
pub async fn forward(client: Client, listeners: impl Into<Listeners>) -> Infallible {
    let listeners = listeners.into();
    let starting = client.clone();
    tokio::spawn(async move {
        match starting.refresh().await {
            Ok(key) => drop(tokio::task::spawn_blocking(move || key.kem().precompute())),
            Err(error) => tracing::warn!("cannot refresh the server's key: {error}"),
        }
    });
    let _inherited = Vec::from_iter(listeners.0.iter().map(ResetUnlessFinished::new));
    accept_forever(listeners, move |mut socket, peer| {
        let client = client.clone();
        async move {
            // Sockets queued before the listener got SO_LINGER=0 did not inherit it.
            let guard = ResetUnlessFinished::new(&socket);
            let (input, output) = socket.split();
            match join(&client, input, output, |outcome| tracing::debug!(%peer, "{outcome}")).await
            {
                Ok(()) => guard.finish(&socket),
                Err(error) => tracing::warn!(%peer, "{error}"),
            }
        }
    })
    .await
}

/// Joins `input` and `output` to one new connection, until both directions have closed.
///
/// What `input` has ready travels in the first flight, and `connected` hears what became of it.
/// A connection that breaks after any of `input` has left fails with
/// [`DeliveryUnknown`](ErrorKind::DeliveryUnknown), unless the server has
/// [refused](ErrorKind::Refused) the client.
pub async fn join(
    client: &Client,
    mut input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
    connected: impl FnOnce(EarlyData),
) -> Result<(), Error> {
    let patience = Instant::now() + WAIT_FOR_DATA;
    let dialed = client.dial(client.transports()).await?;
    let mut first = Zeroizing::new(vec![0; MAX_EARLY_DATA as usize]);
    let waiting =
        timeout_at(patience.max(Instant::now() + LAST_LOOK), input.read(&mut first)).await;
    let waiting = waiting
        .ok()
        .transpose()
        .map_err(|cause| Error::caused(ErrorKind::Local, "cannot read the input", cause))?;
    let first_len = waiting.unwrap_or(0);
    let mut stream = dialed.send(&first[..first_len]).await?;
    drop(first);
    connected(stream.early_data());

    // A terminal reports its end only once.
    let limit = if waiting == Some(0) { 0 } else { u64::MAX };
    let mut input = input.take(limit);
    let spliced = splice((&mut input, output), tokio::io::split(&mut stream)).await;
    let refusal = stream.opening().refusal();
    stream.close().await;
    if let Some(refusal) = refusal {
        return Err(Error::refused(refusal));
    }
    spliced.map_err(|cause| {
        let error = Error::caused(ErrorKind::Network, "the connection broke", cause);
        if first_len > 0 || input.limit() < limit { error.in_doubt() } else { error }
    })
}
