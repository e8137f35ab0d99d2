//! A real server on loopback, in front of an echo service.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use keyfade_flight::server_key::KeyFields;
use keyfade_net::tunnel::Terminator;
use keyfade_net::{Client, ClientBuilder, EarlyData, Scheme, Server, ServerBuilder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Result;

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) address: SocketAddr,
    upstream_bytes: Arc<AtomicUsize>,
    _tasks: JoinSet<()>,
    pub(crate) state: tempfile::TempDir,
}

/// One request and its echo. Times count from before the flight is made.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    pub early_data: EarlyData,
    pub first_byte: Duration,
    pub last_byte: Duration,
}

impl Rig {
    pub(crate) async fn start(rate: f64) -> Result<Self> {
        Self::new(false, |builder| builder.rate(rate)).await
    }

    /// The address is a UDP port. Few epochs are listed, so that it starts quickly.
    pub(crate) async fn start_quic(scheme: Scheme) -> Result<Self> {
        Self::new(true, |builder| match scheme {
            Scheme::TbBfe => builder,
            _ => builder.scheme(scheme).epoch(Duration::from_secs(6 * 3600)).rate(0.005),
        })
        .await
    }

    pub(crate) async fn new(
        quic: bool,
        configure: impl FnOnce(ServerBuilder) -> ServerBuilder,
    ) -> Result<Self> {
        let state = tempfile::tempdir()?;
        let server = configure(Server::builder(&state)).quic(quic).start()?;
        let back = listen().await?;
        let terminator = Terminator::new(back.local_addr()?.to_string())?;
        let upstream_bytes = Arc::new(AtomicUsize::new(0));

        let mut tasks = JoinSet::new();
        tasks.spawn(echo(back, upstream_bytes.clone()));
        let address;
        if quic {
            let front = server.listen_quic(std::net::UdpSocket::bind("127.0.0.1:0")?)?;
            address = front.local_addr();
            tasks.spawn(async { drop(terminator.run_quic(front).await) });
        } else {
            let front = listen().await?;
            address = front.local_addr()?;
            let serving = terminator.run(server.clone(), front);
            tasks.spawn(async { match serving.await {} });
        }
        Ok(Self { server, address, upstream_bytes, _tasks: tasks, state })
    }

    /// A client that knows only the public key, with its tables built.
    pub(crate) fn new_client(&self, address: SocketAddr) -> ClientBuilder {
        let key = self.server.key();
        key.kem().precompute();
        Client::builder(address.to_string()).quic(key.offers_quic()).server_key(key)
    }

    /// A client that has made its first refresh, so that no other runs beside a measurement.
    pub(crate) async fn client(&self, address: SocketAddr, early_data: bool) -> Result<Client> {
        let client = self.new_client(address).early_data(early_data).build()?;
        client.refresh().await?;
        Ok(client)
    }

    pub(crate) fn upstream_bytes(&self) -> usize {
        self.upstream_bytes.load(Ordering::SeqCst)
    }
}

/// Sends `request`, which is not empty, and checks that exactly that comes back.
pub(crate) async fn exchange(client: &Client, request: &[u8]) -> Result<Exchange> {
    let start = Instant::now();
    let stream = client.connect(request).await?;
    await_echo(start, stream.early_data(), stream, request).await
}

/// The same over QUIC.
pub(crate) async fn exchange_quic(client: &Client, request: &[u8]) -> Result<Exchange> {
    let start = Instant::now();
    let stream = client.connect_quic(request).await?;
    await_echo(start, stream.early_data(), stream, request).await
}

async fn await_echo(
    start: Instant,
    early_data: EarlyData,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    request: &[u8],
) -> Result<Exchange> {
    let mut reply = vec![0; request.len()];
    stream.read_exact(&mut reply[..1]).await?;
    let first_byte = start.elapsed();
    stream.read_exact(&mut reply[1..]).await?;
    let last_byte = start.elapsed();
    stream.shutdown().await?;
    stream.read_to_end(&mut reply).await?;
    if reply != request {
        return Err("the echo differs from what was sent".into());
    }
    Ok(Exchange { early_data, first_byte, last_byte })
}

pub(crate) async fn listen() -> std::io::Result<TcpListener> {
    TcpListener::bind("127.0.0.1:0").await
}

pub(crate) async fn echo(listener: TcpListener, received: Arc<AtomicUsize>) {
    while let Ok((mut socket, _)) = listener.accept().await {
        let received = received.clone();
        tokio::spawn(async move {
            socket.set_nodelay(true)?;
            let mut buffer = Vec::with_capacity(1 << 14);
            while socket.read_buf(&mut buffer).await? > 0 {
                received.fetch_add(buffer.len(), Ordering::SeqCst);
                socket.write_all(&buffer).await?;
                buffer.clear();
            }
            std::io::Result::Ok(())
        });
    }
}
