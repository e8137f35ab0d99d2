//! What each command prints, and its exit code.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::*;

fn json(ran: Ran) -> Value {
    serde_json::from_slice(&ran.ends(0, "").stdout).unwrap()
}

#[test]
fn try_shows_the_main_job() {
    let scratch = Scratch::new();
    fs::write(scratch.path("file"), vec![7; 20_000]).unwrap();
    let output = scratch.run("keyfade try file --rtt 10ms", b"").ends(0, "").text();
    for expected in [
        "early data accepted reply after",
        "without early data  reply after",
        "all 20000 bytes echoed",
        "the upstream got 0 bytes",
        "key stolen before   decrypts 16384 bytes",
        "key stolen after    decrypts 0 bytes: 6 of the flight's 6 slots are erased",
        "no longer holds its epoch",
    ] {
        assert!(output.contains(expected), "no {expected:?} in:\n{output}");
    }
}

#[test]
fn inspect_describes_a_running_server_and_its_public_key() {
    let scratch = Scratch::new();
    let _server = scratch.serve(&echo(), "--alpn http/1.1 --server-name service.test --epoch 1m");
    let public = json(scratch.run("keyfade inspect state/server.pub --json", b""));
    let state = json(scratch.run("keyfade inspect state --json", b""));
    assert_eq!(
        (&public["alpn"], &public["server_name"]),
        (&"http/1.1".into(), &"service.test".into())
    );
    assert_eq!((&public["k"], &public["epoch_ms"]), (&6.into(), &60_000.into()));
    assert_eq!(public["pins"].as_array().unwrap().len(), 2);
    assert_eq!((&state["digest"], &state["next_epoch"]), (&public["digest"], &1.into()));
    assert!(scratch.run("keyfade inspect state", b"").text().contains("epochs from 1 on"));
}

#[test]
fn plan_sizes_a_key() {
    let line =
        "keyfade plan connections --rate 100 --lifetime 30d --failure-rate 0.001 -k 10 --json";
    let ran = Scratch::new().run(line, b"");
    assert_eq!(ran.stderr, "", "the server that is measured must not log");
    let plan = json(ran);
    let sizes =
        ["n", "k", "m", "depth", "ciphertext_bytes"].map(|name| plan[name].as_u64().unwrap());
    assert_eq!(sizes, [3000, 10, 43_142, 10, 1877 + 1101]);
    assert_eq!(plan["memory_bytes"], 3 * 43_142 * 192);
    assert!(plan["cpu_share"].as_f64().unwrap() > 0.0);
}

#[test]
fn bench_prints_the_floor_and_the_chosen_rows() {
    let output = Scratch::new().run("keyfade bench tb-bfe/keygen --json", b"").ends(0, "").text();
    let rows: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        rows.iter().map(|row| &row["name"]).collect::<Vec<_>>(),
        ["floor/pairing", "tb-bfe/keygen"]
    );
    assert!(rows.iter().all(|row| row["cpu_us"].is_f64()));
    assert_eq!(rows[1]["bytes"], 110);
}

#[test]
fn bench_and_plan_name_the_back_end_and_a_variable_forces_the_scalar_one() {
    let scratch = Scratch::new();
    for command in [
        "bench floor/pairing",
        "plan group --users 100",
        "plan files --rate 1/h --window 1d --max-tags 0",
        "plan connections",
    ] {
        let line = format!("env KEYFADE_SCALAR_CURVE=1 keyfade {command} --json");
        let output = scratch.run(&line, b"").text();
        let first: Value = serde_json::from_str(output.lines().next().unwrap()).unwrap();
        assert_eq!(first["backend"], "scalar", "{command}");
    }
    let table = scratch.run("keyfade bench floor/pairing", b"").text();
    assert!(table.starts_with(&format!("Curve arithmetic: {}\n", keyfade_lab::backend_name())));
}

#[test]
fn secrets_are_written_for_their_owner_alone() {
    let scratch = Scratch::new();
    let _server = scratch.serve(&echo(), "");
    scratch
        .run("keyfade ticket --server-key state/server.pub -o ticket", b"")
        .ends(0, "use them once");
    for directory in ["state", "ticket"].map(|name| scratch.path(name)) {
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert!(
            fs::read_dir(&directory).unwrap().all(|entry| mode(entry.unwrap().path()) == 0o600)
        );
        assert_eq!(mode(directory), 0o700);
    }
}

#[test]
fn a_key_file_works_as_people_save_it_or_says_why_not() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    let line = fs::read_to_string(scratch.path("state/server.pub")).unwrap();
    let connect = |contents: &[u8]| {
        fs::write(scratch.path("saved.pub"), contents).unwrap();
        scratch.run(&format!("keyfade connect {} --server-key saved.pub", server.address), b"ping")
    };
    connect(format!("\u{feff}# our server\r\n\r\n{}\r\n", line.trim()).as_bytes())
        .ends(0, "accepted");
    let utf16: Vec<u8> =
        format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    connect(&utf16).ends(5, "UTF-16");
    connect(&line.as_bytes()[..200]).ends(5, "checksum");
    connect(&fs::read(scratch.path("state/cert.pem")).unwrap()).ends(5, "holds no server key");
    connect(&vec![b'a'; 2 << 20]).ends(5, "longer than the limit");
}

#[test]
fn mistakes_are_named() {
    let scratch = Scratch::new();
    let service = echo();
    let server = scratch.serve(&service, "");
    fs::write(scratch.path("empty"), "").unwrap();
    let serve = format!("keyfade serve --to {service} --listen");
    for (line, code, message) in [
        (format!("{serve} 127.0.0.1:0 --state state"), 1, "another server is using \"state\""),
        (format!("{serve} {}", server.address), 1, "cannot listen on"),
        (format!("{serve} 8443"), 2, "write HOST:PORT"),
        (format!("{serve} 127.0.0.1:0 --rate 0"), 2, "the rate must be above 0"),
        (format!("{serve} 127.0.0.1:0 --epoch 30"), 2, "with its unit"),
        (format!("{serve} 127.0.0.1:0 -k 200"), 2, "from 1 to 32"),
        (format!("{serve} 127.0.0.1:0 --state empty"), 1, "cannot create \"empty\""),
        ("keyfade connect https://localhost:1/".into(), 2, "write HOST:PORT"),
        (format!("keyfade connect {} --ca empty", server.address), 5, "holds no certificate"),
        (
            format!("keyfade connect {} --server-key absent", server.address),
            1,
            "cannot read \"absent\"",
        ),
        ("keyfade plan connections --rate 1e15".into(), 2, "over 2^32 - 1 slots"),
        ("keyfade inspect .".into(), 1, "holds no keyfade key"),
        ("keyfade try empty".into(), 2, "the file is empty"),
        ("keyfade bench nothing".into(), 2, "selects no benchmark"),
    ] {
        assert!(scratch.run(&line, b"").ends(code, message).stdout.is_empty());
    }
    assert!(!scratch.path("keyfade-state").exists());

    drop(server);
    fs::write(scratch.path("state/anchor"), "").unwrap();
    scratch
        .run(&format!("{serve} 127.0.0.1:0 --state state"), b"")
        .ends(5, "does not open with its anchor");
}

#[test]
fn completions_and_the_manual_come_from_the_arguments() {
    for line in ["keyfade completions bash", "keyfade man"] {
        assert!(Scratch::new().run(line, b"").ends(0, "").text().contains("ticket"));
    }
    let scratch = Scratch::new();
    scratch.run("keyfade man -o pages", b"").ends(0, "");
    assert!(fs::read_to_string(scratch.path("pages/keyfade-serve.1")).unwrap().contains("drain"));
}

#[test]
fn a_report_is_one_page_with_a_plot_for_each_figure_of_its_data() {
    let scratch = Scratch::new();
    scratch.run("keyfade bench nothing --report out", b"").ends(2, "selects no study");
    scratch.run("keyfade bench round --report /dev/null/out", b"").ends(1, "cannot write to");
    scratch.run("keyfade bench round --report out", b"").ends(0, "index.html");
    let read = |name| fs::read_to_string(scratch.path(name)).unwrap();
    let data: Value = serde_json::from_str(&read("out/data.json")).unwrap();
    let (page, figures) = (read("out/index.html"), data["studies"][0]["figures"].as_array());
    assert_eq!(page.matches("<figure").count(), figures.unwrap().len());
    assert!(page.contains("plain QUIC") && !page.contains("src=") && !page.contains("<link"));
}
