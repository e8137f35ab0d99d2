//! What other people's tools make of a running server.

use super::*;

/// tshark opens Initial packets by itself, as any eavesdropper can.
#[test]
fn a_capture_shows_standard_quic_0_rtt() {
    let (scratch, traffic) = (Scratch::new(), Traffic::new());
    let server = scratch.serve(&traffic.upstream, "--quic");
    let port = server.address.rsplit(':').next().unwrap();
    let fields = "udp.dstport quic.version quic.long.packet_type tls.handshake.type tls.handshake.extension.type _ws.malformed";
    let mut tshark = scratch
        .command(&format!("tshark -l -i lo -a duration:60 -d udp.port=={port},quic -T fields"));
    tshark
        .args(["-f", &format!("udp port {port}")])
        .args(fields.split(' ').flat_map(|field| ["-e", field]));
    let mut tshark = tshark.spawn().unwrap();
    let (datagrams, log) =
        (lines(tshark.stdout.take().unwrap()), lines(tshark.stderr.take().unwrap()));
    assert!(log.iter().any(|line| line.contains("Capture started")), "tshark may not capture");

    scratch
        .run(&format!("{} --quic", server.connect()), b"12345678")
        .ends(0, "early data accepted");
    let (mut sent, mut first_flight) = (Vec::new(), true);
    let server_hello = loop {
        let line = datagrams.recv_timeout(DEADLINE).unwrap();
        let fields: Vec<Vec<String>> =
            line.split('\t').map(|field| field.split(',').map(String::from).collect()).collect();
        assert!(
            fields[1].iter().all(|version| version == "0x00000001") && fields[5] == [""],
            "{line}"
        );
        first_flight &= !fields[3].contains(&"2".into());
        match first_flight {
            true => sent.extend((fields[0] == [port]).then_some(fields)),
            false => break fields,
        }
    };
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&tshark),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    tshark.wait().unwrap();

    let has = |column: usize, value: &str| {
        sent.iter().any(|fields| fields[column].contains(&value.into()))
    };
    // A 0-RTT packet and a ClientHello with early_data and pre_shared_key, which the server takes.
    assert!(has(2, "1") && has(3, "1") && has(4, "42") && has(4, "41"), "{sent:?}");
    assert!(server_hello[4].contains(&"41".into()), "{server_hello:?}");
}

#[test]
fn systemd_accepts_the_units() {
    let scratch = Scratch::new();
    for (unit, kind) in [
        ("keyfade-serve", "service"),
        ("keyfade-serve", "socket"),
        ("keyfade-keeper", "service"),
        ("keyfade-authority", "service"),
        ("keyfade-fetch", "service"),
        ("keyfade-fetch", "timer"),
        ("keyfade-expire", "service"),
    ] {
        let path = format!("{}/../../contrib/systemd/{unit}@.{kind}", env!("CARGO_MANIFEST_DIR"));
        let text = fs::read_to_string(path).unwrap().replace("%h/.cargo", "/usr/local");
        let installed = text.replace("/usr/local/bin/keyfade", env!("CARGO_BIN_EXE_keyfade"));
        fs::write(scratch.path(&format!("{unit}@.{kind}")), installed).unwrap();
        let verify = format!("systemd-analyze verify ./{unit}@web.{kind}");
        assert!(!scratch.run(&verify, b"").ends(0, "").stderr.contains(unit));
    }
}

#[test]
fn promtool_accepts_the_metrics() {
    let (scratch, traffic, port) = (Scratch::new(), Traffic::new(), fixed_address());
    let node = redis::Node::start(&scratch, "");
    let _keeper = scratch.keeper(&node.url(), &format!("--rate 1 --metrics {port}"));
    let member = scratch.member(&node.url(), &traffic);
    let alone = fixed_address();
    let _server = scratch.serve(&traffic.upstream, &format!("--metrics {alone}"));
    for address in [&port, &member.metrics, &alone] {
        assert_eq!(metric(address, "derivation_lag_seconds"), 0.0);
        scratch.run("promtool check metrics", get(address, "/metrics").1.as_bytes()).ends(0, "");
    }
}
