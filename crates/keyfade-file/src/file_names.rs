//! The names of the public files in each kind of directory.

pub(crate) const RECIPIENT_FILE: &str = "recipient.txt";
pub(crate) const IDENTITY_FILE: &str = "identity.txt";
/// The public key's name in an authority's directory.
pub const AUTHORITY_FILE: &str = "authority.pub";
/// The name of the public key inside a group's directory.
pub const PUBLIC_FILE: &str = "group.pub";
/// The public file that marks a directory as a backup of a key for files.
pub const BACKUP_FILE: &str = "backup.txt";
