//! What a server tells its operator.

use std::time::Duration;

use keyfade_core::lock;
use keyfade_core::time::{DAY, HOUR, WallTime};
use keyfade_server::metrics::{Metrics, prometheus};

use super::Server;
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
        self.0.counters.snapshot(&self.0.gate, self.first_expiry().into())
    }

    /// Says why early data is off, or soon will be, if someone has to act for it to resume.
    ///
    /// Ordinary handshakes work either way.
    pub fn check_early_data(&self) -> Result<(), Error> {
        let gate = &self.0.gate;
        let stalled = || match gate.has_key() {
            Ok(false) => "a new key's first slots are being derived".into(),
            _ => "the keeper opens no epochs; its log says why".into(),
        };
        let trouble = gate.store().trouble().or(gate.status().pause.is_none().then(stalled));
        trouble.map_or(Ok(()), |why| Err(Error::new(ErrorKind::Local, why)))
    }

    fn first_expiry(&self) -> WallTime {
        self.routes().iter().map(|it| it.expires).min().unwrap_or_default()
    }

    /// Warns daily of a certificate's end, and hourly of a revocation list's.
    pub(super) fn warn_of_expiry(&self) {
        let (now, mut next) = (self.0.clock.read().wall, lock(&self.0.next_expiry_checks));
        let ([certificate_check, list_check], expires) = (&mut *next, self.first_expiry());
        if now + EXPIRY_NOTICE >= expires && *certificate_check <= now {
            *certificate_check = now + DAY;
            let days = expires.since(now).as_secs() / DAY.as_secs();
            tracing::warn!("the certificate has {days} days left; renew and reload it");
        }
        if *list_check > now {
            return;
        }
        *list_check = now + HOUR;
        for clients in self.routes().iter().filter_map(|it| it.client_authorities.as_ref()) {
            for (issuer, end) in clients.authorities.ending_lists(now) {
                let hours = end.since(now).as_secs() / HOUR.as_secs();
                tracing::warn!(
                    "the revocation list from {issuer} has {hours} hours left, and its clients are \
                     refused once it has expired; renew and reload it"
                );
            }
        }
    }
}
