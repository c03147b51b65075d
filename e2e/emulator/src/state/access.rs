//! Who holds which token, and which permissions.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::clock::Due;
use super::{State, names};

/// The service account that holds every permission on everything. It always exists.
pub const ADMIN: &str = "admin@emulator.iam.gserviceaccount.com";

pub(crate) const CLOUD_PLATFORM: &str = "https://www.googleapis.com/auth/cloud-platform";

/// Whom an access token stands for.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    /// An account's email, or a `principal://` name.
    pub principal: String,
    /// Separated by spaces.
    pub scopes: String,
}

#[derive(Default)]
pub(crate) struct Access {
    tokens: HashMap<String, (Identity, Instant)>,
    /// By principal, canonical resource and permission.
    grants: HashMap<(String, String, String), Due>,
}

impl Access {
    pub fn identify(&self, token: &str) -> Option<&Identity> {
        self.tokens.get(token).filter(|(_, expiry)| Instant::now() < *expiry).map(|(identity, _)| identity)
    }

    pub fn expire_tokens(&mut self) {
        self.tokens.clear();
    }

    pub fn grant(&mut self, principal: &str, resource: &str, permission: &str, due: Due) {
        self.grants.entry(grant_key(principal, resource, permission)).or_insert(due);
    }

    pub fn revoke(&mut self, principal: &str, resource: &str, permission: &str) {
        self.grants.remove(&grant_key(principal, resource, permission));
    }

    /// A later account with the same email inherits nothing: no token, no role, and no policy.
    pub fn forget_account(&mut self, email: &str) {
        self.tokens.retain(|_, (identity, _)| identity.principal != email);
        self.grants.retain(|(principal, resource, _), _| principal != email && resource != email);
    }
}

impl State {
    /// A new opaque token, and how long it lasts.
    pub(crate) fn issue_token(
        &mut self,
        identity: Identity,
        lifetime: Option<Duration>,
    ) -> (String, Duration) {
        let lifetime = self.settings.token_lifetime.or(lifetime).unwrap_or(Duration::from_secs(3600));
        let (tokens, now) = (&mut self.access.tokens, Instant::now());
        // Sweeping only when the table would grow keeps the cost per token constant.
        if tokens.len() == tokens.capacity() {
            tokens.retain(|_, (_, expiry)| now < *expiry);
        }
        let token = format!("emulated.{}", hex::encode(rand::random::<[u8; 24]>()));
        tokens.insert(token.clone(), (identity, now + lifetime));
        (token, lifetime)
    }

    /// Whether the permission is granted on any of `resources`: a resource and its ancestors.
    pub(crate) fn holds(&self, principal: &str, permission: &str, resources: &[&str]) -> bool {
        let granted = |resource: &&str| {
            let due = self.access.grants.get(&grant_key(principal, resource, permission));
            due.is_some_and(|due| self.clock.reached(*due))
        };
        principal == ADMIN || resources.iter().any(granted)
    }
}

/// Google writes the permissions of pools both as `iam.X` and as `iam.googleapis.com/X`.
pub(crate) fn short_permission(permission: &str) -> String {
    permission.replacen(".googleapis.com/", ".", 1)
}

fn grant_key(principal: &str, resource: &str, permission: &str) -> (String, String, String) {
    (principal.to_owned(), names::canonical(resource), short_permission(permission))
}
