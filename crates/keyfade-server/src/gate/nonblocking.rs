//! Admission within a Tokio runtime, which waits for stores, cores and successors.

use std::path::PathBuf;
use std::sync::Arc;

use keyfade_flight::Reason;
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Decision, Flight, Offer};
use keyfade_flight::budget::Source;
use keyfade_vault::Clock;
use tokio::task::spawn_blocking;

use super::Gate;
use super::tenure::{Tenure, Upkeep};
use crate::cluster::store::RedisStore;
use crate::directory::Tenancy;
use crate::error::Error;
use crate::key_ring::Endpoints;
use crate::redis::Address;
use crate::succession::RelayedFlight;

impl Gate {
    /// One server of a cluster. It fails if Redis is misconfigured. An unreachable Redis is no
    /// error, because ordinary handshakes do not use it.
    pub fn in_cluster(
        directory: PathBuf,
        Tenancy { lock, .. }: Tenancy,
        endpoints: Endpoints,
        address: Address,
        clock: Clock,
    ) -> Result<Self, Error> {
        let (store, _thread) = RedisStore::start(directory.clone(), endpoints, address, clock)?;
        Ok(Self::new(Tenure::new(directory, lock, Upkeep::Follower { _thread }), store))
    }

    /// Like [`Self::admit_blocking`], within a Tokio runtime. It declines flights under overload.
    pub async fn admit(&self, offer: &Offer, policy: &Policy, source: Source) -> Decision {
        match self.check(offer, policy).await {
            Ok(mut flight) => {
                self.charge(&mut flight, source);
                self.decide(flight, offer).await
            }
            Err(decision) => decision,
        }
    }

    /// Whether any flight is waiting for the store or a core, or has one.
    pub fn has_waiting_flights(&self) -> bool {
        self.queue.waiting.available_permits() < self.queue.length
    }

    /// Decides a flight for the server that had the directory before, which has applied its own policy.
    pub async fn admit_relayed(&self, relayed: &RelayedFlight) -> Decision {
        let mut flight = match self.check(&relayed.offer, &Policy::default()).await {
            Ok(flight) => flight,
            Err(decision) => return decision,
        };
        match relayed.declining {
            Some(Reason::OverBudget) => flight.spare_slots(),
            Some(reason) => flight.decline(reason),
            None => {}
        }
        self.decide(flight, &relayed.offer).await
    }

    async fn decide(&self, mut flight: Flight, offer: &Offer) -> Decision {
        let waiting = self.queue.waiting.try_acquire();
        if waiting.is_err() {
            flight.decline(Reason::Overloaded);
        }
        let flight = Arc::new(flight);
        let findings = self.store.clone().claim_async(flight.clone()).await;
        if findings.is_err() && self.last_status.get().is_some() {
            let relayed =
                RelayedFlight { offer: offer.clone(), declining: flight.request().declining };
            let (directory, limit) =
                (self.tenure.directory.clone(), flight.schedule().timing.longest_hold());
            let decided = spawn_blocking(move || relayed.ask_successor(&directory, limit)).await;
            return decided.unwrap_or_else(|_| Decision::interrupted());
        }
        match flight.claim(findings).into_slot() {
            Ok(slot) => self.queue.open(slot, flight).await,
            Err(decision) => decision,
        }
    }

    /// Another server of a cluster may have heard of a new key before this one.
    async fn check(&self, offer: &Offer, policy: &Policy) -> Result<Flight, Decision> {
        // The survey that is under way may have asked too early, so wait for up to two.
        for _ in 0..2 {
            let (survey, catalog) = (self.store.next_survey(), self.keys().catalog());
            match (Flight::check(offer, &catalog, policy), survey) {
                (Err(decision), Some(survey)) if decision.is_unknown_key() => survey.await,
                (Ok(flight), Some(survey)) if flight.lacks_ml_kem_key(&catalog) => survey.await,
                (checked, _) => return checked,
            }
        }
        Flight::check(offer, &self.keys().catalog(), policy)
    }
}
