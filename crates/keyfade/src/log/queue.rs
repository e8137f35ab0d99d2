//! Writes a daemon's log from a thread of its own, so that a stalled reader stalls nothing else.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use super::Format;

/// Past this many waiting lines, new ones are dropped and counted.
const CAPACITY: usize = 8192;
/// One place in the code may warn this often in each `PERIOD`.
const REPEATS: u64 = 10;
const PERIOD: Duration = Duration::from_secs(60);
/// How long a process that exits waits for its log's reader.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<SyncSender<Entry>> = OnceLock::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

enum Entry {
    Line(Line),
    /// Dropped once all before it is written.
    Flush {
        _done: SyncSender<()>,
    },
}

#[derive(Default)]
struct Line {
    /// Where it comes from, if it is a warning or an error.
    warning: Option<Identifier>,
    bytes: Vec<u8>,
}

pub(super) struct Queue;

/// Queues its line on drop.
pub(super) struct LineWriter(Line);

/// Each warning's count in this period, and its last line that was left out.
#[derive(Default)]
struct Repeats(HashMap<Identifier, (u64, Vec<u8>)>);

pub(super) fn start(format: Format) -> io::Result<Queue> {
    let (sender, entries) = mpsc::sync_channel(CAPACITY);
    std::thread::Builder::new()
        .name("keyfade-log".into())
        .spawn(move || write_all(&entries, format))?;
    QUEUE.get_or_init(|| sender);
    Ok(Queue)
}

/// Call it before the process exits.
pub(crate) fn flush() {
    let (_done, written) = mpsc::sync_channel(0);
    QUEUE.get().map(|queue| queue.try_send(Entry::Flush { _done }));
    let _ = QUEUE.get().map(|_| written.recv_timeout(FLUSH_LIMIT));
}

fn write_all(entries: &Receiver<Entry>, format: Format) {
    let (mut repeats, mut period_end) = (Repeats::default(), Instant::now() + PERIOD);
    loop {
        let entry = entries.recv_timeout(period_end.saturating_duration_since(Instant::now()));
        let mut output = Vec::new();
        if Instant::now() >= period_end || matches!(entry, Ok(Entry::Flush { .. })) {
            (output, period_end) = (repeats.summarise(format), Instant::now() + PERIOD);
        }
        if let Ok(Entry::Line(line)) = &entry
            && repeats.admits(line)
        {
            output.extend(&line.bytes);
        }
        if let dropped @ 1.. = DROPPED.swap(0, Relaxed) {
            let message =
                format!("{dropped} lines were dropped, because the log is read too slowly");
            output.extend(format.warning(&message).bytes());
        }
        let _ = io::stderr().write_all(&output);
    }
}

impl Repeats {
    fn admits(&mut self, Line { warning, bytes }: &Line) -> bool {
        let Some(place) = warning else { return true };
        let (count, last) = self.0.entry(place.clone()).or_default();
        *count += 1;
        last.clone_from(bytes);
        *count <= REPEATS
    }

    fn summarise(&mut self, format: Format) -> Vec<u8> {
        let summary = |(count, last): (u64, Vec<u8>)| {
            let message = format!("{} lines like the one above were left out", count - REPEATS);
            [last, format.warning(&message).into()].concat()
        };
        self.0
            .drain()
            .map(|(_, seen)| seen)
            .filter(|(count, _)| *count > REPEATS)
            .flat_map(summary)
            .collect()
    }
}

impl MakeWriter<'_> for Queue {
    type Writer = LineWriter;

    fn make_writer(&self) -> LineWriter {
        LineWriter(Line::default())
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> LineWriter {
        LineWriter(Line {
            warning: (*event.level() <= Level::WARN).then(|| event.callsite()),
            bytes: Vec::new(),
        })
    }
}

impl Write for LineWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LineWriter {
    fn drop(&mut self) {
        let line = Entry::Line(std::mem::take(&mut self.0));
        if QUEUE.get().is_some_and(|queue| queue.try_send(line).is_err()) {
            DROPPED.fetch_add(1, Relaxed);
        }
    }
}
