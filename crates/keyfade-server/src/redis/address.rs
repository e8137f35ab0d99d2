//! Where a Redis is, and how to log in. No message here may repeat a URL, which can hold a password.

use std::fmt;

use redis::io::tcp::TcpSettings;
use redis::{ConnectionAddr, ConnectionInfo, IntoConnectionInfo};

pub(super) type NodeAddress = (String, u16);

/// One node, or some nodes of one Redis Cluster.
#[derive(Clone)]
pub struct Address {
    /// The first URL's login and TLS serve for every node.
    login: ConnectionInfo,
    pub(super) seeds: Vec<NodeAddress>,
}

impl Address {
    /// Reads URLs that are separated by commas.
    pub fn parse(urls: &str) -> Result<Self, &'static str> {
        const FORM: &str = "write the store as memory, file, or redis://[USER:PASSWORD@]HOST:PORT \
                            (rediss:// for TLS), with a password's punctuation percent-encoded";
        let nodes = urls.split(',').map(|url| url.trim().into_connection_info().map_err(|_| FORM));
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        let is_tls = |node: &ConnectionInfo| matches!(node.addr(), ConnectionAddr::TcpTls { .. });
        if nodes.iter().any(|node| is_tls(node) != is_tls(&nodes[0])) {
            return Err("the store's URLs must all use TLS, or none of them");
        }
        let location = |node: &ConnectionInfo| match node.addr() {
            ConnectionAddr::TcpTls { insecure: true, .. } => {
                Err("the store's certificate is always checked; name its CA in SSL_CERT_FILE")
            }
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Ok((host.clone(), *port))
            }
            _ => Err(FORM),
        };
        let seeds = nodes.iter().map(location).collect::<Result<_, _>>()?;
        let login = nodes[0].clone().set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { login, seeds })
    }

    pub fn with_password(self, password: &str) -> Self {
        let settings = self.login.redis_settings().clone().set_password(password);
        Self { login: self.login.set_redis_settings(settings), ..self }
    }

    pub(super) fn of(&self, (host, port): NodeAddress) -> ConnectionInfo {
        self.login.clone().set_addr(match self.login.addr() {
            ConnectionAddr::Tcp(..) => ConnectionAddr::Tcp(host, port),
            _ => ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None },
        })
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Address").field("seeds", &self.seeds).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_login_serves_every_node_and_is_never_shown() {
        let address = Address::parse("rediss://me:s%2Ccret@a:1, rediss://[::1]").unwrap();
        assert_eq!(address.seeds, [("a".into(), 1), ("::1".into(), 6379)]);
        let other = address.of(("c".into(), 3));
        assert_eq!(other.redis_settings().password(), Some("s,cret"));
        assert!(matches!(other.addr(), ConnectionAddr::TcpTls { port: 3, .. }));
        assert!(!format!("{address:?}").contains("cret"));
    }

    #[test]
    fn a_doubtful_url_is_refused() {
        for urls in
            ["", "a:1", "http://a", "unix:///a", "rediss://a#insecure", "rediss://a,redis://b"]
        {
            assert!(Address::parse(urls).is_err(), "{urls}");
        }
    }
}
