//! CPU time and memory, as the kernel counts them.

use std::hint::black_box;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::Result;

pub(crate) fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub(crate) fn process_cpu() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The median CPU time of `work` on this thread, over `runs` calls.
pub(crate) fn median_cpu<T>(runs: usize, mut work: impl FnMut() -> Result<T>) -> Result<Duration> {
    let run = |_| {
        let start = thread_cpu();
        black_box(work()?);
        Ok(thread_cpu() - start)
    };
    Ok(median((0..runs).map(run).collect::<Result<_>>()?))
}

/// Runs `work` with all of its parallel parts on one thread, whose CPU time is then the whole cost.
pub(crate) fn on_one_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(work)
}

pub(crate) fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// This process's resident memory, in bytes.
pub(crate) fn resident_bytes() -> Result<u64> {
    resident_bytes_of(std::process::id())
}

pub(crate) fn resident_bytes_of(process: u32) -> Result<u64> {
    let counts = std::fs::read_to_string(format!("/proc/{process}/statm"))?;
    let pages: u64 = counts.split(' ').nth(1).unwrap_or_default().parse()?;
    Ok(pages * rustix::param::page_size() as u64)
}

/// Runs `work`, and returns the most resident memory that this process had meanwhile, in bytes.
pub(crate) fn peak_resident_bytes(work: impl FnOnce() -> Result<()>) -> Result<u64> {
    std::fs::write("/proc/self/clear_refs", "5")?;
    work()?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default();
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}
