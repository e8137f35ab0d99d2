//! The native methods of `keyfade.Native`, each one call into the shared layer.
#![allow(unsafe_code, reason = "exporting a symbol counts as unsafe")]

mod convert;

use std::sync::Arc;
use std::time::Duration;

use jni::EnvUnowned;
use jni::objects::JClass;
use keyfade_bindings::handles::{self, Handle, open};
use keyfade_bindings::{Encapsulation, Exported, SharedSecret, bfe, broadcast, ibe, pfse};
use keyfade_bindings_client::{Client, Connection, Options, Transport};

use crate::convert::{FromJava, IntoJava, run};

macro_rules! natives {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[allow(non_snake_case, unused_variables)]
        #[unsafe(export_name = concat!("Java_keyfade_Native_", stringify!($name)))]
        extern "system" fn $name<'local>(
            env: EnvUnowned<'local>,
            _: JClass<'local>,
            $($argument: <$type as FromJava>::Java<'local>),*
        ) -> <$result as IntoJava>::Java<'local> {
            run::<$result>(env, |env| {
                $(let $argument = <$type>::from_java(env, $argument, stringify!($argument))?;)*
                Ok($body)
            })
        }
    )*};
}

type File = Option<String>;

natives! {
    fn close(handle: u64) -> () = { handles::close(handle as Handle); };

    fn clientNew(
        address: String, serverKey: File, transport: u64, cert: File, certKey: File, ca: File, crl: File,
        serverName: Option<String>, cache: File, compact: bool, idempotent: bool, noEarlyData: bool
    ) -> Handle = {
        let [server_key, cert, cert_key, ca, crl, cache] =
            [serverKey, cert, certKey, ca, crl, cache].map(|file| file.map(Into::into));
        open(Client::new(&address, Options {
            transport: Transport::numbered(transport)?, server_name: serverName, no_early_data: noEarlyData,
            server_key, cert, cert_key, ca, crl, cache, compact, idempotent,
        })?)?
    };
    fn clientReload(client: Arc<Client>) -> () = client.reload()?;
    fn clientConnect(client: Arc<Client>, firstBytes: Vec<u8>, timeout: Option<Duration>) -> Handle =
        open(client.connect(firstBytes, timeout)?.wait()?)?;
    fn connectionEarlyData(connection: Arc<Connection>) -> usize = connection.early_data() as usize;
    fn connectionRead(connection: Arc<Connection>, length: u64, timeout: Option<Duration>) -> Exported =
        connection.read(length as usize, timeout)?.wait()?;
    fn connectionWrite(connection: Arc<Connection>, data: Vec<u8>, timeout: Option<Duration>) -> () =
        connection.write(data, timeout)?.wait()?;
    fn connectionShutdown(connection: Arc<Connection>, timeout: Option<Duration>) -> () =
        connection.shutdown(timeout)?.wait()?;

    fn bfeGenerate(scheme: String, epochs: u64, punctures: u64, rate: f64, hashes: u64) -> Handle =
        open(bfe::SecretKey::generate(&scheme, epochs, punctures, rate, hashes)?)?;
    fn bfeSecretKeyFromBytes(bytes: Exported) -> Handle =
        open(bfe::SecretKey::from_bytes(&bytes)?)?;
    fn bfeSecretKeyExport(key: Arc<bfe::SecretKey>) -> Exported = key.export()?;
    fn bfePublicKey(key: Arc<bfe::SecretKey>) -> Handle = open(key.public_key()?)?;
    fn bfePublishUntil(key: Arc<bfe::SecretKey>, end: u64) -> () = key.publish_until(end)?;
    fn bfeWithdrawBefore(key: Arc<bfe::SecretKey>, epoch: u64) -> () = key.withdraw_before(epoch)?;
    fn bfeSkipTo(key: Arc<bfe::SecretKey>, epoch: u64) -> () = key.skip_to(epoch)?;
    fn bfeOpenEpoch(key: Arc<bfe::SecretKey>, epoch: u64) -> Handle = open(key.open_epoch(epoch)?)?;
    fn bfePublicKeyFromBytes(bytes: Vec<u8>) -> Handle = open(bfe::PublicKey::from_bytes(&bytes)?)?;
    fn bfePublicKeyToBytes(key: Arc<bfe::PublicKey>) -> Vec<u8> = key.to_bytes();
    fn bfeEncapsulate(key: Arc<bfe::PublicKey>, epoch: u64) -> Encapsulation =
        key.encapsulate(epoch)?;
    fn bfeDecapsulate(epoch: Arc<bfe::Epoch>, ciphertext: Vec<u8>) -> SharedSecret =
        epoch.decapsulate(&ciphertext)?;

    fn pfseGenerate(intervals: u64, maxTags: u64) -> Handle =
        open(pfse::SecretKey::generate(intervals, maxTags)?)?;
    fn pfseSecretKeyFromBytes(bytes: Exported) -> Handle =
        open(pfse::SecretKey::from_bytes(&bytes)?)?;
    fn pfseSecretKeyExport(key: Arc<pfse::SecretKey>) -> Exported = key.export()?;
    fn pfsePublicKey(key: Arc<pfse::SecretKey>) -> Handle = open(key.public_key()?)?;
    fn pfseDecapsulate(key: Arc<pfse::SecretKey>, ciphertext: Vec<u8>) -> SharedSecret =
        key.decapsulate(&ciphertext)?;
    fn pfseDecapsulateOnce(key: Arc<pfse::SecretKey>, ciphertext: Vec<u8>) -> SharedSecret =
        key.decapsulate_once(&ciphertext)?;
    fn pfsePunctureTag(key: Arc<pfse::SecretKey>, tag: String, start: u64, end: u64) -> () =
        key.puncture_tag(&tag, start, end)?;
    fn pfseErase(key: Arc<pfse::SecretKey>, start: u64, end: u64) -> () = key.erase(start, end)?;
    fn pfsePublicKeyFromBytes(bytes: Vec<u8>) -> Handle =
        open(pfse::PublicKey::from_bytes(&bytes)?)?;
    fn pfsePublicKeyToBytes(key: Arc<pfse::PublicKey>) -> Vec<u8> = key.to_bytes();
    fn pfseEncapsulate(
        key: Arc<pfse::PublicKey>, interval: u64, tags: Vec<String>
    ) -> Encapsulation = key.encapsulate(interval, &tags)?;

    fn ibeGenerate(scheme: String, period: u64) -> Handle =
        open(ibe::MasterKey::generate(&scheme, period)?)?;
    fn ibeMasterKeyFromBytes(bytes: Exported) -> Handle =
        open(ibe::MasterKey::from_bytes(&bytes)?)?;
    fn ibeMasterKeyExport(key: Arc<ibe::MasterKey>) -> Exported = key.export();
    fn ibePublicKey(key: Arc<ibe::MasterKey>) -> Handle = open(key.public_key())?;
    fn ibeIssue(key: Arc<ibe::MasterKey>, identity: String, time: u64) -> Handle =
        open(key.issue(&identity, time)?)?;
    fn ibePublicKeyFromBytes(bytes: Vec<u8>) -> Handle = open(ibe::PublicKey::from_bytes(&bytes)?)?;
    fn ibePublicKeyToBytes(key: Arc<ibe::PublicKey>) -> Vec<u8> = key.to_bytes();
    fn ibeEncapsulate(key: Arc<ibe::PublicKey>, identity: String, time: u64) -> Encapsulation =
        key.encapsulate(&identity, time)?;
    fn ibeUserKeyFromBytes(bytes: Exported) -> Handle = open(ibe::UserKey::from_bytes(&bytes)?)?;
    fn ibeUserKeyExport(key: Arc<ibe::UserKey>) -> Exported = key.export();
    fn ibeDecapsulate(key: Arc<ibe::UserKey>, ciphertext: Vec<u8>) -> SharedSecret =
        key.decapsulate(&ciphertext)?;

    fn broadcastGenerate(scheme: String, capacity: u64) -> Handle =
        open(broadcast::MasterKey::generate(&scheme, capacity)?)?;
    fn broadcastMasterKeyFromBytes(bytes: Exported) -> Handle =
        open(broadcast::MasterKey::from_bytes(&bytes)?)?;
    fn broadcastMasterKeyExport(key: Arc<broadcast::MasterKey>) -> Exported = key.export();
    fn broadcastPublicKey(key: Arc<broadcast::MasterKey>) -> Handle = open(key.public_key()?)?;
    fn broadcastIssue(key: Arc<broadcast::MasterKey>, user: u64) -> Handle =
        open(key.issue(user)?)?;
    fn broadcastIssueName(key: Arc<broadcast::MasterKey>, name: String) -> Handle =
        open(key.issue_name(&name)?)?;
    fn broadcastPublicKeyFromBytes(bytes: Vec<u8>) -> Handle =
        open(broadcast::PublicKey::from_bytes(&bytes)?)?;
    fn broadcastPublicKeyToBytes(key: Arc<broadcast::PublicKey>) -> Vec<u8> = key.to_bytes();
    fn broadcastEncapsulate(
        key: Arc<broadcast::PublicKey>, audience: Arc<broadcast::Audience>
    ) -> Encapsulation = key.encapsulate(&audience)?;
    fn broadcastUserKeyFromBytes(bytes: Exported) -> Handle =
        open(broadcast::UserKey::from_bytes(&bytes)?)?;
    fn broadcastUserKeyExport(key: Arc<broadcast::UserKey>) -> Exported = key.export();
    fn broadcastDecapsulate(
        key: Arc<broadcast::UserKey>, group: Arc<broadcast::PublicKey>, ciphertext: Vec<u8>
    ) -> SharedSecret = key.decapsulate(&group, &ciphertext)?;

    fn audienceNew() -> Handle = open(broadcast::Audience::default())?;
    fn audienceAdd(audience: Arc<broadcast::Audience>, first: u64, last: u64) -> () =
        audience.add(first, last)?;
    fn audienceAddName(audience: Arc<broadcast::Audience>, name: String) -> () =
        audience.add_name(&name)?;
    fn audienceRemove(audience: Arc<broadcast::Audience>, first: u64, last: u64) -> () =
        audience.remove(first, last)?;
    fn audienceRemoveName(audience: Arc<broadcast::Audience>, name: String) -> () =
        audience.remove_name(&name)?;
}
