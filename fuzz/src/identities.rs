//! The identity-based schemes, and what an authority and its members store or send.

use keyfade_authority::Invitation;
use keyfade_core::encoding::{Kind, object};
use keyfade_core::text;
use keyfade_identity::{
    Address, Authority, AuthoritySecret, Identity, Message, PeriodKey, Periods, Recipient, Scheme,
    Signature, Signer, boneh_franklin, hibe,
};
use keyfade_lattice as ntru;

use crate::support::*;
use crate::{Cases, key_terms, units};

const ALICE: &[u8] = b"alice@example.com";

pub fn cases() -> Cases {
    let mut cases = Cases::default();
    ["ntru-1024", "ntru-2048"].into_iter().for_each(|set| lattice(&mut cases, set));
    pairings(&mut cases);
    authorities(&mut cases);
    typed(&mut cases);
    cases
}

fn lattice(cases: &mut Cases, set: &str) {
    let [master, public, key, genuine, secret] =
        ["master-key", "public-key", "alice.user-key", "alice.ciphertext", "alice.secret"]
            .map(|part| frozen("keyfade-lattice", &format!("{set}-1.{part}")));
    cases.add(format!("{set}-master-key"), [master], |bytes| {
        ntru::MasterKey::from_bytes(bytes).ok().map(|key| assert!(key.to_bytes().as_ref() == bytes))
    });
    cases.add(format!("{set}-public-key"), [public.clone()], |bytes| {
        let key = ntru::PublicKey::from_bytes(bytes).ok()?;
        key.encapsulate(ALICE, entropy());
        assert!(key.to_bytes() == bytes);
        Some(())
    });
    let public = ntru::PublicKey::from_bytes(&public).unwrap();
    let decode = move |bytes: &[u8]| ntru::UserKey::from_bytes(&public, ALICE, bytes).ok();
    let opener = decode(&key).unwrap();
    cases.add(format!("{set}-user-key"), [key], move |bytes| {
        decode(bytes).map(|key| assert!(key.to_bytes().as_ref() == bytes))
    });
    cases.add(format!("{set}-ciphertext"), [genuine.clone()], move |bytes| {
        let opened = opener.decapsulate(bytes).ok()?;
        assert_eq!(opened.as_bytes()[..] == secret, bytes == genuine);
        Some(())
    });
}

fn pairings(cases: &mut Cases) {
    let sample = |part| frozen("keyfade-identity", &format!("boneh-franklin-1.{part}"));
    cases.add("boneh-franklin-master-key", [sample("master-key")], |bytes| {
        boneh_franklin::MasterKey::from_bytes(bytes).ok().map(|key| drop(key.extract(ALICE)))
    });
    cases.add("boneh-franklin-public-key", [sample("public-key")], |bytes| {
        boneh_franklin::PublicKey::from_bytes(bytes)
            .ok()
            .map(|key| assert!(key.to_bytes() == bytes))
    });
    let public = boneh_franklin::PublicKey::from_bytes(&sample("public-key")).unwrap();
    let decode = move |bytes: &[u8]| boneh_franklin::UserKey::from_bytes(&public, b"ann", bytes);
    let key = decode(&sample("user-key")).unwrap();
    cases.add("boneh-franklin-user-key", [sample("user-key")], move |bytes| {
        decode(bytes).ok().map(drop)
    });
    let (genuine, secret) = (sample("ciphertext"), sample("secret"));
    cases.add("boneh-franklin-ciphertext", [genuine.clone()], move |bytes| {
        let opened = key.decapsulate(bytes).ok()?;
        assert_eq!(opened.as_bytes()[..] == secret, bytes == genuine);
        Some(())
    });

    let sample = |part| frozen("keyfade-identity", &format!("hibe-1.{part}"));
    cases.add("hibe-public-key", [sample("public-key")], |bytes| {
        hibe::PublicKey::from_bytes(bytes).ok()?.encapsulate(&[ALICE], entropy()).ok().map(drop)
    });
    cases.add("hibe-secret-key", [sample("secret-key")], |bytes| {
        hibe::SecretKey::from_bytes(bytes).ok()?.delegate(b"b", entropy()).ok().map(drop)
    });
    let key = hibe::SecretKey::from_bytes(&sample("secret-key")).unwrap();
    let key = key.delegate(b"b", entropy()).unwrap();
    let (genuine, secret) = (sample("ciphertext"), sample("secret"));
    cases.add("hibe-ciphertext", [genuine.clone()], move |bytes| {
        let opened = key.decapsulate(bytes).ok()?;
        assert_eq!(opened.as_bytes()[..] == secret, bytes == genuine);
        Some(())
    });
}

fn authorities(cases: &mut Cases) {
    let ann: Identity = "ann".parse().unwrap();
    let mut secret =
        AuthoritySecret::generate(Scheme::BonehFranklin, Periods::default(), entropy());
    let small_secret = secret.to_bytes().as_ref().to_vec();
    secret.rotate(Scheme::Hybrid, now(), keyfade_core::Entropy::from_seed(&[2; 32])).unwrap();
    let authority = secret.authority().clone();
    let (address, recipient) = (authority.address(&ann, now()), authority.recipient(&ann, now()));
    let (key, signer) = (secret.issue(&address).unwrap(), secret.certify(&address).unwrap());
    let (key_bytes, signer_bytes) =
        (key.to_bytes().as_ref().to_vec(), signer.to_bytes().as_ref().to_vec());

    let name = ann.clone();
    let seeds = [small_secret, secret.to_bytes().as_ref().to_vec()];
    cases.add("authority-secret", seeds, move |bytes| {
        let secret = AuthoritySecret::from_bytes(bytes).ok()?;
        secret.issue(&secret.authority().address(&name, now())).ok().map(drop)
    });
    let name = ann.clone();
    cases.add("authority", [authority.as_bytes().to_vec()], move |bytes| {
        let authority = Authority::from_bytes(bytes).ok()?;
        authority.generations().iter().for_each(|it| _ = it.first_period().end());
        authority.recipient(&name, now()).encapsulate(now(), entropy());
        Some(())
    });
    cases.add("recipient", [recipient.to_bytes()], |bytes| {
        let (ciphertext, _) = Recipient::from_bytes(bytes).ok()?.encapsulate(now(), entropy());
        describe(&Address::of(&ciphertext).unwrap())
    });
    let (genuine, sent) = recipient.encapsulate(now(), entropy());
    let ciphertext = genuine.clone();
    cases.add("period-key", [key_bytes.clone()], move |bytes| {
        let key = PeriodKey::from_bytes(bytes).ok()?;
        describe(key.address());
        key.decapsulate(&ciphertext).ok().map(drop)
    });
    cases.add("name-ciphertext", [genuine.clone()], move |bytes| {
        describe(&Address::of(bytes).ok()?);
        key.decapsulate(bytes).ok().map(|opened| assert_eq!(opened == sent, bytes == genuine))
    });
    cases.add("signer", [signer_bytes.clone()], |bytes| {
        describe(Signer::from_bytes(bytes).ok()?.address())
    });

    let proof = secret.vouch_for(&[0; 32], entropy());
    let messages = [
        object(Kind::Greeting, &[authority.as_bytes(), &proof]),
        object(Kind::KeyRequest, &[b"ann", &[1; 32], &[2; 32], &[0; 16], &[3; 32]]),
        object(Kind::KeyAnswer, &[&[0], &signer_bytes, &key_bytes]),
        object(Kind::KeyAnswer, &[&[4]]),
    ];
    cases.add("message", messages, |bytes| keyfade_authority::is_message(bytes).then_some(()));
    let service = authority.clone();
    cases.add("service-proof", [proof.clone()], move |bytes| {
        service.has_vouched_for(&[0; 32], bytes).then(|| assert!(bytes == proof))
    });
    let signature = signer.sign(&Message::default(), entropy());
    cases.add("authority-text", [authority.to_text().into()], |file| {
        Authority::from_text(file).ok().map(drop)
    });
    let published =
        Authority::from_text(&frozen("keyfade", "authority-2/org/authority.pub")).unwrap();
    let edition = published.signed_edition().unwrap().to_vec();
    cases.add("edition", [edition.clone()], move |bytes| {
        published.clone().with_edition(bytes).ok().map(|_| assert!(bytes == edition))
    });
    cases.add("signature-text", [signature.to_text().into()], |file| {
        Signature::from_text(file).ok().map(drop)
    });
    let genuine = signature.to_bytes();
    cases.add("signature", [genuine.clone()], move |bytes| {
        let signature = Signature::from_bytes(bytes).ok()?;
        describe(signature.address());
        authority.verify(&signature, &ann, &Message::default(), now()).ok()?;
        assert!(bytes == genuine, "a changed signature verified");
        Some(())
    });
}

fn describe(address: &Address) -> Option<()> {
    let period = address.period();
    assert!(period.end().is_none_or(|end| end >= period.start()));
    Some(())
}

fn typed(cases: &mut Cases) {
    const INVITATION_LABEL: &str = "keyfade-invitation-";
    let names = ["Ann@Example.com", " Zoe\u{308} \u{1e9e} ", "\u{5d0}\u{5d1} \u{ff21}"];
    cases.add("typed-identity", names.map(Vec::from), |bytes| {
        let _ = Identity::from_bytes(bytes);
        let identity: Identity = str::from_utf8(bytes).ok()?.parse().ok()?;
        assert_eq!(identity.as_str().parse().ok().as_ref(), Some(&identity));
        assert_eq!(Identity::from_bytes(identity.as_str().as_bytes()).as_ref(), Ok(&identity));
        assert!(!keyfade_file::key_file_name(&identity).contains('/'));
        Some(())
    });
    cases.add("scheme-name", ["hybrid", "ntru-1024", "bgw"].map(Vec::from), |bytes| {
        let name = str::from_utf8(bytes).ok()?;
        let known = [
            name.parse::<Scheme>().is_ok(),
            name.parse::<keyfade_net::Scheme>().is_ok(),
            name.parse::<keyfade_broadcast::Scheme>().is_ok(),
        ];
        known.contains(&true).then_some(())
    });
    let times = ["1h 30m", "5y", "never", "2027-01-31T09:00", "2027-01-31T09:00:00Z"];
    cases.add("argument", times.map(Vec::from), |bytes| {
        let text = str::from_utf8(bytes).ok()?;
        let _ = (key_terms::parse_identity(text), units::parse_duration(text).map(units::duration));
        key_terms::parse_periods(text)
            .ok()
            .map(drop)
            .or(units::parse_time(text).map(units::time).ok().map(drop))
    });
    let file = frozen("keyfade", "authority-1/bob.invitation");
    let read = |file: &[u8]| Invitation::read(scratch_file("invitation", file)).ok().map(drop);
    cases.add("invitation", [text::decode(INVITATION_LABEL, &file).unwrap()], move |bytes| {
        read(text::encode(INVITATION_LABEL, bytes).as_bytes())
    });
    cases.add("invitation-text", [file], read);
}
