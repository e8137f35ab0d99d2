//! Whole files with a default key, beside the `age` crate alone.

use std::io::{self, Read};
use std::time::{Duration, Instant, SystemTime};

use keyfade_file::{Afterwards, Encrypted, Key, KeyOptions, Keys, Recipients, Selection, Window};

use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{median_cpu, process_cpu};

const LARGE: usize = 256 << 20;
const WINDOW: Duration = Duration::from_secs(30 * 86_400);

pub(super) fn benchmarks() -> Vec<Benchmark> {
    vec![
        Benchmark::new("file/256mib/encrypt", || large(false, false)),
        Benchmark::new("file/256mib/encrypt-age", || large(true, false)),
        Benchmark::new("file/256mib/decrypt", || large(false, true)),
        Benchmark::new("file/256mib/decrypt-age", || large(true, true)),
        Benchmark::new("file/small/decrypt-0-cold", || small(0)),
        Benchmark::new("file/small/decrypt-10k-cold", || small(10_000)).heavy(),
        Benchmark::new("file/small/decrypt-100k-cold", || small(100_000)).heavy(),
        Benchmark::new("file/read-once/folder-300", || folder(300)),
    ]
}

fn new_key() -> Result<(tempfile::TempDir, Key, Recipients)> {
    let directory = tempfile::tempdir()?;
    let key = KeyOptions::new(Window::Of(WINDOW)).create(&directory, SystemTime::now())?;
    let mut recipients = Recipients::default();
    recipients.push(key.recipient().clone());
    Ok((directory, key, recipients))
}

fn decrypt(directory: &tempfile::TempDir, now: SystemTime, file: &[u8]) -> Result<()> {
    let keys = Keys::open(&[directory], now, &mut |_| Err(io::Error::other("no passphrase")))?;
    Ok(keys.read(Encrypted::new(file)?, io::sink())?)
}

/// From memory to nowhere, so that no disk hides the difference.
#[expect(deprecated, reason = "X25519 is age's cheapest recipient")]
fn large(age_alone: bool, decrypting: bool) -> Result<Measurement> {
    let (directory, key, recipients) = new_key()?;
    drop(key);
    let (now, identity) = (SystemTime::now(), age::x25519::Identity::generate());
    let encrypt = |output: &mut dyn io::Write| -> Result<()> {
        let mut input = io::BufReader::with_capacity(64 << 10, io::repeat(7).take(LARGE as u64));
        if !age_alone {
            return Ok(recipients.encrypt(now, input, output)?);
        }
        let mut stream = age::Encryptor::with_recipients([&identity.to_public() as _].into_iter())?
            .wrap_output(output)?;
        io::copy(&mut input, &mut stream)?;
        Ok(stream.finish().map(drop)?)
    };
    if !decrypting {
        return Ok(Measurement::of(median_cpu(1, || encrypt(&mut io::sink()))?, LARGE));
    }
    let mut file = Vec::with_capacity(LARGE + (1 << 20));
    encrypt(&mut file)?;
    let cpu = median_cpu(1, || match age_alone {
        false => decrypt(&directory, now, &file),
        true => {
            let stream =
                age::Decryptor::new_buffered(&file[..])?.decrypt([&identity as _].into_iter())?;
            Ok(io::copy(&mut io::BufReader::with_capacity(64 << 10, stream), &mut io::sink())
                .map(drop)?)
        }
    })?;
    Ok(Measurement::of(cpu, LARGE))
}

/// Opening the key directory and decrypting, with punctures spread evenly over the window. The
/// bytes are the key file's.
fn small(punctures: u32) -> Result<Measurement> {
    let (directory, mut key, recipients) = new_key()?;
    let (now, interval) = (SystemTime::now(), key.recipient().interval());
    let mut selection = Selection::default();
    for number in 0..punctures {
        let start = now - WINDOW / punctures * number;
        // A span of two intervals holds one whole interval, unless it starts exactly on an edge.
        selection
            .add(key.select(Some(&number.to_string()), Some(start - interval..start + interval))?);
    }
    key.forget(&selection)?;
    drop(key);
    let mut file = Vec::new();
    recipients.encrypt(now - WINDOW / 2, &b"a small file"[..], &mut file)?;
    let cpu = median_cpu(15, || decrypt(&directory, now, &file))?;
    Ok(Measurement::of(cpu, directory.path().join("key").metadata()?.len() as usize))
}

/// Opening a read-once key, and decrypting and forgetting files of 10 kB that share one interval.
fn folder(count: usize) -> Result<Measurement> {
    let (scratch, now) = (tempfile::tempdir()?, SystemTime::now());
    let (directory, mut recipients) = (scratch.path().join("key"), Recipients::default());
    let key = KeyOptions::new(Window::Of(WINDOW)).read_once(true).create(&directory, now)?;
    recipients.push(key.recipient().clone());
    drop(key);
    let inputs = Vec::from_iter((0..count).map(|it| scratch.path().join(format!("{it}.age"))));
    for path in &inputs {
        recipients.encrypt(now, io::repeat(7).take(10_000), std::fs::File::create(path)?)?;
    }

    let (cpu, start) = (process_cpu(), Instant::now());
    let keys = Keys::open(&[directory], now, &mut |_| Err(io::Error::other("no passphrase")))?;
    let results =
        keys.decrypt_into(&inputs, scratch.path().join("out"), Afterwards::AsEachKeySays, || ())?;
    let (cpu, wall) = (process_cpu() - cpu, Some(start.elapsed()));
    results.into_iter().find_map(|result| result.error).map_or(Ok(()), Err)?;
    Ok(Measurement { cpu, wall, bytes: None })
}
