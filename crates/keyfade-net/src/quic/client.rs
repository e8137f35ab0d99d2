//! A client's handshake over QUIC.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use keyfade_core::lock;
use keyfade_flight::ServerKey;
use keyfade_flight::known_path::KnownPath;
use keyfade_flight::proof::Form;
use keyfade_flight::server_key::KeyFields;
use openssl::ssl::{Ssl, SslRef};
use quinn::{
    AsyncUdpSocket, ClientConfig, Connecting, ConnectionId, Endpoint, Side, TokenStore,
    TokioRuntime,
};
use quinn_proto::RandomConnectionIdGenerator;
use quinn_proto::transport_parameters::TransportParameters;
use tokio::sync::{oneshot, watch};

use super::client_socket::ClientSocket;
use super::config::{failed, transport_config};
use super::congestion::FirstFlight;
use super::endpoint_keys;
use super::repeater::Repeater;
use super::session::{Role, Setup};
use super::stream::{Addresses, QuicStream};
use crate::client::flight::{EarlyFlight, Judge};
use crate::error::{Error, entropy};
use crate::opening::Connection;
use crate::timers::Timers;

/// What quinn assumes of an unknown path (RFC 9002, section 6.2.2). Its timers never start from less,
/// since the remembered round trip may be that of another network.
const INITIAL_ROUND_TRIP: Duration = Duration::from_millis(333);

/// A UDP socket to the server, on which nothing has been sent.
pub(crate) struct Quic {
    socket: Arc<ClientSocket>,
    path: Arc<Mutex<KnownPath>>,
    timers: Timers,
}

struct Tokens(Arc<Mutex<KnownPath>>, SocketAddr);

/// Whether the key has all that a first flight over QUIC needs.
pub(crate) fn takes_flights(key: &ServerKey) -> bool {
    published(key).is_some()
}

impl Quic {
    pub(crate) async fn open(
        peer: SocketAddr,
        path: Arc<Mutex<KnownPath>>,
        timers: Timers,
    ) -> io::Result<Self> {
        let repeater = Repeater::new(Side::Client, lock(&path).round_trip());
        Ok(Self { socket: Arc::new(ClientSocket::connect(peer, repeater).await?), path, timers })
    }

    pub(crate) async fn handshake<T: Send + 'static>(
        self,
        ssl: Ssl,
        flight: Option<EarlyFlight<'_>>,
        timeout: Duration,
        judge: impl Judge<T>,
    ) -> Result<(QuicStream, T), Error> {
        let (report, mut judgement) = oneshot::channel();
        let judge = move |result: io::Result<()>, ssl: &SslRef| {
            let judged = judge(result, ssl);
            let agreed = judged.is_ok();
            report.send(judged).is_ok() && agreed
        };
        let published = flight.as_ref().and_then(|flight| published(flight.key)).map(Box::new);
        let role = Role::Client {
            published,
            judge: Some(Box::new(judge)),
            inbox: self.socket.inbox.clone(),
        };
        let connecting = async { self.connect(self.start(ssl, role)?, flight).await };

        let connected = tokio::select! {
            biased;
            connected = connecting => connected,
            () = self.socket.refused() => Err(self.unanswered("nothing listens")),
            () = tokio::time::sleep(timeout) => Err(self.unanswered("no answer came")),
        };
        if let Some(round_trip) = self.socket.repeater.round_trip_to_remember() {
            lock(&self.path).learn_round_trip(round_trip);
        }
        match (connected, judgement.try_recv()) {
            (Ok(stream), Ok(Ok(judged))) => Ok((stream, judged)),
            (_, Ok(Err(error))) | (Err(error), _) => Err(error),
            (Ok(_), Err(_)) => Err(failed("it was never judged")),
        }
    }

    fn start(&self, ssl: Ssl, role: Role) -> Result<Connecting, Error> {
        let mut transport = transport_config(self.timers, FirstFlight::CLIENT);
        transport
            .initial_rtt(lock(&self.path).round_trip().unwrap_or_default().max(INITIAL_ROUND_TRIP));
        let (socket, repeater) = (self.socket.clone(), self.socket.repeater.clone());
        // Each packet carries both connection IDs. The server's first one is as short as QUIC allows,
        // and the client needs none, since it has a socket to itself.
        let first_id = ConnectionId::new(&entropy()?.draw::<8>()[..]);
        let mut settings = endpoint_keys::endpoint_config()?;
        settings.cid_generator(|| Box::new(RandomConnectionIdGenerator::new(0)));
        let mut config = ClientConfig::new(Arc::new(Setup::new(ssl, role, repeater.clone())));
        config
            .transport_config(Arc::new(transport))
            .initial_dst_cid_provider(Arc::new(move || first_id))
            .token_store(Arc::new(Tokens(self.path.clone(), socket.peer)));
        let endpoint = Endpoint::new_with_abstract_socket(
            settings,
            None,
            socket.clone(),
            Arc::new(TokioRuntime),
        );
        // OpenSSL has the server's name. The endpoint lasts as long as its connection.
        let connecting =
            endpoint.map_err(failed)?.connect_with(config, socket.peer, "").map_err(failed)?;
        tokio::spawn(repeater.run(move |datagram| drop(socket.send(datagram))));
        Ok(connecting)
    }

    async fn connect(
        &self,
        connecting: Connecting,
        flight: Option<EarlyFlight<'_>>,
    ) -> Result<QuicStream, Error> {
        let local = self.socket.local_addr().map_err(failed)?;
        let addresses =
            Addresses { peer: self.socket.peer, local, confirmed: watch::channel(true).1 };
        let (connection, accepted) = match connecting.into_0rtt() {
            Ok(started) => started,
            Err(_) if flight.is_some() => return Err(failed("OpenSSL gave no early keys")),
            Err(connecting) => {
                self.socket.let_go();
                let connection = connecting.await.map_err(|cause| self.lost(cause))?;
                return Ok(QuicStream::new(connection, addresses));
            }
        };
        // Nothing has left yet. So the handshake is not over, and quinn treats this stream as early
        // data: if that is rejected, it forgets the stream and never sends it again.
        let mut stream = QuicStream::new(connection.clone(), addresses);
        if let Some(flight) = flight {
            let early = flight.bytes(|| stream.export(Form::Early))?;
            stream.queue(&early);
        }
        self.socket.let_go();
        if !accepted.await {
            connection.close_reason().map_or(Ok(()), |cause| Err(self.lost(cause)))?;
            stream.start_over();
        }
        Ok(stream)
    }

    fn lost(&self, cause: quinn::ConnectionError) -> Error {
        match cause {
            quinn::ConnectionError::TimedOut => self.unanswered("no answer came"),
            _ => failed(cause),
        }
    }

    fn unanswered(&self, what: &str) -> Error {
        failed(format!(
            "{what} on UDP at {}; check that the server has QUIC turned on and that UDP gets through",
            self.socket.peer
        ))
    }
}

impl TokenStore for Tokens {
    fn insert(&self, _: &str, token: Bytes) {
        lock(&self.0).add_token(self.1, &token);
    }

    fn take(&self, _: &str) -> Option<Bytes> {
        lock(&self.0).take_token(self.1).map(Bytes::from)
    }
}

fn published(key: &ServerKey) -> Option<TransportParameters> {
    TransportParameters::read(Side::Client, &mut key.quic_parameters()?).ok()
}

#[cfg(test)]
mod tests {
    use keyfade_flight::Reason;
    use keyfade_flight::admission::Verdict;
    use tokio::io::AsyncReadExt;
    use tokio::net::UdpSocket;

    use super::*;
    use crate::{Server, tls};

    /// Our own clients always send a key share that the server takes, but others need not.
    #[tokio::test]
    async fn a_hello_retry_request_clears_the_flight_and_delivers_none_of_it() {
        let state = tempfile::tempdir().unwrap();
        let server = Server::builder(&state).rate(1.0).quic(true).start().unwrap();
        let mut listener =
            server.listen_quic(std::net::UdpSocket::bind("127.0.0.1:0").unwrap()).unwrap();
        let key = server.key();
        for groups in ["ffdhe2048:X25519", "MLKEM1024:X25519MLKEM768"] {
            let builder = tls::context::new_context(groups).unwrap();
            let context = tls::client::Context::untested(builder, "localhost", None).unwrap();
            let flight = key.encapsulate(0, entropy().unwrap()).ok();
            let hello = keyfade_flight::client::Hello { flight, options: Default::default() };
            let ssl = context.start(Some("keyfade/1"), &hello).unwrap();
            let quic =
                Quic::open(listener.local_addr(), Arc::default(), Timers::default()).await.unwrap();
            let flight = EarlyFlight { key: &key, data: b"early", prove: None };
            let judge = |ended: io::Result<()>, ssl: &SslRef| {
                ended.map(|()| tls::client::answer(ssl)).map_err(Error::handshake)
            };
            let (mut stream, answer) =
                quic.handshake(ssl, Some(flight), Duration::from_secs(30), judge).await.unwrap();
            assert_eq!(answer, Some(Verdict::Clear(Reason::Negotiation)));
            stream.queue(b"later");
            let mut received = [0; 5];
            listener.accept().await.unwrap().read_exact(&mut received).await.unwrap();
            assert_eq!(&received, b"later");
        }
    }

    /// No KEM here has so long a ciphertext, so a list of protocols makes up the length.
    #[tokio::test]
    async fn a_12_kb_hello_and_all_the_early_data_arrive_with_no_answer_and_no_timer() {
        let state = tempfile::tempdir().unwrap();
        let server = Server::builder(&state).rate(1.0).quic(true).start().unwrap();
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let mut listener = server.listen_quic(socket).unwrap();

        let key = server.key();
        let flight = key.encapsulate(0, entropy().unwrap()).ok();
        let hello = keyfade_flight::client::Hello { flight, options: Default::default() };
        let context = tls::client::Context::new("localhost", None, false).unwrap();
        let mut ssl = context.start(Some("keyfade/1"), &hello).unwrap();
        ssl.set_alpn_protos(&b"\x09keyfade/1".repeat(840)).unwrap();
        let one_way = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (address, timeout) = (one_way.local_addr().unwrap(), Duration::from_secs(30));
        let quic = Quic::open(address, Arc::default(), Timers::default()).await.unwrap();

        // The clock stands still while a blocking task runs, so nothing can be paced or sent again.
        tokio::time::pause();
        let (_running, stopped) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || stopped.recv_timeout(timeout));
        let (start, to) = (tokio::time::Instant::now(), listener.local_addr());
        let forward = async {
            loop {
                let mut datagram = Vec::with_capacity(2000);
                if one_way.recv_buf_from(&mut datagram).await.unwrap().1 != to {
                    one_way.send_to(&datagram, to).await.unwrap();
                }
            }
        };
        let (early, mut received) = ([7; 16_384], [0; 16_384]);
        let receive = async { listener.accept().await.unwrap().read_exact(&mut received).await };
        let judge = |_: io::Result<()>, _: &SslRef| Ok(());
        tokio::select! {
            _ = quic.handshake(ssl, Some(EarlyFlight { key: &key, data: &early, prove: None }), timeout, judge) => panic!("no answer"),
            () = forward => {}
            read = receive => assert_eq!(read.unwrap(), early.len()),
        }
        assert!(received == early && start.elapsed().is_zero());
    }
}
