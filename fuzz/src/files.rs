//! Green-Miers keys and ciphertexts, key directories, age files, lists and the plugin protocol.

use std::fs;
use std::io::sink;
use std::time::Duration;

use data_encoding::BASE64_NOPAD;
use keyfade_core::encoding::Kind;
use keyfade_core::text;
use keyfade_file::{
    Encrypted, Key, KeyOptions, Keys, MemberKeys, Recipient, Recipients, Window, list, plugin,
};
use keyfade_puncture::pfse::{HelperKey, Label, PublicKey, SecretKey};
use keyfade_puncture::ppke;
use keyfade_vault::KeyDirectory;

use crate::Cases;
use crate::support::*;

const RECIPIENT_LABEL: &str = "age1keyfade";
const IDENTITY_LABEL: &str = "age-plugin-keyfade-";
const JOURNAL_LABEL: &str = "keyfade-forgot-";

pub fn cases() -> Cases {
    let mut cases = Cases::default();
    green_miers(&mut cases);
    key_directories(&mut cases);
    anchors(&mut cases);
    journals(&mut cases);
    typed(&mut cases);
    age_files(&mut cases);
    cases
}

fn green_miers(cases: &mut Cases) {
    let sample = |part| frozen("keyfade-puncture", &format!("pfse-1.{part}"));
    let open_key = || SecretKey::from_bytes(&sample("secret-key")).unwrap();
    cases.add("pfse-public-key", [sample("public-key")], |bytes| {
        let _ = ppke::PublicKey::from_bytes(bytes);
        let key = PublicKey::from_bytes(bytes).ok()?;
        assert!(key.to_bytes() == bytes);
        key.encapsulate(key.tree().epochs() - 1, &[], entropy()).ok().map(drop)
    });
    let genuine = sample("ciphertext");
    cases.add("pfse-secret-key", [sample("secret-key")], move |bytes| {
        let _ = ppke::SecretKey::from_bytes(bytes);
        let mut key = SecretKey::from_bytes(bytes).ok()?;
        let _ = (key.intervals(), key.punctures());
        let (_, id) = key.decapsulate(&genuine).ok()?;
        key.puncture(id, entropy()).ok()?;
        assert!(
            SecretKey::from_bytes(key.to_bytes().as_ref()).unwrap().decapsulate(&genuine).is_err()
        );
        Some(())
    });
    let (key, genuine) = (open_key(), sample("ciphertext"));
    cases.add("pfse-ciphertext", [genuine.clone()], move |bytes| {
        Label::of(bytes).ok()?;
        key.decapsulate(bytes)
            .ok()
            .map(|_| assert!(bytes == genuine, "a changed ciphertext opened"))
    });
    let genuine = sample("ciphertext");
    cases.add("helper-key", [sample("helper-key")], move |bytes| {
        HelperKey::from_bytes(bytes).ok()?.assist(&genuine).ok().map(drop)
    });
    let (key, genuine, secret) = (open_key(), sample("ciphertext"), sample("secret"));
    cases.add("helper-answer", [sample("helper-answer")], move |bytes| {
        let (opened, _) = key.decapsulate_assisted(&genuine, bytes).ok()?;
        assert_eq!(opened.as_bytes()[..], secret);
        Some(())
    });
}

fn key_directories(cases: &mut Cases) {
    let sample = |name| frozen("keyfade-vault", &format!("key-directory-1/{name}"));
    for file in ["key", "anchor"] {
        cases.add(format!("directory-{file}"), [sample(file)], move |bytes| {
            let directory = thawed("keyfade-vault", "key-directory-1", "directory");
            fs::write(directory.join(file), bytes).unwrap();
            KeyDirectory::open(directory).ok().map(drop)
        });
    }
    let seed = key_in(&thawed("keyfade-file", "classic-1", "file-key"));
    cases.add("file-key", [seed], |bytes| {
        let key = Key::open(directory_with("file-key", bytes), &mut no_passphrase).ok()?;
        let _ = (key.window(), key.readable(), key.expiry_of(now()), key.select_expired(now()));
        key.select(None, Some(now()..now() + Duration::from_secs(86_400))).ok().map(drop)
    });
}

fn anchors(cases: &mut Cases) {
    // Without slashes or dots, each path stays inside the scratch directory.
    let backup = key_in(&thawed("keyfade", "backup-1/spare", "spare"));
    cases.add("backup", [backup], |bytes| {
        keyfade_file::Restore::open(directory_with("backup", bytes), &mut no_passphrase)
            .ok()
            .map(drop)
    });
    let armor = "-----BEGIN AGE ENCRYPTED FILE-----\\n{}\\n-----END AGE ENCRYPTED FILE-----\\n";
    let lines = data_encoding::BASE64.encode(&frozen("keyfade", "backup-1/kept"));
    let lines = Vec::from_iter(lines.as_bytes().chunks(64).map(String::from_utf8_lossy));
    let armor = armor.replace("{}", &lines.join("\\n"));
    let sops =
        format!("sops_age__list_0__map_enc={armor}\nsops_lastmodified=\nsops_mac=\nsops_version=");
    cases.add("sops-file", [sops.into()], |bytes| {
        keyfade_file::Envelopes::new(bytes).ok().map(drop)
    });
    cases.add("anchor-path", [b"elsewhere\0pointing\n".to_vec()], |bytes| {
        bytes.iter().all(|byte| !b"/.".contains(byte)).then_some(())?;
        let directory = thawed("keyfade-vault", "key-directory-1", "anchors/pointing");
        fs::rename(directory.join("anchor"), scratch("anchors/elsewhere")).unwrap();
        let parent = scratch("anchors/").into_os_string().into_encoded_bytes();
        let paths = bytes.split(|&byte| byte == 0).map(|name| [&parent, name].concat());
        fs::write(directory.join("anchor-path"), Vec::from_iter(paths).join(&0)).unwrap();
        KeyDirectory::open(directory).ok().map(drop)
    });

    // An input is three one-byte costs, which keep Argon2id quick, and the rest of a slot.
    let seed = [&[32, 1, 1][..], &[7; 16 + 12 + 48]].concat();
    cases.add("wrapped-anchor", [seed], |bytes| {
        const ARGON2ID: u8 = 1;
        let (costs, rest) = bytes.split_first_chunk::<3>()?;
        let costs = costs.map(|cost| u32::from(cost).to_be_bytes());
        let mut slot =
            [&Kind::Anchor.header()[..], &[ARGON2ID], costs.as_flattened(), rest].concat();
        slot.resize(slot.len().next_multiple_of(4096), 0);
        let directory = thawed("keyfade-vault", "key-directory-1", "wrapped");
        fs::write(directory.join("anchor"), slot).unwrap();
        let error = KeyDirectory::open_with(directory, || Ok("guess".into())).unwrap_err();
        matches!(error, keyfade_vault::Error::WrongPassphrase(_)).then_some(())
    });
}

fn journals(cases: &mut Cases) {
    let sample = |name| frozen("keyfade-file", &format!("classic-1/{name}"));
    let key =
        Key::open(thawed("keyfade-file", "classic-1", "journal"), &mut no_passphrase).unwrap();
    let (journal, file) = (sample("journal.txt"), sample("kept.age"));
    let replay = std::rc::Rc::new(move |journal: &[u8]| {
        let selection = key.select_journal(journal).ok()?;
        key.would_forget(&selection, Encrypted::new(&file[..]).unwrap()).ok().map(drop)
    });
    let lines = journal.split(|&byte| byte == b'\n');
    let (entries, again) =
        (lines.flat_map(|line| text::decode(JOURNAL_LABEL, line)), replay.clone());
    cases.add("journal-entry", entries, move |bytes| {
        again(text::encode(JOURNAL_LABEL, bytes).as_bytes())
    });
    cases.add("journal", [journal], move |bytes| replay(bytes));
}

fn typed(cases: &mut Cases) {
    let recipients = [
        frozen("keyfade-file", "classic-1/recipient.txt"),
        frozen("keyfade-file", "hybrid-passphrase-1/recipient.txt"),
        frozen("keyfade", "authority-1/recipient.txt"),
    ];
    let decoded = recipients.iter().map(|file| from_bech32(str::from_utf8(file).unwrap()));
    cases.add("recipient", decoded, |bytes| {
        let mut recipients = Recipients::default();
        recipients.add(&to_bech32(RECIPIENT_LABEL, bytes)).ok()?;
        for recipient in recipients.keyfade_recipients() {
            assert!(recipient.to_string().parse::<Recipient>().unwrap() == *recipient);
        }
        recipients.encrypt(now(), &b"text"[..], sink()).ok()
    });
    let signature = b"-----BEGIN PGP SIGNATURE-----\n\nAA\n-----END PGP SIGNATURE-----\n";
    cases.add(
        "recipients-file",
        [[b"# ann\r\n", &recipients[0][..], signature].concat()],
        |bytes| Recipients::default().add_file(scratch_file("recipients", bytes)).ok(),
    );

    let file = String::from_utf8(frozen("keyfade", "authority-1/ann")).unwrap();
    let lines = Vec::from_iter(file.lines().filter(|line| !line.starts_with('#')));
    let read = |file: &[u8]| {
        let keys = MemberKeys::read(scratch_file("member", file)).ok()?;
        let _ = keys.signer(now());
        keys.to_text().ok().map(drop)
    };
    cases.add("member-key", lines.iter().map(|line| from_bech32(line)), move |bytes| {
        read(to_bech32(IDENTITY_LABEL, bytes).as_bytes())
    });
    cases.add(
        "identities-file",
        lines.iter().min_by_key(|line| line.len()).map(|&it| it.into()),
        read,
    );

    let lists = [
        "ann@example.com\nbob@example.com # left\n",
        "\u{feff}Name,Email\r\n\"Lee, \"\"Ann\"\"\",ann@example.com\r\n",
        "name;identity\nAnn;ann\n",
        "name\temail\nAnn\tann@example.com\n",
    ];
    cases.add("name-list", lists.map(Vec::from), |bytes| {
        list::List::open(scratch_file("names", bytes)).ok()?.identities().ok().map(drop)
    });
}

fn age_files(cases: &mut Cases) {
    let options = KeyOptions::new(Window::Unlimited).max_tags(1).post_quantum(true);
    let recipient = options.create(scratch("ours"), now()).unwrap().recipient().clone();
    let encrypt = |armor| {
        let (mut recipients, mut file) = (Recipients::default(), Vec::new());
        recipients.push(recipient.clone());
        recipients.set_armor(armor);
        recipients.encrypt(now(), &b"text"[..], &mut file).map(|()| file).unwrap()
    };
    let decrypt = |key, bytes: &[u8]| {
        let (file, mut text) = (Encrypted::new(bytes).ok()?, Vec::new());
        file.labels().iter().for_each(|label| _ = label.dated());
        let _ = (file.addresses(), file.other_recipients());
        Keys::open(&[key], now(), &mut no_passphrase).unwrap().read(file, &mut text).ok()?;
        assert!(text.starts_with(b"text") && text.len() <= 5, "a changed file opened");
        Some(())
    };
    cases
        .add("file", [encrypt(false), encrypt(true)], move |bytes| decrypt(scratch("ours"), bytes));
    let named = [1, 5].map(|number| frozen("keyfade", &format!("authority-1/{number}.age")));
    cases.add("name-file", named, move |bytes| {
        decrypt(frozen_path("keyfade", "authority-1/ann"), bytes)
    });

    // An identity is a path, so only its checksum keeps the fuzzer inside the scratch directory.
    let identity = fs::read_to_string(scratch("ours/identity.txt")).unwrap();
    let identity = identity.lines().last().unwrap();
    let file = encrypt(false);
    let file = String::from_utf8_lossy(&file);
    let stanza = file.split("\n-").find_map(|part| part.strip_prefix("> keyfade")).unwrap();
    let file_key = BASE64_NOPAD.encode(&[7; 16]);
    let (done, ok) = ("-> done\n\n", "-> ok\n\n".repeat(3));
    let conversations = [
        ("recipient-v1", format!("-> add-recipient {recipient}\n\n-> wrap-file-key\n{file_key}\n")),
        (
            "identity-v1",
            format!("-> add-identity {identity}\n\n-> recipient-stanza 0 keyfade{stanza}\n"),
        ),
    ];
    for (protocol, commands) in conversations {
        cases.add(protocol, [format!("{commands}{done}{ok}").into()], move |bytes| {
            let mut said = Vec::new();
            plugin::run(protocol, bytes, &mut said, now(), None, ToString::to_string).ok()?;
            (said.starts_with(b"-> file-key") || said.starts_with(b"-> recipient-stanza"))
                .then_some(())
        });
    }
}
