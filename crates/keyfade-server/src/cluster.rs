//! Drives [`keyfade_flight::cluster`] against Redis: a keeper that alone holds the secret key, and
//! servers that share the slots that it installs.

mod catalog_file;
mod keeper;
mod link;
pub(crate) mod store;

pub use catalog_file::{check_server_directory, enrol, read_directory};
pub use keeper::ClusterKeeper;
pub use store::check_store;
