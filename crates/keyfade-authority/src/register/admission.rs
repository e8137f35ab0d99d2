//! Whether a request gets keys, and for which periods.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use rusqlite::OptionalExtension;

use super::{Register, seconds, time};
use crate::messages::Request;
use crate::token::Role;
use crate::{Error, Refusal};

impl Register {
    /// The indices of the periods that a request may have. If it has an invitation, that is spent
    /// and its credential enrolled, unless the request is refused.
    pub(crate) fn admit(
        &mut self,
        request: &Request,
        now: SystemTime,
    ) -> Result<RangeInclusive<u64>, Error> {
        let Request { identity, credential, invitation, .. } = request;
        let (name, credential) = (identity.as_str(), Role::Credential.digest(identity, credential));
        let invitation =
            invitation.as_ref().map(|secret| Role::Invitation.digest(identity, secret));
        let periods = self.periods;
        self.check_current()?;
        self.change_access(|change| {
            let query = "SELECT since, revoked_at NOT NULL, EXISTS (SELECT 1 FROM credentials c WHERE c.identity = ?1 AND c.digest = ?2),
                                expires_at, used_at NOT NULL, adds_device IS 1
                         FROM members m LEFT JOIN invitations i ON i.identity = m.identity AND digest = ?3
                         WHERE m.identity = ?1";
            let row = change.query_row(query, (name, credential, invitation), |row| row.try_into());
            let row: Option<(i64, bool, bool, Option<i64>, bool, bool)> = row.optional()?;
            let Some((since, is_revoked, is_enrolled, expires_at, is_used, adds_device)) = row else {
                return Ok(Err(Refusal::Unknown.into()));
            };
            let current = periods.at(now).index();
            let (earliest, last) = (periods.at(time(since)).index(), request.last.unwrap_or(current));
            // An enrolled credential needs no invitation, so a member whose first answer was lost
            // can simply ask again.
            let refusal = match expires_at {
                None if !is_enrolled => Some(Refusal::Unknown),
                _ if is_revoked => Some(Refusal::Revoked),
                Some(_) if !is_enrolled && is_used => Some(Refusal::Used),
                Some(end) if !is_enrolled && end <= seconds(now) => Some(Refusal::Expired),
                _ if last > current => Some(Refusal::Future),
                _ if last < earliest => Some(Refusal::BeforeJoining),
                _ => None,
            };
            if let Some(reason) = refusal {
                return Ok(Err(reason.into()));
            }
            if expires_at.is_some() && !is_used {
                let spend = "UPDATE invitations SET used_at = ? WHERE digest = ?";
                change.execute(spend, (seconds(now), invitation))?;
                if !adds_device {
                    change.execute("DELETE FROM credentials WHERE identity = ? AND is_superseded", [name])?;
                }
                change.execute("INSERT OR REPLACE INTO credentials VALUES (?, ?, 0)", (name, credential))?;
            }
            Ok(Ok(request.first.clamp(earliest, last)..=last))
        })
    }
}
