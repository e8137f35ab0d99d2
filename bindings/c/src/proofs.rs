//! The library's half of client certificates in `keyfade_openssl.c`. The glue of the first release
//! calls none of this.

use std::ffi::{c_char, c_int, c_void};
use std::net::IpAddr;
use std::ptr;

use keyfade_bindings::tls::{
    self, Applicant, Binding, Claim, Form, Identity, Proofs, Refusal, refusal_for,
};
use keyfade_bindings::{Error, Result};

use crate::bytes::{allocate, give_bytes, keyfade_bytes};
use crate::connections::{keyfade_client, keyfade_server_options};
use crate::handle::{Handle, give_handle, object};
use crate::status::{keyfade_status, status};
use crate::tls::{
    extensions, flight_output, keyfade_tls_attempt, keyfade_tls_find_extension, keyfade_tls_flight,
    keyfade_tls_pin, keyfade_tls_purpose, keyfade_tls_server, start_server,
};
use keyfade_bindings::c::{array, output, text};

/// The TLS extension that carries a client's options, and a server's promise of a receipt.
pub const KEYFADE_TLS_OPTIONS_EXTENSION: u16 = 0xff6c;
/// The length of a server's receipt.
pub const KEYFADE_TLS_RECEIPT_LEN: usize = 6;

// cbindgen can only copy a literal.
const _: () = assert!(
    KEYFADE_TLS_OPTIONS_EXTENSION == tls::OPTIONS_EXTENSION
        && KEYFADE_TLS_RECEIPT_LEN == tls::RECEIPT_LEN
);

/// A client whose hello a server has read, and which it has yet to let in.
pub struct keyfade_tls_applicant;

impl Handle for keyfade_tls_applicant {
    type Object = Applicant;
}

/// Bytes that are only lent.
#[repr(C)]
pub struct keyfade_tls_slice {
    pub data: *const u8,
    pub len: usize,
}

/// What ties a client's proof to one connection.
#[repr(C)]
pub struct keyfade_tls_binding {
    /// The proof travels in early data.
    pub is_early: bool,
    /// TLS's export for keyfade_tls_proof_label, with an empty context.
    pub exported: [u8; 32],
    /// Only a client gives this. A server's comes from the hello.
    pub server_name: keyfade_tls_slice,
    pub alpn: keyfade_tls_slice,
}

/// How a server's handshake is to go on.
#[repr(C)]
#[derive(Default)]
pub struct keyfade_tls_greeting {
    /// The server answers the options extension, and starts its stream with a receipt.
    pub sends_receipt: bool,
    /// TLS itself must ask for the client's certificate.
    pub asks_in_handshake: bool,
}

/// What a client's proof claims: that the first of these DER certificates has signed the message.
#[repr(C)]
pub struct keyfade_tls_claim {
    pub chain: *const keyfade_tls_slice,
    pub chain_len: usize,
    pub message: keyfade_tls_slice,
    pub signature: keyfade_tls_slice,
}

/// What the TLS library made of a client's certificate.
#[repr(C)]
#[allow(dead_code, reason = "only C makes them")]
pub enum keyfade_tls_finding {
    KEYFADE_TLS_NO_CERTIFICATE,
    KEYFADE_TLS_UNREADABLE,
    KEYFADE_TLS_BAD_CHAIN,
    KEYFADE_TLS_UNSUPPORTED_KEY,
    KEYFADE_TLS_BAD_SIGNATURE,
    KEYFADE_TLS_VERIFIED,
}

/// Checks a claim or, if that is null, the certificate in the handshake. It reports the names with
/// keyfade_tls_applicant_add_name, and for a bad chain it gives OpenSSL's X509_V_ERR code.
pub type keyfade_tls_verify = Option<
    unsafe extern "C" fn(
        connection: *mut c_void,
        claim: *const keyfade_tls_claim,
        chain_error: *mut c_int,
    ) -> keyfade_tls_finding,
>;

/// A server's decision on a client. Whatever does not apply is empty. Free both kinds of bytes.
#[repr(C)]
pub struct keyfade_tls_entry {
    /// What the server's stream starts with, whether or not the client is refused.
    pub receipt: keyfade_bytes,
    /// The name of a client that is let in by its certificate, with a final zero.
    pub name: keyfade_bytes,
    /// How many of the bytes that were read are not for the application.
    pub proof_len: usize,
}

/// A client's DER certificates, starting with its own.
#[repr(C)]
pub struct keyfade_tls_identity {
    pub chain: *const keyfade_tls_slice,
    pub chain_len: usize,
    pub max_signature_len: usize,
}

/// What a client's hello needs besides its flight.
#[repr(C)]
pub struct keyfade_tls_hello {
    /// The body of the options extension.
    pub options: keyfade_bytes,
    /// How much early data fits behind the proof, if there is one.
    pub room: usize,
}

/// The label of the TLS export for a proof. It lasts for ever.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_tls_proof_label(is_early: bool) -> keyfade_tls_slice {
    form(is_early).label().as_bytes().into()
}

/// Like keyfade_tls_server_start, and publishes that the server reads proofs. Every connection must
/// then pass keyfade_tls_server_greet and keyfade_tls_applicant_decide.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_server_start_with_proofs(
    state_directory: *const c_char,
    options: *const keyfade_server_options,
    pins: *const keyfade_tls_pin,
    pin_count: usize,
    requires_certificates: bool,
    out: *mut *mut keyfade_tls_server,
) -> keyfade_status {
    let proofs = if requires_certificates { Proofs::Required } else { Proofs::Stripped };
    give_handle(out, || start_server(state_directory, options, pins, pin_count, proofs))
}

/// Adds to the names that a server lets in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_server_allow_client(
    server: *mut keyfade_tls_server,
    name: *const c_char,
) -> keyfade_status {
    status(|| object(server)?.allow_client(text(name, "the name")?))
}

/// Like keyfade_tls_server_admit, and also reads what the hello says about its sender. `address` is
/// the client's IP address in 4 or 16 bytes, or empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_server_greet(
    server: *mut keyfade_tls_server,
    find: keyfade_tls_find_extension,
    hello: *mut c_void,
    address: keyfade_tls_slice,
    flight: *mut keyfade_tls_flight,
    greeting: *mut keyfade_tls_greeting,
    out: *mut *mut keyfade_tls_applicant,
) -> keyfade_status {
    give_handle(out, || {
        let flight = flight_output(flight)?;
        let greeting = output(greeting, Default::default(), "the output pointer for the greeting")?;
        let address = address.read("the address")?;
        let address = (<[u8; 4]>::try_from(address).map(IpAddr::from))
            .or(<[u8; 16]>::try_from(address).map(IpAddr::from));
        let (applicant, made) = object(server)?.greet(extensions(find, hello)?, address.ok())?;
        flight.write(made.into());
        greeting.write(keyfade_tls_greeting {
            sends_receipt: applicant.sends_receipt(),
            asks_in_handshake: applicant.asks_in_handshake(),
        });
        Ok(applicant)
    })
}

/// How many bytes of the client's stream the decision needs. Ask again until that many are `read`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_applicant_needed_len(
    applicant: *const keyfade_tls_applicant,
    is_early: bool,
    read: keyfade_tls_slice,
    out: *mut usize,
) -> keyfade_status {
    status(|| {
        output(out, 0, "the output pointer for the length")?
            .write(object(applicant)?.needed_len(form(is_early), read.read("the stream")?));
        Ok(())
    })
}

/// Reports a common name or a DNS name of the client's certificate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_applicant_add_name(
    applicant: *mut keyfade_tls_applicant,
    is_common_name: bool,
    name: keyfade_tls_slice,
) -> keyfade_status {
    status(|| {
        object(applicant)?.add_name(is_common_name, name.read("the name")?);
        Ok(())
    })
}

/// Lets a client in, or fails with the cause. In either case, send the receipt first of all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_applicant_decide(
    applicant: *mut keyfade_tls_applicant,
    binding: *const keyfade_tls_binding,
    read: keyfade_tls_slice,
    verify: keyfade_tls_verify,
    connection: *mut c_void,
    out: *mut keyfade_tls_entry,
) -> keyfade_status {
    status(|| {
        let empty = keyfade_tls_entry { receipt: allocate(&[]), name: allocate(&[]), proof_len: 0 };
        let out = output(out, empty, "the output pointer for the decision")?.as_mut();
        let verify = verify.ok_or_else(|| Error::usage("the function is null"))?;
        let check = |claim: Option<Claim<'_>>| {
            let chain = claim.iter().flat_map(|claim| claim.chain).map(|&der| der.into());
            let chain: Vec<keyfade_tls_slice> = chain.collect();
            let claim = claim.map(|claim| keyfade_tls_claim {
                chain: chain.as_ptr(),
                chain_len: chain.len(),
                message: claim.message.into(),
                signature: claim.signature.into(),
            });
            let (claim, mut chain_error) = (claim.as_ref().map_or(ptr::null(), ptr::from_ref), 0);
            verify(connection, claim, &mut chain_error).into_result(chain_error)
        };
        let (binding, read) = (read_binding(binding)?, read.read("the stream")?);
        let entry = object(applicant)?.decide(binding, read, check);
        out.receipt = allocate(entry.receipt.as_ref().map_or(&[], |receipt| receipt));
        let name =
            entry.name.map_err(|why| Error::other(format_args!("refused a client: {why}")))?;
        out.name = allocate(name.map(|name| name + "\0").unwrap_or_default().as_bytes());
        out.proof_len = entry.proof_len;
        Ok(())
    })
}

/// Like keyfade_tls_attempt_start, for a client that sends options and reads receipts. `identity` is
/// null if it has no certificate.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_attempt_start_with_proofs(
    client: *mut keyfade_client,
    purpose: keyfade_tls_purpose,
    verifies: bool,
    identity: *const keyfade_tls_identity,
    flight: *mut keyfade_tls_flight,
    hello: *mut keyfade_tls_hello,
    out: *mut *mut keyfade_tls_attempt,
) -> keyfade_status {
    give_handle(out, || {
        let flight = flight_output(flight)?;
        let empty = keyfade_tls_hello { options: allocate(&[]), room: 0 };
        let hello = output(hello, empty, "the output pointer for the hello")?;
        let identity = identity.as_ref().map(|identity| {
            let chain = array(identity.chain, identity.chain_len, "the chain")?;
            let chain = chain.iter().map(|der| der.read("a certificate"));
            Identity::new(&chain.collect::<Result<Vec<_>>>()?, identity.max_signature_len)
        });
        let (attempt, made) =
            object(client)?.start(purpose.into(), verifies, identity.transpose()?)?;
        hello.write(keyfade_tls_hello { options: allocate(&made.options), room: attempt.room() });
        flight.write(made.into());
        Ok(attempt)
    })
}

/// The message that a client signs for its proof. `data` is the early data behind an early proof.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_attempt_message(
    attempt: *const keyfade_tls_attempt,
    binding: *const keyfade_tls_binding,
    data: keyfade_tls_slice,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || object(attempt)?.message(read_binding(binding)?, data.read("the data")?))
}

/// The proof that carries the signature on that message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_attempt_proof(
    attempt: *const keyfade_tls_attempt,
    data_len: usize,
    signature: keyfade_tls_slice,
    out: *mut keyfade_bytes,
) -> keyfade_status {
    give_bytes(out, || object(attempt)?.proof(data_len, signature.read("the signature")?))
}

/// Stops early data until a refresh succeeds. Call it when TLS refuses the server's certificate.
#[unsafe(no_mangle)]
pub extern "C" fn keyfade_tls_attempt_distrust(
    attempt: *mut keyfade_tls_attempt,
) -> keyfade_status {
    status(|| object(attempt).map(|attempt| attempt.distrust()))
}

/// Succeeds if the receipt lets the client in. `refused` tells a refusal, after which none of the
/// client's data was delivered, from a damaged receipt.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn keyfade_tls_read_receipt(
    receipt: keyfade_tls_slice,
    refused: *mut bool,
) -> keyfade_status {
    status(|| {
        let refused = output(refused, false, "the output pointer for the answer")?;
        let decision = tls::read_receipt(receipt.read("the receipt")?)?;
        refused.write(decision.is_err());
        decision
    })
}

fn form(is_early: bool) -> Form {
    if is_early { Form::Early } else { Form::Late }
}

unsafe fn read_binding<'a>(binding: *const keyfade_tls_binding) -> Result<Binding<'a>> {
    let binding = binding.as_ref().ok_or_else(|| Error::usage("the binding is null"))?;
    Ok(Binding {
        form: form(binding.is_early),
        exported: binding.exported,
        key_digest: &[],
        server_name: binding.server_name.read("the server name")?,
        alpn: binding.alpn.read("the ALPN protocol")?,
    })
}

impl keyfade_tls_finding {
    fn into_result(self, chain_error: c_int) -> std::result::Result<(), Refusal> {
        Err(match self {
            Self::KEYFADE_TLS_NO_CERTIFICATE => Refusal::NoCertificate,
            Self::KEYFADE_TLS_UNREADABLE => Refusal::Malformed,
            Self::KEYFADE_TLS_BAD_CHAIN => refusal_for(chain_error),
            Self::KEYFADE_TLS_UNSUPPORTED_KEY => Refusal::WeakKey,
            Self::KEYFADE_TLS_BAD_SIGNATURE => Refusal::BadSignature,
            Self::KEYFADE_TLS_VERIFIED => return Ok(()),
        })
    }
}

impl keyfade_tls_slice {
    unsafe fn read<'a>(&self, name: &str) -> Result<&'a [u8]> {
        array(self.data, self.len, name)
    }
}

impl From<&[u8]> for keyfade_tls_slice {
    fn from(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), len: bytes.len() }
    }
}
