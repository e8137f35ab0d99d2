//! The `keyfade` command, run as a user would run it.

mod authority;
mod crash;
mod devices;
mod faults;
mod files;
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
mod quic;
#[path = "../support/mod.rs"]
mod support;
mod traitors;
mod tunnel;

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use support::*;

/// A TCP service that gives each connection to `handle`, on a thread of its own.
fn upstream(handle: impl Fn(TcpStream) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            socket.set_read_timeout(Some(DEADLINE)).unwrap();
            let handle = handle.clone();
            std::thread::spawn(move || handle(socket));
        }
    });
    address
}

fn echo() -> String {
    upstream(|socket| drop(std::io::copy(&mut &socket, &mut &socket)))
}

fn dial(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket
}
