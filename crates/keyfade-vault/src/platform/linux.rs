//! Linux, where all of keyfade runs.

#[allow(unsafe_code, reason = "rustix lacks these socket options")]
pub mod fast_open;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use memmap2::{Advice, MmapMut};
use rustix::fs::{AtFlags, CWD, OFlags};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use rustix::time::{ClockId, clock_gettime};

/// The size of a block from `malloc`.
pub use libc::malloc_usable_size as block_len;

/// Time since the machine started, including any time that it slept.
pub(super) fn uptime() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

pub(super) fn boot_name() -> io::Result<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id")
}

/// Makes a file or directory survive a power cut.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Makes a file's contents survive a power cut.
pub fn sync_contents(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// Makes all that was written to a directory's filesystem survive a power cut. For thousands of files
/// this is far quicker than a sync of each.
pub fn sync_filesystem(directory: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(directory)?)
}

/// Breaks a TCP connection whose data goes unacknowledged for so long.
pub fn limit_retransmission(socket: impl AsFd, limit: Duration) -> io::Result<()> {
    Ok(sockopt::set_tcp_user_timeout(socket, limit.as_millis() as u32)?)
}

/// How many bytes of memory this process can have: the machine's, or less under a control group.
pub fn memory_limit() -> u64 {
    let system = rustix::system::sysinfo();
    let total = (system.totalram as u128 * u128::from(system.mem_unit)) as u64;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_memory_limit(Path::new("/sys/fs/cgroup"), &groups).map_or(total, |limit| limit.min(total))
}

/// The lowest limit of the process's group and those above it, in version 1 or 2 of control groups.
fn group_memory_limit(mount: &Path, groups: &str) -> Option<u64> {
    let files = groups.lines().filter_map(|line| match *Vec::from_iter(line.splitn(3, ':')) {
        [_, "", group] => Some((mount.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let limits = files.flat_map(|(root, group, name)| {
        let ancestors = Path::new(group.trim_start_matches('/')).ancestors();
        ancestors.filter_map(move |it| {
            fs::read_to_string(root.join(it).join(name)).ok()?.trim().parse().ok()
        })
    });
    limits.min()
}

/// Keeps this process out of core dumps, wherever they are sent, and other processes of its user out of
/// its memory.
pub fn forbid_dumps() -> io::Result<()> {
    Ok(rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?)
}

/// A file that is only in memory, and has no name.
pub fn memory_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("keyfade", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// A local socket that keeps messages apart, and reports its peer's end.
pub fn message_socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

/// Two connected [`message_socket`]s that never block.
pub fn message_socket_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?)
}

/// A local address that is in no file system, and is free again when its socket closes.
pub fn nameless_address(name: &str) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_a_control_group_and_its_parents_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "2000\n"),
            ("pod/app/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        let groups = ["0::/pod/app\n", "5:cpu:/pod\n4:memory:/docker/1\n", "0::/\n"];
        assert_eq!(
            groups.map(|it| group_memory_limit(mount.path(), it)),
            [Some(2000), Some(3000), None]
        );
    }
}
