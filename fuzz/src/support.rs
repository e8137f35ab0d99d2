//! Samples, scratch files, and the wrappings that carry an input past a checksum.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use bech32::{Bech32, ByteIterExt, Fe32IterExt, Hrp};
use keyfade_core::Entropy;
use keyfade_core::time::WallTime;
use keyfade_vault::KeyDirectory;

pub(crate) const NOW_MILLIS: u64 = 1_800_000_000_000;
pub(crate) const NOW: WallTime = WallTime::from_millis(NOW_MILLIS);

/// Inside the target directory unless `TMPDIR` is set, since libFuzzer exits without destructors.
static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("target");
    let parent = std::env::var_os("TMPDIR").map_or(target, PathBuf::from);
    fs::create_dir_all(&parent).unwrap();
    tempfile::tempdir_in(parent).unwrap().keep()
});

pub(crate) fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(NOW_MILLIS)
}

pub(crate) fn entropy() -> Entropy {
    Entropy::from_seed(&[1; 32])
}

pub(crate) fn no_passphrase(_: &str) -> std::io::Result<String> {
    Err(std::io::Error::other("there is none"))
}

pub(crate) fn frozen_path(package: &str, name: &str) -> PathBuf {
    format!("{}/../crates/{package}/tests/frozen/{name}", env!("CARGO_MANIFEST_DIR")).into()
}

pub(crate) fn frozen(package: &str, name: &str) -> Vec<u8> {
    fs::read(frozen_path(package, name)).expect(name)
}

pub(crate) fn scratch(name: &str) -> PathBuf {
    SCRATCH.join(name)
}

pub(crate) fn scratch_file(name: &str, bytes: &[u8]) -> PathBuf {
    let path = scratch(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

/// A frozen key directory's copy, since opening one writes to it.
pub(crate) fn thawed(package: &str, sample: &str, name: &str) -> PathBuf {
    for file in ["key", "anchor"] {
        scratch_file(&format!("{name}/{file}"), &frozen(package, &format!("{sample}/{file}")));
    }
    scratch(name)
}

pub(crate) fn key_in(directory: &Path) -> Vec<u8> {
    KeyDirectory::open(directory).unwrap().key().to_vec()
}

/// A new key directory that holds `key`, properly encrypted.
pub(crate) fn directory_with(name: &str, key: &[u8]) -> PathBuf {
    let path = scratch(name);
    let _ = fs::remove_dir_all(&path);
    KeyDirectory::create(&path, key).unwrap();
    path
}

pub(crate) fn to_bech32(label: &str, bytes: &[u8]) -> String {
    let label = Hrp::parse_unchecked(label);
    bytes.iter().copied().bytes_to_fes().with_checksum::<Bech32>(&label).chars().collect()
}

pub(crate) fn from_bech32(text: &str) -> Vec<u8> {
    let (_, digits) = text.trim().rsplit_once('1').unwrap();
    let digits = digits[..digits.len() - 6].chars();
    digits.map(|digit| bech32::Fe32::from_char(digit).unwrap()).fes_to_bytes().collect()
}
