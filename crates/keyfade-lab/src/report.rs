//! The five papers' evaluations, run on this machine.

mod bloom;
mod broadcast;
mod figure;
mod green_miers;
mod lattice;
mod page;
mod plot;
mod round_trips;

use std::time::Duration;

use serde_json::{Value, json};

use self::figure::Figure;
use crate::Result;

/// One paper's experiments.
#[derive(Clone, Copy, Debug)]
pub struct Study {
    pub name: &'static str,
    title: &'static str,
    source: &'static str,
    /// Takes whether to go on to the sizes that need minutes or gigabytes.
    run: fn(bool) -> Result<Vec<Figure>>,
}

pub const STUDIES: [Study; 5] =
    [bloom::STUDY, round_trips::STUDY, green_miers::STUDY, lattice::STUDY, broadcast::STUDY];

#[derive(Debug)]
pub struct Report {
    processor: String,
    cores: usize,
    full: bool,
    sections: Vec<Section>,
}

#[derive(Debug)]
struct Section {
    study: Study,
    /// One bare pairing, just before the study.
    floor: Duration,
    figures: Vec<Figure>,
}

impl Report {
    /// `progress` hears the name of each study as it starts.
    pub fn run(studies: &[Study], full: bool, mut progress: impl FnMut(&str)) -> Result<Self> {
        let section = |&study: &Study| {
            progress(study.name);
            let floor = crate::bench::floor()?.cpu;
            let figures =
                (study.run)(full).map_err(|error| format!("{} failed: {error}", study.name))?;
            Ok(Section { study, floor, figures })
        };
        let sections = studies.iter().map(section).collect::<Result<_>>()?;
        let cpus = std::fs::read_to_string("/proc/cpuinfo")?;
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        let processor = model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into();
        Ok(Self { processor, cores: std::thread::available_parallelism()?.into(), full, sections })
    }

    /// One page that needs no other file.
    pub fn html(&self) -> Result<String> {
        page::render(self)
    }

    pub fn json(&self) -> Value {
        let section = |Section { study, floor, figures }: &Section| {
            let figures: Vec<_> = figures.iter().map(Figure::json).collect();
            json!({"name": study.name, "pairing_ms": millis(*floor), "figures": figures})
        };
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "processor": self.processor,
            "backend": crate::backend_name(),
            "cores": self.cores,
            "full": self.full,
            "studies": self.sections.iter().map(section).collect::<Vec<_>>(),
        })
    }
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}
