//! Windows, spans and wrong clocks.

use super::*;
use ErrorKind::{Expired, Forgotten};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_file_lasts_for_the_window_after_its_interval() {
    let owner = Owner::new();
    let file = owner.file(start() + HOUR / 2, &[]);
    let expiry = owner.key().expiry_of(start() + HOUR / 2).unwrap();
    assert_eq!(expiry, start() + HOUR + 4 * DAY);
    for day in 1..=4 {
        assert_eq!(owner.read(&file, start() + day * DAY), Ok(()));
    }
    assert_eq!(owner.read(&file, expiry - SECOND), Ok(()));
    assert_eq!(owner.read(&file, expiry), Err(Expired));
    assert_eq!(owner.read(&file, start()), Err(Expired), "setting the clock back is no help");
    assert_eq!(owner.key().readable()[0].start, start() + HOUR);
}

#[test]
fn late_and_future_files_open_without_moving_the_key() {
    let owner = Owner::new();
    let before = fs::read(owner.path("key/key")).unwrap();
    for dated in [start() + 36_500 * DAY, start() - 4 * DAY, start()] {
        assert_eq!(owner.read(&owner.file(dated, &[]), start()), Ok(()));
    }
    assert_eq!(owner.read(&owner.file(start() - 4 * DAY - SECOND, &[]), start()), Err(Expired));
    assert_eq!(fs::read(owner.path("key/key")).unwrap(), before);
}

/// Whether the key can still decrypt the file, whatever the clock says.
fn is_in_the_key(owner: &Owner, file: &[u8]) -> bool {
    owner.key().select_file(Encrypted::new(file).unwrap()).is_ok()
}

#[test]
fn a_clock_that_leaps_refuses_but_erases_nothing() {
    let owner = Owner::new();
    let (file, before) = (owner.file(start(), &[]), fs::read(owner.path("key/key")).unwrap());
    for leap in [7 * DAY, 3650 * DAY] {
        // Short steps after the long one do not make it more believable.
        for later in [Duration::ZERO, HOUR, DAY - SECOND] {
            assert_eq!(owner.read(&file, start() + leap + later), Err(Expired));
        }
        assert_eq!(owner.read(&file, start()), Ok(()));
    }
    assert_eq!(owner.read(&file, start() - 3650 * DAY), Ok(()));
    assert_eq!(fs::read(owner.path("key/key")).unwrap(), before);
}

#[test]
fn a_step_is_measured_from_the_last_use_and_is_at_most_a_day() {
    for (window, grace) in [(365 * DAY, DAY), (2 * DAY, 12 * HOUR)] {
        for (step, is_believed) in [(grace, true), (grace + SECOND, false)] {
            let owner = Owner::with(KeyOptions::new(Window::Of(window)));
            let file = owner.file(start() - window, &[]);
            owner.keys(start() + HOUR / 2);
            assert_eq!(owner.read(&file, start() + HOUR / 2 + step), Err(Expired));
            assert_eq!(is_in_the_key(&owner, &file), !is_believed);
        }
    }
}

#[test]
fn a_long_step_is_erased_unattended_once_it_has_lasted() {
    let (owner, back) = (Owner::new(), start() + 30 * DAY);
    let (old, recent) = (owner.file(start(), &[]), owner.file(back, &[]));
    assert_eq!(owner.key().erase_expired(back).unwrap().believed_from(), Some(back + DAY));
    assert!(owner.key().erase_expired(back + DAY - SECOND).unwrap().is_suspect());
    assert!(is_in_the_key(&owner, &old));

    // This use confirms the first step. Its own step is new, and is only noted.
    assert!(owner.key().erase_expired(back + 3650 * DAY).unwrap().is_suspect());
    assert!(!is_in_the_key(&owner, &old));
    assert_eq!(owner.read(&recent, back + DAY), Ok(()));
    assert!(!owner.key().select_expired(back + DAY).is_suspect());
}

#[test]
fn a_clock_that_goes_back_starts_the_wait_again() {
    let owner = Owner::new();
    let file = owner.file(start(), &[]);
    for hours in [240, 250, 245, 268] {
        owner.keys(start() + hours * HOUR);
        assert!(is_in_the_key(&owner, &file));
    }
    owner.keys(start() + 269 * HOUR);
    assert!(!is_in_the_key(&owner, &file));
}

#[test]
fn a_use_that_only_encrypts_also_sees_the_clock_go_back() {
    let owner = Owner::new();
    let file = owner.file(start(), &[]);
    owner.keys(start() + 10 * DAY);
    let key = owner.key();
    key.check_would_open(key.recipient(), start()).unwrap();
    drop(key);
    owner.keys(start() + 12 * DAY);
    assert!(is_in_the_key(&owner, &file));
}

#[test]
fn the_owner_can_vouch_for_the_clock_and_a_lost_record_vouches_for_nothing() {
    let (owner, later) = (Owner::new(), start() + 10 * DAY);
    let file = owner.file(start(), &[]);
    owner.keys(later);
    fs::write(owner.path("key/clock"), "damaged").unwrap();
    owner.keys(later + DAY);
    assert!(is_in_the_key(&owner, &file));
    owner.key().erase_expired_trusting_clock(later + DAY).unwrap();
    assert!(!is_in_the_key(&owner, &file));
    assert!(!owner.key().select_expired(later + 2 * DAY).is_suspect());
}

#[test]
fn the_plugin_says_when_a_file_is_about_to_expire_and_then_refuses_it() {
    let owner = Owner::new();
    let file = owner.file(start(), &[]);
    let said = |now| ask_plugin(&owner.path("key"), &file, now);
    assert_eq!(said(start() + 2 * DAY), [("file-key".into(), None)]);
    let [(_, Some(notice)), (key, _)] = &said(start() + 4 * DAY)[..] else { panic!() };
    assert!(notice.contains("expires at 2027-01-19T09:00:00Z") && key == "file-key");
    let [(_, Some(refusal))] = &said(start() + 40 * DAY)[..] else { panic!() };
    assert!(refusal.contains("has expired"));
}

#[test]
fn a_span_takes_whole_intervals_inside_it_and_nothing_else() {
    let span = start() + HOUR / 2..start() + 3 * HOUR + HOUR / 2;
    for tag in [None, Some("tag")] {
        let owner = Owner::new();
        assert_eq!(owner.key().whole_intervals(span.clone()), start() + HOUR..start() + 3 * HOUR);
        owner.forget(|key| key.select(tag, Some(span.clone())));
        let read =
            |hours: u32, tags| owner.read(&owner.file(start() + hours * HOUR, tags), start());
        assert_eq!(
            [0, 1, 2, 3].map(|hours| read(hours, &["tag"])),
            [Ok(()), Err(Forgotten), Err(Forgotten), Ok(())]
        );
        assert_eq!(read(1, &[]).is_ok(), tag.is_some());
    }
}

#[test]
fn an_empty_or_unbounded_selection_is_refused() {
    let key = Owner::new().key();
    for span in [None, Some(start()..start() + HOUR / 2), Some(start() + DAY..start())] {
        assert_eq!(key.select(None, span).unwrap_err().kind(), ErrorKind::Usage);
    }
}
