use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use keyfade_bindings::Result;

use crate::process::Background;

/// A call that may have to wait. It runs only while it is waited for or polled, and dropping it stops it.
pub struct Operation<T> {
    background: &'static Background,
    future: Pin<Box<dyn Future<Output = Result<T>> + Send>>,
}

impl<T: 'static> Operation<T> {
    pub(crate) fn new(future: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        Ok(Self { background: Background::get()?, future: Box::pin(future) })
    }

    pub fn wait(self) -> Result<T> {
        self.background.runtime.block_on(self.future)
    }

    /// Do not call it again once it is ready.
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<T>> {
        let _entered = self.background.runtime.enter();
        self.future.as_mut().poll(&mut Context::from_waker(waker))
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> Result<U> + Send + 'static) -> Operation<U> {
        let Self { background, future } = self;
        Operation { background, future: Box::pin(async move { convert(future.await?) }) }
    }
}

impl<T> fmt::Debug for Operation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").finish_non_exhaustive()
    }
}
