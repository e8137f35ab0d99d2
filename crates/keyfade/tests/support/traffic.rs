//! Numbered requests from real clients, and a service that notes each number that reaches it.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use keyfade_net::{Client, EarlyData, ErrorKind, ServerKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

use super::{DEADLINE, Scratch};

pub(crate) type Outcome = Result<EarlyData, ErrorKind>;

pub(crate) struct Traffic {
    pub(crate) upstream: String,
    arrivals: Arc<Mutex<HashMap<u64, u32>>>,
    outcomes: Mutex<Vec<(u64, Outcome)>>,
    next: AtomicU64,
    runtime: Runtime,
}

impl Traffic {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = listener.local_addr().unwrap().to_string();
        let arrivals = Arc::new(Mutex::new(HashMap::new()));
        let noted = arrivals.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let noted = noted.clone();
                std::thread::spawn(move || {
                    let mut number = [0; 8];
                    while socket.read_exact(&mut number).is_ok() {
                        *noted.lock().unwrap().entry(u64::from_be_bytes(number)).or_insert(0) += 1;
                        let _ = socket.write_all(&number);
                    }
                });
            }
        });
        let runtime = Runtime::new().unwrap();
        Self { upstream, arrivals, outcomes: Mutex::default(), next: 0.into(), runtime }
    }

    pub(crate) fn send(&self, client: &Client) -> Outcome {
        let number = self.next.fetch_add(1, SeqCst);
        let outcome = self.runtime.block_on(async {
            let mut stream = client.connect(&number.to_be_bytes()).await.map_err(|it| it.kind())?;
            let echo = stream.read_u64().await.map_err(|_| ErrorKind::DeliveryUnknown)?;
            assert_eq!(echo, number);
            let _ = stream.shutdown().await;
            Ok(stream.early_data())
        });
        self.runtime.block_on(client.settle());
        self.outcomes.lock().unwrap().push((number, outcome));
        outcome
    }

    /// A relay to `server` whose connections each come from another loopback address, as in a flood that
    /// no source's budget stops.
    pub(crate) fn scatter(&self, server: &str) -> String {
        let listener = self.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, server) = (listener.local_addr().unwrap(), server.parse().unwrap());
        self.runtime.spawn(async move {
            for host in (1..=250).cycle() {
                let (mut client, _) = listener.accept().await.unwrap();
                let socket = tokio::net::TcpSocket::new_v4().unwrap();
                socket.bind(([127, 0, 1, host], 0).into()).unwrap();
                let mut server = socket.connect(server).await.unwrap();
                [&client, &server].iter().for_each(|it| it.set_nodelay(true).unwrap());
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        address.to_string()
    }

    /// Keeps each client sending, at most 25 requests a second, while `events` happen.
    pub(crate) fn during(&self, clients: &[Client], events: impl FnOnce()) -> Vec<Outcome> {
        struct StopOnDrop<'a>(&'a AtomicBool);
        impl Drop for StopOnDrop<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        let (first, stop) = (self.count(), &AtomicBool::new(false));
        std::thread::scope(|threads| {
            let _stop = StopOnDrop(stop);
            for client in clients {
                threads.spawn(move || {
                    while !stop.load(SeqCst) {
                        let _ = self.send(client);
                        std::thread::sleep(Duration::from_millis(40));
                    }
                });
            }
            events();
        });
        self.outcomes.lock().unwrap()[first..].iter().map(|&(_, outcome)| outcome).collect()
    }

    /// Calls `kill` just after a request has begun, and returns whether that made a request fail.
    #[allow(dead_code, reason = "not every test program kills")]
    pub(crate) fn interrupt(&self, kill: impl FnOnce()) -> bool {
        let (first, start) = (self.next.load(SeqCst), Instant::now());
        while self.next.load(SeqCst) == first {
            assert!(start.elapsed() < DEADLINE, "no client is sending");
            std::thread::yield_now();
        }
        let begun = first..self.next.load(SeqCst);
        kill();
        let ended = || {
            let outcomes = self.outcomes.lock().unwrap();
            Vec::from_iter(outcomes.iter().filter(|(number, _)| begun.contains(number)).copied())
        };
        eventually("the requests to end", || ended().len() == begun.clone().count());
        ended().iter().any(|(_, outcome)| outcome.is_err())
    }

    /// Waits for this many more requests to end.
    pub(crate) fn pass(&self, requests: usize) {
        let end = self.count() + requests;
        eventually("more requests", || self.count() >= end);
    }

    /// Waits until this many new requests in a row have been accepted as early data.
    #[track_caller]
    pub(crate) fn recover(&self, streak: usize) {
        let first = self.count();
        eventually("early data", || {
            let outcomes = self.outcomes.lock().unwrap();
            let latest = outcomes[first..].iter().rev();
            latest.take_while(|(_, outcome)| *outcome == Ok(EarlyData::Accepted)).count() >= streak
        });
    }

    pub(crate) fn count(&self) -> usize {
        self.outcomes.lock().unwrap().len()
    }

    pub(crate) fn delivered(&self) -> usize {
        self.arrivals.lock().unwrap().len()
    }

    /// No number came twice, and each client was told the truth about its own.
    #[track_caller]
    pub(crate) fn assert_at_most_once(&self) {
        let arrivals = self.arrivals.lock().unwrap();
        for (number, outcome) in self.outcomes.lock().unwrap().iter() {
            let allowed = match outcome {
                Ok(_) => 1..=1,
                Err(ErrorKind::DeliveryUnknown) => 0..=1,
                Err(_) => 0..=0,
            };
            let times = arrivals.get(number).copied().unwrap_or(0);
            assert!(allowed.contains(&times), "{number} came {times} times after {outcome:?}");
        }
    }
}

impl Scratch {
    /// A client with the `server.pub` in `state`.
    pub(crate) fn client(&self, address: &str, state: &str) -> Client {
        let key = std::fs::read(self.path(state).join("server.pub")).unwrap();
        Client::builder(address).server_key(ServerKey::from_text(&key).unwrap()).build().unwrap()
    }
}

/// Other processes keep their own time, so this polls.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A free port below those that the kernel hands out, so that it stays free across a restart.
pub(crate) fn fixed_port() -> u16 {
    static USED: AtomicU64 = AtomicU64::new(0);
    let next =
        || (u64::from(std::process::id()) * 101 + USED.fetch_add(1, SeqCst)) % 12_000 + 20_000;
    let mut ports = std::iter::repeat_with(|| next() as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub(crate) fn fixed_address() -> String {
    format!("127.0.0.1:{}", fixed_port())
}

/// The status and body of a GET.
pub(crate) fn get(address: &str, path: &str) -> (u16, String) {
    let mut socket = std::net::TcpStream::connect(address).unwrap();
    socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes()).unwrap();
    let response = std::io::read_to_string(socket).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

/// One sample, named without `keyfade_`.
pub(crate) fn metric(address: &str, name: &str) -> f64 {
    let (text, prefix) = (get(address, "/metrics").1, format!("keyfade_{name} "));
    text.lines().find_map(|line| line.strip_prefix(&prefix)).expect(name).parse().unwrap()
}
