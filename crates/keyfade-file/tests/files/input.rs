//! Recipients, identities and files as people really save them.

use super::*;

fn from_file(owner: &Owner, contents: impl AsRef<[u8]>) -> Result<Vec<Recipient>, String> {
    fs::write(owner.path("list"), contents).unwrap();
    let mut recipients = Recipients::default();
    recipients.add_file(owner.path("list")).map_err(|error| error.to_string())?;
    Ok(recipients.keyfade_recipients().to_vec())
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_recipients_file_survives_editors_and_mail() {
    let (owner, other) = (Owner::new(), Owner::new());
    let (a, b) = (owner.recipient.to_string(), other.recipient.to_string());
    assert!(a.len() < 300);
    for text in [
        format!("\u{feff}{a}\r\n\r\n  {b}\t\r\n"),
        format!("{a}\r{b}"),
        format!("{a}\n-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----\n{b}"),
        format!("Our team\n# Alice\n{a} # laptop\n{}\n{a}\n", b.to_uppercase()),
        format!("name,key\nalice@example.com,\"{a}\"\nBob: {b}\n"),
        format!("{}\n{}\n{}\n{b}", &a[..72], &a[72..144], &a[144..]),
    ] {
        assert_eq!(
            from_file(&owner, &text),
            Ok(vec![owner.recipient.clone(), other.recipient.clone()]),
            "{text}"
        );
    }
}

#[test]
fn no_line_that_might_be_a_recipient_is_skipped() {
    let owner = Owner::new();
    let a = owner.recipient.to_string();
    for (contents, expected) in [
        (format!("{a}\nbob@example.com\n").into_bytes(), "line 2"),
        (format!("bob@example.com\n{a}\n").into_bytes(), "line 1"),
        (format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHsKLqeplhpW\n{a}\n").into_bytes(), "line 1"),
        (format!("\n{}\n", &a[..100]).into_bytes(), "line 2"),
        (utf16(&a), "UTF-16"),
        (b"# nobody\n".to_vec(), "no recipient"),
    ] {
        let error = from_file(&owner, contents).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn no_changed_or_cut_recipient_parses() {
    let text = Owner::new().recipient.to_string();
    for position in 0..text.len() {
        let other = if &text[position..=position] == "q" { "p" } else { "q" };
        assert!(
            [&text[..position], other, &text[position + 1..]]
                .concat()
                .parse::<Recipient>()
                .is_err()
        );
        assert!(text[..position].parse::<Recipient>().is_err());
    }
}

#[test]
fn an_identity_file_survives_editors_and_a_move() {
    let owner = Owner::new();
    let file = owner.file(start(), &[]);
    let open = |path| Keys::open(&[owner.path(path)], start(), &mut no_passphrase);
    let text = fs::read_to_string(owner.path("key/identity.txt")).unwrap();
    fs::write(
        owner.path("saved"),
        format!("\u{feff}{}", text.to_lowercase().replace('\n', " \r\n\r\n")),
    )
    .unwrap();
    assert_eq!(read(open("saved").unwrap(), &file), Ok(()));
    assert!(open("key/recipient.txt").unwrap_err().to_string().contains("which is public"));

    fs::rename(owner.path("key"), owner.path("moved")).unwrap();
    assert_eq!(read(open("moved").unwrap(), &file), Ok(()));
    assert_eq!(read(open("moved/identity.txt").unwrap(), &file), Ok(()));
}

#[test]
fn armor_survives_mail_and_a_mangled_file_gets_a_hint() {
    let owner = Owner::new();
    let mut recipients = Recipients::default();
    recipients.push(owner.recipient.clone());
    recipients.set_armor(true);
    let armored = String::from_utf8(encrypt(&recipients, start(), TEXT)).unwrap();
    assert_eq!(
        owner
            .read(format!("\u{feff}\r\n{}\r\n", armored.replace('\n', "\r\n")).as_bytes(), start()),
        Ok(())
    );

    let as_text = String::from_utf8_lossy(&owner.file(start(), &[])).replace('\n', "\r\n");
    for (file, hint) in [
        (utf16(&armored), "UTF-16"),
        (as_text.into(), "line ends"),
        (TEXT.into(), "not an age file"),
        (vec![], "empty"),
    ] {
        assert!(Encrypted::new(&file[..]).unwrap_err().to_string().contains(hint), "{hint}");
    }
}

#[test]
fn an_endless_header_is_refused_at_its_limit() {
    use std::io::Read;
    let endless_line = b"age-encryption.org/v1\n-> ".chain(std::io::repeat(b'a'));
    assert!(Encrypted::new(endless_line).unwrap_err().to_string().contains("past the limit"));
    let endless_armor = b"-----BEGIN AGE ENCRYPTED FILE-----\n".chain(std::io::repeat(b'a'));
    assert!(Encrypted::new(endless_armor).unwrap_err().to_string().contains("too long"));
    let many = format!("age-encryption.org/v1\n{}", "-> a\n\n".repeat(1025));
    assert!(Encrypted::new(many.as_bytes()).unwrap_err().to_string().contains("past the limit"));

    // Just under the limit it is parsed, in one pass.
    let body = format!("{}\n", "A".repeat(64)).repeat(32_000);
    let large = format!("age-encryption.org/v1\n-> a\n{body}\n--- {}\n", "A".repeat(43));
    assert_eq!(Encrypted::new(large.as_bytes()).unwrap().other_recipients(), ["a"]);

    let endless = std::io::BufReader::new(b"-> ".chain(std::io::repeat(b'a')));
    assert!(
        plugin::run("identity-v1", endless, Vec::new(), start(), None, ToString::to_string)
            .is_err()
    );
}

#[test]
fn impossible_requests_are_refused() {
    let (classic, hybrid) =
        (Owner::new(), Owner::with(KeyOptions::new(Window::Unlimited).post_quantum(true)));
    let refusal = |owners: &[&Owner], tags: &[&str]| {
        let mut recipients = Recipients::default();
        owners.iter().for_each(|owner| recipients.push(owner.recipient.clone()));
        tags.iter().for_each(|tag| recipients.add_tag(*tag));
        recipients.encrypt(start(), TEXT, Vec::new()).unwrap_err().to_string()
    };
    assert!(refusal(&[&classic, &hybrid], &[]).contains("post-quantum"));
    assert!(refusal(&[&classic], &["a", "b", "c", "d"]).contains("at most 3 tags"));
    assert!(refusal(&[&classic], &[" "]).contains("must not be empty"));
    assert!(refusal(&[], &[]).contains("at least one"));

    let options = || KeyOptions::new(Window::Of(DAY));
    for options in [
        KeyOptions::new(Window::Of(Duration::ZERO)),
        options().interval(HOUR / 7),
        options().max_tags(16),
    ] {
        assert_eq!(
            options.create(classic.path("new"), start()).unwrap_err().kind(),
            ErrorKind::Usage
        );
    }
    assert!(
        options()
            .create(classic.path("key"), start())
            .unwrap_err()
            .to_string()
            .contains("already holds a key")
    );
}

#[test]
fn errors_keep_their_source_and_leave_options_to_the_caller() {
    use std::error::Error as _;
    let owner = Owner::new();
    let error = Recipients::default().add_file(owner.path("absent")).unwrap_err();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last().unwrap();
    assert_eq!(
        cause.downcast_ref::<std::io::Error>().unwrap().kind(),
        std::io::ErrorKind::NotFound
    );

    let error = Recipient::of_directory(owner.path("key/recipient.txt")).unwrap_err();
    assert_eq!(error.remedy(), Some(Remedy::NameKeyDirectory));
    assert!(!error.to_string().contains("keygen"));
}

#[test]
fn a_key_file_is_recognised_whatever_its_line_ends() {
    let owner = Owner::new();
    for text in ["\u{feff}AGE-SECRET-KEY-1X\r\n", "# mine\rAGE-SECRET-KEY-1X\r"] {
        fs::write(owner.path("saved"), text).unwrap();
        let error = Output::private(owner.path("saved")).unwrap_err();
        assert!(error.to_string().contains("never overwritten"));
    }
}
