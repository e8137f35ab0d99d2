//! A loopback UDP relay that delays every datagram, like a long link, and weighs first flights.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use keyfade_core::lock;

/// A socket that hears nothing for this long ends its thread.
const IDLE: Duration = Duration::from_secs(5);
/// The form and type bits of a QUIC packet that opens a connection.
const INITIAL: u8 = 0x80;

/// A datagram, when it is due, and from where to where it goes.
type InTransit = (Instant, Arc<UdpSocket>, SocketAddr, Vec<u8>);

/// It relays until its clients fall silent.
pub(crate) struct UdpRelay {
    pub(crate) address: SocketAddr,
    first_flight: Arc<AtomicUsize>,
    answered: Arc<AtomicBool>,
    first_initial: Arc<Mutex<Option<Instant>>>,
}

impl UdpRelay {
    pub(crate) fn start(server: SocketAddr, round_trip: Duration) -> io::Result<Self> {
        let front = bind()?;
        let relay = Self {
            address: front.local_addr()?,
            first_flight: Arc::default(),
            answered: Arc::default(),
            first_initial: Arc::default(),
        };
        let first_initial = relay.first_initial.clone();
        let (first_flight, answered) = (relay.first_flight.clone(), relay.answered.clone());
        let (line, due) = (delay_line(), move || Instant::now() + round_trip / 2);
        thread::spawn(move || -> io::Result<()> {
            let mut backs = HashMap::new();
            loop {
                let (datagram, client) = receive(&front)?;
                let arrives = due();
                if datagram.first().is_some_and(|byte| byte & 0xb0 == INITIAL) {
                    lock(&first_initial).get_or_insert_with(Instant::now);
                }
                if !answered.load(Ordering::SeqCst) {
                    first_flight.fetch_add(datagram.len(), Ordering::SeqCst);
                }
                if let Entry::Vacant(entry) = backs.entry(client) {
                    let back = entry.insert(bind()?).clone();
                    let (line, front, answered) = (line.clone(), front.clone(), answered.clone());
                    thread::spawn(move || {
                        while let Ok((datagram, _)) = receive(&back) {
                            answered.store(true, Ordering::SeqCst);
                            let _ = line.send((due(), front.clone(), client, datagram));
                        }
                    });
                }
                let _ = line.send((arrives, backs[&client].clone(), server, datagram));
            }
        });
        Ok(relay)
    }

    /// Forgets the traffic so far. Call it while the link is quiet.
    pub(crate) fn reset(&self) {
        self.take_first_initial();
        self.first_flight.store(0, Ordering::SeqCst);
        self.answered.store(false, Ordering::SeqCst);
    }

    /// When a client's first datagram came, since this was last asked.
    pub(crate) fn take_first_initial(&self) -> Option<Instant> {
        lock(&self.first_initial).take()
    }

    /// The bytes that came before the server's first answer.
    pub(crate) fn first_flight_len(&self) -> usize {
        self.first_flight.load(Ordering::SeqCst)
    }
}

/// On a thread, whose sleeps are far more exact than an async timer's.
fn delay_line() -> Sender<InTransit> {
    let (line, in_transit) = mpsc::channel::<InTransit>();
    thread::spawn(move || {
        for (due, from, to, datagram) in in_transit {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let _ = from.send_to(&datagram, to);
        }
    });
    line
}

fn bind() -> io::Result<Arc<UdpSocket>> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_read_timeout(Some(IDLE)).map(|()| Arc::new(socket))
}

fn receive(socket: &UdpSocket) -> io::Result<(Vec<u8>, SocketAddr)> {
    let mut buffer = [0; 2048];
    socket.recv_from(&mut buffer).map(|(len, from)| (buffer[..len].to_vec(), from))
}
