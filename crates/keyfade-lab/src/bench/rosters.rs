//! One day's sync of a large list, in which one row in a hundred has changed: half join and half leave.
//!
//! It runs from opening the directory and the list until the last write is durable. The bytes are the
//! whole process's peak memory.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use keyfade_authority::{AuthorityOptions, Register};
use keyfade_broadcast::{Parameters, Scheme};
use keyfade_file::Editions;
use keyfade_file::group::{GroupDirectory, GroupOptions};
use keyfade_file::list::List;

use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{peak_resident_bytes, process_cpu};

/// The members join this many at a time, so that their files never fill the disk.
const JOINERS_AT_ONCE: u32 = 200_000;

/// Given the directory, the list and a place for new files, it returns the number of changes.
type Sync = fn(&Path, &List, &Path) -> Result<usize>;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let mut all = Vec::new();
    for (size, rows) in [("200k", 200_000), ("2m", 2_000_000)] {
        let authority = move || {
            let create = |path: &Path| Ok(AuthorityOptions::default().create(path).map(drop)?);
            one_day(rows, create, sync_authority)
        };
        let group = move || {
            let options = GroupOptions::new(Parameters::new(Scheme::Bgw, 2 * rows)?);
            one_day(rows, |path| Ok(options.create(path, drop).map(drop)?), sync_group)
        };
        all.push(Benchmark::new(format!("sync/{size}/authority"), authority).heavy());
        all.push(Benchmark::new(format!("sync/{size}/group"), group).heavy());
    }
    all
}

fn one_day(rows: u32, create: impl FnOnce(&Path) -> Result<()>, sync: Sync) -> Result<Measurement> {
    let scratch = tempfile::tempdir()?;
    let [directory, export, output] =
        ["dir", "export.csv", "out"].map(|it| scratch.path().join(it));
    let run = || sync(&directory, &List::open(&export)?.rows_where("status", "active"), &output);
    create(&directory)?;
    for end in (JOINERS_AT_ONCE..=rows).step_by(JOINERS_AT_ONCE as usize) {
        write_export(&export, 0..end)?;
        run()?;
        fs::remove_dir_all(&output)?;
    }
    write_export(&export, rows / 200..rows + rows / 200)?;
    keyfade_vault::files::sync_all_in(scratch.path())?;

    let (cpu, start) = (process_cpu(), Instant::now());
    let peak = peak_resident_bytes(|| match run()? {
        changes if changes == rows as usize / 100 => Ok(()),
        changes => Err(format!("the sync found {changes} changes").into()),
    })?;
    Ok(Measurement { cpu: process_cpu() - cpu, wall: Some(start.elapsed()), bytes: Some(peak) })
}

/// Multiplying by an odd number scatters the addresses, and keeps them distinct.
fn write_export(path: &Path, people: Range<u32>) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "Name,Email,Status")?;
    for id in people.map(|number| number.wrapping_mul(2_654_435_761)) {
        writeln!(file, "Person {id:x},p{id:x}@example.com,active")?;
    }
    file.flush()
}

fn sync_authority(directory: &Path, list: &List, output: &Path) -> Result<usize> {
    let (mut register, now) = (Register::open(directory)?, SystemTime::now());
    let plan = register.plan_sync(list, now)?;
    register.sync(&plan, output, (now, now + Duration::from_secs(86_400)), || ())?;
    Ok(plan.changes().joiners.len() + plan.changes().leavers.len())
}

fn sync_group(directory: &Path, list: &List, output: &Path) -> Result<usize> {
    let mut group =
        GroupDirectory::open(directory, &mut |_| Err(io::Error::other("no passphrase")))?
            .with_editions(Editions::at(directory.with_file_name("editions")));
    let changes = group.changes(list)?;
    group.sync(&changes, output, SystemTime::now(), || ())?;
    Ok(changes.joiners.len() + changes.leavers.len())
}
