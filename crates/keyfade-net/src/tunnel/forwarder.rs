//! The client's end of a tunnel, for programs that connect to a local socket.

use std::convert::Infallible;

use keyfade_flight::server_key::KeyFields;
use tokio::net::UnixListener;

use super::drain::Drain;
use super::join::join;
use crate::client::Client;
use crate::sockets::{Listeners, ResetUnlessFinished, accept_forever, back_off};

/// Carries local connections to a client's server. Clones count their connections together, and drain
/// together.
#[derive(Clone, Debug)]
pub struct Forwarder {
    client: Client,
    drain: Drain,
}

impl Forwarder {
    /// It does nothing until it is run.
    pub fn new(client: Client) -> Self {
        Self { client, drain: Drain::default() }
    }

    /// Carries every connection to `listeners`, for as long as it is polled.
    pub async fn run(self, listeners: impl Into<Listeners>) -> Infallible {
        let listeners = listeners.into();
        self.warm_up();
        let _inherited = Vec::from_iter(listeners.0.iter().map(ResetUnlessFinished::new));
        let accepting = accept_forever(listeners, |mut socket, peer| {
            let (client, open) = (self.client.clone(), self.drain.count_connection());
            async move {
                // Sockets queued before the listener got SO_LINGER=0 did not inherit it.
                let guard = ResetUnlessFinished::new(&socket);
                let (input, output) = socket.split();
                match join(&client, input, output, |it| tracing::debug!(%peer, "{it}")).await {
                    Ok(()) => guard.finish(&socket),
                    Err(error) => tracing::warn!(%peer, "{error}"),
                }
                drop((socket, open));
            }
        });
        self.drain.accept_until_draining(accepting).await
    }

    /// The same for a Unix socket. That has no reset, so a broken connection looks closed to the program.
    pub async fn run_unix(self, listener: UnixListener) -> Infallible {
        self.warm_up();
        let accepting = async {
            let listener = listener;
            loop {
                let (mut socket, _) = match listener.accept().await {
                    Ok(accepted) => accepted,
                    Err(error) => {
                        back_off(error).await;
                        continue;
                    }
                };
                let (client, open) = (self.client.clone(), self.drain.count_connection());
                tokio::spawn(async move {
                    let (input, output) = socket.split();
                    if let Err(error) =
                        join(&client, input, output, |it| tracing::debug!("{it}")).await
                    {
                        tracing::warn!("{error}");
                    }
                    drop(open);
                });
            }
        };
        self.drain.accept_until_draining(accepting).await
    }

    /// Takes no new connections, and waits until the open ones have ended. Keep polling [`Self::run`]
    /// meanwhile.
    pub async fn drain(&self) {
        self.drain.run().await;
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.drain.connections()
    }

    fn warm_up(&self) {
        let client = self.client.clone();
        tokio::spawn(async move {
            match client.refresh().await {
                Ok(key) => drop(tokio::task::spawn_blocking(move || key.kem().precompute())),
                Err(error) => tracing::warn!("cannot refresh the server's key: {error}"),
            }
        });
    }
}
