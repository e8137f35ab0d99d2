//! Why a Redis node cannot be used.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// This may pass by itself.
    #[error("{0}")]
    Unreachable(String),
    /// The node has not answered in time, but may still have its data.
    #[error("{0}")]
    Silent(String),
    /// The node would bring slots back or lose tags, or will not let us in.
    #[error("{0}")]
    Refused(String),
}

impl Fault {
    pub(super) fn unsettled() -> Self {
        Self::Unreachable("the Redis nodes do not agree on who holds our keys".into())
    }
}
