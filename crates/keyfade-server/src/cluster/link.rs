//! A Redis with a thread of its own, usable from blocking code inside or outside any runtime.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use keyfade_flight::cluster::{ShardReport, Visit};
use tokio::runtime::{Builder, Runtime};

use crate::error::Error;
use crate::redis::{Address, Fault, Redis};
use crate::store_key::StoreKey;

/// A shard's age grows only while it is visited about this often.
pub(super) const BETWEEN_SURVEYS: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct Link {
    pub(super) redis: Arc<Redis>,
    /// Present until dropped.
    runtime: Option<Runtime>,
}

/// Logs a problem when it appears or changes, and once more when it is over.
#[derive(Debug, Default)]
pub(super) struct Trouble(pub(super) Option<String>);

impl Link {
    pub(super) fn new(address: Address, key: &StoreKey) -> Result<Self, Error> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("keyfade-redis").enable_all().build();
        let runtime = runtime.map_err(|cause| Error::System("start a thread", cause))?;
        Ok(Self { redis: Arc::new(Redis::new(address, &key.cluster_id())), runtime: Some(runtime) })
    }

    pub(super) fn call<F>(&self, work: impl FnOnce(Arc<Redis>) -> F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let (done, result) = mpsc::channel();
        let work = work(self.redis.clone());
        self.runtime.as_ref().map(|runtime| runtime.spawn(async move { done.send(work.await) }));
        result.recv().expect("the runtime outlives its calls")
    }

    /// The shards that answered, and the gravest fault among the others.
    pub(super) fn survey(
        &self,
        key: [u8; 32],
        epoch: u64,
        visit: Option<Visit>,
    ) -> (Vec<ShardReport>, Option<Fault>) {
        let shards = self.call(async move |redis| redis.survey(&key, epoch, visit).await);
        let faults = shards.iter().filter_map(|shard| shard.as_ref().err());
        let gravest = faults.min_by_key(|fault| !matches!(fault, Fault::Refused(_))).cloned();
        (shards.into_iter().flatten().collect(), gravest)
    }
}

impl Drop for Link {
    // Dropping a runtime within another would panic.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Trouble {
    pub(super) fn report(&mut self, problem: Option<String>) {
        match &problem {
            _ if problem == self.0 => {}
            Some(problem) => tracing::error!("{problem}"),
            None => tracing::info!("the cluster has recovered"),
        }
        self.0 = problem;
    }
}
