//! Keeps private files with their owner when another user, such as root, updates them.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use crate::files::parent;

const GROUP_READ_WRITE: u32 = 0o060;

/// Gives `new`, which this process has just created to become `target`, to the user whose key or
/// state it is part of. Without this, a file of mode 0600 would lock that user out.
///
/// Only root can give a file away. Another user can share it through the group, if the directory's
/// files are shared that way already, and otherwise gets an error.
pub fn keep_owner(new: &File, target: &Path) -> io::Result<()> {
    let owner = fs::metadata(parent(target))?.uid();
    if owner == 0 || owner == new.metadata()?.uid() {
        return Ok(());
    }
    let Some(model) = model_for(target, owner) else { return Ok(()) };
    if fchown(new, Some(owner), Some(model.gid())).is_ok() {
        return Ok(());
    }
    if model.mode() & GROUP_READ_WRITE != GROUP_READ_WRITE
        || fchown(new, None, Some(model.gid())).is_err()
    {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("that would lock out its owner, user {owner}; run this as that user"),
        ));
    }
    let mode = new.metadata()?.mode();
    let for_group = (mode & 0o700) >> 3;
    new.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode | for_group))
}

/// The file that `target` replaces, or one that marks its directory as a key's or a server's.
///
/// It must belong to the directory's owner. Otherwise anyone could plant one in a shared directory
/// such as `/tmp`, and be given the secrets that root writes there.
fn model_for(target: &Path, owner: u32) -> Option<Metadata> {
    let directory = parent(target);
    let marks = ["key", "lock", "server.lock", "../server.lock"].map(|name| directory.join(name));
    let candidates = [target].into_iter().chain(marks.iter().map(|path| &**path));
    candidates
        .flat_map(fs::symlink_metadata)
        .find(|status| status.is_file() && status.uid() == owner)
}
