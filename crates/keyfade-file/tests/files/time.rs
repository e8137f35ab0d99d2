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

#[test]
fn a_clock_that_leaps_erases_nothing_until_the_owner_insists() {
    let owner = Owner::new();
    let (file, before) =
        (owner.file(start() - 4 * DAY, &[]), fs::read(owner.path("key/key")).unwrap());
    let guard = start() + HOUR + DAY;
    assert!(!owner.key().select_expired(guard).is_suspect());
    for now in [guard + SECOND, start() + 3650 * DAY, start() - 3650 * DAY] {
        assert_eq!(owner.read(&file, now), Ok(()));
    }
    assert_eq!(fs::read(owner.path("key/key")).unwrap(), before);

    owner.forget(|key| Ok(key.select_expired(guard + SECOND).selection().clone()));
    assert_eq!(owner.read(&file, guard + SECOND), Err(Expired));
    assert!(!owner.key().select_expired(guard + DAY).is_suspect());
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
