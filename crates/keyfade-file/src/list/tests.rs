use super::*;

fn list(file: &str) -> List {
    List::from_bytes(Path::new("list"), file.as_bytes()).unwrap()
}

/// The selected entries with spaces between them, or else the error.
fn read(list: &List, kind: Kind) -> String {
    let mut found = Vec::new();
    let read = list.read(kind, Purpose::Remove, |entry| {
        found.extend(entry.is_selected.then(|| entry.text.to_owned()));
        Ok::<_, String>(())
    });
    read.map_or_else(|error| error.to_string(), |_| found.join(" "))
}

#[track_caller]
fn assert_all(kind: Kind, expected: &str, files: &[&str]) {
    for file in files {
        assert_eq!(read(&list(file), kind), expected, "{file:?}");
    }
}

#[track_caller]
fn assert_refused(kind: Kind, cases: &[(&str, &str)]) {
    for (file, message) in cases {
        let error = read(&list(file), kind);
        assert!(error.starts_with(&format!("\"list\": {message}")), "{file:?}: {error}");
    }
}

#[test]
fn saved_lists_of_addresses_read_like_clean_ones() {
    let files = [
        "a@x.org\nb@x.org\n",
        "\u{feff}a@x.org\r\n\r\n  b@x.org\u{a0}",
        "a@x.org\rb@x.org\r",
        "# staff, all\n\ta@x.org # joined in May, 2020\n#c@x.org\nb@x.org\t\n",
        "a@x.org;\nb@x.org;\n",
        "\"a@x.org\" # quoted\n \"b@x.org\"\n",
        "\u{201c}a@x.org\u{201d}\n'b@x.org'\n",
        "E-mail address\n\"a@x.org\"\n\"b@x.org\"\n",
        "Contact email\na@x.org\nb@x.org\n",
        "Members\nemail # work, or home\na@x.org\nb@x.org\n",
        "email,,\na@x.org,,\n,,\nb@x.org,,\n",
        "sep=;\nName;Email;Floor\n\"Ash; A \"\"Al\"\"\";a@x.org;3\nBo;b@x.org\n",
        "Name,EmailAddress\nAsh Lee,a@x.org\nBo,b@x.org\n",
        "Name|Work Email\nAsh Lee|a@x.org\nBo|b@x.org\n",
        "Email,Ticket\na@x.org,#12\n# c@x.org,#1\nb@x.org,#13\n",
        "#,Room,Email\n1,Apt # 4,a@x.org # new, in May\n2,,b@x.org\n",
        "Name\tEmail\tNote\nLee, Ash\ta@x.org\t\n\tb@x.org\tx\n",
        "Email,Address\r\na@x.org,\"1 High St\r\n\r\n# 2, Ely\"\r\nb@x.org,Ely\r\n",
        "Staff, May 2024\n\nName;Email\nAsh;a@x.org\nBo;b@x.org\n",
        "Staff list,,\nExported,2024-05-01,\n,,\n,Name,Email\n,Ash,a@x.org\n,Bo,b@x.org\n",
        "id\tmember\n1\ta@x.org\n2\tb@x.org\n",
    ];
    assert_all(Kind::Names, "a@x.org b@x.org", &files);
}

#[test]
fn saved_lists_of_other_names_and_of_numbers_read_like_clean_ones() {
    let names = [
        "ecu-1\necu-2",
        "Fleet export\n\ndevice\necu-1\necu-2",
        "Device,Name,Notes\necu-1,Pump,new\necu-2,Fan",
    ];
    assert_all(Kind::Names, "ecu-1 ecu-2", &names);
    assert_all(Kind::Names, "web mail host db", &["web\nmail\nhost\ndb"]);
    assert_all(Kind::Names, "login github|17 a#b", &["login\ngithub|17\na#b"]);
    assert_all(Kind::Names, "user a, #b", &["user\nuser\n\"a, #b\""]);
    let numbers = [
        "Paid up\n7#x, y\n9-12\n",
        "Customer\n7\n9-12\n",
        "Customer #\tName\n7\tAl\n9-12\tBo\n",
        "Late in May 2024\nCustomer Number|Name\n7|Al\n9-12|Bo\n",
        "User ID,Customer,Joined\n7,Al,2024-01-05\n9-12,Bo,2024-02-05\n",
    ];
    assert_all(Kind::Numbers, "7 9-12", &numbers);
}

#[test]
fn a_column_is_not_chosen_where_another_could_be_meant() {
    let subscribers = "Subscriber ID,Name,Email,Status\n1,Al,al@x.org,active\n";
    let numbers = [
        "Customer Number,Name,Plan ID\n1001,Al,1\n",
        "Kundennummer,Name,ID\n1001,Al,1\n",
        "Name,Plan ID\nAl,1\n",
        "No.,Town\n1,Ely\n",
        "ID,Customer ID\n1,C-1001\n",
        subscribers,
    ];
    let names = [
        "id,email\n1,a@x.org\n",
        "Name,Contact\nAsh,a@x.org\n",
        "Email,Manager\na@x.org,b@x.org\n",
        "Badge ID,Email\n7,a@x.org\n",
        "Device,Owner Email\necu-1,a@x.org\n",
        "Device,Gateway\necu-1,gw-1\n",
        "Member,Email\nAsh Lee,a@x.org\n",
        "Nom;Courriel\nAsh;a@x.org\n",
        subscribers,
    ];
    let refusal = |file| (file, "cannot tell which column has the members: line 1 has \"");
    assert_refused(Kind::Numbers, &numbers.map(refusal));
    assert_refused(Kind::Names, &names.map(refusal));
}

#[test]
fn a_row_that_cannot_be_a_member_is_refused_with_its_line() {
    let names = [
        ("a@x.org\nb@x.org, c@x.org\n", "line 2: it has several columns"),
        ("\nOur staff\na@x.org\n", "line 2: \"Our staff\" is unlike"),
        ("a@x.org\nb@x.org\nTotal 2\n", "line 3: it is a row of totals"),
        ("Email,Note\na@x.org,\"x\ny\"\n\n2,\n", "line 5: \"2\" is unlike"),
        ("Email,Name\na@x.org,Al\nn/a,Bo\n", "line 3: \"n/a\" is unlike"),
        ("Device,Name\necu-1,Pump\n(1 row)\n", "line 3: \"(1 row)\" is unlike"),
        ("Device,Name\necu-1,Pump\nDevice,Name\n", "line 3: it repeats the heading"),
        ("Email\tName\n\tBo Kim\n", "line 2: its member's column is empty"),
        ("Name,Email\nLee, Ash,a@x.org\n", "line 2: it has more cells"),
        ("a@x.org b@x.org\n", "line 1: write one address alone"),
        ("Ash <a@x.org>\n", "line 1: write one address alone"),
        ("name,email\n#Bo,b@x.org\n", "line 2: it could be a comment or a row"),
        ("room #4\n", "line 1: put a space"),
        ("\u{201c}a@x.org\n", "line 1: a quotation mark"),
        ("Email,Note\na@x.org,\"x\nb@x.org,y\n", "line 2: a quotation mark"),
        ("Email,Note\na@x.org,\"x\nb@x.org,\"y\n", "line 2: a quotation mark"),
    ];
    assert_refused(Kind::Names, &names);
    let numbers = [
        ("Name,User ID\nAl,1\nBo,2\nTotal:,3\n", "line 4: it is a row of totals"),
        ("1,Al\n2,Bo\n", "line 1: it has several columns"),
        ("User ID,Name\n3,Al\n1,Total\n", "line 3: it is a row of totals"),
        ("Name,User ID\n# 1 Fan Club,3\nBo,4\n", "line 2: it could be a comment or a row"),
        ("#13", "line 1: put a space"),
    ];
    assert_refused(Kind::Numbers, &numbers);
}

#[test]
fn a_line_that_could_be_a_member_is_never_dropped_as_a_title_or_heading() {
    let above = "line 1: it stands above the heading";
    assert_refused(
        Kind::Numbers,
        &[("IO\n2\n", "line 1: \"IO\" could be"), ("1O\nID\n2\n", above)],
    );
    let names = ["ann\nuser\nbob", "b.x.org\nemail\na@x.org", "Login name,Role\nann,member\nbob,x"];
    assert_refused(Kind::Names, &[(names[0], above), (names[1], above)]);
    assert!(list(names[2]).identities().is_err());
    assert_refused(Kind::Names, &[("ecu-1,Pump\nDevice,Name\necu-2,Fan", above)]);

    let hosts = list("host\nweb\n");
    assert_eq!(hosts.members(|name| name.as_str() == "web").unwrap().len(), 1);
    assert!(hosts.members(|_| true).unwrap_err().to_string().contains("could be a heading"));
    assert_eq!(list("member\nhost\nweb\n").members(|it| it.as_str() != "member").unwrap().len(), 2);
}

#[test]
fn options_choose_the_column_and_the_rows() {
    let table =
        list("Kunden\n\nKunden Nr;Plan;Status\n1;a;Paid up\n2;b;late\n3;a;Late.\nTotal;;\n");
    let with = |conditions: &[(&str, &str)]| {
        let list = table.clone().column("kundennr");
        read(&conditions.iter().fold(list, |list, it| list.rows_where(it.0, it.1)), Kind::Numbers)
    };
    assert_eq!(with(&[("status", "LATE")]), "2 3");
    assert_eq!(with(&[("status", "late"), ("plan", "a")]), "3");
    assert_eq!(with(&[("status", "late"), ("plan", "a"), ("status", "paid  up")]), "1 3");
    assert!(with(&[("status", "late"), ("status", "lat")]).contains("no row has \"lat\""));
    assert!(with(&[("status", "paid up"), ("plan", "b")]).contains("no row meets"));
    assert!(with(&[("state", "late")]).contains("has \"Kunden Nr\", \"Plan\", \"Status\""));
    assert!(read(&list("ID,id\n1,2").column("id"), Kind::Numbers).contains("two columns"));
    assert_eq!(read(&list("Late\n2").column("late"), Kind::Numbers), "2");
}

#[test]
fn workbooks_are_refused_as_such() {
    for file in [&b"PK\x03\x04\x14\0"[..], b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"] {
        let error = List::from_bytes(Path::new("list"), file).unwrap_err();
        assert!(error.to_string().contains("workbook"));
    }
}
