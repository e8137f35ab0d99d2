use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A broadcast system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scheme {
    /// One ElGamal key for each user: the baseline.
    ElGamal = 1,
    /// Boneh, Gentry and Waters 2005, section 3.1: constant header, linear public key.
    BgwSpecial = 2,
    /// Their section 3.2: header and public key grow with the square root of the population.
    #[default]
    Bgw = 3,
    /// Gentry and Waters 2009, section 3.1: constant header, linear keys.
    Gw = 4,
    /// Waters 2009: the same shape, and adaptively secure.
    Waters = 5,
    /// Gentry and Waters 2009, section 4.1: identity-based and adaptively secure.
    GwIbbe = 6,
    /// Their section 4.3.1: identity-based, with a constant header.
    GwIbbeSemi = 7,
    /// Ge and Wei 2019: identity-based and adaptively secure, with a constant header.
    GeWei = 8,
    /// Delerablée 2007: identity-based, with the smallest header and keys.
    Delerablee = 9,
    /// Garg, Kumarasubramanian, Sahai and Waters: traces, but always reaches every user.
    Plbe = 10,
    /// Their augmented broadcast system: traces and revokes.
    AugBe = 11,
    /// Zhandry 2020: constant header, and traces a given traitor with probability 1/N. Experimental.
    ZhandryRisky = 12,
    /// Zhandry's compiled system, which trades header size against key size. Experimental.
    Zhandry = 13,
}

impl Scheme {
    /// Every scheme.
    pub const ALL: &[Self] = &[
        Self::ElGamal,
        Self::BgwSpecial,
        Self::Bgw,
        Self::Gw,
        Self::Waters,
        Self::GwIbbe,
        Self::GwIbbeSemi,
        Self::GeWei,
        Self::Delerablee,
        Self::Plbe,
        Self::AugBe,
        Self::ZhandryRisky,
        Self::Zhandry,
    ];

    /// Its name, as `--scheme` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ElGamal => "elgamal",
            Self::BgwSpecial => "bgw-special",
            Self::Bgw => "bgw",
            Self::Gw => "gw",
            Self::Waters => "waters",
            Self::GwIbbe => "gw-ibbe",
            Self::GwIbbeSemi => "gw-ibbe-semi",
            Self::GeWei => "ge-wei",
            Self::Delerablee => "delerablee",
            Self::Plbe => "plbe",
            Self::AugBe => "augbe",
            Self::ZhandryRisky => "zhandry-risky",
            Self::Zhandry => "zhandry",
        }
    }

    /// Whether users have names, and capacity bounds each audience. Otherwise they have numbers, and
    /// capacity bounds the population.
    pub fn is_identity_based(self) -> bool {
        matches!(self, Self::GwIbbe | Self::GwIbbeSemi | Self::GeWei | Self::Delerablee)
    }

    /// Whether a [`Tracer`](crate::Tracer) works.
    pub fn can_trace(self) -> bool {
        matches!(self, Self::Plbe | Self::AugBe | Self::ZhandryRisky | Self::Zhandry)
    }

    /// Whether anyone with the public key can trace a decoder.
    pub fn traces_publicly(self) -> bool {
        matches!(self, Self::Plbe | Self::AugBe)
    }

    /// Whether an audience can leave anybody out.
    pub fn can_revoke(self) -> bool {
        self != Self::Plbe
    }

    /// Whether it rests on a repair of the published system that nobody has reviewed.
    pub fn is_experimental(self) -> bool {
        matches!(self, Self::ZhandryRisky | Self::Zhandry)
    }

    /// Whether a recipient encrypts again and compares. That would expose a tracer's headers, and
    /// would cost a recipient of `elgamal` or `bgw` as much as the whole header.
    pub(crate) fn reencrypts(self) -> bool {
        !self.can_trace() && !matches!(self, Self::ElGamal | Self::Bgw)
    }
}

impl FromStr for Scheme {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let known = Self::ALL.iter().find(|scheme| scheme.name().eq_ignore_ascii_case(name.trim()));
        known.copied().ok_or(Error::Parameter(
            "the schemes are elgamal, bgw-special, bgw, gw, waters, gw-ibbe, gw-ibbe-semi, ge-wei, \
             delerablee, plbe, augbe, and the experimental zhandry-risky and zhandry",
        ))
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
