use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_file::MemberKeys;
use keyfade_identity::{Authority, Identity};
use keyfade_net::internal::Channel;
use keyfade_vault::files::{self, Claim};
use tokio::time::timeout;

use crate::error::Remedy;
use crate::messages::{self, Granted, Greeting, MAX_KEYS, MAX_SERVICE_MESSAGE_LEN, Request};
use crate::token::{Role, Token};
use crate::{Error, ErrorKind, Invitation, Refusal, key_file};

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
const MESSAGE_DEADLINE: Duration = Duration::from_secs(300);

/// A member's request for every key that its key file lacks, up to the current period.
#[derive(Debug)]
pub struct Fetch {
    authority: Authority,
    key_file: PathBuf,
    credential_file: PathBuf,
    invitation: Option<Invitation>,
    since: Option<SystemTime>,
    until: Option<SystemTime>,
}

/// What a [`Fetch`] brought.
#[derive(Debug)]
pub struct Fetched {
    authority: Authority,
    identity: Identity,
    new_keys: usize,
}

impl Fetch {
    /// Adds to `key_file`, or makes it. The credential is beside it, with `.credential` added.
    pub fn new(authority: Authority, key_file: impl AsRef<Path>) -> Self {
        let key_file = key_file.as_ref().to_owned();
        let credential_file = files::with_suffix(&key_file, ".credential");
        Self { authority, key_file, credential_file, invitation: None, since: None, until: None }
    }

    /// Keeps the credential in this file instead.
    pub fn credential_file(self, path: impl AsRef<Path>) -> Self {
        Self { credential_file: path.as_ref().to_owned(), ..self }
    }

    /// Enrols first, with a new credential.
    pub fn invitation(self, invitation: Invitation) -> Self {
        Self { invitation: Some(invitation), ..self }
    }

    /// Starts at the period of `time`. Otherwise that is the key file's earliest or, for a new file,
    /// the period in which the member joined.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Stops at the period of `time`, which must have begun.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(time), ..self }
    }

    /// Fetches from the service at `HOST:PORT`. Nothing is sent until the service has proved that
    /// it is this authority. After a failure, running it again loses nothing.
    ///
    /// Files are read and written on the calling thread.
    pub async fn run(mut self, address: &str, now: SystemTime) -> Result<Fetched, Error> {
        let known = self.authority.clone();
        match self.add_keys(address, now).await {
            Ok((identity, new_keys)) => {
                Ok(Fetched { authority: self.authority, identity, new_keys })
            }
            Err(error) if self.authority != known => Err(error.with_rotation(self.authority)),
            Err(error) => Err(error),
        }
    }

    /// Returns whose keys they are, and how many the file gained.
    async fn add_keys(
        &mut self,
        address: &str,
        now: SystemTime,
    ) -> Result<(Identity, usize), Error> {
        self.credential_file = files::resolved(&self.credential_file);
        if std::path::absolute(&self.credential_file).ok()
            == std::path::absolute(files::resolved(&self.key_file)).ok()
        {
            return Err(Error::new(ErrorKind::Usage, "the credential needs a file of its own"));
        }
        // A plain renewal only reads the credential, which may be on a read-only medium.
        let enrolment = self.invitation.as_ref().map(|_| Claim::new(&self.credential_file));
        let _claims = (Claim::new(&self.key_file)?, enrolment.transpose()?);
        let (credential, is_new) = self.credential()?;
        let identity = credential.identity.clone();
        let mut keys = key_file::open(&self.key_file, self.authority.id(), &identity)?;
        let mut new_keys = 0;
        loop {
            let mut channel = self.connect(address).await?;
            let request = self.request(&credential, &keys);
            // The credential is safe on disk before the invitation is spent on it.
            if request.invitation.is_some() {
                files::replace(&self.pending_file(), &credential.to_text())?;
            }
            let exchange = async {
                channel.send(&request.encode()).await?;
                channel.receive(MAX_SERVICE_MESSAGE_LEN).await
            };
            let answer = timeout(MESSAGE_DEADLINE, exchange).await.map_err(Error::network)?;
            let answer = messages::decode_answer(&answer.map_err(Error::network)?);
            self.learn_edition(&mut channel).await;
            let Granted { signer, keys: granted } = match answer.map_err(Error::network)? {
                Ok(granted) => granted,
                Err(reason) => {
                    // A fault may have come after the enrolment. Any other refusal came before.
                    if is_new && request.invitation.is_some() && reason != Refusal::Unavailable {
                        let _ = std::fs::remove_file(self.pending_file());
                    }
                    return Err(reason.into());
                }
            };
            granted.iter().for_each(|key| keys.insert(key));
            keys.insert_signer(&signer);
            keys.drop_past_signers(now.min(signer.address().period().start()));
            keys.write(&self.key_file)?;
            // Last, so that until the keys are safe the same invitation finishes the enrolment.
            if self.invitation.take().is_some() {
                std::fs::rename(self.pending_file(), &self.credential_file)
                    .map_err(keyfade_vault::Error::io("write", &self.credential_file))?;
                files::sync(files::parent(&self.credential_file))?;
            }
            let gained = keys.addresses().count() - request.held.len();
            new_keys += gained;
            if gained < MAX_KEYS {
                return Ok((identity, new_keys));
            }
        }
    }

    /// The credential to present, and whether it was made just now.
    fn credential(&self) -> Result<(Token, bool), Error> {
        let stored = |path: &Path| {
            let token = path.exists().then(|| Token::read(Role::Credential, path)).transpose()?;
            token.iter().try_for_each(|token| token.must_be_from(self.authority.id()))?;
            Ok::<_, Error>(token)
        };
        let current = stored(&self.credential_file)?;
        let Some(Invitation(invitation)) = &self.invitation else {
            let message = format!(
                "there is no credential in {:?}; name the file that has it, or enrol with an invitation",
                self.credential_file
            );
            let missing = Error::new(ErrorKind::Usage, message).with(Remedy::GiveCredential);
            return Ok((current.ok_or(missing)?, false));
        };
        invitation.must_be_from(self.authority.id())?;
        let pending = stored(&self.pending_file())?;
        if let Some(other) =
            current.iter().chain(&pending).find(|one| one.identity != invitation.identity)
        {
            let message = format!(
                "{:?} is for {:?}, and the invitation for {:?}; name another file",
                self.credential_file, other.identity, invitation.identity
            );
            return Err(Error::new(ErrorKind::Usage, message));
        }
        // Never the current one: a member is invited again when that has been stolen.
        match pending {
            Some(pending) => Ok((pending, false)),
            None => {
                Ok((Token::new(Role::Credential, self.authority.id(), &invitation.identity)?, true))
            }
        }
    }

    /// A channel to this authority, whose rotations are then known.
    async fn connect(&mut self, address: &str) -> Result<Channel, Error> {
        let mut channel = Channel::connect(address, messages::ALPN, CONNECT_DEADLINE).await?;
        let greeting = timeout(MESSAGE_DEADLINE, channel.receive(MAX_SERVICE_MESSAGE_LEN)).await;
        let greeting = greeting.map_err(Error::network)?.map_err(Error::network)?;
        let Greeting { authority, proof } = Greeting::decode(&greeting).map_err(Error::network)?;
        let (theirs, ours) = (authority.id(), self.authority.id());
        let (kind, problem) = if theirs != ours {
            (ErrorKind::NotForKey, format!("is authority {theirs}, not authority {ours}"))
        } else if !authority.continues(&self.authority) {
            (ErrorKind::Damaged, "lacks the authority's newest master key".into())
        } else if !authority.has_vouched_for(&channel.binding().map_err(Error::network)?, &proof) {
            (ErrorKind::Damaged, "could not prove that it is the authority".into())
        } else {
            // The same keys keep the edition that they have.
            if authority.as_bytes() != self.authority.as_bytes() {
                self.authority = authority;
            }
            return Ok(channel);
        };
        Err(Error::new(
            kind,
            format_args!("the service at {address:?} {problem}; nothing was sent"),
        ))
    }

    /// The keys do not depend on this, so a service that sends none is no fault.
    async fn learn_edition(&mut self, channel: &mut Channel) {
        let signed = timeout(CONNECT_DEADLINE, channel.receive(MAX_SERVICE_MESSAGE_LEN)).await;
        if let Ok(Ok(signed)) = signed
            && let Ok(newer) = self.authority.clone().with_edition(&signed)
            && newer.edition() > self.authority.edition()
        {
            self.authority = newer;
        }
    }

    fn request(&self, credential: &Token, keys: &MemberKeys) -> Request {
        let index = |time| self.authority.periods().at(time).index();
        let held = || keys.addresses().map(|address| (address.period().index(), address.master()));
        let earliest_held = held().next().map(|(period, _)| period);
        Request {
            identity: credential.identity.clone(),
            credential: (*credential.secret).clone(),
            invitation: self.invitation.as_ref().map(|Invitation(token)| (*token.secret).clone()),
            first: self.since.map(index).or(earliest_held).unwrap_or(0),
            last: self.until.map(index),
            held: held().collect(),
        }
    }

    fn pending_file(&self) -> PathBuf {
        files::with_suffix(&self.credential_file, ".new")
    }
}

impl Fetched {
    /// The authority's public key, with any rotation or edition since the one that the fetch started from.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// Whose keys they are.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// How many keys the file gained.
    pub fn new_keys(&self) -> usize {
        self.new_keys
    }
}
