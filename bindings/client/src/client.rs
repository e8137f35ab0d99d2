use std::path::{Path, PathBuf};
use std::time::Duration;

use keyfade_bindings::handles::Object;
use keyfade_bindings::{Error, Result};
use keyfade_net::internal::SharedStream;
use keyfade_net::{ClientBuilder, ServerKey};
use keyfade_vault::{files, platform};
use zeroize::Zeroizing;

use crate::process::{Background, PerProcess, Trigger};
use crate::{Connection, Operation, failure};

/// The options of `keyfade connect` that have these names, with its defaults.
#[derive(Debug, Default)]
pub struct Options {
    pub server_key: Option<PathBuf>,
    pub transport: Transport,
    pub cert: Option<PathBuf>,
    pub cert_key: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    pub crl: Option<PathBuf>,
    pub server_name: Option<String>,
    pub cache: Option<PathBuf>,
    pub compact: bool,
    pub idempotent: bool,
    pub no_early_data: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Transport {
    #[default]
    Tcp,
    Quic,
    QuicOrTcp,
}

/// A forked child builds its own client from the same settings.
#[derive(Debug)]
pub struct Client {
    builder: ClientBuilder,
    built: PerProcess<(keyfade_net::Client, Trigger)>,
}

impl Transport {
    /// Every language numbers them in this order, from 0.
    pub fn numbered(number: u64) -> Result<Self> {
        let mut all = (0..).zip([Self::Tcp, Self::Quic, Self::QuicOrTcp]);
        let found = all.find_map(|(own, transport)| (own == number).then_some(transport));
        found.ok_or_else(|| Error::usage(format_args!("there is no transport {number}")))
    }
}

impl Client {
    pub fn new(address: &str, options: Options) -> Result<Self> {
        // The program may change its directory before the cache is written, or before it forks.
        let fixed =
            |path: PathBuf| std::path::absolute(path).map_err(|_| Error::usage("a path is empty"));
        let mut builder = keyfade_net::Client::builder(address)
            .cache_directory(fixed(options.cache.unwrap_or_else(platform::cache_directory))?)
            .compact(options.compact)
            .idempotent(options.idempotent)
            .early_data(!options.no_early_data);
        builder = match options.transport {
            Transport::Tcp => builder,
            Transport::Quic => builder.quic(true),
            Transport::QuicOrTcp => builder.quic_auto(),
        };
        builder = match (options.cert, options.cert_key) {
            (Some(chain), Some(key)) => builder.certificate(fixed(chain)?, fixed(key)?),
            (None, None) => builder,
            _ => return Err(Error::usage("give a certificate and its key together")),
        };
        if let Some(path) = options.server_key {
            builder = builder.server_key(read_server_key(&path)?);
        }
        if let Some(path) = options.ca {
            builder = builder.ca_file(fixed(path)?);
        }
        if let Some(path) = options.crl {
            builder = builder.crl_file(fixed(path)?);
        }
        if let Some(name) = options.server_name {
            builder = builder.server_name(name);
        }
        let client = Self { builder, built: PerProcess::new() };
        client.built()?;
        Ok(client)
    }

    pub fn connect(
        &self,
        first: Vec<u8>,
        limit: Option<Duration>,
    ) -> Result<Operation<Connection>> {
        let (client, first) = (self.built()?.clone(), Zeroizing::new(first));
        Operation::new(async move {
            let connecting = SharedStream::connect(&client, &first, limit.unwrap_or(Duration::MAX));
            Connection::new(connecting.await.map_err(failure)?)
        })
    }

    /// Reads the certificate, its key, the authorities and the revocation lists again.
    pub fn reload(&self) -> Result<()> {
        self.built()?.reload().map_err(failure)
    }

    fn built(&self) -> Result<&keyfade_net::Client> {
        let build = || {
            let client = self.builder.clone().build().map_err(failure)?;
            let settling = client.clone();
            Ok((client, Background::get()?.finally(async move { settling.settle().await })))
        };
        Ok(&self.built.get_or_make(build)?.0)
    }
}

impl Object for Client {
    const NAME: &str = "client";
}

fn read_server_key(path: &Path) -> Result<ServerKey> {
    ServerKey::from_text(&files::read(path, ServerKey::MAX_TEXT_LEN)?).map_err(|cause| {
        let advice = "use the server.pub from the server's state directory";
        Error::new(
            keyfade_bindings::Kind::Damaged,
            format_args!("{path:?} is no server key: {cause}; {advice}"),
        )
    })
}
