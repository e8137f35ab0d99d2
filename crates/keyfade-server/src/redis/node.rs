//! A connection to one Redis node, and the check that persistence, replication and eviction are off.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ErrorKind, FromRedisValue, InfoDict, RedisError, RedisResult,
    Script, ScriptInvocation,
};

use super::address::{Address, NodeAddress};
use super::fault::Fault;

pub(super) const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) location: NodeAddress,
    pub(super) in_cluster: bool,
    /// Names one run of the node's process. A connection never outlives it.
    run_id: String,
    /// Managed services block `CONFIG`.
    shows_settings: bool,
    connection: MultiplexedConnection,
}

impl Node {
    /// Checks `known` again, or else a new connection, since settings can change at any time.
    pub(super) async fn reach(
        address: &Address,
        location: &NodeAddress,
        known: Option<Self>,
    ) -> Result<Self, Fault> {
        let failed = |error| Fault::from_error(location, &error);
        let shows_settings = known.as_ref().is_none_or(|node| node.shows_settings);
        let mut connection = match known {
            Some(node) => node.connection,
            None => {
                let config = AsyncConnectionConfig::new()
                    .set_connection_timeout(Some(TIMEOUT))
                    .set_response_timeout(None);
                let client = Client::open(address.of(location.clone())).map_err(failed)?;
                let connecting = client.get_multiplexed_async_connection_with_config(&config);
                within(TIMEOUT, connecting).await.map_err(failed)?
            }
        };
        let info = within(TIMEOUT, redis::cmd("INFO").query_async(&mut connection)).await;
        let info: InfoDict = info.map_err(failed)?;
        let mut snapshots = None;
        if shows_settings {
            let question = redis::cmd("CONFIG").arg("GET").arg("save").to_owned();
            snapshots = match within(TIMEOUT, question.query_async(&mut connection)).await {
                Ok(settings) => HashMap::<String, String>::remove(&mut { settings }, "save"),
                Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => None,
                Err(error) => return Err(failed(error)),
            };
        }
        let field = |name: &str| info.get::<String>(name).unwrap_or_default();

        let in_cluster = field("cluster_enabled") == "1";
        let has_never_saved = field("rdb_saves") == "0" && field("rdb_bgsave_in_progress") == "0";
        let checks = [
            (
                snapshots.as_ref().is_none_or(String::is_empty),
                "takes snapshots; start it with --save ''",
            ),
            (
                snapshots.is_some() || has_never_saved,
                "has taken a snapshot; turn those off, and restart it",
            ),
            (
                field("aof_enabled") == "0",
                "keeps an append-only file; start it with --appendonly no",
            ),
            (field("role") == "master", "is a replica; run the store without replicas"),
            (field("connected_slaves") == "0", "has replicas; run the store without them"),
            (
                field("maxmemory_policy") == "noeviction",
                "may evict keys; start it with --maxmemory-policy noeviction",
            ),
            (!field("run_id").is_empty(), "has no run id; use Redis or Valkey"),
            (in_cluster || address.seeds.len() == 1, "is in no Redis Cluster; give one URL"),
        ];
        match checks.iter().find(|(passed, _)| !passed) {
            Some((_, flaw)) => Err(Fault::Refused(format!("{} {flaw}", name(location)))),
            None => Ok(Self {
                location: location.clone(),
                in_cluster,
                run_id: field("run_id"),
                shows_settings: snapshots.is_some(),
                connection,
            }),
        }
    }

    /// Runs a script that starts with `shard.lua`, in one round trip once the node knows it.
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        limit: Duration,
        fill: impl FnOnce(&mut ScriptInvocation<'_>),
    ) -> RedisResult<T> {
        let mut call = script.arg(&self.run_id);
        fill(&mut call);
        within(limit, call.invoke_async(&mut self.connection.clone())).await
    }

    pub(super) async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, Fault> {
        let answer = within(TIMEOUT, command.query_async(&mut self.connection.clone())).await;
        answer.map_err(|error| Fault::from_error(&self.location, &error))
    }
}

impl Fault {
    pub(super) fn from_error(location: &NodeAddress, error: &RedisError) -> Self {
        // Part of the text is the node's.
        let (node, text) = (name(location), error.to_string().replace(char::is_control, " "));
        let codes: Vec<_> = match error.clone().into_server_errors() {
            Some(errors) => errors.iter().map(|(_, error)| error.code().to_owned()).collect(),
            None => error.code().into_iter().map(String::from).collect(),
        };
        let has = |wanted: &[&str]| codes.iter().any(|code| wanted.contains(&code.as_str()));
        if error.kind() == ErrorKind::AuthenticationFailed || has(&["NOAUTH", "WRONGPASS"]) {
            Self::Refused(format!("{node} refuses the login; check the store's user and password"))
        } else if has(&["NOPERM"])
            || ["unknown command", "can't run this command", "ACL failure"]
                .iter()
                .any(|it| text.contains(it))
        {
            Self::Refused(format!(
                "{node} must allow INFO, scripts, and the commands that they use: {text}"
            ))
        } else if error.is_timeout() {
            Self::Silent(format!("cannot use {node}: it does not answer"))
        } else {
            Self::Unreachable(format!("cannot use {node}: {text}"))
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|late| Err(io::Error::from(late).into()))
}

fn name((host, port): &NodeAddress) -> String {
    format!("the Redis at {:?}", format!("{host}:{port}"))
}
