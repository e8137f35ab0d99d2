//! Sends a message in the first flight, and prints the reply:
//! `echo_client STATE_DIRECTORY/server.pub 127.0.0.1:8443 hello`.

use keyfade_net::{Client, ErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, key, address, message] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: echo_client SERVER_PUB HOST:PORT MESSAGE".into());
    };
    let key = std::fs::read_to_string(key)?.parse()?;
    let client = Client::builder(address).server_key(key).build()?;

    let mut stream = match client.connect(message.as_bytes()).await {
        // The server may have acted on the message, so a real program would check before it retries.
        Err(error) if error.kind() == ErrorKind::DeliveryUnknown => return Err(error.into()),
        // Any other error means that nothing was delivered.
        Err(_) => client.connect(message.as_bytes()).await?,
        Ok(stream) => stream,
    };
    eprintln!("{}", stream.early_data());
    stream.shutdown().await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    println!("{reply}");
    Ok(())
}
