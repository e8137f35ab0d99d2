//! The client's OpenSSL set-up, and its guard against a flaw in OpenSSL's external PSKs.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock, OnceLock};

use keyfade_core::{SharedSecret, with_wiped_stack};
use keyfade_flight::admission::Verdict;
use keyfade_flight::answer;
use keyfade_flight::client::Hello;
use keyfade_flight::endpoint::REFRESH_ALPN;
use keyfade_flight::options::{self, Options};
use keyfade_flight::receipt::Notice;
use openssl::error::ErrorStack;
use openssl::ex_data::Index;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslOptions, SslRef, SslVerifyMode};
use openssl::x509::store::X509Store;

use super::context::{EXTENSION_CONTEXT, alpn_list, new_context};
use super::engine::{Engine, Progress};
use super::ffi::{self, Psk};
use crate::error::{Error, ErrorKind, Internal};

/// Present in a connection that asks for clearance.
static ANSWER: LazyLock<Index<Ssl, OnceLock<Verdict>>> = LazyLock::new(ffi::new_index);

/// What the client says about itself, and whether the server has announced a receipt.
static OPTIONS: LazyLock<Index<Ssl, (Options, OnceLock<Notice>)>> = LazyLock::new(ffi::new_index);

pub(crate) struct Context {
    real: SslContext,
    /// For hellos that are never sent, so with the cheapest key share.
    throwaway: SslContext,
    server_name: String,
}

impl Context {
    /// Without `authorities`, the caller must check the server's certificate itself.
    pub(crate) fn new(
        server_name: &str,
        authorities: Option<X509Store>,
        compact: bool,
    ) -> Result<Self, Error> {
        let builder = if compact { compact_context() } else { new_context("X25519MLKEM768") };
        let context =
            builder.and_then(|it| Self::untested(it, server_name, authorities)).or_fail()?;
        static SOUND: OnceLock<bool> = OnceLock::new();
        if !*SOUND.get_or_init(|| context.keeps_its_psk(true).unwrap_or(false)) {
            let message = "this OpenSSL fails the self-test for external PSKs; build keyfade with \
                           the OpenSSL that it bundles";
            return Err(Error::new(ErrorKind::Local, message));
        }
        Ok(context)
    }

    /// Sets up a connection. One with a flight offers it as a PSK and asks for clearance.
    pub(crate) fn start(&self, alpn: Option<&str>, hello: &Hello) -> Result<Ssl, Error> {
        let start = || {
            let mut ssl = self.new_ssl(alpn)?;
            ssl.set_ex_data(*OPTIONS, (hello.options, OnceLock::new()));
            if let Some((ciphertext, secret)) = &hello.flight {
                let psk = Psk::new(&ssl, ciphertext.clone(), secret, alpn)?;
                self.prime(&psk)?;
                ffi::set_psk(&ssl, psk);
                ssl.set_ex_data(*ANSWER, OnceLock::new());
            }
            Ok::<_, ErrorStack>(ssl)
        };
        with_wiped_stack(start).or_fail()
    }

    /// Sets up a refresh. It names the service's protocol too, by which a server may choose its route.
    pub(crate) fn start_refresh(&self, service: Option<&str>, hello: &Hello) -> Result<Ssl, Error> {
        let mut ssl = self.start(None, hello)?;
        let protocols = [REFRESH_ALPN].into_iter().chain(service).flat_map(alpn_list);
        ssl.set_alpn_protos(&Vec::from_iter(protocols)).or_fail().map(|()| ssl)
    }

    /// The name in its ClientHellos. TLS sends none for an IP address.
    pub(crate) fn sent_name(&self) -> &str {
        if self.server_name.parse::<IpAddr>().is_ok() { "" } else { &self.server_name }
    }

    pub(crate) fn untested(
        mut builder: SslContextBuilder,
        server_name: &str,
        authorities: Option<X509Store>,
    ) -> Result<Self, ErrorStack> {
        if let Some(store) = authorities {
            builder.set_cert_store(store);
            builder.set_verify(SslVerifyMode::PEER);
        }
        builder.add_custom_ext(
            answer::EXTENSION,
            EXTENSION_CONTEXT,
            |ssl, _, _| Ok(ssl.ex_data(*ANSWER).map(|_| answer::REQUEST)),
            |ssl, _, body, _| {
                // An answer that we cannot read is no answer, and so no clearance.
                if let (Some(slot), Ok(verdict)) = (ssl.ex_data(*ANSWER), answer::decode(body)) {
                    slot.get_or_init(|| verdict);
                }
                Ok(())
            },
        )?;
        builder.add_custom_ext(
            options::EXTENSION,
            EXTENSION_CONTEXT,
            |ssl, _, _| Ok(ssl.ex_data(*OPTIONS).map(|(options, _)| options.to_bytes())),
            |ssl, _, body, _| {
                ssl.ex_data(*OPTIONS).map(|(_, announced)| announced.set(Notice::from_bytes(body)));
                Ok(())
            },
        )?;
        let throwaway = new_context("X25519")?.build();
        Ok(Self { real: builder.build(), throwaway, server_name: server_name.into() })
    }

    fn new_ssl(&self, alpn: Option<&str>) -> Result<Ssl, ErrorStack> {
        let mut ssl = ffi::new_ssl(&self.real)?;
        ssl.set_connect_state();
        if let Ok(address) = self.server_name.parse::<IpAddr>() {
            ssl.param_mut().set_ip(address)?;
        } else {
            ffi::x509::expect_host(&mut ssl, &self.server_name)?;
            ssl.set_hostname(&self.server_name)?;
        }
        if let Some(protocol) = alpn {
            ssl.set_alpn_protos(&alpn_list(protocol))?;
        }
        Ok(ssl)
    }

    /// Makes OpenSSL store the PSK's early secret in its session.
    ///
    /// On some paths `tls_parse_stoc_psk` replaces a connection's early secret with the session's,
    /// which is zeros unless a hello without early data has used that session. A server could
    /// then finish the handshake without knowing the PSK.
    fn prime(&self, psk: &Arc<Psk>) -> Result<(), ErrorStack> {
        let mut ssl = ffi::new_ssl(&self.throwaway)?;
        ssl.set_connect_state();
        ffi::set_psk(&ssl, psk.clone());
        match Engine::new(ssl)?.handshake() {
            Ok(Progress::NeedsInput) => Ok(()),
            _ => Err(ErrorStack::get()),
        }
    }

    /// Takes the flawed path on purpose, by abandoning a blocked write of early data, and sees
    /// whether the handshake still agrees with a server that has the PSK and no certificate.
    fn keeps_its_psk(&self, primed: bool) -> Result<bool, ErrorStack> {
        let mut client = ffi::new_ssl(&self.throwaway)?;
        client.set_connect_state();
        let mut server = ffi::new_ssl(&self.throwaway)?;
        server.set_accept_state();
        let secret = SharedSecret::derive("self-test", &[]);
        // Longer than OpenSSL's own write buffer, so that the hello itself blocks.
        let psk = Psk::new(&client, vec![1; 8192], &secret, None)?;
        if primed {
            self.prime(&psk)?;
        }
        ffi::set_psk(&client, psk.clone());
        ffi::set_psk(&server, psk);

        let (mut client, mut server) = (Engine::new(client)?, Engine::new(server)?);
        client.buffers().stalled = true;
        let blocked = client.write_early(b"x").is_err();
        client.buffers().stalled = false;

        let _ = client.handshake();
        server.buffers().incoming = std::mem::take(&mut client.buffers().outgoing);
        let _ = server.handshake();
        client.buffers().incoming = std::mem::take(&mut server.buffers().outgoing);
        let finished = matches!(client.handshake(), Ok(Progress::Done(())));
        Ok(blocked && finished && client.ssl().session_reused())
    }
}

/// The shortest hello that still works with any usual certificate.
fn compact_context() -> Result<SslContextBuilder, ErrorStack> {
    let mut builder = new_context("X25519")?;
    builder.clear_options(SslOptions::ENABLE_MIDDLEBOX_COMPAT);
    builder.set_sigalgs_list(
        "ecdsa_secp256r1_sha256:ecdsa_secp384r1_sha384:ecdsa_secp521r1_sha512:ed25519:ed448:\
         rsa_pss_rsae_sha256:rsa_pss_pss_sha256:rsa_pkcs1_sha256",
    )?;
    Ok(builder)
}

/// What the server said about this connection's flight. Trust it only after the handshake.
pub(crate) fn answer(ssl: &SslRef) -> Option<Verdict> {
    ssl.ex_data(*ANSWER)?.get().copied()
}

/// The receipt that the server's stream starts with, if any. Trust it only after the handshake.
pub(crate) fn notice(ssl: &SslRef) -> Option<Notice> {
    ssl.ex_data(*OPTIONS)?.1.get().copied()
}

/// A PSK as the DER session that stock OpenSSL programs load.
pub(crate) fn session_der(
    secret: &SharedSecret,
    alpn: Option<&str>,
) -> Result<Vec<u8>, ErrorStack> {
    let ssl = Ssl::new(&new_context("X25519")?.build())?;
    Psk::new(&ssl, Vec::new(), secret, alpn)?.session_der()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_old_sending_key_is_replaced_before_the_next_write() {
        let context = new_context("X25519").unwrap().build();
        let [mut client, mut server] =
            [SslRef::set_connect_state, SslRef::set_accept_state].map(|choose_side| {
                let (mut ssl, secret) =
                    (ffi::new_ssl(&context).unwrap(), SharedSecret::derive("test", &[]));
                choose_side(&mut ssl);
                ffi::set_psk(&ssl, Psk::new(&ssl, vec![1], &secret, None).unwrap());
                Engine::new(ssl).unwrap()
            });
        let carry = |from: &mut Engine, to: &mut Engine| {
            to.buffers().incoming = std::mem::take(&mut from.buffers().outgoing);
            to.buffers().incoming.len()
        };
        for _ in 0..2 {
            client.handshake().unwrap();
            carry(&mut client, &mut server);
            server.handshake().unwrap();
            carry(&mut server, &mut client);
        }
        // A record adds 22 bytes, and a KeyUpdate message has 5.
        for (minutes, len) in [(59, 23), (1, 50), (59, 23)] {
            tokio::time::advance(std::time::Duration::from_secs(60 * minutes)).await;
            client.write(b"x").unwrap();
            assert_eq!(carry(&mut client, &mut server), len);
            assert!(matches!(server.read(&mut [0; 2]), Ok(Progress::Done(1))));
        }
    }

    /// If the second half fails, OpenSSL has been fixed and priming can go.
    #[test]
    fn priming_is_what_makes_the_self_test_pass() {
        let context = Context::untested(compact_context().unwrap(), "localhost", None).unwrap();
        assert!(context.keeps_its_psk(true).unwrap());
        assert!(!context.keeps_its_psk(false).unwrap());
    }
}
