//! The log on standard error, for people or for a collector.

mod queue;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets, dynamic_filter_fn};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

pub(crate) use self::queue::flush;

static IS_MUTED: AtomicBool = AtomicBool::new(false);

#[derive(Default, clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Log in more detail, such as every connection and epoch
    #[arg(short, long, global = true, conflicts_with = "quiet")]
    verbose: bool,
    /// Log only warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
    /// How to write the log; json is one object a line, with the time
    #[arg(long, global = true, value_name = "FORMAT", value_enum, default_value_t)]
    log_format: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

/// A daemon's log never makes it wait, and has its repeated warnings summarised.
pub(crate) fn start(Options { verbose, quiet, log_format }: Options, is_daemon: bool) {
    let level = match (verbose, quiet) {
        (true, _) => Level::DEBUG,
        (_, true) => Level::WARN,
        _ => Level::INFO,
    };
    let queue = is_daemon.then(|| queue::start(log_format).ok()).flatten();
    let writer = queue.map_or_else(|| BoxMakeWriter::new(std::io::stderr), BoxMakeWriter::new);
    let log = tracing_subscriber::fmt().with_writer(writer).with_max_level(level);
    let log = log.log_internal_errors(false);
    // quinn warns about packets that anyone can send.
    let ours = Targets::new().with_default(level).with_target("quinn", LevelFilter::OFF);
    let log: Box<dyn Subscriber + Send + Sync> = match log_format {
        Format::Text => Box::new(log.event_format(OneVoice).finish()),
        Format::Json => Box::new(log.json().flatten_event(true).with_target(false).finish()),
    };
    log.with(ours).with(dynamic_filter_fn(|_, _| !IS_MUTED.load(Relaxed))).init();
}

/// Keeps the advice of throwaway servers, from any of their threads, out of a measurement's output.
pub(crate) fn muted<T>(work: impl FnOnce() -> T) -> T {
    IS_MUTED.store(true, Relaxed);
    let result = work();
    IS_MUTED.store(false, Relaxed);
    result
}

impl Format {
    /// A warning from the log itself, as a whole line.
    fn warning(self, message: &str) -> String {
        match self {
            Self::Text => format!("keyfade: warning: {message}\n"),
            Self::Json => {
                let timestamp = jiff::Timestamp::now().to_string();
                format!(
                    "{}\n",
                    serde_json::json!({ "timestamp": timestamp, "level": "WARN", "message": message })
                )
            }
        }
    }
}

/// Log lines look like error messages. Whatever collects a service's log adds the time.
struct OneVoice;

impl<S, N> FormatEvent<S, N> for OneVoice
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        writer.write_str(match *event.metadata().level() {
            Level::ERROR => "keyfade: error: ",
            Level::WARN => "keyfade: warning: ",
            _ => "keyfade: ",
        })?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
