//! What a dump of the server's memory holds after a connection.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use keyfade_flight::ServerKey;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::server_state::ServerState;
use keyfade_lab::eavesdropper::{self, expand, extract};
use keyfade_lab::relay::Relay;
use keyfade_puncture::tb_bfe::SLOT_LEN;
use keyfade_vault::KeyDirectory;
use memchr::memmem;
use openssl::bn::{BigNum, BigNumContext};

use super::*;

const REQUEST: &[u8] = b"the card number is 4000 0566 5566 5556";
const FIELD_MODULUS: &str = "1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab";

/// Every writable mapping, and whether it is kept out of core dumps.
fn dump(process: u32) -> Vec<(Vec<u8>, bool)> {
    let memory = File::open(format!("/proc/{process}/mem")).unwrap();
    let (mut regions, mut range) = (Vec::new(), None);
    for line in fs::read_to_string(format!("/proc/{process}/smaps")).unwrap().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        if let Some((start, end)) = words[0].split_once('-') {
            let address = |text| u64::from_str_radix(text, 16).unwrap();
            range = words[1].starts_with("rw").then(|| (address(start), address(end)));
        } else if let ("VmFlags:", Some((start, end))) = (words[0], range) {
            let mut bytes = vec![0; (end - start) as usize];
            // A thread that has just ended takes its mappings with it.
            if memory.read_exact_at(&mut bytes, start).is_ok() {
                regions.push((bytes, words.contains(&"dd")));
            }
        }
    }
    regions
}

/// A slot's four x coordinates, as stored and in the Montgomery form that blst computes with.
fn forms(slot: &[u8]) -> Vec<Vec<u8>> {
    let modulus = BigNum::from_hex_str(FIELD_MODULUS).unwrap();
    let montgomery = |stored: &[u8]| {
        let x = BigNum::from_slice(&[&[stored[0] & 0x1f], &stored[1..]].concat()).unwrap();
        let mut reduced = BigNum::new().unwrap();
        reduced.nnmod(&(&x << 384), &modulus, &mut BigNumContext::new().unwrap()).unwrap();
        reduced.to_vec_padded(48).unwrap().into_iter().rev().collect()
    };
    slot.chunks(48).flat_map(|stored| [stored[1..].to_vec(), montgomery(stored)]).collect()
}

#[test]
fn a_closed_connection_leaves_no_slot_psk_or_data_behind() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "--epoch 1h --failure-rate 0.9 -k 3");
    let key = ServerKey::from_text(&fs::read(scratch.path("state/server.pub")).unwrap()).unwrap();
    let slots_len = key.kem().filter().slots() as usize * SLOT_LEN;
    let mut before = dump(server.child.id()).into_iter();
    let (slots, _) = before.find(|(bytes, hidden)| *hidden && bytes.len() >= slots_len).unwrap();

    let relay = Relay::start(server.address.parse().unwrap(), Duration::ZERO).unwrap();
    let line = format!("keyfade connect {} --server-key state/server.pub", relay.address);
    assert_eq!(scratch.run(&line, REQUEST).ends(0, "accepted").stdout, REQUEST);
    server.logs("closed");
    let after = dump(server.child.id());
    let holds =
        |needle: &[u8]| after.iter().any(|(bytes, _)| memmem::find(bytes, needle).is_some());

    // The controls: the earlier dump opens the flight, and this one shows a slot that is live.
    let flight = relay.first_flights.recv().unwrap();
    let state = ServerState::from_bytes(KeyDirectory::open(scratch.path("state")).unwrap().key());
    let checked = eavesdropper::flight(&flight, &state.unwrap().catalog()).unwrap();
    let named = checked.request().slots;
    let slot = |number: u32| &slots.as_chunks::<SLOT_LEN>().0[number as usize - 1];
    let psk = eavesdropper::psk(&checked, named[0], slot(named[0])).unwrap();
    assert_eq!(eavesdropper::early_data(&flight, psk.as_bytes()).unwrap().unwrap(), REQUEST);
    assert!(holds(slot((1..).find(|number| !named.contains(number)).unwrap())));

    for &number in named {
        assert!(!forms(slot(number)).iter().any(|form| holds(form)), "slot {number}");
    }
    let hello = eavesdropper::records(&flight).next().unwrap().1;
    let early_secret = extract(&[0; 32], psk.as_bytes()).unwrap();
    let traffic = expand(&early_secret, "c e traffic", &openssl::sha::sha256(hello), 32).unwrap();
    let record_key = expand(&traffic, "key", &[], 16).unwrap();
    for (name, secret) in [
        ("PSK", &psk.as_bytes()[..]),
        ("early secret", &early_secret),
        ("traffic secret", &traffic),
        ("record key", &record_key),
        ("data", REQUEST),
    ] {
        // In halves, since an allocator overwrites the start of a freed block.
        assert!(!secret.chunks_exact(16).any(holds), "the {name} is still in memory");
    }
}

#[test]
fn the_server_cannot_dump_core() {
    let scratch = Scratch::new();
    let server = scratch.serve(&echo(), "");
    let limits = fs::read_to_string(format!("/proc/{}/limits", server.child.id())).unwrap();
    let line = limits.lines().find(|line| line.starts_with("Max core file size")).unwrap();
    assert!(["0", "1"].contains(&line.split_whitespace().nth(5).unwrap()), "{line}");
}
