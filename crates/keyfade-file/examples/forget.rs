//! Forgets every file with one tag, and shows that other files still open.

use std::io;
use std::time::{Duration, SystemTime};

use keyfade_file::{Encrypted, KeyOptions, Keys, Recipients, Window};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (scratch, now) = (tempfile::tempdir()?, SystemTime::now());
    let month = Window::Of(Duration::from_secs(30 * 86_400));
    let directory = scratch.path().join("key");
    let mut key = KeyOptions::new(month).create(&directory, now)?;

    let mut files = Vec::new();
    for tag in ["case 17", "case 18"] {
        let (mut recipients, mut file) = (Recipients::default(), Vec::new());
        recipients.push(key.recipient().clone().with_tag(tag)?);
        recipients.encrypt(now, &b"notes"[..], &mut file)?;
        files.push((tag, file));
    }

    // Selecting changes nothing. `forget` is one durable update, and cannot be undone.
    let selection = key.select(Some("case 17"), None)?;
    key.forget(&selection)?;
    // An open key holds its directory's lock.
    drop(key);

    for (tag, file) in files {
        let keys = Keys::open(&[&directory], now, &mut |_| Err(io::Error::other("none")))?;
        match keys.read(Encrypted::new(&file[..])?, io::sink()) {
            Ok(()) => println!("{tag}: opens"),
            Err(error) => println!("{tag}: {error}"),
        }
    }
    Ok(())
}
