use std::ffi::c_char;

use keyfade_bindings::c::{give_handle, path, text};
use keyfade_bindings::{Error, Result, handles};
use keyfade_bindings_client::{Client, Options, Transport};

use crate::status::{keyfade_net_status, status};

/// What a program knows about one server. Keep it: its later flights cost less than its first.
pub struct keyfade_net_client;

/// How a client reaches its server.
#[repr(C)]
#[allow(dead_code, reason = "only C makes them")]
pub enum keyfade_net_transport {
    KEYFADE_NET_TCP,
    KEYFADE_NET_QUIC,
    /// QUIC, and TCP where UDP is blocked.
    KEYFADE_NET_QUIC_OR_TCP,
}

/// The options of `keyfade connect` that have these names. Zero or null means the default.
#[repr(C)]
pub struct keyfade_net_options {
    /// The path of the server's server.pub.
    pub server_key: *const c_char,
    /// A keyfade_net_transport.
    pub transport: u32,
    /// The paths of this client's PEM certificate and its key.
    pub cert: *const c_char,
    pub cert_key: *const c_char,
    pub ca: *const c_char,
    pub crl: *const c_char,
    pub server_name: *const c_char,
    pub cache: *const c_char,
    /// It gives up post-quantum secrecy.
    pub compact: bool,
    pub idempotent: bool,
    pub no_early_data: bool,
    /// Room for later options. Leave it zero.
    pub reserved: [u64; 8],
}

/// Makes a client for the server at "host:port", and reads its files. Nothing connects yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_net_client_open(
    address: *const c_char,
    options: *const keyfade_net_options,
    out: *mut *mut keyfade_net_client,
) -> keyfade_net_status {
    status(|| {
        give_handle(out, || {
            let options = options.as_ref().map(|options| options.read()).transpose()?;
            Client::new(text(address, "the address")?, options.unwrap_or_default())
        })
    })
}

/// Reads the client's certificate, key, authorities and revocation lists again.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_net_client_reload(
    client: *const keyfade_net_client,
) -> keyfade_net_status {
    status(|| handles::get::<Client>(client.addr())?.reload())
}

impl keyfade_net_options {
    unsafe fn read(&self) -> Result<Options> {
        if self.reserved != [0; 8] {
            return Err(Error::usage("reserved options are set; zero them, or upgrade keyfade"));
        }
        let file = |start: *const c_char| {
            (!start.is_null()).then(|| path(start, "a path").map(Into::into))
        };
        let name = (!self.server_name.is_null()).then(|| text(self.server_name, "the server name"));
        Ok(Options {
            server_key: file(self.server_key).transpose()?,
            transport: Transport::numbered(self.transport.into())?,
            cert: file(self.cert).transpose()?,
            cert_key: file(self.cert_key).transpose()?,
            ca: file(self.ca).transpose()?,
            crl: file(self.crl).transpose()?,
            server_name: name.transpose()?.map(Into::into),
            cache: file(self.cache).transpose()?,
            compact: self.compact,
            idempotent: self.idempotent,
            no_early_data: self.no_early_data,
        })
    }
}
