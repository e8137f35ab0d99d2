//! Real clients and servers on loopback, with injected clocks and a network that the test controls.

mod certificates;
mod delivery;
mod file_store;
mod floods;
mod identity;
mod links;
mod own_socket;
mod post_quantum;
mod quic;
mod routes;
mod schedule;
mod schemes;
mod slow_link;
mod streams;
mod thief;
mod timers;
mod trust;
mod udp;

use std::io::Cursor;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use keyfade_core::time::{BootTime, Reading, WallTime};
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::server_state::ServerState;
use keyfade_net::test_ca::{Issued, Request, Role};
use keyfade_net::*;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const SECOND: u64 = 1000;
const DAY: i64 = 86_400_000;

/// True time, and how wrong each side's wall clock is.
#[derive(Default)]
struct Time {
    elapsed: AtomicU64,
    server_error: AtomicI64,
    client_error: AtomicI64,
}

impl Time {
    fn read(&self, error: &AtomicI64) -> Reading {
        let boot = self.elapsed.load(SeqCst);
        let wall = (1_800_000_000_000 + boot).saturating_add_signed(error.load(SeqCst));
        Reading { boot: BootTime::from_millis(boot), wall: WallTime::from_millis(wall) }
    }
}

#[derive(Default)]
struct Shared {
    server: Mutex<Option<Server>>,
    /// Every byte that any server's application has read.
    inbox: Mutex<Vec<u8>>,
    /// The name of each certified client that was let in.
    peers: Mutex<Vec<String>>,
    /// Where the server is told that TCP connections come from.
    source: Mutex<Option<std::net::IpAddr>>,
    intercept_next: AtomicBool,
    sessions: Mutex<Vec<JoinHandle<()>>>,
}

struct World {
    time: Arc<Time>,
    shared: Arc<Shared>,
    state: TempDir,
    address: String,
    intercepted: mpsc::UnboundedReceiver<TcpStream>,
}

/// A first flight that the network is holding.
struct Held {
    flight: Vec<u8>,
    socket: TcpStream,
    client: JoinHandle<Result<EarlyData, Error>>,
}

impl World {
    async fn new() -> Self {
        Self::with(|builder| builder).await
    }

    async fn with(configure: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (hand_over, intercepted) = mpsc::unbounded_channel();
        let world = Self {
            time: Arc::default(),
            shared: Arc::default(),
            state: tempfile::tempdir().unwrap(),
            address: listener.local_addr().unwrap().to_string(),
            intercepted,
        };
        let shared = world.shared.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                if shared.intercept_next.swap(false, SeqCst) {
                    hand_over.send(socket).unwrap();
                } else if let Some(server) = shared.server.lock().unwrap().clone() {
                    echo(&shared, server, socket);
                }
            }
        });
        world.start(configure);
        world
    }

    fn builder(&self, state: &Path) -> ServerBuilder {
        let time = self.time.clone();
        Server::builder(state).rate(1.0).clock(move || time.read(&time.server_error))
    }

    fn start(&self, configure: impl FnOnce(ServerBuilder) -> ServerBuilder) {
        let server = configure(self.builder(self.state.path())).start().unwrap();
        *self.shared.server.lock().unwrap() = Some(server);
    }

    async fn stop(&self) {
        self.shared.server.lock().unwrap().take();
        let sessions = std::mem::take(&mut *self.shared.sessions.lock().unwrap());
        for session in sessions {
            session.abort();
            let _ = session.await;
        }
    }

    async fn restart(&self) {
        self.stop().await;
        self.start(|builder| builder);
    }

    fn server(&self) -> Server {
        self.shared.server.lock().unwrap().clone().unwrap()
    }

    /// Lets time pass, with the server keeping up.
    fn wait(&self, seconds: u64) {
        for _ in 0..seconds {
            self.time.elapsed.fetch_add(SECOND, SeqCst);
            self.server().catch_up().unwrap();
        }
    }

    /// Lets days pass at once, and then waits for an open epoch.
    fn wait_days(&self, days: u64) {
        self.time.elapsed.fetch_add(days * DAY as u64, SeqCst);
        self.wait(60);
    }

    /// What a copy of the state directory would hold now.
    fn snapshot(&self) -> ServerState {
        let directory = keyfade_vault::KeyDirectory::open(&self.state).unwrap();
        ServerState::from_bytes(directory.key()).unwrap()
    }

    fn take_peers(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.peers.lock().unwrap())
    }

    fn stranger(&self) -> ClientBuilder {
        let time = self.time.clone();
        Client::builder(&self.address).clock(move || time.read(&time.client_error))
    }

    fn provisioned(&self) -> ClientBuilder {
        let file = std::fs::read(self.state.path().join("server.pub")).unwrap();
        self.stranger().server_key(ServerKey::from_text(&file).unwrap())
    }

    fn client(&self) -> Client {
        self.provisioned().build().unwrap()
    }

    fn take_inbox(&self) -> Vec<u8> {
        std::mem::take(&mut self.shared.inbox.lock().unwrap())
    }

    async fn hold(&mut self, client: &Client, request: &'static [u8]) -> Held {
        self.shared.intercept_next.store(true, SeqCst);
        let client = client.clone();
        let client = tokio::spawn(async move { call(&client, request).await });
        let mut socket = self.intercepted.recv().await.unwrap();
        let mut flight = Vec::new();
        // The hello, a change of cipher spec, and the data.
        for _ in 0..3 {
            let mut record = vec![0; 5];
            socket.read_exact(&mut record).await.unwrap();
            record.resize(5 + usize::from(u16::from_be_bytes([record[3], record[4]])), 0);
            socket.read_exact(&mut record[5..]).await.unwrap();
            flight.extend(record);
        }
        Held { flight, socket, client }
    }

    /// Delivers a flight, drops the server's answer, and waits until the server gives up.
    async fn deliver_only(&self, flight: &[u8]) {
        let transport = tokio::io::join(Cursor::new(flight.to_vec()), tokio::io::sink());
        serve(self.shared.clone(), self.server(), transport).await;
    }

    /// Delivers a held flight to `server`, and connects the two from then on.
    async fn release(&self, held: Held, server: Server) -> Result<EarlyData, Error> {
        let (input, output) = held.socket.into_split();
        echo(&self.shared, server, tokio::io::join(Cursor::new(held.flight).chain(input), output));
        held.client.await.unwrap()
    }
}

fn echo(
    shared: &Arc<Shared>,
    server: Server,
    transport: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) {
    shared.sessions.lock().unwrap().push(tokio::spawn(serve(shared.clone(), server, transport)));
}

async fn serve(
    shared: Arc<Shared>,
    server: Server,
    transport: impl AsyncRead + AsyncWrite + Unpin,
) {
    let source = *shared.source.lock().unwrap();
    let accepted = match source {
        Some(address) => server.accept_from(transport, address).await,
        None => server.accept(transport).await,
    };
    let Ok(Some(stream)) = accepted else { return };
    shared.peers.lock().unwrap().extend(stream.peer().map(|peer| peer.name().into()));
    echo_stream(shared, stream).await;
}

async fn echo_stream(shared: Arc<Shared>, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
    let mut buffer = vec![0; 5000];
    while let Ok(len @ 1..) = stream.read(&mut buffer).await {
        shared.inbox.lock().unwrap().extend(&buffer[..len]);
        let _ = stream.write_all(&buffer[..len]).await;
    }
    let _ = stream.shutdown().await;
}

/// Sends a request, checks its echo, and lets any key refresh finish.
async fn call(client: &Client, request: &[u8]) -> Result<EarlyData, Error> {
    let result = async {
        let mut stream = client.connect(request).await?;
        stream.shutdown().await.unwrap();
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).await.map_err(|error| error.downcast::<Error>().unwrap())?;
        assert!(reply == request, "the echo differs");
        Ok(stream.early_data())
    };
    let result = result.await;
    client.settle().await;
    result
}

async fn outcome(client: &Client) -> EarlyData {
    call(client, b"request").await.unwrap()
}

#[track_caller]
fn assert_in_doubt(result: Result<EarlyData, Error>, reason: Reason) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.reason()), (ErrorKind::DeliveryUnknown, Some(reason)));
}

/// A root and an intermediate, with a directory for their files.
struct Pki {
    root: Issued,
    issuer: Issued,
    files: TempDir,
}

impl Pki {
    fn new() -> Self {
        let (root, files) = (Issued::root("root").unwrap(), tempfile::tempdir().unwrap());
        root.write(files.path(), "root").unwrap();
        Self { issuer: root.issue(Request::new(Role::Authority, "issuer")).unwrap(), root, files }
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.files.path().join(name)
    }

    fn issue(&self, role: Role, name: &str) -> Issued {
        self.issuer.issue(Request::new(role, name)).unwrap()
    }

    /// Makes the client present `issued`, from files that the next call replaces.
    fn present(&self, client: ClientBuilder, issued: &Issued) -> Client {
        let (chain, key) = issued.write(self.files.path(), "client").unwrap();
        client.certificate(chain, key).build().unwrap()
    }

    fn revoke(&self, revoked: &[&Issued]) {
        std::fs::write(self.path("crl.pem"), self.issuer.revocation_list(revoked, 30).unwrap())
            .unwrap();
    }
}

fn copy_files(from: &Path, to: &Path) {
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}

fn pipe() -> (DuplexStream, DuplexStream) {
    tokio::io::duplex(1 << 16)
}
