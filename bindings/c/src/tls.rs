//! The library's half of `keyfade_openssl.c`. Programs carry a compiled copy of that file, so this
//! is as much a promise as the rest.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{self, NonNull};

use keyfade_bindings::tls::{self, Attempt, Flight, Proofs, Purpose, Server};
use keyfade_bindings::{Error, Result};

use crate::bytes::{allocate, give_bytes, keyfade_bytes, keyfade_bytes_free};
use crate::connections::{keyfade_client, keyfade_server_options};
use crate::handle::{Handle, give_handle, object};
use crate::status::{keyfade_status, status};
use keyfade_bindings::c::set_last_error;
use keyfade_bindings::c::{array, output, path};

/// The TLS extension that carries clearance. Every name with "tls" is for keyfade_openssl.c.
pub const KEYFADE_TLS_EXTENSION: u16 = 0xff6b;
/// The most data in a first flight.
pub const KEYFADE_TLS_MAX_EARLY_DATA: u32 = 16384;
/// The longest answer to a refresh.
pub const KEYFADE_TLS_MAX_REFRESH_LEN: usize = 1048576;

// cbindgen can only copy a literal.
const _: () = assert!(
    KEYFADE_TLS_EXTENSION == tls::EXTENSION
        && KEYFADE_TLS_MAX_EARLY_DATA == tls::MAX_EARLY_DATA
        && KEYFADE_TLS_MAX_REFRESH_LEN == tls::MAX_REFRESH_LEN
);

/// A state directory, and the thread that opens its epochs.
pub struct keyfade_tls_server;

impl Handle for keyfade_tls_server {
    type Object = Server;
}

/// One handshake of a client's. Closed with its flight in doubt, it stops early data until a refresh.
pub struct keyfade_tls_attempt;

impl Handle for keyfade_tls_attempt {
    type Object = Attempt;
}

/// The hash of a certificate's SubjectPublicKeyInfo, in DER.
#[repr(C)]
pub struct keyfade_tls_pin {
    pub sha256: [u8; 32],
}

/// What one handshake is to use. Whatever does not apply is empty.
#[repr(C)]
pub struct keyfade_tls_flight {
    /// The external PSK's identity, if there is a flight.
    pub identity: keyfade_bytes,
    /// The PSK. A server has it only if the flight is accepted.
    pub secret: keyfade_bytes,
    pub alpn: keyfade_bytes,
    pub server_name: keyfade_bytes,
    /// The body of this side's clearance extension.
    pub extension: keyfade_bytes,
    /// What a server sends in its place if TLS has not accepted the early data.
    pub extension_if_dropped: keyfade_bytes,
}

/// Why a client connects.
#[repr(C)]
#[derive(Debug)]
#[allow(dead_code, reason = "only C makes them")]
pub enum keyfade_tls_purpose {
    /// To send early data, if the key allows it now.
    KEYFADE_TLS_FLIGHT,
    KEYFADE_TLS_HANDSHAKE,
    KEYFADE_TLS_REFRESH,
}

/// Finds an extension's body in a ClientHello, and returns whether it is there.
pub type keyfade_tls_find_extension = Option<
    unsafe extern "C" fn(
        hello: *mut c_void,
        kind: u16,
        body: *mut *const u8,
        len: *mut usize,
    ) -> bool,
>;

/// Starts a server that reads no proofs. `options` may be null. The pins are published.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_server_start(
    state_directory: *const c_char,
    options: *const keyfade_server_options,
    pins: *const keyfade_tls_pin,
    pin_count: usize,
    out: *mut *mut keyfade_tls_server,
) -> keyfade_status {
    give_handle(out, || start_server(state_directory, options, pins, pin_count, Proofs::Unread))
}

/// Tells a server of a DNS name that its certificate is for, which may be a wildcard.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_server_add_name(
    server: *mut keyfade_tls_server,
    name: *const u8,
    len: usize,
) -> keyfade_status {
    status(|| object(server)?.add_name(&String::from_utf8_lossy(array(name, len, "the name")?)))
}

/// Decides the flight in a connection's first ClientHello. After an error, drop the connection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_server_admit(
    server: *mut keyfade_tls_server,
    find: keyfade_tls_find_extension,
    hello: *mut c_void,
    out: *mut keyfade_tls_flight,
) -> keyfade_status {
    status(|| {
        let place = flight_output(out)?;
        let (_, flight) = object(server)?.greet(extensions(find, hello)?, None)?;
        place.write(flight.into());
        Ok(())
    })
}

/// What to send to a client that asks for the key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_server_refresh(
    server: *const keyfade_tls_server,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || object(server)?.refresh())
}

/// Prepares a handshake. With `verifies`, the TLS library judges certificates, and otherwise pins do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_attempt_start(
    client: *mut keyfade_client,
    purpose: keyfade_tls_purpose,
    verifies: bool,
    flight: *mut keyfade_tls_flight,
    out: *mut *mut keyfade_tls_attempt,
) -> keyfade_status {
    give_handle(out, || {
        let place = flight_output(flight)?;
        let (attempt, made) = object(client)?.start(purpose.into(), verifies, None)?;
        place.write(made.into());
        Ok(attempt)
    })
}

/// Judges a completed handshake. Success means that the server is trusted, and that early data which
/// it did not accept may go again. `pin` is null if the server used the PSK. `answer` is the body of
/// its clearance extension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_attempt_judge(
    attempt: *mut keyfade_tls_attempt,
    pin: *const keyfade_tls_pin,
    accepted: bool,
    answer: *const u8,
    answer_len: usize,
) -> keyfade_status {
    status(|| {
        let pin = pin.as_ref().map(|pin| &pin.sha256);
        object(attempt)?.judge(pin, accepted, array(answer, answer_len, "the answer")?)
    })
}

/// Takes in the key that a judged server sent, under a certificate with `seconds_left` to live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_attempt_refresh(
    attempt: *mut keyfade_tls_attempt,
    bytes: *const u8,
    len: usize,
    seconds_left: u64,
) -> keyfade_status {
    status(|| object(attempt)?.refresh(array(bytes, len, "the key")?, seconds_left))
}

/// Wipes and frees each part of a flight.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_flight_free(flight: *mut keyfade_tls_flight) {
    let Some(flight) = flight.as_mut() else { return };
    let keyfade_tls_flight { identity, secret, alpn, server_name, extension, extension_if_dropped } =
        flight;
    for part in [identity, secret, alpn, server_name, extension, extension_if_dropped] {
        keyfade_bytes_free(part);
    }
}

/// Sets what keyfade_last_error gives, and returns `status`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_fail(
    status: keyfade_status,
    message: *const c_char,
) -> keyfade_status {
    let message = if message.is_null() { c"" } else { CStr::from_ptr(message) };
    // Copied first, since it may be the last error itself.
    let cause = message.to_string_lossy().into_owned();
    set_last_error(&match status {
        keyfade_status::KEYFADE_ERROR_DELIVERY_UNKNOWN => format!(
            "the data may or may not have been delivered ({cause}); wait until its epoch has \
             closed, then check before you send it again"
        ),
        _ => cause,
    });
    status
}

pub(crate) unsafe fn start_server(
    state_directory: *const c_char,
    options: *const keyfade_server_options,
    pins: *const keyfade_tls_pin,
    pin_count: usize,
    proofs: Proofs,
) -> Result<Server> {
    let options = options.as_ref().map(|options| options.read()).transpose()?;
    let directory = path(state_directory, "the state directory")?;
    let pins = array(pins, pin_count, "the pins")?.iter().map(|pin| pin.sha256).collect();
    Server::start(directory, options.unwrap_or_default(), pins, proofs)
}

/// Looks up extensions in a ClientHello, which must outlive the result.
pub(crate) unsafe fn extensions<'a>(
    find: keyfade_tls_find_extension,
    hello: *mut c_void,
) -> Result<impl Fn(u16) -> Option<&'a [u8]>> {
    let find = find.ok_or_else(|| Error::usage("the function is null"))?;
    Ok(move |kind| {
        let (mut body, mut len) = (ptr::null(), 0);
        find(hello, kind, &mut body, &mut len).then(|| array(body, len, "").ok())?
    })
}

pub(crate) unsafe fn flight_output(
    place: *mut keyfade_tls_flight,
) -> Result<NonNull<keyfade_tls_flight>> {
    output(place, Flight::default().into(), "the output pointer for the flight")
}

impl From<keyfade_tls_purpose> for Purpose {
    fn from(purpose: keyfade_tls_purpose) -> Self {
        match purpose {
            keyfade_tls_purpose::KEYFADE_TLS_FLIGHT => Self::Flight,
            keyfade_tls_purpose::KEYFADE_TLS_HANDSHAKE => Self::Handshake,
            keyfade_tls_purpose::KEYFADE_TLS_REFRESH => Self::Refresh,
        }
    }
}

impl From<Flight> for keyfade_tls_flight {
    fn from(flight: Flight) -> Self {
        Self {
            identity: allocate(&flight.identity),
            secret: allocate(flight.secret.as_ref().map_or(&[], |secret| secret.as_bytes())),
            alpn: allocate(flight.alpn.as_bytes()),
            server_name: allocate(flight.server_name.as_bytes()),
            extension: allocate(&flight.extension),
            extension_if_dropped: allocate(&flight.extension_if_dropped),
        }
    }
}
