//! Encrypting and signing by name, with keys that the operator issues.

use std::fs;

use super::*;

const TO: &str = "keyfade encrypt --authority org/authority.pub --to";

fn with_members(options: &str, members: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.run(&format!("keyfade authority init -o org {options}"), b"").ends(0, "back it up");
    for member in members {
        scratch.run(&format!("keyfade authority issue org {member} -o {member}"), b"").ends(0, "");
    }
    scratch
}

#[test]
fn every_scheme_carries_a_file_to_several_names() {
    for scheme in ["hybrid", "hybrid-2048", "ntru-1024", "ntru-2048", "Boneh-Franklin"] {
        let scratch =
            with_members(&format!("--scheme {scheme} --period never"), &["ann", "bob", "eve"]);
        let file =
            scratch.run(&format!("{TO} ANN --to bob --to Ann -a"), b"text").ends(0, "").stdout;
        for member in ["ann", "eve -i bob"] {
            assert_eq!(scratch.run(&format!("keyfade decrypt -i {member}"), &file).stdout, b"text");
        }
        scratch
            .run("keyfade decrypt -i eve", &file)
            .ends(3, r#""ann" and 1 more, and this key is for "eve""#);
    }
}

#[test]
fn a_wrong_period_authority_or_master_key_is_named() {
    let scratch = with_members("--period 1d", &[]);
    let issue = |options: &str| scratch.run(&format!("keyfade authority issue {options}"), b"");
    issue("org ann -o ann --at 2030-01-02T12:00Z").ends(0, "cannot take back");
    let to_ann = |time: &str| scratch.run(&format!("{TO} ann --at {time}"), b"text").stdout;
    let (second, third) = (to_ann("2030-01-02T23:59:59Z"), to_ann("2030-01-03T00:00Z"));
    scratch.run("keyfade decrypt -i ann", &second).ends(0, "");
    scratch.run("keyfade decrypt -i ann", &third).ends(3, "the period from 2030-01-03T00:00:00Z");

    scratch.run("keyfade authority init -o other --scheme boneh-franklin", b"").ends(0, "");
    issue("other ann -o ann").ends(2, "it is from authority");
    issue("other ann -o stranger").ends(0, "");
    scratch.run("keyfade decrypt -i stranger", &second).ends(3, "this key is from authority");

    scratch.run("keyfade authority rotate org", b"").ends(0, "master key 2");
    let rotated = to_ann("2030-01-02T12:00Z");
    scratch.run("keyfade decrypt -i ann", &rotated).ends(3, "master key 2");
    issue("org ann -o ann --at 2030-01-02T12:00Z --until 2030-01-03T12:00Z").ends(0, "");
    for file in [second, third, rotated] {
        scratch.run("keyfade decrypt -i ann", &file).ends(0, "");
    }
}

#[test]
fn a_list_is_revoked_past_an_unknown_name_only_if_that_is_expected() {
    let scratch = with_members("--scheme boneh-franklin", &["ann", "bob", "eve"]);
    let revoked =
        || scratch.run("keyfade authority list org", b"").text().matches("revoked").count();
    fs::write(scratch.path("list"), "\u{feff}Identity\r\nAnn\r\nbobb\r\n\r\neve\r\n").unwrap();
    scratch
        .run("keyfade authority revoke org --list list", b"")
        .ends(1, r#""bobb" is not a member"#);
    assert_eq!(revoked(), 0);
    scratch.run("keyfade authority revoke org --list list --allow-unknown --yes", b"").ends(0, "");
    assert_eq!(revoked(), 2);
    fs::write(scratch.path("list"), "bob\neve\n").unwrap();
    scratch
        .run("keyfade authority revoke org --list list --undo --yes", b"")
        .ends(0, r#""bob" was not revoked"#);
    assert_eq!(revoked(), 1);
}

#[test]
fn damage_and_misuse_leave_everything_as_it_was() {
    let scratch = with_members("--period never", &["ann"]);
    let mut file = scratch.run(&format!("{TO} ann"), b"text").stdout;
    scratch.run("keyfade decrypt -i ann -o ann", &file).ends(1, "keys are never overwritten");
    scratch.run("keyfade decrypt -i ann --forget", &file).ends(2, "no key that can forget");
    scratch.run("keyfade decrypt -i org", &file).ends(2, "keyfade authority issue");
    scratch.run("keyfade encrypt -i ann", b"").ends(2, "--authority and --to");
    scratch.run("keyfade encrypt --authority ann --to ann", b"").ends(5, "no authority's key");
    scratch.run("keyfade authority init -o org", b"").ends(1, "already holds a key");
    scratch.run("keyfade authority init -o new --scheme ntru-512", b"").ends(2, "the schemes are");
    scratch.run("keyfade authority revoke org anne", b"").ends(1, "is not a member");
    scratch.run(&format!("{TO} a@x.org,b@x.org"), b"").ends(2, "one address alone");
    let classic = scratch.keygen("classic", "--window never");
    scratch.run(&format!("{TO} ann -r {classic}"), b"").ends(2, "post-quantum");

    let place = file.windows(12).position(|bytes| bytes == b"keyfade-name").unwrap() + 13 + 65 * 20;
    file[place] = if file[place] == b'A' { b'B' } else { b'A' };
    scratch.run("keyfade decrypt -i ann -o out", &file).ends(5, "damaged or forged");
    assert!(!scratch.path("out").exists());
}

#[test]
fn the_largest_audience_that_is_accepted_can_be_read() {
    let scratch = with_members("--scheme ntru-2048 --period never", &["0"]);
    let to = |count: usize| {
        (1..count).fold(format!("{TO} 0"), |line, number| format!("{line} --to {number}"))
    };
    let file = scratch.run(&to(195), b"text").ends(0, "").stdout;
    assert_eq!(scratch.run("keyfade decrypt -i 0", &file).stdout, b"text");
    scratch.run(&to(196), b"text").ends(5, "must fit in 2 MiB");
}

#[test]
fn a_list_gives_each_identity_one_file_or_nobody_any() {
    let scratch = with_members("--period never", &[]);
    let issue = |list: &str| {
        fs::write(scratch.path("staff.csv"), list).unwrap();
        scratch.run("keyfade authority issue org --list staff.csv -o keys", b"")
    };
    issue("ann@x.org\nbob@x.org\u{7}\n").ends(5, "line 2: an identity must be");
    issue("email\n\n").ends(5, "lists nobody");
    assert!(!scratch.path("keys").exists());
    issue("\u{feff}Name,E-mail\r\nAnn,Ann@X.org\r\n,\r\nUp,../up\r\nA.,ann@x.org\r\n")
        .ends(0, "2 members");
    let file = scratch.run(&format!("{TO} ann@x.org --to ../up"), b"text").stdout;
    for key in ["keys/ann@x.org.key", "keys/%2e.%2fup.key"] {
        assert_eq!(scratch.run(&format!("keyfade decrypt -i {key}"), &file).stdout, b"text");
    }
    assert_eq!(scratch.run("keyfade authority list org --json", b"").text().lines().count(), 2);
}

#[test]
fn verify_names_the_signer_and_what_is_wrong() {
    let scratch = with_members("--period 100y", &["ann"]);
    scratch.run("keyfade sign -i ann -o sig", b"text").ends(0, "");
    let verify = |options: &str, data: &[u8]| {
        scratch.run(
            &format!("keyfade verify --authority org/authority.pub --signature sig {options}"),
            data,
        )
    };
    let report = verify("--from Ann", b"text").ends(0, "").text();
    assert!(report.contains("ann") && report.contains("from 1970-01-01T00:00:00Z to 20"));
    verify("--from ann", b"test").ends(5, "forged, or is for other data");
    verify("--from bob", b"text").ends(3, r#"by the identity "ann""#);
    verify("--from ann --at 2100-01-01", b"text").ends(4, "past period");
    scratch.run("keyfade sign -i ann -o sig sig", b"").ends(2, "would replace");

    scratch.run("keyfade authority issue org bob -o bob --at 2100-01-01", b"").ends(0, "");
    scratch.run("keyfade sign -i bob", b"").ends(4, "no key for the current period");
}

#[test]
fn inspect_describes_each_new_kind() {
    let scratch = with_members("--period never", &["ann"]);
    scratch.run(&format!("{TO} ann -o file"), b"").ends(0, "");
    scratch.run("keyfade sign -i ann -o sig", b"").ends(0, "");
    let recipient = scratch.run("keyfade recipient --authority org/authority.pub --to ann", b"");
    fs::write(scratch.path("recipient"), recipient.stdout).unwrap();
    for (path, expected) in [
        ("org", r#""scheme":"hybrid""#),
        ("org/authority.pub", r#""period_s":null"#),
        ("ann", r#""can_sign":true"#),
        ("file -i ann", r#""status":"readable""#),
        ("sig", r#""identity":"ann""#),
        ("recipient", r#""identity":"ann""#),
    ] {
        let report = scratch.run(&format!("keyfade inspect --json {path}"), b"").ends(0, "").text();
        assert!(report.contains(expected), "{report}");
    }
}

/// The sample has had a master key of each scheme, and has a file for each.
#[test]
fn an_authority_of_version_1_still_works() {
    let scratch = Scratch::new();
    let sample = format!("{}/tests/frozen/authority-1/.", env!("CARGO_MANIFEST_DIR"));
    assert!(scratch.command("cp -r").args([&sample, "."]).status().unwrap().success());
    // The register holds a hash of each key, so this fails unless they all come out as they did.
    scratch.run("keyfade authority issue org ann -o again", b"").ends(0, "");
    assert!(fs::read(scratch.path("again")).unwrap() == fs::read(scratch.path("ann")).unwrap());
    for number in 1..=5 {
        assert_eq!(
            scratch.run(&format!("keyfade decrypt -i ann {number}.age"), b"").stdout,
            b"text\n"
        );
    }
    let file = scratch.run("keyfade encrypt -R recipient.txt", b"text").stdout;
    scratch.run("keyfade decrypt -i ann", &file).ends(0, "");
    scratch
        .run("keyfade verify --authority org/authority.pub --from ann --signature sig", b"text\n")
        .ends(0, "");

    let service = scratch.listen("keyfade authority serve org");
    let fetch =
        format!("keyfade authority fetch {} --authority org/authority.pub", service.address);
    scratch.run(&format!("{fetch} -o ann"), b"").ends(0, "0 new keys");
    scratch.run(&format!("{fetch} -o bob --invitation bob.invitation"), b"").ends(0, "5 new keys");
}
