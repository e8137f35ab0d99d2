//! Keys from ssh-keygen, against age.

use super::*;

fn generate(scratch: &Scratch, name: &str, kind: &str, passphrase: &str) {
    let mut command =
        scratch.command(&format!("ssh-keygen -q -a 1 -f {name} -t {kind} -C ann@laptop"));
    assert!(command.args(["-N", passphrase]).status().unwrap().success());
}

#[test]
fn files_pass_both_ways() {
    let scratch = Scratch::new();
    for (name, kind) in [("ed", "ed25519"), ("rsa", "rsa -b 2048")] {
        generate(&scratch, name, kind, "");
        let public = fs::read_to_string(scratch.path(&format!("{name}.pub"))).unwrap();
        scratch.write("typed", format!("\u{feff}Our SSH-keys\r\n\r\nAnn, {}\r\n", public.trim()));
        for to in [format!("-R {name}.pub"), format!("-i {name}"), "-R typed".into()] {
            let file = scratch.run(&format!("keyfade encrypt {to}"), b"text").ends(0, "").stdout;
            assert_eq!(scratch.run(&format!("age -d -i {name}"), &file).text(), "text");
        }
        let file = scratch.run(&format!("age -R {name}.pub"), b"text").stdout;
        assert_eq!(scratch.run(&format!("keyfade decrypt -i {name}"), &file).text(), "text");
        scratch.run(&format!("keyfade decrypt -i {name}.pub"), &file).ends(2, "public key");
        scratch.write("typed", public.to_lowercase());
        scratch.keyfade("encrypt -R typed").ends(5, "letter case");
    }
    generate(&scratch, "nist", "ecdsa", "");
    scratch.keyfade("encrypt -R nist.pub").ends(5, "only ssh-ed25519 and ssh-rsa");
    scratch.keygen("key", "--window never --interval 2y");
    scratch.keyfade("encrypt -i key -R ed.pub -o both").ends(0, "never forgets");
    scratch.keyfade("forget -i key both").ends(0, "ssh-ed25519");
}

#[test]
fn a_passphrase_is_asked_for_only_if_the_file_needs_it() {
    let scratch = Scratch::new();
    generate(&scratch, "ssh", "ed25519", "right");
    scratch.keygen("key", "--window never --interval 2y");
    let [ours, theirs] =
        ["key", "ssh"].map(|to| scratch.run(&format!("keyfade encrypt -i {to}"), b"text").stdout);
    let decrypt = "env KEYFADE_PASSPHRASE_FILE=typed keyfade decrypt -i ssh -i key";
    assert!(scratch.run(decrypt, &ours).ends(0, "").stderr.is_empty());
    scratch.write("typed", "wrong");
    scratch.run(decrypt, &theirs).ends(1, "not the passphrase");
    scratch.write("typed", "right");
    assert_eq!(scratch.run(decrypt, &theirs).text(), "text");
}
