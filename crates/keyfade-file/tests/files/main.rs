//! Keys and files through the library, with time injected.

mod forgetting;
mod input;
mod journal;
mod several_keys;
mod time;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_file::*;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);
const TEXT: &[u8] = b"attack at dawn";

/// A whole hour in January 2027.
fn start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

struct Owner {
    scratch: tempfile::TempDir,
    recipient: Recipient,
}

impl Owner {
    /// With a window of four days.
    fn new() -> Self {
        Self::with(KeyOptions::new(Window::Of(4 * DAY)))
    }

    fn with(options: KeyOptions) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let recipient =
            options.create(scratch.path().join("key"), start()).unwrap().recipient().clone();
        Self { scratch, recipient }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn key(&self) -> Key {
        Key::open(self.path("key"), &mut no_passphrase).unwrap()
    }

    fn keys(&self, now: SystemTime) -> Keys {
        Keys::open(&[self.path("key")], now, &mut no_passphrase).unwrap()
    }

    fn file(&self, dated: SystemTime, tags: &[&str]) -> Vec<u8> {
        let mut recipients = Recipients::default();
        recipients.push(self.recipient.clone());
        tags.iter().for_each(|tag| recipients.add_tag(*tag));
        encrypt(&recipients, dated, TEXT)
    }

    fn read(&self, file: &[u8], now: SystemTime) -> Result<(), ErrorKind> {
        read(self.keys(now), file)
    }

    /// To the file `out`.
    fn decrypt(&self, file: &[u8], afterwards: Afterwards) -> Result<(), ErrorKind> {
        let output = Output::private(self.path("out")).unwrap();
        let decrypted = Encrypted::new(file)
            .and_then(|file| self.keys(start()).decrypt(file, output, afterwards));
        decrypted.map_err(|error| error.kind())
    }

    fn forget(&self, select: impl FnOnce(&Key) -> Result<Selection, Error>) {
        let mut key = self.key();
        let selection = select(&key).unwrap();
        key.forget(&selection).unwrap();
    }
}

fn no_passphrase(_: &str) -> std::io::Result<String> {
    Err(std::io::Error::other("none"))
}

fn encrypt(recipients: &Recipients, dated: SystemTime, plaintext: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    recipients.encrypt(dated, plaintext, &mut file).unwrap();
    file
}

fn read(keys: Keys, file: &[u8]) -> Result<(), ErrorKind> {
    let mut plaintext = Vec::new();
    Encrypted::new(file)
        .and_then(|file| keys.read(file, &mut plaintext))
        .map_err(|error| error.kind())?;
    assert_eq!(plaintext, TEXT);
    Ok(())
}

/// Plays age with no terminal, and returns the plugin's commands, each with any message.
fn ask_plugin(key: &Path, file: &[u8], now: SystemTime) -> Vec<(String, Option<String>)> {
    let (identities, file) =
        (fs::read_to_string(key.join("identity.txt")).unwrap(), String::from_utf8_lossy(file));
    let identity = identities.lines().last().unwrap();
    let stanza = file.split("\n-").find_map(|part| part.strip_prefix("> keyfade ")).unwrap();
    let request = format!(
        "-> add-identity {identity}\n\n-> recipient-stanza 0 keyfade {stanza}\n-> done\n\n{}",
        "-> fail\n\n".repeat(3)
    );
    let mut reply = Vec::new();
    plugin::run("identity-v1", request.as_bytes(), &mut reply, now, None, ToString::to_string)
        .unwrap();
    let command = |text: &str| {
        let (line, body) = text.split_once('\n').unwrap();
        let body = data_encoding::BASE64_NOPAD.decode(body.replace('\n', "").as_bytes()).unwrap();
        let name = line.split(' ').next().unwrap();
        (
            name.to_owned(),
            ["msg", "error"].contains(&name).then(|| String::from_utf8(body).unwrap()),
        )
    };
    let commands = str::from_utf8(&reply).unwrap().split("-> ").skip(1).map(command);
    commands.filter(|(name, _)| name != "done").collect()
}

fn copy_directory(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
}

/// These must open in every later release, so never regenerate them.
#[test]
fn version_1_still_opens() {
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen");
    for name in ["classic-1", "hybrid-passphrase-1"] {
        let (sample, directory) = (frozen.join(name), tempfile::tempdir().unwrap());
        copy_directory(&sample, directory.path());
        let open = || {
            let mut key = Key::open(&directory, &mut |_| Ok("pa\u{308}ss".into())).unwrap();
            key.expire(start());
            key
        };
        let file = |name| fs::read(sample.join(name)).unwrap();
        assert_eq!(open().recipient(), &Recipient::of_directory(&sample).unwrap());
        assert_eq!(read(open().into(), &file("kept.age")), Ok(()));
        assert_eq!(read(open().into(), &file("forgotten.age")), Err(ErrorKind::Forgotten));

        let mut key = open();
        let mut selection = key.select_journal(&file("journal.txt")).unwrap();
        selection.add(key.select(Some("CASE 17"), None).unwrap());
        key.forget(&selection).unwrap();
        assert_eq!(read(key.into(), &file("kept.age")), Err(ErrorKind::Forgotten));
    }
}
