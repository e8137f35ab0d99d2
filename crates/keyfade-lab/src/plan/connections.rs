//! What a server would cost.

use std::time::Duration;

use keyfade_flight::capacity::{Capacity, Sizing};
use keyfade_puncture::bfe::{Scheme, SecretKey};
use keyfade_puncture::{Entropy, Filter};

use crate::Result;
use crate::bench::accept::{Handshake, accept};
use crate::bench::{bfe, tb_bfe};

#[derive(Clone, Copy, Debug)]
pub struct ConnectionsPlan {
    pub sizing: Sizing,
    pub public_key_bytes: usize,
    /// At its largest, in the first leaf of the time tree.
    pub secret_key_bytes: usize,
    pub ciphertext_bytes: usize,
    pub encapsulate: Duration,
    pub slot: Duration,
    /// Decapsulation and a plain handshake, on a server that is busy enough to open flights together.
    pub handshake: Duration,
    /// Cores kept busy deriving slots, whether or not anyone connects.
    pub slot_cores: f64,
    /// Cores kept busy by handshakes at the full rate.
    pub handshake_cores: f64,
    pub cores: usize,
}

pub fn connections(capacity: &Capacity, sizing: Sizing) -> Result<ConnectionsPlan> {
    let mut key =
        SecretKey::generate(sizing.scheme, sizing.tree, sizing.filter, Entropy::from_os()?);
    key.skip_to(sizing.tree.depth().into(), Entropy::from_os()?);
    // Every listed epoch adds the same bytes, so one is enough to make.
    let lens = |key: &SecretKey| [key.public_key().to_bytes().len(), key.to_bytes().as_ref().len()];
    let bare = lens(&key);
    key.publish_until(
        (key.next_epoch() + 1).min(key.public_key().lifetime()),
        Entropy::from_os()?,
    )?;
    let [public_key_bytes, secret_key_bytes] =
        [0, 1].map(|i| bare[i] + (lens(&key)[i] - bare[i]) * sizing.listed_ahead() as usize);

    let sample = || bfe::small_key(sizing.scheme, Filter::new(60, 0.05, capacity.hashes)?);
    // Deriving `tb-bfe`'s slots starts with building tables, which a small sample would overrate.
    let flights = if sizing.scheme == Scheme::TbBfe { 1000 } else { 60 };
    let slot =
        bfe::slot(bfe::small_key(sizing.scheme, Filter::new(flights, 0.05, capacity.hashes)?)?)?
            .cpu;
    let opening = match sizing.scheme {
        Scheme::TbBfe => tb_bfe::decapsulate(Capacity::DEFAULT.hashes, 8)?,
        _ => bfe::decapsulate(sample()?)?,
    };
    let handshake = accept(Handshake::Plain, 30)?.cpu + opening.cpu;
    let ml_kem_bytes =
        if sizing.scheme.is_post_quantum() { 0 } else { keyfade_flight::ml_kem::OVERHEAD };
    let epoch_cost = slot.as_secs_f64() * f64::from(sizing.filter.slots());
    Ok(ConnectionsPlan {
        sizing,
        public_key_bytes,
        secret_key_bytes,
        ciphertext_bytes: key.public_key().ciphertext_len() + ml_kem_bytes,
        encapsulate: bfe::encapsulate(sample()?)?.cpu,
        slot,
        handshake,
        slot_cores: epoch_cost / capacity.epoch.as_secs_f64(),
        handshake_cores: handshake.as_secs_f64() * capacity.rate,
        cores: std::thread::available_parallelism()?.get(),
    })
}
