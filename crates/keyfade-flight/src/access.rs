//! Which clients a server lets in. Every path to the service ends in [`Policy::admit`].

use crate::endpoint::Names;
use crate::options::Options;
use crate::receipt::Notice;
use crate::refusal::Refusal;

const MAX_NAME_LEN: usize = 255;

/// A server's rules for its clients.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The names that early data may be sent to.
    pub server_names: Names,
    /// If set, every client needs a certificate for one of these names. An empty list allows any name.
    pub client_names: Option<Names>,
}

/// The names in a client's certificate, after its chain and the client's signature were verified.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    pub common_names: Vec<String>,
    pub dns_names: Vec<String>,
}

impl Policy {
    pub fn requires_certificate(&self) -> bool {
        self.client_names.is_some()
    }

    /// Whether the server's stream starts with a receipt, and when that comes. With `has_upstream`, the
    /// server may yet fail to reach its service.
    pub fn notice(&self, options: Option<Options>, has_upstream: bool) -> Option<Notice> {
        let options = options?;
        match options.has_proof || self.requires_certificate() {
            true => Some(Notice::Prompt),
            false => (has_upstream && options.reads_late_receipt).then_some(Notice::Late),
        }
    }

    /// Whether TLS itself must ask for the certificate, because the client knows nothing of proofs.
    pub fn asks_in_handshake(&self, options: Option<Options>) -> bool {
        self.requires_certificate() && options.is_none()
    }

    /// Decides on a client, and returns its name if certificates are required.
    ///
    /// `verify` checks the certificate in the client's proof or handshake. A PSK handshake has none, so a
    /// client that makes one without a proof is refused here, whatever the TLS library has let through.
    pub fn admit(
        &self,
        verify: impl FnOnce() -> Result<Subject, Refusal>,
    ) -> Result<Option<String>, Refusal> {
        let Some(allowed) = &self.client_names else { return Ok(None) };
        let name = verify()?.name()?;
        if allowed.cover(&name) { Ok(Some(name)) } else { Err(Refusal::NotAllowed) }
    }
}

impl Subject {
    /// A client has one name, so that the name that was allowed is the one that the service sees.
    fn name(self) -> Result<String, Refusal> {
        let is_ambiguous = self.common_names.len() > 1;
        let name = self.common_names.into_iter().chain(self.dns_names).next();
        name.filter(|name| !is_ambiguous && is_usable_name(name)).ok_or(Refusal::BadName)
    }
}

/// Whether a name stays one piece of text in a header or a log line.
pub fn is_usable_name(name: &str) -> bool {
    let breaks_text = |it: char| it.is_control() || matches!(it, '\u{2028}' | '\u{2029}');
    (1..=MAX_NAME_LEN).contains(&name.len()) && name.trim() == name && !name.contains(breaks_text)
}

/// The refusal for one of OpenSSL's `X509_V_ERR` codes.
pub fn refusal_for(verify_error: i32) -> Refusal {
    match verify_error {
        9 | 10 => Refusal::Expired,
        23 => Refusal::Revoked,
        3 | 8 | 11 | 12 => Refusal::NoRevocationList,
        26 => Refusal::WrongPurpose,
        66..=68 => Refusal::WeakKey,
        _ => Refusal::Untrusted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(allowed: &[&str], common: &[&str], dns: &[&str]) -> Result<Option<String>, Refusal> {
        let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let policy = Policy { client_names: Some(Names::new(owned(allowed))), ..Policy::default() };
        policy.admit(|| Ok(Subject { common_names: owned(common), dns_names: owned(dns) }))
    }

    #[test]
    fn only_the_name_that_the_service_sees_is_matched() {
        assert_eq!(admit(&["PUMP-7"], &["pump-7"], &["x"]), Ok(Some("pump-7".into())));
        assert_eq!(admit(&["*.fleet"], &[], &["a.fleet", "b"]), Ok(Some("a.fleet".into())));
        assert_eq!(admit(&["*.fleet"], &["admin"], &["a.fleet"]), Err(Refusal::NotAllowed));
        assert_eq!(admit(&["*.fleet"], &[".fleet"], &[]), Err(Refusal::NotAllowed));
    }

    #[test]
    fn a_name_that_is_missing_ambiguous_or_not_text_is_refused() {
        let long = "a".repeat(256);
        for names in [&[][..], &["a", "b"], &[""], &["a\0b"], &["a\r\nX: y"], &["a "], &[&long]] {
            assert_eq!(admit(&[], names, &[]), Err(Refusal::BadName), "{names:?}");
        }
    }
}
