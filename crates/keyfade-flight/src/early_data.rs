use std::fmt;

/// What became of a connection's early data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EarlyData {
    /// The server took the data from the first flight.
    Accepted,
    /// The server dropped the first flight's data. A client that gets this has sent the data again,
    /// behind the handshake. A server gets it even if the client will give up for lack of clearance.
    Rejected(Reason),
    /// The first flight carried no data.
    NotSent(Reason),
}

impl fmt::Display for EarlyData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accepted => f.write_str("early data accepted"),
            Self::Rejected(reason) => write!(f, "early data rejected: {reason}"),
            Self::NotSent(reason) => write!(f, "early data not sent: {reason}"),
        }
    }
}

/// Why early data was not accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Earlier flights erased all of this one's slots.
    EpochFull,
    /// The server has no slots for the epoch, as after a restart.
    EpochSkipped,
    /// The epoch is over.
    EpochClosed,
    /// The epoch has not started on the server.
    EpochAhead,
    /// The server has moved to a new key.
    KeyRetired,
    /// The server does not know the key.
    UnknownKey,
    /// The server has too many flights waiting.
    Overloaded,
    /// The server's wall clock jumped far ahead.
    ClockJumped,
    /// The server cannot write to its state directory, or reach its slot store or keeper.
    StoreFailed,
    /// The server or its store restarted moments ago without its record of accepted flights.
    RecordLost,
    /// The flight is in the server's replay record.
    Replayed,
    /// The flight's ciphertext is damaged or forged.
    Damaged,
    /// TLS dropped the data: the key share, ALPN protocol or server name did not match.
    Negotiation,
    /// The server said nothing about the flight, so it is not a keyfade server.
    NoAnswer,
    /// The server's clearance took too long to be trusted.
    LateClearance,
    /// The client offered none, or was told not to.
    NotOffered,
    /// The server asked for no early data for a while.
    Paused,
    /// The client's copy of the server's key needs refreshing.
    StaleKey,
    /// The server gave a reason that this release does not know.
    Other,
    /// The client's address has sent more flights in this epoch than one address may.
    OverBudget,
    /// The server requires client certificates, and this client cannot send one with a flight.
    Anonymous,
}

impl Reason {
    /// A name for logs and metrics, such as `epoch_full`. It never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::EpochFull => "epoch_full",
            Self::EpochSkipped => "epoch_skipped",
            Self::EpochClosed => "epoch_closed",
            Self::EpochAhead => "epoch_ahead",
            Self::KeyRetired => "key_retired",
            Self::UnknownKey => "unknown_key",
            Self::Overloaded => "overloaded",
            Self::ClockJumped => "clock_jumped",
            Self::StoreFailed => "store_failed",
            Self::RecordLost => "record_lost",
            Self::Replayed => "replayed",
            Self::Damaged => "damaged",
            Self::Negotiation => "negotiation",
            Self::NoAnswer => "no_answer",
            Self::LateClearance => "late_clearance",
            Self::NotOffered => "not_offered",
            Self::Paused => "paused",
            Self::StaleKey => "stale_key",
            Self::Other => "other",
            Self::OverBudget => "over_budget",
            Self::Anonymous => "anonymous",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EpochFull => "the epoch is full",
            Self::EpochSkipped => "the server has no slots for the epoch, as after a restart",
            Self::EpochClosed => "the epoch is over, so the client's clock may be behind",
            Self::EpochAhead => "the epoch has not started, so the client's clock may be ahead",
            Self::KeyRetired => "the server has a newer key",
            Self::UnknownKey => "the server does not know this key",
            Self::Overloaded => "the server is overloaded",
            Self::ClockJumped => "the server's clock jumped ahead",
            Self::StoreFailed => "the server's disk, slot store or keeper has failed",
            Self::RecordLost => "the server has just restarted without its replay record",
            Self::Replayed => "the server has seen this flight before",
            Self::Damaged => "the flight's ciphertext is damaged",
            Self::Negotiation => "the key share, ALPN protocol or server name did not match",
            Self::NoAnswer => "the server gave no keyfade answer",
            Self::LateClearance => "the server's clearance came too late to be trusted",
            Self::NotOffered => "the client offered none",
            Self::Paused => "the server asked for a pause",
            Self::StaleKey => "the server's key must be refreshed first",
            Self::Other => "the server gave a reason that this release does not know",
            Self::OverBudget => "this address has sent too many flights in this epoch",
            Self::Anonymous => "the server requires a client certificate",
        })
    }
}
