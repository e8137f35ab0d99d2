//! `journal.txt`: what a key has forgotten, to apply again after a backup is restored.
//!
//! It holds no secret. Each entry is a line with its own checksum, so that a torn or mistyped one
//! can never forget something else. The first line counts them, so that a cut-off copy is noticed.
//! An entry's date is in its comment.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::{DecodeError, text};
use keyfade_puncture::pfse::{MessageId, Tag};
use keyfade_vault::files;

use crate::encrypted::PayloadHash;
use crate::error::{Error, ErrorKind};
use crate::recipient::Recipient;
use crate::selection::Record;
use crate::typed_text;

pub(crate) const FILE_NAME: &str = "journal.txt";
pub(crate) const MAX_LEN: usize = 1 << 30;
const LABEL: &str = "keyfade-forgot-";
const HEADING: [&str; 2] = ["# keyfade journal of ", " entries"];
const COMMENTS: [&str; 4] = ["a file", "a tag", "a span of time", "expiry"];

/// The journal just after an addition.
pub(crate) struct Journal {
    file: File,
    old_len: u64,
    old_count: usize,
}

/// A record, and when the key forgot it. Entries that an earlier release wrote have no date.
pub(crate) type Dated = (Record, Option<SystemTime>);

/// For each forgotten file, the payloads that were authenticated under its header.
pub(crate) type Payloads = HashMap<MessageId, Vec<PayloadHash>>;

impl Journal {
    /// Adds the records that it lacks, durably or not at all.
    pub(crate) fn append(
        directory: &Path,
        recipient: &Recipient,
        records: &[Dated],
    ) -> Result<Self, Error> {
        let path = files::resolved(&directory.join(FILE_NAME));
        let old = if path.exists() { files::read(&path, MAX_LEN)? } else { Default::default() };
        let mut lines: Vec<_> = text::lines_with_ends(&old).collect();
        // A crash may have left half a line, for an update that then never happened.
        lines.pop_if(|last| !text::has_line_end(last) && parse(last).is_err());
        let stated = lines.first().and_then(|first| stated_count(first));
        let entries = lines.iter().filter(|line| line.starts_with(LABEL.as_bytes())).count();
        // A journal that was cut off keeps the count that shows it.
        let old_count = entries.max(stated.unwrap_or(0));
        let mut tidy = heading(old_count).into_bytes();
        lines[stated.is_some().into()..].iter().for_each(|line| tidy.extend(*line));
        tidy.extend((!tidy.ends_with(b"\n")).then_some(b'\n'));
        if tidy != *old {
            files::replace(&path, &tidy)?;
        }

        let mut known: HashSet<_> = lines.into_iter().map(without_comment).collect();
        let new: Vec<_> = records.iter().map(|dated| line(recipient, dated)).collect();
        let new = new.iter().map(String::as_bytes);
        let new = Vec::from_iter(new.filter(|new| known.insert(without_comment(new))));
        let journal =
            Self { file: files::open_private(&path)?, old_len: tidy.len() as u64, old_count };
        // The count comes second, so that a crash never leaves it above the entries.
        journal
            .write(&new.concat(), journal.old_len)
            .and_then(|()| journal.write(heading(old_count + new.len()).as_bytes(), 0))
            .inspect_err(|_| journal.undo())
            .map_err(keyfade_vault::Error::io("write", &path))?;
        Ok(journal)
    }

    /// Takes the addition back, because the key did not forget after all.
    pub(crate) fn undo(&self) {
        let _ = self.write(heading(self.old_count).as_bytes(), 0);
        let _ = self.file.set_len(self.old_len);
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)?;
        keyfade_vault::platform::sync_contents(&self.file)
    }
}

/// Every record of a whole, undamaged journal: of this key, or else of any one key.
pub(crate) fn read(journal: &[u8], recipient: Option<&Recipient>) -> Result<Vec<Dated>, Error> {
    let cut_off = |how: &dyn std::fmt::Display| {
        Error::damaged(format_args!(
            "the journal is cut off: {how}; the key would keep what is missing, so use a whole copy"
        ))
    };
    let lines = typed_text::lines(journal)?;
    if let Some((number, _)) = lines.last().filter(|_| !ends_with_whole_line(journal)) {
        return Err(cut_off(&format_args!("line {number} has no end")));
    }
    let dates = Vec::from_iter(text::byte_lines(journal).map(date_in));
    let (mut expected_id, mut records) = (recipient.map(Recipient::key_id), Vec::new());
    for (number, line) in lines {
        let (key_id, record) = parse(line.as_bytes()).map_err(|error| {
            Error::damaged(format_args!(
                "cannot use line {number} of the journal: {error}; to go on without that entry, \
                 delete it and the line that counts the entries"
            ))
            .caused_by(error)
        })?;
        if key_id != *expected_id.get_or_insert(key_id) {
            let message = format!("line {number} of the journal is for another key");
            return Err(Error::new(ErrorKind::NotForKey, message));
        }
        records.push((record, dates[number - 1]));
    }
    let stated = text::byte_lines(journal).filter_map(stated_count).max();
    match (stated, records.len()) {
        (Some(stated), found) if found < stated => {
            Err(cut_off(&format_args!("it has {found} of its {stated} entries")))
        }
        (None, 0) => Err(cut_off(&"it has no entries")),
        _ => Ok(records),
    }
}

/// The intact entries of the journal in a key's own directory, or a backup's.
pub(crate) fn stored(directory: &Path, recipient: &Recipient) -> Result<Vec<Dated>, Error> {
    let path = directory.join(FILE_NAME);
    let journal = if path.exists() { files::read(&path, MAX_LEN)? } else { Default::default() };
    let entry = |line| {
        let (key_id, record) = parse(line).ok()?;
        (key_id == recipient.key_id()).then(|| (record, date_in(line)))
    };
    Ok(text::byte_lines(&journal).filter_map(entry).collect())
}

/// Reads what it can of a key's own journal.
pub(crate) fn payloads(directory: &Path) -> Payloads {
    let journal = files::read(&directory.join(FILE_NAME), MAX_LEN).unwrap_or_default();
    let mut payloads = Payloads::new();
    for (_, record) in text::byte_lines(&journal).flat_map(parse) {
        if let Record::File(id, Some(payload)) = record {
            payloads.entry(id).or_default().push(payload);
        }
    }
    payloads
}

/// Of one length for every count, so that it can be overwritten in place.
fn heading(count: usize) -> String {
    format!("{}{count:010}{}\n", HEADING[0], HEADING[1])
}

fn stated_count(line: &[u8]) -> Option<usize> {
    let line = str::from_utf8(line).ok()?.trim_start_matches('\u{feff}').trim().to_lowercase();
    line.strip_prefix(HEADING[0])?.strip_suffix(HEADING[1])?.parse().ok()
}

/// An editor may drop the last line end, so an entry's whole comment counts as one.
fn ends_with_whole_line(journal: &[u8]) -> bool {
    let last = text::lines_with_ends(journal).last().filter(|line| !text::has_line_end(line));
    let last = String::from_utf8_lossy(last.unwrap_or_default()).trim().to_lowercase();
    !last.contains(LABEL) || COMMENTS.iter().any(|comment| last.ends_with(&format!(" {comment}")))
}

fn without_comment(line: &[u8]) -> &[u8] {
    line.split(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii()
}

fn date_in(line: &[u8]) -> Option<SystemTime> {
    let word = str::from_utf8(line).ok()?.split_once('#')?.1.split_whitespace().next()?;
    word.parse::<jiff::Timestamp>().ok()?.try_into().ok()
}

fn line(recipient: &Recipient, (record, date): &Dated) -> String {
    let span =
        |span: &std::ops::Range<u64>| [span.start.to_be_bytes(), span.end.to_be_bytes()].concat();
    let [file, tag, time, expiry] = COMMENTS;
    let (kind, comment, fields) = match record {
        Record::File(id, None) => (1, file, id.to_bytes().to_vec()),
        Record::Tag(name, intervals) => (2, tag, [name.as_bytes(), &span(intervals)[..]].concat()),
        Record::Span(intervals) => (3, time, span(intervals)),
        Record::ExpiredBefore(end) => (4, expiry, end.to_be_bytes().to_vec()),
        Record::File(id, Some(payload)) => (5, file, [&id.to_bytes()[..], payload].concat()),
    };
    let bytes = [&Kind::JournalEntry.header()[..], &recipient.key_id(), &[kind], &fields].concat();
    let date = date.map(|date| typed_text::timestamp(date) + " ").unwrap_or_default();
    format!("{} # {date}{comment}\n", text::encode(LABEL, &bytes))
}

fn parse(line: &[u8]) -> Result<([u8; 8], Record), DecodeError> {
    let bytes = text::decode(LABEL, line)?;
    let mut reader = Reader::open(Kind::JournalEntry, &bytes)?;
    let key_id = *reader.array()?;
    let record = match reader.u8()? {
        1 => Record::File(MessageId::from_bytes(reader.array()?), None),
        2 => Record::Tag(Tag::from_bytes(*reader.array()?), reader.u64()?..reader.u64()?),
        3 => Record::Span(reader.u64()?..reader.u64()?),
        4 => Record::ExpiredBefore(reader.u64()?.min(u64::MAX - 1)),
        5 => Record::File(MessageId::from_bytes(reader.array()?), Some(*reader.array()?)),
        _ => return Err(DecodeError::Invalid("kind of entry")),
    };
    reader.finish()?;
    Ok((key_id, record))
}
