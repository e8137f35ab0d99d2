//! age, sops, and age's conformance vectors.

use std::collections::BTreeMap;
use std::io::Read;

use super::*;

/// The one on PATH, which may be old, and a current one.
fn each_age(test: impl Fn(&Scratch, &str)) {
    for age in ["age".into(), setting("CURRENT_AGE")] {
        test(&Scratch::new(), &age);
    }
}

#[test]
fn age_and_keyfade_open_each_other_s_files() {
    each_age(|scratch, age| {
        let data = vec![7; 200_000];
        for (key, options) in [("classic", ""), ("hybrid", "--post-quantum")] {
            scratch.keygen(key, &format!("--window 30d {options}"));
            for armor in ["", "-a"] {
                let theirs = scratch
                    .run(&format!("{age} {armor} -R {key}/recipient.txt"), &data)
                    .ends(0, "")
                    .stdout;
                assert!(
                    scratch.run(&format!("keyfade decrypt -i {key}"), &theirs).ends(0, "").stdout
                        == data
                );
                let ours = scratch
                    .run(&format!("keyfade encrypt {armor} -i {key}"), &data)
                    .ends(0, "")
                    .stdout;
                assert!(
                    scratch
                        .run(&format!("{age} -d -i {key}/identity.txt"), &ours)
                        .ends(0, "")
                        .stdout
                        == data
                );
            }
        }
        let to_self =
            scratch.run(&format!("{age} -e -i classic/identity.txt"), b"note").ends(0, "").stdout;
        assert_eq!(scratch.run("keyfade decrypt -i classic", &to_self).stdout, b"note");
    });
}

#[test]
fn the_plugin_never_forgets_and_never_blocks_another_identity() {
    each_age(|scratch, age| {
        scratch.keygen("key", "--window 30d");
        scratch.run("age-keygen -o archive.txt", b"").ends(0, "");
        let tagged = scratch.run("keyfade recipient key --tag case", b"").text();
        let file = scratch
            .run(&format!("{age} -e -r {tagged} -i archive.txt"), b"text")
            .ends(0, "")
            .stdout;
        let decrypt = |identities: &str| {
            scratch.run(&format!("{age} -d -i key/identity.txt {identities}"), &file)
        };
        for _ in 0..2 {
            assert_eq!(decrypt("").ends(0, "").stdout, b"text");
        }
        scratch.run("keyfade forget -i key --tag case --yes", b"").ends(0, "");
        decrypt("").ends(1, "has forgotten this file");
        assert_eq!(decrypt("-i archive.txt").ends(0, "").stdout, b"text");
        assert_eq!(
            scratch.run("keyfade decrypt -i key -i archive.txt", &file).ends(0, "").stdout,
            b"text"
        );

        let mixed = scratch
            .run("keyfade encrypt -i key -i archive.txt", b"text")
            .ends(0, "never forgets")
            .stdout;
        assert_eq!(
            scratch.run(&format!("{age} -d -i archive.txt"), &mixed).ends(0, "").stdout,
            b"text"
        );
    });
}

#[test]
fn the_plugin_refuses_a_read_once_key() {
    each_age(|scratch, age| {
        // An identity made for another key at the same place.
        scratch.keygen("key", "--window 30d");
        fs::rename(scratch.path("key"), scratch.path("old")).unwrap();
        scratch.keygen("key", "--window 30d --read-once");
        let file = scratch.run(&format!("{age} -R key/recipient.txt"), b"text").ends(0, "").stdout;
        scratch.run(&format!("{age} -d -i old/identity.txt"), &file).ends(1, "read-once");
    });
}

#[test]
fn sops_round_trips_until_its_tag_is_forgotten() {
    let (scratch, sops) = (Scratch::new(), setting("SOPS"));
    scratch.keygen("key", "--window never");
    let recipient = scratch.run("keyfade recipient key --tag staging", b"").text();
    fs::write(scratch.path("plain.yaml"), "password: hunter2\n").unwrap();
    scratch
        .run(&format!("{sops} encrypt --age {recipient} --output secret.yaml plain.yaml"), b"")
        .ends(0, "");
    let decrypt = || {
        scratch
            .run(&format!("env SOPS_AGE_KEY_FILE=key/identity.txt {sops} decrypt secret.yaml"), b"")
    };
    assert_eq!(decrypt().ends(0, "").text(), "password: hunter2\n");
    scratch.run("keyfade forget -i key --tag staging --yes", b"").ends(0, "");
    assert!(decrypt().code != 0);
}

#[test]
fn every_conformance_vector_gives_its_expected_result() {
    let (scratch, mut wrong, mut count) = (Scratch::new(), Vec::new(), 0);
    for entry in fs::read_dir(setting("AGE_VECTORS")).unwrap().map(Result::unwrap) {
        let vector = fs::read(entry.path()).unwrap();
        let (head, body) =
            vector.split_at(vector.windows(2).position(|pair| pair == b"\n\n").unwrap() + 2);
        let mut fields: BTreeMap<&str, String> = BTreeMap::new();
        for (name, value) in
            str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": "))
        {
            *fields.entry(name).or_default() += &format!("{value}\n");
        }
        let field = |name| fields.get(name).map_or("", |value| value.trim());
        let mut file = body.to_vec();
        if field("compressed") == "zlib" {
            file.clear();
            flate2::read::ZlibDecoder::new(body).read_to_end(&mut file).unwrap();
        }
        fs::write(scratch.path("identity"), field("identity")).unwrap();
        fs::write(scratch.path("passphrase"), field("passphrase")).unwrap();
        // A vector with only a passphrase still needs some key to be "not for".
        if field("identity").is_empty() {
            fs::remove_file(scratch.path("identity")).unwrap();
            scratch.run("age-keygen -o identity", b"").ends(0, "");
        }
        let ran = scratch
            .run("env KEYFADE_PASSPHRASE_FILE=passphrase keyfade decrypt -i identity", &file);

        let code = match field("expect") {
            "success" => 0,
            "no match" => 3,
            _ => 5,
        };
        let released = data_encoding::HEXLOWER.encode(&openssl::sha::sha256(&ran.stdout));
        let payload_is_right = match field("expect") {
            "success" | "payload failure" => released == field("payload"),
            "armor failure" => true,
            _ => ran.stdout.is_empty(),
        };
        if ran.code != code || !payload_is_right {
            wrong.push(format!(
                "{:?}: wanted {}, got {} ({payload_is_right}) {}",
                entry.file_name(),
                field("expect"),
                ran.code,
                ran.stderr
            ));
        }
        count += 1;
    }
    assert!(count > 100 && wrong.is_empty(), "of {count} vectors: {wrong:#?}");
}

#[test]
fn age_encrypts_to_a_name_and_decrypts_with_a_member_s_keys() {
    each_age(|scratch, age| {
        for scheme in ["hybrid", "hybrid-2048", "boneh-franklin"] {
            scratch
                .run(&format!("keyfade authority init -o {scheme} --scheme {scheme}"), b"")
                .ends(0, "");
            for when in ["--at 2020-01-01", "--until 2020-03-01 --at 2020-02-01", ""] {
                let issue = format!("keyfade authority issue {scheme} ann -o {scheme}.key {when}");
                scratch.run(&issue, b"").ends(0, "");
            }
            for when in ["", "--at 2020-01-01"] {
                let name = format!("--authority {scheme}/authority.pub --to Ann {when}");
                let recipient = scratch.run(&format!("keyfade recipient {name}"), b"").ends(0, "");
                let theirs = scratch
                    .run(&format!("{age} -r {}", recipient.text()), b"text")
                    .ends(0, "")
                    .stdout;
                let opened = scratch.run(&format!("keyfade decrypt -i {scheme}.key"), &theirs);
                assert_eq!(opened.ends(0, "").stdout, b"text");

                let ours = scratch.run(&format!("keyfade encrypt {name}"), b"text").stdout;
                let opened = scratch.run(&format!("{age} -d -i {scheme}.key"), &ours);
                assert_eq!(opened.ends(0, "").stdout, b"text");
            }
        }
    });
}

#[test]
fn age_and_sops_name_a_missing_passphrase_and_ask_for_no_other() {
    let sops = setting("SOPS");
    each_age(|scratch, age| {
        fs::write(scratch.path("word"), "word").unwrap();
        fs::write(scratch.path("plain.yaml"), "a: b\n").unwrap();
        let keygen = "env KEYFADE_PASSPHRASE_FILE=word keyfade keygen -o key --window never -p";
        let locked = scratch.run(keygen, b"").ends(0, "").text();
        let open = scratch.keygen("open", "--window never");
        let decrypt = |recipient: &str| {
            let file = scratch.run(&format!("{age} -r {recipient}"), b"text").ends(0, "").stdout;
            scratch
                .run(&format!("setsid -w {age} -d -i key/identity.txt -i open/identity.txt"), &file)
        };
        decrypt(&locked).ends(1, "needs its passphrase");
        assert_eq!(decrypt(&open).ends(0, "").stderr, "");

        let line = format!("{sops} encrypt --age {locked} --output secret.yaml plain.yaml");
        scratch.run(&line, b"").ends(0, "");
        let line = format!("SOPS_AGE_KEY_FILE=key/identity.txt {sops} decrypt secret.yaml");
        let ran = scratch.run(&format!("setsid -w env {line}"), b"");
        assert!(ran.code != 0 && ran.stderr.contains("KEYFADE_PASSPHRASE_FILE"), "{}", ran.stderr);
        scratch.run(&format!("env KEYFADE_PASSPHRASE_FILE=word {line}"), b"").ends(0, "");
    });
}

#[test]
fn sops_shows_that_a_file_is_about_to_expire_and_rotating_renews_it() {
    let (scratch, sops) = (Scratch::new(), setting("SOPS"));
    // A plugin whose clock is behind dates the file in the window's last quarter.
    let recipient = scratch.keygen("key", "--window 100d");
    fs::create_dir(scratch.path("behind")).unwrap();
    let plugin = env!("CARGO_BIN_EXE_age-plugin-keyfade");
    let script = scratch.path("behind/age-plugin-keyfade");
    fs::write(&script, format!("#!/bin/sh\nexec faketime -f -90d {plugin} \"$@\"")).unwrap();
    fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    fs::write(scratch.path("plain.yaml"), "a: b\n").unwrap();
    let line =
        format!("PATH=$PWD/behind:$PATH {sops} encrypt --age {recipient} plain.yaml >secret.yaml");
    fs::write(scratch.path("script"), line).unwrap();
    scratch.run("sh script", b"").ends(0, "");

    let run = |line: &str| {
        let line = format!("env SOPS_AGE_KEY_FILE=key/identity.txt {sops} {line}");
        scratch.run(&line, b"").ends(0, "").stderr
    };
    run(r#"set secret.yaml ["a"] "c""#);
    assert!(run("decrypt secret.yaml").contains("this file expires at"));
    run("rotate -i secret.yaml");
    assert_eq!(run("decrypt secret.yaml"), "");
}
