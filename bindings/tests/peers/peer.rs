//! The Rust peer, on the scheme crates themselves. `languages.py` describes its requests.

use std::sync::Barrier;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use data_encoding::HEXLOWER;
use keyfade_bindings::{Encapsulation, Result, SharedSecret};
use keyfade_broadcast::{self as broadcast, Audience, User};
use keyfade_identity::{Authority, PeriodKey};
use keyfade_puncture::{Entropy, bfe, pfse};

type Sender = Box<dyn Fn() -> Result<Encapsulation>>;
type Receiver = Box<dyn FnMut(&[u8]) -> Result<SharedSecret>>;

fn main() {
    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        let words: Vec<_> = line.split('\t').collect();
        let reply = answer(words.try_into().unwrap());
        println!("{}", reply.unwrap_or_else(|error| error.kind.exit_code().to_string()));
    }
}

fn answer([verb, family, stem, to, last]: [&str; 5]) -> Result<String> {
    let (encapsulate, mut decapsulate) = load(family, stem, to)?;
    match verb {
        "encrypt" => {
            let (ciphertext, secret) = encapsulate()?;
            fs::write(last, ciphertext).unwrap();
            Ok(HEXLOWER.encode(secret.as_bytes()))
        }
        "decrypt" => Ok(HEXLOWER.encode(decapsulate(&fs::read(last).unwrap())?.as_bytes())),
        "threads" => {
            let time =
                |threads| time_on_threads([family, stem, to], last.parse().unwrap(), threads);
            time(2);
            Ok(format!("{} {}", time(1).as_nanos(), time(2).as_nanos()))
        }
        _ => {
            let mut fastest = [Duration::MAX; 2];
            for _ in 0..last.parse().unwrap() {
                let start = Instant::now();
                let (ciphertext, _) = encapsulate()?;
                let middle = Instant::now();
                decapsulate(&ciphertext)?;
                fastest = [fastest[0].min(middle - start), fastest[1].min(middle.elapsed())];
            }
            Ok(format!("{} {}", fastest[0].as_nanos(), fastest[1].as_nanos()))
        }
    }
}

/// The threads share nothing, so this shows the most that the machine gives.
fn time_on_threads([family, stem, to]: [&str; 3], count: usize, threads: usize) -> Duration {
    let ready = Barrier::new(threads);
    let work = || {
        let (encapsulate, mut decapsulate) = load(family, stem, to).unwrap();
        let share: Vec<_> = (0..count / threads).map(|_| encapsulate().unwrap().0).collect();
        ready.wait();
        let start = Instant::now();
        share.iter().for_each(|ciphertext| drop(decapsulate(ciphertext).unwrap()));
        start.elapsed()
    };
    thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
    })
}

fn load(family: &str, stem: &str, to: &str) -> Result<(Sender, Receiver)> {
    let read = |part| fs::read(format!("{stem}.{part}")).unwrap();
    let entropy = || Entropy::from_os().unwrap();
    let (public, to) = (read("public-key"), to.to_owned());
    Ok(match family {
        "bfe" => {
            let (public, epoch) = (bfe::PublicKey::from_bytes(&public)?, to.parse().unwrap());
            let mut key = bfe::SecretKey::from_bytes(&read("secret-key"))?;
            let mut slots = key.take_epoch(epoch, entropy())?.open(entropy())?;
            (
                Box::new(move || Ok(public.encapsulate(epoch, entropy())?)),
                Box::new(move |ciphertext| Ok(slots.decapsulate(ciphertext)?)),
            )
        }
        "pfse" => {
            let (public, interval) = (pfse::PublicKey::from_bytes(&public)?, to.parse().unwrap());
            let key = pfse::SecretKey::from_bytes(&read("secret-key"))?;
            (
                Box::new(move || Ok(public.encapsulate(interval, &[], entropy())?)),
                Box::new(move |ciphertext| Ok(key.decapsulate(ciphertext)?.0)),
            )
        }
        "ibe" => {
            let at = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
            let public = Authority::from_bytes(&public)?;
            let key = PeriodKey::from_bytes(&read("user-key"))?;
            (
                Box::new(move || Ok(public.recipient(&to.parse()?, at).encapsulate(at, entropy()))),
                Box::new(move |ciphertext| Ok(key.decapsulate(ciphertext)?)),
            )
        }
        _ => {
            let audience = match to.parse() {
                Ok(last) => Audience::from(1..=last),
                Err(_) => Audience::from_iter([User::Name(to.parse()?)]),
            };
            let public = broadcast::PublicKey::open(public)?;
            let (key, group) = (broadcast::UserKey::from_bytes(&read("user-key"))?, public.clone());
            (
                Box::new(move || Ok(public.encapsulate(&audience, entropy())?)),
                Box::new(move |ciphertext| Ok(key.decapsulate(&group, ciphertext)?)),
            )
        }
    })
}
