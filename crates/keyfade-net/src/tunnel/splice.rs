//! Copying both ways between two connections, keeping closes and aborts apart.

use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use zeroize::Zeroizing;

const BUFFER_LEN: usize = 16_384;
/// After a write fails, how long the other direction gets to pass on what that side last sent.
const DRAIN: Duration = Duration::from_secs(1);

enum Fault {
    Read(io::Error),
    Write(io::Error),
}

/// Runs until both directions have closed, or one has broken.
pub(super) async fn splice(
    (a_input, a_output): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    (b_input, b_output): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let reset = AtomicBool::new(false);
    let mut a_to_b = pin!(pump(a_input, b_output, &reset));
    let mut b_to_a = pin!(pump(b_input, a_output, &reset));
    tokio::select! {
        first = &mut a_to_b => finish(first, b_to_a).await,
        first = &mut b_to_a => finish(first, a_to_b).await,
    }
}

async fn finish(
    first: Result<(), Fault>,
    second: impl Future<Output = Result<(), Fault>>,
) -> io::Result<()> {
    match first {
        Ok(()) => second.await.map_err(|(Fault::Read(error) | Fault::Write(error))| error),
        Err(Fault::Read(error)) => Err(error),
        Err(Fault::Write(error)) => {
            let _ = tokio::time::timeout(DRAIN, second).await;
            Err(error)
        }
    }
}

async fn pump(
    mut input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
    reset: &AtomicBool,
) -> Result<(), Fault> {
    // The kernel reports a reset once. If a write gets that report, reads see an ordinary end.
    let write_fault = |error: io::Error| {
        reset.fetch_or(error.kind() == io::ErrorKind::ConnectionReset, Ordering::Relaxed);
        Fault::Write(error)
    };
    let mut buffer = Zeroizing::new(vec![0; BUFFER_LEN]);
    loop {
        let len = input.read(&mut buffer).await.map_err(Fault::Read)?;
        if len == 0 {
            break;
        }
        output.write_all(&buffer[..len]).await.map_err(write_fault)?;
        output.flush().await.map_err(write_fault)?;
    }
    if reset.load(Ordering::Relaxed) {
        return Err(Fault::Read(io::ErrorKind::ConnectionReset.into()));
    }
    output.shutdown().await.map_err(write_fault)
}
