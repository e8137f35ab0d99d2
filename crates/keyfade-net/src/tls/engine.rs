//! One OpenSSL connection between two byte buffers.
//!
//! Its writes never block. So a flight leaves in one piece, and OpenSSL is never left halfway
//! through writing early data.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::time::Duration;

use keyfade_core::with_wiped_stack;
use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslRef, SslStream};
use tokio::time::Instant;

use super::ffi;
use crate::error::describe;

/// The sending key is replaced after so many writes, each of at most 64 records. AES-GCM allows about
/// 2^24.5 full records under one key (RFC 8446, section 5.5).
const WRITES_PER_KEY: u32 = 1 << 16;
/// It is also replaced after this long, so that a later theft from memory opens no older data.
const KEY_LIFETIME: Duration = Duration::from_secs(3600);

pub(crate) struct Engine(SslStream<Buffers>, KeyUse);

/// Since when, and how often, the sending key has been used.
struct KeyUse(Instant, u32);

#[derive(Default)]
pub(crate) struct Buffers {
    pub(crate) incoming: VecDeque<u8>,
    pub(crate) outgoing: VecDeque<u8>,
    /// Makes writes block after all, for the start-up self-test.
    pub(super) stalled: bool,
}

/// How far an operation got.
pub(crate) enum Progress<T> {
    Done(T),
    /// Call again with more incoming bytes.
    NeedsInput,
    /// Call again once the ClientHello's flight is decided.
    NeedsVerdict,
}

impl Engine {
    pub(crate) fn new(ssl: Ssl) -> Result<Self, ErrorStack> {
        SslStream::new(ssl, Buffers::default())
            .map(|stream| Self(stream, KeyUse(Instant::now(), 0)))
    }

    pub(crate) fn ssl(&self) -> &SslRef {
        self.0.ssl()
    }

    pub(crate) fn buffers(&mut self) -> &mut Buffers {
        self.0.get_mut()
    }

    pub(crate) fn handshake(&mut self) -> io::Result<Progress<()>> {
        progress(with_wiped_stack(|| self.0.do_handshake()))
    }

    /// Starts a server's handshake, then reads early data. Zero means that there is no more.
    pub(crate) fn read_early(&mut self, buffer: &mut [u8]) -> io::Result<Progress<usize>> {
        progress(with_wiped_stack(|| self.0.read_early_data(buffer)))
    }

    /// Writes before the handshake is over: a client's early data, or a server's reply to it.
    pub(crate) fn write_early(&mut self, data: &[u8]) -> io::Result<Progress<usize>> {
        progress(with_wiped_stack(|| self.0.write_early_data(data)))
    }

    /// Zero means that the peer has closed its side.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<Progress<usize>> {
        // A record may be a key update.
        let read = match self.0.get_ref().incoming.is_empty() {
            true => self.0.ssl_read(buffer),
            false => with_wiped_stack(|| self.0.ssl_read(buffer)),
        };
        match read {
            Err(error) if error.code() == ErrorCode::ZERO_RETURN => Ok(Progress::Done(0)),
            result => progress(result),
        }
    }

    /// Writes all of `data`, after the handshake.
    pub(crate) fn write(&mut self, data: &[u8]) -> io::Result<Progress<usize>> {
        let KeyUse(since, writes) = &mut self.1;
        *writes += 1;
        if *writes <= WRITES_PER_KEY && since.elapsed() < KEY_LIFETIME {
            return progress(self.0.ssl_write(data));
        }
        self.1 = KeyUse(Instant::now(), 1);
        ffi::update_key(self.0.ssl())?;
        progress(with_wiped_stack(|| self.0.ssl_write(data)))
    }

    /// Frees the buffers that are empty, for a connection that may now be idle for long.
    pub(crate) fn trim(&mut self) {
        let Buffers { incoming, outgoing, .. } = self.buffers();
        for buffer in [incoming, outgoing].into_iter().filter(|buffer| buffer.is_empty()) {
            buffer.shrink_to_fit();
        }
    }

    /// Closes our side. Call it once.
    pub(crate) fn close(&mut self) -> io::Result<Progress<()>> {
        progress(self.0.shutdown().map(drop))
    }
}

fn progress<T>(result: Result<T, ssl::Error>) -> io::Result<Progress<T>> {
    result.map(Progress::Done).or_else(|error| match error.code() {
        ErrorCode::WANT_READ => Ok(Progress::NeedsInput),
        ErrorCode::WANT_CLIENT_HELLO_CB => Ok(Progress::NeedsVerdict),
        _ => {
            let cause = error.ssl_error().map_or("the peer closed the connection", describe);
            Err(io::Error::new(io::ErrorKind::InvalidData, cause))
        }
    })
}

impl Read for Buffers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.incoming.is_empty() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.incoming.read(buffer)
    }
}

impl Write for Buffers {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.stalled {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.outgoing.write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
