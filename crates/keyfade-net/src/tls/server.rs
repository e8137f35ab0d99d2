//! The server's OpenSSL set-up: pausing at a flight, and answering it.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use keyfade_core::{lock, with_wiped_stack};
use keyfade_flight::access::Policy;
use keyfade_flight::admission::{Decision, Offer, Verdict};
use keyfade_flight::endpoint::REFRESH_ALPN;
use keyfade_flight::offer::{Greeting, find_protocol};
use keyfade_flight::receipt::Notice;
use keyfade_flight::{EarlyData, Reason, answer, options, proof};
use openssl::error::ErrorStack;
use openssl::ex_data::Index;
use openssl::ssl::{AlpnError, ClientHelloResponse, Ssl, SslContext, SslRef, SslVerifyMode};
use openssl::x509::{X509, X509PurposeId};

use super::context::{EXTENSION_CONTEXT, is_refresh, new_context};
use super::engine::Engine;
use super::ffi::{self, Psk};
use crate::authorities::Authorities;
use crate::pem::CertifiedKey;

static STATE: LazyLock<Index<Ssl, State>> = LazyLock::new(ffi::new_index);

/// Set once each: a second hello, after HelloRetryRequest, belongs to the first one's flight.
#[derive(Default)]
struct State {
    has_upstream: bool,
    notice: OnceLock<Option<Notice>>,
    greeting: OnceLock<Greeting>,
    offer: OnceLock<Mutex<Option<Arc<Offer>>>>,
    verdict: OnceLock<Verdict>,
}

#[derive(Clone)]
pub(crate) struct Context {
    context: SslContext,
    alpn: Option<String>,
}

/// What a [`Context`] is made from.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub(crate) certificate: &'a CertifiedKey,
    /// Another certificate, for clients that need a pinned key.
    pub(crate) pinned: Option<&'a CertifiedKey>,
    pub(crate) publishes_pins: bool,
    pub(crate) alpn: Option<&'a str>,
    pub(crate) policy: &'a Arc<Policy>,
    pub(crate) client_authorities: Option<&'a Authorities>,
}

/// What a handshake has shown, once the server's first flight is written.
pub(crate) struct Handshake {
    pub(crate) greeting: Greeting,
    pub(crate) offer: Option<Arc<Offer>>,
    pub(crate) early_data: EarlyData,
    /// The final verdict on a flight that admission accepted, whose data TLS may still have dropped.
    pub(crate) verdict_if_admitted: Option<Verdict>,
    pub(crate) wants_key: bool,
    pub(crate) has_upstream: bool,
    /// The receipt that the client was promised.
    pub(crate) notice: Option<Notice>,
    pub(crate) alpn: Vec<u8>,
    /// The chain whose key signed a finished handshake, or nothing.
    pub(crate) client_chain: Vec<X509>,
}

impl Context {
    pub(crate) fn new(settings: Settings<'_>) -> Result<Self, ErrorStack> {
        let CertifiedKey { chain, key } = settings.certificate;
        let alpn = settings.alpn.map(String::from);
        // Whichever of these a stock client sends a share for is taken, since asking for another
        // would drop its early data.
        let mut builder = new_context("X25519MLKEM768:X25519:P-256:P-384:P-521:X448")?;
        builder.set_certificate(&chain[0])?;
        for issuer in &chain[1..] {
            builder.add_extra_chain_cert(issuer.clone())?;
        }
        builder.set_private_key(key)?;

        if let Some(authorities) = settings.client_authorities {
            builder.set_verify_cert_store(authorities.store(X509PurposeId::SSL_CLIENT)?)?;
            ffi::x509::limit_peer_chain(&mut builder, proof::SIZES[proof::SIZES.len() - 1]);
        }

        let pinned = |certificate| Self::new(Settings { certificate, pinned: None, ..settings });
        let (pinned, publishes_pins) =
            (settings.pinned.map(pinned).transpose()?, settings.publishes_pins);
        let policy = settings.policy.clone();
        builder.set_client_hello_callback(move |ssl, _| {
            let (state, extension) = (state(ssl), |kind| ffi::hello_extension(ssl, kind));
            let greeting = state.greeting.get_or_init(|| Greeting::in_extensions(extension));
            state.offer.get_or_init(|| Offer::in_extensions(extension).map(Arc::new).into());
            if offer(ssl).is_some() && state.verdict.get().is_none() {
                return Ok(ClientHelloResponse::RETRY);
            }
            let pinned = pinned.as_ref().filter(|_| greeting.needs_pinned_key(publishes_pins));
            if policy.asks_in_handshake(greeting.options) {
                ssl.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
            }
            pinned.map_or(Ok(()), |pinned| ssl.set_ssl_context(&pinned.context))?;
            Ok(ClientHelloResponse::SUCCESS)
        });
        let service = alpn.clone();
        builder.set_alpn_select_callback(move |ssl, offered| {
            // A refresh is served only under a certificate.
            let refresh = find_protocol(offered, REFRESH_ALPN).filter(|_| offer(ssl).is_none());
            match &service {
                Some(service) => {
                    refresh.or(find_protocol(offered, service)).ok_or(AlpnError::ALERT_FATAL)
                }
                None => refresh.ok_or(AlpnError::NOACK),
            }
        });
        builder.add_custom_ext(
            answer::EXTENSION,
            EXTENSION_CONTEXT,
            |ssl, _, _| Ok(final_verdict(ssl).map(answer::encode)),
            |_, _, _, _| Ok(()),
        )?;
        let policy = settings.policy.clone();
        builder.add_custom_ext(
            options::EXTENSION,
            EXTENSION_CONTEXT,
            move |ssl, _, _| {
                let State { has_upstream, notice, greeting, .. } = state(ssl);
                let options = greeting.get().and_then(|greeting| greeting.options);
                Ok(notice
                    .get_or_init(|| policy.notice(options, *has_upstream))
                    .map(Notice::to_bytes))
            },
            |_, _, _, _| Ok(()),
        )?;
        Ok(Self { context: builder.build(), alpn })
    }

    pub(crate) fn start(&self, has_upstream: bool) -> Result<Engine, ErrorStack> {
        Engine::new(self.new_ssl(has_upstream)?)
    }

    pub(crate) fn new_ssl(&self, has_upstream: bool) -> Result<Ssl, ErrorStack> {
        let mut ssl = ffi::new_ssl(&self.context)?;
        ssl.set_accept_state();
        ssl.set_ex_data(*STATE, State { has_upstream, ..State::default() });
        Ok(ssl)
    }

    /// Lets the handshake go on, with the flight's secret as its PSK if it was accepted.
    pub(crate) fn resume(&self, ssl: &SslRef, decision: Decision) -> Result<(), ErrorStack> {
        let verdict = decision.verdict();
        if let (Some(offer), Some(secret)) = (offer(ssl), decision.accepted()) {
            let psk = || Psk::new(ssl, offer.identity.clone(), &secret, self.alpn.as_deref());
            ffi::set_psk(ssl, with_wiped_stack(psk)?);
        }
        state(ssl).verdict.get_or_init(|| verdict);
        Ok(())
    }
}

pub(crate) fn offer(ssl: &SslRef) -> Option<Arc<Offer>> {
    lock(state(ssl).offer.get()?).clone()
}

/// Frees a third of a connection's memory. Call it after [`Handshake::of`].
pub(crate) fn forget_hello(ssl: &SslRef) {
    state(ssl).offer.get().map(|offer| lock(offer).take());
    ffi::free_client_s_keys(ssl);
}

impl Handshake {
    pub(crate) fn of(ssl: &SslRef) -> Self {
        let (verdict, offer) = (final_verdict(ssl), offer(ssl));
        let early_data =
            verdict.zip(offer.as_ref()).map(|(verdict, offer)| verdict.early_data(offer));
        // A server's copy of the peer's chain leaves out the first certificate.
        let issuers = ssl.peer_cert_chain().into_iter().flatten().map(ToOwned::to_owned);
        let own = ssl.peer_certificate().filter(|_| ssl.is_init_finished());
        Self {
            greeting: state(ssl).greeting.get().cloned().unwrap_or_default(),
            offer,
            early_data: early_data.unwrap_or(EarlyData::NotSent(Reason::NotOffered)),
            verdict_if_admitted: verdict
                .filter(|_| state(ssl).verdict.get() == Some(&Verdict::Accept)),
            wants_key: is_refresh(ssl),
            has_upstream: state(ssl).has_upstream,
            notice: state(ssl).notice.get().copied().flatten(),
            alpn: ssl.selected_alpn_protocol().unwrap_or_default().into(),
            client_chain: own
                .map(|own| [own].into_iter().chain(issuers).collect())
                .unwrap_or_default(),
        }
    }
}

fn final_verdict(ssl: &SslRef) -> Option<Verdict> {
    Some(state(ssl).verdict.get()?.after_handshake(ffi::early_data_accepted(ssl)))
}

fn state(ssl: &SslRef) -> &State {
    ssl.ex_data(*STATE).expect("`new_ssl` gives every connection its state")
}
