//! The runtime and signals of the commands that use a network.

use std::convert::Infallible;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::Failure;

pub(crate) fn block_on(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|cause| Failure::other(format_args!("cannot start threads: {cause}")))?;
    let result = runtime.block_on(work);
    // A read of standard input cannot be cancelled, so do not wait for one.
    runtime.shutdown_background();
    result
}

/// Tells systemd, if that has started this process and asks, that it is ready.
pub(crate) fn report_ready() {
    let _ = sd_notify::notify(&[NotifyState::Ready]);
}

/// Gives `drain` up to `limit`. `connections` counts what is still open.
pub(crate) async fn drain_within(
    limit: Duration,
    drain: impl Future<Output = ()>,
    connections: impl Fn() -> usize,
) {
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    tracing::info!(connections = connections(), "draining; signal again to stop now");
    if tokio::time::timeout(limit, drain).await.is_err() {
        tracing::warn!(connections = connections(), "cutting what is still open");
    }
}

/// Catches SIGINT and SIGTERM from its making on. SIGHUP no longer ends the process either.
pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Stop {
    AtOnce,
    Gracefully,
}

impl Signals {
    pub(crate) fn new() -> Result<Self, Failure> {
        Hangups::new()?;
        let catch = |kind| signal(kind).map_err(Failure::other);
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
        })
    }

    pub(crate) async fn stop(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::AtOnce,
            _ = self.terminate.recv() => Stop::Gracefully,
        }
    }
}

/// Catches SIGHUP from its making on, even once it is dropped.
pub(crate) struct Hangups(Signal);

impl Hangups {
    pub(crate) fn new() -> Result<Self, Failure> {
        signal(SignalKind::hangup()).map(Self).map_err(Failure::other)
    }

    pub(crate) async fn reload_with(
        mut self,
        reload: impl Fn() -> Result<(), Failure>,
    ) -> Infallible {
        loop {
            self.0.recv().await;
            match reload() {
                Ok(()) => tracing::info!("reloaded the certificates and revocation lists"),
                Err(error) => {
                    tracing::error!("cannot reload a file, so the old one stays: {error}")
                }
            }
        }
    }
}
