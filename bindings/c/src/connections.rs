//! What a program passes to the functions of `keyfade_openssl.h`.

use std::ffi::c_char;
use std::time::Duration;

use keyfade_bindings::tls::{Client, Options};
use keyfade_bindings::{Error, Result};

use crate::handle::{Handle, give_handle, object};
use crate::status::{keyfade_status, status};
use keyfade_bindings::c::{output, path, text};

/// The options of `keyfade serve` that have these names. Zero or null means the default.
#[repr(C)]
pub struct keyfade_server_options {
    /// The name that clients verify. Flights for any other are turned down.
    pub server_name: *const c_char,
    pub alpn: *const c_char,
    pub scheme: *const c_char,
    /// Connections a second.
    pub rate: f64,
    pub epoch_seconds: u64,
    pub clearance_window_seconds: u64,
    pub new_key: bool,
    pub trust_clock: bool,
    /// Room for later options. Leave it zero.
    pub reserved: [u64; 8],
}

/// What a program knows about one server: its key, its clock, and how its last flights went.
pub struct keyfade_client;

impl Handle for keyfade_client {
    type Object = Client;
}

/// Reads the server.pub at this path.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_client_open(
    server_pub: *const c_char,
    out: *mut *mut keyfade_client,
) -> keyfade_status {
    give_handle(out, || Client::open(path(server_pub, "the path of server.pub")?))
}

/// Whether keyfade_openssl_refresh is due: after the first connection and then weekly, to check the
/// server's certificate; after a flight that was not accepted; and before the key runs out. Until
/// then connections still work, perhaps without early data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_client_wants_refresh(
    client: *const keyfade_client,
    out: *mut bool,
) -> keyfade_status {
    status(|| {
        output(out, false, "the output pointer for the answer")?
            .write(object(client)?.wants_refresh());
        Ok(())
    })
}

impl keyfade_server_options {
    pub(crate) unsafe fn read(&self) -> Result<Options<'_>> {
        if self.reserved != [0; 8] {
            return Err(Error::usage("reserved options are set; zero them, or upgrade keyfade"));
        }
        let optional = |start: *const c_char, name| (!start.is_null()).then(|| text(start, name));
        let seconds = |count| (count > 0).then(|| Duration::from_secs(count));
        Ok(Options {
            server_name: optional(self.server_name, "the server name").transpose()?,
            alpn: optional(self.alpn, "the ALPN protocol").transpose()?,
            scheme: optional(self.scheme, "the scheme").transpose()?,
            rate: (self.rate != 0.0).then_some(self.rate),
            epoch: seconds(self.epoch_seconds),
            clearance_window: seconds(self.clearance_window_seconds),
            new_key: self.new_key,
            trust_clock: self.trust_clock,
        })
    }
}
