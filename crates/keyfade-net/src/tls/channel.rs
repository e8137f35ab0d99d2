//! Whole messages over TLS 1.3 with X25519MLKEM768, and no other key exchange.
//!
//! No certificate is checked. Before anything secret is sent, the peer must prove who it is over the
//! channel's binding, which a party in the middle cannot make equal on both of its sides.

use std::time::Duration;
use std::{fmt, io};

use openssl::error::ErrorStack;
use openssl::ssl::{AlpnError, SslContext, SslContextBuilder};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zeroize::Zeroizing;

use super::context::{alpn_list, new_context};
use super::engine::{Engine, Progress};
use super::ffi;
use crate::error::{Error, ErrorKind, Internal};
use crate::self_signed;
use crate::sockets::{host_of, open_socket};

const RECORD_LEN: usize = 16 << 10;

/// One connection.
pub struct Channel {
    engine: Engine,
    socket: TcpStream,
}

/// The listening side's settings.
#[derive(Debug)]
pub struct ChannelAcceptor(SslContext);

impl ChannelAcceptor {
    /// `protocol` is the ALPN name.
    pub fn new(protocol: &'static str) -> Result<Self, Error> {
        let build = || -> Result<Self, ErrorStack> {
            let (mut builder, key) = (context()?, self_signed::new_key()?);
            builder.set_certificate(&*self_signed::sign(&key, None)?)?;
            builder.set_private_key(&key)?;
            builder.set_alpn_select_callback(move |_, offered| {
                let is_ours = offered == alpn_list(protocol);
                is_ours.then_some(protocol.as_bytes()).ok_or(AlpnError::ALERT_FATAL)
            });
            Ok(Self(builder.build()))
        };
        build().or_fail()
    }

    /// Completes a handshake. The caller sets the deadline.
    pub async fn accept(&self, socket: TcpStream) -> Result<Channel, Error> {
        let mut ssl = ffi::new_ssl(&self.0).or_fail()?;
        ssl.set_accept_state();
        Channel::shake_hands(Engine::new(ssl).or_fail()?, socket).await
    }
}

impl Channel {
    /// Connects to `HOST:PORT` and completes a handshake, within `timeout` each.
    pub async fn connect(address: &str, protocol: &str, timeout: Duration) -> Result<Self, Error> {
        host_of(address)?;
        let mut ssl = ffi::new_ssl(&context().or_fail()?.build()).or_fail()?;
        ssl.set_alpn_protos(&alpn_list(protocol)).or_fail()?;
        ssl.set_connect_state();
        let (engine, socket) = (Engine::new(ssl).or_fail()?, open_socket(address, timeout).await?);
        let shaken = tokio::time::timeout(timeout, Self::shake_hands(engine, socket)).await;
        let channel = shaken.map_err(|late| Error::handshake(late.into()))??;
        if channel.engine.ssl().selected_alpn_protocol() != Some(protocol.as_bytes()) {
            let message = format!("{address:?} does not speak {protocol}");
            return Err(Error::new(ErrorKind::Network, message));
        }
        Ok(channel)
    }

    /// The connection's `tls-exporter` binding (RFC 9266).
    pub fn binding(&self) -> io::Result<[u8; 32]> {
        let mut binding = [0; 32];
        let ssl = self.engine.ssl();
        ssl.export_keying_material(&mut binding, "EXPORTER-Channel-Binding", Some(&[]))?;
        Ok(binding)
    }

    /// Sends a message after its length as four bytes.
    pub async fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let len = u32::try_from(message.len()).map_err(io::Error::other)?.to_be_bytes();
        for part in std::iter::once(&len[..]).chain(message.chunks(RECORD_LEN)) {
            self.drive(|engine| engine.write(part)).await?;
        }
        Ok(())
    }

    /// Receives a message of at most `limit` bytes.
    pub async fn receive(&mut self, limit: usize) -> io::Result<Zeroizing<Vec<u8>>> {
        let mut len = [0; 4];
        self.fill(&mut len).await?;
        let len = u32::from_be_bytes(len) as usize;
        if len > limit {
            return Err(io::Error::other(format!("a message is past the limit of {limit} bytes")));
        }
        let mut message = Zeroizing::new(vec![0; len]);
        self.fill(&mut message).await.map(|()| message)
    }

    async fn shake_hands(engine: Engine, socket: TcpStream) -> Result<Self, Error> {
        let mut channel = Self { engine, socket };
        channel.drive(Engine::handshake).await.map_err(Error::handshake)?;
        Ok(channel)
    }

    async fn fill(&mut self, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            match self.drive(|engine| engine.read(buffer)).await? {
                0 => return Err(cut()),
                len => buffer = &mut buffer[len..],
            }
        }
        Ok(())
    }

    /// Repeats `step` until it is done, moving bytes between the engine and the socket.
    async fn drive<T>(
        &mut self,
        mut step: impl FnMut(&mut Engine) -> io::Result<Progress<T>>,
    ) -> io::Result<T> {
        loop {
            let progress = step(&mut self.engine);
            // A failed step leaves an alert, which tells the peer why.
            let outgoing = Vec::from(std::mem::take(&mut self.engine.buffers().outgoing));
            let sent = self.socket.write_all(&outgoing).await;
            if let (Progress::Done(value), ()) = (progress?, sent?) {
                return Ok(value);
            }
            let mut incoming = Vec::with_capacity(RECORD_LEN);
            if self.socket.read_buf(&mut incoming).await? == 0 {
                return Err(cut());
            }
            self.engine.buffers().incoming.extend(incoming);
        }
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").finish_non_exhaustive()
    }
}

fn context() -> Result<SslContextBuilder, ErrorStack> {
    let mut builder = new_context("X25519MLKEM768")?;
    builder.set_max_early_data(0)?;
    Ok(builder)
}

fn cut() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was cut")
}
