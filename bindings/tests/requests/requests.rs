//! The baseline of `bindings/tests/benchmark.py`: requests straight through `keyfade-net`.
//!
//! Like its twins, it takes ADDRESS SERVER_KEY tcp|quic COUNT, and prints each request's nanoseconds.

use std::time::{Duration, Instant};

use keyfade_net::{Client, ServerKey};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, address, key, transport, count] = &Vec::from_iter(std::env::args())[..] else {
        return Err("expected ADDRESS SERVER_KEY tcp|quic COUNT".into());
    };
    let key = ServerKey::from_text(&std::fs::read(key)?)?;
    let client = Client::builder(address).server_key(key).quic(transport == "quic").build()?;
    for _ in 0..count.parse()? {
        let start = Instant::now();
        let mut stream = client.connect_within(b"ping\n", Duration::MAX).await?;
        stream.read_exact(&mut [0; 5]).await?;
        println!("{}", start.elapsed().as_nanos());
        tokio::spawn(async move {
            stream.shutdown().await?;
            stream.read_to_end(&mut Vec::new()).await
        });
    }
    Ok(())
}
