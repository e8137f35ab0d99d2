//! Messages with descriptors, between two processes that may both write to one state directory.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use keyfade_vault::{files, platform};
use rustix::fs::{OFlags, fcntl_getfl};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags,
};
use tokio::net::UnixListener;
use zeroize::Zeroizing;

use crate::directory::LOCK;

/// Each side's first message, which names the protocol's version.
const GREETING: &[u8] = b"keyfade succession 1";
/// A process that has not proved itself gets this long.
const GREETING_LIMIT: Duration = Duration::from_secs(1);
/// The longest flight, with room to spare.
const MAX_MESSAGE_LEN: usize = 64 << 10;
/// Linux passes no more in one message.
const MAX_DESCRIPTORS: usize = 253;
const BACKLOG: i32 = 1024;

/// Where a state directory's server takes requests. Make and use it within a Tokio runtime.
#[derive(Debug)]
pub struct Listener {
    socket: UnixListener,
    /// The lock file as it was at the start, since another could be put in its place. It holds no lock.
    proof: Arc<File>,
}

/// A connection whose other end has proved its right to the directory.
#[derive(Debug)]
pub struct Channel(OwnedFd);

/// A connection whose other end has proved nothing yet.
#[derive(Debug)]
pub struct Stranger(Channel, Arc<File>);

impl Listener {
    /// Call it with the directory locked.
    pub fn bind(directory: &Path) -> io::Result<Self> {
        let socket = platform::message_socket(SocketFlags::NONBLOCK)?;
        net::bind(&socket, &address_for(&open_lock(directory)?)?)?;
        net::listen(&socket, BACKLOG)?;
        Self::inherit(socket, directory)
    }

    pub(super) fn inherit(socket: OwnedFd, directory: &Path) -> io::Result<Self> {
        Ok(Self {
            socket: UnixListener::from_std(socket.into())?,
            proof: open_lock(directory)?.into(),
        })
    }

    /// Takes only root and this process's own user. This is safe to cancel.
    pub async fn accept(&self) -> io::Result<Stranger> {
        loop {
            let (socket, _) = self.socket.accept().await?;
            if [0, rustix::process::geteuid().as_raw()].contains(&socket.peer_cred()?.uid()) {
                let socket = socket.into_std()?;
                socket.set_nonblocking(false)?;
                return Ok(Stranger(Channel(socket.into()), self.proof.clone()));
            }
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Stranger {
    /// Blocks until it has proved itself. Each later message may take up to `limit`.
    pub fn verify(self, limit: Duration) -> io::Result<Channel> {
        let Self(channel, lock) = self;
        channel.set_limit(GREETING_LIMIT)?;
        channel.check_proof(&lock)?;
        channel.send(GREETING, &[lock.as_fd()])?;
        channel.set_limit(limit).map(|()| channel)
    }
}

impl Channel {
    /// `None` if no server listens for the directory. Each message may take up to `limit`.
    pub fn connect(directory: &Path, limit: Duration) -> io::Result<Option<Self>> {
        let Ok(lock) = open_lock(directory) else { return Ok(None) };
        let channel = Self(platform::message_socket(SocketFlags::empty())?);
        channel.set_limit(GREETING_LIMIT)?;
        let address = address_for(&lock)?;
        match retry_on_intr(|| net::connect(&channel.0, &address)) {
            Err(Errno::CONNREFUSED | Errno::AGAIN) => return Ok(None),
            connected => connected?,
        }
        // Any user can take the name, and must not be sent the proof.
        let owner = net::sockopt::socket_peercred(&channel.0)?.uid;
        let trusted = [0, rustix::process::geteuid().as_raw(), lock.metadata()?.uid()];
        if !trusted.contains(&owner.as_raw()) {
            return Ok(None);
        }
        channel.set_limit(limit)?;
        channel.send(GREETING, &[lock.as_fd()])?;
        channel.check_proof(&lock).map(|()| Some(channel))
    }

    pub(super) fn send(&self, message: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("there are too many sockets to hand over"));
        }
        let parts = [IoSlice::new(message)];
        retry_on_intr(|| net::sendmsg(&self.0, &parts, &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    pub(super) fn receive(&self) -> io::Result<(Zeroizing<Vec<u8>>, Vec<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut message = Zeroizing::new(vec![0; MAX_MESSAGE_LEN]);
        let parts = &mut [IoSliceMut::new(&mut message)];
        let flags = RecvFlags::CMSG_CLOEXEC;
        let len = retry_on_intr(|| net::recvmsg(&self.0, parts, &mut control, flags))?.bytes;
        let mut descriptors = Vec::new();
        for part in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = part {
                descriptors.extend(received);
            }
        }
        if len == 0 {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the other server has stopped",
            ));
        }
        message.truncate(len);
        Ok((message, descriptors))
    }

    fn check_proof(&self, lock: &File) -> io::Result<()> {
        let (message, descriptors) = self.receive()?;
        let is_proof = |descriptor: OwnedFd| {
            let is_writable = fcntl_getfl(&descriptor)? & OFlags::ACCMODE == OFlags::RDWR;
            let is_lock = files::is_same(&File::from(descriptor).metadata()?, &lock.metadata()?);
            io::Result::Ok(is_writable && is_lock)
        };
        match *message == GREETING && descriptors.into_iter().next().map_or(Ok(false), is_proof)? {
            true => Ok(()),
            false => Err(io::Error::other("the other process has no right to the state directory")),
        }
    }

    fn set_limit(&self, limit: Duration) -> io::Result<()> {
        set_socket_timeout(&self.0, Timeout::Recv, Some(limit))?;
        Ok(set_socket_timeout(&self.0, Timeout::Send, Some(limit))?)
    }
}

fn open_lock(directory: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(directory.join(LOCK))
}

/// The name is in no file system, so a copy of the directory has neither the socket nor its name.
fn address_for(lock: &File) -> io::Result<SocketAddrUnix> {
    let status = lock.metadata()?;
    platform::nameless_address(&format!("keyfade/{}/{}", status.dev(), status.ino()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(60);

    #[tokio::test]
    async fn only_a_writable_descriptor_of_the_lock_file_is_a_proof() {
        let state = tempfile::tempdir().unwrap();
        assert!(Channel::connect(state.path(), LIMIT).unwrap().is_none());
        let lock = crate::lock_for_serving(state.path()).unwrap();
        assert!(Channel::connect(state.path(), LIMIT).unwrap().is_none());
        let listener = Listener::bind(state.path()).unwrap();
        let read_only = File::open(state.path().join(LOCK)).unwrap();
        std::fs::remove_file(state.path().join(LOCK)).unwrap();
        let other = crate::lock_for_serving(state.path()).unwrap();
        for (proof, passes) in
            [(Some(&lock), true), (Some(&read_only), false), (Some(&other), false), (None, false)]
        {
            let client = Channel(platform::message_socket(SocketFlags::empty()).unwrap());
            net::connect(&client.0, &address_for(&lock).unwrap()).unwrap();
            client.send(GREETING, proof.map(File::as_fd).as_slice()).unwrap();
            assert_eq!(listener.accept().await.unwrap().verify(LIMIT).is_ok(), passes);
            assert_eq!(client.receive().is_ok(), passes);
        }
    }
}
