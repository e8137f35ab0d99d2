//! What a server tells its operator.

use std::time::Duration;

use keyfade_core::lock;
use keyfade_core::time::{DAY, HOUR};
use keyfade_server::metrics::{Metrics, prometheus};

use super::Server;
use super::credentials::Credentials;
use crate::error::{Error, ErrorKind};

/// How long before its certificate expires a server starts to warn.
const EXPIRY_NOTICE: Duration = DAY.saturating_mul(14);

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

    /// Warns daily of the certificate's end, and hourly of a revocation list's.
    pub(super) fn warn_of_expiry(&self, credentials: &Credentials) {
        let (now, mut next) = (self.0.clock.read().wall, lock(&self.0.next_expiry_checks));
        let [certificate_check, list_check] = &mut *next;
        if now + EXPIRY_NOTICE >= credentials.expires && *certificate_check <= now {
            *certificate_check = now + DAY;
            let days = credentials.expires.since(now).as_secs() / DAY.as_secs();
            tracing::warn!("the certificate has {days} days left; renew and reload it");
        }
        let Some(clients) = credentials.client_authorities.as_ref().filter(|_| *list_check <= now)
        else {
            return;
        };
        *list_check = now + HOUR;
        for (issuer, end) in clients.authorities.ending_lists(now) {
            let hours = end.since(now).as_secs() / HOUR.as_secs();
            tracing::warn!(
                "the revocation list from {issuer} has {hours} hours left, and its clients are refused \
                 once it has expired; renew and reload it"
            );
        }
    }
}
