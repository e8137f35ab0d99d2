//! Inspecting and forgetting the files that sops writes.

use super::*;

#[test]
fn every_format_can_be_inspected_and_forgotten() {
    let scratch = Scratch::new();
    let [ours, theirs] =
        ["key", "other"].map(|key| scratch.keygen(key, "--window never --interval 2y"));
    let files = [
        ("a.yaml", String::from("word: fish\n")),
        ("a.json", r#"{"word": "fish"}"#.into()),
        ("a.env", "word=fish\n".into()),
        ("a.ini", "[part]\nword = fish\n".into()),
        ("a.bin", "fish".into()),
    ];
    let sops = format!("env SOPS_AGE_KEY_FILE=key/identity.txt {}", setting("SOPS"));
    for (name, text) in files {
        scratch.write(name, text);
        scratch.run(&format!("{sops} encrypt -i --age {theirs},{ours} {name}"), b"").ends(0, "");
        assert!(
            scratch.keyfade(&format!("inspect -i key {name}")).text().contains("readable until"),
            "{name}"
        );
        assert!(scratch.run(&format!("{sops} decrypt {name}"), b"").text().contains("fish"));

        let saved = fs::read_to_string(scratch.path(name)).unwrap();
        let other = scratch.keyfade("encrypt -a -i key").text();
        for bundle in [format!("{saved}{other}"), format!("name\0\0\n{saved}")] {
            scratch.write("bundle", bundle);
            scratch.keyfade("forget -i key bundle").ends(5, "nor is it a sops file");
        }
        scratch.write("windows", format!("\u{feff}{}", saved.replace('\n', "\r\n")));
        scratch.keyfade("forget -i key windows").ends(0, "may still open for the keyfade key");
        scratch.keyfade(&format!("inspect -i key --none-opens {name}")).ends(0, "1 forgotten");
        scratch.keyfade(&format!("inspect -i other --none-opens {name}")).ends(1, "1 readable");
        assert_ne!(scratch.run(&format!("{sops} decrypt {name}"), b"").code, 0);
    }
}
