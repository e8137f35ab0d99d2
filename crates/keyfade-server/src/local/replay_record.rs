//! The tags of flights that were accepted or spared their slots, kept in a file that outlives the process but not the boot.
//!
//! The file is never synced: the page cache carries it across a kill or a deploy, so no handshake
//! waits for a disk. It is trusted only if this boot wrote it and nothing has touched it since.

use std::collections::{BTreeMap, HashSet};
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use keyfade_core::DecodeError;
use keyfade_core::encoding::{Kind, Reader};
use keyfade_core::time::{BootTime, WallTime};
use keyfade_flight::admission::Tag;
use keyfade_flight::schedule_clock::Offset;
use keyfade_vault::platform::{self, BootId};
use keyfade_vault::{Error, files};

/// No entry crosses a page, so a kill cannot tear one.
const ENTRY_LEN: usize = 64;
const BODY_LEN: usize = 48;
/// No real time or count comes near this, and sums of smaller ones cannot wrap.
const MAX_NUMBER: u64 = 1 << 60;

#[derive(Debug)]
pub struct ReplayRecord {
    file: File,
    path: PathBuf,
    boot_id: BootId,
    inode: u64,
    /// No flight accepted after this is missing. `None` if none is missing at all.
    complete_since: Option<BootTime>,
    clock_offset: Option<Offset>,
    tags: HashSet<Tag>,
    /// The tag in each record in use, by expiry and position.
    expiries: BTreeMap<(BootTime, u64), Tag>,
    free_positions: Vec<u64>,
    /// Records in the file, the header included.
    len: u64,
    writes: u64,
}

impl ReplayRecord {
    /// Picks up the earlier run's record if it can be trusted, and otherwise starts one at `now`.
    ///
    /// `first_key` says that no flight was ever accepted for this directory's keys.
    pub fn open(
        path: &Path,
        boot_id: Option<BootId>,
        now: BootTime,
        first_key: bool,
    ) -> Result<Self, Error> {
        let mut file = files::open_private(path)?;
        let status = file.metadata().map_err(Error::io("read", path))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(Error::io("read", path))?;

        let mut set = Self {
            file,
            path: path.to_owned(),
            boot_id: boot_id.unwrap_or_default(),
            inode: status.ino(),
            complete_since: (!first_key).then_some(now),
            clock_offset: None,
            tags: HashSet::new(),
            expiries: BTreeMap::new(),
            free_positions: Vec::new(),
            len: 1,
            writes: 0,
        };
        if first_key || boot_id.is_none() || set.resume(&bytes, &status).is_err() {
            set.file.set_len(0).map_err(Error::io("write", path))?;
        }
        Ok(set)
    }

    /// Whether it has the earlier run's tags. Ask before anything is saved.
    pub(crate) fn is_resumed(&self) -> bool {
        self.clock_offset.is_some()
    }

    /// The schedule clock's offset as last saved.
    pub(crate) fn clock_offset(&self) -> Option<Offset> {
        self.clock_offset
    }

    /// For how long every accepted flight has been recorded. Tags that have expired are gone all the same.
    pub(crate) fn age(&self, now: BootTime) -> Duration {
        self.complete_since.map_or(Duration::MAX, |since| now.since(since))
    }

    pub(crate) fn contains(&self, tag: &Tag) -> bool {
        self.tags.contains(tag)
    }

    pub(crate) fn insert(&mut self, tag: &Tag, keep_until: BootTime) -> Result<(), Error> {
        let position = self.free_positions.last().copied().unwrap_or(self.len);
        self.write(position, &[&keep_until.as_millis().to_be_bytes()[..], tag].concat())?;
        if self.free_positions.pop().is_none() {
            self.len += 1;
        }
        self.tags.insert(*tag);
        self.expiries.insert((keep_until, position), *tag);
        Ok(())
    }

    pub(crate) fn expire(&mut self, now: BootTime) {
        while let Some(entry) = self.expiries.first_entry().filter(|entry| entry.key().0 < now) {
            let ((_, position), tag) = entry.remove_entry();
            self.tags.remove(&tag);
            self.free_positions.push(position);
        }
    }

    /// Writes the header, unless it already holds this offset.
    pub(crate) fn save(&mut self, clock_offset: Offset) -> Result<(), Error> {
        if self.clock_offset != Some(clock_offset) {
            let since = self.complete_since.map_or(u64::MAX, BootTime::as_millis).to_be_bytes();
            let (inode, offset) = (self.inode.to_be_bytes(), clock_offset.0.to_be_bytes());
            let header = Kind::ReplayRecord.header();
            self.write(0, &[&header[..], &self.boot_id, &inode, &since, &offset].concat())?;
            self.clock_offset = Some(clock_offset);
        }
        Ok(())
    }

    #[cfg(test)]
    pub(crate) fn refuse_writes(&mut self) {
        self.file = File::open("/dev/null").unwrap();
    }

    /// Loads the earlier run's records, or changes nothing.
    fn resume(&mut self, bytes: &[u8], status: &Metadata) -> Result<(), DecodeError> {
        let mut header = Reader::open(Kind::ReplayRecord, bytes)?;
        let origin = (*header.array()?, header.u64()?);
        let (since, offset) = (header.u64()?, header.u64()?);
        let mut last_write = (0, 0);
        let mut expiries = BTreeMap::new();
        for (position, record) in (0..).zip(bytes.chunks(ENTRY_LEN)) {
            let mut record = Reader::new(record);
            let mut body = Reader::new(record.take(BODY_LEN)?);
            last_write = last_write.max((record.u64()?, record.u64()?));
            if position > 0 {
                expiries
                    .insert((BootTime::from_millis(body.u64()?), position), *body.array::<32>()?);
            }
        }
        let ((boot_id, inode), (writes, stamp)) = (origin, last_write);
        if boot_id != self.boot_id
            || !files::is_original(status, inode, WallTime::from_millis(stamp))
        {
            return Err(DecodeError::Invalid("origin"));
        }
        let (since, offset) = ((since != u64::MAX).then_some(since), offset as i64);
        if since.unwrap_or(0).max(offset.unsigned_abs()).max(writes) > MAX_NUMBER {
            return Err(DecodeError::Invalid("time or count"));
        }
        (self.complete_since, self.clock_offset) =
            (since.map(BootTime::from_millis), Some(Offset(offset)));
        self.tags = expiries.values().copied().collect();
        self.len += expiries.len() as u64;
        (self.expiries, self.writes) = (expiries, writes);
        Ok(())
    }

    /// Each record ends with a count of writes and the real time, to compare with the file's own.
    fn write(&mut self, position: u64, body: &[u8]) -> Result<(), Error> {
        self.writes += 1;
        let mut record = [0; ENTRY_LEN];
        record[..body.len()].copy_from_slice(body);
        record[BODY_LEN..][..8].copy_from_slice(&self.writes.to_be_bytes());
        record[BODY_LEN + 8..]
            .copy_from_slice(&platform::read_clocks().wall.as_millis().to_be_bytes());
        let offset = position * ENTRY_LEN as u64;
        self.file.write_all_at(&record, offset).map_err(Error::io("write", &self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOT: Option<BootId> = Some([1; 16]);

    fn at(millis: u64) -> BootTime {
        BootTime::from_millis(millis)
    }

    /// A saved record with one tag, whose stamps are moved by `shift`.
    fn saved(shift: i64) -> tempfile::TempPath {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let mut set = ReplayRecord::open(&path, BOOT, at(0), true).unwrap();
        set.save(Offset(42)).unwrap();
        set.insert(&[7; 32], at(9000)).unwrap();
        let stamp =
            platform::read_clocks().wall.as_millis().saturating_add_signed(shift).to_be_bytes();
        set.file.write_all_at(&stamp, 2 * ENTRY_LEN as u64 - 8).unwrap();
        path
    }

    #[test]
    fn version_1_is_frozen() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let numbers = |numbers: [u64; 3]| numbers.map(u64::to_be_bytes).concat();
        let (inode, written) =
            (file.as_file().metadata().unwrap().ino(), numbers([0, 1, u64::MAX]));
        let header = [&b"kf\x22\x01\x01"[..], &[1; 16], &numbers([inode, 70, 42]), &written[5..]];
        let record = [&9000u64.to_be_bytes()[..], &[7; 32], &written];
        std::fs::write(&file, [header.concat(), record.concat()].concat()).unwrap();
        let mut set = ReplayRecord::open(file.path(), BOOT, at(5000), false).unwrap();
        assert_eq!(
            (set.age(at(5000)), set.clock_offset()),
            (Duration::from_millis(4930), Some(Offset(42)))
        );
        for (now, kept) in [(9000, true), (9001, false)] {
            set.expire(at(now));
            assert_eq!(set.contains(&[7; 32]), kept);
        }
    }

    #[test]
    fn a_restart_in_the_same_boot_loses_nothing() {
        let set = ReplayRecord::open(&saved(60_000), BOOT, at(5000), false).unwrap();
        assert!(set.contains(&[7; 32]));
        assert_eq!((set.age(at(5000)), set.clock_offset()), (Duration::MAX, Some(Offset(42))));
    }

    #[test]
    fn another_boot_a_restored_copy_and_a_cut_file_are_not_trusted() {
        let cut = saved(60_000);
        File::options().write(true).open(&cut).unwrap().set_len(100).unwrap();
        let restored = saved(-1000);
        let copy = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::copy(saved(60_000), &copy).unwrap();
        for (path, boot) in [
            (saved(60_000), Some([2; 16])),
            (saved(60_000), None),
            (restored, BOOT),
            (copy, BOOT),
            (cut, BOOT),
        ] {
            let set = ReplayRecord::open(&path, boot, at(5000), false).unwrap();
            assert_eq!((set.age(at(5000)), set.clock_offset()), (Duration::ZERO, None));
        }
    }

    #[test]
    fn numbers_that_would_wrap_are_not_trusted() {
        // The time from which it is complete, the clock's offset, and the last count of writes.
        for (place, number) in [(29, u64::MAX - 1), (37, 1 << 63), (112, u64::MAX)] {
            let path = saved(60_000);
            let file = File::options().write(true).open(&path).unwrap();
            file.write_all_at(&u64::to_be_bytes(number), place).unwrap();
            let set = ReplayRecord::open(&path, BOOT, at(5000), false).unwrap();
            assert_eq!((set.age(at(5000)), set.clock_offset()), (Duration::ZERO, None));
        }
    }

    #[test]
    fn expired_records_are_reused() {
        let path = saved(60_000);
        let mut set = ReplayRecord::open(&path, BOOT, at(0), false).unwrap();
        for round in 10..100u8 {
            let now = u64::from(round) * 1000;
            set.expire(at(now));
            set.insert(&[round; 32], at(now + 1000)).unwrap();
            assert!(round == 10 || set.contains(&[round - 1; 32]));
            assert!(!set.contains(&[round - 2; 32]));
        }
        assert_eq!(std::fs::metadata(&path).unwrap().len(), 3 * ENTRY_LEN as u64);
    }
}
