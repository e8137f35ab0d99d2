//! One module for each subcommand: its arguments, and what it prints.

#[cfg(feature = "authority")]
pub(crate) mod authority;
#[cfg(feature = "files")]
pub(crate) mod backup;
#[cfg(feature = "lab")]
pub(crate) mod bench;
#[cfg(feature = "client")]
pub(crate) mod connect;
#[cfg(feature = "files")]
pub(crate) mod decrypt;
#[cfg(feature = "lab")]
pub(crate) mod demo;
#[cfg(feature = "files")]
mod editions;
#[cfg(feature = "files")]
pub(crate) mod encrypt;
#[cfg(feature = "files")]
pub(crate) mod forget;
#[cfg(feature = "files")]
pub(crate) mod group;
#[cfg(feature = "files")]
mod group_report;
pub(crate) mod inspect;
#[cfg(feature = "server")]
pub(crate) mod keeper;
#[cfg(feature = "files")]
pub(crate) mod keygen;
#[cfg(feature = "files")]
mod lists;
#[cfg(feature = "files")]
mod names;
#[cfg(feature = "files")]
pub(crate) mod passphrase;
#[cfg(feature = "lab")]
pub(crate) mod plan;
#[cfg(feature = "files")]
pub(crate) mod recipient;
#[cfg(feature = "files")]
pub(crate) mod restore;
#[cfg(feature = "server")]
pub(crate) mod serve;
#[cfg(feature = "server")]
mod server_options;
#[cfg(feature = "files")]
pub(crate) mod sign;
#[cfg(feature = "client")]
pub(crate) mod ticket;
#[cfg(any(feature = "client", feature = "server"))]
mod timer_options;
#[cfg(feature = "files")]
pub(crate) mod verify;

use std::path::Path;

use keyfade_flight::ServerKey;

use crate::failure::Failure;

fn read_server_key(path: &Path) -> Result<ServerKey, Failure> {
    let text = keyfade_vault::files::read(path, ServerKey::MAX_TEXT_LEN)?;
    ServerKey::from_text(&text).map_err(|error| match error {
        keyfade_flight::DecodeError::WrongKind => Failure::damaged(format_args!(
            "{path:?} holds no server key; use the server.pub from the server's state directory"
        )),
        error => keyfade_vault::Error::Damaged(path.to_owned(), error).into(),
    })
}
