//! The server's OpenSSL set-up: pausing at a flight, and answering it.

use std::sync::{LazyLock, OnceLock};

use keyfade_core::with_wiped_stack;
use keyfade_flight::admission::{Decision, Offer, Verdict};
use keyfade_flight::endpoint::REFRESH_ALPN;
use keyfade_flight::offer::find_protocol;
use keyfade_flight::{EarlyData, Reason, answer};
use openssl::error::ErrorStack;
use openssl::ex_data::Index;
use openssl::pkey::{PKeyRef, Private};
use openssl::ssl::{AlpnError, ClientHelloResponse, Ssl, SslContext, SslRef};
use openssl::x509::X509;

use super::context::{CLEARANCE_CONTEXT, new_context};
use super::engine::Engine;
use super::ffi::{self, Psk};

static STATE: LazyLock<Index<Ssl, State>> = LazyLock::new(ffi::new_index);

/// Set once each: a second hello, after HelloRetryRequest, belongs to the first one's flight.
#[derive(Default)]
struct State {
    offer: OnceLock<Option<Offer>>,
    verdict: OnceLock<Verdict>,
}

#[derive(Clone)]
pub(crate) struct Context {
    context: SslContext,
    alpn: Option<String>,
}

impl Context {
    /// `chain` starts with the server's own certificate.
    pub(crate) fn new(
        chain: &[X509],
        key: &PKeyRef<Private>,
        alpn: Option<String>,
    ) -> Result<Self, ErrorStack> {
        // Whichever of these a stock client sends a share for is taken, since asking for another
        // would drop its early data.
        let mut builder = new_context("X25519MLKEM768:X25519:P-256:P-384:P-521:X448")?;
        builder.set_certificate(&chain[0])?;
        for issuer in &chain[1..] {
            builder.add_extra_chain_cert(issuer.clone())?;
        }
        builder.set_private_key(key)?;

        builder.set_client_hello_callback(|ssl, _| {
            let state = state(ssl);
            let read = || Offer::in_extensions(|kind| ffi::hello_extension(ssl, kind));
            let has_flight = state.offer.get_or_init(read).is_some();
            Ok(match has_flight && state.verdict.get().is_none() {
                true => ClientHelloResponse::RETRY,
                false => ClientHelloResponse::SUCCESS,
            })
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
            CLEARANCE_CONTEXT,
            |ssl, _, _| Ok(final_verdict(ssl).map(answer::encode)),
            |_, _, _, _| Ok(()),
        )?;
        Ok(Self { context: builder.build(), alpn })
    }

    pub(crate) fn start(&self) -> Result<Engine, ErrorStack> {
        Engine::new(self.new_ssl()?)
    }

    pub(crate) fn new_ssl(&self) -> Result<Ssl, ErrorStack> {
        let mut ssl = ffi::new_ssl(&self.context)?;
        ssl.set_accept_state();
        ssl.set_ex_data(*STATE, State::default());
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

pub(crate) fn offer(ssl: &SslRef) -> Option<&Offer> {
    state(ssl).offer.get()?.as_ref()
}

/// What became of the early data, once the server's first flight is written.
pub(crate) fn outcome(ssl: &SslRef) -> EarlyData {
    let flight = final_verdict(ssl).zip(offer(ssl));
    flight.map_or(EarlyData::NotSent(Reason::NotOffered), |(verdict, offer)| {
        verdict.early_data(offer)
    })
}

/// The final verdict on a flight that admission accepted, whose data TLS may still have dropped.
pub(crate) fn verdict_if_admitted(ssl: &SslRef) -> Option<Verdict> {
    final_verdict(ssl).filter(|_| state(ssl).verdict.get() == Some(&Verdict::Accept))
}

fn final_verdict(ssl: &SslRef) -> Option<Verdict> {
    Some(state(ssl).verdict.get()?.after_handshake(ffi::early_data_accepted(ssl)))
}

fn state(ssl: &SslRef) -> &State {
    ssl.ex_data(*STATE).expect("`new_ssl` gives every connection its state")
}
