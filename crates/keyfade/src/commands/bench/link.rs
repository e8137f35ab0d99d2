//! `keyfade bench link`, which has a table of its own.

use keyfade_lab::link::bench::{Bench, Outcome, cases};
use serde_json::json;

use crate::failure::Failure;
use crate::report::print_line;
use crate::{log, units};

pub(super) fn run(filter: &str, json: bool) -> Result<(), Failure> {
    let chosen = Vec::from_iter(cases().into_iter().filter(|case| case.name.starts_with(filter)));
    if chosen.is_empty() {
        let names = Vec::from_iter(cases().into_iter().map(|case| case.name));
        return Err(Failure::usage(format!(
            "{filter:?} selects no benchmark; the names are {names:?}"
        )));
    }
    let bench = log::muted(Bench::start).map_err(Failure::other)?;
    if !json {
        let headings =
            ["name", "median, ms", "90%, ms", "worst, ms", "round trips", "bytes", "first packets"];
        print_line(table_row(headings.map(String::from)))?;
    }
    for case in chosen {
        let outcome = log::muted(|| bench.run(&case));
        let Outcome { median, ninetieth, worst, bytes, first_packets } =
            outcome.map_err(|cause| Failure::other(format_args!("{}: {cause}", case.name)))?;
        let round_trips = worst.div_duration_f64(case.round_trip);
        if json {
            let [median, ninetieth, worst] = [median, ninetieth, worst].map(units::micros);
            print_line(json!({
                "name": case.name, "median_us": median, "ninetieth_us": ninetieth, "worst_us": worst,
                "worst_round_trips": (round_trips * 100.0).round() / 100.0,
                "bytes": bytes, "first_packets": first_packets,
            }))?;
        } else {
            let [median, ninetieth, worst] =
                [median, ninetieth, worst].map(|it| it.as_millis().to_string());
            let (round_trips, bytes) = (format!("{round_trips:.2}"), bytes.to_string());
            print_line(table_row([
                case.name,
                median,
                ninetieth,
                worst,
                round_trips,
                bytes,
                first_packets.to_string(),
            ]))?;
        }
    }
    Ok(())
}

fn table_row([name, figures @ ..]: [String; 7]) -> String {
    figures.iter().fold(format!("{name:<38}"), |row, figure| format!("{row}{figure:>14}"))
}
