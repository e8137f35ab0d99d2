//! What a client remembers about the way to its server, and the order in which it tries routes.
//!
//! None of this is trusted. If it is wrong or lost, a connection is only slower.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader, put_sized};
use keyfade_core::time::{DAY, WallTime, millis};

use crate::refresh::read_time;

/// How long a TCP connection gets before the next address is tried too (RFC 8305, section 5).
pub const CONNECTION_DELAY: Duration = Duration::from_millis(250);
/// The longest cached form.
pub const MAX_LEN: usize = 2048;

/// How long a flight gets before it is also offered on the next route, if no round trip is known.
const FLIGHT_DELAY: Duration = Duration::from_millis(1500);
/// After QUIC has failed where TCP worked, it is left untried for this long.
const QUIC_PAUSE: Duration = DAY;
const MAX_ROUND_TRIP: Duration = Duration::from_secs(10);
/// Each token works once, so these serve a few connections at a time.
const MAX_TOKENS: usize = 4;
const MAX_TOKEN_LEN: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    Quic,
}

/// Which transports a connection may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transports {
    Only(Transport),
    QuicOrTcp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub transport: Transport,
    pub address: SocketAddr,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KnownPath {
    /// The address that last worked, if there was a choice.
    address: Option<IpAddr>,
    quic_failed_at: Option<WallTime>,
    round_trip: Option<Duration>,
    /// QUIC's address tokens with the address that each came from, oldest first.
    tokens: Vec<(IpAddr, Vec<u8>)>,
}

impl KnownPath {
    /// `addresses` are the server's, in the resolver's order.
    pub fn routes(
        &self,
        transports: Transports,
        addresses: Vec<SocketAddr>,
        now: WallTime,
    ) -> Vec<Route> {
        let is_paused = self.quic_failed_at.is_some_and(|at| (at..at + QUIC_PAUSE).contains(&now));
        let transports = match transports {
            Transports::Only(transport) => vec![transport],
            Transports::QuicOrTcp if is_paused => vec![Transport::Tcp],
            Transports::QuicOrTcp => vec![Transport::Quic, Transport::Tcp],
        };
        let routes =
            |address| transports.iter().map(move |&transport| Route { transport, address });
        race_order(addresses, self.address).into_iter().flat_map(routes).collect()
    }

    /// Learns that `winner` was the first of `routes` to reach the server.
    pub fn succeed(&mut self, winner: Route, routes: &[Route], now: WallTime) {
        let had_choice = routes.iter().any(|route| route.address != winner.address);
        self.address = had_choice.then_some(winner.address.ip().to_canonical());
        if winner.transport == Transport::Quic {
            self.quic_failed_at = None;
        } else if routes.iter().any(|route| route.transport == Transport::Quic) {
            self.quic_failed_at = Some(now);
        }
    }

    /// Learns that no route worked, so that the next connection tries them all afresh.
    pub fn fail(&mut self) {
        (self.address, self.quic_failed_at) = (None, None);
    }

    /// How long a flight gets before it is also offered on the next route. One lost datagram costs under
    /// three round trips, and should not start another.
    pub fn flight_delay(&self) -> Duration {
        self.round_trip.map_or(FLIGHT_DELAY, |round_trip| (3 * round_trip).max(CONNECTION_DELAY))
    }

    /// How long the last QUIC handshake waited for its first answer.
    pub fn round_trip(&self) -> Option<Duration> {
        self.round_trip
    }

    pub fn learn_round_trip(&mut self, round_trip: Duration) {
        let whole_millis = Duration::from_millis(millis(round_trip).max(1));
        self.round_trip = Some(whole_millis.min(MAX_ROUND_TRIP));
    }

    pub fn add_token(&mut self, server: SocketAddr, token: &[u8]) {
        if token.len() <= MAX_TOKEN_LEN {
            self.tokens.push((server.ip().to_canonical(), token.into()));
            self.tokens.drain(..self.tokens.len().saturating_sub(MAX_TOKENS));
        }
    }

    /// Gives each token out once, since an observer could link two connections that show the same.
    pub fn take_token(&mut self, server: SocketAddr) -> Option<Vec<u8>> {
        let newest =
            self.tokens.iter().rposition(|(from, _)| *from == server.ip().to_canonical())?;
        Some(self.tokens.remove(newest).1)
    }

    /// Zeros stand for whatever is unknown.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Kind::PathCache.header().to_vec();
        bytes.extend(self.address.map(octets).unwrap_or_default());
        bytes.extend(self.quic_failed_at.unwrap_or_default().as_millis().to_be_bytes());
        bytes.extend((self.round_trip.map_or(0, millis) as u16).to_be_bytes());
        for (server, token) in &self.tokens {
            bytes.extend(octets(*server));
            put_sized(&mut bytes, token);
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::open(Kind::PathCache, bytes)?;
        let address = |octets: &[u8; 16]| Ipv6Addr::from(*octets).to_canonical();
        let mut path = Self {
            address: Some(address(reader.array()?)).filter(|it| !it.is_unspecified()),
            quic_failed_at: Some(read_time(&mut reader)?).filter(|&at| at != WallTime::default()),
            ..Self::default()
        };
        if let round_trip @ 1.. = reader.u16()? {
            path.learn_round_trip(Duration::from_millis(round_trip.into()));
        }
        while !reader.is_finished() {
            path.add_token((address(reader.array()?), 0).into(), reader.sized()?);
        }
        Ok(path)
    }
}

/// Puts `preferred` first, and then lets IPv4 and IPv6 take turns (RFC 8305, section 4).
pub fn race_order(mut addresses: Vec<SocketAddr>, preferred: Option<IpAddr>) -> Vec<SocketAddr> {
    addresses.sort_by_key(|address| Some(address.ip().to_canonical()) != preferred);
    let mut ordered: Vec<SocketAddr> = Vec::new();
    while let Some(&first) = addresses.first() {
        let other_family =
            |last: &SocketAddr| addresses.iter().find(|it| it.is_ipv4() != last.is_ipv4());
        let next = ordered.last().and_then(other_family).copied().unwrap_or(first);
        addresses.retain(|&address| address != next);
        ordered.push(next);
    }
    ordered
}

fn octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: WallTime = WallTime::from_millis(1_800_000_000_000);

    fn addresses(text: &str) -> Vec<SocketAddr> {
        text.split(' ').map(|address| SocketAddr::new(address.parse().unwrap(), 1)).collect()
    }

    #[test]
    fn families_take_turns_after_the_address_that_last_worked() {
        let (resolved, mut path) =
            (addresses("::1 ::2 ::1 ::3 10.0.0.1 10.0.0.2"), KnownPath::default());
        let routes =
            |path: &KnownPath| path.routes(Transports::Only(Transport::Tcp), resolved.clone(), NOW);
        let order = |path: &KnownPath| Vec::from_iter(routes(path).iter().map(|it| it.address));
        assert_eq!(order(&path), addresses("::1 10.0.0.1 ::2 10.0.0.2 ::3"));
        path.succeed(routes(&path)[3], &routes(&path), NOW);
        assert_eq!(order(&path), addresses("10.0.0.2 ::1 10.0.0.1 ::2 ::3"));
    }

    #[test]
    fn quic_is_tried_again_a_day_after_it_failed_or_once_tcp_fails() {
        let mut path = KnownPath::default();
        let routes =
            |path: &KnownPath, now| path.routes(Transports::QuicOrTcp, addresses("::1"), now);
        let both = routes(&path, NOW);
        path.succeed(both[1], &both, NOW);
        path.succeed(both[1], &both[1..], NOW + DAY / 2);
        assert_eq!(routes(&path, NOW + DAY / 2), both[1..]);
        assert_eq!([NOW + DAY, NOW - DAY].map(|now| routes(&path, now).len()), [2, 2]);
        path.fail();
        assert_eq!(routes(&path, NOW), both);
    }

    #[test]
    fn the_cached_form_is_frozen() {
        let (server, mut path) = (addresses("10.0.0.1")[0], KnownPath::default());
        let routes = path.routes(Transports::QuicOrTcp, addresses("10.0.0.1 ::1"), NOW);
        path.succeed(routes[1], &routes, WallTime::from_millis(7));
        path.learn_round_trip(Duration::from_micros(600_400));
        path.add_token(server, b"t");
        let mapped = b"\0\0\0\0\0\0\0\0\0\0\xff\xff\x0a\0\0\x01";
        let frozen =
            [&b"kf\x2e\x01\x01"[..], mapped, b"\0\0\0\0\0\0\0\x07\x02\x58", mapped, b"\0\0\0\x01t"]
                .concat();
        assert_eq!((path.to_bytes(), KnownPath::from_bytes(&frozen)), (frozen, Ok(path.clone())));
        assert_eq!(path.take_token(addresses("::1")[0]), None);
        assert_eq!([(); 2].map(|()| path.take_token(server)), [Some(b"t".into()), None]);
    }
}
