use std::time::Duration;

use keyfade_lab::backend_name;
use keyfade_lab::plan::{self, Candidate, FileLoad};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::report::print_line;
use crate::{process, units};

/// What a key directory can hold.
const MAX_KEY_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Files read and forgotten, such as 50/day or 2/h; a bare number counts per second
    #[arg(long, value_name = "N[/TIME]", value_parser = parse_bounded_rate)]
    rate: f64,
    /// How long files stay readable
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    window: Duration,
    /// How many tags a file may have
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=15))]
    max_tags: u8,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(Arguments { rate, window, max_tags, json }: Arguments) -> Result<(), Failure> {
    let simulate = || plan::files(FileLoad { rate, window, max_tags });
    let candidates =
        process::with_spinner("measuring this machine", simulate).map_err(Failure::other)?;
    let best = candidates.iter().min_by_key(|candidate| candidate.total());
    let best = best.ok_or_else(|| Failure::usage("the window must be at least 1s"))?;
    if best.key_bytes > MAX_KEY_BYTES || best.total().as_secs_f64() * rate > 1.0 {
        tracing::warn!(
            "one key cannot keep up with that; shorten the window, or forget many files in one command"
        );
    }
    if json {
        let rows: Vec<_> = candidates.iter().map(json_row).collect();
        return print_line(
            json!({"recommended_interval_s": best.interval.as_secs(), "candidates": rows, "backend": backend_name()}),
        );
    }
    print_line(format_args!(
        "Mean CPU time to read and forget one file, with {} curve arithmetic:",
        backend_name()
    ))?;
    print_line(table_row(
        ["interval", "decrypt", "puncture", "derive", "store key", "total", "key growth"]
            .map(String::from),
    ))?;
    for row in &candidates {
        let [a, b, c, d, e, f] =
            [row.interval, row.decrypt, row.puncture, row.derive, row.store, row.total()]
                .map(units::duration);
        print_line(table_row([a, b, c, d, e, f, units::bytes(row.key_bytes)]))?;
    }
    print_line(format_args!(
        "Recommended: --interval {}s ({})",
        best.interval.as_secs(),
        units::duration(best.interval)
    ))
}

fn table_row(cells: [String; 7]) -> String {
    cells.map(|cell| format!("{cell:>13}")).concat()
}

fn json_row(row: &Candidate) -> Value {
    json!({
        "interval_s": row.interval.as_secs(),
        "decrypt_us": units::micros(row.decrypt),
        "puncture_us": units::micros(row.puncture),
        "derive_us": units::micros(row.derive),
        "store_us": units::micros(row.store),
        "total_us": units::micros(row.total()),
        "key_bytes": row.key_bytes,
    })
}

fn parse_bounded_rate(text: &str) -> Result<f64, &'static str> {
    let rate = units::parse_rate(text)?;
    (1e-9..=1e6)
        .contains(&rate)
        .then_some(rate)
        .ok_or("write a rate above zero, as in 50/day, 2/h or 0.5")
}
