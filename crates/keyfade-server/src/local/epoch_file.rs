//! One epoch's file: a header, then every slot, sealed or erased.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use keyfade_core::encoding::{HEADER_LEN, Kind, Reader};
use keyfade_core::time::WallTime;
use keyfade_core::with_wiped_stack;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::cluster::Salt;
use keyfade_vault::{files, platform};
use tempfile::NamedTempFile;

use crate::slots::SlotArray;
use crate::store_key::{OVERHEAD, SlotCipher, StoreKey};

/// After the epoch, the salt and the inode comes the time of the last write.
const STAMP_AT: usize = HEADER_LEN + 8 + size_of::<Salt>() + 8;
const SLOTS_AT: usize = STAMP_AT + 8;
const SLOTS_PER_WRITE: usize = 1024;

#[derive(Debug)]
pub(super) struct EpochFile {
    file: File,
    sealed_len: usize,
}

/// A file that a restart would not load, and that is removed on drop.
pub(super) struct Draft(NamedTempFile, usize);

impl EpochFile {
    pub(super) fn draft(
        directory: &Path,
        epoch: u64,
        salt: &Salt,
        cipher: &SlotCipher,
        slots: &SlotArray,
    ) -> io::Result<Draft> {
        let mut draft = NamedTempFile::new_in(directory)?;
        files::keep_owner(draft.as_file(), draft.path())?;
        let (epoch, inode) = (epoch.to_be_bytes(), draft.as_file().metadata()?.ino().to_be_bytes());
        let mut buffer = [&Kind::SlotFile.header()[..], &epoch, salt, &inode, &[0; 8]].concat();
        let mut numbered = slots.numbered().peekable();
        let sealed_len = numbered.peek().map_or(0, |(_, slot)| slot.len()) + OVERHEAD;
        while numbered.peek().is_some() {
            cipher.seal(numbered.by_ref().take(SLOTS_PER_WRITE), &mut buffer);
            draft.as_file_mut().write_all(&buffer)?;
            buffer.clear();
        }
        draft.as_file().sync_all()?;
        Ok(Draft(draft, sealed_len))
    }

    /// The file with its epoch and slots, unless it is unreadable, closed, or a restored copy,
    /// which would lack the latest punctures.
    pub(super) fn load(
        path: &Path,
        key: &StoreKey,
        catalog: &Catalog,
    ) -> Option<(Self, u64, SlotArray)> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        let (mut input, mut header) = (BufReader::new(&file), [0; SLOTS_AT]);
        input.read_exact(&mut header).ok()?;
        let mut header = Reader::open(Kind::SlotFile, &header).ok()?;
        let (epoch, salt) = (header.u64().ok()?, header.array().ok()?);
        let (inode, stamp) = (header.u64().ok()?, WallTime::from_millis(header.u64().ok()?));
        let original = files::is_original(&file.metadata().ok()?, inode, stamp);
        if !original || !catalog.key.epochs().contains(&epoch) {
            return None;
        }

        let cipher = key.cipher(catalog.step_of(epoch), catalog.key.id(), salt)?;
        let slot_len = catalog.key.scheme().slot_len();
        let mut slots = SlotArray::new(catalog.key.filter().slots(), slot_len).ok()?;
        let mut sealed = vec![0; slot_len + OVERHEAD];
        with_wiped_stack(|| {
            (1..).zip(slots.bytes_mut().chunks_mut(slot_len)).try_for_each(|(number, slot)| {
                input.read_exact(&mut sealed).ok()?;
                cipher.open(number, &sealed).inspect(|opened| slot.copy_from_slice(opened));
                Some(())
            })
        })?;
        slots.recount();
        Some((Self { file, sealed_len: sealed.len() }, epoch, slots))
    }

    /// Overwrites slots where they lie, durably.
    pub(super) fn erase(&self, numbers: &[u32]) -> io::Result<()> {
        let zeros = vec![0; self.sealed_len];
        // The time of the last write is updated before and after, so that a restart still trusts the
        // file after a kill in between.
        self.stamp()?;
        for &number in numbers {
            let offset = SLOTS_AT as u64 + u64::from(number - 1) * zeros.len() as u64;
            self.file.write_all_at(&zeros, offset)?;
        }
        self.stamp()?;
        self.file.sync_data()
    }

    fn stamp(&self) -> io::Result<()> {
        self.file
            .write_all_at(&platform::read_clocks().wall.as_millis().to_be_bytes(), STAMP_AT as u64)
    }
}

impl Draft {
    pub(super) fn keep_as(self, path: &Path) -> io::Result<EpochFile> {
        let kept = EpochFile { file: self.0.persist(path)?, sealed_len: self.1 };
        kept.erase(&[]).map(|()| kept)
    }
}
