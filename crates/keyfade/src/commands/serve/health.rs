//! A server's metrics and health checks.

use std::time::SystemTime;

use keyfade_net::Server;
use keyfade_net::tunnel::Terminator;
use keyfade_server::metrics::prometheus;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::monitor::Monitored;

pub(super) struct Health(pub(super) Server, pub(super) Terminator);

impl Monitored for Health {
    const CHECKS: &[&str] = &[
        "/health",
        "/health/early-data",
        "/health/slots",
        "/health/upstream",
        "/health/certificate",
    ];

    fn metrics(&self) -> Registry {
        let Self(server, terminator) = self;
        let mut registry = prometheus::of_server(&server.metrics_snapshot());
        for (name, help, count) in [
            ("connections", "Connections that are open", terminator.connections()),
            ("connections_limit", "How many the server can hold", terminator.max_connections()),
        ] {
            registry.register(name, help, ConstGauge::new(count as i64));
        }
        let upstreams = Family::<_, Gauge>::default();
        for (route, is_up) in terminator.upstreams(server) {
            upstreams.get_or_create(&[("route", route)]).set(is_up.into());
        }
        registry.register("upstream_up", "Whether the service took its last connection", upstreams);
        registry
    }

    async fn trouble(&self, path: &str) -> Option<String> {
        let Self(server, terminator) = self;
        let metrics = server.metrics_snapshot();
        match path {
            "/health/early-data" => server.check_early_data().err().map(|error| error.to_string()),
            "/health/upstream" => {
                terminator.check_upstreams(server).await.err().map(|error| error.to_string())
            }
            "/health/slots" if metrics.record_lost => {
                Some("the replay record was lost just now".into())
            }
            "/health/slots" if metrics.epoch_missing => {
                Some("the current epoch's slots are missing".into())
            }
            "/health/certificate" if metrics.certificate_expiry <= SystemTime::now() => {
                Some("a certificate has expired; renew and reload it".into())
            }
            // None of those is a reason for a balancer to take the server out.
            _ => None,
        }
    }
}
