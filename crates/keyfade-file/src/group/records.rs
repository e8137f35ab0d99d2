//! Records as they are stored, with a checksum: the revocations in `group.pub`, and the register.

use keyfade_broadcast::{DecodeError, GroupId};
use keyfade_core::encoding::{Kind, Reader, object};
use keyfade_core::hash;

/// Room for any set of a billion numbers, twice.
pub(super) const MAX_LEN: usize = 256 << 20;

pub(super) fn encode(kind: Kind, group: GroupId, fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = object(kind, fields);
    bytes.extend(checksum(group, &bytes));
    bytes
}

/// Version 1 has the first `M` fields, and version 2 the other `N` too.
#[expect(clippy::type_complexity, reason = "callers take both arrays apart at once")]
pub(super) fn decode<const M: usize, const N: usize>(
    kind: Kind,
    group: GroupId,
    bytes: &[u8],
) -> Result<([&[u8]; M], Option<[&[u8]; N]>), DecodeError> {
    let (covered, stated) = bytes.split_last_chunk().ok_or(DecodeError::Truncated)?;
    if *stated != checksum(group, covered) {
        return Err(DecodeError::Checksum);
    }
    let (mut reader, version) = Reader::open_versioned(kind, covered)?;
    let (mut first, mut later) = ([&[][..]; M], (version > 1).then_some([&[][..]; N]));
    for field in first.iter_mut().chain(later.iter_mut().flatten()) {
        *field = reader.sized()?;
    }
    reader.finish().map(|()| (first, later))
}

fn checksum(group: GroupId, bytes: &[u8]) -> [u8; 16] {
    hash::short("group-records", &[group.as_bytes(), bytes])
}
