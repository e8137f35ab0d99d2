//! How a stream opens over either transport: a client's proof one way, and the server's receipt the
//! other. The application sees neither.

use std::io;
use std::task::{Context, Poll, ready};

use keyfade_flight::Refusal;
use keyfade_flight::proof::Form;
use keyfade_flight::receipt;
use openssl::ssl::SslRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use zeroize::Zeroizing;

use crate::error::Error;

/// A client that has proved its identity with a certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub(crate) name: String,
    pub(crate) certificate: Vec<u8>,
}

impl Peer {
    /// The certificate's common name or, if it has none, its first DNS name. It has 1 to 255 bytes and
    /// no control characters.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The client's own certificate, in DER.
    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }
}

#[derive(Default)]
pub(crate) struct Opening {
    pub(crate) peer: Option<Peer>,
    /// Early data that a server has read to check its signature, and how much of it is passed on.
    pub(crate) signed_data: (Zeroizing<Vec<u8>>, usize),
    /// As much of the receipt as a client has read, if the server sends one.
    pub(crate) receipt: Option<Vec<u8>>,
}

impl Opening {
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        receipt::decode(self.receipt.as_ref()?).ok()?.err()
    }
}

/// A TLS or QUIC stream.
pub(crate) trait Connection: AsyncRead + AsyncWrite + Unpin {
    fn opening(&mut self) -> &mut Opening;

    /// Reads what the peer sent, with no regard for the opening.
    fn poll_read_wire(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>>;

    fn export(&mut self, form: Form) -> io::Result<[u8; 32]>;

    /// Call it on a server that has read exactly `len` bytes. It returns false if more have come as
    /// early data, and otherwise makes sure that no more are taken as early data.
    fn end_early_data(&mut self, len: usize) -> bool;

    /// Reads what is for the application.
    fn poll_read_opened(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_receipt(cx))?;
        let signed = &mut self.opening().signed_data;
        let waiting = &signed.0[signed.1..];
        if waiting.is_empty() {
            *signed = Default::default();
            return self.poll_read_wire(cx, buffer);
        }
        let len = waiting.len().min(buffer.remaining());
        buffer.put_slice(&waiting[..len]);
        signed.1 += len;
        Poll::Ready(Ok(()))
    }

    /// Waits for the receipt, if one is due. A refusal is reported at every call.
    fn poll_receipt(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Some(len @ ..receipt::LEN) = self.opening().receipt.as_ref().map(Vec::len) {
            let mut bytes = [0; receipt::LEN];
            let mut part = ReadBuf::new(&mut bytes[len..]);
            ready!(self.poll_read_wire(cx, &mut part))?;
            if part.filled().is_empty() {
                return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
            }
            self.opening().receipt.get_or_insert_default().extend(part.filled());
        }
        Poll::Ready(match self.opening().receipt.as_deref().map(receipt::decode) {
            None | Some(Ok(Ok(()))) => Ok(()),
            Some(Ok(Err(refusal))) => {
                Err(io::Error::new(io::ErrorKind::PermissionDenied, Error::refused(refusal)))
            }
            Some(Err(damage)) => Err(io::Error::new(io::ErrorKind::InvalidData, damage)),
        })
    }
}

/// TLS's export for a proof.
pub(crate) fn export(ssl: &SslRef, form: Form) -> io::Result<[u8; 32]> {
    let mut exported = [0; 32];
    match form {
        Form::Early => ssl.export_keying_material_early(&mut exported, form.label(), &[])?,
        Form::Late => ssl.export_keying_material(&mut exported, form.label(), Some(&[]))?,
    }
    Ok(exported)
}
