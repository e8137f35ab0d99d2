//! Key directories as users and accidents treat them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use keyfade_vault::{Error, KeyDirectory, Protection};

fn created(key: &[u8]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    KeyDirectory::create(directory.path(), key).unwrap();
    directory
}

fn create_with(path: &Path, key: &[u8], protection: &Protection) -> Result<KeyDirectory, Error> {
    let mut directory = KeyDirectory::begin_creation(path, "public", key, protection)?;
    fs::write(path.join("public"), "").unwrap();
    directory.finish_creation().map(|()| directory)
}

fn copy(from: &Path, to: &Path, names: &[&str]) {
    for name in names {
        fs::copy(from.join(name), to.join(name)).unwrap();
    }
}

#[test]
fn version_1_still_opens() {
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen/key-directory-1");
    let directory = tempfile::tempdir().unwrap();
    copy(&frozen, directory.path(), &["key", "anchor"]);
    assert_eq!(KeyDirectory::open(directory.path()).unwrap().key(), b"a frozen key");
}

#[test]
fn a_backup_opens_only_with_its_own_anchor() {
    let (live, backup) = (created(b"old secret"), tempfile::tempdir().unwrap());
    copy(live.path(), backup.path(), &["key", "anchor"]);
    KeyDirectory::open(live.path()).unwrap().replace(b"new secret").unwrap();
    assert_eq!(KeyDirectory::open(backup.path()).unwrap().key(), b"old secret");

    let old_anchor = fs::read(backup.path().join("anchor")).unwrap()[6..38].to_vec();
    for entry in fs::read_dir(live.path()).unwrap() {
        let bytes = fs::read(entry.unwrap().path()).unwrap();
        assert!(!bytes.windows(32).any(|window| window == old_anchor));
        assert!(!bytes.windows(6).any(|window| window == b"secret"));
    }
    copy(live.path(), backup.path(), &["anchor"]);
    assert!(matches!(KeyDirectory::open(backup.path()), Err(Error::AnchorMismatch(_))));
}

#[test]
fn a_damaged_key_file_is_refused_and_its_anchor_kept() {
    let directory = created(b"key");
    let path = directory.path().join("key");
    let good = fs::read(&path).unwrap();
    for position in 0..good.len() {
        let mut flipped = good.clone();
        flipped[position] ^= 1;
        for damaged in [&flipped[..], &good[..position]] {
            fs::write(&path, damaged).unwrap();
            let opened = KeyDirectory::open(directory.path());
            assert!(matches!(opened, Err(Error::Damaged(..) | Error::AnchorMismatch(_))));
        }
    }
    fs::write(&path, good).unwrap();
    assert_eq!(KeyDirectory::open(directory.path()).unwrap().key(), b"key");
}

#[test]
fn a_failed_write_keeps_the_old_key() {
    let directory = created(b"old");
    fs::create_dir(directory.path().join("key.new")).unwrap();
    let replaced = KeyDirectory::open(directory.path()).unwrap().replace(b"new");
    assert!(matches!(replaced, Err(Error::Io { .. })));
    assert_eq!(KeyDirectory::open(directory.path()).unwrap().key(), b"old");
}

#[test]
fn a_key_is_never_overwritten_or_invented() {
    let directory = created(b"first");
    assert!(matches!(KeyDirectory::create(directory.path(), b"second"), Err(Error::KeyExists(_))));
    assert_eq!(KeyDirectory::open(directory.path()).unwrap().key(), b"first");
    assert!(matches!(KeyDirectory::open(directory.path().join("absent")), Err(Error::NoKey(_))));
}

#[test]
fn only_the_owner_has_access() {
    let directory = created(b"key");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(directory.path()), 0o700);
    for entry in fs::read_dir(directory.path()).unwrap() {
        assert_eq!(mode(&entry.unwrap().path()), 0o600);
    }
}

#[test]
fn concurrent_updates_all_persist() {
    let directory = created(b"");
    std::thread::scope(|scope| {
        for mark in 0..8 {
            let path = directory.path();
            scope.spawn(move || {
                let mut open = KeyDirectory::open(path).unwrap();
                let key = [open.key(), &[mark]].concat();
                open.replace(&key).unwrap();
            });
        }
    });
    let mut marks = KeyDirectory::open(directory.path()).unwrap().key().to_vec();
    marks.sort();
    assert_eq!(marks, [0, 1, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn an_update_can_be_tried_again_after_a_failure() {
    let directory = created(b"old");
    let mut open = KeyDirectory::open(directory.path()).unwrap();
    fs::create_dir(directory.path().join("key.new")).unwrap();
    assert!(open.replace(b"lost").is_err());
    fs::remove_dir(directory.path().join("key.new")).unwrap();
    open.replace(b"new").unwrap();
    drop(open);
    assert_eq!(KeyDirectory::open(directory.path()).unwrap().key(), b"new");
}

#[test]
fn an_anchor_elsewhere_is_needed_and_never_shared() {
    let scratch = tempfile::tempdir().unwrap();
    let [path, other, anchor, away] =
        ["key", "other", "anchor", "away"].map(|name| scratch.path().join(name));
    let protection = Protection::default().anchor_file(&anchor);
    create_with(&path, b"old", &protection).unwrap().replace(b"new").unwrap();
    assert!(!path.join("anchor").exists());
    assert!(matches!(create_with(&other, b"", &protection), Err(Error::AnchorExists(_))));

    fs::rename(&anchor, &away).unwrap();
    assert!(
        matches!(KeyDirectory::open(&path), Err(Error::Io { path, .. }) if path.ends_with("anchor"))
    );
    fs::rename(&away, &anchor).unwrap();

    fs::create_dir(&away).unwrap();
    copy(&path, &away, &["key", "anchor-path"]);
    assert!(matches!(KeyDirectory::open(&away), Err(Error::SharedAnchor(..))));
    // With the original gone, the copy is simply the key in a new place.
    fs::remove_dir_all(&path).unwrap();
    assert_eq!(KeyDirectory::open(&away).unwrap().key(), b"new");

    let inside = Protection::default().anchor_file(path.join("key"));
    assert!(matches!(create_with(&path, b"", &inside), Err(Error::AnchorInside(_))));
}

#[test]
fn a_passphrase_stays_on_the_anchor_through_updates() {
    let directory = tempfile::tempdir().unwrap();
    create_with(directory.path(), b"old", &Protection::default().passphrase("right")).unwrap();
    let open = |passphrase: &str| KeyDirectory::open_with(&directory, || Ok(passphrase.into()));
    open("right").unwrap().replace(b"new").unwrap();
    assert!(matches!(open("wrong"), Err(Error::WrongPassphrase(_))));
    assert!(matches!(KeyDirectory::open(&directory), Err(Error::NoPassphrase(..))));
    assert_eq!(open("right").unwrap().key(), b"new");
}

#[test]
fn an_unfinished_key_is_made_afresh_and_a_published_one_never() {
    let scratch = tempfile::tempdir().unwrap();
    let [path, other, anchor] = ["key", "other", "anchor"].map(|name| scratch.path().join(name));
    let protection = Protection::default().anchor_file(&anchor);
    let begin = |key: &[u8]| KeyDirectory::begin_creation(&path, "public", key, &protection);
    begin(b"first").unwrap();
    assert!(matches!(KeyDirectory::open(&path), Err(Error::Interrupted(_))));

    // The leftover anchor is deleted, and its name goes to another key.
    fs::remove_file(&anchor).unwrap();
    create_with(&other, b"other", &protection).unwrap();
    assert!(matches!(begin(b"second"), Err(Error::AnchorExists(_))));
    assert_eq!(KeyDirectory::open(&other).unwrap().key(), b"other");

    fs::remove_file(&anchor).unwrap();
    begin(b"third").unwrap();
    begin(b"fourth").unwrap();
    fs::write(path.join("public"), "").unwrap();
    assert!(matches!(begin(b"fifth"), Err(Error::KeyExists(_))));
    assert_eq!(KeyDirectory::open(&path).unwrap().key(), b"fourth");
    fs::remove_file(path.join("public")).unwrap();
    assert!(matches!(begin(b"sixth"), Err(Error::KeyExists(_))));
}

#[test]
fn an_unlocked_directory_sees_what_others_stored_meanwhile() {
    let directory = created(b"old");
    let mut first = KeyDirectory::open(directory.path()).unwrap();
    first.unlock();
    assert!(!first.relock().unwrap());
    first.unlock();
    KeyDirectory::open(directory.path()).unwrap().replace(b"new").unwrap();
    assert!(first.relock().unwrap());
    assert_eq!(first.key(), b"new");
}
