//! A directory's lock and open epochs, as descriptors.
//!
//! The slots go in a file in memory, which can be wiped. A socket's buffers could not be.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

use keyfade_vault::platform;

use crate::directory::Tenancy;
use crate::slots::SlotArray;
use crate::store::OpenEpoch;

const WIPE_AT_ONCE: usize = 1 << 16;

/// Drop it once the successor has read the slots.
pub(super) struct Packed {
    lock: File,
    slots: File,
}

impl Packed {
    pub(super) fn new(Tenancy { lock, epochs }: Tenancy) -> io::Result<Self> {
        let mut packed = Self { lock, slots: platform::memory_file()? };
        packed.slots.write_all(&(epochs.len() as u64).to_be_bytes())?;
        for OpenEpoch { key, epoch, mut slots } in epochs {
            let count = u64::from(slots.count());
            let numbers =
                [epoch, count, slots.bytes_mut().len() as u64 / count].map(u64::to_be_bytes);
            packed.slots.write_all(&[&key[..], numbers.as_flattened()].concat())?;
            packed.slots.write_all(slots.bytes_mut())?;
        }
        Ok(packed)
    }

    pub(super) fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.lock.as_fd(), self.slots.as_fd()]
    }
}

impl Drop for Packed {
    // A successor that is still reading then finds erased slots, which is safe.
    fn drop(&mut self) {
        let (len, zeros) = (self.slots.metadata().map_or(0, |it| it.len()), vec![0; WIPE_AT_ONCE]);
        for offset in (0..len).step_by(WIPE_AT_ONCE) {
            let _ = self.slots.write_all_at(&zeros, offset);
        }
    }
}

pub(super) fn unpack(lock: File, mut file: File) -> io::Result<Tenancy> {
    let number = |file: &mut File| {
        let mut bytes = [0; 8];
        file.read_exact(&mut bytes).map(|()| u64::from_be_bytes(bytes))
    };
    file.rewind()?;
    let mut epochs = Vec::new();
    for _ in 0..number(&mut file)? {
        let mut key = [0; 32];
        file.read_exact(&mut key)?;
        let [epoch, count, slot_len] = [number(&mut file)?, number(&mut file)?, number(&mut file)?];
        let mut slots =
            SlotArray::new(count as u32, slot_len as usize).map_err(io::Error::other)?;
        file.read_exact(slots.bytes_mut())?;
        slots.recount();
        epochs.push(OpenEpoch { key, epoch, slots });
    }
    Ok(Tenancy { lock, epochs })
}
