//! Pins, the spare key, certificate authorities and first contact.

use std::path::PathBuf;

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};

use super::*;

/// A CA, and a certificate from it for `service.test`.
struct Authority(TempDir);

impl Authority {
    fn new() -> Self {
        wipe_openssl_memory();
        let authority = Self(tempfile::tempdir().unwrap());
        let [ca_key, key] = [(); 2].map(|()| PKey::generate_ed25519().unwrap());
        let write =
            |name, pem: Result<Vec<u8>, _>| std::fs::write(authority.path(name), pem.unwrap());
        write("ca.pem", issue("CA", &ca_key, &ca_key).to_pem()).unwrap();
        write("cert.pem", issue("service.test", &key, &ca_key).to_pem()).unwrap();
        write("key.pem", key.private_key_to_pem_pkcs8()).unwrap();
        authority
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    async fn world(&self) -> World {
        World::with(|builder| {
            builder.certificate(self.path("cert.pem")).certificate_key(self.path("key.pem"))
        })
        .await
    }
}

fn issue(subject: &str, key: &PKey<Private>, ca_key: &PKey<Private>) -> X509 {
    let name = |text| {
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_text("CN", text).unwrap();
        name.build()
    };
    let mut builder = X509::builder().unwrap();
    builder.set_version(2).unwrap();
    builder.set_subject_name(&name(subject)).unwrap();
    builder.set_issuer_name(&name("CA")).unwrap();
    builder.set_pubkey(key).unwrap();
    builder.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    builder.set_not_after(&Asn1Time::from_unix(CERTIFICATE_END).unwrap()).unwrap();
    let extension = match subject {
        "CA" => BasicConstraints::new().critical().ca().build(),
        _ => SubjectAlternativeName::new().dns(subject).build(&builder.x509v3_context(None, None)),
    };
    builder.append_extension(extension.unwrap()).unwrap();
    builder.sign(ca_key, MessageDigest::null()).unwrap();
    builder.build()
}

/// In 2096: OpenSSL checks it against the real clock.
const CERTIFICATE_END: i64 = 4_000_000_000;

#[tokio::test]
async fn first_contact_goes_through_a_ca_and_is_cached_while_the_certificate_lives() {
    let (authority, cache) = (Authority::new(), tempfile::tempdir().unwrap());
    let mut world = authority.world().await;
    let builder = world.stranger().ca_file(authority.path("ca.pem")).server_name("service.test");
    let run = || builder.clone().cache_directory(&cache).build().unwrap();
    assert_eq!(outcome(&run()).await, EarlyData::Accepted);

    // The next run's very first connection carries a flight.
    let held = world.hold(&run(), b"pay").await;
    assert_eq!(world.release(held, world.server()).await.unwrap(), EarlyData::Accepted);

    // Past the certificate's end, no key that it vouched for is used, however fresh.
    world.time.client_error.store(26_000 * DAY, SeqCst);
    let client = run();
    client.refresh().await.unwrap();
    assert_eq!(outcome(&client).await, EarlyData::NotSent(Reason::StaleKey));
}

#[tokio::test]
async fn a_key_under_a_ca_has_a_name_and_no_pins() {
    let authority = Authority::new();
    let world = authority.world().await;
    let key = world.server().key();
    assert_eq!((key.server_name(), key.pins().len()), (Some("service.test"), 0));
    let client = world.provisioned().ca_file(authority.path("ca.pem")).early_data(false);
    assert_eq!(outcome(&client.build().unwrap()).await, EarlyData::NotSent(Reason::NotOffered));
}

#[tokio::test]
async fn a_wrong_name_or_ca_gets_no_data_and_no_help_from_the_cache() {
    let (authority, other, cache) =
        (Authority::new(), Authority::new(), tempfile::tempdir().unwrap());
    let world = authority.world().await;
    let client = |authority: &Authority, name| {
        let builder = world.stranger().ca_file(authority.path("ca.pem")).server_name(name);
        builder.cache_directory(&cache).build().unwrap()
    };
    client(&authority, "service.test").refresh().await.unwrap();
    for client in [client(&authority, "other.test"), client(&other, "service.test")] {
        assert_eq!(call(&client, b"secret").await.unwrap_err().kind(), ErrorKind::Untrusted);
    }
    assert_eq!(world.take_inbox(), b"");
}

#[tokio::test]
async fn a_server_without_a_pinned_key_gets_no_data() {
    let (world, other) = (World::new().await, World::new().await);
    let client = || world.stranger().server_key(other.server().key());
    let kind = async |builder: ClientBuilder| {
        call(&builder.build().unwrap(), b"secret").await.unwrap_err().kind()
    };
    assert_eq!(kind(client().early_data(false)).await, ErrorKind::Untrusted);
    assert_eq!(kind(client().idempotent(true)).await, ErrorKind::DeliveryUnknown);
    assert_eq!(client().build().unwrap().refresh().await.unwrap_err().kind(), ErrorKind::Untrusted);
    assert_eq!(world.take_inbox(), b"");
}

#[tokio::test]
async fn the_spare_key_replaces_a_lost_directory() {
    let (world, safe) = (World::new().await, tempfile::tempdir().unwrap());
    let (client, spare) = (world.client(), safe.path().join("spare.pem"));
    std::fs::rename(world.state.path().join("spare-cert-key.pem"), &spare).unwrap();
    let pins = world.server().key().pins().to_vec();
    world.restart().await;
    assert_eq!(world.server().key().pins(), pins);

    world.stop().await;
    std::fs::remove_dir_all(&world.state).unwrap();
    world.start(|builder| builder.certificate_key(&spare));
    assert_in_doubt(call(&client, b"pay").await, Reason::UnknownKey);
    assert_eq!(outcome(&client).await, EarlyData::Accepted);
}

#[test]
fn unusable_certificate_files_are_named() {
    let (one, other, state) = (Authority::new(), Authority::new(), tempfile::tempdir().unwrap());
    let fails_with = |certificate: PathBuf, key: PathBuf, expected: &str| {
        let builder = Server::builder(&state).certificate(certificate).certificate_key(key);
        let message = builder.start().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    };
    fails_with(one.path("cert.pem"), other.path("key.pem"), "is not the key of");
    fails_with(one.path("key.pem"), one.path("key.pem"), "holds no certificate");
    fails_with(one.path("cert.pem"), one.path("cert.pem"), "holds no unencrypted private key");
    fails_with(one.path("absent.pem"), one.path("key.pem"), "cannot read");
}
