//! A client that was let in, and the receipt that it may still be owed.

use std::sync::Arc;

use keyfade_flight::Refusal;
use keyfade_flight::receipt::{self, Notice};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::opening::Connection;
use crate::tunnel::upstream::Upstream;

/// How much a refused client may still send. A socket that is closed with bytes unread is reset, and the
/// refusal could be lost.
const MAX_DISCARDED: u64 = 4 << 20;

/// What a terminator must know about a client that was let in.
#[derive(Debug)]
pub(crate) struct Admitted {
    /// The route's own.
    pub(crate) upstream: Option<Arc<Upstream>>,
    /// The receipt that was promised and is not sent yet.
    pub(crate) receipt: Option<Notice>,
}

impl Admitted {
    /// Tells the client, if it reads receipts, and returns whether it has closed in turn.
    pub(crate) async fn refuse(&self, stream: &mut impl Connection, refusal: Refusal) -> bool {
        let refuse = async {
            stream.write_all(&receipt::encode(Err(refusal))).await?;
            stream.shutdown().await?;
            tokio::io::copy(&mut stream.take(MAX_DISCARDED), &mut tokio::io::sink()).await
        };
        self.receipt.is_some() && refuse.await.is_ok()
    }
}
