//! Ordinary TLS 1.3 on the same link, to compare with: X25519, and one P-256 certificate.
//!
//! It is set up to be as short as OpenSSL makes it, with one ticket and no middlebox compatibility.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use keyfade_core::lock;
use keyfade_net::test_ca::{Issued, Request, Role};
use keyfade_vault::platform::fast_open;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslFiletype, SslMethod, SslOptions, SslSession,
    SslSessionCacheMode, SslStream, SslVerifyMode, SslVersion,
};
use rustix::net::{AddressFamily, SocketType};

use super::Link;
use super::service::REQUEST_LEN;
use crate::Result;

const NAME: &str = "a.test";

/// It answers each request with as many bytes, for as long as the process lives.
#[derive(Clone, Debug)]
pub(super) struct StockServer {
    port: u16,
    files: Arc<tempfile::TempDir>,
}

pub(super) struct StockClient {
    server: SocketAddr,
    context: SslContext,
    /// Absent if the client makes full handshakes.
    session: Option<Arc<Mutex<Option<SslSession>>>>,
}

impl StockServer {
    pub(super) fn start(link: &Link, issues_tickets: bool) -> Result<Self> {
        let (files, root) = (Arc::new(tempfile::tempdir()?), Issued::root("root")?);
        root.write(files.path(), "root")?;
        let (chain, key) =
            root.issue(Request::new(Role::Server, NAME))?.write(files.path(), "server")?;
        let mut context = context()?;
        context.set_certificate_file(chain, SslFiletype::PEM)?;
        context.set_private_key_file(key, SslFiletype::PEM)?;
        context.set_num_tickets(issues_tickets.into())?;
        context.set_max_early_data(REQUEST_LEN as u32)?;
        let context = context.build();
        let port = link.server.run(async move {
            let listener = TcpListener::bind("0.0.0.0:0")?;
            fast_open::enable_for_listener(&listener, 256)?;
            let port = listener.local_addr()?.port();
            std::thread::spawn(move || {
                for socket in listener.incoming().flatten() {
                    let context = context.clone();
                    std::thread::spawn(move || answer(&context, socket));
                }
            });
            Ok(port)
        })?;
        Ok(Self { port, files })
    }

    /// With `resumes`, each connection after the first uses Fast Open and 0-RTT.
    pub(super) fn client(&self, address: Ipv4Addr, resumes: bool) -> Result<StockClient> {
        let (mut context, session) = (context()?, Arc::<Mutex<_>>::default());
        context.set_ca_file(self.files.path().join("root.pem"))?;
        context.set_verify(SslVerifyMode::PEER);
        context.set_session_cache_mode(SslSessionCacheMode::CLIENT);
        let latest = session.clone();
        context.set_new_session_callback(move |_, session| *lock(&latest) = Some(session));
        let server = (address, self.port).into();
        Ok(StockClient { server, context: context.build(), session: resumes.then_some(session) })
    }
}

impl StockClient {
    /// The time until the reply's last byte. It blocks.
    pub(super) fn request(&self) -> Result<Duration> {
        let start = Instant::now();
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        self.session.iter().try_for_each(|_| fast_open::enable_for_client(&socket))?;
        rustix::net::connect(&socket, &self.server)?;
        let (socket, mut ssl) = (TcpStream::from(socket), Ssl::new(&self.context)?);
        socket.set_nodelay(true)?;
        ssl.set_hostname(NAME)?;
        ssl.set_connect_state();
        let session = self.session.as_ref().and_then(|latest| lock(latest).take());
        if let Some(session) = &session {
            #[allow(unsafe_code, reason = "the openssl crate has no safe way to resume")]
            // SAFETY: the session was made by this connection's context.
            unsafe { ssl.set_session(session) }?;
        }
        let mut stream = SslStream::new(ssl, Coalescing(socket, Vec::new()))?;
        match session {
            Some(_) => stream.write_early_data(&[0; REQUEST_LEN]).map(drop)?,
            None => stream.write_all(&[0; REQUEST_LEN])?,
        }
        stream.do_handshake()?;
        stream.read_exact(&mut [0; REQUEST_LEN])?;
        let time = start.elapsed();
        stream.read_to_end(&mut Vec::new())?;
        stream.shutdown()?;
        stream.get_mut().send()?;
        Ok(time)
    }
}

fn answer(context: &SslContext, socket: TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut ssl = Ssl::new(context)?;
    ssl.set_accept_state();
    let (mut stream, mut request) =
        (SslStream::new(ssl, Coalescing(socket, Vec::new()))?, [0; REQUEST_LEN]);
    if stream.read_early_data(&mut request)? > 0 {
        stream.write_early_data(&request)?;
        stream.read_early_data(&mut request)?;
        stream.do_handshake()?;
    } else {
        stream.read_exact(&mut request)?;
        stream.write_all(&request)?;
    }
    stream.shutdown()?;
    Ok(stream.read_to_end(&mut Vec::new()).map(drop)?)
}

fn context() -> Result<SslContextBuilder> {
    let mut context = SslContext::builder(SslMethod::tls())?;
    context.set_min_proto_version(Some(SslVersion::TLS1_3))?;
    context.set_ciphersuites("TLS_AES_128_GCM_SHA256")?;
    context.set_groups_list("X25519")?;
    context.clear_options(SslOptions::ENABLE_MIDDLEBOX_COMPAT);
    Ok(context)
}

/// Sends all that was written just before the next read, so that a flight takes the fewest packets.
#[derive(Debug)]
struct Coalescing(TcpStream, Vec<u8>);

impl Coalescing {
    fn send(&mut self) -> std::io::Result<()> {
        self.0.write_all(&std::mem::take(&mut self.1))
    }
}

impl Read for Coalescing {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.send()?;
        self.0.read(buffer)
    }
}

impl Write for Coalescing {
    fn write(&mut self, data: &[u8]) -> std::io::Result<usize> {
        self.1.write(data)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
