//! Counts a listener's connections, so that it can stop and wait for them.

use std::convert::Infallible;

use tokio::sync::watch;

/// Clones count and drain together.
#[derive(Clone, Debug, Default)]
pub(super) struct Drain {
    /// Each listener holds a receiver until it has stopped.
    draining: watch::Sender<bool>,
    /// Each open connection holds a receiver.
    open: watch::Sender<()>,
}

impl Drain {
    /// Hold the result for as long as a connection is open.
    pub(super) fn count_connection(&self) -> watch::Receiver<()> {
        self.open.subscribe()
    }

    pub(super) fn connections(&self) -> usize {
        self.open.receiver_count()
    }

    /// Hold the result for as long as new connections may be counted. It turns true to stop them.
    pub(super) fn count_listener(&self) -> watch::Receiver<bool> {
        self.draining.subscribe()
    }

    /// Polls `accepting` until draining begins, and then drops it.
    pub(super) async fn accept_until_draining(
        &self,
        accepting: impl Future<Output = Infallible>,
    ) -> Infallible {
        let mut draining = self.count_listener();
        tokio::select! {
            // Connections that the kernel has queued would be reset.
            biased;
            never = accepting => match never {},
            _ = draining.wait_for(|&draining| draining) => {}
        }
        drop(draining);
        std::future::pending().await
    }

    pub(super) async fn run(&self) {
        self.draining.send_replace(true);
        self.draining.closed().await;
        self.open.closed().await;
    }
}
