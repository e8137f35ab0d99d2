//! A network namespace with one TUN device. It has no name, and goes away with its threads and sockets.

use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::process::Command;

use tokio::runtime::Runtime;

use crate::Result;

const DEVICE: &str = "link0";

/// Whatever [`Self::run`] runs is in the namespace, and so are the threads and processes that it starts.
#[derive(Debug)]
pub struct Host(Runtime);

impl Host {
    /// Also returns the device. `route` is a command for `ip`.
    pub(super) fn new(address: Ipv4Addr, route: &'static str) -> Result<(Self, File)> {
        let set_up = move || -> Result<_> {
            // SAFETY: this changes only the network of this thread, which has no socket yet.
            check(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
            let device = make_device()?;
            let address = format!("address add {address}/24 dev {DEVICE}");
            for command in ["link set lo up", &address, &format!("link set {DEVICE} up"), route] {
                let output = Command::new("ip").args(command.split(' ')).output()?;
                if !output.status.success() {
                    return Err(String::from_utf8_lossy(&output.stderr).trim().into());
                }
            }
            fs::write("/proc/sys/net/ipv4/tcp_fastopen", "3")?;
            // A runtime's threads inherit the namespace of the thread that starts them.
            Ok((Self(Runtime::new()?), device))
        };
        std::thread::spawn(set_up).join().map_err(|_| "the thread failed")?.map_err(|cause| {
            let needs = "iproute2's `ip`, /dev/net/tun, and root or `unshare --map-root-user`";
            format!("cannot make a network namespace: {cause}; that takes {needs}").into()
        })
    }

    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.block_on(self.0.spawn(work))?
    }
}

fn make_device() -> io::Result<File> {
    let device = File::options().read(true).write(true).open("/dev/net/tun")?;
    // SAFETY: zeros are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name.iter_mut().zip(DEVICE.bytes()).for_each(|(to, byte)| *to = byte as _);
    request.ifr_ifru.ifru_flags = (libc::IFF_TUN | libc::IFF_NO_PI) as _;
    // SAFETY: the descriptor is open, and this command takes an `ifreq`.
    check(unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request) })
        .map(|()| device)
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
