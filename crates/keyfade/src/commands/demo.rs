use std::path::PathBuf;
use std::time::Duration;

use keyfade_lab::demo::{self, Exchange, Observation};
use keyfade_net::EarlyData;
use keyfade_vault::files;

use crate::failure::Failure;
use crate::report::print_line;
use crate::{log, runtime, units};

const MAX_FILE_LEN: usize = 64 << 20;
const MAX_ROUND_TRIP: Duration = Duration::from_secs(5);
const SAMPLE: &[u8] = b"POST /orders HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to send, up to 64 MiB [default: a short HTTP request]
    file: Option<PathBuf>,
    /// The round-trip time that the relay adds, up to 5s
    #[arg(long, value_name = "TIME", default_value = "200ms", value_parser = units::parse_duration)]
    rtt: Duration,
}

pub(crate) fn run(Arguments { file, rtt }: Arguments) -> Result<(), Failure> {
    if rtt > MAX_ROUND_TRIP {
        return Err(Failure::usage("--rtt may be at most 5s"));
    }
    let contents = file.map(|path| files::read(&path, MAX_FILE_LEN)).transpose()?;
    let data = contents.as_deref().map_or(SAMPLE, Vec::as_slice);
    if data.is_empty() {
        return Err(Failure::usage("the file is empty; name one with something to send"));
    }
    let mut printed = Ok(());
    let print = |observation| printed = print_line(describe(observation, rtt));
    let work = async { demo::run(data, rtt, print).await.map_err(Failure::other) };
    log::muted(|| runtime::block_on(work))?;
    printed
}

fn describe(observation: Observation, round_trip: Duration) -> String {
    let (label, text) = match observation {
        Observation::Started { slots, public_key_chars, time } => (
            "server",
            format!(
                "made a key ({public_key_chars} characters) and {slots} slots in {}\n{:20}\
                 reached through a relay with a {} round trip, TCP's own handshake not counted",
                units::duration(time),
                "",
                units::duration(round_trip),
            ),
        ),
        Observation::Exchanged { exchange, upstream_bytes } => {
            let Exchange { early_data, first_byte, last_byte } = exchange;
            let [first, last] = [first_byte, last_byte].map(units::duration);
            let times =
                format!("reply after {first}; all {upstream_bytes} bytes echoed after {last}");
            match early_data {
                EarlyData::Accepted => ("early data accepted", times),
                EarlyData::NotSent(_) => ("without early data", times),
                other => ("fell back", format!("{times} ({other})")),
            }
        }
        Observation::Replayed { flight_bytes, upstream_bytes } => (
            "replay",
            format!(
                "sent the recorded {flight_bytes}-byte flight again; the upstream got {upstream_bytes} bytes"
            ),
        ),
        Observation::KeyBefore { decrypted_bytes } => {
            ("key stolen before", format!("decrypts {decrypted_bytes} bytes of that flight"))
        }
        Observation::KeyAfter { named, erased, others, on_disk, decrypted_bytes } => (
            "key stolen after",
            format!(
                "decrypts {decrypted_bytes} bytes: {erased} of the flight's {named} slots are erased, \
                 {others} others were tried,\n{:20}and the key on disk {} its epoch",
                "",
                if on_disk { "still holds" } else { "no longer holds" },
            ),
        ),
    };
    format!("{label:<20}{text}")
}
