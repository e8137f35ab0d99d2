//! Every broadcast system's keys and headers, and a group's files.

use keyfade_broadcast::{Audience, Label, MasterKey, PublicKey, Scheme, User, UserKey};
use keyfade_core::encoding::{HEADER_LEN, Kind, fields, object};
use keyfade_core::hash;
use keyfade_file::group::{self, Group, GroupDirectory};
use keyfade_file::list::List;
use sha2::{Digest, Sha256};

use crate::Cases;
use crate::support::*;

const PARAMETERS_END: usize = HEADER_LEN + 9;
/// A header's checksum and commitment.
const TRAILER_LEN: usize = 8 + 32;

pub fn cases() -> Cases {
    let mut cases = Cases::default();
    Scheme::ALL.iter().for_each(|&scheme| system(&mut cases, scheme));
    master_keys(&mut cases);
    audiences(&mut cases);
    group_files(&mut cases);
    cases
}

fn sample(scheme: Scheme, part: &str) -> Vec<u8> {
    frozen("keyfade-broadcast", &format!("{scheme}-1.{part}"))
}

fn digest(bytes: &[u8]) -> [u8; 32] {
    Sha256::new_with_prefix(b"keyfade/1/group-block").chain_update(bytes).finalize().into()
}

fn system(cases: &mut Cases, scheme: Scheme) {
    let [public, key, genuine] =
        ["public-key", "user-key", "header"].map(|part| sample(scheme, part));
    let open_keys =
        || (PublicKey::open(public.clone()).unwrap(), UserKey::from_bytes(&key).unwrap());

    let ((group, opener), header) = (open_keys(), genuine.clone());
    cases.add(format!("{scheme}-header"), [genuine.clone()], move |bytes| {
        let mut bytes = bytes.to_vec();
        let (covered, trailer) = bytes.split_last_chunk_mut::<TRAILER_LEN>()?;
        trailer[..8].copy_from_slice(&digest(covered)[..8]);
        let _ = Label::of(&bytes);
        opener.decapsulate(&group, &bytes).ok()?;
        assert!(bytes == header, "a changed header opened");
        Some(())
    });

    let ((group, _), header) = (open_keys(), genuine.clone());
    cases.add(format!("{scheme}-user-key"), [key[..key.len() - 32].to_vec()], move |bytes| {
        let key = UserKey::from_bytes(&[bytes, &digest(bytes)].concat()).ok()?;
        key.decapsulate(&group, &header).ok().map(drop)
    });

    let ((group, owner), master) = (open_keys(), sample(scheme, "master-key"));
    let master = MasterKey::from_bytes(&master).unwrap();
    let suspects = Audience::from_iter([owner.user().clone()]);
    if scheme == Scheme::Bgw {
        cases.add("leaked-key", [key.clone()], move |bytes| {
            master.owner_of(&group, bytes, &suspects, entropy()).ok()?.map(drop)
        });
    }

    let (blocks, audience) = (blocks_of(&public), Label::of(&genuine).unwrap().audience().clone());
    let covered = PARAMETERS_END + blocks.iter().sum::<usize>();
    cases.add(format!("{scheme}-public-key"), [public[..covered].to_vec()], move |bytes| {
        let (prefix, mut rest) = bytes.split_at_checked(PARAMETERS_END)?;
        let blocks = blocks.iter().map_while(|&len| rest.split_off(..len));
        let digests: Vec<u8> = blocks.flat_map(digest).collect();
        let id = hash::short::<32>("group-id", &[prefix, &digests]);
        let key = PublicKey::open([bytes, &digests, &id].concat()).ok()?;
        key.encapsulate(&audience, entropy()).ok().map(drop)
    });
}

/// The length of each block of a public key, found by trying its digests in turn.
fn blocks_of(public: &[u8]) -> Vec<usize> {
    let (mut blocks, mut start) = (Vec::new(), PARAMETERS_END);
    // Every element's length is a multiple of this.
    const STEP: usize = 96;
    let is_listed = |digest: [u8; 32]| public.rchunks(32).any(|listed| listed == digest);
    while let Some(end) = (start..public.len())
        .step_by(STEP)
        .skip(1)
        .find(|&end| is_listed(digest(&public[start..end])))
    {
        blocks.push(end - start);
        start = end;
    }
    blocks
}

fn master_keys(cases: &mut Cases) {
    let seeds = Scheme::ALL.iter().map(|&scheme| sample(scheme, "master-key"));
    cases.add("master-key", seeds, |bytes| {
        let _ = MasterKey::from_bytes(bytes);
        let [parameters, id, seed, _] = fields(Kind::GroupMasterKey, bytes).ok()?;
        let checksum = hash::short::<8>("group-master-checksum", &[parameters, id, seed]);
        let bytes = object(Kind::GroupMasterKey, &[parameters, id, seed, &checksum]);
        let parameters = MasterKey::from_bytes(&bytes).ok()?.parameters();
        let _ = (parameters.public_key_len(), parameters.user_key_len());
        let _ = (parameters.max_header_len(), parameters.row_len());
        Some(())
    });
}

fn audiences(cases: &mut Cases) {
    let names = ["ann", "bob"].map(|name| User::Name(name.parse().unwrap()));
    let sparse = [1, 7, 70_000].map(User::Number);
    let seeds =
        [Audience::from(3..=200_000), Audience::from_iter(names), Audience::from_iter(sparse)];
    cases.add("audience", seeds.map(|audience| audience.to_bytes()), |bytes| {
        let audience = Audience::from_bytes(bytes).ok()?;
        assert_eq!(audience.is_empty(), audience.iter().next().is_none());
        assert!(audience.iter().take(100).all(|user| audience.contains(&user)));
        assert!(Audience::from_bytes(&audience.to_bytes()).as_ref() == Ok(&audience));
        Some(())
    });
}

fn group_files(cases: &mut Cases) {
    let path = |name| frozen_path("keyfade", &format!("group-1/{name}"));
    let sample = |name| std::fs::read(path(name)).unwrap();
    let open = || Group::open(path("club/group.pub")).unwrap();

    let (club, keys) = (open(), [group::read_user_key(path("keys/1.key")).unwrap()]);
    cases.add("group-file", [sample("file")], move |bytes| {
        let _ = group::read_label(bytes);
        club.decrypt(&keys, bytes, std::io::sink()).ok()
    });
    let (club, lists) = (open(), ["1\n2-3 # two more\n", "member,note\r\n\"1\",a\r\n2,b\r\n"]);
    cases.add("member-list", lists.map(Vec::from), move |bytes| {
        club.read_users(scratch_file("members", bytes)).ok().map(drop)
    });

    let (club, table) = (open(), "Late, May\n\nID;Status;Note\n1;late;\"a\nb\"\n2;paid\n");
    cases.add("member-table", [Vec::from(table)], move |bytes| {
        let list = List::open(scratch_file("members", bytes)).ok()?;
        let _ = (list.is_table(), list.member_headings());
        club.users_in(&list.column("id").rows_where("status", "late")).ok().map(drop)
    });

    let club = open();
    cases.add("member-argument", ["1", "2-3"].map(Vec::from), move |bytes| {
        club.parse_users(str::from_utf8(bytes).ok()?).ok().map(drop)
    });

    let (club, whole) = (open(), sample("club/group.pub"));
    let (id, key_len) = (club.public_key().id(), club.public_key().parameters().public_key_len());
    let checked = move |bytes: &[u8]| {
        [bytes, &hash::short::<16>("group-records", &[id.as_bytes(), bytes])].concat()
    };
    let unchecked = |bytes: &[u8]| bytes[..bytes.len() - 16].to_vec();
    let (public, revocations) = whole.split_at(key_len as usize);
    let public = public.to_vec();
    let signed = frozen("keyfade", "group-2/club/group.pub").split_off(key_len as usize);
    cases.add("revocations", [unchecked(revocations), unchecked(&signed)], move |bytes| {
        let group =
            Group::open(scratch_file("group.pub", &[public.clone(), checked(bytes)].concat()));
        group.ok()?.audience(None, &[""; 0]).ok().map(drop)
    });
    let directory = thawed("keyfade", "group-1/club", "club");
    let registers = [sample("club/register"), frozen("keyfade", "group-2/club/register")];
    cases.add("register", registers.map(|it| unchecked(&it)), move |bytes| {
        scratch_file("club/group.pub", &whole);
        scratch_file("club/register", &checked(bytes));
        GroupDirectory::open(&directory, &mut no_passphrase).ok().map(drop)
    });
}
