//! What a server would cost.

use std::time::Duration;

use keyfade_flight::capacity::{Capacity, Sizing};
use keyfade_puncture::Entropy;
use keyfade_puncture::tb_bfe::SecretKey;

use crate::Result;
use crate::bench::{tb_bfe, tls};

#[derive(Clone, Copy, Debug)]
pub struct ConnectionsPlan {
    pub sizing: Sizing,
    pub public_key_bytes: usize,
    /// At its largest, in the first leaf of the time tree.
    pub secret_key_bytes: usize,
    pub ciphertext_bytes: usize,
    pub encapsulate: Duration,
    pub slot: Duration,
    pub handshake: Duration,
    /// Cores kept busy deriving slots, whether or not anyone connects.
    pub slot_cores: f64,
    /// Cores kept busy by handshakes at the full rate.
    pub handshake_cores: f64,
    pub cores: usize,
}

pub fn connections(capacity: &Capacity, sizing: Sizing) -> Result<ConnectionsPlan> {
    let mut key = SecretKey::generate(sizing.tree, sizing.filter, Entropy::from_os()?);
    key.skip_to(sizing.tree.depth().into(), Entropy::from_os()?);
    let public = key.public_key();

    let slot = tb_bfe::slot(Capacity::DEFAULT.hashes, 1)?.cpu;
    let handshake = tls::accept(true, 30)?.cpu;
    let epoch_cost = slot.as_secs_f64() * f64::from(sizing.filter.slots());
    Ok(ConnectionsPlan {
        sizing,
        public_key_bytes: public.to_bytes().len(),
        secret_key_bytes: key.to_bytes().as_ref().len(),
        ciphertext_bytes: public.ciphertext_len(),
        encapsulate: tb_bfe::encapsulate(capacity.hashes, 15)?.cpu,
        slot,
        handshake,
        slot_cores: epoch_cost / capacity.epoch.as_secs_f64(),
        handshake_cores: handshake.as_secs_f64() * capacity.rate,
        cores: std::thread::available_parallelism()?.get(),
    })
}
