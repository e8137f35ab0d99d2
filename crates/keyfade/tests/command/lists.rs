//! Lists choose the right people, or are refused.

use std::fs;

use super::groups::{decrypt, encrypt, readers, with_group};
use super::*;

const LATE: &str = "Customer Number,Name,Plan ID\n4,Di,1\n5,Ed,2\n";
const SUBSCRIBERS: &str = "Subscriber ID,Name,Email,Status
1,Al,al@x.org,active
2,Bo,bo@x.org,active
3,Cy,cy@x.org,gone
4,Di,di@x.org,active
";

fn write(scratch: &Scratch, files: &[(&str, &str)]) {
    files.iter().for_each(|(name, text)| fs::write(scratch.path(name), text).unwrap());
}

fn keyfade(scratch: &Scratch, line: &str) -> Ran {
    scratch.run(&format!("keyfade {line}"), b"")
}

#[track_caller]
fn reached(scratch: &Scratch, options: &str) -> String {
    let ran = encrypt(scratch, options).ends(0, "");
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    readers(scratch, &ran.stdout)
}

#[test]
fn every_command_asks_which_column_and_reads_the_one_named() {
    let scratch = with_group("--scheme augbe --users 5", "1-5");
    keyfade(&scratch, "authority init -o org --scheme boneh-franklin").ends(0, "");
    write(&scratch, &[("late", LATE), ("subs", SUBSCRIBERS)]);
    encrypt(&scratch, "--except late").ends(5, r#""Customer Number", "Name", "Plan ID""#);
    assert_eq!(reached(&scratch, "--except late --column customernumber"), "123");
    encrypt(&scratch, "--except late --column customer").ends(2, "no column is headed");

    for (line, column, code) in [
        ("encrypt --group club/group.pub --members subs", "subscriberid", 0),
        ("group trace club --decoder true --members subs", "subscriberid", 1),
        ("group issue club -o more --list subs", "subscriberid", 0),
        ("group revoke club --yes --list subs", "subscriberid", 0),
        ("authority issue org -o names --list subs", "email", 0),
        ("authority revoke org --yes --list subs", "email", 0),
    ] {
        keyfade(&scratch, line).ends(5, "name the members' heading with --column");
        keyfade(&scratch, &format!("{line} --column {column} --where status=gone"))
            .ends(code, "in 1 of 4 rows");
    }
    assert_eq!(scratch.run("ls more names", b"").text(), "more:\n3.key\n\nnames:\ncy@x.org.key\n");
    assert_eq!(reached(&scratch, ""), "1245");
}

#[test]
fn options_for_the_members_never_narrow_the_exceptions() {
    let scratch = with_group("--users 5", "1-5");
    let bills = "Subscriber ID,Customer ID,Status\n1,2,active\n1,4,late\n";
    let banned = "User,Status\n2,active\n3,banned\n4,banned\n";
    write(&scratch, &[("subs", SUBSCRIBERS), ("late", LATE), ("bills", bills), ("banned", banned)]);
    write(&scratch, &[("all", "1-5"), ("two", "2"), ("ids", "ID,Name\n1,Al\n2,Bo\n")]);
    let active = "--members subs --column subscriberid --where status=active";
    // User 3 is in a row that --where passes over, and so is no typing mistake.
    assert_eq!(reached(&scratch, &format!("{active} --except banned")), "1");
    assert_eq!(
        reached(&scratch, &format!("{active} --except banned --except-where status=banned")),
        "12"
    );
    encrypt(&scratch, &format!("{active} --except bills")).ends(2, "--except-column");
    assert_eq!(
        reached(&scratch, &format!("{active} --except bills --except-column customerid")),
        "1"
    );

    assert_eq!(
        reached(&scratch, "--members all --except late --except two --column customernumber"),
        "13"
    );
    assert_eq!(reached(&scratch, "--members all --except banned --where status=banned"), "125");
    for (options, message) in [
        ("--members ids --except banned --where status=active", "use --except-where"),
        ("--members all --except banned --where state=banned", "no column is headed"),
        ("--except banned --except-where state=banned", "no column is headed"),
        ("--except banned --where status=baned", "no row has \"baned\""),
        ("--column user", "--members"),
    ] {
        assert!(encrypt(&scratch, options).ends(2, message).stdout.is_empty());
    }
}

#[test]
fn a_list_option_is_never_ignored() {
    let scratch = with_group("--users 5", "1-2");
    let recipient = scratch.keygen("key", "--window 1d");
    keyfade(&scratch, &format!("encrypt -r {recipient} --except late")).ends(2, "--except");
    keyfade(&scratch, "group trace club --key keys/1.key --except late").ends(2, "--except");
    keyfade(&scratch, "group revoke club 1-2 --where status=late").ends(2, "--where");
}

#[test]
fn an_exception_that_matches_nobody_is_an_error_unless_expected() {
    let scratch = with_group("--users 5", "1-5");
    write(&scratch, &[("paid", "1-3"), ("typo", "2\n5"), ("span", "3-5"), ("none", "# nobody\n")]);
    encrypt(&scratch, "--members paid --except typo").ends(1, "line 2: user 5 is not among");
    encrypt(&scratch, "--except none")
        .ends(5, "lists nobody; correct that, or add --allow-unknown");
    assert_eq!(
        reached(&scratch, "--members paid --except typo --except none --allow-unknown"),
        "13"
    );
    assert_eq!(reached(&scratch, "--members paid --except span"), "12");
    keyfade(&scratch, "group revoke club 5").ends(0, "");
    assert_eq!(reached(&scratch, "--members paid --except typo"), "13");

    let group = keyfade_file::group::Group::open(scratch.path("club/group.pub")).unwrap();
    write(&scratch, &[("typo", "4")]);
    for list in ["typo", "none"] {
        assert!(group.audience(Some(&scratch.path("paid")), &[scratch.path(list)]).is_err());
    }
    assert!(group.read_users(scratch.path("none")).is_err());
}

#[test]
fn a_quoted_name_is_left_out_and_a_mistyped_one_is_refused() {
    let scratch = with_group("--max-recipients 2", "1-2");
    write(&scratch, &[("staff", "al@x.org\nbo@x.org\n")]);
    keyfade(&scratch, "group issue club --list staff -o keys").ends(0, "");
    for entry in ["\u{201c}bo@x.org\u{201d}", "'bo@x.org'", "\u{2018}Bo@x.org\u{2019}"] {
        write(&scratch, &[("out", entry)]);
        let file = encrypt(&scratch, "--members staff --except out").ends(0, "").stdout;
        assert_eq!(
            ["al@x.org", "bo@x.org"].map(|user| decrypt(&scratch, user, &file).code),
            [0, 3]
        );
    }
    for entry in ["bo@x.ogr", "'bo@x.org", "bo"] {
        write(&scratch, &[("out", entry)]);
        encrypt(&scratch, "--members staff --except out").ends(1, "is not among the members");
        keyfade(&scratch, &format!("group revoke club {entry}")).ends(1, "--allow-unknown");
    }
}

#[test]
fn a_group_revokes_a_list_whole_and_only_when_told_to() {
    let scratch = with_group("--users 9", "1-5");
    write(&scratch, &[("typo", "2\n7\n"), ("out", "2\n5-6\n"), ("none", "")]);
    for (options, code, message) in [
        ("--list typo --yes", 1, "line 2: user 7 has not been issued a key"),
        ("--list typo --yes --undo", 1, "user 7"),
        ("--list none --yes", 5, "lists nobody"),
        ("--list none --allow-unknown", 0, "nothing has changed"),
        ("7-9", 1, "--allow-unknown"),
        ("7 --undo", 1, "--allow-unknown"),
        ("2 --dry-run", 0, "nothing has changed"),
        ("--list out --dry-run", 0, "this revokes 3 users (1 without a key"),
    ] {
        keyfade(&scratch, &format!("group revoke club {options}")).ends(code, message);
    }
    scratch.run("setsid -w keyfade group revoke club --list out", b"").ends(2, "add --yes");
    assert_eq!(keyfade(&scratch, "group list club").text(), "issued   1-5\n");

    keyfade(&scratch, "group revoke club --list out --yes").ends(0, "this revokes 3 users");
    assert_eq!(reached(&scratch, ""), "134");
    keyfade(&scratch, "group revoke club 6").ends(0, "nobody new");
    keyfade(&scratch, "group revoke club 7 --allow-unknown").ends(0, "4 users revoked in all");
    keyfade(&scratch, "group revoke club --list out --undo --yes").ends(0, "takes back 3 users");
    assert_eq!(reached(&scratch, ""), "12345");
}

#[test]
fn an_authority_revokes_a_list_whole_and_only_when_told_to() {
    let scratch = Scratch::new();
    let staff = "Email,Address\nal@x.org,\"1 High St\nLondon\"\nbo@x.org,Ely\n";
    write(&scratch, &[("staff", staff), ("typo", "al@x.org\nbo@x.ogr\n"), ("none", "Email\n")]);
    write(&scratch, &[("book", "PK\x03\x04")]);
    keyfade(&scratch, "authority init -o org --scheme boneh-franklin").ends(0, "");
    keyfade(&scratch, "authority issue org --list staff -o keys")
        .ends(0, "read the column \"Email\"");
    assert_eq!(scratch.run("ls keys", b"").text(), "al@x.org.key\nbo@x.org.key\n");
    let revoked = || keyfade(&scratch, "authority list org").text().matches("revoked").count();
    for (options, code, message) in [
        ("--list typo --yes", 1, "line 2: \"bo@x.ogr\" is not a member"),
        ("--list typo --yes --undo", 1, "is not a member"),
        ("--list none --yes", 5, "lists nobody"),
        ("--list book --yes", 5, "workbook"),
        ("bo@x.ogr", 1, "--allow-unknown"),
        ("bo@x.ogr --allow-unknown", 0, "nothing has changed"),
        ("--list staff --dry-run", 0, "this revokes 2 members"),
    ] {
        keyfade(&scratch, &format!("authority revoke org {options}")).ends(code, message);
    }
    scratch.run("setsid -w keyfade authority revoke org --list staff", b"").ends(2, "add --yes");

    let mut register = keyfade_authority::Register::open(scratch.path("org")).unwrap();
    let names = ["al@x.org", "nobody"].map(|name| name.parse().unwrap());
    assert!(register.revoke_all(&names, std::time::SystemTime::now()).is_err());
    assert_eq!(revoked(), 0);

    keyfade(&scratch, "authority revoke org al@x.org").ends(0, "gets no more keys");
    keyfade(&scratch, "authority revoke org --list staff --yes").ends(0, "this revokes 1 member,");
    assert_eq!(revoked(), 2);
    keyfade(&scratch, "authority revoke org --list staff --undo --yes").ends(0, "takes back 2");
    assert_eq!(revoked(), 0);
}
