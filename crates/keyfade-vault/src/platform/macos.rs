//! macOS. Each item does what its namesake for Linux does, or says that it cannot.

use std::ffi::{CStr, OsStr, c_int};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Duration;

pub use libc::malloc_size as block_len;
use rustix::io::Errno;

/// Fast Open needs `connectx` here, which tokio's sockets do not use.
pub mod fast_open {
    pub const OFF_FOR_CLIENTS: &str = "keyfade has no TCP Fast Open on macOS";

    pub fn is_on_for_clients() -> bool {
        false
    }

    pub fn enable_for_client(_: impl super::AsFd) -> std::io::Result<()> {
        super::unsupported()
    }
}

/// `Instant` and `CLOCK_UPTIME_RAW` stop while the machine sleeps. This clock does not, and is never adjusted.
pub(super) fn uptime() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer comes from a reference of the right type.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub(super) fn boot_name() -> io::Result<Vec<u8>> {
    Ok(setting::<64>(c"kern.bootsessionuuid")?.into())
}

/// Here `fsync` leaves data in the drive's cache, where writes can also change their order. It is all
/// that some network filesystems offer, and there the server decides what it means.
pub fn sync(file: &File) -> io::Result<()> {
    match rustix::fs::fcntl_fullfsync(file) {
        Err(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) => Ok(rustix::fs::fsync(file)?),
        result => Ok(result?),
    }
}

pub fn sync_contents(file: &File) -> io::Result<()> {
    sync(file)
}

/// The first call hands every file to its drive, and the second empties that drive's cache.
pub fn sync_filesystem(directory: &File) -> io::Result<()> {
    rustix::fs::sync();
    sync(directory)
}

pub fn limit_retransmission(socket: impl AsFd, limit: Duration) -> io::Result<()> {
    /// From `<netinet/tcp.h>`. It counts in seconds.
    const TCP_RXT_CONNDROPTIME: c_int = 0x80;
    let (socket, seconds) = (socket.as_fd().as_raw_fd(), limit.as_secs() as c_int);
    let (value, len) = ((&raw const seconds).cast(), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the descriptor is open, and `value` has `len` bytes.
    checked(unsafe {
        libc::setsockopt(socket, libc::IPPROTO_TCP, TCP_RXT_CONNDROPTIME, value, len)
    })
}

pub fn memory_limit() -> u64 {
    setting(c"hw.memsize").map_or(u64::MAX, u64::from_ne_bytes)
}

/// The limit on core files stops dumps here. Other processes are kept out by the system's own policy.
pub fn forbid_dumps() -> io::Result<()> {
    unsupported()
}

pub fn nameless_file(_: &Path, _: u32) -> io::Result<File> {
    unsupported()
}

pub fn name_file(_: &File, _: &Path) -> io::Result<()> {
    unsupported()
}

pub fn delay_acknowledgements(_: impl AsFd) -> io::Result<()> {
    unsupported()
}

/// `TCP_NOPUSH` does not send what it holds when it is turned off.
pub fn cork(_: impl AsFd, _: bool) -> io::Result<()> {
    unsupported()
}

#[derive(Debug)]
pub struct Parent(c_int);

impl Parent {
    pub fn find() -> Self {
        Self(std::os::unix::process::parent_id() as c_int)
    }

    pub fn name(&self) -> io::Result<String> {
        let mut name = [0u8; 64];
        // SAFETY: the buffer has the length given.
        let len = unsafe { libc::proc_name(self.0, name.as_mut_ptr().cast(), name.len() as u32) };
        Ok(String::from_utf8_lossy(&name[..len.max(0) as usize]).into())
    }

    /// It is empty if the system does not tell.
    pub fn working_directory(&self) -> PathBuf {
        // SAFETY: the structure holds only numbers, and the call writes at most the length given.
        let paths = unsafe {
            let mut paths: libc::proc_vnodepathinfo = std::mem::zeroed();
            let (buffer, len) = ((&raw mut paths).cast(), size_of_val(&paths) as c_int);
            libc::proc_pidinfo(self.0, libc::PROC_PIDVNODEPATHINFO, 0, buffer, len);
            paths
        };
        let bytes = paths.pvi_cdir.vip_path.as_flattened().iter().map(|&byte| byte as u8);
        OsStr::from_bytes(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into()
    }

    /// Another process's descriptors cannot be opened, so this is the terminal that both share.
    pub fn standard_error(&self) -> io::Result<File> {
        File::options().append(true).open("/dev/tty")
    }
}

/// A kernel setting of up to `N` bytes, padded with zeros.
fn setting<const N: usize>(name: &CStr) -> io::Result<[u8; N]> {
    let (mut value, mut len) = ([0; N], N);
    // SAFETY: the name ends with a zero, and the buffer has `len` bytes.
    checked(unsafe {
        libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut len, null_mut(), 0)
    })?;
    Ok(value)
}

fn checked(result: c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn unsupported<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}
