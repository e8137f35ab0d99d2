//! A service on loopback with an injected clock, and its members.

mod enrolment;
mod impostors;
mod periods;
mod revocation;
mod theft;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use keyfade_authority::*;
use keyfade_file::{Encrypted, Keys, MemberKeys, Recipients};
use keyfade_identity::{Authority, Identity, Periods, Scheme};
use tokio::net::TcpListener;

const DAY: Duration = Duration::from_secs(86_400);

struct World {
    scratch: tempfile::TempDir,
    authority: Authority,
    address: String,
    clock: Arc<Mutex<SystemTime>>,
}

fn day(number: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + DAY * (20_000 + number)
}

fn name(text: &str) -> Identity {
    text.parse().unwrap()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> Refusal {
    match result.as_ref().map_err(Error::kind) {
        Err(ErrorKind::Refused(reason)) => reason,
        _ => panic!("{result:?}"),
    }
}

impl World {
    /// Periods are days, and it is day 0.
    async fn new(scheme: Scheme) -> Self {
        let (scratch, clock) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(day(0))));
        let periods = Periods::every(DAY).unwrap();
        let issuer = AuthorityOptions::default()
            .scheme(scheme)
            .periods(periods)
            .create(scratch.path().join("authority"))
            .unwrap();
        let (authority, read) = (issuer.authority().clone(), clock.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let service = Service::new(issuer).unwrap().with_clock(move || *read.lock().unwrap());
        tokio::spawn(service.run(listener));
        Self { scratch, authority, address, clock }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn now(&self) -> SystemTime {
        *self.clock.lock().unwrap()
    }

    fn go_to(&self, number: u32) {
        *self.clock.lock().unwrap() = day(number);
    }

    fn register(&self) -> Register {
        Register::open(self.path("authority")).unwrap()
    }

    fn issuer(&self) -> Issuer {
        Issuer::open(self.path("authority"), &mut |_| unreachable!()).unwrap()
    }

    /// Writes an invitation, valid for two days, and returns its file.
    fn invite(&self, who: &str) -> PathBuf {
        let invitation =
            self.register().invite(&name(who), self.now(), self.now() + 2 * DAY).unwrap();
        let (_, path) = tempfile::NamedTempFile::new_in(&self.scratch).unwrap().keep().unwrap();
        std::fs::write(&path, invitation.to_text()).unwrap();
        path
    }

    fn request(&self, file: &str) -> Fetch {
        Fetch::new(self.authority.clone(), self.path(file))
    }

    async fn run(&self, fetch: Fetch) -> Result<usize, Error> {
        Ok(fetch.run(&self.address, self.now()).await?.new_keys())
    }

    async fn enrol(&self, file: &str, invitation: &PathBuf) -> Result<usize, Error> {
        self.run(self.request(file).invitation(Invitation::read(invitation)?)).await
    }

    async fn renew(&self, file: &str) -> Result<usize, Error> {
        self.run(self.request(file)).await
    }

    /// Whether the key file opens a file that `authority` encrypts to `who` on that day.
    fn reads(&self, file: &str, authority: &Authority, who: &str, number: u32) -> bool {
        let (mut recipients, mut encrypted, mut plain) =
            (Recipients::default(), Vec::new(), Vec::new());
        recipients.add_name(authority.recipient(&name(who), day(number)));
        recipients.encrypt(day(number), &b"text"[..], &mut encrypted).unwrap();
        let keys = Keys::from(MemberKeys::read(self.path(file)).unwrap());
        keys.read(Encrypted::new(&encrypted[..]).unwrap(), &mut plain).is_ok() && plain == b"text"
    }

    fn files_starting(&self, start: &str) -> Vec<String> {
        let names = self.scratch.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names
            .flat_map(|name| name.into_string())
            .filter(|name| name.starts_with(start))
            .collect();
        names.sort();
        names
    }
}
