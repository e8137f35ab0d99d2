//! Green-Miers encryption with 2^32 intervals. `d` counts a message's id among its tags.

use keyfade_puncture::pfse::{MessageId, PublicKey, SecretKey};
use keyfade_puncture::{Entropy, TimeTree};

use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{median_cpu, thread_cpu};

/// A leaf of the tree, where identities are longest.
const INTERVAL: u64 = 4_000_000_000;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let mut all = Vec::new();
    for d in [1, 4] {
        let name = |operation: &str| format!("pfse/d{d}/{operation}");
        all.extend([
            Benchmark::new(name("keygen"), move || keygen(d)),
            Benchmark::new(name("encrypt"), move || encrypt(d)),
            Benchmark::new(name("puncture"), move || puncture(d)),
            Benchmark::new(name("next-interval"), move || next_interval(d)),
        ]);
        all.extend([0, 100, 1000].map(|count| {
            Benchmark::new(name(&format!("decrypt-{count}")), move || decrypt(d, count))
        }));
    }
    all
}

fn generate(d: u8) -> Result<SecretKey> {
    Ok(SecretKey::generate(TimeTree::with_epochs(1 << 32)?, d - 1, Entropy::from_os()?)?)
}

/// A key with warm tables, whose earliest interval is `INTERVAL`.
fn current_key(d: u8) -> Result<(SecretKey, PublicKey)> {
    let mut key = generate(d)?;
    key.erase(..INTERVAL, Entropy::from_os()?)?;
    let public = key.public_key().clone();
    public.precompute();
    Ok((key, public))
}

/// The id of a message that nobody made. Puncturing it costs the same.
fn made_up_id(number: u64) -> MessageId {
    let mut bytes = [0; 40];
    bytes[..16].copy_from_slice([INTERVAL, number].map(u64::to_be_bytes).as_flattened());
    MessageId::from_bytes(&bytes)
}

fn keygen(d: u8) -> Result<Measurement> {
    Ok(Measurement::of(median_cpu(15, || generate(d))?, generate(d)?.public_key().to_bytes().len()))
}

fn encrypt(d: u8) -> Result<Measurement> {
    let public = generate(d)?.public_key().clone();
    public.precompute();
    let encrypt = || Ok(public.encapsulate(INTERVAL, &[], Entropy::from_os()?)?);
    Ok(Measurement::of(median_cpu(100, encrypt)?, encrypt()?.0.len()))
}

/// The bytes are the key's.
pub(crate) fn decrypt(d: u8, punctures: u64) -> Result<Measurement> {
    let (mut key, public) = current_key(d)?;
    for number in 0..punctures {
        key.puncture(made_up_id(number), Entropy::from_os()?)?;
    }
    let (ciphertext, sent) = public.encapsulate(INTERVAL, &[], Entropy::from_os()?)?;
    let cpu = median_cpu(3 + 2000 / (50 + punctures as usize), || {
        match key.decapsulate(&ciphertext)? {
            (secret, _) if secret == sent => Ok(()),
            _ => Err("decapsulation gave another secret".into()),
        }
    })?;
    Ok(Measurement::of(cpu, key.to_bytes().as_ref().len()))
}

/// The bytes are what each adds to the key.
pub(crate) fn puncture(d: u8) -> Result<Measurement> {
    const RUNS: usize = 100;
    let (mut key, _) = current_key(d)?;
    key.puncture(made_up_id(0), Entropy::from_os()?)?;
    let before = key.to_bytes().as_ref().len();
    let cpu = median_cpu(RUNS, || {
        Ok(key.puncture(made_up_id(key.punctures() as u64), Entropy::from_os()?)?)
    })?;
    Ok(Measurement::of(cpu, (key.to_bytes().as_ref().len() - before) / RUNS))
}

/// The mean, since most steps only drop a leaf and a few split a node.
fn next_interval(d: u8) -> Result<Measurement> {
    const STEPS: u32 = 243;
    let (mut key, _) = current_key(d)?;
    let start = thread_cpu();
    for step in 0..STEPS {
        key.erase(..=INTERVAL + u64::from(step), Entropy::from_os()?)?;
    }
    Ok(Measurement::of((thread_cpu() - start) / STEPS, key.to_bytes().as_ref().len()))
}
