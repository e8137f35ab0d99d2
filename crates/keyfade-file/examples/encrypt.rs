//! Encrypts to a recipient's line of text, and prints the file.

use std::time::{Duration, SystemTime};

use keyfade_file::{KeyOptions, Recipients, Window};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (scratch, now) = (tempfile::tempdir()?, SystemTime::now());
    let month = Window::Of(Duration::from_secs(30 * 86_400));

    // The reader makes a key once, and publishes its recipient.
    let key = KeyOptions::new(month).create(scratch.path().join("key"), now)?;
    let published = key.recipient().to_string();

    // The sender needs only that line. The reader can later forget all files with one tag.
    let mut recipients = Recipients::default();
    recipients.add(&published)?;
    recipients.add_tag("case 17");
    recipients.set_armor(true);
    recipients.encrypt(now, &b"for your eyes only"[..], std::io::stdout())?;
    Ok(())
}
