//! keyfade against programs that know nothing of it. A missing program or setting fails its test.

mod accounts;
mod age;
mod cluster;
mod deploys;
mod devices;
mod disk_faults;
mod expiry;
mod gnupg;
mod guides;
mod namespaces;
mod observers;
mod redis;
mod redis_model;
mod sops;
mod ssh;
mod store;
#[path = "../support/mod.rs"]
mod support;
mod tls;

use std::fs;

use support::*;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}; docs/architecture.md says to what"))
}
