//! The benchmarks. All go through the public interface, from bytes to bytes.

pub(crate) mod tb_bfe;
pub(crate) mod tls;

use std::time::Duration;

use keyfade_curve::{G1, G2, bare_pairing};

use crate::Result;
use crate::measure::median_cpu;

/// The unit that every other time is compared with.
pub const FLOOR: &str = "floor/pairing";

/// The cost of one operation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    pub cpu: Duration,
    /// Where waiting or several threads are the point.
    pub wall: Option<Duration>,
    pub bytes: Option<u64>,
}

pub struct Benchmark {
    pub name: String,
    /// It takes minutes or gigabytes.
    pub heavy: bool,
    run: Box<dyn Fn() -> Result<Measurement>>,
}

impl Benchmark {
    pub fn run(&self) -> Result<Measurement> {
        (self.run)()
    }

    fn new(name: impl Into<String>, run: impl Fn() -> Result<Measurement> + 'static) -> Self {
        Self { name: name.into(), heavy: false, run: Box::new(run) }
    }

    fn heavy(self) -> Self {
        Self { heavy: true, ..self }
    }
}

impl std::fmt::Debug for Benchmark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Measurement {
    fn of(cpu: Duration, bytes: usize) -> Self {
        Self { cpu, wall: None, bytes: Some(bytes as u64) }
    }
}

/// Every benchmark, the floor first.
pub fn all() -> Vec<Benchmark> {
    let mut all = vec![Benchmark::new(FLOOR, floor)];
    all.extend(tb_bfe::benchmarks());
    all.extend(tls::benchmarks());
    all
}

fn floor() -> Result<Measurement> {
    let (p, q) = (G1::generator().to_affine(), G2::generator().to_affine());
    let cpu = median_cpu(1000, || Ok(bare_pairing(&p, &q)))?;
    Ok(Measurement { cpu, ..Measurement::default() })
}
