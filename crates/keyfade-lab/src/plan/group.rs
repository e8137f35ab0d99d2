//! Ranks the broadcast systems: exact sizes, and operation counts at this machine's prices.

use std::time::Duration;

use keyfade_broadcast::{Entropy, Parameters, Scheme};
use keyfade_curve::{
    G1, G1Affine, G2, Gt, Scalar, bare_pairing, g1_generator, g2_generator, gt_generator,
    polynomial,
};
use keyfade_file::group;

use crate::Result;
use crate::measure::median_cpu;

/// The size of the sums of products and polynomials that are timed.
const SAMPLE: usize = 1024;
const LINK_BYTES_PER_SECOND: f64 = 50e6 / 8.0;
/// Larger keys are a burden on a recipient, who needs both its own and the public one.
const LARGE_KEYS: u64 = 1 << 30;

#[derive(Debug)]
pub struct Needs {
    pub users: u32,
    pub recipients: u32,
    pub tracing: bool,
    pub identities: bool,
    pub goal: Goal,
}

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    Balance,
    Delay,
    Header,
    Encrypt,
    Decrypt,
}

#[derive(Debug)]
pub struct Candidate {
    pub scheme: Scheme,
    pub header_len: u64,
    pub public_key_len: u64,
    pub user_key_len: u64,
    pub setup: Duration,
    pub issue: Duration,
    pub encrypt: Duration,
    pub decrypt: Duration,
    /// Why it ranks after all that have none.
    pub caveat: Option<&'static str>,
}

/// Seconds for one operation. Pairs are for G1 and G2.
struct Prices {
    pairing: f64,
    multiply: [f64; 2],
    /// Each of many together.
    multiply_many: [f64; 2],
    /// In G1, G2 and GT.
    fixed_base: [f64; 3],
    add: [f64; 2],
    check: [f64; 2],
    check_many: f64,
    gt_power: f64,
    gt_power_many: f64,
    /// A product of eight pairings.
    long_product: f64,
    /// For `SAMPLE` points or roots.
    products: [f64; 2],
    polynomial: f64,
}

/// The systems that meet the needs, best first.
pub fn rank(needs: &Needs) -> Result<Vec<Candidate>> {
    let prices = Prices::measure()?;
    let fits = |scheme: &&Scheme| {
        (scheme.can_trace() || !needs.tracing) && (scheme.is_identity_based() || !needs.identities)
    };
    let capacity =
        |scheme: Scheme| if scheme.is_identity_based() { needs.recipients } else { needs.users };
    let possible = Scheme::ALL
        .iter()
        .filter(fits)
        .flat_map(|&scheme| Parameters::new(scheme, capacity(scheme)));
    let mut ranked: Vec<_> =
        possible.map(|parameters| Candidate::new(parameters, needs, &prices)).collect();
    ranked.sort_by(|a, b| {
        let by_cost = a.cost(needs.goal).total_cmp(&b.cost(needs.goal));
        a.caveat.is_some().cmp(&b.caveat.is_some()).then(by_cost)
    });
    Ok(ranked)
}

impl Candidate {
    fn new(parameters: Parameters, needs: &Needs, prices: &Prices) -> Self {
        let scheme = parameters.scheme();
        let recipients = if scheme.can_revoke() { needs.recipients } else { needs.users };
        let [setup, issue] = parameters.element_counts().map(|counts| {
            counts.iter().zip(prices.fixed_base).map(|(&count, price)| count as f64 * price).sum()
        });
        let (encrypt, decrypt) = prices.of_a_message(parameters, recipients);
        let [setup, issue, encrypt, decrypt] =
            [setup, issue, encrypt, decrypt].map(Duration::from_secs_f64);
        let (public_key_len, user_key_len) =
            (parameters.public_key_len(), parameters.user_key_len());
        let header_len = parameters.header_len(recipients.into());
        let caveat = match scheme {
            Scheme::ZhandryRisky => Some("experimental, and rarely catches a traitor"),
            _ if scheme.is_experimental() => Some("experimental"),
            _ if recipients > needs.recipients => Some("always reaches every user"),
            _ if public_key_len + user_key_len > LARGE_KEYS => Some("keys of over 1 GB"),
            _ if header_len > group::MAX_HEADER_LEN.into() => Some("headers too long for a file"),
            _ => None,
        };
        Self {
            scheme,
            header_len,
            public_key_len,
            user_key_len,
            setup,
            issue,
            encrypt,
            decrypt,
            caveat,
        }
    }

    fn cost(&self, goal: Goal) -> f64 {
        let (header, encrypt, decrypt) =
            (self.header_len as f64, self.encrypt.as_secs_f64(), self.decrypt.as_secs_f64());
        match goal {
            Goal::Balance => {
                header * encrypt * decrypt * self.public_key_len as f64 * self.user_key_len as f64
            }
            Goal::Delay => encrypt + header / LINK_BYTES_PER_SECOND + decrypt,
            Goal::Header => header,
            Goal::Encrypt => encrypt,
            Goal::Decrypt => decrypt,
        }
    }
}

impl Prices {
    fn measure() -> Result<Self> {
        fn time<T>(mut work: impl FnMut() -> T) -> Result<f64> {
            Ok(median_cpu(5, || Ok(work()))?.as_secs_f64())
        }
        let mut entropy = Entropy::from_os()?;
        let scalars: Vec<_> = (0..SAMPLE).map(|_| Scalar::random(&mut entropy)).collect();
        let (g1, g2, t) =
            (g1_generator().mul_many(&scalars), g2_generator().mul_many(&scalars), scalars[0]);
        gt_generator().precompute();
        let (each, z) = (SAMPLE as f64, bare_pairing(&g1[0], &g2[0]));
        Ok(Self {
            pairing: time(|| bare_pairing(&g1[0], &g2[0]))?,
            multiply: [time(|| G1::from(g1[0]) * t)?, time(|| G2::from(g2[0]) * t)?],
            multiply_many: [
                time(|| G1::mul_all(&mut [g1[0].into(); 8], t))? / 8.0,
                time(|| G2::mul_all(&mut [g2[0].into(); 8], t))? / 8.0,
            ],
            fixed_base: [
                time(|| g1_generator().mul_many(&scalars))? / each,
                time(|| g2_generator().mul_many(&scalars[..256]))? / 256.0,
                time(|| gt_generator().pow_many(&scalars[..32]))? / 32.0,
            ],
            add: [time(|| G1::sum(&g1))? / each, time(|| G2::sum(&g2))? / each],
            check: [time(|| g1[0].checked())?, time(|| g2[0].checked())?],
            check_many: time(|| G1Affine::check_each(&g1[..8]))? / 8.0,
            gt_power: time(|| z.pow(t))?,
            gt_power_many: time(|| Gt::pow_each(&mut [z; 8], &scalars[..8]))? / 8.0,
            long_product: time(|| Gt::pairing_product(&[(g1[0], g2[0]); 8]))?,
            products: [
                time(|| G1::sum_of_products_vartime(&g1, &scalars))?,
                time(|| G2::sum_of_products_vartime(&g2, &scalars))?,
            ],
            polynomial: time(|| polynomial::from_roots(&scalars))?,
        })
    }

    /// Seconds to encrypt and to decrypt, for recipients who are spread evenly.
    fn of_a_message(&self, parameters: Parameters, recipients: u32) -> (f64, f64) {
        let ([m1, m2], [f1, f2, ft], [a1, a2], [c1, c2]) =
            (self.multiply, self.fixed_base, self.add, self.check);
        let (n, k) = (f64::from(parameters.capacity()), f64::from(recipients));
        let row_len = parameters.row_len().map_or(n, f64::from);
        let rows = (n / row_len).ceil().min(k);
        // Sums run over the recipients or the others, whichever are fewer.
        let terms = k.min(n - k);
        let [many1, many2] = self.multiply_many;
        let pairings =
            |count: f64| self.pairing + (self.long_product - self.pairing) * (count - 1.0) / 7.0;
        let growth = |len: f64| (len + 4.0).log2() / (SAMPLE as f64).log2();
        let products = |group: usize, len: f64| {
            self.products[group] * len / SAMPLE as f64 / growth(len).powf(1.2) + self.check[group]
        };
        let roots = |len: f64| self.polynomial * len / SAMPLE as f64 * growth(len).powi(2);
        let with_check = |encrypt: f64, open: f64| (encrypt, encrypt + open);
        let grid_row = 4.0 * many1 + 2.0 * f1 + self.gt_power_many;
        let (grid_column, grid_open) = (2.0 * many2 + 7.0 * f2, 7.0 * (c1 + c2));
        let mtb = |len: f64| {
            (
                roots(len) + 4.0 * (products(0, len) + many1) + 8.0 * many2 + ft,
                roots(len) + 4.0 * products(0, len) + pairings(8.0) + 6.0 * (c1 + c2),
            )
        };
        let two_points = terms * a1 + m1 + c1 + 2.0 * f2 + ft;
        let semi = roots(k) + products(0, k) + 5.0 * m1 + 2.0 * self.pairing;
        let semi_open = roots(k) + products(1, k) + pairings(2.0) + self.gt_power + m2;
        match parameters.scheme() {
            Scheme::ElGamal => (k * (many1 + self.check_many), m1 + 2.0 * c1),
            Scheme::Bgw => (
                terms * a1 + rows * many1 + 2.0 * f2 + ft,
                2.0 * (terms / rows * a1 + pairings(2.0) + 2.0 * c1 + c2),
            ),
            Scheme::BgwSpecial | Scheme::Gw => {
                with_check(two_points, terms * a1 + pairings(2.0) + 2.0 * (c1 + c2))
            }
            Scheme::Waters => with_check(
                two_points + 5.0 * (many1 + many2),
                terms * a1 + pairings(8.0) + 9.0 * c2,
            ),
            Scheme::GwIbbeSemi => with_check(semi, semi_open),
            Scheme::GwIbbe => with_check(semi + 2.0 * products(0, k), semi_open + products(1, k)),
            Scheme::GeWei => with_check(
                roots(k) + products(1, k) + 3.0 * m2,
                roots(k) + 2.0 * products(0, k) + pairings(3.0),
            ),
            Scheme::Delerablee => with_check(
                roots(k) + products(0, k) + m1 + m2,
                roots(k) + products(0, k) + pairings(2.0),
            ),
            Scheme::Plbe => (row_len * grid_column + rows * grid_row, pairings(5.0) + grid_open),
            Scheme::AugBe => (
                row_len * grid_column + rows * (grid_row + many2) + terms * a2,
                terms / rows * a2 + pairings(6.0) + grid_open,
            ),
            _ => (rows * mtb(k / rows).0, mtb(k / rows).1),
        }
    }
}
