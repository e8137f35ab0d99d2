//! The keeper's catalog as its servers get and keep it.
//!
//! It carries a tag, since servers hand its public keys to clients and Redis must not be able to forge
//! them. Its ML-KEM keys are encrypted.

use std::path::Path;

use keyfade_core::DecodeError;
use keyfade_flight::catalog::Catalog;
use keyfade_flight::server_state::ServerState;
use keyfade_vault::{KeyDirectory, files};
use subtle::ConstantTimeEq;

use crate::directory::CATALOG;
use crate::error::Error;
use crate::store_key::StoreKey;

/// The current key and the retired ones, at their longest.
const MAX_LEN: usize = 18 << 20;

/// Makes `server` the state directory of a new server for the cluster of `keeper`, with copies of
/// those of the named files that the keeper has. The keeper may be running.
pub fn enrol(keeper: &Path, server: &Path, copies: &[&str]) -> Result<(), Error> {
    let not_a_keeper = |error| match error {
        keyfade_vault::Error::NoKey(_) => Error::Local(format!(
            "{keeper:?} is not a keeper's directory; start a keeper there first"
        )),
        error => error.into(),
    };
    let key = StoreKey::open(keeper).map_err(not_a_keeper)?;
    let state = ServerState::from_bytes(KeyDirectory::open(keeper).map_err(not_a_keeper)?.key())
        .map_err(|error| keyfade_vault::Error::Damaged(keeper.into(), error))?;
    if !files::is_empty_dir(server).unwrap_or(true) {
        return Err(Error::Local(format!("{server:?} is not empty; name a new directory")));
    }
    files::create_private_dir(server)?;
    for name in copies.iter().filter(|name| keeper.join(name).exists()) {
        files::replace(&server.join(name), &files::read(&keeper.join(name), MAX_LEN)?)?;
    }
    key.copy_to(server)?;
    write(server, &seal(&key, &state.catalog()))
}

/// Call it before anything is written to `directory`.
pub fn check_server_directory(directory: &Path) -> Result<(), Error> {
    directory
        .join(CATALOG)
        .exists()
        .then_some(())
        .ok_or_else(|| Error::NotEnrolled(directory.into()))
}

pub(super) fn seal(key: &StoreKey, catalog: &Catalog) -> Vec<u8> {
    let mut bytes = catalog.to_bytes(|public, secret| key.seal_for_cluster(public, secret));
    bytes.extend(key.vouch(&bytes));
    bytes
}

pub(super) fn open(key: &StoreKey, sealed: &[u8]) -> Result<Catalog, DecodeError> {
    let (bytes, tag) = sealed.split_last_chunk::<32>().ok_or(DecodeError::Truncated)?;
    match key.vouch(bytes).ct_eq(tag).into() {
        true => Catalog::from_bytes(bytes, |public, sealed| key.open_for_cluster(public, sealed)),
        false => Err(DecodeError::Invalid("keeper's tag")),
    }
}

/// What a server's state directory holds.
pub fn read_directory(directory: &Path) -> Result<(StoreKey, Catalog), Error> {
    let path = directory.join(CATALOG);
    let key = StoreKey::open(directory)?;
    let catalog = open(&key, &files::read(&path, MAX_LEN)?);
    Ok((key, catalog.map_err(|error| keyfade_vault::Error::Damaged(path, error))?))
}

pub(super) fn write(directory: &Path, sealed: &[u8]) -> Result<(), Error> {
    Ok(files::replace(&directory.join(CATALOG), sealed)?)
}

#[cfg(test)]
mod tests {
    use keyfade_core::Entropy;
    use keyfade_flight::capacity::Capacity;
    use keyfade_flight::keeper::NewKey;

    use super::*;

    #[test]
    fn only_the_cluster_s_store_key_opens_the_ml_kem_keys() {
        let entropy = |seed| Entropy::from_seed(&[seed; 32]);
        let [ours, theirs] = [1, 2].map(|seed| {
            StoreKey::open_or_create(tempfile::tempdir().unwrap().path(), entropy(seed)).unwrap()
        });
        let key =
            NewKey::generate(Capacity::DEFAULT.sizing().unwrap(), Default::default(), entropy(3));
        let catalog = key.unwrap().0.start_at(Default::default()).catalog();
        let (sealed, seed) = (seal(&ours, &catalog), catalog.ml_kem.to_bytes());
        assert_eq!(open(&ours, &sealed).unwrap().ml_kem.to_bytes(), seed);
        assert!(!seed[8..].chunks(8).any(|part| sealed.windows(8).any(|it| it == part)));

        // Without the check of the keeper's tag, another key still opens nothing.
        let unseal = |public: &[u8], sealed: &[u8]| theirs.open_for_cluster(public, sealed);
        let opened = Catalog::from_bytes(&sealed[..sealed.len() - 32], unseal);
        assert_eq!(opened, Err(DecodeError::Invalid("seal")));
    }
}
