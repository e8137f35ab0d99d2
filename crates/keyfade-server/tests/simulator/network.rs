//! Real clients, and a network that drops, delays and repeats their flights.

use std::collections::{BTreeMap, BTreeSet};

use keyfade_core::SharedSecret;
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Decision, Flight, Offer, Verdict};
use keyfade_flight::catalog::Catalog;
use keyfade_flight::client::{
    Client, Handshake, Outcome, Purpose, Sent, ServerProof, Start, Trust,
};
use keyfade_flight::endpoint::{Endpoint, Pin};
use keyfade_flight::known_server::RefreshError;
use keyfade_flight::schedule::END_OF_TIME;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::status::Status;
use keyfade_flight::{Reason, ServerKey, answer};

use crate::dice::Dice;
use crate::machine::{Machine, Time};

const TICK: Time = 100;
const FAULTS_END: Time = 100_000;
/// By then early data must work again.
const RECOVERED: Time = FAULTS_END + 25_000;
const END: Time = RECOVERED + 15_000;
const PIN: Pin = [1; 32];
/// The clients that are special. The first reads no dates, as in earlier releases.
const UNDATED: usize = 0;
const SLOW: usize = 5;
const STALLED_BOOT_CLOCK: usize = 6;
const STALLED_WALL_CLOCK: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Faults {
    Random,
    /// The record is lost just after a client with a wrong clock had a flight accepted. That is when a
    /// clearance's date has the least to spare, and random faults seldom hit it.
    AfterAcceptance,
}

/// One server or several.
pub(crate) trait Deployment {
    fn start(dice: &mut Dice) -> Self;

    /// Does its upkeep. Without faults, it also repairs whatever is wrong.
    fn tick(&mut self, now: Time, has_faults: bool, dice: &mut Dice);

    /// Loses the replay record, now or soon.
    fn lose_record(&mut self, now: Time, dice: &mut Dice);

    /// Picks a server that is up, for the calls that follow, and gives its keys and status.
    fn pick_server(&mut self, now: Time, dice: &mut Dice) -> Option<(Catalog, Status)>;

    fn admit(&mut self, flight: &Flight, now: Time) -> Decision;

    /// Whether any slot of the flight is live, whatever the replay record says.
    fn has_live_slot(&mut self, flight: &Flight, now: Time) -> bool;
}

pub(crate) struct Network<D> {
    deployment: D,
    faults: Faults,
    dice: Dice,
    clients: [(Client, Machine); 8],
    messages: Vec<Message>,
    /// Copies of flights, by arrival and message.
    in_transit: BTreeMap<Time, Vec<usize>>,
    verdicts: BTreeSet<String>,
    accepted_after_recovery: u32,
}

struct Message {
    client: usize,
    sent: Sent,
    offer: Offer,
    secret: SharedSecret,
    is_finished: bool,
    /// Every verdict on a copy, with its time and what the client would make of it.
    history: Vec<(Time, Verdict, Option<Outcome>)>,
}

impl<D: Deployment> Network<D> {
    pub(crate) fn new(deployment: D, faults: Faults, dice: Dice) -> Self {
        let client = |error| {
            let machine = Machine::with_clock_error(error);
            (Client::new(Start::default(), machine.read(0)), machine)
        };
        // The larger error picks epochs that are still in the key.
        let ahead = if faults == Faults::Random { 5000 } else { 14_000 };
        let mut clients = [0, 0, 1900, ahead, -5000, 0, 0, 0].map(client);
        clients[SLOW].1.slew = 8;
        Self {
            deployment,
            faults,
            dice,
            clients,
            messages: Vec::new(),
            in_transit: BTreeMap::new(),
            verdicts: BTreeSet::new(),
            accepted_after_recovery: 0,
        }
    }

    /// Returns the verdicts that occurred.
    pub(crate) fn run(mut self) -> BTreeSet<String> {
        for now in (0..END).step_by(TICK as usize) {
            let has_faults = self.faults == Faults::Random && now < FAULTS_END;
            self.deployment.tick(now, has_faults, &mut self.dice);
            // Either of a client's clocks may fail to count a wait, but not both.
            if now % 8000 < 4000 {
                self.clients[STALLED_BOOT_CLOCK].1.skip(TICK, now);
                self.clients[STALLED_WALL_CLOCK].1.clock_error -= TICK as i64;
            } else {
                self.clients[STALLED_WALL_CLOCK].1.clock_error += TICK as i64;
            }
            if self.dice.one_in(4) {
                self.send(now);
            }
            while let Some(copies) = self.in_transit.first_entry().filter(|it| *it.key() <= now) {
                copies.remove().into_iter().for_each(|message| self.deliver(message, now));
            }
        }
        assert!(self.accepted_after_recovery > 0, "broken: early data never came back");
        self.verdicts
    }

    fn send(&mut self, now: Time) {
        let number = self.dice.below(self.clients.len() as u64) as usize;
        let (client, machine) = &mut self.clients[number];
        let reading = machine.read(now);
        if client.wants_refresh(reading)
            && let Some((catalog, status)) = self.deployment.pick_server(now, &mut self.dice)
        {
            let endpoint = Endpoint { pins: vec![PIN], ..Endpoint::default() };
            let refresh = status.refresh(ServerKey::new(&catalog, endpoint));
            // A server of a cluster may be behind the one that was asked before.
            let refreshed = client.refresh(&refresh.to_bytes(), ([0; 32], END_OF_TIME), reading);
            assert!(matches!(refreshed, Ok(_) | Err(RefreshError::Replaced)), "{refreshed:?}");
        }
        // A client that has lost its cache knows neither the server's time nor its pauses.
        if now < RECOVERED && self.dice.one_in(2) {
            *client = Client::new(Start { provisioned: client.key(), ..Start::default() }, reading);
        }

        let attempt = client.begin(Purpose::Flight, Trust::Pins, false, reading);
        let Some((ciphertext, secret)) = attempt.hello(self.dice.entropy()).unwrap().flight else {
            return;
        };
        for copy in 0..8 {
            let bounds: &[_] =
                if copy == 0 { &[100, 100, 2000] } else { &[2000, 2000, 8000, 25_000] };
            let arrival = now + self.dice.below_any(bounds);
            self.in_transit.entry(arrival).or_default().push(self.messages.len());
        }
        let offer = Offer { reads_dates: number != UNDATED, ..Offer::of(ciphertext) };
        let sent = attempt.send(reading, false);
        let (client, history) = (number, Vec::new());
        self.messages.push(Message { client, sent, offer, secret, is_finished: false, history });
    }

    fn deliver(&mut self, number: usize, now: Time) {
        let Self { deployment, dice, .. } = self;
        let message = &mut self.messages[number];
        let Some((catalog, _)) = deployment.pick_server(now, dice) else { return };
        let admit = |mut flight: Flight| {
            if dice.one_in(20) {
                flight.decline(Reason::Overloaded);
            } else if dice.one_in(20) {
                flight.spare_slots();
            }
            let decision = deployment.admit(&flight, now);
            let is_open =
                decision.verdict() == Verdict::Accept && deployment.has_live_slot(&flight, now);
            assert!(!is_open, "broken: an accepted flight can be decrypted again");
            decision
        };
        let checked = Flight::check(&message.offer, &catalog, &Policy::default());
        let decision = checked.map_or_else(|decision| decision, admit);

        // TLS sometimes drops an accepted flight's data, as after a HelloRetryRequest.
        let verdict = decision.verdict();
        let took_data = verdict == Verdict::Accept && !dice.one_in(15);
        let verdict = verdict.after_handshake(took_data);
        let secret = decision.accepted();
        assert!(secret.iter().all(|it| *it == message.secret), "broken: a wrong secret");
        let handshake = Handshake {
            proof: secret.map_or(ServerProof::Certificate(Some(PIN)), |_| ServerProof::Psk),
            early_data_accepted: took_data,
            answer: answer::decode(&answer::encode(verdict)).ok(),
        };
        let (client, machine) = &mut self.clients[message.client];
        let outcome = message.sent.judge(handshake, machine.read(now)).ok();
        if !std::mem::replace(&mut message.is_finished, true) {
            client.finish(&message.sent, outcome);
            // A clearance is a promise about the future, so keep testing it.
            for _ in (0..16).filter(|_| matches!(outcome, Some(Outcome::Cleared(_)))) {
                self.in_transit.entry(now + 1 + dice.below(25_000)).or_default().push(number);
            }
        }
        message.history.push((now, verdict, outcome));
        message.assert_at_most_once();
        self.verdicts.insert(match (verdict, outcome) {
            (Verdict::ClearDated(reason, _), Some(_)) => format!("Clear({reason:?})"),
            (Verdict::ClearDated(..), None) => "Outdated".into(),
            _ => format!("{verdict:?}"),
        });
        self.accepted_after_recovery += u32::from(took_data && now >= RECOVERED);
        let has_wrong_clock =
            [SLOW, STALLED_BOOT_CLOCK, STALLED_WALL_CLOCK].contains(&message.client);
        if self.faults == Faults::AfterAcceptance
            && took_data
            && has_wrong_clock
            && now < FAULTS_END
        {
            deployment.lose_record(now, dice);
        }
    }
}

impl Message {
    /// The network may pass any one answer on to the client, so each must be safe to act on.
    fn assert_at_most_once(&self) {
        let history = &self.history;
        let accepted = history.iter().filter(|(_, verdict, _)| *verdict == Verdict::Accept).count();
        let is_sent_again =
            history.iter().any(|(.., outcome)| !matches!(outcome, None | Some(Outcome::Accepted)));
        assert!(accepted + usize::from(is_sent_again) <= 1, "broken: delivered twice: {history:?}");
    }
}
