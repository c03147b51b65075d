use std::fmt;

use serde::{Deserialize, Serialize};

/// The kinds of key that we generate and accept. The names are stored in keyrings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Algorithm {
    #[serde(rename = "KEY_ALG_RSA_2048")]
    Rsa2048,
    #[serde(rename = "KEY_ALG_RSA_3072")]
    Rsa3072,
    #[serde(rename = "KEY_ALG_RSA_4096")]
    Rsa4096,
    #[serde(rename = "KEY_ALG_EC_P256")]
    P256,
}

impl Algorithm {
    pub const ALL: [Self; 4] = [Self::Rsa2048, Self::Rsa3072, Self::Rsa4096, Self::P256];

    /// The size of the modulus, or `None` for an elliptic-curve key.
    pub fn rsa_bits(self) -> Option<usize> {
        match self {
            Self::Rsa2048 => Some(2048),
            Self::Rsa3072 => Some(3072),
            Self::Rsa4096 => Some(4096),
            Self::P256 => None,
        }
    }

    pub(super) fn from_rsa_bits(bits: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|algorithm| algorithm.rsa_bits() == Some(bits))
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rsa_bits() {
            Some(bits) => write!(f, "KEY_ALG_RSA_{bits}"),
            None => f.write_str("KEY_ALG_EC_P256"),
        }
    }
}
