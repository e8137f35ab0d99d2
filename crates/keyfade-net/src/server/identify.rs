//! Finds out who a client is, before the application sees its connection.

use std::io;

use keyfade_flight::admission::Verdict;
use keyfade_flight::proof::{Binding, Form, PREFIX_LEN, Proof};
use keyfade_flight::receipt;
use keyfade_flight::{EarlyData, Refusal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use zeroize::Zeroizing;

use super::Server;
use super::admitted::Admitted;
use super::credentials::Credentials;
use crate::error::Error;
use crate::opening::{Connection, Peer};
use crate::tls::server::Handshake;

/// Why a client gets no further.
enum Stop {
    Refused(Refusal),
    Failed(io::Error),
}

impl Server {
    /// Reads the client's proof, if it sends one, and lets the client in or not. No connection gets to
    /// the application or the key in any other way.
    pub(crate) async fn identify(
        &self,
        stream: &mut impl Connection,
        handshake: &Handshake,
        credentials: &Credentials,
    ) -> Result<Admitted, Error> {
        let upstream = credentials.route.upstream.clone();
        let mut admitted = Admitted { upstream, receipt: handshake.notice };
        let identify = async {
            let decision = match self.decide_on_client(stream, handshake, credentials).await {
                Ok(()) => Ok(()),
                Err(Stop::Refused(refusal)) => Err(refusal),
                Err(Stop::Failed(cause)) => return Err(Error::handshake(cause)),
            };
            if let Err(refusal) = decision {
                self.0.counters.count_refusal(refusal);
                admitted.refuse(stream, refusal).await;
                return Err(Error::refused(refusal));
            }
            let is_final = !handshake.has_upstream || handshake.wants_key;
            if admitted.receipt.take_if(|_| is_final).is_some() {
                stream.write_all(&receipt::encode(Ok(()))).await.map_err(Error::handshake)?;
            }
            Ok(())
        };
        let identified = tokio::time::timeout(self.handshake_timeout(), identify).await;
        let identified = identified.unwrap_or_else(|late| Err(Error::handshake(late.into())));
        self.count(
            handshake.verdict_if_admitted.filter(|&it| it != Verdict::Accept || identified.is_ok()),
        );
        identified.map(|()| admitted)
    }

    async fn decide_on_client(
        &self,
        stream: &mut impl Connection,
        handshake: &Handshake,
        credentials: &Credentials,
    ) -> Result<(), Stop> {
        let form =
            if handshake.early_data == EarlyData::Accepted { Form::Early } else { Form::Late };
        let has_proof = handshake.greeting.options.is_some_and(|options| options.has_proof);
        let bytes = if has_proof { Some(read_proof(stream).await?) } else { None };
        let proof = bytes.as_ref().map(|bytes| Proof::from_bytes(bytes, form)).transpose()?;
        let mut data = Zeroizing::new(vec![0; proof.as_ref().map_or(0, |proof| proof.data_len)]);
        stream.read_exact(&mut data).await?;

        let mut certificate = Vec::new();
        let name = credentials.policy.admit(|| {
            let authorities = credentials.client_authorities.as_ref().ok_or(Refusal::Untrusted)?;
            let Some((proof, bytes)) = proof.zip(bytes.as_ref()) else {
                let subject = authorities.verify(&handshake.client_chain)?;
                certificate = handshake.client_chain[0].to_der().map_err(|_| Refusal::Malformed)?;
                return Ok(subject);
            };
            if form == Form::Early && !stream.end_early_data(bytes.len() + data.len()) {
                return Err(Refusal::UnsignedData);
            }
            let catalog = self.0.gate.keys().catalog();
            let key_digest = handshake.offer.as_ref().and_then(|offer| offer.checked_key(&catalog));
            let binding = Binding {
                form,
                exported: stream.export(form).map_err(|_| Refusal::BadSignature)?,
                key_digest: key_digest.as_ref().map_or(&[], |digest| digest),
                server_name: &handshake.greeting.server_name,
                alpn: &handshake.alpn,
            };
            certificate = proof.chain[0].into();
            authorities.verify_proof(&proof, &binding.message(&proof.chain, &data))
        })?;
        stream.opening().peer = name.map(|name| Peer { name, certificate });
        stream.opening().signed_data = (data, 0);
        Ok(())
    }
}

async fn read_proof(stream: &mut impl Connection) -> Result<Zeroizing<Vec<u8>>, Stop> {
    let mut prefix = [0; PREFIX_LEN];
    stream.read_exact(&mut prefix).await?;
    let mut bytes = Zeroizing::new(vec![0; Proof::size(&prefix)?]);
    bytes[..PREFIX_LEN].copy_from_slice(&prefix);
    stream.read_exact(&mut bytes[PREFIX_LEN..]).await?;
    Ok(bytes)
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Failed(cause)
    }
}
