//! Key directories and age files. No lock outlives a call, so other programs can share a key.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_bindings::{Error, Kind, Result};
use keyfade_file::{
    Afterwards, Encrypted, ErrorKind, Key, KeyOptions, Keys, Output, Recipients, Remedy, Selection,
    Window,
};

use crate::convert::Exported;

type KeyAndPassphrase = (PathBuf, Option<String>);

crate::natives! {
    fn create_key(
        directory: PathBuf, window: Option<Duration>, interval: Option<Duration>, max_tags: u8,
        read_once: bool, post_quantum: bool, anchor: Option<PathBuf>, passphrase: Option<&str>
    ) -> () = {
        let mut options = KeyOptions::new(window.map_or(Window::Unlimited, Window::Of))
            .max_tags(max_tags)
            .read_once(read_once)
            .post_quantum(post_quantum);
        options = interval.into_iter().fold(options, KeyOptions::interval);
        options = anchor.into_iter().fold(options, KeyOptions::anchor_file);
        options = passphrase.into_iter().fold(options, KeyOptions::passphrase);
        options.create(directory, SystemTime::now()).map_err(convert)?;
    };

    fn recipient(directory: PathBuf, passphrase: Option<&str>) -> String = {
        let key = Key::peek(directory, &mut |_| answer(passphrase)).map_err(convert)?;
        key.recipient().to_string()
    };

    fn encrypt(
        plaintext: &[u8], recipients: Vec<String>, keys: Vec<KeyAndPassphrase>, tags: Vec<String>,
        armor: bool
    ) -> Vec<u8> = {
        let (recipients, mut file) = (gather(recipients, keys, tags, armor)?, Vec::new());
        recipients.encrypt(SystemTime::now(), plaintext, &mut file).map_err(convert)?;
        file
    };

    fn encrypt_file(
        source: PathBuf, destination: PathBuf, recipients: Vec<String>, keys: Vec<KeyAndPassphrase>,
        tags: Vec<String>, armor: bool
    ) -> () = {
        let input = read(&source)?;
        let output = Output::shared(destination).and_then(|output| output.apart_from(&input));
        let (mut output, recipients) = (output.map_err(convert)?, gather(recipients, keys, tags, armor)?);
        recipients.encrypt(SystemTime::now(), input, &mut output).map_err(convert)?;
        output.finish(false).map_err(convert)?;
    };

    fn decrypt(file: &[u8], key: PathBuf, passphrase: Option<&str>) -> Exported = {
        // The plaintext is shorter than its file, so the buffer never moves and leaves no copy.
        let mut plaintext = keyfade_bindings::Exported::new(Vec::with_capacity(file.len()));
        let file = Encrypted::new(file).map_err(convert)?;
        open_keys(&file, Afterwards::Keep, &key, passphrase)?.read(file, &mut *plaintext).map_err(convert)?;
        Exported(plaintext)
    };

    fn decrypt_file(
        source: PathBuf, destination: PathBuf, key: PathBuf, passphrase: Option<&str>,
        forget: Option<bool>, force: bool
    ) -> () = {
        let afterwards = match forget {
            Some(true) => Afterwards::Forget,
            Some(false) => Afterwards::Keep,
            None => Afterwards::AsEachKeySays,
        };
        let input = read(&source)?;
        let output = Output::private(destination).and_then(|output| output.apart_from(&input));
        let output = output.map(|it| if force { it.force() } else { it }).map_err(convert)?;
        let file = Encrypted::new(input).map_err(convert)?;
        let keys = open_keys(&file, afterwards, &key, passphrase)?;
        keys.decrypt(file, output, afterwards).map_err(convert)?;
    };

    fn forget(directory: PathBuf, passphrase: Option<&str>, file: &[u8]) -> () =
        forget_stream(&directory, passphrase, file)?;

    fn forget_file(directory: PathBuf, passphrase: Option<&str>, path: PathBuf) -> () =
        forget_stream(&directory, passphrase, read(&path)?)?;

    fn forget_span(
        directory: PathBuf, passphrase: Option<&str>, tag: Option<&str>,
        span: Option<(SystemTime, SystemTime)>
    ) -> () = {
        let span = span.map(|(start, end)| start..end);
        update(&directory, passphrase, |key| key.select(tag, span).map_err(convert))?;
    };

    fn forget_expired(directory: PathBuf, passphrase: Option<&str>, trust_clock: bool) -> () = {
        let mut key = Key::open(directory, &mut |_| answer(passphrase)).map_err(convert)?;
        let erase = if trust_clock { Key::erase_expired_trusting_clock } else { Key::erase_expired };
        erase(&mut key, SystemTime::now()).map_err(convert)?;
    };
}

fn gather(
    texts: Vec<String>,
    keys: Vec<KeyAndPassphrase>,
    tags: Vec<String>,
    armor: bool,
) -> Result<Recipients> {
    let mut recipients = Recipients::default();
    texts.iter().try_for_each(|text| recipients.add(text)).map_err(convert)?;
    for (path, passphrase) in keys {
        let ask = &mut |_: &str| answer(passphrase.as_deref());
        recipients.add_identity_with(path, ask).map_err(convert)?;
    }
    tags.into_iter().for_each(|tag| recipients.add_tag(tag));
    recipients.set_armor(armor);
    Ok(recipients)
}

fn forget_stream(directory: &Path, passphrase: Option<&str>, file: impl Read) -> Result<()> {
    let file = Encrypted::new(file).map_err(convert)?;
    let mut others = None;
    update(directory, passphrase, |key| {
        others = file.other_readers([key.recipient()]);
        match key.select_file(file).map_err(convert) {
            Err(Error { kind: Kind::Forgotten, .. }) => Ok(Selection::default()),
            selection => selection,
        }
    })?;
    others.inspect(|others| tracing::warn!("the file is forgotten here, but {others}"));
    Ok(())
}

fn update(
    directory: &Path,
    passphrase: Option<&str>,
    select: impl FnOnce(&Key) -> Result<Selection>,
) -> Result<()> {
    let mut key = Key::open(directory, &mut |_| answer(passphrase)).map_err(convert)?;
    key.unlock();
    key.forget(&select(&key)?).map_err(convert)?;
    key.expire(SystemTime::now());
    Ok(())
}

fn open_keys(
    file: &Encrypted<impl Read>,
    afterwards: Afterwards,
    path: &Path,
    passphrase: Option<&str>,
) -> Result<Keys> {
    Keys::open_for(file, afterwards, &[path], SystemTime::now(), &mut |_| answer(passphrase))
        .map_err(convert)
}

fn answer(passphrase: Option<&str>) -> io::Result<String> {
    passphrase.map(Into::into).ok_or_else(|| io::Error::other("give it to KeyDirectory"))
}

fn read(path: &Path) -> Result<File> {
    File::open(path).map_err(|cause| Error::other(format_args!("cannot read {path:?}: {cause}")))
}

fn convert(error: keyfade_file::Error) -> Error {
    let kind = match error.kind() {
        ErrorKind::Usage | ErrorKind::OutputExists => Kind::Usage,
        ErrorKind::NotForKey => Kind::NotForKey,
        ErrorKind::Forgotten | ErrorKind::Expired => Kind::Forgotten,
        ErrorKind::Damaged | ErrorKind::Replaced => Kind::Damaged,
        _ => Kind::Other,
    };
    let hint = match error.remedy() {
        Some(Remedy::ForceOutput) => "; name another file, or pass force=True",
        Some(Remedy::ChooseToForget) => " (pass forget=True or forget=False)",
        Some(Remedy::DecryptAndForget) => "; use decrypt_file",
        Some(Remedy::UseArmor) => " (pass armor=True)",
        _ => "",
    };
    Error::new(kind, format_args!("{error}{hint}"))
}
