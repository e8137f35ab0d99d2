//! Stored and sent objects. The frozen samples must open in every later release.

use std::time::Duration;

use keyfade_core::text;
use keyfade_core::time::{BootTime, DAY, HOUR, Reading, WallTime};
use keyfade_flight::admission::{Flight, Offer, Slot};
use keyfade_flight::known_server::{KnownServer, RefreshError};
use keyfade_flight::refresh::Refresh;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::server_state::ServerState;
use keyfade_flight::{DecodeError, Reason, ServerKey};

const SERVER_PUB: &str = include_str!("frozen/server-1.pub");
const REFRESH: &[u8] = include_bytes!("frozen/refresh-1");
const CLIENT_CACHE: &[u8] = include_bytes!("frozen/client-cache-1");
const SERVER_STATE: &[u8] = include_bytes!("frozen/server-state-1");
const START: WallTime = at(1_800_000_000_000);
const PAUSE: Duration = Duration::from_secs(5);

const fn at(millis: u64) -> WallTime {
    WallTime::from_millis(millis)
}

const TRUST: [u8; 32] = [0; 32];

/// The clocks of a machine that booted in 1970, and whose wall clock has never leapt.
fn steady(wall: WallTime) -> Reading {
    Reading { boot: BootTime::from_millis(wall.as_millis()), wall }
}

fn cached() -> KnownServer {
    let mut known = KnownServer::from_bytes(CLIENT_CACHE, TRUST).unwrap();
    known.resume([1; 16], steady(at(0)));
    known
}

fn key() -> ServerKey {
    SERVER_PUB.parse().unwrap()
}

#[test]
fn version_1_still_opens() {
    let key = key();
    assert_eq!((key.alpn(), key.server_name()), (Some("http/1.1"), Some("example.com")));
    assert_eq!((key.max_early_data(), key.pins()), (16_384, &[[1; 32], [2; 32]][..]));
    assert_eq!(
        (key.schedule().start, key.schedule().timing.epoch),
        (START, Duration::from_secs(30))
    );
    assert_eq!(key.to_string(), SERVER_PUB.trim_end());

    let refresh = Refresh::from_bytes(REFRESH).unwrap();
    assert_eq!(
        refresh,
        Refresh {
            time: START + Duration::from_secs(100),
            pause: PAUSE,
            ask_again: false,
            key: key.clone()
        }
    );
    assert_eq!(refresh.to_bytes(), REFRESH);

    let mut expected =
        KnownServer::refreshed(refresh, TRUST, at(1_900_000_000_000), steady(at(1_000_000)));
    expected.resume([1; 16], steady(at(0)));
    assert_eq!(cached(), expected);

    let state = ServerState::from_bytes(SERVER_STATE).unwrap();
    assert_eq!((state.key.public_key(), state.key.next_epoch()), (key.kem(), 1));
    assert_eq!((state.schedule, state.lineage.retired.len()), (key.schedule(), 1));
    assert_eq!(state.catalog().step_of(1), 8);
    let migrated = ServerState::from_bytes(&state.to_bytes()).unwrap();
    assert_eq!((migrated.catalog(), migrated.saved_at), (state.catalog(), state.saved_at));
    assert!(migrated.key.to_bytes().as_ref() == state.key.to_bytes().as_ref());
}

#[test]
fn version_2_and_ml_kem_still_open() {
    let (stored, cache) =
        (include_bytes!("frozen/server-state-2"), include_bytes!("frozen/client-cache-2"));
    let mut state = ServerState::from_bytes(stored).unwrap();
    assert_eq!((&state.to_bytes()[..], state.ml_kem.count()), (&stored[..], 1));
    let key: ServerKey = include_str!("frozen/server-ml-kem-1.pub").parse().unwrap();
    assert!(key.ml_kem() == state.ml_kem.current() && key.is_post_quantum() && key.reads_proofs());
    let known = KnownServer::from_bytes(cache, [9; 32]).unwrap();
    assert_eq!((&known.to_bytes()[..], known.key()), (&cache[..], &key));
    assert_eq!(known.epoch(&[3; 32], steady(START)), Ok(0));

    let offer = Offer::of(include_bytes!("frozen/ml-kem-flight-1").into());
    let flight = Flight::check(&offer, &state.catalog(), &Default::default()).unwrap();
    let (number, entropy) =
        (flight.request().slots[0], || keyfade_core::Entropy::from_seed(&[5; 32]));
    let mut slots = vec![0; key.kem().filter().slots() as usize * 192];
    state.key.take_epoch(1, entropy()).unwrap().write_slots(&mut slots, entropy()).unwrap();
    let bytes = slots[(number as usize - 1) * 192..][..192].to_vec().into();
    let psk = Slot { number, bytes }.open(&flight).accepted().unwrap();
    assert_eq!(psk.as_bytes(), include_bytes!("frozen/ml-kem-flight-1.psk"));
}

#[test]
fn a_refresh_cannot_take_ml_kem_away() {
    let stronger = KnownServer::from_bytes(include_bytes!("frozen/client-cache-2"), TRUST).unwrap();
    assert_eq!(cached().succeed(&stronger), Err(RefreshError::Downgrade));
    assert!(stronger.succeed(&cached()).is_ok());
}

#[test]
fn only_the_wall_clock_carries_a_client_across_a_reboot() {
    let leapt = Reading { wall: at(1_065_000), ..steady(at(1_005_000)) };
    let mut known = cached();
    assert!(!known.resume([1; 16], leapt) && known.is_check_due(leapt));
    assert_eq!(known.epoch(&TRUST, leapt), Ok(3));
    assert!(known.resume([2; 16], leapt) && !known.is_check_due(leapt));
    assert_eq!(known.epoch(&TRUST, leapt), Ok(5));
}

#[test]
fn no_changed_bit_or_cut_gives_another_key() {
    let (line, key) = (SERVER_PUB.trim_end().as_bytes(), key());
    for position in 0..line.len() {
        assert!(ServerKey::from_text(&line[..position]).is_err());
        for bit in 0..8 {
            let mut changed = line.to_vec();
            changed[position] ^= 1 << bit;
            // A change of letter case is no change.
            assert!(ServerKey::from_text(&changed).ok().is_none_or(|read| read == key));
        }
    }
}

#[test]
fn absurd_fields_are_refused_despite_a_good_checksum() {
    let label = "keyfade-server-";
    let edits: [(usize, &[u8], &str); 7] = [
        (16, &[200], "Bloom filter size"),
        (119, &[0xff; 8], "schedule"),
        (127, &[0; 4], "schedule"),
        (143, &[0; 4], "schedule"),
        (147, &[0xff; 4], "early data limit"),
        (155, b"\x1b", "ALPN protocol"),
        (167, b"\n", "server name"),
    ];
    for (offset, value, field) in edits {
        let mut bytes = text::decode(label, SERVER_PUB.as_bytes()).unwrap();
        bytes[offset..][..value.len()].copy_from_slice(value);
        let read = text::encode(label, &bytes).parse::<ServerKey>();
        assert_eq!(read, Err(DecodeError::Invalid(field)));
    }
}

#[test]
fn a_cut_or_changed_cache_is_refused_or_harmless() {
    for position in 0..CLIENT_CACHE.len() {
        assert!(KnownServer::from_bytes(&CLIENT_CACHE[..position], TRUST).is_err());
        let mut changed = CLIENT_CACHE.to_vec();
        changed[position] ^= 0xff;
        if let Ok(known) = KnownServer::from_bytes(&changed, TRUST) {
            let epochs = known.key().kem().epochs().end;
            assert!(known.epoch(&TRUST, steady(START)).ok().is_none_or(|epoch| epoch < epochs));
        }
    }
}

#[test]
fn a_client_follows_the_server_s_clock_and_pause() {
    let (mut known, now) = (cached(), steady(at(1_005_000)));
    assert_eq!(known.epoch(&TRUST, steady(at(1_004_999))), Err(Reason::Paused));
    assert_eq!((known.epoch(&TRUST, now), known.needs_refresh(&TRUST, now)), (Ok(3), false));

    known.mark_stale();
    assert_eq!(
        (known.epoch(&TRUST, now), known.needs_refresh(&TRUST, now)),
        (Err(Reason::StaleKey), true)
    );
}

#[test]
fn a_client_refreshes_before_the_key_runs_out() {
    let end = key().schedule().start_of(key().kem().epochs().end);
    let plan = |wall| {
        let known = KnownServer::provisioned(key(), TRUST, steady(wall));
        (known.epoch(&TRUST, steady(wall)).is_ok(), known.needs_refresh(&TRUST, steady(wall)))
    };
    let plans = [end - 31 * DAY, end - 29 * DAY, end + HOUR].map(plan);
    assert_eq!(plans, [(true, false), (true, true), (false, true)]);
}

#[test]
fn an_open_ended_pause_ends_in_another_refresh() {
    let refresh = Refresh { time: START, pause: PAUSE, ask_again: true, key: key() };
    let known = KnownServer::refreshed(refresh, TRUST, START + DAY, steady(START));
    let plan =
        |wall| (known.epoch(&TRUST, steady(wall)), known.needs_refresh(&TRUST, steady(wall)));
    assert_eq!(plan(START + PAUSE - Duration::from_millis(1)), (Err(Reason::Paused), false));
    assert_eq!(plan(START + PAUSE), (Err(Reason::StaleKey), true));
}

#[test]
fn a_server_cannot_outlive_its_certificate_by_lying_about_the_time() {
    let refresh = Refresh { time: at(0), pause: Duration::ZERO, ask_again: false, key: key() };
    let known = KnownServer::refreshed(refresh, TRUST, START + DAY, steady(START));
    let epoch = |wall| known.epoch(&TRUST, steady(wall));
    assert_eq!([START + 23 * HOUR, START + DAY].map(epoch), [Ok(0), Err(Reason::StaleKey)]);
}

#[test]
fn unknown_extensions_are_ignored() {
    let label = "keyfade-server-";
    let mut bytes = text::decode(label, SERVER_PUB.as_bytes()).unwrap();
    bytes.splice(bytes.len() - 1.., [3, 7, 7, 7]);
    assert_eq!(text::encode(label, &bytes).parse::<ServerKey>().unwrap().kem(), key().kem());
}

#[test]
fn quic_parameters_are_found_among_other_extensions() {
    let label = "keyfade-server-";
    let with = |extensions: &[u8]| {
        let mut bytes = text::decode(label, SERVER_PUB.as_bytes()).unwrap();
        bytes.splice(bytes.len() - 1.., [&[extensions.len() as u8], extensions].concat());
        let line = text::encode(label, &bytes);
        let key: ServerKey = line.parse().unwrap();
        assert_eq!(key.to_string(), line);
        key.quic_parameters().map(Vec::from)
    };
    let (quic, other) = (&b"\x01\0\0\0\x02ab"[..], &b"\x09\0\0\0\x01x"[..]);
    assert_eq!(with(quic), Some(b"ab".into()));
    assert_eq!(with(&[other, quic, b"\xff"].concat()), Some(b"ab".into()));
    assert_eq!((with(b""), with(other), with(&quic[..6])), (None, None, None));
}
