//! The header of HAProxy's PROXY protocol, which tells the upstream who the client is.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const VERSION_2_PROXY: u8 = 0x21;
const TCP_OVER_IPV4: u8 = 0x11;
const TCP_OVER_IPV6: u8 = 0x21;
const TYPE_SSL: u8 = 0x20;
const SUBTYPE_SSL_VERSION: u8 = 0x21;
const SUBTYPE_SSL_CN: u8 = 0x22;
const CLIENT_SSL: u8 = 0x01;
/// The client gave a certificate on this connection, and in this session.
const CLIENT_CERTIFICATE: u8 = 0x06;

/// Stands for an address that the client has not proved. The protocol's own ways to give no address
/// would make the upstream see the terminator's, which is often loopback.
pub(super) const UNPROVED: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

pub(super) fn version_1(client: SocketAddr, server: SocketAddr) -> Vec<u8> {
    let (from, to) = of_one_family(client, server);
    let family = if from.is_ipv4() { "TCP4" } else { "TCP6" };
    format!("PROXY {family} {from} {to} {} {}\r\n", client.port(), server.port()).into()
}

/// `name` is from the client's verified certificate.
pub(super) fn version_2(client: SocketAddr, server: SocketAddr, name: Option<&str>) -> Vec<u8> {
    let field =
        |kind, value: &[u8]| [&[kind][..], &(value.len() as u16).to_be_bytes(), value].concat();
    let octets = |address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let flags = CLIENT_SSL | name.map_or(0, |_| CLIENT_CERTIFICATE);
    // The result of verification is zero only for a certificate that passed.
    let mut ssl = [&[flags][..], &u32::from(name.is_none()).to_be_bytes()].concat();
    ssl.extend(field(SUBTYPE_SSL_VERSION, b"TLSv1.3"));
    ssl.extend(name.map(|name| field(SUBTYPE_SSL_CN, name.as_bytes())).unwrap_or_default());

    let (from, to) = of_one_family(client, server);
    let ports = [client.port(), server.port()].map(u16::to_be_bytes).concat();
    let body = [octets(from), octets(to), ports, field(TYPE_SSL, &ssl)].concat();
    let family = if from.is_ipv4() { TCP_OVER_IPV4 } else { TCP_OVER_IPV6 };
    [SIGNATURE, &[VERSION_2_PROXY], &field(family, &body)].concat()
}

fn of_one_family(client: SocketAddr, server: SocketAddr) -> (IpAddr, IpAddr) {
    match (client.ip().to_canonical(), server.ip().to_canonical()) {
        (from @ IpAddr::V4(_), IpAddr::V6(_)) => (from, Ipv4Addr::UNSPECIFIED.into()),
        (from @ IpAddr::V6(_), IpAddr::V4(_)) => (from, Ipv6Addr::UNSPECIFIED.into()),
        both => both,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_names_the_real_family() {
        let header = |from: &str, to: &str| version_1(from.parse().unwrap(), to.parse().unwrap());
        assert_eq!(header("[::1]:5", "[::1]:443"), b"PROXY TCP6 ::1 ::1 5 443\r\n");
        assert_eq!(
            header("[::ffff:127.0.0.2]:5", "[::ffff:127.0.0.1]:443"),
            b"PROXY TCP4 127.0.0.2 127.0.0.1 5 443\r\n"
        );
    }

    #[test]
    fn version_2_claims_a_verified_certificate_only_with_a_name() {
        let server = "[::1]:443".parse().unwrap();
        assert_eq!(
            version_2(UNPROVED, server, Some("pump"))[12..],
            *b"\x21\x11\0\x25\0\0\0\0\0\0\0\0\0\0\x01\xbb\
               \x20\0\x16\x07\0\0\0\0\x21\0\x07TLSv1.3\x22\0\x04pump"
        );
        let anonymous = version_2("[::2]:5".parse().unwrap(), server, None);
        assert_eq!(anonymous[12..16], *b"\x21\x21\0\x36");
        assert_eq!(anonymous[52..], *b"\x20\0\x0f\x01\0\0\0\x01\x21\0\x07TLSv1.3");
    }
}
