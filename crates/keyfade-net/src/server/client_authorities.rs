//! Verifies a client's chain and signature against the authorities that vouch for clients.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;

use keyfade_core::lock;
use keyfade_flight::Refusal;
use keyfade_flight::access::{Subject, refusal_for};
use keyfade_flight::proof::{MAX_CERTIFICATES, Proof};
use openssl::nid::Nid;
use openssl::x509::store::X509Store;
use openssl::x509::{X509, X509PurposeId};

use crate::authorities::{self, Authorities};
use crate::error::{Error, Internal};
use crate::signature::Algorithm;

const MAX_PARSED_ISSUERS: usize = 64;

pub(super) struct ClientAuthorities {
    pub(super) authorities: Authorities,
    store: X509Store,
    /// Intermediates from proofs that passed, by their bytes. Parsing one costs as much as checking a
    /// signature. Being here confers no trust: each chain is verified whole.
    parsed_issuers: Mutex<HashMap<Vec<u8>, X509>>,
}

impl ClientAuthorities {
    pub(super) fn load(ca_file: &Path, crl_file: Option<&Path>) -> Result<Self, Error> {
        let authorities = Authorities::load(Some(ca_file), crl_file)?;
        if let Some(path) = crl_file.filter(|_| !authorities.knows_a_list_s_issuer()) {
            tracing::warn!(
                "no list in {path:?} is from an authority in {ca_file:?}; unless one is from the \
                 intermediate that issues clients' certificates, every client will be refused"
            );
        }
        let store = authorities.store(X509PurposeId::SSL_CLIENT).or_fail()?;
        Ok(Self { authorities, store, parsed_issuers: Mutex::default() })
    }

    /// The chain is checked first, so that a stranger cannot choose the key for the signature's check.
    pub(super) fn verify_proof(
        &self,
        proof: &Proof<'_>,
        message: &[u8],
    ) -> Result<Subject, Refusal> {
        let parse = |der: &&[u8]| {
            let known = lock(&self.parsed_issuers).get(*der).cloned();
            known.map_or_else(|| X509::from_der(der), Ok).map_err(|_| Refusal::Malformed)
        };
        let chain = proof.chain.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let subject = self.verify(&chain)?;
        let key = chain[0].public_key().map_err(|_| Refusal::WeakKey)?;
        let is_signed =
            Algorithm::of(&key).ok_or(Refusal::WeakKey)?.verifies(&key, message, proof.signature);
        if !is_signed {
            return Err(Refusal::BadSignature);
        }
        let mut parsed = lock(&self.parsed_issuers);
        if parsed.len() >= MAX_PARSED_ISSUERS {
            parsed.clear();
        }
        parsed.extend(proof.chain.iter().map(|der| der.to_vec()).zip(chain).skip(1));
        Ok(subject)
    }

    pub(super) fn verify(&self, chain: &[X509]) -> Result<Subject, Refusal> {
        let certificate = chain.first().ok_or(Refusal::NoCertificate)?;
        if chain.len() > MAX_CERTIFICATES {
            return Err(Refusal::Malformed);
        }
        authorities::verify(&self.store, chain).map_err(|error| refusal_for(error.as_raw()))?;
        let common_names = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
        let common_names =
            common_names.map(|entry| entry.data().to_string().map_err(|_| Refusal::BadName));
        let alternatives = certificate.subject_alt_names().into_iter().flatten();
        Ok(Subject {
            common_names: common_names.collect::<Result<_, _>>()?,
            dns_names: alternatives.filter_map(|name| name.dnsname().map(String::from)).collect(),
        })
    }
}
