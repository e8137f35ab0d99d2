//! What an idle connection costs a server, which runs in a process of its own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use keyfade_net::{Client, ServerKey};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::tls::REQUEST;
use super::{Benchmark, Measurement};
use crate::Result;
use crate::measure::{process_cpu, resident_bytes_of};
use crate::rig::echo;

/// These are opened first and not counted, so that all that is made once has been made.
const WARM_UP: u32 = 200;
const CONNECTIONS: u32 = 1000;

/// Ends the server on drop.
struct Running(Child);

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let row =
        |(name, quic)| Benchmark::new(name, move || Runtime::new()?.block_on(idle(quic))).heavy();
    [("tls/idle", false), ("quic/idle", true)].map(row).into()
}

/// The bytes are how much the server's resident memory grows for each connection that has had one request
/// and its reply. The time is the client's, to open one.
async fn idle(quic: bool) -> Result<Measurement> {
    let (state, service) = (tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0").await?);
    let mut command = Command::new(std::env::current_exe()?);
    command.args([
        "serve",
        "--quic",
        "--listen",
        "127.0.0.1:0",
        "--rate",
        "1",
        "--epoch",
        "1h",
        "--to",
    ]);
    command.arg(service.local_addr()?.to_string()).arg("--state").arg(state.path());
    let mut server = Running(command.stderr(Stdio::piped()).spawn()?);
    let mut log = BufReader::new(server.0.stderr.take().ok_or("the server has no log")?).lines();
    let address = log.find_map(|line| Some(line.ok()?.split_once("listening on ")?.1.to_owned()));
    tokio::spawn(echo(service, Arc::default()));
    let key = ServerKey::from_text(&std::fs::read(state.path().join("server.pub"))?)?;
    let client =
        Client::builder(address.ok_or("the server did not start")?).server_key(key).build()?;

    let (mut streams, mut start) = (Vec::new(), (process_cpu(), 0));
    for number in 0..WARM_UP + CONNECTIONS {
        if number == WARM_UP {
            start = (process_cpu(), resident_bytes_of(server.0.id())?);
        }
        let mut stream: Box<dyn AsyncRead + Unpin> = match quic {
            true => Box::new(client.connect_quic(REQUEST).await?),
            false => Box::new(client.connect(REQUEST).await?),
        };
        stream.read_exact(&mut [0; REQUEST.len()]).await?;
        streams.push(stream);
    }
    let growth = resident_bytes_of(server.0.id())?.saturating_sub(start.1);
    Ok(Measurement::of(
        (process_cpu() - start.0) / CONNECTIONS,
        (growth / u64::from(CONNECTIONS)) as usize,
    ))
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
