//! Everything that depends on Linux in particular. The rest of keyfade asks only for Unix.

#[allow(unsafe_code, reason = "rustix lacks these socket options")]
pub mod fast_open;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_core::hash;
use keyfade_core::time::{BootTime, Reading};
use memmap2::{Advice, MmapMut};
use rustix::fs::{AtFlags, CWD, OFlags};
use rustix::net::sockopt;
use rustix::time::{ClockId, clock_gettime};

/// Names one run of the kernel.
pub type BootId = [u8; 16];

pub fn read_clocks() -> Reading {
    // The wall clock comes first, so that a pause between the two never looks like a step ahead.
    let wall = SystemTime::now().into();
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
    Reading { boot: BootTime::ZERO + uptime, wall }
}

pub fn boot_id() -> Option<BootId> {
    let id = fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    Some(hash::short("boot-id", &[&id]))
}

/// The machine's memory, in bytes.
pub fn total_memory() -> u64 {
    let system = rustix::system::sysinfo();
    (system.totalram as u128 * u128::from(system.mem_unit)) as u64
}

/// Keeps memory out of swap and core dumps, if the system allows that.
pub fn lock_memory(memory: &MmapMut) -> io::Result<()> {
    memory.advise(Advice::DontDump).and_then(|()| memory.lock())
}

/// A file in `directory` that has no name, so that not even `kill -9` can leave it behind. Some
/// filesystems have no such files.
pub fn nameless_file(directory: &Path, mode: u32) -> io::Result<File> {
    let flags = OFlags::TMPFILE.bits() as i32;
    File::options().read(true).write(true).mode(mode).custom_flags(flags).open(directory)
}

/// Gives a [`nameless_file`] a name that is not in use.
pub fn name_file(file: &File, name: &Path) -> io::Result<()> {
    let nameless = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(rustix::fs::linkat(CWD, nameless, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// Lets a new TCP socket's acknowledgements wait for data to travel with, from its first packet on.
pub fn delay_acknowledgements(socket: impl AsFd) -> io::Result<()> {
    Ok(sockopt::set_tcp_quickack(socket, false)?)
}

/// While a TCP socket is corked, it sends only full packets, or its last one.
pub fn cork(socket: impl AsFd, is_corked: bool) -> io::Result<()> {
    Ok(sockopt::set_tcp_cork(socket, is_corked)?)
}

/// The process that started this one.
#[derive(Debug)]
pub struct Parent(PathBuf);

impl Parent {
    pub fn find() -> Self {
        Self(format!("/proc/{}", std::os::unix::process::parent_id()).into())
    }

    /// The start of its program's file name.
    pub fn name(&self) -> io::Result<String> {
        fs::read_to_string(self.0.join("comm"))
    }

    pub fn working_directory(&self) -> PathBuf {
        self.0.join("cwd")
    }

    pub fn standard_error(&self) -> io::Result<File> {
        File::options().append(true).open(self.0.join("fd/2"))
    }
}
