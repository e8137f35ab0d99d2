//! Revoking many members, or taking them back, in one transaction.

use std::time::SystemTime;

use keyfade_identity::Identity;

use super::{Register, no_member, seconds};
use crate::Error;

impl Register {
    /// Like [`Self::revoke`] for each, but after an error nobody has been revoked.
    pub fn revoke_all(&mut self, identities: &[Identity], now: SystemTime) -> Result<(), Error> {
        self.set_revoked(identities, Some(now))
    }

    /// Like [`Self::reinstate`] for each who is revoked, but after an error nobody has been taken back.
    pub fn reinstate_all(&mut self, identities: &[Identity]) -> Result<(), Error> {
        self.set_revoked(identities, None)
    }

    fn set_revoked(
        &mut self,
        identities: &[Identity],
        at: Option<SystemTime>,
    ) -> Result<(), Error> {
        self.change_access(|change| {
            let mut update = change.prepare(
                "UPDATE members SET revoked_at = iif(?1 ISNULL, NULL, ifnull(revoked_at, ?1)), has_left = 0
                 WHERE identity = ?2",
            )?;
            for identity in identities {
                if update.execute((at.map(seconds), identity.as_str()))? == 0 {
                    return Ok(Err(no_member(identity)));
                }
            }
            Ok(Ok(()))
        })
    }
}
