//! Shares one UDP socket between a server that drains and its successor.
//!
//! The older server goes on reading the socket, since only it can tell which datagrams belong to its
//! connections and unfinished handshakes. It passes the others on through a local socket, the *feed*. Both
//! servers send on the UDP socket. When the feed ends, the successor reads that socket itself.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use quinn::udp::RecvMeta;
use rustix::net::{SendAncillaryBuffer, SendFlags};
use tokio::io::Interest;
use tokio::net::UnixStream;

/// The sender's address and the local one, as text that is padded with spaces.
const HEADER_LEN: usize = 112;

/// The receiving end of a feed. Tokio has no type for a socket of messages, and only waits on this one.
#[derive(Debug)]
pub(super) struct Feed(UnixStream);

impl Feed {
    pub(super) fn new(socket: OwnedFd) -> io::Result<Self> {
        UnixStream::from_std(socket.into()).map(Self)
    }

    /// One datagram, or `None` at the feed's end.
    pub(super) fn poll_recv(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<Option<RecvMeta>> {
        loop {
            if ready!(self.0.poll_read_ready(cx)).is_err() {
                return Poll::Ready(None);
            }
            let mut header = [0; HEADER_LEN];
            let parts = &mut [IoSliceMut::new(&mut header), IoSliceMut::new(buffer)];
            let read = self.0.try_io(Interest::READABLE, || Ok(rustix::io::readv(&self.0, parts)?));
            if !read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                let len = read.ok().and_then(|len| len.checked_sub(HEADER_LEN));
                return Poll::Ready(len.and_then(|len| read_header(&header, len)));
            }
        }
    }
}

/// Drops the datagram if the feed is full or closed, as a network would.
pub(super) fn pass_on(feed: &OwnedFd, meta: &RecvMeta, datagram: &[u8]) {
    let local = meta.dst_ip.map(|ip| ip.to_string()).unwrap_or_default();
    let header = format!("{:HEADER_LEN$}", format!("{} {local}", meta.addr));
    let parts = [IoSlice::new(header.as_bytes()), IoSlice::new(datagram)];
    let _ = rustix::net::sendmsg(
        feed,
        &parts,
        &mut SendAncillaryBuffer::default(),
        SendFlags::NOSIGNAL,
    );
}

fn read_header(header: &[u8], len: usize) -> Option<RecvMeta> {
    let mut words = str::from_utf8(header).ok()?.split(' ');
    let addr: SocketAddr = words.next()?.parse().ok()?;
    let dst_ip: Option<IpAddr> = words.next()?.parse().ok();
    Some(RecvMeta { addr, len, stride: len, ecn: None, dst_ip })
}
