//! Public files that expire, under a false clock.

use super::*;

#[test]
fn an_expired_public_file_stops_senders_and_not_readers() {
    for [kind, options, encrypt, decrypt] in [
        ["group", "--users 2", "--group dir/group.pub", "--group dir/group.pub"],
        [
            "authority",
            "--scheme boneh-franklin --period never",
            "--authority dir/authority.pub --to 1",
            "",
        ],
    ] {
        let scratch = Scratch::new();
        let on =
            |day: u32, line: &str| scratch.run(&format!("faketime -f +{day}d keyfade {line}"), b"");
        on(0, &format!("{kind} init -o dir {options}")).ends(0, "");
        on(0, &format!("{kind} issue dir 1 -o key")).ends(0, "");
        on(0, &format!("{kind} publish dir --valid-for 7d")).ends(0, "");
        let encrypt = format!("encrypt {encrypt} -o file");
        on(6, &encrypt).ends(0, "");
        on(8, &encrypt).ends(4, "expired at");
        assert!(on(8, &format!("inspect dir/{kind}.pub")).text().contains("expired at"));
        on(8, &format!("decrypt {decrypt} -i key file")).ends(0, "");
        on(8, &format!("{kind} publish dir")).ends(0, "");
        on(14, &encrypt).ends(0, "");
        on(16, &encrypt).ends(4, "expired at");
        on(16, &format!("{kind} publish dir --valid-for never")).ends(0, "no expiry");
        on(900, &encrypt).ends(0, "");
    }
}
