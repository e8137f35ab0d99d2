//! Connects one handshake's [`Recovery`] to its packet keys, its socket and the clock.
//!
//! quinn does not tell which packets were acknowledged. So the keys that it is given show each packet
//! here, as it is encrypted or decrypted.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::BytesMut;
use keyfade_core::lock;
use quinn::Side;
use quinn::crypto::{CryptoError, KeyPair, Keys, PacketKey};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::protection::{PacketCipher, Protection, TAG_LEN};
use super::recovery::{Departure, Recovery, Sealed};
use crate::tls::ffi::quic::Level;

#[derive(Debug)]
pub(super) struct Repeater {
    recovery: Mutex<Recovery>,
    changed: Notify,
    /// Spares an established connection's packets the lock.
    is_over: AtomicBool,
}

/// A packet key whose packets the repeater sees.
pub(super) struct WatchedKey {
    cipher: PacketCipher,
    level: Level,
    repeater: Arc<Repeater>,
}

impl Repeater {
    pub(super) fn new(side: Side, remembered: Option<Duration>) -> Arc<Self> {
        let recovery = Mutex::new(Recovery::new(side, remembered));
        Arc::new(Self { recovery, changed: Notify::new(), is_over: AtomicBool::new(false) })
    }

    /// Sends whatever falls due, until the handshake is confirmed or [stopped](Self::stop).
    pub(super) async fn run(self: Arc<Self>, send: impl Fn(&[u8])) {
        loop {
            let (due, deadline, is_over) = {
                let mut recovery = lock(&self.recovery);
                (recovery.take_due(Instant::now()), recovery.deadline(), recovery.is_over())
            };
            due.iter().for_each(|datagram| send(datagram));
            match deadline {
                _ if is_over => return self.is_over.store(true, Ordering::Relaxed),
                Some(deadline) => drop(timeout_at(deadline, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Reports an event, unless the handshake is long over.
    pub(super) fn update<T>(&self, event: impl FnOnce(&mut Recovery) -> T) -> Option<T> {
        let result =
            (!self.is_over.load(Ordering::Relaxed)).then(|| event(&mut lock(&self.recovery)));
        result.inspect(|_| self.changed.notify_one())
    }

    pub(super) fn send(&self, datagram: &[u8]) -> Departure {
        self.update(|it| it.send(datagram, Instant::now())).unwrap_or(Departure::Unrelated)
    }

    pub(super) fn receive(&self, datagram: &[u8]) {
        self.update(|it| it.receive(datagram.len(), Instant::now()));
    }

    pub(super) fn stop(&self) {
        self.update(|recovery| {
            recovery.confirm();
            recovery.forget(|_| true);
        });
    }

    pub(super) fn round_trip_to_remember(&self) -> Option<Duration> {
        lock(&self.recovery).round_trip_to_remember()
    }

    pub(super) fn watch(self: &Arc<Self>, level: Level, cipher: PacketCipher) -> WatchedKey {
        WatchedKey { cipher, level, repeater: self.clone() }
    }

    pub(super) fn watch_both(
        self: &Arc<Self>,
        level: Level,
        [local, remote]: [Protection; 2],
    ) -> Keys {
        let watch = |cipher| -> Box<dyn PacketKey> { Box::new(self.watch(level, cipher)) };
        Keys {
            header: KeyPair { local: Box::new(local.header), remote: Box::new(remote.header) },
            packet: KeyPair { local: watch(local.packet), remote: watch(remote.packet) },
        }
    }
}

impl PacketKey for WatchedKey {
    fn encrypt(&self, number: u64, packet: &mut [u8], header_len: usize) {
        let tag_at = packet.len() - TAG_LEN;
        let is_watched = !self.repeater.is_over.load(Ordering::Relaxed);
        let sealed =
            is_watched.then(|| Sealed::describe(self.level, number, &packet[header_len..tag_at]));
        self.cipher.encrypt(number, packet, header_len);
        if let Some(mut sealed) = sealed {
            sealed.tag.copy_from_slice(&packet[tag_at..]);
            self.repeater.update(|recovery| recovery.seal(sealed));
        }
    }

    fn decrypt(&self, number: u64, header: &[u8], body: &mut BytesMut) -> Result<(), CryptoError> {
        self.cipher.decrypt(number, header, body)?;
        self.repeater.update(|recovery| recovery.open(self.level, body, Instant::now()));
        Ok(())
    }

    fn tag_len(&self) -> usize {
        self.cipher.tag_len()
    }

    fn confidentiality_limit(&self) -> u64 {
        self.cipher.confidentiality_limit()
    }

    fn integrity_limit(&self) -> u64 {
        self.cipher.integrity_limit()
    }
}
