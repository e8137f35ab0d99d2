use std::fs;
use std::path::Path;

use indicatif::ProgressBar;
use keyfade_lab::report::{Report, STUDIES};

use crate::failure::Failure;
use crate::log;

pub(super) fn run(filter: &str, full: bool, directory: &Path) -> Result<(), Failure> {
    let studies: Vec<_> =
        STUDIES.into_iter().filter(|study| study.name.starts_with(filter)).collect();
    if studies.is_empty() {
        let names = STUDIES.map(|study| study.name).join(", ");
        return Err(Failure::usage(format_args!(
            "{filter:?} selects no study; the names are {names}"
        )));
    }
    // Before minutes of work.
    let writable = || Ok(rustix::fs::access(directory, rustix::fs::Access::WRITE_OK)?);
    fs::create_dir_all(directory)
        .and_then(|()| writable())
        .map_err(keyfade_vault::Error::io("write to", directory))?;
    super::warn_if_unoptimised();

    let bar = ProgressBar::new(studies.len() as u64);
    let report = log::muted(|| Report::run(&studies, full, |_| bar.inc(1)));
    bar.finish_and_clear();
    let report = report.map_err(Failure::other)?;
    let page = report.html().map_err(Failure::other)?;
    for (name, text) in [("data.json", format!("{}\n", report.json())), ("index.html", page)] {
        let path = directory.join(name);
        fs::write(&path, text).map_err(keyfade_vault::Error::io("write", &path))?;
    }
    tracing::info!("wrote {:?}", directory.join("index.html"));
    Ok(())
}
