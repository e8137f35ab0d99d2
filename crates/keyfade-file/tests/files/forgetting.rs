//! What is forgotten, and what must never be forgotten by accident.

use age_core::format::{FileKey, Stanza};

use super::*;
use ErrorKind::{Damaged, Forgotten, NotForKey, Usage};

#[test]
fn forgetting_one_file_leaves_its_twin() {
    for post_quantum in [false, true] {
        let owner = Owner::with(KeyOptions::new(Window::Unlimited).post_quantum(post_quantum));
        let [first, second] = [(); 2].map(|()| owner.file(start(), &["same"]));
        assert_eq!(owner.decrypt(&first, Afterwards::AsEachKeySays), Ok(()));
        assert_eq!(owner.decrypt(&first, Afterwards::Forget), Ok(()));
        assert_eq!(fs::read(owner.path("out")).unwrap(), TEXT);
        assert_eq!(
            [&first, &second].map(|file| owner.read(file, start())),
            [Err(Forgotten), Ok(())]
        );
    }
}

#[test]
fn a_tag_is_forgotten_however_it_was_spelled_or_attached() {
    let owner = Owner::new();
    let mut carried = Recipients::default();
    carried.add(&owner.recipient.clone().with_tag("MU\u{308}LLER").unwrap().to_string()).unwrap();
    let gone = [
        owner.file(start() - DAY, &["other", " müller "]),
        owner.file(start() + 400 * DAY, &["Müller", "müller"]),
        encrypt(&carried, start(), TEXT),
    ];
    let kept = owner.file(start(), &["muller"]);

    let key = owner.key();
    let selection = key.select(Some("Müller"), None).unwrap();
    let would_go =
        |file: &[u8]| key.would_forget(&selection, Encrypted::new(file).unwrap()).unwrap();
    assert!(gone.iter().all(|file| would_go(file)) && !would_go(&kept));
    drop(key);

    owner.forget(|_| Ok(selection));
    assert!(gone.iter().all(|file| owner.read(file, start()) == Err(Forgotten)));
    assert_eq!(owner.read(&kept, start()), Ok(()));
}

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

    let torn = owner.key().select_journal(&journal.as_bytes()[..journal.len() - 30]).unwrap_err();
    assert!(torn.to_string().contains("line 3"), "{torn}");
    assert_eq!(
        Owner::new().key().select_journal(journal.as_bytes()).unwrap_err().kind(),
        NotForKey
    );
}

#[test]
fn no_damaged_copy_forgets_the_good_one_or_touches_the_output() {
    let owner = Owner::with(KeyOptions::new(Window::Unlimited).max_tags(0).read_once(true));
    let file = owner.file(start(), &[]);
    fs::write(owner.path("out"), "old").unwrap();
    let key_before = fs::read(owner.path("key/key")).unwrap();
    for position in (0..file.len()).step_by(3).chain([file.len() - 1]) {
        let mut changed = file.clone();
        changed[position] ^= 2;
        for damaged in [&changed[..], &file[..position]] {
            assert!(
                matches!(owner.decrypt(damaged, Afterwards::Forget), Err(Damaged | NotForKey)),
                "{position}"
            );
        }
    }
    assert_eq!(fs::read(owner.path("out")).unwrap(), b"old");
    assert_eq!(fs::read(owner.path("key/key")).unwrap(), key_before);
    assert_eq!(fs::read_dir(&owner.scratch).unwrap().count(), 2);
}

#[test]
fn a_read_once_key_burns_only_when_told_or_into_a_file() {
    let owner = Owner::with(KeyOptions::new(Window::Unlimited).read_once(true));
    let file = owner.file(start(), &[]);
    assert!(!owner.path("key/identity.txt").exists());
    assert_eq!(owner.read(&file, start()), Err(Usage));
    let device = Output::private("/dev/null").unwrap();
    let refused = owner.keys(start()).decrypt(
        Encrypted::new(&file[..]).unwrap(),
        device,
        Afterwards::AsEachKeySays,
    );
    assert_eq!(refused.unwrap_err().kind(), Usage);

    assert_eq!(owner.decrypt(&file, Afterwards::Keep), Ok(()));
    assert_eq!(owner.decrypt(&file, Afterwards::AsEachKeySays), Ok(()));
    assert_eq!(owner.decrypt(&file, Afterwards::Keep), Err(Forgotten));
}

#[test]
fn a_key_that_cannot_be_stored_forgets_nothing() {
    let owner = Owner::new();
    let file = owner.file(start(), &[]);
    fs::create_dir(owner.path("key/key.new")).unwrap();
    let mut key = owner.key();
    let selection = key.select_file(Encrypted::new(&file[..]).unwrap()).unwrap();
    assert_eq!(key.forget(&selection).unwrap_err().kind(), ErrorKind::Local);
    assert_eq!(read(key.into(), &file), Ok(()));
    assert_eq!(fs::read(owner.path("key/journal.txt")).unwrap(), b"");
    // Expiry fails too, and the key stays usable.
    assert_eq!(owner.read(&file, start() + 2 * HOUR), Ok(()));
}

/// Puts another file's stanza in front of two that the plugin makes for the new file.
struct Smuggler(Vec<u8>, Recipient);

impl age::Recipient for Smuggler {
    fn wrap_file_key(
        &self,
        file_key: &FileKey,
    ) -> Result<(Vec<Stanza>, std::collections::HashSet<String>), age::EncryptError> {
        use age_core::secrecy::ExposeSecret;
        let encoded = data_encoding::BASE64_NOPAD.encode(file_key.expose_secret());
        let request = format!(
            "-> add-recipient {}\n\n-> wrap-file-key\n{encoded}\n-> done\n\n-> ok\n\n",
            self.1
        );
        let wrap = || {
            let mut reply = Vec::new();
            plugin::run("recipient-v1", request.as_bytes(), &mut reply, start(), None).unwrap();
            reply
        };
        let body = |text: &[u8]| {
            let at = text.windows(8).position(|window| window == b"keyfade ").unwrap();
            age_core::format::read::age_stanza(&[b"-> ", &text[at..]].concat()).unwrap().1.into()
        };
        Ok((vec![body(&self.0), body(&wrap()), body(&wrap())], Default::default()))
    }
}

#[test]
fn reading_a_file_with_a_stolen_stanza_does_not_destroy_its_source() {
    let owner = Owner::new();
    let victim = owner.file(start(), &[]);
    let smuggler = Smuggler(victim.clone(), owner.recipient.clone());
    let [first, second] = [(); 2].map(|()| age::encrypt(&smuggler, TEXT).unwrap());
    assert_eq!(owner.decrypt(&first, Afterwards::Forget), Ok(()));
    owner.forget(|key| key.select_file(Encrypted::new(&second[..])?));
    assert!([first, second].iter().all(|file| owner.read(file, start()).is_err()));
    assert_eq!(owner.read(&victim, start()), Ok(()));
}

#[test]
fn one_key_named_twice_gets_all_tags_and_blocks_no_other_key() {
    let (first, second) = (Owner::new(), Owner::new());
    let mut recipients = Recipients::default();
    for recipient in
        [&first.recipient, &first.recipient.clone().with_tag("again").unwrap(), &second.recipient]
    {
        recipients.push(recipient.clone());
    }
    let file = encrypt(&recipients, start(), TEXT);
    first.forget(|key| key.select(Some("again"), None));
    assert_eq!(first.read(&file, start()), Err(Forgotten));

    let paths = [first.path("key"), first.path("key/identity.txt"), second.path("key")];
    assert_eq!(read(Keys::open(&paths, start(), &mut no_passphrase).unwrap(), &file), Ok(()));
    assert_eq!(Owner::new().read(&file, start()), Err(NotForKey));
}

#[test]
fn output_never_replaces_a_key() {
    let owner = Owner::new();
    for name in ["key/key", "key/anchor", "key/identity.txt"] {
        assert!(Output::shared(owner.path(name)).unwrap_err().to_string().contains("holds a key"));
    }
}

#[test]
fn junk_under_a_copied_header_forgets_nothing_unless_the_owner_insists() {
    let owner = Owner::new();
    let mut junk = owner.file(start(), &[]);
    *junk.last_mut().unwrap() ^= 1;
    let key = owner.key();
    assert_eq!(key.select_file(Encrypted::new(&junk[..]).unwrap()).unwrap_err().kind(), Damaged);
    assert!(!key.select_header(Encrypted::new(&junk[..]).unwrap()).unwrap().is_empty());
}

#[test]
fn a_selection_works_only_on_its_own_key() {
    let (owner, other) = (Owner::new(), Owner::new());
    let selection = other.key().select(None, Some(start()..start() + DAY)).unwrap();
    assert_eq!(owner.key().forget(&selection).unwrap_err().kind(), Usage);
    assert_eq!(owner.read(&owner.file(start(), &[]), start()), Ok(()));
}

#[test]
fn someone_else_s_identity_file_is_never_replaced() {
    let owner = Owner::new();
    let theirs = fs::read_to_string(owner.path("key/identity.txt")).unwrap() + "AGE-SECRET-KEY-1\n";
    fs::create_dir(owner.path("used")).unwrap();
    let paths = ["key/identity.txt", "used/identity.txt"].map(|name| owner.path(name));
    paths.iter().for_each(|path| fs::write(path, &theirs).unwrap());
    drop(owner.key());
    let refused = KeyOptions::new(Window::Unlimited).create(owner.path("used"), start());
    assert!(refused.unwrap_err().to_string().contains("not empty"));
    assert!(paths.iter().all(|path| fs::read_to_string(path).unwrap() == theirs));
}
