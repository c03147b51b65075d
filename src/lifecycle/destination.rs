//! Where private keys go, and what is found there.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Owner;
use crate::key::{Fingerprint, PrivateKey, SecretBytes};

/// The entries of a secret, by name.
pub type Entries = BTreeMap<String, SecretBytes>;

/// One destination.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address {
    /// A store of the provider config, or `None` for the connection Secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
    pub scope: String,
    pub name: String,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.store {
            None => write!(f, "Secret {}/{}", self.scope, self.name),
            Some(store) => write!(f, "{}/{} in store {store}", self.scope, self.name),
        }
    }
}

/// What a destination holds. The default is one that doesn't exist.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Held {
    pub claim: Claim,
    pub key: Option<HeldKey>,
    /// Publishing the keyring's Active entry would change nothing.
    pub exact: bool,
    /// It has an owner reference to this resource, so deleting the resource would collect it.
    pub collectable: bool,
}

/// Whose a destination is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Claim {
    /// Nobody has marked it, and it is missing, empty or of the connection type.
    #[default]
    Vacant,
    /// Nobody has marked it, and it holds something.
    Unmarked,
    /// A ServiceAccountKey wrote it: this one, or another.
    Marked(Mark),
    /// Something else owns it. The text names that owner, like `SQLInstance db`.
    Foreign(String),
}

/// What a write stamps on a destination. Whoever can edit the destination can forge it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    pub owner: Owner,
    pub revision: u64,
    /// The [`Address::store`] through which it was written. Two stores can lead to one place.
    pub via: Option<String>,
}

/// The key that consumers find in a destination.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HeldKey {
    pub fingerprint: Fingerprint,
    /// The ID that the destination claims for it: a hint only.
    pub id: Option<String>,
    /// Nothing that we wrote has been edited since. Also true of a key that someone else wrote.
    pub whole: bool,
    /// The private half, where there is one and the keyring doesn't already hold the key as a published one.
    pub found: Option<FoundKey>,
}

/// A private key that could be adopted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FoundKey {
    pub private_key: PrivateKey,
    /// The entries that belong to the key, byte for byte.
    pub entries: Entries,
}
