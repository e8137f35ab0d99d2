use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use keyfade_bindings::c::{array, give_handle, output};
use keyfade_bindings::{Error, Result, handles};
use keyfade_bindings_client::{Client, Connection, Outcome};

use crate::client::keyfade_net_client;
use crate::status::{keyfade_net_status, status};

/// A stream of bytes each way. One thread may send while another receives.
pub struct keyfade_net_connection;

/// What became of the first flight's data. In each case it reaches the service once.
#[repr(C)]
pub enum keyfade_net_early_data {
    KEYFADE_NET_ACCEPTED,
    /// The server dropped it, and it was sent again after the handshake.
    KEYFADE_NET_REJECTED,
    /// It was sent only after the handshake.
    KEYFADE_NET_NOT_SENT,
}

/// Opens a connection whose first bytes are `first`, of which up to 16,384 travel in the first flight.
/// They reach the service at most once. After any error but KEYFADE_NET_ERROR_DELIVERY_UNKNOWN they have
/// not, and it is safe to try again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_net_connect(
    client: *const keyfade_net_client,
    first: *const c_void,
    first_len: usize,
    timeout_ms: u32,
    out: *mut *mut keyfade_net_connection,
) -> keyfade_net_status {
    status(|| {
        give_handle(out, || {
            let first = array(first.cast::<u8>(), first_len, "the first bytes")?.to_vec();
            handles::get::<Client>(client.addr())?.connect(first, limit(timeout_ms))?.wait()
        })
    })
}

/// Says what became of the first flight's data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_net_get_early_data(
    connection: *const keyfade_net_connection,
    out: *mut keyfade_net_early_data,
) -> keyfade_net_status {
    use keyfade_net_early_data::*;
    status(|| {
        let out = output(out, KEYFADE_NET_NOT_SENT, "the output pointer for the answer")?;
        out.write(match object(connection)?.early_data() {
            Outcome::Accepted => KEYFADE_NET_ACCEPTED,
            Outcome::Rejected => KEYFADE_NET_REJECTED,
            Outcome::NotSent => KEYFADE_NET_NOT_SENT,
        });
        Ok(())
    })
}

/// Sends all of the data. After a failure, nothing more can be sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_net_send(
    connection: *const keyfade_net_connection,
    data: *const c_void,
    len: usize,
    timeout_ms: u32,
) -> keyfade_net_status {
    status(|| {
        let data = array(data.cast::<u8>(), len, "the data")?.to_vec();
        object(connection)?.write(data, limit(timeout_ms))?.wait()
    })
}

/// Receives at least one byte, or none once the service has closed its side. A connection that was cut
/// gives an error, never an end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_net_recv(
    connection: *const keyfade_net_connection,
    buffer: *mut c_void,
    capacity: usize,
    timeout_ms: u32,
    len: *mut usize,
) -> keyfade_net_status {
    status(|| {
        let len = output(len, 0, "the output pointer for the length")?;
        if buffer.is_null() || capacity == 0 {
            return Err(Error::usage("the buffer is null or has no room"));
        }
        let received = object(connection)?.read(capacity, limit(timeout_ms))?.wait()?;
        buffer.cast::<u8>().copy_from(received.as_ptr(), received.len());
        len.write(received.len());
        Ok(())
    })
}

/// Ends the sending side, so that the service reads an end of file. Receiving goes on.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_net_shutdown(
    connection: *const keyfade_net_connection,
    timeout_ms: u32,
) -> keyfade_net_status {
    status(|| object(connection)?.shutdown(limit(timeout_ms))?.wait())
}

fn object(connection: *const keyfade_net_connection) -> Result<Arc<Connection>> {
    handles::get(connection.addr())
}

fn limit(millis: u32) -> Option<Duration> {
    (millis > 0).then(|| Duration::from_millis(millis.into()))
}
