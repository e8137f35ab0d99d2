//! The HTTP port for Prometheus and health checks.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use keyfade_server::metrics::prometheus;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::failure::Failure;
use crate::runtime;

/// For a whole connection, which carries one request.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_LEN: usize = 8192;

pub(crate) trait Monitored: Send + Sync + 'static {
    fn metrics(&self) -> Registry;

    /// Why the process cannot do its job, if so.
    fn trouble(&self) -> Option<String>;

    /// Why early data is off, if it needs someone to act.
    fn early_data_trouble(&self) -> Option<String>;
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Serve /metrics and /health over plain HTTP at this HOST:PORT; keep it private
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
}

/// The bound sockets, if a port was asked for.
pub(crate) struct Monitor(Vec<TcpListener>);

impl Options {
    pub(crate) async fn bind(&self) -> Result<Monitor, Failure> {
        let Some(address) = &self.metrics else { return Ok(Monitor(Vec::new())) };
        let listeners = runtime::listen(address).await?;
        runtime::announce("metrics are at", &listeners).map(|()| Monitor(listeners))
    }
}

impl Monitor {
    /// Answers for as long as it is polled. No open connection keeps `subject` alive.
    pub(crate) async fn serve(self, subject: impl Monitored) -> Infallible {
        let subject = Arc::new(subject);
        let weak = Arc::downgrade(&subject);
        keyfade_net::internal::accept_forever(self.0.into(), move |socket, _| {
            let weak = weak.clone();
            let service = service_fn(move |request| {
                let response = answer(request.uri().path(), weak.upgrade().as_deref());
                async { response }
            });
            let mut http = http1::Builder::new();
            http.keep_alive(false).max_buf_size(MAX_REQUEST_LEN);
            let serving = http.serve_connection(TokioIo::new(socket), service);
            async { drop(tokio::time::timeout(TIMEOUT, serving).await) }
        })
        .await
    }
}

fn answer(path: &str, subject: Option<&impl Monitored>) -> hyper::http::Result<Response<String>> {
    let health = |trouble: Option<String>| match trouble {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    };
    let (status, body) = match (path, subject) {
        (_, None) => health(Some("stopping".into())),
        ("/metrics", Some(subject)) => (StatusCode::OK, prometheus::encode(&subject.metrics())),
        ("/health", Some(subject)) => health(subject.trouble()),
        ("/health/early-data", Some(subject)) => health(subject.early_data_trouble()),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /health or /health/early-data\n".into()),
    };
    let text = "text/plain; version=0.0.4; charset=utf-8";
    Response::builder().status(status).header(CONTENT_TYPE, text).body(body)
}
