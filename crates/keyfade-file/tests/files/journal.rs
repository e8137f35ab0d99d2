//! The record of what was forgotten.

use age::secrecy::ExposeSecret;
use age_core::format::{FileKey, Stanza};
use chacha20poly1305::aead::AeadInOut;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit};

use super::*;
use ErrorKind::{Damaged, Forgotten, NotForKey, Replaced};

#[test]
fn a_journal_brings_a_restored_backup_up_to_date() {
    let owner = Owner::new();
    copy_directory(&owner.path("key"), &owner.path("backup"));
    let files =
        [owner.file(start(), &[]), owner.file(start(), &["tag"]), owner.file(start() - DAY, &[])];
    let kept = owner.file(start(), &[]);
    owner.forget(|key| key.select_file(Encrypted::new(&files[0][..])?));
    owner.forget(|key| key.select(Some("tag"), None));
    owner.forget(|key| key.select(None, Some(start() - DAY..start())));
    let journal = fs::read_to_string(owner.path("key/journal.txt")).unwrap();

    copy_directory(&owner.path("backup"), &owner.path("key"));
    assert!(files.iter().all(|file| owner.read(file, start()).is_ok()), "a backup revives files");
    let as_saved_on_windows =
        format!("\u{feff}{}\r\n", journal.to_uppercase().replace('\n', "\r\n"));
    owner.forget(|key| key.select_journal(as_saved_on_windows.as_bytes()));
    assert!(files.iter().all(|file| owner.read(file, start()) == Err(Forgotten)));
    assert_eq!(owner.read(&kept, start()), Ok(()));

    assert_eq!(
        Owner::new().key().select_journal(journal.as_bytes()).unwrap_err().kind(),
        NotForKey
    );
}

#[test]
fn a_journal_that_is_cut_off_anywhere_is_an_error() {
    let owner = Owner::new();
    for tag in ["a", "b", "c"] {
        owner.forget(|key| key.select(Some(tag), None));
    }
    let (journal, key) = (fs::read(owner.path("key/journal.txt")).unwrap(), owner.key());
    for len in 0..journal.len() - 1 {
        assert_eq!(key.select_journal(&journal[..len]).unwrap_err().kind(), Damaged, "{len}");
    }
    assert_eq!(key.summarise(&key.select_journal(journal.trim_ascii()).unwrap()).tags, 3);
}

#[test]
fn a_journal_without_a_count_or_with_a_torn_line_is_continued() {
    let owner = Owner::new();
    let path = owner.path("key/journal.txt");
    owner.forget(|key| key.select(Some("a"), None));
    let journal = fs::read_to_string(&path).unwrap();
    let entry = journal.lines().last().unwrap();
    fs::write(&path, format!("{entry}\n{}", &entry[..40])).unwrap();
    owner.forget(|key| key.select(Some("b"), None));

    let (journal, key) = (fs::read_to_string(&path).unwrap(), owner.key());
    assert!(journal.starts_with("# keyfade journal of 0000000002 entries\n"));
    assert_eq!(key.summarise(&key.select_journal(journal.as_bytes()).unwrap()).tags, 2);
}

/// A fellow recipient, who learns the file key.
struct Fellow(age::pq::Identity, std::cell::Cell<[u8; 16]>);

impl age::Identity for Fellow {
    fn unwrap_stanza(&self, stanza: &Stanza) -> Option<Result<FileKey, age::DecryptError>> {
        let key = self.0.unwrap_stanza(stanza)?.unwrap();
        self.1.set(*key.expose_secret());
        Some(Ok(key))
    }
}

impl Fellow {
    /// The file's header with a payload of the fellow's own.
    fn replace_payload(&self, file: &[u8], text: &[u8]) -> Vec<u8> {
        age::decrypt(self, file).unwrap();
        let (header, nonce) = (&file[..file.len() - 16 - TEXT.len() - 16], [9; 16]);
        let key = age_core::primitives::hkdf(&nonce, b"payload", &self.1.get());
        let (mut chunk, last_chunk) = (text.to_vec(), [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
        let tag = ChaCha20Poly1305::new(&key.into())
            .encrypt_inout_detached(&last_chunk.into(), b"", chunk.as_mut_slice().into())
            .unwrap();
        [header, &nonce, &chunk, &tag].concat()
    }
}

#[test]
fn an_original_whose_header_was_burnt_by_another_payload_is_reported_as_replaced() {
    let owner = Owner::with(KeyOptions::new(Window::Unlimited).read_once(true).post_quantum(true));
    let fellow = Fellow(age::pq::Identity::generate(), Default::default());
    let mut recipients = Recipients::default();
    recipients.push(owner.recipient.clone());
    recipients.add(&fellow.0.to_public().to_string()).unwrap();
    let original = encrypt(&recipients, start(), TEXT);
    let forged = fellow.replace_payload(&original, b"retreat");

    assert_eq!(owner.decrypt(&forged, Afterwards::AsEachKeySays), Ok(()));
    assert_eq!(fs::read(owner.path("out")).unwrap(), b"retreat");
    assert_eq!(owner.decrypt(&original, Afterwards::AsEachKeySays), Err(Replaced));
    let select = |file: &[u8]| owner.key().select_file(Encrypted::new(file).unwrap()).unwrap_err();
    assert_eq!(select(&original).kind(), Replaced);

    // Armor does not make a copy another file.
    let mut armored =
        age::armor::ArmoredWriter::wrap_output(Vec::new(), age::armor::Format::AsciiArmor).unwrap();
    std::io::Write::write_all(&mut armored, &forged).unwrap();
    for copy in [armored.finish().unwrap(), forged] {
        assert_eq!(owner.decrypt(&copy, Afterwards::AsEachKeySays), Err(Forgotten));
        assert!(select(&copy).to_string().contains("duplicate"));
    }
}
