//! Several keys on one file, and several users of one key.

use super::*;

fn locked() -> Owner {
    Owner::with(KeyOptions::new(Window::Unlimited).passphrase("word"))
}

fn file_for(owners: &[&Owner]) -> Vec<u8> {
    let mut recipients = Recipients::default();
    owners.iter().for_each(|owner| recipients.push(owner.recipient.clone()));
    encrypt(&recipients, start(), TEXT)
}

/// Decrypts with `paths`, answers every prompt with `answer`, and counts the prompts.
fn decrypt(
    file: &[u8],
    paths: &[PathBuf],
    afterwards: Afterwards,
    answer: &str,
) -> (Result<(), ErrorKind>, usize) {
    let (file, mut prompts) = (Encrypted::new(file).unwrap(), 0);
    let keys = Keys::open_for(&file, afterwards, paths, start(), &mut |_| {
        prompts += 1;
        Ok(answer.into())
    });
    let output = Output::private("/dev/null").unwrap();
    let result = keys.and_then(|keys| keys.decrypt(file, output, afterwards));
    (result.map_err(|error| error.kind()), prompts)
}

#[test]
fn a_passphrase_is_asked_for_only_when_it_is_needed() {
    use Afterwards::{Forget, Keep};
    let (open, locked, stranger) = (Owner::new(), locked(), Owner::new());
    let paths = [locked.path("key"), open.path("key")];
    assert_eq!(decrypt(&file_for(&[&open]), &paths, Forget, "word"), (Ok(()), 0));
    assert_eq!(decrypt(&file_for(&[&locked]), &paths, Keep, "word"), (Ok(()), 1));
    assert_eq!(decrypt(&file_for(&[&locked]), &paths, Keep, "wrong"), (Err(ErrorKind::Local), 1));
    for paths in [&paths[..], &paths[..1]] {
        let refused = decrypt(&file_for(&[&stranger]), paths, Keep, "word");
        assert_eq!(refused, (Err(ErrorKind::NotForKey), 0));
    }

    let shared = file_for(&[&open, &locked]);
    assert_eq!(decrypt(&shared, &paths, Keep, "word"), (Ok(()), 0));
    assert_eq!(decrypt(&shared, &paths, Forget, "word"), (Ok(()), 1));
    assert_eq!(decrypt(&shared, &paths, Keep, "word").0, Err(ErrorKind::Forgotten));
    assert_eq!(decrypt(&file_for(&[&open, &locked]), &paths, Forget, "wrong"), (Ok(()), 1));

    let asks = |file: &[u8]| ask_plugin(&locked.path("key"), file, start());
    assert_eq!(asks(&file_for(&[&open])), []);
    let [(prompt, _), (_, Some(message))] = &asks(&file_for(&[&locked]))[..] else { panic!() };
    assert!(prompt == "request-secret" && message.contains("KEYFADE_PASSPHRASE_FILE"));
}

#[test]
fn a_missing_damaged_or_read_once_key_blocks_no_other() {
    let (good, gone) = (Owner::new(), Owner::new());
    let read_once = Owner::with(KeyOptions::new(Window::Unlimited).read_once(true));
    let file = file_for(&[&good, &gone, &read_once]);
    let lines = [&gone, &good].map(|it| fs::read_to_string(it.path("key/identity.txt")).unwrap());
    fs::write(good.path("mixed"), format!("AGE-PLUGIN-OTHER-1\n{}", lines.concat())).unwrap();
    fs::rename(gone.path("key"), gone.path("moved")).unwrap();
    fs::remove_file(gone.path("moved/anchor")).unwrap();

    let unusable = [gone.path("key"), gone.path("moved"), read_once.path("key")];
    for opener in [good.path("key"), good.path("mixed")] {
        let paths = [&unusable[..], &[opener]].concat();
        assert_eq!(read(Keys::open(&paths, start(), &mut no_passphrase).unwrap(), &file), Ok(()));
    }
    // The key that is missing may be the one, so this is not "for another key".
    let paths = [good.path("key"), gone.path("key")];
    assert_eq!(decrypt(&file_for(&[&gone]), &paths, Afterwards::Keep, "").0, Err(ErrorKind::Local));
}

/// Yields a file, but runs `meanwhile` before its last byte.
struct Stalled<'a, F>(&'a [u8], Option<F>);

impl<F: FnOnce()> std::io::Read for Stalled<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.0.len() == 1 {
            self.1.take().into_iter().for_each(|meanwhile| meanwhile());
        }
        let len = buffer.len().min(self.0.len().saturating_sub(1).max(1));
        self.0.read(&mut buffer[..len])
    }
}

#[test]
fn a_stalled_reader_blocks_nobody_and_undoes_nothing() {
    let owner = Owner::with(KeyOptions::new(Window::Unlimited).read_once(true));
    let mut recipients = Recipients::default();
    recipients.push(owner.recipient.clone());
    let [slow, raced, quick] = [(); 3].map(|()| encrypt(&recipients, start(), &[7; 100_000]));
    let stall = |file: &[u8], name: &str, other: &[u8]| {
        let meanwhile = || owner.decrypt(other, Afterwards::AsEachKeySays).unwrap();
        let file = Encrypted::new(Stalled(file, Some(meanwhile))).unwrap();
        let output = Output::private(owner.path(name)).unwrap();
        owner.keys(start()).decrypt(file, output, Afterwards::AsEachKeySays).map_err(|it| it.kind())
    };
    assert_eq!(stall(&slow, "slow", &quick), Ok(()));
    assert_eq!(stall(&raced, "raced", &raced), Err(ErrorKind::Forgotten));
    assert!(owner.path("slow").exists() && !owner.path("raced").exists());
    for file in [slow, raced, quick] {
        assert_eq!(owner.decrypt(&file, Afterwards::Keep), Err(ErrorKind::Forgotten));
    }
}
