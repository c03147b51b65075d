//! Where private keys go.
//!
//! A [`Publisher`] projects a keyring onto one destination, through a [`Store`]. Every store shares one
//! implementation of conditions, retries and deadlines (`careful`), so a new kind of store is one `Backend`.

mod breaker;
mod careful;
mod connection;
pub mod entries;
mod kubernetes;
mod marks;
mod publisher;
mod snapshot;
mod store;
mod stores;
#[cfg(test)]
mod tests;
mod vault;

pub use marks::{MANAGED_LABEL, marked_owner};
pub use publisher::Publisher;
pub use snapshot::{Contents, Snapshot};
pub use store::{Change, Error, Removal, Store, Written};
pub use stores::{StoreSecrets, Stores, TokenSource};
