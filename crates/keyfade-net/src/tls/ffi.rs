//! The parts of OpenSSL that the `openssl` crate does not wrap. All of the crate's `unsafe` is here
//! and in the modules below.

pub(crate) mod quic;
pub(crate) mod x509;

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Arc, LazyLock, Mutex};

use foreign_types::{ForeignType, ForeignTypeRef};
use keyfade_core::{SharedSecret, lock};
use keyfade_flight::endpoint::MAX_EARLY_DATA;
use keyfade_vault::platform::block_len;
use openssl::error::ErrorStack;
use openssl::ex_data::Index;
use openssl::ssl::{Ssl, SslContextBuilder, SslRef, SslSession};
use openssl_sys::{EVP_MD, SSL, SSL_CIPHER, SSL_CTX, SSL_SESSION, TLS1_3_VERSION};

type UseSession = unsafe extern "C" fn(
    *mut SSL,
    *const EVP_MD,
    *mut *const u8,
    *mut usize,
    *mut *mut SSL_SESSION,
) -> c_int;
type FindSession = unsafe extern "C" fn(*mut SSL, *const u8, usize, *mut *mut SSL_SESSION) -> c_int;

unsafe extern "C" {
    fn CRYPTO_get_mem_functions(malloc: *mut usize, realloc: *mut usize, free: *mut usize);
    fn CRYPTO_malloc(len: usize, file: *const c_char, line: c_int) -> *mut c_void;
    fn CRYPTO_set_mem_functions(
        malloc: Option<unsafe extern "C" fn(usize, *const c_char, c_int) -> *mut c_void>,
        realloc: unsafe extern "C" fn(*mut c_void, usize, *const c_char, c_int) -> *mut c_void,
        free: unsafe extern "C" fn(*mut c_void, *const c_char, c_int),
    ) -> c_int;
    fn EVP_PKEY_set_type(key: *mut openssl_sys::EVP_PKEY, kind: c_int) -> c_int;
    fn SSL_CIPHER_find(ssl: *mut SSL, id: *const u8) -> *const SSL_CIPHER;
    fn SSL_CTX_set_psk_find_session_callback(context: *mut SSL_CTX, callback: FindSession);
    fn SSL_CTX_set_psk_use_session_callback(context: *mut SSL_CTX, callback: UseSession);
    fn SSL_CTX_set_recv_max_early_data(context: *mut SSL_CTX, limit: u32) -> c_int;
    fn SSL_SESSION_new() -> *mut SSL_SESSION;
    fn SSL_SESSION_set1_alpn_selected(s: *mut SSL_SESSION, alpn: *const u8, len: usize) -> c_int;
    fn SSL_SESSION_set1_master_key(s: *mut SSL_SESSION, key: *const u8, len: usize) -> c_int;
    fn SSL_SESSION_set_cipher(s: *mut SSL_SESSION, cipher: *const SSL_CIPHER) -> c_int;
    fn SSL_SESSION_set_protocol_version(s: *mut SSL_SESSION, version: c_int) -> c_int;
    fn SSL_get_early_data_status(ssl: *const SSL) -> c_int;
    fn SSL_key_update(ssl: *mut SSL, kind: c_int) -> c_int;
}

/// The only suite. A PSK is bound to one hash, and OpenSSL silently ignores a PSK of another.
pub(super) const CIPHER_SUITE: &str = "TLS_AES_128_GCM_SHA256";
const CIPHER_SUITE_ID: [u8; 2] = [0x13, 0x01];

const EARLY_DATA_ACCEPTED: c_int = 2;
const KEY_UPDATE_NOT_REQUESTED: c_int = 0;

/// Makes OpenSSL wipe all memory that it frees, and returns whether that is in effect.
///
/// OpenSSL frees some connection secrets unwiped, and lets this be changed only before its first
/// allocation. Clients and servers call this themselves, and log a warning if it was too late.
pub fn wipe_openssl_memory() -> bool {
    static INSTALLED: LazyLock<bool> = LazyLock::new(|| {
        let mut malloc = 0;
        // SAFETY: the first call writes one pointer. The new functions keep the contracts of `realloc` and
        // `free` for blocks from the C library's `malloc`, and are installed only if OpenSSL uses that.
        // OpenSSL would let them replace a program's own allocator at any time.
        let installed = unsafe {
            CRYPTO_get_mem_functions(&mut malloc, null_mut(), null_mut());
            malloc == CRYPTO_malloc as *const () as usize
                && CRYPTO_set_mem_functions(None, wiping_realloc, wiping_free) == 1
        };
        if !installed {
            tracing::warn!(
                "OpenSSL was already in use or has another allocator, so it will leave connection secrets in freed memory; \
                 call keyfade_net::wipe_openssl_memory() first"
            );
        }
        installed
    });
    *INSTALLED
}

unsafe extern "C" fn wiping_free(block: *mut c_void, _: *const c_char, _: c_int) {
    if !block.is_null() {
        // SAFETY: the block is live and came from `malloc`.
        unsafe {
            block.write_bytes(0, block_len(block));
            zeroize::optimization_barrier(&block);
            libc::free(block);
        }
    }
}

unsafe extern "C" fn wiping_realloc(
    block: *mut c_void,
    len: usize,
    file: *const c_char,
    line: c_int,
) -> *mut c_void {
    // SAFETY: the block is null, or live and from `malloc`; the copy fits both blocks.
    unsafe {
        let moved = if len == 0 { null_mut() } else { libc::malloc(len) };
        if moved.is_null() && len != 0 {
            return null_mut();
        }
        if !block.is_null() && len != 0 {
            libc::memcpy(moved, block, len.min(block_len(block)));
        }
        wiping_free(block, file, line);
        moved
    }
}

/// An external PSK that allows early data.
pub(crate) struct Psk {
    identity: Vec<u8>,
    session: SslSession,
}

impl Psk {
    /// `ssl` is any connection of ours; OpenSSL needs one to look up the cipher suite.
    pub(crate) fn new(
        ssl: &SslRef,
        identity: Vec<u8>,
        secret: &SharedSecret,
        alpn: Option<&str>,
    ) -> Result<Arc<Self>, ErrorStack> {
        let (key, alpn) = (secret.as_bytes(), alpn.unwrap_or_default());
        // SAFETY: the session is checked and then owned by `session`. The setters copy their
        // input, and each pointer comes with its length.
        unsafe {
            let raw = SSL_SESSION_new();
            check(!raw.is_null())?;
            let session = SslSession::from_ptr(raw);
            let cipher = SSL_CIPHER_find(ssl.as_ptr(), CIPHER_SUITE_ID.as_ptr());
            check(
                !cipher.is_null()
                    && SSL_SESSION_set_cipher(raw, cipher) == 1
                    && SSL_SESSION_set1_master_key(raw, key.as_ptr(), key.len()) == 1
                    && SSL_SESSION_set_protocol_version(raw, TLS1_3_VERSION) == 1
                    && openssl_sys::SSL_SESSION_set_max_early_data(raw, MAX_EARLY_DATA) == 1
                    && SSL_SESSION_set1_alpn_selected(raw, alpn.as_ptr(), alpn.len()) == 1,
            )?;
            Ok(Arc::new(Self { identity, session }))
        }
    }

    pub(crate) fn session_der(&self) -> Result<Vec<u8>, ErrorStack> {
        self.session.to_der()
    }

    /// A new reference to the session, for OpenSSL to own.
    fn share_session(&self) -> *mut SSL_SESSION {
        std::mem::ManuallyDrop::new(self.session.clone()).as_ptr()
    }
}

/// Lets the context's connections use the PSK that [`set_psk`] gives them.
pub(super) fn enable_psk(builder: &mut SslContextBuilder) -> Result<(), ErrorStack> {
    // SAFETY: the context is live, and the callbacks have the declared signatures.
    unsafe {
        SSL_CTX_set_psk_use_session_callback(builder.as_ptr(), use_session);
        SSL_CTX_set_psk_find_session_callback(builder.as_ptr(), find_session);
        // Rejected data counts with its record overhead, and passing this limit kills the fallback.
        check(SSL_CTX_set_recv_max_early_data(builder.as_ptr(), 2 * MAX_EARLY_DATA) == 1)
    }
}

/// Makes a connection that has room for a PSK.
pub(super) fn new_ssl(context: &openssl::ssl::SslContextRef) -> Result<Ssl, ErrorStack> {
    let mut ssl = Ssl::new(context)?;
    ssl.set_ex_data(*PSK, Mutex::default());
    Ok(ssl)
}

/// The PSK that a client offers, or that a server accepts. Only the first call counts.
pub(super) fn set_psk(ssl: &SslRef, psk: Arc<Psk>) {
    if let Some(slot) = ssl.ex_data(*PSK) {
        lock(slot).get_or_insert(psk);
    }
}

/// Frees what a server needs no more once its first flight is written: the PSK, and the client's key share,
/// which takes 6 kB with ML-KEM.
pub(super) fn free_client_s_keys(ssl: &SslRef) {
    ssl.ex_data(*PSK).map(|slot| lock(slot).take());
    if let Ok(share) = ssl.peer_tmp_key() {
        // SAFETY: the key is live, and only this connection has it. Setting a type empties it, and a server
        // reads it only to write its own share.
        unsafe { EVP_PKEY_set_type(share.as_ptr(), openssl_sys::EVP_PKEY_X25519) };
    }
}

fn psk_of(ssl: &SslRef) -> Option<Arc<Psk>> {
    lock(ssl.ex_data(*PSK)?).clone()
}

pub(crate) fn early_data_accepted(ssl: &SslRef) -> bool {
    // SAFETY: the connection is live.
    unsafe { SSL_get_early_data_status(ssl.as_ptr()) == EARLY_DATA_ACCEPTED }
}

/// Makes the next write replace the sending key first.
pub(super) fn update_key(ssl: &SslRef) -> Result<(), ErrorStack> {
    // SAFETY: the connection is live, and its engine has it to itself.
    check(unsafe { SSL_key_update(ssl.as_ptr(), KEY_UPDATE_NOT_REQUESTED) } == 1)
}

/// The body of a ClientHello extension, which exists only during the client-hello callback.
pub(super) fn hello_extension(ssl: &SslRef, kind: u16) -> Option<&[u8]> {
    let (mut body, mut len) = (null(), 0);
    // SAFETY: on success OpenSSL points into the hello, which it keeps until the callback returns;
    // `ssl` is borrowed for no longer than that. Outside the callback the call fails.
    unsafe {
        let found =
            openssl_sys::SSL_client_hello_get0_ext(ssl.as_ptr(), kind.into(), &mut body, &mut len);
        (found == 1).then(|| if len == 0 { &[][..] } else { std::slice::from_raw_parts(body, len) })
    }
}

static PSK: LazyLock<Index<Ssl, Mutex<Option<Arc<Psk>>>>> = LazyLock::new(new_index);

/// Reserves a place for a `T` in every connection.
pub(super) fn new_index<T: Send + Sync + 'static>() -> Index<Ssl, T> {
    Ssl::new_ex_index().expect("OpenSSL fails here only when out of memory")
}

unsafe extern "C" fn use_session(
    ssl: *mut SSL,
    _: *const EVP_MD,
    identity: *mut *const u8,
    identity_len: *mut usize,
    session: *mut *mut SSL_SESSION,
) -> c_int {
    // SAFETY: OpenSSL passes a live connection and writable outputs. A client keeps its identity
    // as long as the connection.
    unsafe {
        *session = null_mut();
        if let Some(psk) = psk_of(SslRef::from_ptr(ssl)) {
            (*identity, *identity_len) = (psk.identity.as_ptr(), psk.identity.len());
            *session = psk.share_session();
        }
    }
    1
}

unsafe extern "C" fn find_session(
    ssl: *mut SSL,
    identity: *const u8,
    identity_len: usize,
    session: *mut *mut SSL_SESSION,
) -> c_int {
    // SAFETY: OpenSSL passes a live connection, a non-empty identity and a writable output.
    unsafe {
        let identity = std::slice::from_raw_parts(identity, identity_len);
        let psk = psk_of(SslRef::from_ptr(ssl));
        // No session means a certificate handshake.
        *session =
            psk.filter(|psk| psk.identity == identity).map_or(null_mut(), |p| p.share_session());
    }
    1
}

fn check(succeeded: bool) -> Result<(), ErrorStack> {
    if succeeded { Ok(()) } else { Err(ErrorStack::get()) }
}
