//! Encryption and signatures addressed to a name.

mod authority;
mod frozen;
mod pairing_kems;
mod signatures;
mod spelling;
mod theft;

use std::time::{Duration, SystemTime};

use keyfade_core::encoding::{Kind, fields, object};
use keyfade_identity::*;

const DAY: Duration = Duration::from_secs(86_400);

fn seeded(seed: u8) -> Entropy {
    Entropy::from_seed(&[seed; 32])
}

fn day(number: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + DAY * (20_000 + number)
}

fn name(text: &str) -> Identity {
    text.parse().unwrap()
}

fn daily(scheme: Scheme, seed: u8) -> AuthoritySecret {
    AuthoritySecret::generate(scheme, Periods::every(DAY).unwrap(), seeded(seed))
}

/// Copies of `bytes` that are cut short, extended, or have one bit flipped in each `step` bytes.
fn damaged(bytes: &[u8], step: usize) -> impl Iterator<Item = Vec<u8>> {
    let places = (0..bytes.len().min(64)).chain((64..bytes.len()).step_by(step));
    let both = places.flat_map(|place| {
        let mut flipped = bytes.to_vec();
        flipped[place] ^= 1 << (place % 8);
        [flipped, bytes[..place].to_vec()]
    });
    both.chain([[bytes, &[0]].concat()])
}
