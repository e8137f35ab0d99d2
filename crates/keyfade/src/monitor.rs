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
use tokio::sync::Semaphore;

use crate::failure::Failure;
use crate::listeners::{self, Inherited};

/// For a whole connection, which carries one request.
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REQUEST_LEN: usize = 8192;
/// Each takes one of the descriptors that are kept free of clients.
const MAX_CONNECTIONS: usize = 32;

pub(crate) trait Monitored: Send + Sync + 'static {
    fn metrics(&self) -> Registry;

    /// The paths of its health checks.
    const CHECKS: &[&str];

    /// What is wrong, by the check at `path`.
    fn trouble(&self, path: &str) -> impl Future<Output = Option<String>> + Send;
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Options {
    /// Serve /metrics and /health over plain HTTP at this HOST:PORT; keep it private
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
}

/// The bound sockets, if a port was asked for.
pub(crate) struct Monitor(pub(crate) Vec<TcpListener>);

impl Options {
    pub(crate) async fn bind(&self, inherited: &mut Inherited) -> Result<Monitor, Failure> {
        let Some(address) = &self.metrics else { return Ok(Monitor(Vec::new())) };
        let (bound, _) = inherited.listen(address, false).await?;
        listeners::announce("metrics are at", &listeners::addresses_of(&bound));
        Ok(Monitor(bound))
    }
}

impl Monitor {
    /// Answers for as long as it is polled. A connection that is open by then still gets its answer.
    pub(crate) async fn serve(self, subject: impl Monitored) -> Infallible {
        let (subject, room) = (Arc::new(subject), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        keyfade_net::internal::accept_forever(self.0.into(), move |socket, _| {
            let (subject, permit) = (subject.clone(), room.clone().try_acquire_owned());
            let service =
                service_fn(move |request| answer(request.uri().path().into(), subject.clone()));
            let mut http = http1::Builder::new();
            http.keep_alive(false).max_buf_size(MAX_REQUEST_LEN);
            let serving = http.serve_connection(TokioIo::new(socket), service);
            async move {
                if let Ok(_permit) = permit {
                    let _ = tokio::time::timeout(TIMEOUT, serving).await;
                }
            }
        })
        .await
    }
}

async fn answer<M: Monitored>(
    path: String,
    subject: Arc<M>,
) -> hyper::http::Result<Response<String>> {
    let health = |trouble: Option<String>| match trouble {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    };
    let (status, body) = match path.as_str() {
        "/metrics" => (StatusCode::OK, prometheus::encode(&subject.metrics())),
        path if M::CHECKS.contains(&path) => health(subject.trouble(path).await),
        _ => (StatusCode::NOT_FOUND, format!("try /metrics, {}\n", M::CHECKS.join(", "))),
    };
    let text = "text/plain; version=0.0.4; charset=utf-8";
    Response::builder().status(status).header(CONTENT_TYPE, text).body(body)
}
