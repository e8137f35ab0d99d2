//! The flights that a server is deciding.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::future::{Either, select};
use keyfade_core::lock;
use keyfade_flight::admission::{Decision, Flight, Slot};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_blocking;

/// At up to a millisecond each, a longer queue would cost more than the round trip that it saves.
const WAITING_PER_CORE: usize = 64;

/// Limits the flights that wait for a core, and opens them when one is free.
#[derive(Debug)]
pub(super) struct Queue {
    pub(super) waiting: Semaphore,
    pub(super) length: usize,
    cores: Arc<Semaphore>,
    unopened: Mutex<VecDeque<Unopened>>,
}

#[derive(Debug)]
struct Unopened {
    slot: Slot,
    flight: Arc<Flight>,
    answer: oneshot::Sender<Decision>,
}

impl Queue {
    pub(super) fn new(cores: usize) -> Self {
        let length = WAITING_PER_CORE * cores;
        let (waiting, cores) = (Semaphore::new(length), Arc::new(Semaphore::new(cores)));
        Self { waiting, length, cores, unopened: Mutex::default() }
    }

    /// Opens a flight on the next free core, together with others that are waiting by then. It never
    /// waits for more to arrive.
    pub(super) async fn open(&self, slot: Slot, flight: Arc<Flight>) -> Decision {
        let (answer, mut decision) = oneshot::channel();
        lock(&self.unopened).push_back(Unopened { slot, flight, answer });
        let guard = DropsAbandoned(self);
        // This owns the receiver, and is dropped before the guard.
        let decided = async move {
            // Each unopened flight's task asks for a core, and gives it the oldest flights.
            loop {
                let core =
                    match select(&mut decision, pin!(self.cores.clone().acquire_owned())).await {
                        Either::Left((decided, _)) => return decided,
                        Either::Right((core, _)) => core,
                    };
                let batch = self.next_batch();
                if batch.is_empty() {
                    drop(core);
                    return decision.await;
                }
                spawn_blocking(move || {
                    open_together(batch);
                    drop(core);
                });
            }
        };
        let decision = decided.await.unwrap_or_else(|_| Decision::interrupted());
        // The flight has left the queue, so there is no need to search that.
        std::mem::forget(guard);
        decision
    }

    fn next_batch(&self) -> Vec<Unopened> {
        let mut unopened = lock(&self.unopened);
        let len = unopened.front().map_or(0, |first| first.flight.batch_len()).min(unopened.len());
        unopened.drain(..len).collect()
    }
}

/// Wipes the slot of a flight whose connection has gone, which might otherwise stay in the queue.
struct DropsAbandoned<'a>(&'a Queue);

impl Drop for DropsAbandoned<'_> {
    fn drop(&mut self) {
        lock(&self.0.unopened).retain(|unopened| !unopened.answer.is_closed());
    }
}

fn open_together(batch: Vec<Unopened>) {
    let (slots, rest): (Vec<_>, Vec<_>) =
        batch.into_iter().map(|Unopened { slot, flight, answer }| (slot, (flight, answer))).unzip();
    let flights = rest.iter().map(|(flight, _)| &**flight);
    let decisions = Slot::open_each(slots.into_iter().zip(flights).collect());
    for ((_, answer), decision) in rest.into_iter().zip(decisions) {
        // If the connection has gone, its secret is wiped here.
        let _ = answer.send(decision);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use keyfade_core::{Entropy, SharedSecret};
    use keyfade_flight::Reason;
    use keyfade_flight::access::Policy;
    use keyfade_flight::admission::{Offer, Verdict};
    use keyfade_flight::capacity::Capacity;
    use keyfade_flight::keeper::NewKey;
    use keyfade_flight::server_key::{KeyFields, ServerKey};

    use super::*;

    /// Flights with a slot each, and their senders' secrets.
    fn flights(count: u8) -> Vec<(Slot, Arc<Flight>, SharedSecret)> {
        let entropy = |seed| Entropy::from_seed(&[seed; 32]);
        let sizing = Capacity { rate: 0.1, ..Capacity::DEFAULT }.sizing().unwrap();
        let (key, epoch) = NewKey::generate(sizing, Default::default(), entropy(0)).unwrap();
        let catalog = key.start_at(Default::default()).catalog();
        let slot_len = catalog.key.scheme().slot_len();
        let mut slots = vec![0; sizing.filter.slots() as usize * slot_len];
        epoch.write_slots(&mut slots, entropy(1)).unwrap();
        let server_key = ServerKey::new(&catalog, Default::default());
        let flight = |seed| {
            let (identity, secret) = server_key.encapsulate(0, entropy(seed)).unwrap();
            let flight = Flight::check(&Offer::of(identity), &catalog, &Policy::default()).unwrap();
            let number = flight.request().slots[0];
            let bytes = slots.chunks(slot_len).nth(number as usize - 1).unwrap().to_vec().into();
            (Slot { number, bytes }, Arc::new(flight), secret)
        };
        (2..2 + count).map(flight).collect()
    }

    #[tokio::test]
    async fn each_waiting_flight_gets_its_own_decision() {
        let (queue, mut flights) = (Queue::new(1), flights(19));
        flights[3].0.bytes.fill(0xff);
        let busy = queue.cores.acquire().await;
        let (opening, sent): (Vec<_>, Vec<_>) = flights
            .into_iter()
            .map(|(slot, flight, sent)| (queue.open(slot, flight), sent))
            .unzip();
        let mut opening = join_all(opening);
        assert!((&mut opening).now_or_never().is_none());
        assert_eq!(lock(&queue.unopened).len(), 19);

        drop(busy);
        for (index, (decision, sent)) in opening.await.into_iter().zip(sent).enumerate() {
            match index {
                3 => assert_eq!(decision.verdict(), Verdict::Clear(Reason::Damaged)),
                _ => assert_eq!(decision.accepted(), Some(sent)),
            }
        }
    }

    #[tokio::test]
    async fn an_abandoned_flight_leaves_no_slot_behind() {
        let (queue, (slot, flight, _)) = (Queue::new(1), flights(1).remove(0));
        let _busy = queue.cores.acquire().await;
        assert!(queue.open(slot, flight).now_or_never().is_none());
        assert!(lock(&queue.unopened).is_empty());
    }
}
