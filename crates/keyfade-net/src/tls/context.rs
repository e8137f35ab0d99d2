//! The OpenSSL settings that all of our connections share.

use keyfade_flight::endpoint::{MAX_EARLY_DATA, REFRESH_ALPN};
use openssl::error::ErrorStack;
use openssl::ssl::{
    ExtensionContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslRef,
    SslSessionCacheMode, SslVersion,
};

use super::ffi::{self, CIPHER_SUITE};

const ALLOW_NO_DHE_KEX: SslOptions = SslOptions::from_bits_retain(1 << 10);
const IGNORE_UNEXPECTED_EOF: SslOptions = SslOptions::from_bits_retain(1 << 7);
/// No session ticket, encrypt-then-MAC or extended master secret. Only TLS 1.2 reads those extensions.
const NO_OLD_EXTENSIONS: SslOptions = SslOptions::from_bits_retain(1 << 14 | 1 << 19 | 1);

/// The messages in which our own extensions travel.
pub(super) const EXTENSION_CONTEXT: ExtensionContext = ExtensionContext::CLIENT_HELLO
    .union(ExtensionContext::TLS1_3_ENCRYPTED_EXTENSIONS)
    .union(ExtensionContext::TLS1_3_ONLY);

/// Sets everything that we rely on, since the host's OpenSSL configuration can change defaults.
pub(crate) fn new_context(groups: &str) -> Result<SslContextBuilder, ErrorStack> {
    ffi::wipe_openssl_memory();
    let mut builder = SslContextBuilder::new(SslMethod::tls())?;
    builder.set_min_proto_version(Some(SslVersion::TLS1_3))?;
    builder.set_max_proto_version(Some(SslVersion::TLS1_3))?;
    builder.set_ciphersuites(CIPHER_SUITE)?;
    builder.set_groups_list(groups)?;
    builder.clear_options(ALLOW_NO_DHE_KEX | IGNORE_UNEXPECTED_EOF);
    builder.set_options(NO_OLD_EXTENSIONS);
    builder.set_mode(SslMode::RELEASE_BUFFERS | SslMode::ACCEPT_MOVING_WRITE_BUFFER);
    builder.set_session_cache_mode(SslSessionCacheMode::OFF);
    builder.set_num_tickets(0)?;
    builder.set_max_early_data(MAX_EARLY_DATA)?;
    ffi::enable_psk(&mut builder)?;
    Ok(builder)
}

/// Whether the handshake settled on a key refresh in place of the service.
pub(crate) fn is_refresh(ssl: &SslRef) -> bool {
    ssl.selected_alpn_protocol() == Some(REFRESH_ALPN.as_bytes())
}

/// One protocol as an ALPN list. Its name is at most 255 bytes.
pub(super) fn alpn_list(protocol: &str) -> Vec<u8> {
    [&[protocol.len() as u8], protocol.as_bytes()].concat()
}
