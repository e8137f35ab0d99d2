//! The record of every key that has left the authority.

use std::net::IpAddr;
use std::time::SystemTime;

use keyfade_core::hash;
use keyfade_identity::{AuthoritySecret, Identity, Period, PeriodKey};
use rusqlite::Row;

use super::{Register, failure, identity_in, join, seconds, time};
use crate::{Error, ErrorKind};

/// One line of the issue log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IssuedKey {
    /// Whose key it is.
    pub identity: Identity,
    /// Its period.
    pub period: Period,
    /// The number of its master key.
    pub generation: u8,
    /// When it was first issued.
    pub first_at: SystemTime,
    /// When it was last issued.
    pub last_at: SystemTime,
    /// How often it was issued.
    pub times: u64,
    /// Who fetched it last, unless the operator issued it.
    pub last_peer: Option<IpAddr>,
}

impl Register {
    /// Every key that was issued, in the order of first issue.
    pub fn issue_log(&self) -> Result<Vec<IssuedKey>, Error> {
        let line = |row: &Row<'_>| {
            Ok(IssuedKey {
                identity: identity_in(row)?,
                period: self.periods.nth(row.get::<_, i64>(1)? as u64),
                generation: row.get(2)?,
                first_at: time(row.get(3)?),
                last_at: time(row.get(4)?),
                times: row.get::<_, i64>(5)? as u64,
                last_peer: row.get::<_, Option<String>>(6)?.and_then(|peer| peer.parse().ok()),
            })
        };
        let query = "SELECT identity, period, generation, first_at, last_at, times, last_peer
                     FROM issued ORDER BY rowid";
        let select =
            || self.database.prepare(query)?.query_map([], line)?.collect::<Result<_, _>>();
        select().map_err(|cause| failure(&self.path, cause))
    }

    /// Logs keys for `identities`. Nothing may be released unless this succeeds: it also checks that
    /// nobody was revoked meanwhile, and that each key equals any earlier one for its address.
    pub(crate) fn record(
        &mut self,
        identities: &[Identity],
        keys: &[PeriodKey],
        peer: Option<IpAddr>,
        now: SystemTime,
    ) -> Result<(), Error> {
        self.check_current()?;
        let fault = |message| Ok(Err(Error::new(ErrorKind::Local, message)));
        self.change(|change| {
            for identity in identities {
                if let Err(revoked) = join(change, identity, now)? {
                    return Ok(Err(revoked));
                }
            }
            let mut log = change.prepare_cached(
                "INSERT INTO issued VALUES (?1, ?2, ?3, ?7, ?4, ?5, ?5, 1, ?6) ON CONFLICT DO UPDATE
                 SET last_at = ?5, times = times + 1, last_peer = ?6 WHERE digest = ?4",
            )?;
            let mut count = change.prepare_cached(
                "INSERT INTO masters VALUES (?, 1) ON CONFLICT DO UPDATE
                 SET extractions = extractions + 1 RETURNING extractions",
            )?;
            for key in keys {
                let (address, peer) = (key.address(), peer.map(|peer| peer.to_string()));
                let (name, period) = (address.identity().as_str(), address.period().index() as i64);
                let digest: [u8; 32] = hash::short("issued-key", &[key.to_bytes().as_ref()]);
                if log.execute((name, period, address.generation(), digest, seconds(now), peer, address.master()))? == 0 {
                    return fault(
                        "a key came out unlike its earlier copy, and the two together would expose \
                         the master key; check this machine, and that the register is this authority's",
                    );
                }
                let extractions: i64 = count.query_row([address.master()], |row| row.get(0))?;
                if extractions as u64 > AuthoritySecret::MAX_ISSUED {
                    return fault("the master key has issued its limit of 2^40 keys");
                }
            }
            Ok(Ok(()))
        })
    }
}
