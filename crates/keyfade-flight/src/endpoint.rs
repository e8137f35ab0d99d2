//! How a client reaches and recognises a server.

/// The ALPN protocol that asks for a key refresh in place of the service.
pub const REFRESH_ALPN: &str = "keyfade-key/1";
/// One TLS record.
pub const MAX_EARLY_DATA: u32 = 16_384;
const MAX_PINS: usize = 8;

/// SHA-256 of a certificate key's DER-encoded SubjectPublicKeyInfo.
pub type Pin = [u8; 32];

/// The parts of a server's key that can change while its KEM key stays.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub alpn: Option<String>,
    pub server_name: Option<String>,
    /// Empty when a certificate authority vouches for the server.
    pub pins: Vec<Pin>,
    /// The transport parameters that a first flight over QUIC may rely on, as QUIC encodes them.
    pub quic_parameters: Option<Vec<u8>>,
    /// The server takes a [proof](crate::proof) off the front of early data. Any other server would
    /// pass it to its service.
    pub reads_proofs: bool,
}

/// Names to match, such as those that early data may be sent to. Letter case makes no difference.
#[derive(Clone, Debug, Default)]
pub struct Names(Vec<String>);

impl Endpoint {
    /// Checks a server's settings, and says what is wrong with them.
    pub fn check_settings(&self) -> Result<(), String> {
        if self.alpn.as_deref() == Some(REFRESH_ALPN) {
            return Err(format!("the ALPN protocol {REFRESH_ALPN} is keyfade's own"));
        }
        self.check().map_err(|field| {
            format!("the {field} must be 1 to 255 ASCII characters, without spaces")
        })
    }

    /// A server that publishes a name takes early data for it, and for its certificate's names. One
    /// that publishes none takes early data for any name.
    pub fn names(&self, in_certificate: Vec<String>) -> Names {
        let names = self.server_name.clone().map(|name| [in_certificate, vec![name]].concat());
        Names(names.unwrap_or_default())
    }

    /// Names the field that is not allowed, if any.
    pub fn check(&self) -> Result<(), &'static str> {
        let fits = |text: &Option<String>, allowed: fn(u8) -> bool| {
            text.as_ref()
                .is_none_or(|text| (1..=255).contains(&text.len()) && text.bytes().all(allowed))
        };
        if !fits(&self.alpn, |c| c.is_ascii_graphic()) {
            Err("ALPN protocol")
        } else if !fits(&self.server_name, |c| c.is_ascii_alphanumeric() || b"-._:".contains(&c)) {
            Err("server name")
        } else if self.pins.len() > MAX_PINS {
            Err("number of pins")
        } else {
            Ok(())
        }
    }
}

impl Names {
    pub fn new(names: Vec<String>) -> Self {
        Self(names)
    }

    /// Whether `wanted` is one of them, or there are none. A leading `*` stands for one label.
    pub fn cover(&self, wanted: &str) -> bool {
        let covers = |name: &String| match (name.strip_prefix("*."), wanted.split_once('.')) {
            (Some(parent), Some((label, wanted_parent))) => {
                !label.is_empty() && parent.eq_ignore_ascii_case(wanted_parent)
            }
            _ => name.eq_ignore_ascii_case(wanted),
        };
        self.0.is_empty() || self.0.iter().any(covers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_one_label() {
        let wanted = ["API.example.test", "example.test", "a.b.example.test"];
        for name in ["*.example.test", "api.example.test"] {
            let names = Names(vec![name.into()]);
            assert_eq!(wanted.map(|wanted| names.cover(wanted)), [true, false, false]);
        }
    }
}
