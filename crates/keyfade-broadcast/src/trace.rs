//! Black-box tracing: finding a traitor from nothing but a decoder's answers.

mod blocks;
mod confirm;
mod linear;

use std::io;

use keyfade_core::{Entropy, SharedSecret};

use self::confirm::Confirm;
use crate::systems::Probe;
use crate::{Audience, Error, MasterKey, Prepared, PublicKey, Scheme, User};

/// The chance of taking a working decoder for a dead one, each time that is tested.
const MISSED_DECODER: f64 = 1e-6;
/// Once the decoder has succeeded, about one query in this many follows a control, which no key opens.
const CONTROL_ODDS: u8 = 16;

/// Questions a pirate decoder until it gives away a key that it was built from.
///
/// Finding a traitor assumes that the decoder answers each header independently, as one that can be
/// reset does. The bound on accusing an innocent user holds for any decoder.
#[derive(Debug)]
pub struct Tracer<'a> {
    /// Only Zhandry's systems need it.
    master: Option<&'a MasterKey>,
    public: &'a PublicKey,
    false_accusation: f64,
    success_rate: f64,
    max_queries: u64,
}

/// What a trace found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The traitors, in the order found. Only `augbe` goes on after the first.
    pub accused: Vec<User>,
    /// Why it ended.
    pub outcome: Outcome,
    /// How many headers the decoder was given.
    pub queries: u64,
}

/// Why a trace ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The decoder does not open ordinary headers for the audience without the accused, if any.
    DecoderFails,
    /// A traitor was found, and the scheme does not look for more.
    Traced,
    /// The decoder still works, and the queries or the possible suspects have run out.
    GaveUp,
    /// The decoder answered a query that no key opens, so it knows the contents without decrypting.
    /// Earlier accusations stand, since their bound holds for any decoder.
    Guessed,
    /// There was no content left for the next query.
    OutOfContent,
}

/// As the cause of an [`io::Error`] from a query, this ends the trace and keeps its accusations.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("there is no content left for another query")]
pub struct OutOfContent;

/// Why a search stops early.
enum Stop {
    With(Outcome),
    Failed(Error),
}

/// Given a header and its secret, says whether the decoder opened what that secret encrypts.
type Decoder<'a> = &'a mut dyn FnMut(&[u8], &SharedSecret) -> io::Result<bool>;

struct Interrogation<'a> {
    settings: &'a Tracer<'a>,
    prepared: Prepared,
    decoder: Decoder<'a>,
    entropy: Entropy,
    queries: u64,
    has_succeeded: bool,
    /// How many tests have had their share of the bound on false accusation.
    tests: u64,
}

impl<'a> Tracer<'a> {
    /// A tracer with the defaults below.
    pub fn new(master: &'a MasterKey, public: &'a PublicKey) -> Result<Self, Error> {
        public.id().must_be(master.id())?;
        Self::with(Some(master), public)
    }

    /// Like [`Self::new`], for the schemes that [need no secret](Scheme::traces_publicly).
    pub fn public(public: &'a PublicKey) -> Result<Self, Error> {
        Self::with(None, public)
    }

    fn with(master: Option<&'a MasterKey>, public: &'a PublicKey) -> Result<Self, Error> {
        let max_queries = match public.parameters().scheme() {
            scheme if scheme.can_trace() && !scheme.traces_publicly() && master.is_none() => {
                return Err(Error::Parameter("only plbe and augbe trace without the master key"));
            }
            Scheme::ZhandryRisky => 2_000,
            Scheme::Zhandry => 1_000_000,
            scheme if scheme.can_trace() => 100_000,
            _ => {
                return Err(Error::Parameter(
                    "only plbe, augbe, zhandry and zhandry-risky can trace a decoder",
                ));
            }
        };
        Ok(Self {
            master,
            public,
            false_accusation: 0.5f64.powi(40),
            success_rate: 0.5,
            max_queries,
        })
    }

    /// Bounds the chance that a whole trace accuses anyone innocent. The default is 2^-40.
    pub fn false_accusation(self, probability: f64) -> Self {
        Self { false_accusation: probability, ..self }
    }

    /// The least share of ordinary headers that the decoder is taken to open. The default is a half.
    pub fn success_rate(self, share: f64) -> Self {
        Self { success_rate: share, ..self }
    }

    /// When to give up. The default is 100,000; for `zhandry` a million; and for `zhandry-risky`,
    /// which usually accuses nobody, 2,000.
    pub fn max_queries(self, count: u64) -> Self {
        Self { max_queries: count, ..self }
    }

    /// Traces a decoder that works for `audience`.
    ///
    /// `decoder` gets a header and its secret. It must encrypt fresh content under the secret, give the
    /// pirate only the header and that ciphertext, and say whether the content came back. The content
    /// must be unguessable, and should look like real traffic. Some headers are controls that no key
    /// opens, and a success on one ends the trace with [`Outcome::Guessed`].
    pub fn run(
        &self,
        audience: &Audience,
        entropy: Entropy,
        mut decoder: impl FnMut(&[u8], &SharedSecret) -> io::Result<bool>,
    ) -> Result<Verdict, Error> {
        let is_bound = self.false_accusation > 0.0 && self.false_accusation < 1.0;
        if !is_bound || !(0.001..=1.0).contains(&self.success_rate) {
            return Err(Error::Parameter(
                "the chance of a false accusation lies between 0 and 1, and the success rate from 0.001 to 1",
            ));
        }
        let prepared = self.public.prepare(audience.clone())?;
        let mut interrogation = Interrogation {
            settings: self,
            prepared,
            decoder: &mut decoder,
            entropy,
            queries: 0,
            has_succeeded: false,
            tests: 0,
        };
        let mut accused = Vec::new();
        match interrogation.accuse_all(&mut accused) {
            Stop::With(outcome) => Ok(Verdict { accused, outcome, queries: interrogation.queries }),
            Stop::Failed(error) => Err(error),
        }
    }
}

impl Interrogation<'_> {
    fn accuse_all(&mut self, accused: &mut Vec<User>) -> Stop {
        let scheme = self.settings.public.parameters().scheme();
        loop {
            let found = match scheme {
                Scheme::Plbe | Scheme::AugBe => linear::search(self),
                _ => blocks::search(self),
            };
            let traitor = match found {
                Ok(number) => User::Number(number),
                Err(stop) => return stop,
            };
            accused.push(traitor.clone());
            if scheme != Scheme::AugBe {
                return Stop::With(Outcome::Traced);
            }
            match self.prepared.leave(&traitor) {
                Ok(_) if self.prepared.audience().is_empty() => {
                    return Stop::With(Outcome::DecoderFails);
                }
                Ok(_) => {}
                Err(error) => return Stop::Failed(error),
            }
        }
    }

    fn ask(&mut self, probe: Probe<'_>) -> Result<bool, Stop> {
        // Controls come at random, so that a decoder cannot count its way past them.
        let is_control_due =
            self.has_succeeded && self.entropy.draw::<1>()[0] < u8::MAX / CONTROL_ODDS;
        if is_control_due && self.query(self.control())? {
            return Err(Stop::With(Outcome::Guessed));
        }
        let succeeded = self.query(probe)?;
        self.has_succeeded |= succeeded;
        Ok(succeeded)
    }

    /// In the linear systems this is the last index, which no coalition can tell from the other indices
    /// that shut it out.
    fn control(&self) -> Probe<'static> {
        let parameters = self.settings.public.parameters();
        match parameters.scheme() {
            Scheme::Plbe | Scheme::AugBe => Probe::From(parameters.capacity() + 1),
            _ => Probe::Everybody,
        }
    }

    fn query(&mut self, probe: Probe<'_>) -> Result<bool, Stop> {
        if self.queries == self.settings.max_queries {
            return Err(Stop::With(Outcome::GaveUp));
        }
        let (header, secret) =
            self.prepared.encapsulate_probe(probe, self.entropy.split()).map_err(Stop::Failed)?;
        let succeeded = (self.decoder)(&header, &secret).map_err(|cause| {
            match cause.get_ref().is_some_and(|inner| inner.is::<OutOfContent>()) {
                true => Stop::With(Outcome::OutOfContent),
                false => Stop::Failed(cause.into()),
            }
        })?;
        self.queries += 1;
        Ok(succeeded)
    }

    fn stop_unless_it_works(&mut self) -> Result<(), Stop> {
        let tries = MISSED_DECODER.ln() / (1.0 - self.settings.success_rate.min(0.5)).ln();
        for _ in 0..tries.ceil() as u64 {
            if self.ask(Probe::Ordinary)? {
                return Ok(());
            }
        }
        Err(Stop::With(Outcome::DecoderFails))
    }

    /// The i-th test gets 1/(i(i + 1)) of the bound, and these shares sum to less than 1.
    fn new_test(&mut self) -> Confirm {
        self.tests += 1;
        Confirm::new(self.settings.false_accusation / (self.tests as f64 * (self.tests + 1) as f64))
    }

    /// Runs a test until it accuses, or has had `queries` in all. Only the suspect's key opens one of
    /// the two kinds of header and not the other; `probe(true)` is the kind that shuts it out.
    fn advance<'p>(
        &mut self,
        test: &mut Confirm,
        queries: u64,
        probe: impl Fn(bool) -> Probe<'p>,
    ) -> Result<bool, Stop> {
        while test.queries() < queries && !test.accuses() {
            let shuts_out = self.entropy.draw::<1>()[0] & 1 == 1;
            test.record(shuts_out, self.ask(probe(shuts_out))?);
        }
        Ok(test.accuses())
    }

    fn is_recipient(&self, user: u32) -> bool {
        self.prepared.audience().numbers.contains(user)
    }
}
