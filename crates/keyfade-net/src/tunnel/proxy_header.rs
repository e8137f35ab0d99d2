//! The header of HAProxy's PROXY protocol, in which a balancer or a terminator says who the client is.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use keyfade_core::encoding::Reader;
use tokio::io::{AsyncRead, AsyncReadExt};

const SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const VERSION_1: &[u8] = b"PROXY ";
const MAX_VERSION_1_LEN: usize = 107;
const VERSION_2_LOCAL: u8 = 0x20;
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

/// The client's and the server's address, or nothing for a connection of the balancer's own.
pub(super) type Addresses = Option<[SocketAddr; 2]>;

/// Reads a header of either version. Also returns the bytes that came after it.
pub(super) async fn read(input: &mut (impl AsyncRead + Unpin)) -> io::Result<(Addresses, Vec<u8>)> {
    let mut bytes = Vec::with_capacity(MAX_VERSION_1_LEN);
    loop {
        if let Some(len) = header_len(&bytes).filter(|&len| len <= bytes.len()) {
            let invalid = || {
                io::Error::new(
                    io::ErrorKind::InvalidData,
                    "the balancer sent no valid PROXY header",
                )
            };
            let rest = bytes.split_off(len);
            return Ok((parse(&bytes).ok_or_else(invalid)?, rest));
        } else if input.read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

/// `None` if more bytes are needed to tell. It is zero if they are no header.
fn header_len(bytes: &[u8]) -> Option<usize> {
    let agrees = |start: &[u8]| bytes.iter().zip(start).all(|(one, other)| one == other);
    if agrees(SIGNATURE) {
        Some(16 + usize::from(Reader::new(bytes.get(14..)?).u16().ok()?))
    } else if agrees(VERSION_1) {
        let end = bytes.iter().take(MAX_VERSION_1_LEN).position(|&byte| byte == b'\n');
        end.map(|end| end + 1).or((bytes.len() >= MAX_VERSION_1_LEN).then_some(0))
    } else {
        Some(0)
    }
}

fn parse(header: &[u8]) -> Option<Addresses> {
    if let Some(line) = header.strip_prefix(VERSION_1) {
        let address =
            |ip: &str, port: &str| Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?));
        return match *Vec::from_iter(str::from_utf8(line).ok()?.strip_suffix("\r\n")?.split(' ')) {
            ["UNKNOWN", ..] => Some(None),
            ["TCP4" | "TCP6", from, to, from_port, to_port] => {
                Some(Some([address(from, from_port)?, address(to, to_port)?]))
            }
            _ => None,
        };
    }
    let body = &mut Reader::new(header.strip_prefix(SIGNATURE)?);
    let [command, family, _, _] = *body.array().ok()?;
    let mut ip = || match family {
        TCP_OVER_IPV4 => body.array::<4>().ok().map(|&it| IpAddr::from(it)),
        _ => body.array::<16>().ok().map(|&it| IpAddr::from(it)),
    };
    let ips = match (command, family) {
        (VERSION_2_PROXY, TCP_OVER_IPV4 | TCP_OVER_IPV6) => [ip()?, ip()?],
        (VERSION_2_PROXY | VERSION_2_LOCAL, _) => return Some(None),
        _ => return None,
    };
    Some(Some([(ips[0], body.u16().ok()?).into(), (ips[1], body.u16().ok()?).into()]))
}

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

    #[tokio::test]
    async fn both_versions_are_read_in_any_pieces_and_anything_else_is_refused() {
        for [from, to] in [["192.0.2.1:5", "192.0.2.2:443"], ["[2001:db8::1]:5", "[::1]:443"]] {
            let [from, to] = [from, to].map(|it| it.parse().unwrap());
            for header in [version_1(from, to), version_2(from, to, Some("pump"))] {
                for cut in 0..header.len() {
                    let rest = [&header[cut..], b"hello"].concat();
                    let mut input = header[..cut].chain(&rest[..]);
                    let (addresses, mut after) = read(&mut input).await.unwrap();
                    input.read_to_end(&mut after).await.unwrap();
                    assert_eq!((addresses, &after[..]), (Some([from, to]), &b"hello"[..]));
                    assert!(read(&mut &header[..cut]).await.is_err());
                }
            }
        }
        let version_2 = |rest: &[u8]| [SIGNATURE, rest].concat();
        for own in [b"PROXY UNKNOWN\r\n".into(), version_2(b"\x20\0\0\0")] {
            assert_eq!(read(&mut &own[..]).await.unwrap().0, None);
        }
        let endless = [VERSION_1, &[b' '; 200]].concat();
        let (short, later) = (version_2(b"\x21\x11\0\x01\0"), version_2(b"\x31\0\0\0"));
        for bad in [&b"\x16\x03\x01"[..], b"PROXY TCP4 a b 1 2\r\n", &endless, &short, &later] {
            assert_eq!(read(&mut &*bad).await.unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }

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
