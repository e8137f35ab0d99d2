use std::sync::{Arc, Mutex};

use keyfade_core::lock;
use keyfade_flight::Refusal;
use keyfade_flight::access::{Policy, Subject};
use keyfade_flight::admission::KeyDigest;
use keyfade_flight::offer::Greeting;
use keyfade_flight::proof::{Binding, Form, PREFIX_LEN, Proof};
use keyfade_flight::receipt;

use crate::handles::Object;

/// A client whose hello a server has read, and which it has yet to let in.
#[derive(Debug)]
pub struct Applicant {
    policy: Arc<Policy>,
    greeting: Greeting,
    key_digest: Option<KeyDigest>,
    subject: Mutex<Subject>,
}

/// What the TLS library is to verify: the chain first, and then its signature on the message.
#[derive(Debug)]
pub struct Claim<'a> {
    pub chain: &'a [&'a [u8]],
    pub message: &'a [u8],
    pub signature: &'a [u8],
}

/// A server's decision on a client.
#[derive(Debug)]
pub struct Entry {
    /// The client's name, if certificates are required.
    pub name: Result<Option<String>, Refusal>,
    /// What the server's stream starts with.
    pub receipt: Option<[u8; receipt::LEN]>,
    /// How many of the bytes that were read are not for the application.
    pub proof_len: usize,
}

impl Applicant {
    pub(super) fn new(policy: Arc<Policy>, greeting: Greeting, key: Option<KeyDigest>) -> Self {
        Self { policy, greeting, key_digest: key, subject: Mutex::default() }
    }

    pub fn sends_receipt(&self) -> bool {
        self.policy.notice(self.greeting.options, false).is_some()
    }

    pub fn asks_in_handshake(&self) -> bool {
        self.policy.asks_in_handshake(self.greeting.options)
    }

    /// How many bytes of the client's stream [`Self::decide`] needs, as far as `read` shows.
    pub fn needed_len(&self, form: Form, read: &[u8]) -> usize {
        if !self.has_proof() {
            return 0;
        }
        let Ok(size) = Proof::size(read) else { return PREFIX_LEN };
        let proof = read.get(..size).and_then(|bytes| Proof::from_bytes(bytes, form).ok());
        size + proof.map_or(0, |proof| proof.data_len)
    }

    /// Reports a name in the client's certificate. Bytes that are not UTF-8 count as an unusable name.
    pub fn add_name(&self, is_common_name: bool, name: &[u8]) {
        let Subject { common_names, dns_names } = &mut *lock(&self.subject);
        let names = if is_common_name { common_names } else { dns_names };
        names.push(str::from_utf8(name).unwrap_or_default().into());
    }

    /// Lets the client in or not, given all that has been `read` of its stream.
    ///
    /// `verify` checks a claim, or without one the handshake's certificate, and reports its
    /// [names](Self::add_name). The key's digest and the server name come from the hello, not `binding`.
    pub fn decide(
        &self,
        binding: Binding<'_>,
        read: &[u8],
        verify: impl FnOnce(Option<Claim<'_>>) -> Result<(), Refusal>,
    ) -> Entry {
        let binding = Binding {
            key_digest: self.key_digest.as_ref().map_or(&[], |digest| digest),
            server_name: &self.greeting.server_name,
            ..binding
        };
        let proof_len = if self.has_proof() { Proof::size(read).unwrap_or(0) } else { 0 };
        let name = || {
            let (bytes, data) = read.split_at_checked(proof_len).ok_or(Refusal::Malformed)?;
            let proof = self.has_proof().then(|| Proof::from_bytes(bytes, binding.form));
            let proof = proof.transpose()?;
            self.policy.admit(|| {
                match proof {
                    None => verify(None)?,
                    Some(proof) if data.len() != proof.data_len => Err(Refusal::UnsignedData)?,
                    Some(Proof { chain, signature, .. }) => {
                        let message = &binding.message(&chain, data);
                        verify(Some(Claim { chain: &chain, message, signature }))?
                    }
                }
                Ok(std::mem::take(&mut *lock(&self.subject)))
            })
        };
        let name = name();
        let decision = name.as_ref().map(drop).map_err(|&refusal| refusal);
        Entry { name, receipt: self.sends_receipt().then(|| receipt::encode(decision)), proof_len }
    }

    fn has_proof(&self) -> bool {
        self.greeting.options.is_some_and(|options| options.has_proof)
    }
}

impl Object for Applicant {
    const NAME: &str = "applicant";
}
