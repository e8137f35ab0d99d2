//! Sends back whatever each client sends: `echo_server STATE_DIRECTORY 127.0.0.1:8443`.
//!
//! Clients need the `server.pub` that it writes in the state directory.

use keyfade_net::Server;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

type Error = Box<dyn std::error::Error + Send + Sync>;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let [_, state, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: echo_server STATE_DIRECTORY HOST:PORT".into());
    };
    let server = Server::builder(state).start()?;
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let (server, (socket, peer)) = (server.clone(), listener.accept().await?);
        tokio::spawn(async move {
            if let Err(error) = echo(server, socket).await {
                eprintln!("{peer}: {error}");
            }
        });
    }
}

async fn echo(server: Server, socket: TcpStream) -> Result<(), Error> {
    socket.set_nodelay(true)?;
    // A client that came only to refresh its copy of the key gives no stream.
    let Some(stream) = server.accept(socket).await? else { return Ok(()) };
    let (mut reader, mut writer) = tokio::io::split(stream);
    tokio::io::copy(&mut reader, &mut writer).await?;
    Ok(writer.shutdown().await?)
}
