use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::ProgressIterator;
use keyfade_file::{Coverage, Envelopes, ErrorKind, Key, Selection, Summary};

use crate::failure::Failure;
use crate::report::{print_line, printable};
use crate::{process, streams, terminal, units};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("alone").conflicts_with_all(["tag", "before", "between"]))]
pub(crate) struct Arguments {
    /// The key's directory
    #[arg(short, long, value_name = "DIR")]
    identity: PathBuf,
    /// Age or sops files to forget, with every copy of them
    #[arg(value_name = "FILE", groups = ["what", "alone"])]
    files: Vec<PathBuf>,
    /// Forget each FILE by its header, even if the rest is damaged; an intact copy goes with it
    #[arg(long, requires = "files", conflicts_with_all = ["expired", "journal", "tag", "before", "between"])]
    header_only: bool,
    /// Erase what is older than the window, as far as the clock can be believed
    #[arg(long, groups = ["what", "alone"])]
    expired: bool,
    /// Forget everything in this journal again, after a backup is restored
    #[arg(long, value_name = "FILE", groups = ["what", "alone"])]
    journal: Option<PathBuf>,
    /// Forget every file with this tag: for all time, unless --before or --between bounds it
    #[arg(long, value_name = "TEXT", group = "what")]
    tag: Option<String>,
    /// Forget files dated before this
    #[arg(long, value_name = "TIME", group = "what", conflicts_with = "between", value_parser = units::parse_time)]
    before: Option<SystemTime>,
    /// Forget files dated from the first time to the second
    #[arg(long, value_name = "TIME", num_args = 2, action = clap::ArgAction::Set, group = "what", value_parser = units::parse_time)]
    between: Vec<SystemTime>,
    /// Do not ask first; with --expired, believe the clock however far it has stepped
    #[arg(short, long)]
    yes: bool,
    /// Change nothing, and list which of the files named here or before would be forgotten
    #[arg(long, value_name = "FILE", num_args = 0.., group = "what")]
    dry_run: Option<Vec<PathBuf>>,
}

/// A file that is named to be forgotten.
struct Named<'a> {
    path: &'a Path,
    other_readers: Option<String>,
}

pub(crate) fn run(mut arguments: Arguments) -> Result<(), Failure> {
    let Arguments { files, expired, journal, tag, before, between, dry_run, .. } = &mut arguments;
    let has_span = tag.is_some() || before.is_some() || !between.is_empty();
    if files.is_empty() && !*expired && journal.is_none() && !has_span {
        // In `forget --dry-run FILE`, the option has taken the files.
        *files = dry_run.replace(Vec::new()).unwrap_or_default();
        if files.is_empty() {
            return Err(Failure::usage("name files, a tag, a span of time or a journal to forget"));
        }
    }
    let mut key = Key::open(&arguments.identity, &mut terminal::ask_passphrase)?;
    // A file may be a pipe, and the user may take long to answer.
    key.unlock();
    if arguments.expired {
        return expire(key, &arguments);
    }
    let (mut selection, mut named, mut consequence) = (Selection::default(), Vec::new(), None);
    if let Some(path) = &arguments.journal {
        selection = key.select_journal(&streams::journal(path)?)?;
        consequence = Some(describe_journal(&key, &key.summarise(&selection)));
    } else if arguments.files.is_empty() {
        let before = arguments.before.map(|end| SystemTime::UNIX_EPOCH..end);
        let span = before.or(arguments.between.first_chunk().map(|&[start, end]| start..end));
        let tag = arguments.tag.as_deref();
        selection = key.select(tag, span.clone())?;
        consequence = Some(describe_span(&key, tag, span));
    } else {
        named = select_files(&key, &arguments.files, arguments.header_only, &mut selection)?;
    }
    if let Some(others) = &arguments.dry_run {
        consequence.inspect(|consequence| tracing::info!("without --dry-run, {consequence}"));
        return list(&key, &selection, named, others, arguments.files.len() + others.len());
    }
    if let Some(consequence) = consequence.filter(|_| !selection.is_empty()) {
        terminal::confirm(&format!("{consequence}, which cannot be undone"), arguments.yes)?;
    }

    // Expiry rides along, so that the key is updated once.
    let now = SystemTime::now();
    selection.add(key.select_expired(now).believed().clone());
    process::with_spinner("forgetting", || key.forget(&selection))?;
    if selection.is_empty() {
        key.warn_of_backups();
    }
    key.expire(now);
    for file in named {
        tracing::info!("forgot {:?}", file.path);
        file.warn_of_other_readers();
    }
    Ok(())
}

fn expire(mut key: Key, arguments: &Arguments) -> Result<(), Failure> {
    let now = SystemTime::now();
    let expiry = match (&arguments.dry_run, arguments.yes) {
        (Some(_), _) => key.select_expired(now),
        (None, true) => key.erase_expired_trusting_clock(now)?,
        (None, false) => key.erase_expired(now)?,
    };
    let selection = if arguments.yes { expiry.selection() } else { expiry.believed() };
    if let Some(end) = key.summarise(selection).expired_before {
        let verb = if arguments.dry_run.is_some() { "would erase" } else { "erased" };
        tracing::info!("{verb} every file dated before {}", units::time(end));
        arguments.dry_run.is_none().then(|| key.warn_of_backups());
    }
    if let Some(time) = expiry.believed_from().filter(|_| !arguments.yes) {
        tracing::info!(
            "the clock has made a long step, to {}, so the files that expired during it are refused \
             but not yet erased; a use of the key from {} erases them, and --yes does so now",
            units::time(now),
            units::time(time)
        );
    }
    let paths = arguments.dry_run.as_ref();
    paths.map_or(Ok(()), |paths| list(&key, selection, Vec::new(), paths, paths.len()))
}

/// Any file that cannot be forgotten stops all of them, so that the command can simply be repeated.
fn select_files<'a>(
    key: &Key,
    paths: &'a [PathBuf],
    header_only: bool,
    selection: &mut Selection,
) -> Result<Vec<Named<'a>>, Failure> {
    let mut selected = Vec::new();
    for path in paths.iter().progress() {
        let (named, file) = Named::open(path, key)?;
        match file
            .try_each(|it| if header_only { key.select_header(it) } else { key.select_file(it) })
        {
            Ok(parts) => {
                parts.into_iter().for_each(|part| selection.add(part));
                selected.push(named);
            }
            Err(error) if is_gone(&error) => named.report_gone(&error),
            Err(error) => {
                return Err(Failure::from(error).in_file(path).and("nothing was forgotten"));
            }
        }
    }
    Ok(selected)
}

fn describe_span(key: &Key, tag: Option<&str>, span: Option<Range<SystemTime>>) -> String {
    let files = tag.map_or("every file".into(), |tag| format!("every file tagged {tag:?}"));
    let Some(asked) = span else {
        return format!("{files} will be forgotten for all time, future files included");
    };
    let whole = key.whole_intervals(asked.clone());
    if whole != asked {
        tracing::warn!(
            "the key tells time in steps of {}, so files in a step that is only partly in the span stay readable",
            units::duration(key.recipient().interval())
        );
    }
    format!("{files} {} will be forgotten{}", dated(&whole), future_included([&whole]))
}

fn describe_journal(key: &Key, summary: &Summary) -> String {
    let Summary { files, tags, spans, expired_before, .. } = summary;
    let mut text = format!(
        "the journal makes the key forget {}, {} and {} of time",
        units::count(*files, "file"),
        units::count(*tags, "tag"),
        units::count(spans.len(), "span")
    );
    // Only spans that the key can still read are worth the reader's attention.
    let readable = key.readable();
    let is_new = |span: &Range<SystemTime>| {
        readable.iter().any(|open| open.start < span.end && span.start < open.end)
    };
    let expired = expired_before.map(|end| SystemTime::UNIX_EPOCH..end);
    let new: Vec<_> = spans.iter().chain(&expired).filter(|span| is_new(span)).collect();
    if !new.is_empty() {
        let dates = Vec::from_iter(BTreeSet::from_iter(new.iter().map(|span| dated(span))));
        text += &format!("; every file {} will go{}", dates.join(", or "), future_included(new));
    }
    text
}

fn dated(span: &Range<SystemTime>) -> String {
    let [start, end] = [span.start, span.end].map(units::time);
    match span.start == SystemTime::UNIX_EPOCH {
        true => format!("dated before {end}"),
        false => format!("dated from {start} to {end}"),
    }
}

fn future_included<'a>(spans: impl IntoIterator<Item = &'a Range<SystemTime>>) -> &'static str {
    let reaches_ahead = spans.into_iter().any(|span| span.end > SystemTime::now());
    if reaches_ahead { ", future files included" } else { "" }
}

/// Prints the files in `going`, and those of `others` that `selection` covers.
fn list<'a>(
    key: &Key,
    selection: &Selection,
    mut going: Vec<Named<'a>>,
    others: &'a [PathBuf],
    total: usize,
) -> Result<(), Failure> {
    for path in others {
        let (named, file) = Named::open(path, key)?;
        match file.try_each(|part| key.coverage(selection, &part)) {
            Ok(parts) if parts.iter().all(|part| *part == Coverage::Whole) => going.push(named),
            Ok(parts) if parts.iter().any(|part| *part != Coverage::Untouched) => tracing::warn!(
                "{path:?} would stay readable: it has another stanza for this key, with other tags \
                 or another date; forget it by name"
            ),
            Ok(_) => {}
            Err(error) if is_gone(&error) => named.report_gone(&error),
            Err(error) => tracing::info!("{path:?}: {error}"),
        }
    }
    for file in &going {
        print_line(printable(file.path))?;
        file.warn_of_other_readers();
    }
    tracing::info!("{} of {total} files would be forgotten; nothing has changed", going.len());
    Ok(())
}

impl<'a> Named<'a> {
    fn open(path: &'a Path, key: &Key) -> Result<(Self, Envelopes<'static>), Failure> {
        let file = streams::envelopes(path).map_err(|error| Failure::from(error).in_file(path))?;
        Ok((Self { path, other_readers: file.other_readers(key.recipient()) }, file))
    }

    fn report_gone(&self, why: &keyfade_file::Error) {
        tracing::info!("{:?} is gone already: {why}", self.path);
        self.warn_of_other_readers();
    }

    fn warn_of_other_readers(&self) {
        if let Some(others) = &self.other_readers {
            tracing::warn!("{:?} is not for this key alone: {others}", self.path);
        }
    }
}

fn is_gone(error: &keyfade_file::Error) -> bool {
    matches!(error.kind(), ErrorKind::Forgotten | ErrorKind::Expired)
}
