//! Following the server that has the state directory, and making way for the next, by
//! [`keyfade_server::succession`].

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use keyfade_core::lock;
use keyfade_flight::admission::Decision;
use keyfade_net::Server;
use keyfade_net::internal::SocketShare;
use keyfade_server::succession::{Channel, Listener, Request, Sockets, Stranger};
use keyfade_server::{Gate, Tenancy, entropy, lock_for_serving};
use keyfade_vault::platform;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;
use zeroize::Zeroizing;

use crate::failure::Failure;
use crate::listeners::Inherited;

/// The longest step is a wait for an epoch's slots, which may take most of an epoch.
const STEP_LIMIT: Duration = Duration::from_secs(600);
/// A server that was told to stop just now may be about to drain, or to exit.
const TRIES: u32 = 20;
const PAUSE: Duration = Duration::from_millis(50);
/// Requests that are dealt with at once. Each takes two descriptors and a thread.
const MAX_REQUESTS: usize = 8;

type TokenKey = Zeroizing<[u8; 32]>;

/// The server that has the state directory now.
pub(super) struct Predecessor {
    channel: Channel,
    token_key: TokenKey,
}

/// All that a running server would give a successor.
pub(super) struct Estate {
    /// A server that drains unlocks its directory once its handshakes are over.
    gate: Weak<Gate>,
    directory: PathBuf,
    /// Gone once the server drains, so that its ports close.
    listeners: Mutex<Option<Vec<OwnedFd>>>,
    udp: Vec<(UdpSocket, SocketShare)>,
    token_key: TokenKey,
}

/// A successor that has asked for the directory, and our end of each UDP socket's feed to it.
type Heir = (Channel, Vec<OwnedFd>);

impl Predecessor {
    /// Adds its sockets to `inherited`. Unless this is `forced`, only a server that drains gives them.
    pub(super) fn find(
        directory: &Path,
        forced: bool,
        inherited: &mut Inherited,
    ) -> Result<Option<Self>, Failure> {
        let ask = || {
            let Some(channel) = Channel::connect(directory, STEP_LIMIT)? else { return Ok(None) };
            let sockets = channel.ask_for_sockets(forced)?.ok_or(io::ErrorKind::ResourceBusy)?;
            io::Result::Ok(Some((channel, sockets)))
        };
        let found = persist(ask).map_err(|cause| match cause.kind() {
            io::ErrorKind::ResourceBusy => Failure::other(format_args!(
                "another server is using {directory:?}; add --take-over to replace it, or else give each \
                 server a state directory of its own"
            )),
            _ => Failure::other(format_args!("cannot ask the server on {directory:?} to make way: {cause}")),
        });
        let Some((channel, Sockets { listeners, udp, token_key })) = found? else {
            return Ok(None);
        };
        // Its UDP sockets go before the same ones from systemd, which it still reads.
        let udp = Vec::from_iter(
            udp.into_iter().map(|[socket, feed]| (UdpSocket::from(socket), Some(feed))),
        );
        let is_shared = |socket: &UdpSocket| {
            udp.iter().any(|(it, _)| it.local_addr().ok() == socket.local_addr().ok())
        };
        inherited.udp.retain(|(socket, _)| !is_shared(socket));
        inherited.udp.extend(udp);
        let passed = inherited.addresses();
        let listeners = listeners.into_iter().map(std::net::TcpListener::from);
        inherited.tcp.extend(
            listeners.filter(|it| it.local_addr().is_ok_and(|it| !passed[0].contains(&it))),
        );
        Ok(Some(Self { channel, token_key }))
    }

    /// Also returns its listener for requests, unless it has exited meanwhile.
    pub(super) fn ask_for_directory(
        &self,
        directory: &Path,
    ) -> Result<(Option<Listener>, Tenancy), Failure> {
        let (listener, tenancy) = self.channel.ask_for_directory(directory).ok().unzip();
        let locked = || persist(|| lock_for_serving(directory)).map(Tenancy::from);
        Ok((listener, tenancy.flatten().map_or_else(locked, Ok)?))
    }

    /// Tells it to drain.
    pub(super) fn dismiss(self) {
        if self.channel.report_serving().is_ok() {
            tracing::info!("took over from the server that was running");
        }
    }
}

impl Estate {
    pub(super) fn new(
        server: &Server,
        directory: &Path,
        predecessor: Option<&Predecessor>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            gate: Arc::downgrade(server.gate()),
            directory: directory.into(),
            listeners: Mutex::new(Some(Vec::new())),
            udp: Vec::new(),
            token_key: predecessor.map_or(entropy()?.draw(), |it| it.token_key.clone()),
        })
    }

    pub(super) fn token_key(&self) -> TokenKey {
        self.token_key.clone()
    }

    pub(super) fn add_listeners(&mut self, listeners: &[TcpListener]) -> Result<(), Failure> {
        lock(&self.listeners)
            .get_or_insert_default()
            .extend(copies(listeners).map_err(Failure::other)?);
        Ok(())
    }

    pub(super) fn add_udp(&mut self, socket: UdpSocket, share: SocketShare) {
        self.udp.push((socket, share));
    }

    /// Answers other processes until one has taken the directory. The server must then drain.
    pub(super) async fn await_successor(
        self: Arc<Self>,
        inherited: Option<Listener>,
    ) -> Result<(), Failure> {
        let listener = inherited.map_or_else(|| Listener::bind(&self.directory), Ok);
        let (listener, (channel, feeds)) = match self.await_heir(listener).await {
            Ok(found) => found,
            Err(cause) => {
                tracing::warn!("no other server will be able to take over from this one: {cause}");
                return std::future::pending().await;
            }
        };
        let gate = self.gate.upgrade();
        let hand_over = move || channel.hand_over(gate.and_then(|gate| gate.release()), &listener);
        spawn_blocking(hand_over).await.unwrap_or_else(|it| Err(it.into())).map_err(|cause| {
            Failure::other(format_args!(
                "the successor failed after taking the state directory: {cause}"
            ))
        })?;
        self.udp.iter().zip(feeds).for_each(|((_, share), feed)| share.pass_to(feed));
        tracing::info!("a successor has taken over");
        Ok(())
    }

    /// Closes the copies of the listeners, and finishes the epoch that is being opened, for the next run.
    pub(super) async fn wind_down(&self) {
        lock(&self.listeners).take();
        if let Some(gate) = self.gate.upgrade() {
            let _ = spawn_blocking(move || {
                gate.has_key().and_then(|has| if has { gate.catch_up() } else { Ok(()) })
            })
            .await;
        }
    }

    /// Waits while an older server's datagrams reach a newer one through this one.
    pub(super) async fn outlast_predecessor(&self) {
        while self.udp.iter().any(|(_, share)| share.is_between_servers()) {
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn await_heir(
        self: &Arc<Self>,
        listener: io::Result<Listener>,
    ) -> io::Result<(Listener, Heir)> {
        let listener = listener?;
        let (room, (heirs, mut committed)) =
            (Arc::new(Semaphore::new(MAX_REQUESTS)), mpsc::channel(1));
        let heir = loop {
            let next = async {
                let permit = room.clone().acquire_owned().await;
                (permit, listener.accept().await)
            };
            let (permit, stranger) = tokio::select! {
                Some(heir) = committed.recv() => break heir,
                next = next => next,
            };
            let Ok(stranger) = stranger else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            let (this, heirs) = (self.clone(), heirs.clone());
            spawn_blocking(move || {
                match this.answer(stranger) {
                    Ok(heir) => heir.into_iter().for_each(|heir| drop(heirs.try_send(heir))),
                    Err(cause) => {
                        tracing::debug!("a request from another process has failed: {cause}")
                    }
                }
                drop(permit);
            });
        };
        Ok((listener, heir))
    }

    /// Blocks until the request is dealt with, or a successor has asked for the directory.
    fn answer(&self, stranger: Stranger) -> io::Result<Option<Heir>> {
        let channel = stranger.verify(STEP_LIMIT)?;
        let forced = match channel.read_request()? {
            Request::Succeed { forced } => forced,
            Request::Decide(flight) => {
                let admit = |gate: Arc<Gate>| {
                    tokio::runtime::Handle::current().block_on(gate.admit_relayed(&flight))
                };
                let decision = self.gate.upgrade().map_or_else(Decision::interrupted, admit);
                return channel.send_decision(decision).map(|()| None);
            }
        };
        if !forced && lock(&self.listeners).is_some() {
            return channel.refuse().map(|()| None);
        }
        while self.gate.upgrade().is_some_and(|gate| matches!(gate.has_key(), Ok(false))) {
            std::thread::sleep(PAUSE);
        }
        let listeners = copies(lock(&self.listeners).as_deref().unwrap_or_default())?;
        let (mut udp, mut feeds) = (Vec::new(), Vec::new());
        for (socket, _) in &self.udp {
            let (ours, theirs) = platform::message_socket_pair()?;
            udp.push([socket.try_clone()?.into(), theirs]);
            feeds.push(ours);
        }
        channel.offer(Sockets { listeners, udp, token_key: self.token_key() })?;
        Ok(Some((channel, feeds)))
    }
}

fn copies(sockets: &[impl AsFd]) -> io::Result<Vec<OwnedFd>> {
    sockets.iter().map(|socket| socket.as_fd().try_clone_to_owned()).collect()
}

/// Tries for about a second.
fn persist<T, E>(attempt: impl Fn() -> Result<T, E>) -> Result<T, E> {
    (1..TRIES).fold(attempt(), |result, _| {
        result.or_else(|_| {
            std::thread::sleep(PAUSE);
            attempt()
        })
    })
}
