//! Decides when one side sends a datagram of its handshake, and when it sends it again.
//!
//! quinn finds a loss quickly only if a later packet is acknowledged. If the last packet of a flight is
//! lost, it waits three round trips, and it resends no early data before the handshake is over. So a
//! datagram that is still unacknowledged 1⅜ round trips after it left is repeated byte for byte. To both
//! ends that is a duplicate made by the network, which QUIC discards, so it cannot deliver anything twice.
//!
//! Repeats are few, and quinn's own timers go on behind them. A server's repeats count towards its
//! amplification limit, which is kept here because quinn neither sees them nor keeps the limit exactly.

use std::collections::VecDeque;
use std::time::Duration;

use quinn::Side;
use tokio::time::Instant;

use super::frames::{Frame, frames};
use super::protection::TAG_LEN;
use crate::tls::ffi::quic::Level;

const MAX_KEPT: usize = 64;
const MAX_ROUNDS: u8 = 3;
const MAX_PER_ROUND: usize = 5;
/// The least time allowed beyond a round trip. A peer may delay an acknowledgement by 25 ms.
const MIN_SLACK: Duration = Duration::from_millis(50);
/// A client must pad an Initial acknowledgement to 1,200 bytes. It waits this long for the rest of the
/// server's flight, which makes that acknowledgement needless.
const INITIAL_ACK_DELAY: Duration = Duration::from_millis(10);
/// A server sends an unproved address at most this many times what it got (RFC 9000, section 8).
const AMPLIFICATION: usize = 3;
/// The part of that limit that is set aside for closing a handshake that fails.
const CLOSE_RESERVE: usize = 256;

#[derive(Debug)]
pub(super) struct Recovery {
    side: Side,
    /// Packets that quinn has encrypted and not yet sent.
    sealed: VecDeque<Sealed>,
    kept: Vec<Kept>,
    early_packets: usize,
    /// Until the handshake is confirmed, each new datagram is kept.
    is_recording: bool,
    /// Bytes received and sent, while the peer's address is unproved.
    unproved: Option<(usize, usize)>,
    delayed_ack: Option<(Instant, Vec<u8>)>,
    remembered: Option<Duration>,
    /// The first round trip that was measured, and the shortest.
    measured: Option<(Duration, Duration)>,
    first_sent: Option<Instant>,
    /// When something new was last acknowledged, and how long after the time before.
    progress: Option<(Instant, Duration)>,
    /// The client has sent its hello again, so the answer may be lost.
    is_prompted: bool,
    last_round: Option<Instant>,
    rounds: u8,
}

/// What the socket does with a datagram.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Departure {
    Now,
    /// It comes out of [`Recovery::take_due`], unless it has become needless by then.
    Later,
    /// It is not part of this handshake.
    Unrelated,
}

#[derive(Debug)]
pub(super) struct Sealed {
    level: Level,
    number: u64,
    elicits_ack: bool,
    closes: bool,
    /// The packet's last bytes, by which its datagram is recognised.
    pub(super) tag: [u8; TAG_LEN],
}

#[derive(Debug)]
struct Kept {
    bytes: Vec<u8>,
    /// Those of its packets that the peer must acknowledge, by level and number.
    packets: Vec<(Level, u64)>,
    /// When it first left. Until then, it waits for the amplification limit.
    sent: Option<Instant>,
}

impl Sealed {
    pub(super) fn describe(level: Level, number: u64, payload: &[u8]) -> Self {
        let elicits_ack = frames(payload).any(|frame| frame.elicits_ack());
        let closes = frames(payload).any(|frame| frame == Frame::Close);
        Self { level, number, elicits_ack, closes, tag: [0; TAG_LEN] }
    }
}

impl Recovery {
    /// `remembered` is the round trip of an earlier connection.
    pub(super) fn new(side: Side, remembered: Option<Duration>) -> Self {
        Self {
            side,
            sealed: VecDeque::new(),
            kept: Vec::new(),
            early_packets: 0,
            is_recording: true,
            unproved: side.is_server().then_some((0, CLOSE_RESERVE)),
            delayed_ack: None,
            remembered,
            measured: None,
            first_sent: None,
            progress: None,
            is_prompted: false,
            last_round: None,
            rounds: 0,
        }
    }

    pub(super) fn seal(&mut self, packet: Sealed) {
        self.early_packets += usize::from(packet.level == Level::Early);
        if packet.closes {
            self.forget(|_| true);
        }
        if self.is_recording && self.sealed.len() < MAX_KEPT {
            self.sealed.push_back(packet);
        }
    }

    /// Takes a datagram that quinn wants to send.
    pub(super) fn send(&mut self, bytes: &[u8], now: Instant) -> Departure {
        let Some(last) = self.sealed.iter().position(|packet| bytes.ends_with(&packet.tag)) else {
            return Departure::Unrelated;
        };
        let packets = Vec::from_iter(self.sealed.drain(..=last));
        let is_initial_ack =
            |it: &Sealed| it.level == Level::Initial && !it.elicits_ack && !it.closes;
        if self.side.is_client() && packets.iter().all(is_initial_ack) {
            let due = self.delayed_ack.take().map_or(now + INITIAL_ACK_DELAY, |(due, _)| due);
            self.delayed_ack = Some((due, bytes.into()));
            return Departure::Later;
        }
        self.first_sent.get_or_insert(now);
        let sent = spend(&mut self.unproved, bytes).then_some(now);
        let eliciting = packets.iter().filter(|it| it.elicits_ack);
        let packets = Vec::from_iter(eliciting.map(|it| (it.level, it.number)));
        if !packets.is_empty() && self.kept.len() < MAX_KEPT {
            self.kept.push(Kept { bytes: bytes.into(), packets, sent });
        }
        sent.map_or(Departure::Later, |_| Departure::Now)
    }

    /// Counts a datagram from the peer, whether or not it can be decrypted yet.
    pub(super) fn receive(&mut self, len: usize, now: Instant) {
        self.unproved.iter_mut().for_each(|(received, _)| *received += len);
        // A server sends nothing unasked, but a client's datagrams need not be answers.
        if let (Side::Client, None, Some(sent)) = (self.side, self.measured, self.first_sent) {
            self.measure(now - sent);
        }
    }

    /// Takes the frames of a packet that has been decrypted.
    pub(super) fn open(&mut self, level: Level, payload: &[u8], now: Instant) {
        if level == Level::Handshake {
            // Both sides now drop their Initial keys (RFC 9001, section 4.9.1).
            self.forget(|level| level == Level::Initial);
            self.prove_address();
        }
        for frame in frames(payload) {
            match frame {
                Frame::Ack(ranges) => self.acknowledge(now, |&(sent_at, number)| {
                    number_space(sent_at) == level && ranges.iter().any(|it| it.contains(&number))
                }),
                Frame::Crypto { .. } | Frame::Ping if self.side.is_server() => {
                    self.is_prompted |= level == Level::Initial
                        && self.measured.is_none()
                        && self.oldest().is_some_and(|sent| sent + MIN_SLACK <= now)
                        && self.last_round.is_none_or(|round| round + MIN_SLACK <= now);
                }
                // quinn does not acknowledge a lone 0-RTT packet in its first flight, so a reply stands in.
                Frame::Stream { .. } if self.early_packets == 1 => {
                    self.forget(|level| level == Level::Early);
                }
                // Anyone can make an Initial packet, and a server never gets this frame.
                Frame::HandshakeDone if self.side.is_client() && level == Level::Application => {
                    self.confirm();
                }
                Frame::Close => self.forget(|_| true),
                _ => {}
            }
        }
    }

    pub(super) fn prove_address(&mut self) {
        self.unproved = None;
    }

    /// Ends the handshake. Datagrams with application data that were sent before are still repeated.
    pub(super) fn confirm(&mut self) {
        self.forget(|level| matches!(level, Level::Initial | Level::Handshake));
        (self.is_recording, self.sealed) = (false, VecDeque::new());
    }

    /// Gives up the packets of some levels, because the peer can no longer read them.
    pub(super) fn forget(&mut self, is_obsolete: impl Fn(Level) -> bool) {
        self.delayed_ack.take_if(|_| is_obsolete(Level::Initial));
        self.kept.retain_mut(|kept| {
            kept.packets.retain(|&(level, _)| !is_obsolete(level));
            !kept.packets.is_empty()
        });
    }

    /// The datagrams to send now. Call it after every event, and at the [deadline](Self::deadline).
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<Vec<u8>> {
        let mut due = Vec::new();
        due.extend(self.delayed_ack.take_if(|(at, _)| *at <= now).map(|(_, bytes)| bytes));
        let is_prompted = std::mem::take(&mut self.is_prompted) && self.rounds < MAX_ROUNDS;
        if is_prompted || self.next_round().is_some_and(|at| at <= now) {
            let age = self.round_trip().unwrap_or_default();
            let overdue = self.kept.iter().filter(|it| it.sent.is_some_and(|at| at + age <= now));
            let allowed =
                overdue.take(MAX_PER_ROUND).filter(|it| spend(&mut self.unproved, &it.bytes));
            due.extend(allowed.map(|kept| kept.bytes.clone()));
            (self.last_round, self.rounds) = (Some(now), self.rounds + 1);
        }
        for kept in self.kept.iter_mut().filter(|kept| kept.sent.is_none()) {
            kept.sent = spend(&mut self.unproved, &kept.bytes).then_some(now);
            due.extend(kept.sent.map(|_| kept.bytes.clone()));
        }
        due
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.delayed_ack.iter().map(|(at, _)| *at).chain(self.next_round()).min()
    }

    /// Whether nothing will ever be due again.
    pub(super) fn is_over(&self) -> bool {
        let is_waiting = |kept: &Kept| kept.sent.is_none() || self.rounds < MAX_ROUNDS;
        !self.is_recording && !self.kept.iter().any(is_waiting)
    }

    /// How long the next connection should expect to wait for its first answer. On a narrow link that
    /// is longer than later round trips. It is capped, in case a loss has stretched it.
    pub(super) fn round_trip_to_remember(&self) -> Option<Duration> {
        self.measured.map(|(first, shortest)| first.min(2 * shortest))
    }

    fn next_round(&self) -> Option<Instant> {
        let round_trip = self.round_trip().filter(|_| self.rounds < MAX_ROUNDS)?;
        let expected = self.oldest()?.max(self.last_round.unwrap_or(self.oldest()?)) + round_trip;
        // On a narrow link, acknowledgements come spaced out, and the rest of the flight is only queued.
        let (progress, spacing) = self.progress.unwrap_or((expected, Duration::ZERO));
        let slack = (spacing * 5 / 2).clamp(round_trip * 3 / 8, round_trip).max(MIN_SLACK);
        Some(expected.max(progress) + slack)
    }

    fn oldest(&self) -> Option<Instant> {
        self.kept.iter().filter_map(|kept| kept.sent).min()
    }

    fn round_trip(&self) -> Option<Duration> {
        self.measured.map(|(_, shortest)| shortest).or(self.remembered)
    }

    fn measure(&mut self, sample: Duration) {
        let (_, shortest) = self.measured.get_or_insert((sample, sample));
        *shortest = sample.min(*shortest);
    }

    /// One packet vouches for its whole datagram.
    fn acknowledge(&mut self, now: Instant, is_covered: impl Fn(&(Level, u64)) -> bool) {
        let arrived = self.kept.extract_if(.., |kept| kept.packets.iter().any(&is_covered));
        let Some(sent) = arrived.filter_map(|kept| kept.sent).max() else { return };
        self.measure(now - sent);
        // Only a datagram that was under way at the last acknowledgement shows the link's spacing.
        let spacing = self.progress.filter(|&(last, _)| sent < last && self.rounds == 0);
        let spacing = spacing.map(|(last, before)| before.max(now - last));
        self.progress = Some((now, spacing.unwrap_or_default()));
    }
}

/// 0-RTT packets are numbered and acknowledged together with 1-RTT packets.
fn number_space(level: Level) -> Level {
    if level == Level::Early { Level::Application } else { level }
}

/// Counts a datagram as sent, unless that would pass the amplification limit.
fn spend(unproved: &mut Option<(usize, usize)>, datagram: &[u8]) -> bool {
    let Some((received, sent)) = unproved else { return true };
    let fits = *sent + datagram.len() <= AMPLIFICATION * *received;
    *sent += if fits { datagram.len() } else { 0 };
    fits
}

#[cfg(test)]
mod tests {
    use super::*;

    const PING: &[u8] = b"\x01";

    fn ack_up_to(number: u8) -> [u8; 5] {
        [2, number, 0, 0, number]
    }

    fn send(
        recovery: &mut Recovery,
        level: Level,
        number: u8,
        frames: &[u8],
        now: Instant,
    ) -> Departure {
        let tag = [number; TAG_LEN];
        recovery.seal(Sealed { tag, ..Sealed::describe(level, number.into(), frames) });
        recovery.send(&[number; 1200], now)
    }

    fn due(recovery: &mut Recovery, now: Instant) -> Vec<u8> {
        recovery.take_due(now).iter().map(|bytes| bytes[0]).collect()
    }

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |millis| start + Duration::from_millis(millis)
    }

    #[test]
    fn the_unacknowledged_end_of_a_flight_is_repeated_three_times_at_most() {
        let (at, mut client) = (clock(), Recovery::new(Side::Client, None));
        for number in 0..3 {
            send(&mut client, Level::Initial, number, PING, at(0));
        }
        assert_eq!(client.deadline(), None);
        client.open(Level::Initial, &ack_up_to(1), at(800));
        assert!(due(&mut client, at(1099)).is_empty());
        for millis in [1100, 2200, 3300] {
            assert_eq!(
                (client.deadline(), due(&mut client, at(millis))),
                (Some(at(millis)), vec![2])
            );
        }
        assert_eq!(client.deadline(), None);
    }

    #[test]
    fn a_flight_that_is_queued_on_a_narrow_link_is_not_repeated() {
        let (at, mut client) = (clock(), Recovery::new(Side::Client, None));
        for number in 0..4 {
            send(&mut client, Level::Initial, number, PING, at(0));
        }
        // The last acknowledgement comes in a full datagram, which takes 307 ms longer.
        for (number, millis) in [(0, 920), (1, 1227), (2, 1534), (3, 2148)] {
            assert!(due(&mut client, at(millis)).is_empty());
            client.open(Level::Initial, &ack_up_to(number), at(millis));
        }
        assert_eq!(client.deadline(), None);
    }

    #[test]
    fn a_server_keeps_to_three_times_what_it_got_until_the_address_is_proved() {
        let (at, mut server) = (clock(), Recovery::new(Side::Server, None));
        server.receive(1200, at(0));
        // Not even a claim that the handshake is done lifts the limit.
        for level in [Level::Initial, Level::Early] {
            server.open(level, b"\x1e", at(0));
        }
        let departures =
            [0, 1, 2, 3].map(|n| send(&mut server, Level::Application, n, PING, at(0)));
        assert_eq!(
            departures,
            [Departure::Now, Departure::Now, Departure::Later, Departure::Later]
        );
        server.receive(100, at(500));
        server.open(Level::Initial, PING, at(500));
        assert_eq!(due(&mut server, at(500)), [0]);
        server.open(Level::Handshake, PING, at(600));
        assert_eq!(due(&mut server, at(600)), [2, 3]);
    }

    #[test]
    fn an_initial_acknowledgement_leaves_only_if_the_server_s_flight_stays_incomplete() {
        for is_complete in [false, true] {
            let (at, mut client) = (clock(), Recovery::new(Side::Client, None));
            assert_eq!(
                send(&mut client, Level::Initial, 7, &ack_up_to(0), at(0)),
                Departure::Later
            );
            if is_complete {
                client.open(Level::Handshake, PING, at(9));
            }
            assert_eq!(due(&mut client, at(10)).is_empty(), is_complete);
        }
    }
}
