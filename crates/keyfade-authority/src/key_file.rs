//! Where a member's keys go.

use std::path::Path;

use keyfade_file::MemberKeys;
use keyfade_identity::{AuthorityId, Identity};

use crate::{Error, ErrorKind};

/// The keys to add to: those in the file if it is this member's, and none if it is absent or empty.
pub(crate) fn open(
    path: &Path,
    authority: AuthorityId,
    identity: &Identity,
) -> Result<MemberKeys, Error> {
    let never_replaced = |why: &dyn std::fmt::Display| {
        let message = format!("{path:?} is not the key file of {identity:?} ({why}); name another");
        Error::new(ErrorKind::Usage, message)
    };
    match path.metadata() {
        Ok(status) if !status.is_file() => return Err(never_replaced(&"it is not a plain file")),
        Ok(status) if status.len() > 0 => {}
        _ => return Ok(MemberKeys::default()),
    }
    let keys = MemberKeys::read(path).map_err(|error| never_replaced(&error).caused_by(error))?;
    if let Some(other) = keys.addresses().find(|held| held.authority() != authority) {
        return Err(never_replaced(&format_args!("it is from authority {}", other.authority())));
    }
    if let Some(other) = keys.addresses().find(|held| held.identity() != identity) {
        return Err(never_replaced(&format_args!("it is for {:?}", other.identity())));
    }
    Ok(keys)
}
