//! OpenSSL's handshake behind quinn's `Session` interface.

use std::any::Any;
use std::io;
use std::sync::{Arc, Mutex};

use keyfade_core::lock;
use keyfade_flight::proof::Form;
use openssl::ssl::{Ssl, SslRef};
use quinn::crypto::{
    self, ExportKeyingMaterialError, HeaderKey, KeyPair, Keys, PacketKey, UnsupportedVersion,
};
use quinn::{ConnectError, ConnectionId, Side, TransportErrorCode};
use quinn_proto::TransportError;
use quinn_proto::transport_parameters::TransportParameters;

use super::config::MAX_HELLO_LEN;
use super::early_limit::{EarlyLimit, LimitedKey};
use super::inbox::Inbox;
use super::key_ladder::KeyLadder;
use super::protection::{self, Protection, Secret, TAG_LEN};
use super::recovery::Recovery;
use super::repeater::Repeater;
use crate::opening;
use crate::tls::engine::Progress;
use crate::tls::ffi;
use crate::tls::ffi::quic::{Level, QuicEngine};

const HANDSHAKE_FAILURE: u8 = 40;

type Judge = Box<dyn FnOnce(io::Result<()>, &SslRef) -> bool + Send + Sync>;
type Observe = Box<dyn Fn(&SslRef, bool) + Send + Sync>;
type Resume = Box<dyn Fn(&SslRef) -> bool + Send + Sync>;

pub(super) enum Role {
    Client {
        /// The server's parameters from its key, if the hello carries a flight.
        published: Option<Box<TransportParameters>>,
        /// Sees the handshake end. Unless it agrees, quinn gets neither the client's last message
        /// nor the keys that it could send anything more with.
        judge: Option<Judge>,
        inbox: Arc<Mutex<Inbox>>,
    },
    Server {
        /// Gives OpenSSL the verdict on the hello's flight, and says whether there was one.
        resume: Resume,
        /// Sees the handshake once the server's flight is written, and again once it has finished, which
        /// it is told. OpenSSL's state is freed after that.
        observe: Observe,
        /// Present if the client must sign its early data.
        early_limit: Option<Arc<EarlyLimit>>,
    },
}

/// The configuration of a single connection, which quinn turns into its session.
pub(super) struct Setup(Mutex<Option<(Ssl, Role)>>, Arc<Repeater>);

impl Setup {
    pub(super) fn new(ssl: Ssl, role: Role, repeater: Arc<Repeater>) -> Self {
        Self(Mutex::new(Some((ssl, role))), repeater)
    }

    /// For a server, which chooses its certificate only once it has the whole hello. quinn needs Initial
    /// keys and Retry tags before that.
    pub(super) fn undecided(repeater: Arc<Repeater>) -> Self {
        Self(Mutex::new(None), repeater)
    }

    /// Call it before quinn gets the end of the hello.
    pub(super) fn decide(&self, ssl: Ssl, role: Role) {
        *lock(&self.0) = Some((ssl, role));
    }

    fn start(self: Arc<Self>, side: Side, parameters: &TransportParameters) -> Session {
        let mut encoded = Vec::new();
        parameters.write(&mut encoded);
        let mut session = Session {
            side,
            started: None,
            exported: None,
            level: Level::Initial,
            messages: Vec::new(),
            local: KeyLadder::default(),
            remote: KeyLadder::default(),
            peer_parameters: None,
            alert: None,
            finished: false,
            repeater: self.1.clone(),
            waiting: Some(Waiting { setup: self, parameters: encoded, hello: Vec::new() }),
        };
        session.start_if_decided();
        session
    }
}

impl crypto::ClientConfig for Setup {
    fn start_session(
        self: Arc<Self>,
        _: u32,
        _: &str,
        parameters: &TransportParameters,
    ) -> Result<Box<dyn crypto::Session>, ConnectError> {
        let mut session = self.start(Side::Client, parameters);
        let hello = match &mut session.started {
            Some((engine, Role::Client { published: Some(_), .. })) => engine.offer_early_data(),
            Some((engine, _)) => engine.handshake(&[]),
            None => return Err(ConnectError::EndpointStopping),
        };
        session.conclude(hello).map_err(|_| ConnectError::EndpointStopping)?;
        Ok(Box::new(session))
    }
}

impl crypto::ServerConfig for Setup {
    fn initial_keys(&self, _: u32, id: &ConnectionId) -> Result<Keys, UnsupportedVersion> {
        Ok(protection::initial_keys(id, Side::Server))
    }

    fn retry_tag(&self, _: u32, original_id: &ConnectionId, packet: &[u8]) -> [u8; TAG_LEN] {
        protection::retry_tag(original_id, packet).unwrap_or_default()
    }

    fn start_session(
        self: Arc<Self>,
        _: u32,
        parameters: &TransportParameters,
    ) -> Box<dyn crypto::Session> {
        Box::new(self.start(Side::Server, parameters))
    }
}

struct Session {
    side: Side,
    waiting: Option<Waiting>,
    /// Missing while it waits, once a server's handshake has finished, and if OpenSSL could not be set up,
    /// which fails the handshake.
    started: Option<(QuicEngine, Role)>,
    /// What a finished server keeps for the client's proof.
    exported: Option<(Form, [u8; 32])>,
    /// The highest level whose keys quinn has.
    level: Level,
    messages: Vec<(Level, Vec<u8>)>,
    local: KeyLadder,
    remote: KeyLadder,
    peer_parameters: Option<Vec<u8>>,
    alert: Option<u8>,
    finished: bool,
    repeater: Arc<Repeater>,
}

/// A server's session whose [`Setup`] is undecided.
struct Waiting {
    setup: Arc<Setup>,
    parameters: Vec<u8>,
    /// As much as has come.
    hello: Vec<u8>,
}

impl Session {
    /// Returns the bytes that came before.
    fn start_if_decided(&mut self) -> Vec<u8> {
        let decided = self.waiting.as_ref().and_then(|waiting| lock(&waiting.setup.0).take());
        let Some((ssl, role)) = decided else { return Vec::new() };
        let Some(Waiting { parameters, hello, .. }) = self.waiting.take() else {
            return Vec::new();
        };
        self.started = QuicEngine::new(ssl, parameters).ok().map(|engine| (engine, role));
        hello
    }

    /// Collects what a step of the handshake produced, and has a client judge how it ended.
    fn conclude(&mut self, step: io::Result<Progress<()>>) -> Result<(), TransportError> {
        let Some((engine, role)) = &mut self.started else { return Err(self.failure("no TLS")) };
        let output = engine.take_output();
        self.messages.extend(output.messages);
        self.peer_parameters = output.peer_parameters.or(self.peer_parameters.take());
        self.alert = output.alert;
        for secret in output.secrets {
            let ladder = if secret.for_sending { &mut self.local } else { &mut self.remote };
            ladder.climb(secret.level, Secret(secret.bytes));
        }

        let ending = match step {
            Ok(Progress::NeedsInput) => return Ok(()),
            Ok(Progress::NeedsVerdict) => Err(io::Error::other("the flight was not decided")),
            // With early data, OpenSSL can report success before the peer's last message.
            Ok(Progress::Done(())) if !engine.ssl().is_init_finished() => return Ok(()),
            Ok(Progress::Done(())) => Ok(()),
            Err(error) => Err(error),
        };
        let cause = ending.as_ref().err().map(io::Error::to_string);
        let agreed = match role {
            Role::Client { judge, .. } => judge.take().is_some_and(|it| it(ending, engine.ssl())),
            Role::Server { .. } => true,
        };
        self.finished = agreed && cause.is_none();
        if self.side.is_server() && self.finished {
            self.repeater.update(Recovery::confirm);
        } else if !ffi::early_data_accepted(engine.ssl()) {
            self.repeater.update(|recovery| recovery.forget(|level| level == Level::Early));
        }
        match self.finished {
            true => Ok(()),
            false => Err(self.failure(cause.as_deref().unwrap_or("the client backed out"))),
        }
    }

    fn failure(&self, reason: &str) -> TransportError {
        let code = TransportErrorCode::crypto(self.alert.unwrap_or(HANDSHAKE_FAILURE));
        TransportError { code, frame: None, reason: reason.into() }
    }

    /// Whether quinn may have the keys for application data.
    fn can_send(&self) -> bool {
        self.local.reached == Level::Application && (self.side.is_server() || self.finished)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.repeater.stop();
    }
}

impl crypto::Session for Session {
    fn initial_keys(&self, id: &ConnectionId, side: Side) -> Keys {
        // After a Retry, the earlier datagrams would start a second connection with the same flight.
        self.repeater.update(|recovery| recovery.forget(|_| true));
        let keys = [side, !side].map(|sender| Protection::initial(id, sender));
        self.repeater.watch_both(Level::Initial, keys)
    }

    fn read_handshake(&mut self, bytes: &[u8]) -> Result<bool, TransportError> {
        // Only session tickets can follow, and we use none.
        if self.finished {
            return Ok(false);
        }
        if self.level == Level::Initial && self.local.reached >= Level::Handshake {
            return Err(self.failure("an unprotected message follows the hello"));
        }
        let bytes = &[&self.start_if_decided(), bytes].concat();
        if let Some(Waiting { hello, .. }) = &mut self.waiting {
            hello.extend(bytes);
            return if hello.len() <= MAX_HELLO_LEN {
                Ok(false)
            } else {
                Err(self.failure("the hello is too long"))
            };
        }
        let could_send = self.can_send();
        let Some((engine, role)) = &mut self.started else { return Err(self.failure("no TLS")) };
        let step = match (engine.handshake(bytes), role) {
            (Ok(Progress::NeedsVerdict), Role::Server { resume, .. }) if resume(engine.ssl()) => {
                engine.handshake(&[])
            }
            (step, _) => step,
        };
        self.conclude(step)?;
        let has_replied = self.can_send() && !could_send;
        if let Some((engine, Role::Server { observe, .. })) = &self.started
            && (has_replied || self.finished)
        {
            let ssl = engine.ssl();
            observe(ssl, self.finished);
            let form = if ffi::early_data_accepted(ssl) { Form::Early } else { Form::Late };
            if self.finished {
                self.exported = opening::export(ssl, form).ok().map(|exported| (form, exported));
                self.started = None;
            }
        }
        Ok(has_replied)
    }

    fn write_handshake(&mut self, buffer: &mut Vec<u8>) -> Option<Keys> {
        let due = self.messages.extract_if(.., |(level, _)| *level == self.level);
        buffer.extend(due.flat_map(|(_, message)| message));
        let (local, remote) = (&self.local, &self.remote);
        let (level, local, remote) = match self.level {
            Level::Initial if local.reached >= Level::Handshake => {
                (Level::Handshake, &local.handshake, &remote.handshake)
            }
            Level::Handshake if self.can_send() => {
                (Level::Application, &local.application, &remote.application)
            }
            _ => return None,
        };
        self.level = level;
        if let Some((_, Role::Client { inbox, .. })) = &self.started {
            lock(inbox).unlock(level);
        }
        Some(self.repeater.watch_both(level, [local.clone(), remote.clone()]))
    }

    fn is_handshaking(&self) -> bool {
        !self.finished
    }

    fn handshake_data(&self) -> Option<Box<dyn Any>> {
        (self.side.is_server() && self.can_send()).then(|| Box::new(()) as _)
    }

    fn transport_parameters(&self) -> Result<Option<TransportParameters>, TransportError> {
        match (&self.peer_parameters, &self.started) {
            (Some(bytes), _) => Ok(Some(TransportParameters::read(self.side, &mut &bytes[..])?)),
            (None, Some((_, Role::Client { published, .. }))) if !self.finished => {
                Ok(published.as_deref().copied())
            }
            (None, _) => Ok(None),
        }
    }

    fn early_crypto(&self) -> Option<(Box<dyn HeaderKey>, Box<dyn PacketKey>)> {
        let ladder = if self.side.is_client() { &self.local } else { &self.remote };
        let early = ladder.early.clone()?;
        let watched = self.repeater.watch(Level::Early, early.packet);
        let packet: Box<dyn PacketKey> = match &self.started {
            Some((_, Role::Server { early_limit: Some(limit), .. })) => {
                Box::new(LimitedKey(watched, limit.clone()))
            }
            _ => Box::new(watched),
        };
        Some((Box::new(early.header), packet))
    }

    fn early_data_accepted(&self) -> Option<bool> {
        Some(ffi::early_data_accepted(self.started.as_ref()?.0.ssl()))
    }

    fn next_1rtt_keys(&mut self) -> Option<KeyPair<Box<dyn PacketKey>>> {
        let ciphers = [self.local.update(), self.remote.update()];
        let [local, remote] = ciphers.map(|cipher| self.repeater.watch(Level::Application, cipher));
        Some(KeyPair { local: Box::new(local), remote: Box::new(remote) })
    }

    fn is_valid_retry(&self, original_id: &ConnectionId, header: &[u8], payload: &[u8]) -> bool {
        payload.split_last_chunk().is_some_and(|(token, tag)| {
            protection::retry_tag(original_id, &[header, token].concat()) == Some(*tag)
        })
    }

    fn peer_identity(&self) -> Option<Box<dyn Any>> {
        None
    }

    /// Serves proofs alone. The label chooses between TLS's two exporters.
    fn export_keying_material(
        &self,
        output: &mut [u8],
        label: &[u8],
        _: &[u8],
    ) -> Result<(), ExportKeyingMaterialError> {
        let form = [Form::Early, Form::Late].into_iter().find(|it| it.label().as_bytes() == label);
        let exported = form.filter(|_| output.len() == 32).and_then(|form| match &self.started {
            Some((engine, _)) => opening::export(engine.ssl(), form).ok(),
            None => self.exported.filter(|(kept, _)| *kept == form).map(|(_, exported)| exported),
        });
        output.copy_from_slice(&exported.ok_or(ExportKeyingMaterialError)?);
        Ok(())
    }
}
