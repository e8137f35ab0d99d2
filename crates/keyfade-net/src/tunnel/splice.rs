//! Copying both ways between two connections, keeping closes and aborts apart.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const BUFFER_LEN: usize = 16_384;
/// After a write fails, how long the other direction gets to pass on what that side last sent.
const DRAIN: Duration = Duration::from_secs(1);

enum Fault {
    Read(io::Error),
    Write(io::Error),
}

/// Runs until both directions have closed, or one has broken. `greeting` goes to the first side together
/// with the second's first bytes.
pub(super) async fn splice(
    (a_input, a_output): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    (b_input, b_output): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    greeting: &[u8],
) -> io::Result<()> {
    let reset = AtomicBool::new(false);
    let mut a_to_b = pin!(pump(a_input, b_output, &[], &reset));
    let mut b_to_a = pin!(pump(b_input, a_output, greeting, &reset));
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
    mut greeting: &[u8],
    reset: &AtomicBool,
) -> Result<(), Fault> {
    // The kernel reports a reset once. If a write gets that report, reads see an ordinary end.
    let write_fault = |error: io::Error| {
        reset.fetch_or(error.kind() == io::ErrorKind::ConnectionReset, Ordering::Relaxed);
        Fault::Write(error)
    };
    let mut buffer = Buffer(Vec::new());
    loop {
        let len =
            poll_fn(|cx| buffer.poll_fill(cx, greeting, &mut input)).await.map_err(Fault::Read)?;
        greeting = &[];
        if !buffer.0.is_empty() {
            output.write_all(&buffer.0).await.map_err(write_fault)?;
            output.flush().await.map_err(write_fault)?;
        }
        if len == 0 {
            break;
        }
    }
    drop(buffer);
    if reset.load(Ordering::Relaxed) {
        return Err(Fault::Read(io::ErrorKind::ConnectionReset.into()));
    }
    output.shutdown().await.map_err(write_fault)
}

/// Bytes on their way, which are wiped. It takes no memory while its input has none.
struct Buffer(Vec<u8>);

impl Buffer {
    /// Replaces its contents with `start` and the next input. Returns the length of that input.
    fn poll_fill(
        &mut self,
        cx: &mut Context<'_>,
        start: &[u8],
        input: &mut (impl AsyncRead + Unpin),
    ) -> Poll<io::Result<usize>> {
        self.wipe();
        self.0.reserve_exact(BUFFER_LEN);
        self.0.extend(start);
        let read = pin!(input.read_buf(&mut self.0)).poll(cx);
        if read.is_pending() {
            *self = Self(Vec::new());
        }
        read
    }

    fn wipe(&mut self) {
        self.0.fill(0);
        zeroize::optimization_barrier(&self.0[..]);
        self.0.clear();
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.wipe();
    }
}
