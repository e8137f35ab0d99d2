//! What a server tells its operator.

use keyfade_server::metrics::{Metrics, prometheus};

use super::Server;
use crate::error::{Error, ErrorKind};

impl Server {
    /// Counters and gauges in Prometheus's text format. The operations guide lists them.
    pub fn metrics(&self) -> String {
        prometheus::encode(&prometheus::of_server(&self.metrics_snapshot()))
    }

    /// The same counters and gauges as numbers.
    pub fn metrics_snapshot(&self) -> Metrics {
        self.0.counters.snapshot(&self.0.gate, self.credentials().expires.into())
    }

    /// Says why early data is off, or soon will be, if someone has to act for it to resume.
    ///
    /// Ordinary handshakes work either way.
    pub fn check_early_data(&self) -> Result<(), Error> {
        let gate = &self.0.gate;
        let stalled = || "the keeper opens no epochs; its log says why".into();
        let trouble = gate.store().trouble().or(gate.status().pause.is_none().then(stalled));
        trouble.map_or(Ok(()), |why| Err(Error::new(ErrorKind::Local, why)))
    }
}
