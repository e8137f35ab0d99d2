//! A fleet's certificate authority, with its files in a scratch directory.

pub(crate) use keyfade_net::test_ca::Role;
use keyfade_net::test_ca::{Issued, Request};

use super::Scratch;

/// Its root is in `ca.pem`, and its revocation list in `crl.pem`.
pub(crate) struct Fleet<'a> {
    issuer: Issued,
    scratch: &'a Scratch,
}

impl<'a> Fleet<'a> {
    pub(crate) fn new(scratch: &'a Scratch) -> Self {
        let root = Issued::root("root").unwrap();
        root.write(&scratch.path(""), "ca").unwrap();
        let fleet =
            Self { issuer: root.issue(Request::new(Role::Authority, "issuer")).unwrap(), scratch };
        fleet.revoke(&[]);
        fleet
    }

    /// Writes `STEM.pem` and `STEM-key.pem`.
    pub(crate) fn issue(&self, role: Role, name: &str, stem: &str) -> Issued {
        let issued = self.issuer.issue(Request::new(role, name)).unwrap();
        issued.write(&self.scratch.path(""), stem).unwrap();
        issued
    }

    pub(crate) fn revoke(&self, revoked: &[&Issued]) {
        let list = self.issuer.revocation_list(revoked, 30).unwrap();
        std::fs::write(self.scratch.path("crl.pem"), list).unwrap();
    }
}
