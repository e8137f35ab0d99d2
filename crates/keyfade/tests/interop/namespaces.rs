//! The kernel's TCP and the system's resolver, between two network namespaces.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use keyfade_lab::link::service::Service;
use keyfade_lab::link::{CLIENT, Conditions, Fault, Host, Link, Way, harm_one};
use keyfade_net::EarlyData;

use super::*;

const SLOW: Conditions =
    Conditions { round_trip: Duration::from_millis(40), bits_per_second: None };
const LOST: &[Duration] = &[];
/// The last copy comes after the connection has ended.
const REPEATED: &[Duration] =
    &[Duration::ZERO, Duration::from_millis(1), Duration::from_millis(300)];

/// Runs `work` so that the processes that it starts are on `host`.
fn on<T: Send + 'static>(host: &Host, work: impl FnOnce() -> T + Send + 'static) -> T {
    host.run(async { Ok(tokio::task::spawn_blocking(work).await?) }).unwrap()
}

/// How many bytes of data an IPv4 packet carries, if it is a SYN.
fn syn_data(packet: &[u8]) -> Option<usize> {
    (packet[9] == 6 && packet[33] & 0x12 == 0x02)
        .then(|| packet.len() - 20 - 4 * usize::from(packet[32] >> 4))
}

/// Takes the data out of a SYN, as some middleboxes do.
fn strip_syn_data() -> Fault {
    let checksum = |bytes: &[u8]| {
        let sum: u32 =
            bytes.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1])).sum();
        (!(((sum - 1) % 0xffff + 1) as u16)).to_be_bytes()
    };
    Box::new(move |_, mut packet| {
        if let Some(data) = syn_data(&packet) {
            let len = packet.len() - data;
            packet.truncate(len);
            packet[2..4].copy_from_slice(&(len as u16).to_be_bytes());
            [10, 11, 36, 37].into_iter().for_each(|at| packet[at] = 0);
            let covered = [&packet[12..20], &[0, 6, 0, len as u8 - 20], &packet[20..]].concat();
            let (ip, tcp) = (checksum(&packet[..20]), checksum(&covered));
            packet[10..12].copy_from_slice(&ip);
            packet[36..38].copy_from_slice(&tcp);
        }
        vec![(Duration::ZERO, packet)]
    })
}

#[test]
fn fast_open_delivers_once_whatever_becomes_of_the_syn() {
    let link = Link::new().unwrap();
    let service = Service::start(&link, |server| server.hashes(3)).unwrap();
    let mut faults = vec![strip_syn_data()];
    faults.push(Box::new(|_, packet| match syn_data(&packet) {
        Some(1..) => vec![],
        _ => vec![(Duration::ZERO, packet)],
    }));
    for harmed in (0..3).flat_map(|at| [(Way::ToServer, at), (Way::ToClient, at)]) {
        faults.extend([harm_one(harmed, LOST), harm_one(harmed, REPEATED)]);
    }
    let count = faults.len();
    for fault in faults {
        let (path, service) = (link.new_path(SLOW), service.clone());
        let case = async move {
            let client = service.client(&path).compact(true).fast_open(true).build()?;
            client.refresh().await?;
            path.quiet(5 * SLOW.round_trip).await;
            path.take_traffic();
            path.set_fault(fault);
            let reply = service.request(&client, 100).await?;
            path.quiet(10 * SLOW.round_trip).await;
            Ok((reply.early_data, path.take_traffic()[0].len > 800))
        };
        assert_eq!(link.client.run(case).unwrap(), (EarlyData::Accepted, true));
    }
    assert_eq!(service.deliveries(), vec![1; count]);
}

#[test]
fn the_address_of_a_syn_with_data_reaches_the_service_only_once_it_is_proved() {
    let (link, scratch) = (Link::new().unwrap(), Arc::new(Scratch::new()));
    let (path, (sender, sockets), shared) =
        (link.new_path(SLOW), std::sync::mpsc::channel(), scratch.clone());
    let server = on(&link.server, move || {
        let service = upstream(move |socket| sender.send(socket).unwrap());
        let serve = format!(
            "keyfade serve --to {service} --state state --rate 2 -k 3 --fast-open --proxy-protocol"
        );
        shared.listen_at(&format!("{serve} --clearance-window 1s"), "0.0.0.0:443")
    });
    let connect = format!(
        "keyfade connect {}:443 --server-key state/server.pub --compact --fast-open",
        path.address
    );
    let request = || {
        let (scratch, connect) = (scratch.clone(), connect.clone());
        on(&link.client, move || scratch.run(&connect, b"pay"))
    };
    for _ in 0..2 {
        std::thread::scope(|scope| {
            let ran = scope.spawn(request);
            let received =
                std::io::read_to_string(sockets.recv_timeout(DEADLINE).unwrap()).unwrap();
            assert!(
                received.starts_with(&format!("PROXY TCP4 {CLIENT} "))
                    && received.ends_with("\r\npay")
            );
            ran.join().unwrap().ends(0, "accepted");
        });
        server.logs("accepted");
    }
    path.set_fault(Box::new(|_, packet| {
        Vec::from_iter(syn_data(&packet).map(|_| (Duration::ZERO, packet)))
    }));
    request().ends(6, "may or may not");
    server.logs("accepted");
    server.logs("took too long");
    assert!(sockets.try_recv().is_err());
}

/// Runs a command with a file of its own in place of /etc/hosts.
fn with_hosts(scratch: &Scratch, hosts: &str) -> &'static str {
    fs::write(scratch.path("hosts"), hosts).unwrap();
    fs::write(scratch.path("with-hosts"), "mount --bind hosts /etc/hosts && exec \"$@\"").unwrap();
    "unshare --mount sh with-hosts"
}

#[test]
fn a_silent_address_blocks_neither_a_client_nor_the_way_to_the_service() {
    let (link, scratch) = (Link::new().unwrap(), Arc::new(Scratch::new()));
    let [silent, working] = [(); 2].map(|()| link.new_path(SLOW));
    let wrapper = with_hosts(
        &scratch,
        &format!("{} far.test\n{} far.test\n", silent.address, working.address),
    );
    let shared = scratch.clone();
    let _server = on(&link.server, move || {
        let service = std::net::TcpListener::bind("0.0.0.0:80").unwrap();
        std::thread::spawn(move || service.accept().unwrap().0.write_all(b"reply"));
        shared.listen_at(
            &format!(
                "keyfade serve --to {} --state state --rate 2 -k 3 --quic --fast-open",
                echo()
            ),
            "0.0.0.0:443",
        )
    });
    let run = |line: String| {
        let scratch = scratch.clone();
        on(&link.client, move || scratch.run(&line, b"request").ends(0, "accepted").text())
    };
    let connect = format!("{wrapper} keyfade connect far.test:443 --server-key state/server.pub");
    // The kernel gets a cookie for the first address, so that a flight will leave in a SYN to it.
    run(format!("{connect} --fast-open"));
    let closing = silent.clone();
    link.client
        .run(async move {
            closing.quiet(10 * SLOW.round_trip).await;
            Ok(())
        })
        .unwrap();
    silent.set_fault(Box::new(|_, _| vec![]));
    for (number, options) in
        ["", "--quic", "--quic=auto", "--fast-open --compact"].iter().enumerate()
    {
        for is_remembered in [false, true] {
            silent.take_traffic();
            assert_eq!(run(format!("{connect} --cache cache-{number} {options}")), "request");
            assert_eq!(
                silent.take_traffic().iter().any(|it| it.way == Way::ToServer),
                !is_remembered,
                "{options}"
            );
        }
    }

    let shared = scratch.clone();
    let near = on(&link.client, move || {
        shared.listen(&format!("{wrapper} keyfade serve --to far.test:80 --state near --rate 2"))
    });
    let (scratch, line) =
        (scratch.clone(), format!("keyfade connect {} --server-key near/server.pub", near.address));
    assert_eq!(on(&link.client, move || scratch.run(&line, b"").ends(0, "").text()), "reply");
    assert!(!silent.take_traffic().is_empty());
}

#[test]
fn a_server_listens_on_every_address_of_its_name() {
    let (link, scratch) = (Link::new().unwrap(), Scratch::new());
    on(&link.server, move || {
        let wrapper =
            with_hosts(&scratch, "127.0.0.1 here.test\n127.0.0.2 here.test\n10.0.0.9 here.test\n");
        let serve =
            format!("{wrapper} keyfade serve --to {} --state state --rate 2 --quic", echo());
        let server = scratch.spawn(&format!("{serve} --listen here.test:0"));
        server.logs("passing over 10.0.0.9");
        let announced = server.logs("listening on");
        let port = announced.rsplit(':').next().unwrap();
        for (host, options) in
            [("127.0.0.1", ""), ("127.0.0.2", ""), ("127.0.0.1", "--quic"), ("127.0.0.2", "--quic")]
        {
            let connect =
                format!("keyfade connect {host}:{port} --server-key state/server.pub {options}");
            assert_eq!(scratch.run(&connect, b"request").ends(0, "accepted").text(), "request");
        }
    });
}
