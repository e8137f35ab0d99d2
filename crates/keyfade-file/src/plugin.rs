//! The age plugin protocol (c2sp.org/age-plugin), for `age-plugin-keyfade`.
//!
//! The plugin never punctures: age takes the file key before it has authenticated the file or
//! written its output, so a damaged copy would destroy the good one.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use age_core::format::{FileKey, Stanza};
use age_core::secrecy::ExposeSecret;
use data_encoding::BASE64_NOPAD;
use keyfade_stanza::{FileLabel, POST_QUANTUM_LABEL, Recipient, is_grease, is_keyfade, name};
use zeroize::Zeroizing;

use crate::decrypt::refuse_read_once;
use crate::error::{Error, ErrorKind, entropy};
use crate::identities::{self, Identity};
use crate::key::Key;
use crate::member_keys::MemberKeys;
use crate::typed_text::AskPassphrase;
use crate::{public_files, wrong_key};

/// Twice the largest header that age accepts, and its largest identities file.
const MAX_INPUT_LEN: u64 = 20 << 20;
const COLUMNS: usize = 64;

/// Runs one state machine. `passphrase` is tried before age is asked to prompt, and `describe`
/// turns an error into the message that age shows.
pub fn run(
    state_machine: &str,
    input: impl BufRead,
    output: impl Write,
    now: SystemTime,
    passphrase: Option<AskPassphrase<'_>>,
    describe: fn(&Error) -> String,
) -> io::Result<()> {
    let mut client = Client { input: input.take(MAX_INPUT_LEN), output, describe };
    match state_machine {
        "recipient-v1" => wrap(&mut client, now, passphrase)?,
        "identity-v1" => unwrap(&mut client, now, passphrase)?,
        _ => {
            return Err(io::Error::other(
                "age asked for a protocol that this release does not know",
            ));
        }
    }
    client.send("done", &[])
}

fn wrap(
    client: &mut Client<impl BufRead, impl Write>,
    now: SystemTime,
    mut passphrase: Option<AskPassphrase<'_>>,
) -> io::Result<()> {
    let commands = client.receive_all()?;
    let (mut recipients, mut names) = (Vec::<Recipient>::new(), Vec::new());
    for (command, kind) in [("add-recipient", "recipient"), ("add-identity", "identity")] {
        for (index, text) in arguments(&commands, command).enumerate() {
            let add = |recipient: Recipient| recipient.merge_into(&mut recipients);
            let added = match name::parse_recipient(text) {
                _ if kind == "identity" => {
                    let mut ask = |prompt: &str| client.passphrase(&mut passphrase, prompt);
                    recipient_of(text, now, &mut ask).map(add)
                }
                Some(name) => name.map(|name| names.push(name)).map_err(Error::from),
                None => text.parse().map(add).map_err(Error::from),
            };
            if let Err(error) = added {
                return client.tell(&format!("error {kind} {index}"), error);
            }
        }
    }
    if commands.iter().any(|command| command.tag == "extension-labels") {
        let post_quantum = recipients.iter().all(Recipient::is_post_quantum)
            && names.iter().all(|name| name.scheme().is_post_quantum());
        let line =
            if post_quantum { format!("labels {POST_QUANTUM_LABEL}") } else { "labels".into() };
        client.call(&line, &[])?;
    }
    for (file, command) in
        commands.iter().filter(|command| command.tag == "wrap-file-key").enumerate()
    {
        let file_key =
            FileKey::new(Box::new(command.body[..].try_into().map_err(io::Error::other)?));
        let forgettable = recipients.iter().map(|one| Ok(one.wrap(&file_key, now, entropy()?)?));
        let named = names.iter().map(|to| Ok(name::wrap(to, &file_key, now, entropy()?)));
        for wrapped in forgettable.chain(named) {
            match wrapped {
                Ok(Stanza { tag, args, body }) => {
                    let words = [vec![format!("recipient-stanza {file} {tag}")], args].concat();
                    client.call(&words.join(" "), &body)?;
                }
                Err(error) => return client.tell("error internal", error),
            }
        }
    }
    Ok(())
}

fn unwrap(
    client: &mut Client<impl BufRead, impl Write>,
    now: SystemTime,
    mut passphrase: Option<AskPassphrase<'_>>,
) -> io::Result<()> {
    let commands = client.receive_all()?;
    let mut files: BTreeMap<&str, Vec<Stanza>> = BTreeMap::new();
    for command in commands.iter().filter(|command| command.tag == "recipient-stanza") {
        if let [file, tag, args @ ..] = &command.args[..] {
            let stanza =
                Stanza { tag: tag.clone(), args: args.to_vec(), body: command.body.clone() };
            files.entry(file).or_default().push(stanza);
        }
    }
    files.retain(|_, stanzas| stanzas.iter().any(is_keyfade));

    // An error stops age from trying its other identities, so a failure is only a message. But sops
    // shows no messages. It gives each recipient a file of its own, which no other identity opens.
    let is_sole = |stanzas: &Vec<Stanza>| stanzas.iter().filter(|it| !is_grease(it)).count() == 1;
    let fails =
        if files.len() == 1 && files.values().all(is_sole) { "error internal" } else { "msg" };
    let mut failure = None;
    let mut member = MemberKeys::default();
    for identity in arguments(&commands, "add-identity") {
        if files.is_empty() {
            break;
        }
        let path = match identities::parse(identity) {
            Ok(Identity::Directory(path)) => Ok(path),
            Ok(Identity::Member(issued)) => {
                member.add(issued);
                continue;
            }
            Ok(Identity::Age(..) | Identity::Ssh(_)) => Err(not_ours()),
            Err(error) => Err(error),
        };
        if files.values().flatten().all(|stanza| FileLabel::of(stanza).is_none()) {
            continue;
        }
        let mut is_its_key = false;
        let open = |path: PathBuf| {
            is_its_key = files.values().any(|stanzas| public_files::may_open(&path, stanzas));
            match Key::open_unless_locked(&path)? {
                None if is_its_key => {
                    let mut ask = |prompt: &str| client.passphrase(&mut passphrase, prompt);
                    Key::open(path, &mut ask).map(Some)
                }
                key => Ok(key),
            }
        };
        match path.and_then(open) {
            Ok(Some(mut key)) => {
                key.expire(now);
                key.unlock();
                let refusal = answer(client, &mut files, |stanzas| {
                    let opened = key.open_stanzas(stanzas)?;
                    refuse_read_once(&key)?;
                    let notice = key.expiry_notice(&opened);
                    Ok(opened.into_iter().next().map(|one| (one.file_key, notice)))
                })?;
                failure = refusal.or(failure);
            }
            Ok(None) => {}
            Err(error) if is_its_key => failure = Some(error),
            Err(error) => client.tell("msg", error)?,
        }
    }
    let refusal = answer(client, &mut files, |stanzas| {
        let opened = member.keys.unwrap(stanzas)?;
        Ok(opened.into_iter().next().map(|file_key| (file_key, None)))
    })?;
    let failure = refusal.or(failure).filter(|_| !files.is_empty());
    failure.map_or(Ok(()), |error| client.tell(fails, error))
}

/// Gives age the key of each file that `open` opens, after any notice about it, and leaves the rest
/// in `files`. Returns why a file that is for the key did not open.
fn answer(
    client: &mut Client<impl BufRead, impl Write>,
    files: &mut BTreeMap<&str, Vec<Stanza>>,
    open: impl Fn(&[Stanza]) -> Result<Option<(FileKey, Option<String>)>, Error>,
) -> io::Result<Option<Error>> {
    let mut refusal = None;
    for (file, stanzas) in std::mem::take(files) {
        match open(&stanzas) {
            Ok(Some((file_key, notice))) => {
                if let Some(notice) = notice {
                    tracing::warn!("{notice}");
                    client.call("msg", notice.as_bytes())?;
                }
                client.call(&format!("file-key {file}"), file_key.expose_secret())?;
                continue;
            }
            Err(error) if error.kind() != ErrorKind::NotForKey => refusal = Some(error),
            _ => {}
        }
        files.insert(file, stanzas);
    }
    Ok(refusal)
}

fn arguments<'a>(commands: &'a [Stanza], name: &'a str) -> impl Iterator<Item = &'a str> {
    commands
        .iter()
        .filter(move |command| command.tag == name)
        .map(|command| command.args.first().map_or("", |text| text))
}

fn recipient_of(
    identity: &str,
    now: SystemTime,
    ask: AskPassphrase<'_>,
) -> Result<Recipient, Error> {
    match identities::parse(identity)? {
        Identity::Directory(path) => {
            let key = Key::peek(path, ask)?;
            key.check_would_open(key.recipient(), now).map(|()| key.recipient().0.clone())
        }
        Identity::Member(_) => Err(wrong_key::key_is_no_recipient()),
        Identity::Age(..) | Identity::Ssh(_) => Err(not_ours()),
    }
}

fn not_ours() -> Error {
    Error::usage("that is not a keyfade identity")
}

/// The age program at the other end. Each message is a stanza.
struct Client<R, W> {
    input: R,
    output: W,
    describe: fn(&Error) -> String,
}

impl<R: BufRead, W: Write> Client<R, W> {
    fn receive_all(&mut self) -> io::Result<Vec<Stanza>> {
        let messages = std::iter::repeat_with(|| self.receive());
        messages
            .take_while(|message| !message.as_ref().is_ok_and(|stanza| stanza.tag == "done"))
            .collect()
    }

    fn call(&mut self, line: &str, body: &[u8]) -> io::Result<Stanza> {
        self.send(line, body)?;
        self.receive()
    }

    fn tell(&mut self, line: &str, error: Error) -> io::Result<()> {
        self.call(line, (self.describe)(&error).as_bytes()).map(drop)
    }

    fn passphrase(
        &mut self,
        own: &mut Option<AskPassphrase<'_>>,
        prompt: &str,
    ) -> io::Result<String> {
        if let Some(ask) = own {
            return ask(prompt);
        }
        match self.call("request-secret", format!("{prompt}:").as_bytes())? {
            answer if answer.tag == "ok" => {
                String::from_utf8(answer.body).map_err(io::Error::other)
            }
            _ => Err(io::Error::other(
                "it could not be asked for; put it in a file and set KEYFADE_PASSPHRASE_FILE",
            )),
        }
    }

    fn send(&mut self, line: &str, body: &[u8]) -> io::Result<()> {
        writeln!(self.output, "-> {line}")?;
        let encoded = Zeroizing::new(BASE64_NOPAD.encode(body));
        // The last line is always short, even if that makes it empty.
        for start in (0..=encoded.len()).step_by(COLUMNS) {
            writeln!(self.output, "{}", &encoded[start..encoded.len().min(start + COLUMNS)])?;
        }
        self.output.flush()
    }

    fn receive(&mut self) -> io::Result<Stanza> {
        let first = self.line()?;
        let mut words = first
            .strip_prefix("-> ")
            .ok_or(io::ErrorKind::InvalidData)?
            .split(' ')
            .map(String::from);
        let mut stanza = Stanza {
            tag: words.next().unwrap_or_default(),
            args: words.collect(),
            body: Vec::new(),
        };
        loop {
            let line = self.line()?;
            stanza.body.extend(BASE64_NOPAD.decode(line.as_bytes()).map_err(io::Error::other)?);
            if line.len() < COLUMNS {
                return Ok(stanza);
            }
        }
    }

    fn line(&mut self) -> io::Result<Zeroizing<String>> {
        let mut line = Zeroizing::new(String::new());
        self.input.read_line(&mut line)?;
        match line.pop() {
            Some('\n') => Ok(line),
            _ => Err(io::Error::other("age's message is cut short, or past the limit of 20 MiB")),
        }
    }
}
