use std::convert::Infallible;
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use keyfade_core::hosts::ConnectionLimit;
use keyfade_identity::AuthoritySecret;
use keyfade_net::Listeners;
use keyfade_net::internal::{ChannelAcceptor, accept_forever};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::error::entropy;
use crate::messages::{self, Granted, Greeting, MAX_KEYS, MAX_REQUEST_LEN, Request};
use crate::throttle::{Source, Throttle};
use crate::{Error, ErrorKind, Issuer, Refusal};

/// Further connections are closed at once.
const MAX_CONNECTIONS: usize = 512;
/// For the handshake and the request, which anyone can start.
const REQUEST_DEADLINE: Duration = Duration::from_secs(20);
const ANSWER_DEADLINE: Duration = Duration::from_secs(300);

/// Gives members their keys, over TLS 1.3 with X25519MLKEM768.
pub struct Service {
    acceptor: ChannelAcceptor,
    issuer: Mutex<Issuer>,
    throttle: Mutex<Throttle>,
    connections: ConnectionLimit,
    started: Instant,
    clock: Box<dyn Fn() -> SystemTime + Send + Sync>,
}

impl Service {
    /// Prepares to serve. The service proves itself with the master key, and needs no certificate.
    pub fn new(issuer: Issuer) -> Result<Self, Error> {
        issuer.register.check_current()?;
        Ok(Self {
            acceptor: ChannelAcceptor::new(messages::ALPN)?,
            issuer: Mutex::new(issuer),
            throttle: Mutex::new(Throttle::new()),
            connections: ConnectionLimit::new(MAX_CONNECTIONS),
            started: Instant::now(),
            clock: Box::new(SystemTime::now),
        })
    }

    /// Tells periods and expiry by this clock, in place of the system's.
    pub fn with_clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Box::new(clock), ..self }
    }

    /// Serves until the future is dropped.
    pub async fn run(self, listeners: impl Into<Listeners>) -> Infallible {
        let listeners = listeners.into();
        let service = Arc::new(self);
        let handle = |socket, peer: std::net::SocketAddr| {
            let service = service.clone();
            async move {
                if let Err(error) = service.converse(socket, peer.ip()).await {
                    match error.kind() {
                        ErrorKind::Network => tracing::debug!("{peer}: {error}"),
                        _ => tracing::error!("{error}"),
                    }
                }
            }
        };
        accept_forever(listeners, handle).await
    }

    async fn converse(self: &Arc<Self>, socket: TcpStream, peer: IpAddr) -> Result<(), Error> {
        let permit = self.connections.take(Some(peer));
        let _permit = permit.ok_or_else(|| {
            Error::network(std::io::Error::other("too many connections are open"))
        })?;
        let listen = async {
            let mut channel = self.acceptor.accept(socket).await?;
            let binding = channel.binding().map_err(Error::network)?;
            let (secret, greeting) =
                self.off_thread(move |service| service.greet(&binding)).await?;
            channel.send(&greeting).await.map_err(Error::network)?;
            let request = channel.receive(MAX_REQUEST_LEN).await.map_err(Error::network)?;
            Ok::<_, Error>((channel, secret, Request::decode(&request).map_err(Error::network)?))
        };
        let (mut channel, secret, request) =
            timeout(REQUEST_DEADLINE, listen).await.map_err(Error::network)??;
        let edition = secret.authority().signed_edition().unwrap_or_default().to_vec();
        let decide = move |service: &Self| {
            Ok(messages::encode_answer(&service.answer(&secret, &request, peer)))
        };
        let answer = self.off_thread(decide).await?;
        let send = async {
            channel.send(&answer).await?;
            channel.send(&edition).await
        };
        timeout(ANSWER_DEADLINE, send).await.map_err(Error::network)?.map_err(Error::network)
    }

    fn greet(&self, binding: &[u8]) -> Result<(Arc<AuthoritySecret>, Vec<u8>), Error> {
        let secret = {
            let mut issuer = self.issuer();
            issuer.refresh()?;
            issuer.secret.clone()
        };
        let greeting = Greeting::encode(secret.authority(), &secret.vouch_for(binding, entropy()?));
        Ok((secret, greeting))
    }

    fn answer(
        &self,
        secret: &AuthoritySecret,
        request: &Request,
        peer: IpAddr,
    ) -> Result<Granted, Refusal> {
        let identity = &request.identity;
        let granted = self.grant(secret, request, peer).map_err(|error| match error.kind() {
            ErrorKind::Refused(reason) => reason,
            _ => {
                tracing::error!("{error}");
                Refusal::Unavailable
            }
        });
        let reason = match granted {
            Ok(granted) => {
                let plural = if granted.keys.len() == 1 { "" } else { "s" };
                tracing::info!("{peer}: gave {identity:?} {} key{plural}", granted.keys.len());
                return Ok(granted);
            }
            Err(reason) => reason,
        };
        // Any other refusal follows a genuine secret, so it is the member's and not its address's.
        let is_guess = reason == Refusal::Unknown;
        let source = if is_guess { Source::address(peer) } else { Source::Member(identity) };
        let mut throttle = self.throttle.lock().unwrap_or_else(PoisonError::into_inner);
        let is_logged = throttle.admit(&source, self.started.elapsed());
        drop(throttle);
        if is_logged {
            tracing::warn!("{peer}: refused {identity:?}: {reason}");
            return Err(reason);
        }
        tracing::debug!("{peer}: throttled");
        Err(if is_guess { Refusal::Throttled } else { reason })
    }

    fn grant(
        &self,
        secret: &AuthoritySecret,
        request: &Request,
        peer: IpAddr,
    ) -> Result<Granted, Error> {
        let (now, identity, authority) = ((self.clock)(), &request.identity, secret.authority());
        let periods = self.issuer().register.admit(request, now)?;
        let missing = periods
            .flat_map(|index| authority.addresses(identity, authority.periods().nth(index)))
            .filter(|address| {
                !request.held.contains(&(address.period().index(), address.master()))
            });
        let keys = secret.issue_many(&Vec::from_iter(missing.take(MAX_KEYS)))?;
        let signer = secret.certify(&authority.address(identity, now))?;
        self.issuer().register.record(std::slice::from_ref(identity), &keys, Some(peer), now)?;
        Ok(Granted { signer, keys })
    }

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let service = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&service)).await;
        done.map_err(|cause| Error::wrapping(ErrorKind::Local, cause))?
    }

    /// A panic undoes its transaction, so the register stays fit for other connections.
    fn issuer(&self) -> MutexGuard<'_, Issuer> {
        self.issuer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").finish_non_exhaustive()
    }
}
