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

    for moment in 0..12 {
        let scratch = Scratch::new();
        let line =
            format!("keyfade serve --listen 127.0.0.1:0 --to {service} --state state --rate 2");
        let mut child = scratch.command(&line).spawn().unwrap();
        // Only picks the moment of the kill: every moment must pass.
        std::thread::sleep(start_up * moment / 10);
        child.kill().unwrap();
        child.wait().unwrap();

        let server = scratch.serve(&service, "");
        let ran =
            scratch.run(&format!("{} --no-early-data", server.connect()), b"ping").ends(0, "");
        assert_eq!(ran.stdout, b"ping");
    }
}

#[test]
fn a_server_killed_under_load_delivers_nothing_twice_and_loses_nothing_silently() {
    let delivered = Arc::new(Mutex::new(Vec::new()));
    let inbox = delivered.clone();
    let service = upstream(move |mut socket| {
        let mut number = [0; 4];
        if socket.read_exact(&mut number).is_ok() {
            inbox.lock().unwrap().push(u32::from_be_bytes(number));
            let _ = socket.write_all(b"done");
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
            let calls: Vec<_> =
                (1..6).map(|i| scope.spawn(move || call(round * 100 + i))).collect();
            std::thread::sleep(Duration::from_millis(8) * round);
            drop(server);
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
