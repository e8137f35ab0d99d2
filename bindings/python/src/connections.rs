//! Clients and connections. A call that may wait gives an [`Operation`], which Python drives with `select`
//! or an event loop. Signals and cancellation therefore work there as they do for any socket.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, Wake};
use std::time::Duration;

use keyfade_bindings::{Error, Result, call};
use keyfade_bindings_client::{self as client, Client, Connection, Options, Transport};
use pyo3::prelude::*;

use crate::convert::{Exported, Handle, Open, exception, open};

#[pyclass(frozen, module = "keyfade._native")]
pub(crate) struct Operation {
    pending: Mutex<Option<client::Operation<Value>>>,
    alarm: Arc<Alarm>,
}

#[derive(IntoPyObject)]
enum Value {
    Connection(Handle),
    Bytes(Exported),
    Done(bool),
}

/// A socket that becomes readable when the operation should be polled again, and its other end.
struct Alarm(UnixStream, UnixStream);

#[pymethods]
impl Operation {
    fn fileno(&self) -> RawFd {
        self.alarm.0.as_raw_fd()
    }

    /// The result, or `None` if there is none yet.
    fn poll(&self, py: Python) -> PyResult<Option<Value>> {
        let poll = || {
            let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
            let mut operation =
                pending.take().ok_or_else(|| Error::usage("the operation is over"))?;
            let _ = (&self.alarm.0).read(&mut [0; 256]);
            let Poll::Ready(result) = operation.poll(&self.alarm.clone().into()) else {
                *pending = Some(operation);
                return Ok(None);
            };
            result.map(Some)
        };
        py.detach(|| call(poll)).map_err(exception)
    }

    fn close(&self, py: Python) {
        py.detach(|| drop(self.pending.lock().unwrap_or_else(PoisonError::into_inner).take()));
    }
}

impl Operation {
    fn new<T: 'static>(
        operation: client::Operation<T>,
        convert: fn(T) -> Result<Value>,
    ) -> Result<Self> {
        let (readable, writable) = UnixStream::pair().map_err(Error::other)?;
        readable.set_nonblocking(true).and(writable.set_nonblocking(true)).map_err(Error::other)?;
        Ok(Self {
            pending: Some(operation.map(convert)).into(),
            alarm: Arc::new(Alarm(readable, writable)),
        })
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        // If the socket is full, it is readable already.
        let _ = (&self.1).write(&[0]);
    }
}

fn limit(seconds: Option<f64>) -> Result<Option<Duration>> {
    let refused = |_| {
        Error::usage("a timeout must be None, or a finite number of seconds that is not negative")
    };
    seconds.map(|seconds| Duration::try_from_secs_f64(seconds).map_err(refused)).transpose()
}

type File = Option<PathBuf>;

crate::natives! {
    fn client_new(
        address: String, server_key: File, transport: u64, cert: File, cert_key: File, ca: File, crl: File,
        server_name: Option<String>, cache: File, compact: bool, idempotent: bool, no_early_data: bool
    ) -> Handle = open(Client::new(&address, Options {
        transport: Transport::numbered(transport)?,
        server_key, cert, cert_key, ca, crl, server_name, cache, compact, idempotent, no_early_data,
    })?)?;
    fn client_reload(client: Open<Client>) -> () = client.reload()?;
    fn client_connect(client: Open<Client>, first: &[u8], timeout: Option<f64>) -> Operation =
        Operation::new(client.connect(first.into(), limit(timeout)?)?, |it| open(it).map(Value::Connection))?;

    fn connection_early_data(connection: Open<Connection>) -> u8 = connection.early_data() as u8;
    fn connection_read(connection: Open<Connection>, len: usize, timeout: Option<f64>) -> Operation =
        Operation::new(connection.0.read(len, limit(timeout)?)?, |it| Ok(Value::Bytes(Exported(it))))?;
    fn connection_write(connection: Open<Connection>, data: &[u8], timeout: Option<f64>) -> Operation =
        Operation::new(connection.0.write(data.into(), limit(timeout)?)?, |()| Ok(Value::Done(true)))?;
    fn connection_shutdown(connection: Open<Connection>, timeout: Option<f64>) -> Operation =
        Operation::new(connection.0.shutdown(limit(timeout)?)?, |()| Ok(Value::Done(true)))?;
}
