//! A keyfade server at the far end of a link, in front of a service that answers numbered requests.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use keyfade_core::lock;
use keyfade_flight::server_key::KeyFields;
use keyfade_net::tunnel::{self, Terminator};
use keyfade_net::{Client, ClientBuilder, EarlyData, Server, ServerBuilder, ServerKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{Link, Path};
use crate::Result;

/// A request holds its number and the length of its reply, and then zeros.
pub const REQUEST_LEN: usize = 100;

/// It serves TCP, with Fast Open, and QUIC for as long as its link lasts.
#[derive(Clone, Debug)]
pub struct Service {
    port: u16,
    key: ServerKey,
    next_number: Arc<AtomicU32>,
    deliveries: Arc<Mutex<HashMap<u32, u32>>>,
    _state: Arc<tempfile::TempDir>,
}

#[derive(Clone, Copy, Debug)]
pub struct Reply {
    pub early_data: EarlyData,
    /// From before the flight is made until the reply's last byte.
    pub time: Duration,
}

impl Service {
    pub fn start(
        link: &Link,
        configure: impl FnOnce(ServerBuilder) -> ServerBuilder,
    ) -> Result<Self> {
        let state = Arc::new(tempfile::tempdir()?);
        let server = configure(Server::builder(state.path())).quic(true).start()?;
        let (key, deliveries) = (server.key(), Arc::<Mutex<_>>::default());
        key.kem().precompute();
        let counts = deliveries.clone();
        let port = link.server.run(async move {
            let (front, back) =
                (TcpListener::bind("0.0.0.0:0").await?, crate::rig::listen().await?);
            let terminator = Terminator::new(back.local_addr()?.to_string())?.fast_open(true);
            let address = front.local_addr()?;
            tokio::spawn(
                terminator
                    .clone()
                    .run_quic(server.listen_quic(std::net::UdpSocket::bind(address)?)?),
            );
            tokio::spawn(terminator.run(server, front));
            tokio::spawn(async move {
                while let Ok((socket, _)) = back.accept().await {
                    tokio::spawn(answer(socket, counts.clone()));
                }
            });
            Ok(address.port())
        })?;
        Ok(Self { port, key, next_number: Arc::default(), deliveries, _state: state })
    }

    /// A client with an empty cache, and with the key's tables built.
    pub fn client(&self, path: &Path) -> ClientBuilder {
        Client::builder(format!("{}:{}", path.address, self.port)).server_key(self.key.clone())
    }

    /// Makes one connection as `keyfade connect` does. Call it in the client's namespace.
    pub async fn request(&self, client: &Client, reply_len: u32) -> Result<Reply> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let mut request = [number, reply_len].map(u32::to_be_bytes).concat();
        request.resize(REQUEST_LEN, 0);
        let ((output, mut reply), mut early_data) = (tokio::io::duplex(1 << 20), None);
        let start = Instant::now();
        let (joined, time) = tokio::join!(
            tunnel::join(client, &request[..], output, |outcome| early_data = Some(outcome)),
            async {
                reply.read_exact(&mut vec![0; reply_len as usize]).await.map(|_| start.elapsed())
            }
        );
        joined?;
        Ok(Reply { early_data: early_data.ok_or("it never connected")?, time: time? })
    }

    /// How often each request so far has reached the service.
    pub fn deliveries(&self) -> Vec<u32> {
        let (counts, sent) = (lock(&self.deliveries), self.next_number.load(Ordering::Relaxed));
        (0..sent).map(|number| counts.get(&number).copied().unwrap_or(0)).collect()
    }
}

async fn answer(mut socket: TcpStream, deliveries: Arc<Mutex<HashMap<u32, u32>>>) -> Result<()> {
    let mut request = [0; REQUEST_LEN];
    socket.read_exact(&mut request).await?;
    let mut fields = &request[..];
    let (number, reply_len) = (fields.read_u32().await?, fields.read_u32().await?);
    *lock(&deliveries).entry(number).or_default() += 1;
    Ok(socket.write_all(&vec![0; reply_len as usize]).await?)
}
