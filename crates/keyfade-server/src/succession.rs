//! How a server hands its state directory to the next process, on the same machine.
//!
//! The server that has a directory listens on a local socket that is named after it. A successor first
//! asks for its sockets, and checks its own settings while the old server still serves. It then asks for
//! the directory, with the lock and the open epochs, and says when it is serving. Flights that reach the old
//! server in the meantime or afterwards are relayed to the new one, so only one process ever has the slots.
//!
//! Each side proves its right to the directory with a writable descriptor of its lock file.

mod channel;
mod tenancy;

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use keyfade_core::SharedSecret;
use keyfade_flight::admission::{Decision, Offer, Verdict};
use keyfade_flight::{Reason, answer};
use zeroize::Zeroizing;

pub use self::channel::{Channel, Listener, Stranger};
use crate::directory::Tenancy;

/// A flight that a server passes to its successor.
#[derive(Debug)]
pub struct RelayedFlight {
    pub(crate) offer: Offer,
    pub(crate) declining: Option<Reason>,
}

/// What another process wants of the server.
#[derive(Debug)]
pub enum Request {
    /// To follow it. Unless this is `forced`, that is only allowed once the server drains.
    Succeed {
        forced: bool,
    },
    Decide(RelayedFlight),
}

/// The sockets that a successor gets.
#[derive(Debug, Default)]
pub struct Sockets {
    /// Listening stream sockets.
    pub listeners: Vec<OwnedFd>,
    /// Each UDP socket, and one on which the old server passes on the datagrams that are not its own.
    pub udp: Vec<[OwnedFd; 2]>,
    /// The key to QUIC's address tokens, so that those in clients' hands stay good.
    pub token_key: Zeroizing<[u8; 32]>,
}

/// The first byte of each message.
mod kind {
    pub(super) const SUCCEED: u8 = 1;
    pub(super) const DECIDE: u8 = 2;
    pub(super) const SOCKETS: u8 = 3;
    pub(super) const REFUSED: u8 = 4;
    pub(super) const COMMIT: u8 = 5;
    pub(super) const TENANCY: u8 = 6;
    pub(super) const SERVING: u8 = 7;
}

/// The running server's steps. Each blocks.
impl Channel {
    pub fn read_request(&self) -> io::Result<Request> {
        match self.receive()?.0[..] {
            [kind::SUCCEED, forced] => Ok(Request::Succeed { forced: forced != 0 }),
            [kind::DECIDE, declining, reads_dates, ref ciphertext @ ..] => {
                let offer = Offer { reads_dates: reads_dates != 0, ..Offer::of(ciphertext.into()) };
                let declining = (declining != 0).then(|| answer::reason_of(declining));
                Ok(Request::Decide(RelayedFlight { offer, declining }))
            }
            _ => Err(unexpected()),
        }
    }

    pub fn send_decision(&self, decision: Decision) -> io::Result<()> {
        let verdict = answer::encode(decision.verdict());
        let secret = decision.accepted();
        let secret = secret.as_ref().map_or(&[0; 32], SharedSecret::as_bytes);
        self.send(&Zeroizing::new([&secret[..], &verdict].concat()), &[])
    }

    pub fn refuse(&self) -> io::Result<()> {
        self.send(&[kind::REFUSED], &[])
    }

    /// Returns once the successor has asked for the directory. After an error, nothing has changed.
    pub fn offer(&self, sockets: Sockets) -> io::Result<()> {
        let Sockets { listeners, udp, token_key } = sockets;
        let count = (listeners.len() as u32).to_be_bytes();
        let all = Vec::from_iter(listeners.iter().chain(udp.as_flattened()).map(AsFd::as_fd));
        self.send(&Zeroizing::new([&[kind::SOCKETS][..], &count, &token_key[..]].concat()), &all)?;
        drop((listeners, udp));
        self.expect(kind::COMMIT)
    }

    /// Returns once the successor is serving. There is no `tenancy` if the directory is unlocked already.
    pub fn hand_over(&self, tenancy: Option<Tenancy>, listener: &Listener) -> io::Result<()> {
        let packed = tenancy.map(tenancy::Packed::new).transpose()?;
        let mut descriptors: Vec<BorrowedFd<'_>> = vec![listener.as_fd()];
        descriptors.extend(packed.iter().flat_map(tenancy::Packed::descriptors));
        self.send(&[kind::TENANCY], &descriptors)?;
        self.expect(kind::SERVING)
    }

    fn expect(&self, kind: u8) -> io::Result<()> {
        if self.receive()?.0[..] == [kind] { Ok(()) } else { Err(unexpected()) }
    }
}

/// The successor's steps. Each blocks.
impl Channel {
    /// `None` if the server refuses, because it is not draining and this is not `forced`.
    pub fn ask_for_sockets(&self, forced: bool) -> io::Result<Option<Sockets>> {
        self.send(&[kind::SUCCEED, forced.into()], &[])?;
        let (message, mut listeners) = self.receive()?;
        let [kind::SOCKETS, a, b, c, d, ref token_key @ ..] = message[..] else {
            return if message[..] == [kind::REFUSED] { Ok(None) } else { Err(unexpected()) };
        };
        let count = listeners.len().min(u32::from_be_bytes([a, b, c, d]) as usize);
        let mut rest = listeners.split_off(count).into_iter();
        let udp = std::iter::from_fn(|| Some([rest.next()?, rest.next()?])).collect();
        let token_key = Zeroizing::new(token_key.try_into().map_err(|_| unexpected())?);
        Ok(Some(Sockets { listeners, udp, token_key }))
    }

    /// After this the old server cannot go on alone. There is no tenancy if it had unlocked the directory.
    pub fn ask_for_directory(&self, directory: &Path) -> io::Result<(Listener, Option<Tenancy>)> {
        self.send(&[kind::COMMIT], &[])?;
        let (message, descriptors) = self.receive()?;
        let mut descriptors = descriptors.into_iter();
        let listener = descriptors.next().filter(|_| message[..] == [kind::TENANCY]);
        let listener = Listener::inherit(listener.ok_or_else(unexpected)?, directory)?;
        let parts = descriptors.next().map(File::from).zip(descriptors.next().map(File::from));
        Ok((listener, parts.map(|(lock, slots)| tenancy::unpack(lock, slots)).transpose()?))
    }

    pub fn report_serving(&self) -> io::Result<()> {
        self.send(&[kind::SERVING], &[])
    }
}

impl RelayedFlight {
    /// Blocks until the server that has `directory` now has decided the flight.
    pub(crate) fn ask_successor(&self, directory: &Path, limit: Duration) -> Decision {
        let ask = || {
            let channel = Channel::connect(directory, limit).ok()??;
            let head = [
                kind::DECIDE,
                self.declining.map_or(0, answer::code_of),
                self.offer.reads_dates.into(),
            ];
            channel.send(&[&head[..], &self.offer.ciphertext].concat(), &[]).ok()?;
            let (reply, _) = channel.receive().ok()?;
            let (secret, verdict) = reply.split_first_chunk()?;
            Some(match answer::decode(verdict).ok()? {
                Verdict::Accept => Decision::Accept(SharedSecret::from_bytes(secret)),
                Verdict::Clear(reason) => Decision::Clear(reason),
                Verdict::ClearDated(reason, covered) => Decision::ClearDated(reason, covered),
                Verdict::Withhold(reason) => Decision::Withhold(reason),
            })
        };
        ask().unwrap_or_else(Decision::interrupted)
    }
}

fn unexpected() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the other server sent something unexpected")
}
