//! `journal.txt`: what a key has forgotten, to apply again after a backup is restored.
//!
//! It holds no secret. Each line stands alone with its own checksum, so that a torn or mistyped one
//! can never forget something else.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::{DecodeError, text};
use keyfade_puncture::pfse::{MessageId, Tag};
use keyfade_store::files;

use crate::selection::Record;
use crate::{Error, ErrorKind, Recipient, typed_text};

const FILE_NAME: &str = "journal.txt";
const LABEL: &str = "keyfade-forgot-";

/// The journal just after an addition.
pub(crate) struct Journal {
    file: File,
    old_len: u64,
}

impl Journal {
    /// Adds the records durably, or not at all.
    pub(crate) fn append(
        directory: &Path,
        recipient: &Recipient,
        records: &[Record],
    ) -> Result<Self, Error> {
        let path = directory.join(FILE_NAME);
        let file = files::open_private(&path)?;
        let old_len = file.metadata().map_err(keyfade_store::Error::io("read", &path))?.len();
        // A replayed journal repeats what is here already.
        let old = if records.len() > 2 {
            files::read(&path, usize::MAX - 1)?
        } else {
            Default::default()
        };
        let known: HashSet<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
        let mut last = [b'\n'];
        let _ = file.read_at(&mut last, old_len.saturating_sub(1));
        // A crash may have left half a line.
        let mut lines = String::from(if last == *b"\n" { "" } else { "\n" });
        lines.extend(
            records
                .iter()
                .map(|record| line(recipient, record))
                .filter(|line| !known.contains(line.as_bytes())),
        );

        let journal = Self { file, old_len };
        let written = journal
            .file
            .write_all_at(lines.as_bytes(), old_len)
            .and_then(|()| journal.file.sync_all());
        written
            .inspect_err(|_| journal.undo())
            .map_err(keyfade_store::Error::io("write", &path))?;
        Ok(journal)
    }

    /// Takes the addition back, because the key did not forget after all.
    pub(crate) fn undo(&self) {
        let _ = self.file.set_len(self.old_len);
    }
}

pub(crate) fn read(journal: &[u8], recipient: &Recipient) -> Result<Vec<Record>, Error> {
    let read_line = |(number, line): (usize, zeroize::Zeroizing<String>)| match text::decode(
        LABEL,
        line.as_bytes(),
    )
    .and_then(|bytes| decode(&bytes))
    {
        Ok((key_id, record)) if key_id == recipient.key_id() => Ok(record),
        Ok(_) => Err(Error::new(
            ErrorKind::NotForKey,
            format_args!("line {number} of the journal is for another key"),
        )),
        Err(error) => Err(Error::damaged(format_args!(
            "cannot use line {number} of the journal: {error}; to go on without that line, delete it"
        ))),
    };
    typed_text::lines(journal)?.into_iter().map(read_line).collect()
}

fn line(recipient: &Recipient, record: &Record) -> String {
    let span =
        |span: &std::ops::Range<u64>| [span.start.to_be_bytes(), span.end.to_be_bytes()].concat();
    let (kind, comment, fields) = match record {
        Record::File(id) => (1, "a file", id.to_bytes().to_vec()),
        Record::Tag(tag, intervals) => {
            (2, "a tag", [tag.as_bytes(), &span(intervals)[..]].concat())
        }
        Record::Span(intervals) => (3, "a span of time", span(intervals)),
        Record::ExpiredBefore(end) => (4, "expiry", end.to_be_bytes().to_vec()),
    };
    let bytes = [&Kind::JournalEntry.header()[..], &recipient.key_id(), &[kind], &fields].concat();
    format!("{} # {comment}\n", text::encode(LABEL, &bytes))
}

fn decode(bytes: &[u8]) -> Result<([u8; 8], Record), DecodeError> {
    let mut reader = Reader::open(Kind::JournalEntry, bytes)?;
    let key_id = *reader.array()?;
    let record = match reader.u8()? {
        1 => Record::File(MessageId::from_bytes(reader.array()?)),
        2 => Record::Tag(Tag::from_bytes(*reader.array()?), reader.u64()?..reader.u64()?),
        3 => Record::Span(reader.u64()?..reader.u64()?),
        4 => Record::ExpiredBefore(reader.u64()?.min(u64::MAX - 1)),
        _ => return Err(DecodeError::Invalid("kind of entry")),
    };
    reader.finish()?;
    Ok((key_id, record))
}
