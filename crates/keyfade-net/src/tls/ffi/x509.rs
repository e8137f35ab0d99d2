//! The parts of OpenSSL's certificate checks that the `openssl` crate does not wrap.

use std::ffi::{c_char, c_int, c_long};

use foreign_types::{ForeignType, ForeignTypeRef};
use openssl::error::ErrorStack;
use openssl::ssl::{SslContextBuilder, SslRef};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{X509, X509Crl, X509StoreContextRef, X509VerifyResult};
use openssl_sys::{X509_CRL, X509_STORE, X509_STORE_CTX, X509_V_ERR_UNABLE_TO_GET_CRL};

use super::check;

const SSL_CTRL_SET_MAX_CERT_LIST: c_int = 51;

unsafe extern "C" {
    fn X509_check_ca(certificate: *mut openssl_sys::X509) -> c_int;
    fn X509_VERIFY_PARAM_set1_host_input_validation(
        parameters: *mut openssl_sys::X509_VERIFY_PARAM,
        validate: extern "C" fn(*const c_char, usize) -> c_int,
    );
    fn X509_STORE_add_crl(store: *mut X509_STORE, list: *mut X509_CRL) -> c_int;
    fn X509_STORE_set_verify_cb(
        store: *mut X509_STORE,
        callback: unsafe extern "C" fn(c_int, *mut X509_STORE_CTX) -> c_int,
    );
}

/// Whether the certificate may issue others.
pub(crate) fn is_authority(certificate: &X509) -> bool {
    // SAFETY: the certificate is live.
    unsafe { X509_check_ca(certificate.as_ptr()) != 0 }
}

/// Sets the name that the server's certificate must have. The caller has checked its form, since
/// OpenSSL's own check refuses valid names of one letter.
pub(crate) fn expect_host(ssl: &mut SslRef, name: &str) -> Result<(), ErrorStack> {
    extern "C" fn accept(_: *const c_char, _: usize) -> c_int {
        1
    }
    // SAFETY: the parameters are live, and the callback has the declared signature.
    unsafe { X509_VERIFY_PARAM_set1_host_input_validation(ssl.param_mut().as_ptr(), accept) };
    ssl.param_mut().set_host(name)
}

/// Also lets an intermediate or root pass if there is no list from its issuer.
pub(crate) fn add_revocation_lists(
    store: &mut X509StoreBuilder,
    lists: &[X509Crl],
) -> Result<(), ErrorStack> {
    // SAFETY: the store and the lists are live, and the store takes its own references. The callback
    // has the declared signature.
    unsafe {
        X509_STORE_set_verify_cb(store.as_ptr(), excuse_missing_list_of_issuer);
        check(lists.iter().all(|list| X509_STORE_add_crl(store.as_ptr(), list.as_ptr()) == 1))
    }
}

/// Makes a handshake fail as soon as the peer announces a longer Certificate message.
pub(crate) fn limit_peer_chain(builder: &mut SslContextBuilder, len: usize) {
    let (context, none) = (builder.as_ptr(), std::ptr::null_mut());
    // SAFETY: the context is live, and this command takes no pointer.
    unsafe { openssl_sys::SSL_CTX_ctrl(context, SSL_CTRL_SET_MAX_CERT_LIST, len as c_long, none) };
}

unsafe extern "C" fn excuse_missing_list_of_issuer(ok: c_int, raw: *mut X509_STORE_CTX) -> c_int {
    // SAFETY: OpenSSL passes a live context, and does not use it during the call.
    let context = unsafe { X509StoreContextRef::from_ptr_mut(raw) };
    if context.error().as_raw() == X509_V_ERR_UNABLE_TO_GET_CRL && context.error_depth() > 0 {
        context.set_error(X509VerifyResult::OK);
        return 1;
    }
    ok
}
