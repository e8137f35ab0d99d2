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
    key.expire(start());
    assert_eq!(read(key.into(), &file), Ok(()));
    let journal = fs::read(owner.path("key/journal.txt")).unwrap();
    assert!(owner.key().select_journal(&journal).unwrap().is_empty());
    // Expiry fails too, and the key stays usable.
    assert_eq!(owner.read(&file, start() + 2 * HOUR), Ok(()));
}

/// Puts any other file's stanza in front of two that the plugin makes for the new file.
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
            plugin::run(
                "recipient-v1",
                request.as_bytes(),
                &mut reply,
                start(),
                None,
                ToString::to_string,
            )
            .unwrap();
            reply
        };
        let body = |text: &[u8]| {
            let at = text.windows(8).position(|window| window == b"keyfade ").unwrap();
            age_core::format::read::age_stanza(&[b"-> ", &text[at..]].concat()).unwrap().1.into()
        };
        let texts = [self.0.clone(), wrap(), wrap()].into_iter().filter(|text| !text.is_empty());
        Ok((texts.map(|text| body(&text)).collect(), Default::default()))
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
    let mut recipients = Recipients::default();
    recipients.push(owner.recipient.clone());
    let mut junk = encrypt(&recipients, start(), &[7; 300_000]);
    junk[100_000..].fill(0);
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

#[test]
fn spacing_and_invisible_characters_do_not_hide_a_tag() {
    let owner = Owner::new();
    let spellings = ["Acme Ltd", "Acme  Ltd", "Acme\u{a0}Ltd", "\u{feff}Ac\u{ad}me\tLtd\u{200b}"];
    let files = spellings.map(|tag| owner.file(start(), &[tag]));
    owner.forget(|key| key.select(Some("acme \u{202f}ltd"), None));
    assert!(files.iter().all(|file| owner.read(file, start()) == Err(Forgotten)));
    assert_eq!(owner.read(&owner.file(start(), &["AcmeLtd"]), start()), Ok(()));
}

/// The sample was tagged "Acme  Ltd" by the first release, which kept the double space.
#[test]
fn a_tag_of_version_1_is_forgotten_by_its_own_spelling() {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen/spaced-tag-1");
    let directory = tempfile::tempdir().unwrap();
    copy_directory(&sample, directory.path());
    let open = || Key::open(&directory, &mut no_passphrase).unwrap();
    let file = fs::read(sample.join("tagged.age")).unwrap();
    assert_eq!(read(open().into(), &file), Ok(()));
    let mut key = open();
    key.forget(&key.select(Some("ACME  LTD"), None).unwrap()).unwrap();
    assert_eq!(read(key.into(), &file), Err(Forgotten));
}

#[test]
fn a_key_at_hand_refuses_a_file_that_it_would_never_open() {
    let (owner, other) = (Owner::new(), Owner::new());
    fs::copy(other.path("key/recipient.txt"), owner.path("key/recipient.txt")).unwrap();
    let encrypt_at = |time, tag: &str| {
        let (mut recipients, mut file) = (Recipients::default(), Vec::new());
        recipients.add_identity(owner.path("key")).unwrap();
        recipients.add_tag(tag);
        recipients.encrypt(time, TEXT, &mut file).map(|()| file).map_err(|error| error.kind())
    };
    assert_eq!(owner.read(&encrypt_at(start(), "tag").unwrap(), start()), Ok(()));

    owner.forget(|key| key.select(Some("tag"), Some(start()..start() + DAY)));
    owner.forget(|key| key.select(None, Some(start() + 2 * DAY..start() + 3 * DAY)));
    // Holding the key's lock must not make its own program wait for ever.
    let _held = owner.key();
    for (time, tag) in
        [(start(), "TAG"), (start() + 2 * DAY, "other"), (start() - 5 * DAY, "other")]
    {
        assert_eq!(encrypt_at(time, tag), Err(Forgotten));
    }
    assert!(encrypt_at(start(), "other").is_ok() && encrypt_at(start() + DAY, "tag").is_ok());
}

#[test]
fn a_second_stanza_for_the_same_key_is_noticed() {
    let owner = Owner::new();
    let tagged = owner.recipient.clone().with_tag("tag").unwrap();
    let [first, second] = [tagged, owner.recipient.clone()].map(|to| Smuggler(Vec::new(), to));
    let both = [&first as &dyn age::Recipient, &second];
    let mut file =
        age::Encryptor::with_recipients(both.into_iter()).unwrap().wrap_output(Vec::new()).unwrap();
    std::io::Write::write_all(&mut file, TEXT).unwrap();
    let (file, key) = (file.finish().unwrap(), owner.key());
    let selection = key.select(Some("tag"), None).unwrap();
    let coverage = key.coverage(&selection, &Encrypted::new(&file[..]).unwrap());
    assert_eq!(coverage.unwrap(), Coverage::Partial);
}
