//! `keyfade try`: the main job from end to end. Each [`Observation`] was measured in this run.

use std::time::{Duration, Instant};

use keyfade_flight::admission::Flight;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::server_state::ServerState;
use keyfade_puncture::Entropy;
use keyfade_puncture::tb_bfe::SLOT_LEN;
use keyfade_vault::KeyDirectory;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::relay::Relay;
pub use crate::rig::Exchange;
use crate::rig::{Rig, exchange};
use crate::{Result, eavesdropper};

/// How many slots that the flight does not name are tried on it as well.
const OTHER_SLOTS: usize = 100;
/// How long a replay gets to reach the upstream. The original needed a few milliseconds.
const REPLAY_WAIT: Duration = Duration::from_millis(300);

#[derive(Clone, Debug)]
pub enum Observation {
    Started {
        slots: u32,
        public_key_chars: usize,
        time: Duration,
    },
    Exchanged {
        exchange: Exchange,
        upstream_bytes: usize,
    },
    Replayed {
        flight_bytes: usize,
        upstream_bytes: usize,
    },
    /// The flight's slots, copied before it was sent, were tried on it.
    KeyBefore {
        decrypted_bytes: usize,
    },
    /// The server's memory and its key directory were tried on the flight afterwards.
    KeyAfter {
        named: usize,
        erased: usize,
        others: usize,
        on_disk: bool,
        decrypted_bytes: usize,
    },
}

/// Sends `data`, which is not empty. Fails if any promise is seen to be broken.
pub async fn run(
    data: &[u8],
    round_trip: Duration,
    mut report: impl FnMut(Observation),
) -> Result<()> {
    let start = Instant::now();
    let rig = Rig::start(keyfade_flight::capacity::Capacity::DEFAULT.rate).await?;
    let key = rig.server.key();
    let slots = key.kem().filter().slots();
    report(Observation::Started {
        slots,
        public_key_chars: key.to_string().len(),
        time: start.elapsed(),
    });

    // The early flight goes first, so that it surely falls in the key's first epoch.
    let stolen_before = steal_slots(&rig, 0);
    let relay = Relay::start(rig.address, round_trip)?;
    for early_data in [true, false] {
        let before = rig.upstream_bytes();
        let client = rig.new_client(relay.address).early_data(early_data).build()?;
        let exchange = exchange(&client, data).await?;
        client.settle().await;
        report(Observation::Exchanged { exchange, upstream_bytes: rig.upstream_bytes() - before });
    }

    let flight = relay.first_flights.recv()?;
    let upstream_bytes = replay(&rig, &flight).await?;
    report(Observation::Replayed { flight_bytes: flight.len(), upstream_bytes });

    // The thief has the ML-KEM keys throughout, since the server never erases them.
    let catalog = stolen_state(&rig)?.catalog();
    let ciphertext = eavesdropper::flight(&flight, &catalog).ok_or("no flight was recorded")?;
    let (epoch, numbers) = (ciphertext.request().epoch, ciphertext.request().slots);
    let named = |slots: &[[u8; SLOT_LEN]]| {
        let slot = |&number: &u32| Some((number, *slots.get(number as usize - 1)?));
        numbers.iter().filter_map(slot).collect::<Vec<_>>()
    };
    let readable_before = decrypt(&flight, &ciphertext, named(&stolen_before))?;
    report(Observation::KeyBefore { decrypted_bytes: readable_before });

    let stolen_after = steal_slots(&rig, epoch);
    let on_disk = derive_from_disk(&rig, epoch)?;
    let is_live = |slot: &[u8; SLOT_LEN]| *slot != [0; SLOT_LEN];
    let live_named = named(&stolen_after).iter().filter(|(_, slot)| is_live(slot)).count();
    let others: Vec<_> = stolen_after.iter().copied().filter(is_live).take(OTHER_SLOTS).collect();
    let relabelled = numbers.iter().copied().cycle().zip(others.iter().copied());
    let candidates = named(&stolen_after).into_iter().chain(named(&on_disk)).chain(relabelled);
    let readable_after = decrypt(&flight, &ciphertext, candidates)?;
    report(Observation::KeyAfter {
        named: numbers.len(),
        erased: numbers.len() - live_named,
        others: others.len(),
        on_disk: !on_disk.is_empty(),
        decrypted_bytes: readable_after,
    });

    if upstream_bytes > 0 || readable_after > 0 || readable_before == 0 {
        return Err("the run did not go as keyfade promises; please report this output".into());
    }
    Ok(())
}

/// Returns how many bytes the flight brought to the upstream this time.
async fn replay(rig: &Rig, flight: &[u8]) -> Result<usize> {
    let before = rig.upstream_bytes();
    let mut socket = TcpStream::connect(rig.address).await?;
    socket.write_all(flight).await?;
    socket.read_u8().await?;
    tokio::time::sleep(REPLAY_WAIT).await;
    Ok(rig.upstream_bytes() - before)
}

/// Every slot that the server holds for the epoch. None if the epoch is closed.
fn steal_slots(rig: &Rig, epoch: u64) -> Vec<[u8; SLOT_LEN]> {
    let numbers = 1..=rig.server.key().kem().filter().slots();
    numbers
        .filter_map(|number| rig.server.peek_slot(epoch, number)?.first_chunk().copied())
        .collect()
}

fn stolen_state(rig: &Rig) -> Result<ServerState> {
    Ok(ServerState::from_bytes(KeyDirectory::open(&rig.state)?.key())?)
}

/// Every slot of the epoch that the key directory can still derive.
fn derive_from_disk(rig: &Rig, epoch: u64) -> Result<Vec<[u8; SLOT_LEN]>> {
    let mut key = stolen_state(rig)?.key;
    let Ok(epoch_key) = key.take_epoch(epoch, Entropy::from_os()?) else { return Ok(Vec::new()) };
    let mut slots = vec![[0; SLOT_LEN]; key.public_key().filter().slots() as usize];
    epoch_key.write_slots(slots.as_flattened_mut(), Entropy::from_os()?)?;
    Ok(slots)
}

/// How many bytes of the flight's early data the first slot that works reveals.
fn decrypt(
    flight: &[u8],
    ciphertext: &Flight,
    slots: impl IntoIterator<Item = (u32, [u8; SLOT_LEN])>,
) -> Result<usize> {
    for secret in
        slots.into_iter().filter_map(|(number, slot)| eavesdropper::psk(ciphertext, number, &slot))
    {
        if let Some(data) = eavesdropper::early_data(flight, secret.as_bytes())? {
            return Ok(data.len());
        }
    }
    Ok(0)
}
