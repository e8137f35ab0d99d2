//! Numbered requests from real clients, and a service that notes each number that reaches it.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use keyfade_net::{AnyStream, Client, ClientBuilder, EarlyData, Error, ErrorKind, ServerKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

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
        self.send_over(client, false)
    }

    pub(crate) fn send_over(&self, client: &Client, quic: bool) -> Outcome {
        let number = self.next.fetch_add(1, SeqCst);
        let outcome = self.runtime.block_on(exchange(client, quic, number));
        self.runtime.block_on(client.settle());
        self.outcomes.lock().unwrap().push((number, outcome));
        outcome
    }

    /// Starts this many requests a second for so many seconds, however slowly they are answered.
    #[allow(dead_code, reason = "not every test program floods")]
    pub(crate) fn burst(
        &self,
        client: &Client,
        quic: bool,
        rate: u32,
        seconds: u32,
    ) -> Vec<Outcome> {
        let ended = self.runtime.block_on(async {
            let (mut requests, mut ticks) =
                (JoinSet::new(), tokio::time::interval(Duration::from_secs(1) / rate));
            for _ in 0..rate * seconds {
                let (client, number) = (client.clone(), self.next.fetch_add(1, SeqCst));
                ticks.tick().await;
                requests.spawn(async move { (number, exchange(&client, quic, number).await) });
            }
            requests.join_all().await
        });
        self.outcomes.lock().unwrap().extend(&ended);
        ended.into_iter().map(|(_, outcome)| outcome).collect()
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
        self.repeat(clients.len(), |number| _ = self.send(&clients[number]), events)
    }

    /// The same over TCP and QUIC, with a new client for each request.
    pub(crate) fn during_fresh(
        &self,
        client: impl Fn(bool) -> ClientBuilder + Sync,
        events: impl FnOnce(),
    ) -> Vec<Outcome> {
        let send = |number| {
            _ = self.send_over(&client(number == 1).quic(number == 1).build().unwrap(), number == 1)
        };
        self.repeat(2, send, events)
    }

    fn repeat(
        &self,
        senders: usize,
        send: impl Fn(usize) + Sync,
        events: impl FnOnce(),
    ) -> Vec<Outcome> {
        struct StopOnDrop<'a>(&'a AtomicBool);
        impl Drop for StopOnDrop<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        let (first, stop, send) = (self.count(), &AtomicBool::new(false), &send);
        std::thread::scope(|threads| {
            let _stop = StopOnDrop(stop);
            for number in 0..senders {
                threads.spawn(move || {
                    while !stop.load(SeqCst) {
                        send(number);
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

async fn exchange(client: &Client, quic: bool, number: u64) -> Outcome {
    let request = number.to_be_bytes();
    let stream = match quic {
        true => client.connect_quic(&request).await.map(AnyStream::Quic),
        false => client.connect(&request).await.map(AnyStream::Tcp),
    };
    let mut stream = stream.map_err(|error| error.kind())?;
    let kind = |error: std::io::Error| {
        error.downcast::<Error>().map_or(ErrorKind::DeliveryUnknown, |it| it.kind())
    };
    assert_eq!(stream.read_u64().await.map_err(kind)?, number);
    let _ = stream.shutdown().await;
    Ok(stream.early_data())
}

impl Scratch {
    /// A client with the `server.pub` in `state`.
    pub(crate) fn client(&self, address: &str, state: &str) -> Client {
        self.client_builder(address, state).build().unwrap()
    }

    pub(crate) fn client_builder(&self, address: &str, state: &str) -> ClientBuilder {
        let key = std::fs::read(self.path(state).join("server.pub")).unwrap();
        Client::builder(address).server_key(ServerKey::from_text(&key).unwrap())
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
