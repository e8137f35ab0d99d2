//! Network hosts: their addresses, and a limit on connections that a few hosts cannot exhaust.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex};

use crate::lock;

/// Half of the permits go to anyone, since many clients may share an address. Of the rest, a host
/// gets none once it holds a 64th of all, or two if that is more. So no one host can fill them.
#[derive(Debug)]
pub struct ConnectionLimit {
    capacity: usize,
    taken: Arc<Mutex<Taken>>,
}

/// Given back on drop.
#[derive(Debug)]
pub struct Permit {
    host: Option<IpAddr>,
    taken: Arc<Mutex<Taken>>,
}

#[derive(Debug, Default)]
struct Taken {
    total: usize,
    by_host: HashMap<Option<IpAddr>, usize>,
}

impl ConnectionLimit {
    /// All `capacity` permits start free.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, taken: Arc::default() }
    }

    /// Name `peer` only once it is proved, or a forger could use up another host's share.
    pub fn take(&self, peer: Option<IpAddr>) -> Option<Permit> {
        let (host, taken) = (peer.map(host_address), &mut *lock(&self.taken));
        (taken.total < self.limit_for(host, taken)).then(|| self.give(host, taken))
    }

    /// For a balancer, which has no share since it stands for many hosts.
    pub fn take_for_many(&self, balancer: IpAddr) -> Option<Permit> {
        let taken = &mut *lock(&self.taken);
        (taken.total < self.capacity).then(|| self.give(Some(host_address(balancer)), taken))
    }

    /// Charges a permit to `peer` instead, unless that host has its share.
    pub fn transfer(&self, permit: Permit, peer: IpAddr) -> Option<Permit> {
        let host = Some(host_address(peer));
        let new = {
            let taken = &mut *lock(&self.taken);
            let is_same = permit.host == host;
            (is_same || taken.total <= self.limit_for(host, taken)).then(|| self.give(host, taken))
        };
        drop(permit);
        new
    }

    /// How many may be taken in all before `host` is refused.
    fn limit_for(&self, host: Option<IpAddr>, taken: &Taken) -> usize {
        let held = taken.by_host.get(&host).copied().unwrap_or(0);
        if held < (self.capacity / 64).max(2) { self.capacity } else { self.capacity / 2 }
    }

    fn give(&self, host: Option<IpAddr>, taken: &mut Taken) -> Permit {
        taken.total += 1;
        *taken.by_host.entry(host).or_default() += 1;
        Permit { host, taken: self.taken.clone() }
    }

    pub fn taken(&self) -> usize {
        lock(&self.taken).total
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let taken = &mut *lock(&self.taken);
        taken.total -= 1;
        if let Some(held @ 2..) = taken.by_host.remove(&self.host) {
            taken.by_host.insert(self.host, held - 1);
        }
    }
}

/// The host in `host:port` or `[address]:port`, or else what is wrong with it.
pub fn host_of(address: &str) -> Result<&str, String> {
    let parts = address.rsplit_once(':').filter(|(host, port)| {
        !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
    });
    let host = parts.map(|(host, _)| host.trim_matches(['[', ']']));
    host.ok_or_else(|| {
        format!("{address:?} is not an address; write HOST:PORT, as in 127.0.0.1:8443")
    })
}

/// The path in `unix:PATH`. A host that is named `unix` keeps its `unix:PORT`.
pub fn unix_path(address: &str) -> Option<&str> {
    address.strip_prefix("unix:").filter(|path| !path.is_empty() && path.parse::<u16>().is_err())
}

/// A host name or IP address as TLS and certificates have it: with no final dot, and no IPv6 zone.
pub fn server_name(host: &str) -> Result<&str, String> {
    let address = host.split('%').next().filter(|address| address.parse::<IpAddr>().is_ok());
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        let is_allowed = |c: u8| c.is_ascii_alphanumeric() || b"-_".contains(&c);
        (1..=63).contains(&label.len()) && label.bytes().all(is_allowed)
    };
    address.or((name.len() <= 253 && name.split('.').all(is_label)).then_some(name)).ok_or_else(
        || {
            let advice =
                if host.is_ascii() { "" } else { "; write an international name in its xn-- form" };
            format!("{host:?} is not a host name or an IP address{advice}")
        },
    )
}

/// One address for all that a host can choose from. With IPv6 that is a whole /64.
pub fn host_address(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grab(permits: &ConnectionLimit, network: u16) -> Vec<Permit> {
        let address = |last| IpAddr::from([0x2001, 0xdb8, 0, network, 0, 0, 0, last]);
        (0..1000).filter_map(|last| permits.take(Some(address(last)))).collect()
    }

    #[test]
    fn one_host_gets_half_and_it_takes_32_more_to_fill_the_rest() {
        let permits = ConnectionLimit::new(512);
        let mut held: Vec<_> = (0..34).map(|network| grab(&permits, network)).collect();
        let counts: Vec<_> = held.iter().map(Vec::len).collect();
        assert_eq!(counts, [&[256][..], &[8; 32], &[0]].concat());

        held[1].truncate(5);
        assert_eq!([0, 1].map(|network| grab(&permits, network).len()), [0, 3]);
        drop(held);
        assert_eq!((permits.taken(), lock(&permits.taken).by_host.len()), (0, 0));
    }

    #[test]
    fn a_balancer_has_no_share_but_each_host_behind_it_does() {
        let (permits, host) = (ConnectionLimit::new(16), |last| IpAddr::from([192, 0, 2, last]));
        let through = |last| permits.transfer(permits.take_for_many(host(0))?, host(last));
        let held = [1, 2].map(|last| Vec::from_iter((0..20).filter_map(|_| through(last))));
        assert_eq!(held.each_ref().map(Vec::len), [8, 2]);
        assert_eq!(Vec::from_iter((0..20).filter_map(|_| permits.take_for_many(host(0)))).len(), 6);
    }

    #[test]
    fn ipv4_hosts_stay_apart_on_a_dual_stack_socket() {
        let host = |text: &str| host_address(text.parse().unwrap());
        assert_eq!(host("::ffff:192.0.2.1"), host("192.0.2.1"));
        assert_ne!(host("::ffff:192.0.2.1"), host("::ffff:192.0.2.2"));
    }
}
