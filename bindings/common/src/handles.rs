//! The table of open objects. Other languages hold a number, which is never used twice, so a closed,
//! mistyped or invented handle is an error and no memory is touched through it.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};

use crate::{Error, Result};

/// Never 0.
pub type Handle = usize;

static TABLE: RwLock<Table> = RwLock::new(Table { objects: BTreeMap::new(), last: 0 });

struct Table {
    objects: BTreeMap<Handle, Arc<dyn Any + Send + Sync>>,
    last: Handle,
}

/// What a handle can stand for.
pub trait Object: Any + Send + Sync {
    /// How messages refer to it.
    const NAME: &str;
}

pub fn open(object: impl Object) -> Result<Handle> {
    let object = Arc::new(object);
    let mut table = TABLE.write().unwrap_or_else(PoisonError::into_inner);
    // Each library has a table, and counts from that table's address, so none takes another's handle.
    let handle = table
        .last
        .max((&raw const TABLE).addr())
        .checked_add(1)
        .ok_or_else(|| Error::other("no handles are left"))?;
    table.last = handle;
    table.objects.insert(handle, object);
    Ok(handle)
}

pub fn get<T: Object>(handle: Handle) -> Result<Arc<T>> {
    let object = TABLE.read().unwrap_or_else(PoisonError::into_inner).objects.get(&handle).cloned();
    let fault = match object.map(Arc::downcast) {
        Some(Ok(object)) => return Ok(object),
        Some(Err(_)) => "is some other kind of object",
        None if handle == 0 => "is null",
        None => "is closed",
    };
    Err(Error::usage(format_args!("the {} {fault}", T::NAME)))
}

/// Returns whether it was open. The object is wiped once the calls that are using it have ended.
pub fn close(handle: Handle) -> bool {
    // Dropped after the lock, since wiping an epoch takes a while.
    let object = TABLE.write().unwrap_or_else(PoisonError::into_inner).objects.remove(&handle);
    object.is_some()
}

/// Makes every fork wait for the table, so that no child finds it locked by a thread that it lacks.
#[allow(unsafe_code)]
pub(crate) fn guard_forks() {
    thread_local!(static HELD: Cell<Option<RwLockWriteGuard<'static, Table>>> = const { Cell::new(None) });
    extern "C" fn hold() {
        HELD.set(Some(TABLE.write().unwrap_or_else(PoisonError::into_inner)));
    }
    extern "C" fn release() {
        HELD.set(None);
    }
    // SAFETY: The handlers only take and release a lock, under which nothing forks.
    unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) };
}
