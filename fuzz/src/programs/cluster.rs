//! A cluster's server, on a loopback Redis that says what the input tells it to.
//!
//! An input is five replies. None can be a redirect, so the server connects nowhere else.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use keyfade_core::encoding::Reader;
use keyfade_core::time::{BootTime, Reading};
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Flight, Offer};
use keyfade_flight::endpoint::Endpoint;
use keyfade_server::Gate;
use keyfade_server::cluster::read_directory;
use keyfade_server::redis::Address;
use keyfade_vault::{Clock, files};
use redis::Value;

use crate::Cases;
use crate::support::*;

const NIL: u8 = 0;
const INTEGER: u8 = 1;
const TEXT: u8 = 2;
const ERROR: u8 = 3;
const ARRAY: u8 = 4;

const FIT_NODE: &str = "run_id:1\r\nrole:master\r\nconnected_slaves:0\r\naof_enabled:0\r\n\
                        maxmemory_policy:noeviction\r\ncluster_enabled:0\r\n";

/// In Redis's protocol.
#[derive(Default)]
struct Replies {
    info: Vec<u8>,
    config: Vec<u8>,
    survey: Vec<u8>,
    claim: Vec<u8>,
    catalog: Vec<u8>,
}

pub(super) fn add(cases: &mut Cases) {
    let replies = Arc::new(Mutex::new(Replies::default()));
    let address = listen(replies.clone());
    let sealed = frozen("keyfade", "cluster-server-1/catalog");
    let new_directory = || {
        thawed("keyfade", "cluster-server-1/store-key", "member/store-key");
        scratch_file("member/catalog", &frozen("keyfade", "cluster-server-1/catalog"));
        scratch("member")
    };
    let (_, catalog) = read_directory(&new_directory()).unwrap();
    let (flight, _) = catalog.key.encapsulate(0, entropy()).unwrap();
    let flight = Flight::check(&Offer::of(flight), &catalog, &Policy::default()).unwrap();
    let wall = catalog.schedule.start + catalog.schedule.timing.lag;

    let (now, age) = (integer(wall.as_millis()), integer(60_000));
    let slots = array(&vec![integer(catalog.key.filter().slots().into()); 2]);
    let (digest, key, one) = (text(&[1; 32]), text(catalog.key.id()), integer(1));
    let seed = [
        text(FIT_NODE.as_bytes()),
        array(&[text(b"save"), text(b"")]),
        array(&[&now, &age, &slots, &slots, &one, &digest, &key, &one].map(Vec::clone)),
        array(&[now, age, text(&[2; 16]), integer(0), integer(0), text(&[3; 208])]),
        text(&sealed),
    ];

    cases.add("redis", [seed.concat()], move |bytes| {
        let mut reader = Reader::new(bytes);
        let mut next = || reply(&mut reader, 3);
        *replies.lock().unwrap() = Replies {
            info: next()?,
            config: next()?,
            survey: next()?,
            claim: next()?,
            catalog: next()?,
        };
        let (directory, clock) =
            (new_directory(), Clock::new(move || Reading { boot: BootTime::ZERO, wall }));
        let lock = files::open_private(&directory.join("server.lock")).unwrap();
        let gate = Gate::in_cluster(
            directory.clone(),
            lock.into(),
            vec![(directory, Endpoint::default())],
            address.clone(),
            clock,
        )
        .ok()?;
        assert!(*gate.keys().catalog() == catalog, "Redis changed the key");
        gate.refresh(Endpoint::default()).to_bytes();

        let slot = flight.claim(gate.store().claim(&flight)).accepted();
        assert!(slot.is_none(), "Redis made up a slot");
        gate.store().trouble().is_none().then_some(())
    });
}

fn integer(number: u64) -> Vec<u8> {
    [&[INTEGER][..], &number.to_be_bytes()].concat()
}

fn text(bytes: &[u8]) -> Vec<u8> {
    let mut encoded = vec![TEXT];
    keyfade_core::encoding::put_sized(&mut encoded, bytes);
    encoded
}

fn array(items: &[Vec<u8>]) -> Vec<u8> {
    [vec![ARRAY, items.len() as u8], items.concat()].concat()
}

/// Turns one value of the input into Redis's protocol.
fn reply(input: &mut Reader<'_>, depth: u8) -> Option<Vec<u8>> {
    Some(match input.u8().ok()? % (ARRAY + 1) {
        NIL => b"$-1\r\n".into(),
        INTEGER => format!(":{}\r\n", input.u64().ok()? as i64).into(),
        TEXT => {
            let bytes = input.sized().ok()?;
            [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
        }
        ERROR => format!("-ERR {}\r\n", input.sized().ok()?.escape_ascii()).into(),
        _ => {
            let (count, depth) = (input.u8().ok()?, depth.checked_sub(1)?);
            let items = (0..count).map(|_| reply(input, depth)).collect::<Option<Vec<_>>>()?;
            [format!("*{count}\r\n").into(), items.concat()].concat()
        }
    })
}

fn listen(replies: Arc<Mutex<Replies>>) -> Address {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let replies = replies.clone();
            thread::spawn(move || answer(&socket, &replies));
        }
    });
    Address::parse(&url).unwrap()
}

fn answer(mut socket: &TcpStream, replies: &Mutex<Replies>) -> Option<()> {
    const SURVEY_WORDS: usize = 7;
    socket.set_nodelay(true).ok()?;
    let mut parser = redis::Parser::new();
    loop {
        let words = parser.parse_value(socket).ok()?.into_sequence().ok()?;
        let Value::BulkString(name) = words.first()? else { return None };
        let replies = replies.lock().unwrap();
        let reply: &[u8] = match &name[..] {
            b"INFO" => &replies.info,
            b"CONFIG" => &replies.config,
            b"HGET" => &replies.catalog,
            b"EVALSHA" if words.len() == SURVEY_WORDS => &replies.survey,
            b"EVALSHA" => &replies.claim,
            _ => b"+OK\r\n",
        };
        socket.write_all(reply).ok()?;
    }
}
