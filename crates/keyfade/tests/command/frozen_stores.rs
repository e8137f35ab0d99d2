//! State directories that must open in every later release, so never regenerate them.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use keyfade_flight::server_state::ServerState;
use keyfade_puncture::bfe::Ciphertext;
use keyfade_server::local::SlotFiles;
use keyfade_server::store_key::StoreKey;
use keyfade_server::{cluster, entropy};
use keyfade_vault::KeyDirectory;

use super::*;

fn copy_of(scratch: &Scratch, name: &str) -> PathBuf {
    let sample = format!("{}/tests/frozen/{name}", env!("CARGO_MANIFEST_DIR"));
    assert!(scratch.command("cp -r").args([&sample, "."]).status().unwrap().success());
    scratch.path(name)
}

#[test]
fn a_slot_file_and_a_catalog_of_version_1_still_open() {
    let scratch = Scratch::new();
    let directory = copy_of(&scratch, "file-store-1");
    let state = ServerState::from_bytes(KeyDirectory::open(&directory).unwrap().key()).unwrap();
    let (_, catalog) = cluster::read_directory(&copy_of(&scratch, "cluster-server-1")).unwrap();
    assert_eq!(catalog, state.catalog());

    // A copy is distrusted, so this one claims its own inode and a late write.
    let path = fs::read_dir(directory.join("slots")).unwrap().next().unwrap().unwrap().path();
    let file = fs::File::options().write(true).open(path).unwrap();
    let origin = [file.metadata().unwrap().ino(), u64::MAX].map(u64::to_be_bytes);
    file.write_all_at(origin.as_flattened(), 29).unwrap();

    let key = StoreKey::open(&directory).unwrap();
    let (_, epochs) = SlotFiles::open(&directory, key, &catalog, 1).unwrap();
    let (bytes, secret) = catalog.key.encapsulate(0, entropy().unwrap()).unwrap();
    let ciphertext = Ciphertext::verify(&catalog.key, &bytes).unwrap();
    let (number, slot) = epochs[0].1.numbered().find(|it| it.0 == ciphertext.slots()[0]).unwrap();
    assert_eq!(ciphertext.open(number, slot).unwrap(), secret);
}
