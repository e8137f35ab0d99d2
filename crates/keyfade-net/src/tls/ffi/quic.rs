//! One OpenSSL connection in QUIC mode: handshake messages and secrets come out, and no records.

use std::ffi::{c_int, c_void};
use std::io;
use std::sync::{Arc, Mutex};

use foreign_types::ForeignType;
use keyfade_core::{lock, with_wiped_stack};
use openssl::error::ErrorStack;
use openssl::ssl::{ErrorCode, Ssl, SslRef};
use openssl_sys::SSL;
use zeroize::Zeroizing;

use super::check;
use crate::error::describe;
use crate::tls::engine::Progress;

/// `OSSL_DISPATCH`.
#[repr(C)]
struct Dispatch(c_int, *const c_void);

unsafe extern "C" {
    fn SSL_set_quic_tls_cbs(ssl: *mut SSL, table: *const Dispatch, wire: *mut c_void) -> c_int;
    fn SSL_set_quic_tls_early_data_enabled(ssl: *mut SSL, enabled: c_int) -> c_int;
    fn SSL_set_quic_tls_transport_params(ssl: *mut SSL, bytes: *const u8, len: usize) -> c_int;
}

pub(crate) struct QuicEngine {
    // Dropped first, since OpenSSL points into the other two.
    ssl: Ssl,
    wire: Arc<Mutex<Wire>>,
    parameters: Vec<u8>,
}

/// Which packets a secret or a handshake message is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    #[default]
    Initial,
    Early,
    Handshake,
    Application,
}

pub(crate) struct TrafficSecret {
    pub(crate) level: Level,
    pub(crate) for_sending: bool,
    /// Boxed, so that moving it leaves no copy.
    pub(crate) bytes: Box<Zeroizing<[u8; 32]>>,
}

/// What OpenSSL has produced since it was last asked.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) messages: Vec<(Level, Vec<u8>)>,
    pub(crate) secrets: Vec<TrafficSecret>,
    pub(crate) peer_parameters: Option<Vec<u8>>,
    pub(crate) alert: Option<u8>,
}

#[derive(Default)]
struct Wire {
    incoming: Vec<u8>,
    /// OpenSSL points into this until it releases it.
    lent: Vec<u8>,
    sending_at: Level,
    output: Output,
}

impl QuicEngine {
    /// `ssl` is new, and knows its side. `parameters` are our encoded transport parameters.
    pub(crate) fn new(ssl: Ssl, parameters: Vec<u8>) -> Result<Self, ErrorStack> {
        let engine = Self { ssl, wire: Arc::default(), parameters };
        let table = [
            Dispatch(2001, send as *const c_void),
            Dispatch(2002, receive as *const c_void),
            Dispatch(2003, release as *const c_void),
            Dispatch(2004, yield_secret as *const c_void),
            Dispatch(2005, got_parameters as *const c_void),
            Dispatch(2006, alert as *const c_void),
            Dispatch(0, std::ptr::null()),
        ];
        let (ssl, parameters) = (engine.ssl.as_ptr(), &engine.parameters);
        // SAFETY: each callback has the signature that `core_dispatch.h` gives its number, and the
        // table is copied. The wire and the parameters are on the heap, and outlive the connection.
        check(unsafe {
            SSL_set_quic_tls_cbs(ssl, table.as_ptr(), Arc::as_ptr(&engine.wire) as *mut c_void) == 1
                && SSL_set_quic_tls_transport_params(ssl, parameters.as_ptr(), parameters.len())
                    == 1
                && (!engine.ssl.is_server() || SSL_set_quic_tls_early_data_enabled(ssl, 1) == 1)
        })?;
        Ok(engine)
    }

    pub(crate) fn ssl(&self) -> &SslRef {
        &self.ssl
    }

    /// Writes a client's hello, offering early data.
    ///
    /// `SSL_set_quic_tls_early_data_enabled` would do that too, but makes HelloRetryRequest fatal.
    pub(crate) fn offer_early_data(&mut self) -> io::Result<Progress<()>> {
        // SAFETY: the connection is live, and no byte is read from the empty buffer.
        self.call(|ssl| unsafe {
            openssl_sys::SSL_write_early_data(ssl, [0u8].as_ptr().cast(), 0, &mut 0)
        })
    }

    /// Takes the handshake as far as `incoming`, and whatever came before it, allow.
    pub(crate) fn handshake(&mut self, incoming: &[u8]) -> io::Result<Progress<()>> {
        lock(&self.wire).incoming.extend(incoming);
        // A server also reports success once after its first flight.
        for _ in 0..2 {
            // SAFETY: the connection is live.
            match self.call(|ssl| unsafe { openssl_sys::SSL_do_handshake(ssl) })? {
                Progress::Done(()) if !self.ssl.is_init_finished() => {}
                progress => return Ok(progress),
            }
        }
        Ok(Progress::NeedsInput)
    }

    pub(crate) fn take_output(&mut self) -> Output {
        std::mem::take(&mut lock(&self.wire).output)
    }

    fn call(&mut self, step: impl FnOnce(*mut SSL) -> c_int) -> io::Result<Progress<()>> {
        // Another connection's errors on this thread would be taken for ours.
        drop(ErrorStack::get());
        let result = with_wiped_stack(|| step(self.ssl.as_ptr()));
        // SAFETY: the connection is live, and `result` is from its latest call.
        let code = unsafe { openssl_sys::SSL_get_error(self.ssl.as_ptr(), result) };
        match ErrorCode::from_raw(code) {
            _ if result == 1 => Ok(Progress::Done(())),
            ErrorCode::WANT_READ => Ok(Progress::NeedsInput),
            ErrorCode::WANT_CLIENT_HELLO_CB => Ok(Progress::NeedsVerdict),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, describe(&ErrorStack::get()))),
        }
    }
}

/// The argument that `QuicEngine::new` gave OpenSSL. It is live in every callback.
type WireRef<'a> = &'a Mutex<Wire>;

unsafe extern "C" fn send(
    _: *mut SSL,
    bytes: *const u8,
    len: usize,
    consumed: *mut usize,
    wire: WireRef<'_>,
) -> c_int {
    let wire = &mut *lock(wire);
    // SAFETY: OpenSSL passes `len` readable bytes.
    wire.output.messages.push((wire.sending_at, unsafe { borrow(bytes, len) }.to_vec()));
    // SAFETY: OpenSSL passes a writable output.
    unsafe { *consumed = len };
    1
}

unsafe extern "C" fn receive(
    _: *mut SSL,
    bytes: *mut *const u8,
    len: *mut usize,
    wire: WireRef<'_>,
) -> c_int {
    let wire = &mut *lock(wire);
    if wire.lent.is_empty() {
        wire.lent = std::mem::take(&mut wire.incoming);
    }
    // SAFETY: OpenSSL passes writable outputs. `lent` stays as it is until `release`.
    unsafe { (*bytes, *len) = (wire.lent.as_ptr(), wire.lent.len()) };
    1
}

/// OpenSSL releases only whole loans.
extern "C" fn release(_: *mut SSL, len: usize, wire: WireRef<'_>) -> c_int {
    (std::mem::take(&mut lock(wire).lent).len() == len).into()
}

unsafe extern "C" fn yield_secret(
    _: *mut SSL,
    level: u32,
    direction: c_int,
    secret: *const u8,
    len: usize,
    wire: WireRef<'_>,
) -> c_int {
    let level = match (level, len) {
        (1, 32) => Level::Early,
        (2, 32) => Level::Handshake,
        (3, 32) => Level::Application,
        _ => return 0,
    };
    let mut bytes = Box::new(Zeroizing::new([0; 32]));
    // SAFETY: OpenSSL passes `len` readable bytes.
    bytes.copy_from_slice(unsafe { borrow(secret, len) });
    let (wire, for_sending) = (&mut *lock(wire), direction == 1);
    // No handshake message travels as early data.
    if for_sending && level != Level::Early {
        wire.sending_at = level;
    }
    wire.output.secrets.push(TrafficSecret { level, for_sending, bytes });
    1
}

unsafe extern "C" fn got_parameters(
    _: *mut SSL,
    bytes: *const u8,
    len: usize,
    wire: WireRef<'_>,
) -> c_int {
    // SAFETY: OpenSSL passes `len` readable bytes.
    lock(wire).output.peer_parameters = Some(unsafe { borrow(bytes, len) }.to_vec());
    1
}

extern "C" fn alert(_: *mut SSL, code: u8, wire: WireRef<'_>) -> c_int {
    lock(wire).output.alert = Some(code);
    1
}

/// # Safety
///
/// Unless `len` is zero, `bytes` points to that many bytes, which last for `'a`.
unsafe fn borrow<'a>(bytes: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller promises it.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(bytes, len) } }
}
