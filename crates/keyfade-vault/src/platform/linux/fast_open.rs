//! TCP Fast Open (RFC 7413), which carries a connection's first bytes in its SYN.

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// The setting that turns Fast Open on: 1 for clients, 2 for servers, 3 for both.
pub const SETTING: &str = "net.ipv4.tcp_fastopen";

/// What to tell a client that asked for it in vain.
pub const OFF_FOR_CLIENTS: &str =
    "this system has TCP Fast Open turned off; set net.ipv4.tcp_fastopen to 1";

const TCP_ESTABLISHED: u8 = 1;

/// Whether the system lets clients use it.
pub fn is_on_for_clients() -> bool {
    setting() & 1 != 0
}

/// Whether the system lets servers use it.
pub fn is_on_for_servers() -> bool {
    setting() & 2 != 0
}

/// Call it before the socket connects. If the kernel has a cookie from the server, connecting then
/// succeeds at once and sends nothing, and the first write sends the SYN.
pub fn enable_for_client(socket: impl AsFd) -> io::Result<()> {
    set_option(socket, libc::TCP_FASTOPEN_CONNECT, 1)
}

/// Past `queue_len` unfinished handshakes, the kernel ignores the data in a SYN.
pub fn enable_for_listener(listener: impl AsFd, queue_len: u16) -> io::Result<()> {
    set_option(listener, libc::TCP_FASTOPEN, queue_len.into())
}

/// Whether an accepted socket's peer has finished TCP's handshake, and so proved its address. A socket in
/// any other state may have had only a forged SYN, even if it has been reset since.
pub fn is_established(socket: impl AsFd) -> bool {
    // The state is the first byte of `tcp_info`, and the kernel cuts that to the length given.
    let (mut state, mut len, socket) = (0u8, 1, socket.as_fd().as_raw_fd());
    // SAFETY: the descriptor is open, and `state` has room for `len` bytes.
    let result = unsafe {
        libc::getsockopt(
            socket,
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut state).cast(),
            &mut len,
        )
    };
    result == 0 && state == TCP_ESTABLISHED
}

fn set_option(socket: impl AsFd, option: c_int, value: c_int) -> io::Result<()> {
    let (socket, len) = (socket.as_fd().as_raw_fd(), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the descriptor is open, and `value` has `len` bytes.
    let result = unsafe {
        libc::setsockopt(socket, libc::IPPROTO_TCP, option, (&raw const value).cast(), len)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn setting() -> u32 {
    let text = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_fastopen").unwrap_or_default();
    text.trim().parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn a_socket_that_was_reset_proves_no_address() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut accepted, _) = listener.accept().unwrap();
        assert!(super::is_established(&accepted));
        rustix::net::sockopt::set_socket_linger(&client, Some(Default::default())).unwrap();
        drop(client);
        assert!(accepted.read(&mut [0]).is_err() && !super::is_established(&accepted));
    }
}
