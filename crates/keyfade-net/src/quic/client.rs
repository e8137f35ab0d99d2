//! A client's handshake over QUIC.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use keyfade_flight::proof::Form;
use keyfade_flight::server_key::KeyFields;
use keyfade_flight::{EarlyData, ServerKey};
use openssl::ssl::{Ssl, SslRef};
use quinn::{AsyncUdpSocket, ClientConfig, Connecting, Endpoint, Side, TokioRuntime};
use quinn_proto::transport_parameters::TransportParameters;
use tokio::sync::{oneshot, watch};

use super::client_socket::ClientSocket;
use super::config::{self, failed, transport_config};
use super::congestion::FirstFlight;
use super::endpoint_keys;
use super::session::{Role, Setup};
use super::stream::{Addresses, QuicStream};
use crate::client::transport::{EarlyFlight, Judge, Transport};
use crate::error::Error;
use crate::opening::Connection;
use crate::sockets::cannot_connect;

pub(crate) struct Quic(Arc<ClientSocket>);

impl Transport for Quic {
    type Stream = QuicStream;

    fn alpn(key: &ServerKey) -> Option<&str> {
        Some(config::alpn(key.alpn()))
    }

    fn takes_flights(key: &ServerKey) -> bool {
        published(key).is_some()
    }

    async fn open(address: &str, timeout: Duration) -> Result<Self, Error> {
        let socket = tokio::time::timeout(timeout, ClientSocket::connect(address)).await;
        let socket = socket.unwrap_or_else(|late| Err(late.into()));
        Ok(Self(Arc::new(socket.map_err(|cause| cannot_connect(address, cause))?)))
    }

    async fn handshake<T: Send + 'static>(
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
        let role = Role::Client { published, judge: Some(Box::new(judge)) };
        let connecting = async { self.connect(self.start(ssl, role, timeout)?, flight).await };

        let connected = tokio::select! {
            biased;
            connected = connecting => connected,
            () = self.0.refused() => Err(self.unanswered("nothing listens")),
            () = tokio::time::sleep(timeout) => Err(self.unanswered("no answer came")),
        };
        match (connected, judgement.try_recv()) {
            (Ok(stream), Ok(Ok(judged))) => Ok((stream, judged)),
            (_, Ok(Err(error))) | (Err(error), _) => Err(error),
            (Ok(_), Err(_)) => Err(failed("it was never judged")),
        }
    }

    fn queue(stream: &mut QuicStream, outcome: EarlyData, unsent: &[u8]) -> Result<(), Error> {
        stream.report(outcome);
        stream.queue(unsent);
        Ok(())
    }

    fn early_data(stream: &QuicStream) -> EarlyData {
        stream.early_data()
    }

    async fn close(stream: QuicStream) {
        stream.close().await;
    }
}

impl Quic {
    fn start(&self, ssl: Ssl, role: Role, timeout: Duration) -> Result<Connecting, Error> {
        let mut transport = transport_config(timeout);
        transport.congestion_controller_factory(Arc::new(FirstFlight));
        let mut config = ClientConfig::new(Arc::new(Setup::new(ssl, role)));
        config.transport_config(Arc::new(transport));
        let (keys, socket) = (endpoint_keys::endpoint_config()?, self.0.clone());
        let endpoint =
            Endpoint::new_with_abstract_socket(keys, None, socket, Arc::new(TokioRuntime));
        // OpenSSL has the server's name. The endpoint lasts as long as its connection.
        endpoint.map_err(failed)?.connect_with(config, self.0.peer, "").map_err(failed)
    }

    async fn connect(
        &self,
        connecting: Connecting,
        flight: Option<EarlyFlight<'_>>,
    ) -> Result<QuicStream, Error> {
        let local = self.0.local_addr().map_err(failed)?;
        let addresses = Addresses { peer: self.0.peer, local, confirmed: watch::channel(true).1 };
        let (connection, accepted) = match connecting.into_0rtt() {
            Ok(started) => started,
            Err(_) if flight.is_some() => return Err(failed("OpenSSL gave no early keys")),
            Err(connecting) => {
                self.0.let_go();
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
        self.0.let_go();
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
            self.0.peer
        ))
    }
}

fn published(key: &ServerKey) -> Option<TransportParameters> {
    TransportParameters::read(Side::Client, &mut key.quic_parameters()?).ok()
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::UdpSocket;

    use super::*;
    use crate::{Server, tls};

    /// No KEM here has so long a ciphertext, so a list of protocols makes up the length.
    #[tokio::test]
    async fn a_12_kb_hello_and_all_the_early_data_arrive_with_no_answer_and_no_timer() {
        let state = tempfile::tempdir().unwrap();
        let server = Server::builder(&state).rate(1.0).quic(true).start().unwrap();
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let mut listener = server.listen_quic(socket).unwrap();

        let key = server.key();
        let flight = key.encapsulate(0, crate::error::entropy().unwrap()).ok();
        let hello = keyfade_flight::client::Hello { flight, options: Default::default() };
        let context = tls::client::Context::new("localhost", None).unwrap();
        let mut ssl = context.start(Quic::alpn(&key), hello).unwrap();
        ssl.set_alpn_protos(&b"\x09keyfade/1".repeat(840)).unwrap();
        let one_way = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (address, timeout) = (one_way.local_addr().unwrap(), Duration::from_secs(30));
        let quic = Quic::open(&address.to_string(), timeout).await.unwrap();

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
