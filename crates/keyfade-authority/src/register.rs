//! Who belongs to an authority, in SQLite. Every change is on disk before its call returns.

mod admission;
mod batch;
mod issue_log;
mod staleness;
mod sync;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use keyfade_identity::{Authority, AuthorityId, Identity, Period, Periods};
use keyfade_vault::files;
use rusqlite::{Connection, OpenFlags, Row, Transaction, TransactionBehavior};

pub use self::issue_log::IssuedKey;
pub use self::sync::SyncPlan;
use crate::error::Remedy;
use crate::token::{Role, Token};
use crate::{Error, ErrorKind, Invitation, PUBLIC_FILE, Refusal, read_authority_even_if_stale};

const FILE_NAME: &str = "register.sqlite";
const LOCK_WAIT: Duration = Duration::from_secs(30);
const VOID: &str = "DELETE FROM credentials; UPDATE invitations SET expires_at = 0";

/// An authority's members, invitations and issue log. Using it needs no master key or passphrase,
/// and changes reach a running service at once.
#[derive(Debug)]
pub struct Register {
    database: Connection,
    path: PathBuf,
    /// The file as it was opened. Another may have been moved into its place since.
    opened: std::fs::Metadata,
    authority: AuthorityId,
    periods: Periods,
    /// How many master keys the authority had when this was opened, and how many of them were stolen.
    master_keys: u8,
    stolen: u8,
}

/// One line of the register.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Who it is.
    pub identity: Identity,
    /// Whether it can fetch keys.
    pub standing: Standing,
    /// It may fetch this moment's period, and later ones.
    pub since: SystemTime,
    /// The latest period that it has a key for.
    pub latest_period: Option<Period>,
    /// How many devices it has enrolled.
    pub devices: u32,
    /// Whether it is revoked only because it was missing from a [list](Register::sync).
    pub has_left: bool,
}

/// Whether a member can fetch keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// It has neither a credential nor an open invitation. The operator can still issue its keys.
    Offline,
    /// It has an open invitation, and no credential yet.
    Invited,
    /// It has a credential.
    Enrolled,
    /// It gets no more keys.
    Revoked,
}

/// The outer error is the database's, and the inner one is ours. Either undoes the transaction.
type Outcome<T> = rusqlite::Result<Result<T, Error>>;

impl Register {
    /// Opens the register in an authority's directory.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        let directory = directory.as_ref();
        Self::open_for(directory, &read_authority_even_if_stale(directory.join(PUBLIC_FILE))?)
    }

    pub(crate) fn open_for(directory: &Path, authority: &Authority) -> Result<Self, Error> {
        let mut register = Self::connect(directory, authority)?;
        match version(&register.database).map_err(|cause| failure(&register.path, cause))? {
            0 => Err(lost(&register.path)),
            1 => register.upgrade(0).map(|()| register),
            2 => Ok(register),
            _ => Err(Error::new(
                ErrorKind::Damaged,
                "the register is from a later release; upgrade keyfade to read it",
            )),
        }
    }

    /// Starts a register, with no members and no revocations, for an authority that has lost its own.
    pub fn create(directory: impl AsRef<Path>) -> Result<Self, Error> {
        let directory = directory.as_ref();
        Self::create_for(directory, &read_authority_even_if_stale(directory.join(PUBLIC_FILE))?)
    }

    pub(crate) fn create_for(directory: &Path, authority: &Authority) -> Result<Self, Error> {
        let path = directory.join(FILE_NAME);
        if files::open_private(&path)?.metadata().is_ok_and(|status| status.len() > 0) {
            return Err(Error::new(
                ErrorKind::Local,
                format_args!("{path:?} exists; move it away first"),
            ));
        }
        let mut register = Self::connect(directory, authority)?;
        // The lost register may turn up again, and is then the older one.
        let serial = staleness::stored_serial(&path).unwrap_or(0) + 1;
        staleness::store_serial(&path, serial)?;
        register.upgrade(serial).map(|()| register)
    }

    /// Brings the schema to the current version, unless another process has.
    fn upgrade(&mut self, serial: i64) -> Result<(), Error> {
        // Version 1 beside a later count is a restored copy, from before any number of rotations.
        let is_restored = staleness::stored_serial(&self.path) != Some(serial);
        let master_keys = if is_restored { 0 } else { self.master_keys };
        self.change(|change| {
            if version(change)? == 0 {
                change.execute_batch(include_str!("register.sql"))?;
            }
            if version(change)? == 1 {
                change.execute_batch(include_str!("register/version_2.sql"))?;
                change.execute("INSERT INTO state VALUES (?, ?, NULL)", (serial, master_keys))?;
            }
            Ok(Ok(()))
        })
    }

    /// Invites an identity, in place of any earlier invitation. Using it voids the credentials
    /// that the member has now.
    pub fn invite(
        &mut self,
        identity: &Identity,
        now: SystemTime,
        expires: SystemTime,
    ) -> Result<Invitation, Error> {
        self.invitation(identity, (now, expires), false)
    }

    /// Like [`Self::invite`], for one more device. The member's credentials and invitations stay valid.
    pub fn invite_device(
        &mut self,
        identity: &Identity,
        now: SystemTime,
        expires: SystemTime,
    ) -> Result<Invitation, Error> {
        self.invitation(identity, (now, expires), true)
    }

    fn invitation(
        &mut self,
        identity: &Identity,
        validity: (SystemTime, SystemTime),
        adds_device: bool,
    ) -> Result<Invitation, Error> {
        let token = Token::new(Role::Invitation, self.authority, identity)?;
        let digest = Role::Invitation.digest(identity, &token.secret);
        self.change_access(|change| {
            add_invitation(change, identity, digest, validity, adds_device)
        })?;
        Ok(Invitation(token))
    }

    /// Lets a member fetch the period of `since` and later ones. At first that is when it joined.
    pub fn allow_since(&mut self, identity: &Identity, since: SystemTime) -> Result<(), Error> {
        self.change_access(|change| {
            let update = "UPDATE members SET since = ? WHERE identity = ?";
            Ok(found(identity, change.execute(update, (seconds(since), identity.as_str()))?))
        })
    }

    /// Issues no more keys to a member. The keys that it has stay valid for their periods.
    pub fn revoke(&mut self, identity: &Identity, now: SystemTime) -> Result<Member, Error> {
        self.revoke_all(std::slice::from_ref(identity), now)?;
        self.member(identity, now)?.ok_or_else(|| no_member(identity))
    }

    /// Undoes a revocation, as if it had never happened, so the time plays no part. The member's
    /// credential and any open invitation work again, and it may fetch the periods that it missed.
    /// What [`Self::void_credentials`] has voided stays void.
    pub fn reinstate(&mut self, identity: &Identity, _now: SystemTime) -> Result<(), Error> {
        self.change_access(|change| {
            let update =
                "UPDATE members SET revoked_at = NULL, has_left = 0 WHERE identity = ? AND revoked_at NOT NULL";
            if change.execute(update, [identity.as_str()])? == 0 {
                let message = format!("{identity:?} is not a revoked member");
                return Ok(Err(Error::new(ErrorKind::Usage, message)));
            }
            Ok(Ok(()))
        })
    }

    /// Voids every credential and invitation, so that each member must be invited again.
    pub fn void_credentials(&mut self) -> Result<(), Error> {
        self.change_access(|change| change.execute_batch(VOID).map(Ok))
    }

    /// Every member, in the order of their identities.
    pub fn members(&self, now: SystemTime) -> Result<Vec<Member>, Error> {
        self.select_members("", None, now)
    }

    /// One member, if it is known.
    pub fn member(&self, identity: &Identity, now: SystemTime) -> Result<Option<Member>, Error> {
        Ok(self.select_members("WHERE identity = ?2", Some(identity), now)?.pop())
    }

    pub(crate) fn is_replaced(&self) -> bool {
        !self.path.metadata().is_ok_and(|status| files::is_same(&status, &self.opened))
    }

    pub(crate) fn refuse_revoked(&self, identity: &Identity) -> Result<(), Error> {
        unless_revoked(&self.database, identity).map_err(|cause| failure(&self.path, cause))?
    }

    fn connect(directory: &Path, authority: &Authority) -> Result<Self, Error> {
        let path = directory.join(FILE_NAME);
        // An absolute path cannot be taken for a URI.
        let absolute = path.canonicalize().map_err(|cause| lost(&path).caused_by(cause))?;
        let opened = absolute.metadata().map_err(|cause| lost(&path).caused_by(cause))?;
        let connect = || {
            let database =
                Connection::open_with_flags(absolute, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            database.busy_timeout(LOCK_WAIT)?;
            // A rollback journal keeps the register one file. EXTRA makes the journal's removal durable.
            database.execute_batch("PRAGMA synchronous = EXTRA; PRAGMA foreign_keys = ON")?;
            Ok(database)
        };
        let database = connect().map_err(|cause| failure(&path, cause))?;
        let stolen = authority.generations().iter().filter(|it| it.is_stolen()).count() as u8;
        let (periods, master_keys) = (authority.periods(), authority.latest().number());
        Ok(Self { database, path, opened, authority: authority.id(), periods, master_keys, stolen })
    }

    fn select_members(
        &self,
        condition: &str,
        identity: Option<&Identity>,
        now: SystemTime,
    ) -> Result<Vec<Member>, Error> {
        let query = format!(
            "SELECT identity, since, revoked_at NOT NULL,
                    (SELECT count(*) FROM credentials c WHERE c.identity = m.identity),
                    EXISTS (SELECT 1 FROM invitations i
                            WHERE i.identity = m.identity AND used_at ISNULL AND expires_at > ?1),
                    (SELECT max(period) FROM issued i WHERE i.identity = m.identity), has_left
             FROM members m {condition} ORDER BY identity"
        );
        let member = |row: &Row<'_>| {
            let devices = row.get(3)?;
            let standing = match (row.get(2)?, devices > 0, row.get(4)?) {
                (true, _, _) => Standing::Revoked,
                (_, true, _) => Standing::Enrolled,
                (_, _, true) => Standing::Invited,
                _ => Standing::Offline,
            };
            let latest_period =
                row.get::<_, Option<i64>>(5)?.map(|index| self.periods.nth(index as u64));
            Ok(Member {
                identity: identity_in(row)?,
                standing,
                since: time(row.get(1)?),
                latest_period,
                devices,
                has_left: row.get(6)?,
            })
        };
        let select = || {
            let mut statement = self.database.prepare_cached(&query)?;
            match identity {
                Some(identity) => statement.query((seconds(now), identity.as_str()))?,
                None => statement.query([seconds(now)])?,
            }
            .mapped(member)
            .collect::<Result<_, _>>()
        };
        select().map_err(|cause| failure(&self.path, cause))
    }

    fn change<T>(&mut self, work: impl FnOnce(&Transaction<'_>) -> Outcome<T>) -> Result<T, Error> {
        let run = || {
            let change = self.database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            match work(&change)? {
                Ok(value) => change.commit().map(|()| Ok(value)),
                refused => Ok(refused),
            }
        };
        run().map_err(|cause| failure(&self.path, cause))?
    }
}

fn version(database: &Connection) -> rusqlite::Result<i64> {
    database.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn add_invitation(
    change: &Transaction<'_>,
    identity: &Identity,
    digest: [u8; 32],
    (now, expires): (SystemTime, SystemTime),
    adds_device: bool,
) -> Outcome<()> {
    if let Err(revoked) = join(change, identity, now)? {
        return Ok(Err(revoked));
    }
    if !adds_device {
        let replace = "UPDATE invitations SET expires_at = 0 WHERE identity = ?";
        change.prepare_cached(replace)?.execute([identity.as_str()])?;
        let supersede = "UPDATE credentials SET is_superseded = 1 WHERE identity = ?";
        change.prepare_cached(supersede)?.execute([identity.as_str()])?;
    }
    let mut insert = change.prepare_cached("INSERT INTO invitations VALUES (?, ?, ?, NULL, ?)")?;
    insert.execute((digest, identity.as_str(), seconds(expires), adds_device)).map(|_| Ok(()))
}

/// Adds a member if it is new, and fails if it is revoked.
fn join(change: &Transaction<'_>, identity: &Identity, now: SystemTime) -> Outcome<()> {
    let insert = "INSERT INTO members (identity, since) VALUES (?, ?) ON CONFLICT DO NOTHING";
    change.prepare_cached(insert)?.execute((identity.as_str(), seconds(now)))?;
    unless_revoked(change, identity)
}

fn unless_revoked(database: &Connection, identity: &Identity) -> Outcome<()> {
    let select = "SELECT 1 FROM members WHERE identity = ? AND revoked_at NOT NULL";
    if !database.prepare_cached(select)?.exists([identity.as_str()])? {
        return Ok(Ok(()));
    }
    let message = format!("{identity:?} is revoked; undo that first");
    Ok(Err(Error::new(ErrorKind::Refused(Refusal::Revoked), message).with(Remedy::Reinstate)))
}

fn found(identity: &Identity, rows: usize) -> Result<(), Error> {
    if rows == 0 { Err(no_member(identity)) } else { Ok(()) }
}

/// A new register in its place would silently undo every revocation.
fn lost(path: &Path) -> Error {
    let message = format!(
        "{path:?} is missing or empty; restore it, or start again with no members and no revocations"
    );
    Error::new(ErrorKind::Local, message).with(Remedy::ReplaceRegister)
}

fn no_member(identity: &Identity) -> Error {
    let message = format!("{identity:?} is not a member");
    Error::new(ErrorKind::Local, message).with(Remedy::ListMembers)
}

/// From a row's first column.
fn identity_in(row: &Row<'_>) -> rusqlite::Result<Identity> {
    Identity::from_bytes(row.get::<_, String>(0)?.as_bytes()).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(0, rusqlite::types::Type::Text, error.into())
    })
}

fn seconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() as i64
}

fn time(seconds: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.max(0) as u64)
}

fn failure(path: &Path, cause: rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    let is_damage = matches!(cause.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase));
    let kind = if is_damage { ErrorKind::Damaged } else { ErrorKind::Local };
    Error::new(kind, format_args!("cannot use {path:?}: {cause}")).caused_by(cause)
}
