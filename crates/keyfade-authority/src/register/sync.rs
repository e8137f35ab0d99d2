//! Bringing the register in line with today's list of the members.

use std::path::Path;
use std::time::SystemTime;

use keyfade_file::key_file_name;
use keyfade_file::list::{Changes, List, Membership};
use keyfade_identity::Identity;
use keyfade_vault::files::{self, Claim};
use rusqlite::Row;

use super::{Register, add_invitation, failure, identity_in, seconds};
use crate::token::{Role, Token};
use crate::{Error, ErrorKind, Invitation};

/// The changes that a list calls for, which [`Register::sync`] makes.
#[derive(Debug)]
pub struct SyncPlan {
    changes: Changes,
    /// Two runs at once would overwrite each other's invitations.
    _claim: Claim,
}

impl SyncPlan {
    /// Who joins and who leaves. A member whose invitations have all lapsed unused is a joiner again.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }
}

impl Register {
    /// Compares a list of everyone who should be a member with the register, and changes nothing.
    pub fn plan_sync(&self, list: &List, now: SystemTime) -> Result<SyncPlan, Error> {
        let _claim = Claim::new(&self.path)?;
        let query = "SELECT identity, revoked_at NOT NULL, has_left,
                            NOT EXISTS (SELECT 1 FROM credentials c WHERE c.identity = m.identity)
                            AND (SELECT max(used_at ISNULL AND expires_at > ?) FROM invitations i
                                 WHERE i.identity = m.identity) IS 0
                     FROM members m INDEXED BY standings ORDER BY identity";
        let member = |row: &Row<'_>| {
            let membership = match (row.get(1)?, row.get(2)?, row.get(3)?) {
                (true, true, _) => Membership::Left,
                (true, false, _) => Membership::Revoked,
                (_, _, true) => Membership::Waiting,
                _ => Membership::Active,
            };
            Ok((identity_in(row)?, membership))
        };
        let select = || -> rusqlite::Result<Vec<_>> {
            self.database.prepare(query)?.query_map([seconds(now)], member)?.collect()
        };
        let members = select().map_err(|cause| failure(&self.path, cause))?;
        Ok(SyncPlan { changes: list.changes(members)?, _claim })
    }

    /// Writes `IDENTITY.invitation` in `directory` for each joiner and returner, and then invites them
    /// and revokes the leavers in one transaction. `done` is called after each file.
    ///
    /// A returner starts afresh: its old credentials are void, and it gets no period that it missed.
    /// After an error the register is as it was, and the files that were written enrol nobody.
    pub fn sync(
        &mut self,
        plan: &SyncPlan,
        directory: impl AsRef<Path>,
        (now, expires): (SystemTime, SystemTime),
        mut done: impl FnMut(),
    ) -> Result<(), Error> {
        let (Changes { joiners, returners, leavers, .. }, directory) =
            (&plan.changes, directory.as_ref());
        let mut digests = Vec::new();
        for identity in joiners.iter().chain(returners) {
            if digests.is_empty() {
                files::create_private_dir(directory)?;
            }
            let token = Token::new(Role::Invitation, self.authority, identity)?;
            write_invitation(directory, &token)?;
            digests.push((identity, Role::Invitation.digest(identity, &token.secret)));
            done();
        }
        if !digests.is_empty() {
            files::sync_all_in(directory)?;
        }
        self.change_access(|change| {
            let each = |statement, identities: &[Identity]| {
                let mut statement = change.prepare(statement)?;
                identities.iter().try_for_each(|it| statement.execute((it.as_str(), seconds(now))).map(drop))
            };
            // Whoever was revoked by name since the plan was made stays revoked.
            each("UPDATE members SET revoked_at = ?2, has_left = 1 WHERE identity = ?1 AND revoked_at ISNULL", leavers)?;
            each("UPDATE members SET revoked_at = NULL, has_left = 0, since = ?2 WHERE identity = ?1 AND has_left", returners)?;
            let mut void = change.prepare("DELETE FROM credentials WHERE identity = ?")?;
            returners.iter().try_for_each(|it| void.execute([it.as_str()]).map(drop))?;
            for (identity, digest) in digests {
                if let Err(revoked) = add_invitation(change, identity, digest, (now, expires), false)? {
                    return Ok(Err(revoked));
                }
            }
            Ok(Ok(()))
        })
    }
}

/// It replaces only an earlier invitation of the same member, which the new one voids anyway.
fn write_invitation(directory: &Path, token: &Token) -> Result<(), Error> {
    let path = directory.join(key_file_name(&token.identity)).with_extension("invitation");
    let is_earlier =
        |old: Invitation| old.0.authority == token.authority && *old.identity() == token.identity;
    if path.metadata().is_ok_and(|status| status.len() > 0)
        && !Invitation::read(&path).is_ok_and(is_earlier)
    {
        let message =
            format!("{path:?} exists, and is not an invitation of this member; move it away");
        return Err(Error::new(ErrorKind::Usage, message));
    }
    let mut output = keyfade_file::Output::private(&path)?;
    std::io::Write::write_all(&mut output, &token.to_text())
        .map_err(keyfade_vault::Error::io("write", &path))?;
    Ok(output.finish(false)?)
}
