//! Decrypts a file to disk, and forgets it once the plaintext is safely stored.

use std::time::{Duration, SystemTime};
use std::{fs, io};

use keyfade_file::{Afterwards, Encrypted, KeyOptions, Keys, Output, Recipients, Window};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (scratch, now) = (tempfile::tempdir()?, SystemTime::now());
    let month = Window::Of(Duration::from_secs(30 * 86_400));
    let (directory, plaintext) = (scratch.path().join("key"), scratch.path().join("letter.txt"));
    let (mut recipients, mut file) = (Recipients::default(), Vec::new());
    recipients.push(KeyOptions::new(month).create(&directory, now)?.recipient().clone());
    recipients.encrypt(now, &b"for your eyes only"[..], &mut file)?;

    // This key has no passphrase, so the callback is never called.
    let mut ask = |_prompt: &str| Err(io::Error::other("there is nobody to ask"));
    let keys = Keys::open(&[&directory], now, &mut ask)?;
    keys.decrypt(Encrypted::new(&file[..])?, Output::private(&plaintext)?, Afterwards::Forget)?;
    println!("{}", fs::read_to_string(&plaintext)?);
    Ok(())
}
