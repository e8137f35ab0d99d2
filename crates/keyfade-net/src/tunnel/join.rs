//! One connection through a tunnel, from the client's side.

use std::time::Duration;

use keyfade_flight::EarlyData;
use keyfade_flight::endpoint::MAX_EARLY_DATA;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use zeroize::Zeroizing;

use super::splice::splice;
use crate::any_stream::ClientStream;
use crate::client::Client;
use crate::error::{Error, ErrorKind};
use crate::opening::Connection;

/// How long a first flight waits for its data, counting the time that TCP takes to connect. It is
/// the most that a protocol whose server speaks first is delayed.
const WAIT_FOR_DATA: Duration = Duration::from_millis(50);
/// Long enough to see data that is already waiting, on a reader that needs another thread.
const LAST_LOOK: Duration = Duration::from_millis(5);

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
    let spliced = splice((&mut input, output), tokio::io::split(&mut stream), &[]).await;
    let refusal = stream.opening().refusal();
    stream.close().await;
    if let Some(refusal) = refusal {
        return Err(Error::refused(refusal));
    }
    spliced.map_err(|cause| Error::broken(cause, None, first_len > 0 || input.limit() < limit))
}
