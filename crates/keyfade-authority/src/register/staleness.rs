//! Noticing a register that was restored from a backup, and so would let revoked members back in.
//!
//! The register counts its changes, and the file `serial` beside the keys gets each count afterwards.
//! It also notes each master key before that is stored. So only an old copy is behind either.

use std::path::Path;

use keyfade_identity::Edition;
use keyfade_vault::files;
use rusqlite::{Connection, Transaction};

use super::{Outcome, Register, VOID, failure};
use crate::error::{Error, ErrorKind, Remedy};

const SERIAL_FILE: &str = "serial";

impl Register {
    /// Fails if the register is older than the rest of the directory. No key is then issued, but
    /// members can still be revoked, invited and listed.
    pub fn check_current(&self) -> Result<(), Error> {
        let is_old = is_old(&self.database, &self.path, self.master_keys);
        if is_old.map_err(|cause| failure(&self.path, cause))? {
            Err(too_old(&self.path))
        } else {
            Ok(())
        }
    }

    /// Declares that the revocations which a restored register lacked have been made again. If it is
    /// from before a theft, this voids every credential and invitation, and returns true.
    pub fn accept_restored(&mut self) -> Result<bool, Error> {
        let (floor, master_keys, stolen) =
            (stored_serial(&self.path), self.master_keys, self.stolen);
        let (serial, voids) = self.change(|change| {
            let voids = stolen > 0 && state(change)?.1 <= stolen;
            if voids {
                change.execute_batch(VOID)?;
            }
            let update =
                "UPDATE state SET serial = max(serial, ?) + 1, master_keys = max(master_keys, ?)";
            change.execute(update, (floor.unwrap_or(0), master_keys))?;
            Ok(Ok((state(change)?.0, voids)))
        })?;
        store_serial(&self.path, serial).map(|()| voids)
    }

    /// Call it before the master key with this number is stored.
    pub(crate) fn note_master_key(&mut self, number: u8) -> Result<(), Error> {
        let is_current = self.check_current().is_ok();
        let update = "UPDATE state SET master_keys = max(master_keys, ?) WHERE ?";
        self.change_access(|change| change.execute(update, (number, is_current)).map(|_| Ok(())))
    }

    pub(crate) fn edition(&self) -> Result<Option<Edition>, Error> {
        let bytes = self.database.query_row("SELECT edition FROM state", [], |row| row.get(0));
        let bytes: Option<Vec<u8>> = bytes.map_err(|cause| failure(&self.path, cause))?;
        Ok(bytes.and_then(|bytes| Edition::from_bytes(&bytes).ok()))
    }

    pub(crate) fn set_edition(&mut self, edition: Edition) -> Result<(), Error> {
        let update = "UPDATE state SET edition = ?";
        self.change(|change| change.execute(update, [edition.to_bytes()]).map(|_| Ok(())))
    }

    /// A transaction that may change who can fetch. An old register does not count it, or enough
    /// changes would make that look current.
    pub(super) fn change_access<T>(
        &mut self,
        work: impl FnOnce(&Transaction<'_>) -> Outcome<T>,
    ) -> Result<T, Error> {
        let (path, master_keys) = (self.path.clone(), self.master_keys);
        let (value, serial) = self.change(|change| {
            let (was_old, rows) = (is_old(change, &path, master_keys)?, change.total_changes());
            let value = work(change)?;
            let count = "UPDATE state SET serial = serial + 1 RETURNING serial";
            let counts = !was_old && change.total_changes() > rows;
            let serial =
                counts.then(|| change.query_row(count, [], |row| row.get(0))).transpose()?;
            Ok(value.map(|value| (value, serial)))
        })?;
        if let Some(Err(error)) = serial.map(|serial| store_serial(&path, serial)) {
            tracing::warn!(
                "the change is made, but a backup from before it would not be noticed: {error}"
            );
        }
        Ok(value)
    }
}

/// The count beside the register, or `None` if that file is damaged.
pub(super) fn stored_serial(register: &Path) -> Option<i64> {
    let path = register.with_file_name(SERIAL_FILE);
    if !path.exists() {
        return Some(0);
    }
    str::from_utf8(&files::read(&path, 64).ok()?).ok()?.trim().parse().ok()
}

pub(super) fn store_serial(register: &Path, serial: i64) -> Result<(), Error> {
    Ok(files::replace(&register.with_file_name(SERIAL_FILE), format!("{serial}\n").as_bytes())?)
}

fn state(database: &Connection) -> rusqlite::Result<(i64, u8)> {
    database
        .prepare_cached("SELECT serial, master_keys FROM state")?
        .query_row([], |row| row.try_into())
}

fn is_old(database: &Connection, path: &Path, master_keys: u8) -> rusqlite::Result<bool> {
    // In this order, a change by another process in between cannot make the register look old.
    let (stored, (serial, known_keys)) = (stored_serial(path), state(database)?);
    Ok(stored.is_none_or(|stored| serial < stored) || known_keys < master_keys)
}

fn too_old(path: &Path) -> Error {
    let message = format!(
        "{path:?} is older than the rest of its directory, so it could let revoked members back in; \
         restore a newer one, or repeat the revocations and invitations made since, and then accept it"
    );
    Error::new(ErrorKind::Local, message).with(Remedy::AcceptRegister)
}
