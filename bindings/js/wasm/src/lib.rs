//! `keyfade-stanza` for JavaScript, which supplies the time and the randomness.
//!
//! Arguments and results pass through one buffer. Each call returns whether it succeeded, and leaves there
//! its result or else a message.
#![allow(unsafe_code, reason = "exporting a symbol counts as unsafe")]

mod recipient;

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use keyfade_core::with_wiped_stack_of;
use keyfade_stanza::{Entropy, FileKey};
use zeroize::Zeroizing;

use crate::recipient::{Recipient, Result};

thread_local! {
    static BUFFER: RefCell<Zeroizing<Vec<u8>>> = RefCell::default();
}

/// Makes room for `len` bytes of arguments.
#[unsafe(no_mangle)]
extern "C" fn keyfade_reserve(len: usize) {
    BUFFER.set(vec![0; len].into());
}

#[unsafe(no_mangle)]
extern "C" fn keyfade_buffer() -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| buffer.as_mut_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn keyfade_buffer_len() -> usize {
    BUFFER.with_borrow(|buffer| buffer.len())
}

/// From a recipient as people save or paste it, to three lines: its one spelling, its fingerprint, and
/// the name that it is for, if any.
#[unsafe(no_mangle)]
extern "C" fn keyfade_describe() -> bool {
    answer(|text| Ok(Recipient::find(text)?.describe().into()))
}

/// From a recipient of `len` bytes and then a tag, to the recipient with that tag.
#[unsafe(no_mangle)]
extern "C" fn keyfade_add_tag(len: usize) -> bool {
    answer(|arguments| {
        let (text, tag) = arguments.split_at_checked(len).ok_or("the tag is missing")?;
        Ok(Recipient::find(text)?.with_tag(str::from_utf8(tag)?)?.describe().into())
    })
}

/// From a file key, 32 random bytes and a recipient, to a stanza's arguments, a line end and its body.
#[unsafe(no_mangle)]
extern "C" fn keyfade_wrap(unix_millis: f64) -> bool {
    answer(|arguments| {
        let (file_key, rest) = arguments.split_first_chunk().ok_or("the file key is missing")?;
        let (seed, text) = rest.split_first_chunk().ok_or("the randomness is missing")?;
        let now = SystemTime::UNIX_EPOCH + Duration::from_millis(unix_millis as u64);
        let file_key = FileKey::init_with_mut(|key| *key = *file_key);
        let stanza = Recipient::find(text)?.wrap(&file_key, now, Entropy::from_seed(seed))?;
        let line = [vec![stanza.tag], stanza.args].concat().join(" ");
        Ok([line.as_bytes(), b"\n", &stanza.body].concat())
    })
}

fn answer(work: impl FnOnce(&[u8]) -> Result<Vec<u8>>) -> bool {
    let result = with_wiped_stack_of::<{ 256 * 1024 }, _>(|| work(&BUFFER.take()));
    let has_succeeded = result.is_ok();
    BUFFER.set(result.unwrap_or_else(|error| error.to_string().into()).into());
    has_succeeded
}
