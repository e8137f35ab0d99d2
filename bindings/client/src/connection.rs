use std::sync::Arc;
use std::time::Duration;

use keyfade_bindings::handles::Object;
use keyfade_bindings::{Error, Kind, Result};
use keyfade_net::EarlyData;
use keyfade_net::internal::SharedStream;
use tokio::time::timeout;
use zeroize::Zeroizing;

use crate::process::{Background, PerProcess, Trigger};
use crate::{Operation, failure};

/// No read gives more, however much is asked for.
const LONGEST_READ: usize = 1 << 16;

/// Dropping it closes the connection, and ends the operations that are waiting. So its methods give up
/// their reference before anything waits.
#[derive(Debug)]
pub struct Connection {
    stream: PerProcess<(Arc<SharedStream>, Trigger)>,
    outcome: Outcome,
}

/// What became of the first flight's data. Every language numbers these in this order, from 0.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Accepted,
    Rejected,
    NotSent,
}

impl Connection {
    pub(crate) fn new(stream: SharedStream) -> Result<Self> {
        let outcome = match stream.early_data() {
            EarlyData::Accepted => Outcome::Accepted,
            EarlyData::Rejected(_) => Outcome::Rejected,
            _ => Outcome::NotSent,
        };
        let (connection, stream) = (Self { stream: PerProcess::new(), outcome }, Arc::new(stream));
        connection.stream.get_or_make(|| {
            Ok((stream.clone(), Background::get()?.finally(async move { stream.close().await })))
        })?;
        Ok(connection)
    }

    pub fn early_data(&self) -> Outcome {
        self.outcome
    }

    /// Up to `len` bytes, and none at the end. After a timeout, the connection can still be used.
    pub fn read(
        self: Arc<Self>,
        len: usize,
        limit: Option<Duration>,
    ) -> Result<Operation<Zeroizing<Vec<u8>>>> {
        self.within(limit, (Kind::Other, "nothing arrived in time"), move |stream| async move {
            let mut buffer = Zeroizing::new(vec![0; len.min(LONGEST_READ)]);
            if len > 0 {
                let len = stream.read(&mut buffer).await?;
                buffer.truncate(len);
            }
            Ok(buffer)
        })
    }

    pub fn write(self: Arc<Self>, data: Vec<u8>, limit: Option<Duration>) -> Result<Operation<()>> {
        let (data, late) = (
            Zeroizing::new(data),
            "sending timed out, and part of the data may have been delivered",
        );
        self.within(limit, (Kind::DeliveryUnknown, late), |stream| async move {
            stream.write_all(&data).await
        })
    }

    pub fn shutdown(self: Arc<Self>, limit: Option<Duration>) -> Result<Operation<()>> {
        let late = "the shutdown timed out, and the data may or may not have been delivered";
        self.within(limit, (Kind::DeliveryUnknown, late), |stream| async move {
            stream.shutdown().await
        })
    }

    fn within<T: 'static, F>(
        &self,
        limit: Option<Duration>,
        (kind, message): (Kind, &'static str),
        work: impl FnOnce(Arc<SharedStream>) -> F,
    ) -> Result<Operation<T>>
    where
        F: Future<Output = std::result::Result<T, keyfade_net::Error>> + Send + 'static,
    {
        let inherited =
            || Error::usage("the connection belongs to the process that this one was forked from");
        let working = work(self.stream.get().ok_or_else(inherited)?.0.clone());
        Operation::new(async move {
            let late = |_| Error { timed_out: true, ..Error::new(kind, message) };
            timeout(limit.unwrap_or(Duration::MAX), working).await.map_err(late)?.map_err(failure)
        })
    }
}

impl Object for Connection {
    const NAME: &str = "connection";
}
