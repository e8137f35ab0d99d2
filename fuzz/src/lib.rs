//! The fuzz targets. Each is a list of cases, of which an input's first byte picks one.

pub mod connections;
pub mod files;
pub mod first_flight;
pub mod groups;
pub mod identities;
#[path = "../../crates/keyfade/src/key_terms.rs"]
mod key_terms;
pub mod programs;
mod support;
#[allow(dead_code, reason = "only the command's parsers are fuzzed")]
#[path = "../../crates/keyfade/src/units.rs"]
mod units;

use std::fs;
use std::path::Path;

/// Makes a fuzzer of the module `$name`.
#[cfg(fuzzing)]
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        thread_local!(static CASES: $crate::Cases = $crate::$name::cases());
        libfuzzer_sys::fuzz_target!(
            init: CASES.with(|cases| cases.write_seeds(stringify!($name))),
            |input: &[u8]| CASES.with(|cases| cases.run(input))
        );
    };
}

/// Without libFuzzer, the program checks its seeds and then replays the files that it is given.
#[cfg(not(fuzzing))]
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        fn main() {
            let cases = $crate::$name::cases();
            cases.write_seeds(stringify!($name));
            std::env::args_os().skip(1).for_each(|path| cases.run(&std::fs::read(path).unwrap()));
        }
    };
}

#[derive(Default)]
pub struct Cases(Vec<Case>);

struct Case {
    name: String,
    seeds: Vec<Vec<u8>>,
    accepts: Check,
}

type Check = Box<dyn Fn(&[u8]) -> Option<()>>;

impl Cases {
    pub fn run(&self, input: &[u8]) {
        if let Some((&selector, bytes)) = input.split_first() {
            (self.0[usize::from(selector) % self.0.len()].accepts)(bytes);
        }
    }

    /// Fails on a seed that is refused, since its case would then fuzz little but that refusal.
    pub fn write_seeds(&self, target: &str) {
        let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
        fs::create_dir_all(&corpus).unwrap();
        let mut refused = Vec::new();
        for (selector, Case { name, seeds, accepts }) in (0u8..).zip(&self.0) {
            for (number, seed) in seeds.iter().enumerate() {
                let name = format!("{name}-{number}");
                fs::write(corpus.join(&name), [&[selector], &seed[..]].concat()).unwrap();
                // A Bloom filter refuses a few good flights.
                refused.extend((0..4).all(|_| accepts(seed).is_none()).then_some(name));
            }
        }
        assert!(refused.is_empty(), "these seeds are refused: {refused:?}");
    }

    fn add(
        &mut self,
        name: impl Into<String>,
        seeds: impl IntoIterator<Item = Vec<u8>>,
        accepts: impl Fn(&[u8]) -> Option<()> + 'static,
    ) {
        let (name, seeds) = (name.into(), seeds.into_iter().collect());
        self.0.push(Case { name, seeds, accepts: Box::new(accepts) });
    }
}
