//! Forward-secret, replay-proof data in the first flight of a TLS 1.3 or QUIC connection.
//!
//! A [`Client`] that knows only a [`Server`]'s public key sends data with its very first TLS
//! message. The server's application gets those bytes at most once, and nothing that the server
//! holds after the connection can decrypt them again.
//!
//! ```
//! use keyfade_net::{Client, EarlyData, Server};
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//! use tokio::net::TcpListener;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
//! # let state = tempfile::tempdir()?;
//! let server = Server::builder(&state).start()?;
//! let listener = TcpListener::bind("127.0.0.1:0").await?;
//! let client = Client::builder(listener.local_addr()?.to_string())
//!     .server_key(server.key())
//!     .build()?;
//!
//! tokio::spawn(async move {
//!     let (socket, _) = listener.accept().await?;
//!     // `None` is a client that came only to refresh its copy of the key.
//!     if let Some(mut stream) = server.accept(socket).await? {
//!         let mut request = [0; 4];
//!         stream.read_exact(&mut request).await?;
//!         stream.write_all(b"pong").await?;
//!         stream.shutdown().await?;
//!     }
//!     Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
//! });
//!
//! let mut stream = client.connect(b"ping").await?;
//! assert_eq!(stream.early_data(), EarlyData::Accepted);
//! let mut reply = String::new();
//! stream.read_to_string(&mut reply).await?;
//! assert_eq!(reply, "pong");
//! # Ok(())
//! # }
//! ```
//!
//! TCP's own handshake still costs a round trip before the first flight. With [`Server::listen_quic`]
//! and [`Client::connect_quic`], the reply arrives after one round trip in all.
//! [`Client::connect_auto`] falls back to TCP where UDP is blocked, and [`Client::connect_over`] uses a
//! socket of your own.
//!
//! A server can [require client certificates](ServerBuilder::client_ca_file). A client's
//! [certificate](ClientBuilder::certificate) travels in its first flight, and the server's stream
//! reports its [`peer`](Stream::peer).
//!
//! For a client alone, turn off the default feature `server`. `examples/` has both sides as programs.
//!
//! If your program uses OpenSSL for anything else, call [`wipe_openssl_memory`] first.
#![cfg_attr(
    not(feature = "server"),
    allow(dead_code, reason = "both sides share the TLS and QUIC code")
)]

mod any_stream;
mod authorities;
mod client;
mod error;
mod opening;
mod pem;
mod quic;
mod race;
#[cfg(any(feature = "server", feature = "internal"))]
mod self_signed;
#[cfg(feature = "server")]
mod server;
mod signature;
mod sockets;
mod stream;
#[cfg(feature = "testing")]
pub mod test_ca;
mod ticket;
mod timers;
mod tls;
pub mod tunnel;

pub use any_stream::AnyStream;
pub use client::Client;
pub use client::builder::ClientBuilder;
pub use error::{Error, ErrorKind};
pub use keyfade_flight::{DecodeError, EarlyData, Reason, Refusal, Scheme, ServerKey};
#[cfg(feature = "server")]
pub use keyfade_server::metrics::{Metrics, ScheduleMetrics};
pub use opening::Peer;
#[cfg(feature = "server")]
pub use quic::listener::QuicListener;
pub use quic::stream::QuicStream;
#[cfg(feature = "server")]
pub use server::{Server, builder::ServerBuilder, store::Store};
pub use sockets::Listeners;
pub use stream::Stream;
pub use ticket::Ticket;
pub use tls::ffi::wipe_openssl_memory;

/// What keyfade's other crates need of this one. It may change in any release.
#[cfg(feature = "internal")]
pub mod internal {
    pub use crate::client::shared::SharedStream;
    #[cfg(feature = "server")]
    pub use crate::server::certificate::{SHARED_FILES, make_self_signed};
    pub use crate::sockets::accept_forever;
    pub use crate::tls::channel::{Channel, ChannelAcceptor};
    #[cfg(feature = "server")]
    pub use crate::{
        quic::listener::SocketShare,
        server::route::{DEFAULT_ROUTE, Route},
        tunnel::upstream::{ProxyVersion, Upstream},
    };
}
