//! GnuPG and `pass`.

use std::os::unix::fs::{DirBuilderExt, symlink};

use super::*;

/// A scratch directory with a keyring of its own, whose agent is stopped on drop.
struct Keyring(Scratch);

impl Keyring {
    fn new() -> Self {
        let scratch = Scratch::new();
        fs::DirBuilder::new().mode(0o700).create(scratch.path("gnupg")).unwrap();
        Self(scratch)
    }

    /// Returns the new key's fingerprint.
    fn add(&self, name: &str) -> String {
        self.0
            .run(
                &format!("gpg --batch --passphrase= --quick-generate-key {name} future-default"),
                b"",
            )
            .ends(0, "");
        let listing = self.0.run(&format!("gpg --with-colons --fingerprint {name}"), b"").text();
        listing
            .lines()
            .find(|line| line.starts_with("fpr"))
            .unwrap()
            .split(':')
            .nth(9)
            .unwrap()
            .into()
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        self.0.run("gpgconf --kill gpg-agent", b"");
    }
}

#[test]
fn a_signed_recipient_is_taken_only_from_its_signer_for_its_purpose() {
    let keyring = Keyring::new();
    let (scratch, alice, mallory) = (&keyring.0, keyring.add("alice"), keyring.add("mallory"));
    let (recipient, other) =
        (scratch.keygen("key", "--window 30d"), scratch.keygen("other", "--window 30d"));
    let sign = |who: &str| {
        scratch.run(&format!("keyfade recipient key --sign {who}"), b"").ends(0, "").text()
    };
    let gpg_sign = |options: &str| {
        let line = format!("gpg --batch -u alice --armor {options} --detach-sign");
        format!(
            "{recipient}\n{}",
            scratch.run(&line, format!("{recipient}\n").as_bytes()).ends(0, "").text()
        )
    };
    let encrypt = |signed: &str| {
        fs::write(scratch.path("signed"), signed).unwrap();
        scratch
            .run(&format!("keyfade encrypt -R signed --signer {}", alice.to_lowercase()), b"text")
    };

    let signed = sign(&alice);
    let file = encrypt(&format!("\u{feff}{}", signed.replace('\n', "\r\n"))).ends(0, "").stdout;
    assert_eq!(scratch.run("keyfade decrypt -i key", &file).stdout, b"text");
    scratch.run("keyfade encrypt -R signed", b"text").ends(0, "not checked");
    scratch
        .run(&format!("keyfade encrypt -R signed --signer {}", &alice[24..]), b"")
        .ends(2, "full fingerprint");

    encrypt(&sign(&mallory)).ends(5, "signed by another key");
    encrypt(&signed.replace(&recipient, &other)).ends(5, "not valid");
    encrypt(&format!("{other}\n{signed}")).ends(5, "not one keyfade recipient");
    encrypt(&recipient).ends(5, "followed by a signature");
    encrypt(&gpg_sign("")).ends(5, "not made for a keyfade recipient");
    encrypt(&gpg_sign("--sig-notation purpose@keyfade.invalid=other")).ends(5, "not made for");
    encrypt(&(gpg_sign("") + sign(&mallory).split_once('\n').unwrap().1)).ends(5, "not valid");
}

#[test]
fn an_expired_signature_is_refused() {
    let keyring = Keyring::new();
    let (scratch, options) = (&keyring.0, keyring.0.path("gnupg/gpg.conf"));
    fs::write(&options, "faked-system-time 20200101T000000!\ndefault-new-key-algo ed25519\n")
        .unwrap();
    scratch
        .run("gpg --batch --passphrase= --quick-generate-key alice ed25519 sign never", b"")
        .ends(0, "");
    let listing = scratch.run("gpg --with-colons --fingerprint alice", b"").text();
    let alice = listing.split(':').find(|field| field.len() == 40).unwrap();
    scratch.keygen("key", "--window 30d");
    let signed =
        scratch.run("keyfade recipient key --sign alice --valid-for 30d", b"").ends(0, "").stdout;
    fs::write(scratch.path("signed"), signed).unwrap();

    let encrypt = || scratch.run(&format!("keyfade encrypt -R signed --signer {alice}"), b"text");
    encrypt().ends(0, "");
    fs::remove_file(options).unwrap();
    encrypt().ends(5, "signature has expired");
}

#[test]
fn pass_moves_from_gpg_to_keyfade_and_works_there() {
    let keyring = Keyring::new();
    let (scratch, alice) = (&keyring.0, keyring.add("alice"));
    let recipient = scratch.keygen("key", "--window never");
    fs::create_dir(scratch.path("bin")).unwrap();
    symlink(env!("CARGO_BIN_EXE_keyfade-gpg"), scratch.path("bin/gpg2")).unwrap();
    fs::write(scratch.path("editor"), "echo edited >> \"$1\"").unwrap();
    fs::set_permissions(
        scratch.path("editor"),
        std::os::unix::fs::PermissionsExt::from_mode(0o700),
    )
    .unwrap();
    let [store, key, editor] =
        ["store", "key", "editor"].map(|name| scratch.path(name).display().to_string());
    let run = |line: &str, input: &[u8]| {
        scratch.run(
            &format!(
                "env PASSWORD_STORE_DIR={store} KEYFADE_IDENTITY={key} EDITOR={editor} pass {line}"
            ),
            input,
        )
    };
    let pass = |line: &str| run(line, b"").ends(0, "").text();
    let stored = |name| fs::read(scratch.path(&format!("store/{name}.gpg"))).unwrap();

    pass(&format!("init {alice}"));
    run("insert -m old", b"from gpg\n").ends(0, "");
    assert!(!stored("old").starts_with(b"age"));
    pass(&format!("init {recipient}"));
    assert!(stored("old").starts_with(b"age-encryption.org"));
    assert_eq!(pass("show old"), "from gpg\n");

    run("insert -m mail/work", b"hunter2\n").ends(0, "");
    pass("edit mail/work");
    assert_eq!(pass("show mail/work"), "hunter2\nedited\n");
    pass("generate -n bank 20");
    assert_eq!(pass("show bank").trim().len(), 20);
    assert!(pass("grep hunter").contains("work"));

    for (change, from, to) in [("cp", "mail/work", "mail/copy"), ("mv", "mail/copy", "mail/job")] {
        fs::write(scratch.path("history"), stored(from)).unwrap();
        pass(&format!("{change} {from} {to}"));
        scratch.run("keyfade forget -i key history", b"").ends(0, "");
        assert_eq!(pass(&format!("show {to}")), "hunter2\nedited\n");
    }
    assert!(run("show mail/work", b"").stderr.contains("has forgotten"));
    assert_eq!(pass("show old"), "from gpg\n");
}
