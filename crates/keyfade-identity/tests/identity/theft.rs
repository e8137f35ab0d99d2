//! What a rotation after a theft takes from the thief, and leaves to the members.

use super::*;

const SCHEME: Scheme = Scheme::BonehFranklin;

/// The thief's copy, which has two master keys, and the authority after it has recorded the theft.
fn after_theft() -> (AuthoritySecret, AuthoritySecret) {
    let mut secret = daily(SCHEME, 1);
    secret.rotate(SCHEME, day(3), seeded(2)).unwrap();
    let stolen = AuthoritySecret::from_bytes(secret.to_bytes().as_ref()).unwrap();
    secret.rotate_stolen(SCHEME, seeded(3)).unwrap();
    (stolen, AuthoritySecret::from_bytes(secret.to_bytes().as_ref()).unwrap())
}

fn verdict(signer: &AuthoritySecret, verifier: &Authority, when: u32) -> Result<(), Error> {
    let (ann, message) = (name("ann"), Message::from(&b"pay 10"[..]));
    let signer = signer.certify(&signer.authority().address(&ann, day(when)))?;
    verifier.verify(&signer.sign(&message, seeded(9)), &ann, &message, day(when))
}

#[test]
fn no_earlier_master_key_signs_for_any_period() {
    let (stolen, mut secret) = after_theft();
    // An ordinary rotation afterwards does not clear the record.
    for _ in 0..2 {
        let authority = Authority::from_bytes(secret.authority().as_bytes()).unwrap();
        for (when, number) in [(0, 1), (2, 1), (3, 2), (900, 2)] {
            assert_eq!(verdict(&stolen, stolen.authority(), when), Ok(()));
            assert_eq!(verdict(&stolen, &authority, when), Err(Error::Stolen(number)));
            assert_eq!(verdict(&secret, &authority, when), Ok(()));
            let address = stolen.authority().address(&name("ann"), day(when));
            assert_eq!(secret.certify(&address).err(), Some(Error::Stolen(number)));
        }
        secret.rotate(SCHEME, day(7), seeded(4)).unwrap();
    }
}

#[test]
fn no_time_leads_a_sender_to_a_stolen_key_and_old_ciphertexts_still_open() {
    let ((stolen, mut secret), ann) = (after_theft(), name("ann"));
    secret.rotate(SCHEME, day(7), seeded(4)).unwrap();
    let authority = secret.authority();
    let opens = |issuer: &AuthoritySecret, time, (ciphertext, sent): &(Vec<u8>, SharedSecret)| {
        let addresses = issuer.authority().addresses(&ann, authority.periods().at(time));
        let keys = issuer.issue_many(&addresses).unwrap();
        keys.iter().any(|key| key.decapsulate(ciphertext).as_ref() == Ok(sent))
    };
    for (time, number) in [(SystemTime::UNIX_EPOCH, 3), (day(0), 3), (day(4), 3), (day(7), 4)] {
        let recipient = authority.recipient(&ann, time);
        for recipient in [recipient.clone().fixed_at(time), recipient] {
            let address = recipient.address(time);
            assert_eq!(
                (address.generation(), address.period()),
                (number, authority.periods().at(time))
            );
            let new = recipient.encapsulate(time, seeded(5));
            assert!(opens(&secret, time, &new) && !opens(&stolen, time, &new));
        }
        let old = stolen.authority().recipient(&ann, time).encapsulate(time, seeded(6));
        assert!(opens(&secret, time, &old));
    }
}

#[test]
fn the_record_of_a_theft_is_signed() {
    let (mut stolen, secret) = after_theft();
    let (old, new) = (stolen.authority().clone(), secret.authority());
    assert!(new.id() == old.id() && new.continues(&old) && !old.continues(new));
    assert_eq!(
        Vec::from_iter(new.generations().iter().map(Generation::is_stolen)),
        [true, true, false]
    );

    // With one master key, a rotation in period 0 differs from a theft by the mark alone.
    let [mut plain, mut theft] = [(); 2].map(|()| daily(SCHEME, 1));
    let (place, mark) = (plain.authority().as_bytes().len() + 12, b"\0\0\0\x05theft");
    plain.rotate(SCHEME, SystemTime::UNIX_EPOCH, seeded(2)).unwrap();
    theft.rotate_stolen(SCHEME, seeded(2)).unwrap();
    let (plain, theft) = (plain.authority().as_bytes(), theft.authority().as_bytes());
    let stripped = [&theft[..place], theft[place..].strip_prefix(mark).unwrap()].concat();
    let inserted = [&plain[..place], mark, &plain[place..]].concat();
    let on_the_first_key = [&plain[..17], mark, &plain[17..place - 12]].concat();
    for changed in [stripped, inserted, on_the_first_key] {
        assert_eq!(
            Authority::from_bytes(&changed),
            Err(DecodeError::Invalid("chain of master keys"))
        );
    }

    // The thief can sign a rival successor, but it does not continue the real one.
    stolen.rotate(SCHEME, day(3), seeded(3)).unwrap();
    assert!(!stolen.authority().continues(new));
}
