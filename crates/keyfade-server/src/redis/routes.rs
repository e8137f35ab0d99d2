//! Which node holds each shard.
//!
//! Only a survey connects or follows a redirect. Every other call goes to the node that passed
//! the last one, once, and is never sent again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use futures_util::future::join_all;
use keyfade_core::lock;
use keyfade_flight::cluster::SHARDS;
use redis::{FromRedisValue, Script, ScriptInvocation};

use super::address::{Address, NodeAddress};
use super::fault::Fault;
use super::node::{Node, TIMEOUT};

/// The nodes that one survey may ask: a seed, the owner that it redirects to, and one more redirect.
const MAX_HOPS: usize = 3;

#[derive(Debug)]
pub(super) struct Routes {
    address: Address,
    /// Where each shard was last said to be, and whether it answered there.
    shards: Mutex<Vec<(NodeAddress, Result<Node, Fault>)>>,
    nodes: Mutex<BTreeMap<NodeAddress, Result<Node, Fault>>>,
}

impl Routes {
    pub(super) fn new(address: Address) -> Self {
        let unvisited = (address.seeds[0].clone(), Err(Fault::unsettled()));
        Self { address, shards: Mutex::new(vec![unvisited; SHARDS]), nodes: Mutex::default() }
    }

    pub(super) fn node(&self, shard: usize) -> Result<Node, Fault> {
        lock(&self.shards)[shard].1.clone()
    }

    /// Checks every node, and runs `script` on every shard.
    pub(super) async fn survey<T: FromRedisValue>(
        &self,
        script: &Script,
        fill: impl Fn(usize, &mut ScriptInvocation<'_>),
    ) -> Vec<Result<T, Fault>> {
        let mut locations: Vec<_> =
            lock(&self.shards).iter().map(|shard| shard.0.clone()).collect();
        let mut found: Vec<Option<Result<(Node, T), Fault>>> =
            locations.iter().map(|_| None).collect();
        let (before, mut nodes) = (lock(&self.nodes).clone(), BTreeMap::new());
        for _ in 0..MAX_HOPS {
            let wanted = self.address.seeds.iter().chain(&locations);
            let new: BTreeSet<_> =
                wanted.filter(|location| !nodes.contains_key(*location)).collect();
            let reach = async |location: &NodeAddress| {
                let known = before.get(location).cloned().and_then(Result::ok);
                (location.clone(), Node::reach(&self.address, location, known).await)
            };
            let reached = join_all(new.into_iter().map(reach)).await;
            nodes.extend(reached);

            let shards = locations.iter_mut().zip(&mut found).enumerate();
            let visits = shards.filter(|(_, (_, found))| found.is_none());
            let (nodes, fill) = (&nodes, &fill);
            join_all(visits.map(|(shard, (location, found))| async move {
                *found = visit(nodes, location, script, |call| fill(shard, call)).await;
            }))
            .await;
        }

        let found: Vec<_> =
            found.into_iter().map(|it| it.unwrap_or(Err(Fault::unsettled()))).collect();
        let routes =
            found.iter().map(|it| it.as_ref().map(|(node, _)| node.clone()).map_err(Fault::clone));
        *lock(&self.shards) = locations.into_iter().zip(routes).collect();
        *lock(&self.nodes) = nodes;
        found.into_iter().map(|it| it.map(|(_, answer)| answer)).collect()
    }
}

/// `None` if the shard is at another location, which is not checked yet.
async fn visit<T: FromRedisValue>(
    nodes: &BTreeMap<NodeAddress, Result<Node, Fault>>,
    location: &mut NodeAddress,
    script: &Script,
    fill: impl FnOnce(&mut ScriptInvocation<'_>),
) -> Option<Result<(Node, T), Fault>> {
    let node = match &nodes[location] {
        Ok(node) => node,
        // Any other node of a cluster can tell whether the shard has moved.
        Err(fault) => match nodes.values().flatten().find(|node| node.in_cluster) {
            Some(node) => node,
            None => return Some(Err(fault.clone())),
        },
    };
    let error = match node.run(script, TIMEOUT, fill).await {
        Ok(answer) => {
            *location = node.location.clone();
            return Some(Ok((node.clone(), answer)));
        }
        Err(error) => error,
    };
    // A shard in mid-migration, which answers ASK, counts as out of reach.
    let Some((host, port)) = owner(&error).filter(|_| error.code() == Some("MOVED")) else {
        return Some(Err(Fault::from_error(&node.location, &error)));
    };
    *location = (if host.is_empty() { &node.location.0 } else { host }.into(), port);
    nodes.get(location)?.as_ref().err().cloned().map(Err)
}

fn owner(error: &redis::RedisError) -> Option<(&str, u16)> {
    let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}
