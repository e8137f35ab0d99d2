mod gpu;
mod link;
mod report;

use std::path::PathBuf;

use indicatif::ProgressBar;
use keyfade_lab::backend_name;
use keyfade_lab::bench::{self, Measurement};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::report::print_line;
use crate::{log, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Run only the benchmarks whose names start with this; `link` measures slow and lossy links, in network namespaces
    filter: Option<String>,
    /// Include those that take minutes or gigabytes; naming one in full runs it too
    #[arg(long)]
    full: bool,
    /// Add the cluster/ rows, measured on the Redis at this URL
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Compare NTRU batches on an NVIDIA GPU and on all cores, by batch size
    #[arg(long)]
    gpu: bool,
    /// Run the papers' evaluations, and write index.html and data.json here; FILTER picks a study
    #[arg(long, value_name = "DIR", conflicts_with_all = ["store", "gpu", "json"])]
    report: Option<PathBuf>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let filter = arguments.filter.unwrap_or_default();
    if let Some(directory) = arguments.report {
        return report::run(&filter, arguments.full, &directory);
    }
    if arguments.gpu {
        return gpu::run(&filter, arguments.full, arguments.json);
    }
    if filter.starts_with("link") {
        warn_if_unoptimised();
        return link::run(&filter, arguments.json);
    }
    let mut benchmarks = bench::all();
    let store = arguments.store.as_deref().map(keyfade_net::Store::redis).transpose()?;
    benchmarks.extend(
        store.and_then(|store| store.redis_address()).into_iter().flat_map(bench::on_redis),
    );
    let chosen = |benchmark: &bench::Benchmark| {
        benchmark.name == filter
            || (benchmark.name.starts_with(&filter) && (arguments.full || !benchmark.heavy))
    };
    if !benchmarks.iter().any(chosen) {
        let message = format!("{filter:?} selects no benchmark; the names are {benchmarks:?}");
        return Err(Failure::usage(message));
    }
    benchmarks.retain(chosen);
    warn_if_unoptimised();

    let bar = ProgressBar::no_length();
    let show = |done: usize, steps: usize| {
        bar.set_length(steps as u64);
        bar.set_position(done as u64);
    };
    let rows = log::muted(|| bench::run(&benchmarks, show));
    bar.finish_and_clear();
    let rows = rows.map_err(Failure::other)?;

    if !arguments.json {
        print_line(format_args!("Curve arithmetic: {}", backend_name()))?;
        print_line(table_row(["name", "CPU", "pairings", "wall", "size"].map(String::from)))?;
    }
    for &(name, measured) in &rows {
        let pairings = measured.cpu.div_duration_f64(rows[0].1.cpu);
        if arguments.json {
            print_line(json_row(name, measured, pairings))?;
        } else {
            print_line(table_row([
                name.into(),
                units::duration(measured.cpu),
                format!("{pairings:.3}"),
                measured.wall.map(units::duration).unwrap_or_default(),
                measured.bytes.map(units::bytes).unwrap_or_default(),
            ]))?;
        }
    }
    Ok(())
}

fn warn_if_unoptimised() {
    if cfg!(debug_assertions) {
        tracing::warn!("this is a debug build; measure with --release");
    }
}

fn table_row([name, cpu, pairings, wall, size]: [String; 5]) -> String {
    format!("{name:<36}{cpu:>13}{pairings:>13}{wall:>13}{size:>13}").trim_end().into()
}

fn json_row(name: &str, measured: Measurement, pairings: f64) -> Value {
    let mut row = json!({"name": name, "cpu_us": units::micros(measured.cpu)});
    if let Some(bytes) = measured.bytes {
        row["bytes"] = bytes.into();
    }
    if let Some(wall) = measured.wall {
        row["wall_us"] = units::micros(wall).into();
    }
    row["pairings"] = ((pairings * 1000.0).round() / 1000.0).into();
    row["backend"] = backend_name().into();
    row
}
