use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use keyfade_core::hosts;
use keyfade_net::{Client, tunnel};
use keyfade_vault::platform;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf, Stdin, Stdout};
use tokio::sync::Notify;

use super::read_server_key;
use super::timer_options::TimerOptions;
use crate::failure::Failure;
use crate::runtime::{self, Hangups, Signals, Stop};
use crate::{listeners, units};

/// The longest that a finished command waits for a key refresh.
const SETTLE: Duration = Duration::from_secs(10);
/// The longest that a stopping tunnel waits for its cache to be written.
const LAST_SAVE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The server, as HOST:PORT
    #[arg(value_name = "ADDR")]
    address: String,
    /// The server's server.pub; without it, the key is fetched on first contact
    #[arg(long, value_name = "FILE")]
    server_key: Option<PathBuf>,
    /// Trust only these PEM certificate authorities [default: the key's pins, else the system's]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Revocation lists for the server's certificate, in PEM or DER
    #[arg(long, value_name = "FILE")]
    crl: Option<PathBuf>,
    /// This client's PEM certificate, followed by any intermediates
    #[arg(long, value_name = "FILE", requires = "cert_key")]
    cert: Option<PathBuf>,
    /// That certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "cert")]
    cert_key: Option<PathBuf>,
    /// The name to ask for and verify [default: the key's, else ADDR's host]
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// Where to keep fetched keys [default: $XDG_CACHE_HOME/keyfade, else ~/.cache/keyfade]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Carry every connection to this local HOST:PORT or unix:PATH, in place of standard input and output
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// How long open connections get to finish after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::parse_duration, requires = "listen")]
    drain: Duration,
    /// Use QUIC, which saves the round trip of TCP's handshake; the server needs --quic too
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "always", ignore_case = true)]
    quic: Option<Quic>,
    /// Save 3,400 bytes a handshake with X25519 and no ML-KEM; this gives up post-quantum secrecy
    #[arg(long)]
    compact: bool,
    /// Put the flight in TCP's first packet; it needs --compact to fit, and the server needs --fast-open too
    #[arg(long)]
    fast_open: bool,
    /// Send data again even if it may have been delivered already
    #[arg(long)]
    idempotent: bool,
    /// Send nothing until the handshake is over
    #[arg(long)]
    no_early_data: bool,
    #[command(flatten)]
    timers: TimerOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Quic {
    /// Use only UDP
    Always,
    /// Fall back to TCP where UDP is blocked, and remember that for a day
    Auto,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut builder = Client::builder(arguments.address)
        .quic(arguments.quic.is_some())
        .compact(arguments.compact)
        .fast_open(arguments.fast_open)
        .idempotent(arguments.idempotent)
        .early_data(!arguments.no_early_data);
    match arguments.quic {
        Some(Quic::Auto) => builder = builder.quic_auto(),
        Some(Quic::Always) if arguments.fast_open => {
            return Err(Failure::usage("--fast-open is for TCP; drop it, or write --quic=auto"));
        }
        _ => {}
    }
    if let Some(keepalive) = arguments.timers.keepalive {
        builder = builder.keepalive(keepalive.0);
    }
    if let Some(timeout) = arguments.timers.idle_timeout {
        builder = builder.idle_timeout(timeout);
    }
    if let Some(path) = arguments.server_key {
        builder = builder.server_key(read_server_key(&path)?);
    }
    if let Some(path) = arguments.ca {
        builder = builder.ca_file(path);
    }
    if let Some(path) = arguments.crl {
        builder = builder.crl_file(path);
    }
    if let Some((chain, key)) = arguments.cert.zip(arguments.cert_key) {
        builder = builder.certificate(chain, key);
    }
    if let Some(name) = arguments.server_name {
        builder = builder.server_name(name);
    }
    let client = builder
        .cache_directory(arguments.cache.unwrap_or_else(platform::cache_directory))
        .build()?;

    runtime::block_on(async {
        match arguments.listen {
            Some(address) => forward(client, &address, arguments.drain).await,
            None => join_standard_streams(client).await,
        }
    })
}

impl Arguments {
    pub(crate) fn is_daemon(&self) -> bool {
        self.listen.is_some()
    }
}

async fn forward(client: Client, address: &str, drain: Duration) -> Result<(), Failure> {
    let (forwarder, mut signals) = (tunnel::Forwarder::new(client.clone()), Signals::new()?);
    let reloading = Hangups::new()?.reload_with(|| Ok(client.reload()?));
    let mut forwarding: Pin<Box<dyn Future<Output = Infallible>>> = match hosts::unix_path(address)
    {
        Some(path) => {
            let listener = listeners::listen_unix(path.as_ref())?;
            tracing::info!("listening on {address}");
            Box::pin(forwarder.clone().run_unix(listener))
        }
        None => {
            let bound = listeners::listen(address).await?;
            listeners::announce("listening on", &listeners::addresses_of(&bound));
            Box::pin(forwarder.clone().run(bound))
        }
    };
    runtime::report_ready();
    let stop = tokio::select! {
        never = &mut forwarding => match never {},
        never = reloading => match never {},
        stop = signals.stop() => stop,
    };
    if stop == Stop::Gracefully {
        tokio::select! {
            never = forwarding => match never {},
            () = runtime::drain_within(drain, forwarder.drain(), || forwarder.connections()) => {}
            _ = signals.stop() => return Ok(()),
        }
        let _ = tokio::time::timeout(LAST_SAVE, client.settle()).await;
    }
    Ok(())
}

async fn join_standard_streams(client: Client) -> Result<(), Failure> {
    let closed = Arc::new(Notify::new());
    let output = ClosingStdout { stdout: tokio::io::stdout(), closed: &closed };
    let report = |outcome| tracing::info!("{outcome}");
    let result = if io::stdin().is_terminal() {
        // A person should not have to type an end of file at a server that has hung up.
        let (mut typed, input) = tokio::io::duplex(4096);
        let hung_up = closed.clone();
        tokio::spawn(async move {
            let mut stdin = tokio::io::stdin();
            tokio::select! {
                _ = tokio::io::copy(&mut stdin, &mut typed) => {}
                () = hung_up.notified() => {}
            }
        });
        tunnel::join(&client, input, output, report).await
    } else {
        let input = PromptStdin { stdin: tokio::io::stdin(), untouched: true };
        tunnel::join(&client, input, output, report).await
    };
    let _ = tokio::time::timeout(SETTLE, client.settle()).await;
    Ok(result?)
}

/// Standard input whose first read takes what is waiting at once. Tokio's reads on another thread,
/// which on a busy machine would miss the flight.
struct PromptStdin {
    stdin: Stdin,
    untouched: bool,
}

impl AsyncRead for PromptStdin {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let stdin = rustix::stdio::stdin();
        let is_ready =
            || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default())) == Ok(1);
        if std::mem::take(&mut self.untouched) && is_ready() {
            let len = rustix::io::read(stdin, buffer.initialize_unfilled())?;
            buffer.advance(len);
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.stdin).poll_read(cx, buffer)
    }
}

/// Standard output that really closes on shutdown, so that its reader sees the server's close
/// while our input is still open.
struct ClosingStdout<'a> {
    stdout: Stdout,
    closed: &'a Notify,
}

impl AsyncWrite for ClosingStdout<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stdout).poll_write(cx, data).map_err(of_stdout)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stdout).poll_flush(cx).map_err(of_stdout)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(cx))?;
        // A socket may be standard input too, so closing this descriptor would not be enough.
        let _ = rustix::net::shutdown(io::stdout().as_fd(), rustix::net::Shutdown::Write);
        rustix::stdio::dup2_stdout(std::fs::File::create("/dev/null")?)?;
        self.closed.notify_one();
        Poll::Ready(Ok(()))
    }
}

fn of_stdout(cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("cannot write to standard output: {cause}"))
}
