//! Which of a server's services a ClientHello is for, by its server name and ALPN protocols.

use crate::endpoint::{Names, REFRESH_ALPN};
use crate::offer::Greeting;

/// The hellos that one route takes.
#[derive(Clone, Copy, Debug)]
pub struct Pattern<'a> {
    /// Any name will do if there are none. A leading `*` stands for one label.
    pub server_names: &'a [String],
    pub alpn: Option<&'a str>,
}

/// The position of the route that fits best: by an exact name, a wildcard or any name, and then by the
/// protocol that the client prefers.
///
/// If two fit equally well, there is none, since data must never go to a service by guess.
pub fn choose(routes: &[Pattern<'_>], greeting: &Greeting) -> Option<usize> {
    let name = String::from_utf8_lossy(&greeting.server_name);
    choose_for(routes, &name, &Vec::from_iter(greeting.protocols()))
}

fn choose_for(routes: &[Pattern<'_>], name: &str, offered: &[&[u8]]) -> Option<usize> {
    // A refresh that names no other protocol could be for any of them.
    let is_vague = offered == [REFRESH_ALPN.as_bytes()];
    let protocol_rank = |route: &Pattern<'_>| match route.alpn {
        _ if is_vague => Some(0),
        None => Some(offered.len()),
        Some(_) if offered.is_empty() => Some(1),
        Some(alpn) => offered.iter().position(|&it| it == alpn.as_bytes()),
    };
    let rank = |route| route_name_rank(route, name).zip(protocol_rank(route));
    let mut fitting =
        Vec::from_iter(routes.iter().zip(0..).filter_map(|(it, at)| Some((rank(it)?, at))));
    fitting.sort_unstable();
    match fitting[..] {
        [(best, _), (second, _), ..] if best == second => None,
        _ => fitting.first().map(|&(_, position)| position),
    }
}

fn route_name_rank(route: &Pattern<'_>, name: &str) -> Option<u8> {
    if route.server_names.is_empty() {
        Some(2)
    } else if route.server_names.iter().any(|it| it.eq_ignore_ascii_case(name)) {
        Some(0)
    } else {
        Names::new(route.server_names.into()).cover(name).then_some(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_name_wins_and_then_the_preferred_protocol_and_a_tie_is_refused() {
        let [api, wild] = ["api.test", "*.test"].map(|name| vec![name.to_string()]);
        let routes = [
            (&api[..], Some("h2")),
            (&api, Some("http/1.1")),
            (&wild, None),
            (&wild, Some("mqtt")),
            (&[], Some("amqp")),
        ]
        .map(|(server_names, alpn)| Pattern { server_names, alpn });
        for (name, offered, expected) in [
            ("API.test", &["http/1.1", "h2"][..], Some(1)),
            ("api.test", &["mqtt"], Some(3)),
            ("api.test", &[], None),
            ("a.test", &[], Some(2)),
            ("a.test", &["h2", "mqtt"], Some(3)),
            ("a.test", &["keyfade/1"], Some(2)),
            ("a.test", &[REFRESH_ALPN, "mqtt"], Some(3)),
            ("a.test", &[REFRESH_ALPN], None),
            ("", &[REFRESH_ALPN], Some(4)),
            ("", &[], Some(4)),
            ("a.b.test", &["h2"], None),
        ] {
            let offered = Vec::from_iter(offered.iter().map(|it| it.as_bytes()));
            assert_eq!(choose_for(&routes, name, &offered), expected, "{name} {offered:?}");
        }
    }
}
