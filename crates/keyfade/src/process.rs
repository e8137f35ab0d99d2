//! The process around a command: its limits, log and progress display.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::log;

/// If this variable is set, a debugger or profiler without privileges can read the process.
const ALLOW_DEBUGGER: &str = "KEYFADE_ALLOW_DEBUGGER";

/// Sets the limits, and starts the log.
pub(crate) fn start(log: log::Options, is_daemon: bool) {
    set_limits();
    log::start(log, is_daemon);
}

/// Turns core dumps off, and takes all the descriptors and locked memory that we are allowed.
fn set_limits() {
    // No limit stops a dump that goes to a crash reporter's socket. A program that this one starts is
    // dumpable again, and has only the limit, which must be 1 to stop a dump that goes to a pipe.
    if std::env::var_os(ALLOW_DEBUGGER).is_none() {
        let _ = keyfade_vault::platform::forbid_dumps();
    }
    let smallest = getrlimit(Resource::Core).maximum.map_or(1, |allowed| allowed.min(1));
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(smallest), maximum: Some(smallest) });
    for resource in [Resource::Nofile, Resource::Memlock] {
        let maximum = getrlimit(resource).maximum;
        let _ = setrlimit(resource, Rlimit { current: maximum, maximum });
    }
}

/// Shows that `work` is running, on a terminal only.
#[cfg(any(feature = "files", feature = "server"))]
pub(crate) fn with_spinner<T>(message: &str, work: impl FnOnce() -> T) -> T {
    let spinner = indicatif::ProgressBar::new_spinner().with_message(message.to_owned());
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(std::time::Duration::from_millis(250));
    }
    let result = work();
    spinner.finish_and_clear();
    result
}
