use std::fmt;

/// Why a server turned a client away. None of the client's data reached the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The client presented no certificate.
    NoCertificate,
    /// The chain does not lead to one of the server's client authorities.
    Untrusted,
    /// A certificate has expired, or is not valid yet.
    Expired,
    /// A certificate is on a revocation list.
    Revoked,
    /// The server has no current revocation list from the certificate's issuer.
    NoRevocationList,
    /// The certificate is not for client authentication.
    WrongPurpose,
    /// A key or signature in the chain is too weak, or of a kind that is not supported.
    WeakKey,
    /// The certificate has no name, several common names, or a name with control characters.
    BadName,
    /// The certificate's name is not among those allowed.
    NotAllowed,
    /// The signature is not the certificate's, or not for this connection and its early data.
    BadSignature,
    /// The early data goes on past the bytes that were signed.
    UnsignedData,
    /// The proof cannot be read, or is past the limit on its size.
    Malformed,
    /// The service behind the server did not take the connection.
    ServiceDown,
    /// The server has as many connections as it can hold.
    Busy,
    /// The server gave a reason that this release does not know.
    Other,
}

impl Refusal {
    /// Whether the same client may get in later, with nothing changed on its side.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::ServiceDown | Self::Busy)
    }

    /// A name for logs and metrics, such as `revoked`. It never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoCertificate => "no_certificate",
            Self::Untrusted => "untrusted",
            Self::Expired => "expired",
            Self::Revoked => "revoked",
            Self::NoRevocationList => "no_revocation_list",
            Self::WrongPurpose => "wrong_purpose",
            Self::WeakKey => "weak_key",
            Self::BadName => "bad_name",
            Self::NotAllowed => "not_allowed",
            Self::BadSignature => "bad_signature",
            Self::UnsignedData => "unsigned_data",
            Self::Malformed => "malformed",
            Self::ServiceDown => "service_down",
            Self::Busy => "busy",
            Self::Other => "other",
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoCertificate => "a client certificate is required, and none was presented",
            Self::Untrusted => {
                "the client certificate does not lead to an authority that the server trusts; check \
                 its issuer, and that its file has any intermediate certificates"
            }
            Self::Expired => "the client certificate has expired, or is not valid yet",
            Self::Revoked => "the client certificate is revoked",
            Self::NoRevocationList => {
                "the server has no current revocation list from the client certificate's issuer"
            }
            Self::WrongPurpose => "the client certificate is not for client authentication",
            Self::WeakKey => "the client certificate's key or signature is too weak or unsupported",
            Self::BadName => {
                "the client certificate needs one common name or else a DNS name, without control \
                 characters"
            }
            Self::NotAllowed => "the client certificate's name is not allowed",
            Self::BadSignature => "the client's signature is not for this connection and its data",
            Self::UnsignedData => "the early data goes on past the bytes that the client signed",
            Self::Malformed => "the client's proof of identity is damaged or too long",
            Self::ServiceDown => "the service behind it is down; nothing was delivered",
            Self::Busy => "it has too many connections; nothing was delivered",
            Self::Other => "the server gave a reason that this release does not know",
        })
    }
}
