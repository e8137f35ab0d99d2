use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use keyfade_file::{KeyOptions, Window};

use crate::failure::Failure;
use crate::report::print_line;
use crate::{key_terms, terminal, units};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The directory to make the key in
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// How long files stay readable, such as 30d, or "never" for no expiry
    #[arg(long, value_name = "TIME", value_parser = key_terms::parse_window)]
    window: Window,
    /// The unit in which the key tells time [default: 1h, or the window if shorter]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    interval: Option<Duration>,
    /// Forget each file when it is decrypted
    #[arg(long)]
    read_once: bool,
    /// Add ML-KEM-768: secrecy then holds against a quantum computer, but forgetting does not
    #[arg(long)]
    post_quantum: bool,
    /// Protect the key with a passphrase, from the terminal or $KEYFADE_PASSPHRASE_FILE
    #[arg(short, long)]
    passphrase: bool,
    /// Keep the anchor, which every update overwrites, in this new file
    #[arg(long, value_name = "FILE")]
    anchor: Option<PathBuf>,
    /// How many tags a file may have, up to 15
    #[arg(long, value_name = "N", default_value_t = 3)]
    max_tags: u8,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let mut options = KeyOptions::new(arguments.window)
        .read_once(arguments.read_once)
        .post_quantum(arguments.post_quantum)
        .max_tags(arguments.max_tags);
    if let Some(length) = arguments.interval {
        options = options.interval(length);
    }
    if let Some(path) = arguments.anchor {
        options = options.anchor_file(path);
    }
    if arguments.passphrase {
        options = options.passphrase(terminal::choose_passphrase()?);
    }
    let now = SystemTime::now();
    let key = options.create(&arguments.output, now)?;

    match (key.window(), key.expiry_of(now)) {
        (Window::Of(window), Some(expiry)) => tracing::info!(
            "files expire {} after they are made: one made now, at {}; an unused key erases \
             nothing, so run `keyfade forget --expired` regularly",
            units::duration(window),
            units::time(expiry)
        ),
        _ => tracing::info!("files never expire"),
    }
    tracing::info!(
        "a plain copy of this key can still read what the key forgets later; use `keyfade backup`"
    );
    print_line(key.recipient())
        .map_err(|failure| failure.and("the key is made, and its recipient.txt has the recipient"))
}
