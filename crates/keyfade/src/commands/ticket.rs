use std::path::PathBuf;

use keyfade_net::Ticket;

use super::read_server_key;
use crate::failure::Failure;

#[derive(clap::Args)]
#[command(after_help = "\
Use the ticket once, straight away, and then delete it:
  openssl s_client -connect ADDR -tls1_3 -psk_session DIR/session.pem \\
      -psk_identity \"$(cat DIR/identity)\" -early_data FILE -ign_eof")]
pub(crate) struct Arguments {
    /// The server's server.pub
    #[arg(long, value_name = "FILE")]
    server_key: PathBuf,
    /// Where to write session.pem and identity
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let key = read_server_key(&arguments.server_key)?;
    Ticket::new(&key)?.write_to(&arguments.output)?;
    tracing::info!("wrote session.pem and identity in {:?}; use them once, now", arguments.output);
    if let Some(protocol) = key.alpn() {
        tracing::info!("s_client also needs -alpn {protocol:?}");
    }
    Ok(())
}
