//! The `keyfade` command, run as a user would run it.

mod authority;
mod backups;
mod crash;
mod deploys;
mod devices;
mod editions;
mod evidence;
mod faults;
mod files;
mod folders;
mod frozen_records;
mod frozen_stores;
mod groups;
mod impostor;
mod layout;
mod limits;
mod lists;
mod memory;
mod messages;
mod mistakes;
mod names;
mod operations;
mod overload;
mod quic;
mod rosters;
mod routes;
#[path = "../support/mod.rs"]
mod support;
mod traitors;
mod tunnel;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use support::*;

fn dial(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket
}
