//! `kill -9` at any moment.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_server_killed_while_it_starts_always_starts_again() {
    let (service, timing) = (echo(), Scratch::new());
    let start = Instant::now();
    drop(timing.serve(&service, ""));
    let start_up = start.elapsed();

    // Past the first twelve moments, it kills at once until enough kills have landed in start-up.
    let (mut attempt, mut during_start_up) = (0, 0);
    while attempt < 12 || during_start_up < 3 {
        assert!(attempt < 100, "only {during_start_up} kills landed during start-up");
        let scratch = Scratch::new();
        let line =
            format!("keyfade serve --listen 127.0.0.1:0 --to {service} --state state --rate 2 -v");
        let mut child = scratch.command(&line).spawn().unwrap();
        while !scratch.path("state").exists() {
            assert!(child.try_wait().unwrap().is_none(), "the server stopped by itself");
            std::thread::yield_now();
        }
        // Only picks the moment of the kill: every moment must pass.
        std::thread::sleep(if attempt < 12 { start_up * attempt / 10 } else { Duration::ZERO });
        child.kill().unwrap();
        let log = child.wait_with_output().unwrap().stderr;
        during_start_up += u32::from(!String::from_utf8_lossy(&log).contains("listening on"));
        attempt += 1;

        let server = scratch.serve(&service, "");
        let ran =
            scratch.run(&format!("{} --no-early-data", server.connect()), b"ping").ends(0, "");
        assert_eq!(ran.stdout, b"ping");
    }
}

#[test]
fn a_server_killed_under_load_delivers_nothing_twice_and_loses_nothing_silently() {
    let delivered = Arc::new(Mutex::new(Vec::new()));
    // The service keeps these requests' sockets open and never answers, so every kill interrupts one.
    const UNANSWERED: u32 = 99;
    let (inbox, held) = (delivered.clone(), Arc::new(Mutex::new(Vec::new())));
    let service = upstream(move |mut socket| {
        let mut number = [0; 4];
        if socket.read_exact(&mut number).is_ok() {
            let number = u32::from_be_bytes(number);
            inbox.lock().unwrap().push(number);
            match number % 100 {
                UNANSWERED => held.lock().unwrap().push(socket),
                _ => drop(socket.write_all(b"done")),
            }
        }
    });

    let (scratch, mut confirmed) = (Scratch::new(), Vec::new());
    for round in 0..8u32 {
        // A new setting every other round makes a new key, which takes early data at once.
        let server = scratch.serve(&service, &format!("--failure-rate 0.0{}", 1 + round / 2));
        let connect = server.connect();
        let call = |number: u32| (number, scratch.run(&connect, &number.to_be_bytes()));
        let (number, ran) = call(round * 100);
        assert_eq!(ran.ends(0, "").stdout, b"done", "a kill must cost later clients no error");
        confirmed.push(number);

        std::thread::scope(|scope| {
            let pending = round * 100 + UNANSWERED;
            let interrupted = scope.spawn(move || call(pending));
            eventually("the pending request", || delivered.lock().unwrap().contains(&pending));
            let calls: Vec<_> =
                (1..6).map(|i| scope.spawn(move || call(round * 100 + i))).collect();
            std::thread::sleep(Duration::from_millis(8) * round);
            drop(server);
            interrupted.join().unwrap().1.ends(6, "may or may not");
            for (number, ran) in calls.into_iter().map(|call| call.join().unwrap()) {
                match ran.code {
                    0 => confirmed.push(number),
                    1 => assert!(!delivered.lock().unwrap().contains(&number), "{ran:?}"),
                    _ => drop(ran.ends(6, "may or may not")),
                }
            }
        });
    }
    let delivered = delivered.lock().unwrap();
    let distinct: HashSet<_> = delivered.iter().collect();
    assert_eq!(distinct.len(), delivered.len());
    assert!(confirmed.iter().all(|number| distinct.contains(number)));
}
