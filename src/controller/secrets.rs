//! Secrets that specs refer to. They aren't ours, so they aren't watched: each is read once in a poll.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::context::Context;
use super::ids::Asker;
use super::runtime::kubernetes::call;
use super::runtime::recall::{Fetched, Freshness, OldestAnswer, Recall};
use crate::api::SecretKeyRef;
use crate::key::SecretBytes;
use crate::lifecycle::{Entries, KEYRING_PREFIX, KEYRING_TYPE};

/// By namespace and name. An error is a Secret that isn't there, or may not be used.
pub type SecretMemory = Recall<[String; 2], Result<Arc<Referenced>, String>, Asker>;

pub struct Referenced {
    entries: Entries,
    finalizers: Vec<String>,
}

/// Only new entries are worth waking its readers for.
impl PartialEq for Referenced {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

/// Reads Secrets for one object's pass.
#[derive(Clone, Copy)]
pub struct SecretReader<'a> {
    pub context: &'a Context,
    pub asker: &'a Asker,
    pub freshness: Freshness,
    /// Given by a pass whose next poll must read these Secrets again.
    pub oldest: Option<&'a OldestAnswer>,
}

impl SecretReader<'_> {
    /// `confined_to` is the namespace of the object that holds the reference, if it has one. It wins over
    /// whatever the reference says.
    pub async fn read(
        &self,
        field: &str,
        to: &SecretKeyRef,
        confined_to: Option<&str>,
    ) -> Result<SecretBytes, String> {
        self.read_dated(field, to, confined_to).await.map(|fetched| fetched.answer)
    }

    pub async fn read_dated(
        &self,
        field: &str,
        to: &SecretKeyRef,
        confined_to: Option<&str>,
    ) -> Result<Fetched<SecretBytes>, String> {
        let Some(namespace) = namespace_of(to, confined_to) else {
            return Err(format!("{field}.namespace is missing: a cluster-scoped object must give it"));
        };
        let entry = self.recall(namespace, &to.name).await.and_then(|Fetched { started, answer }| {
            let entries = &answer?.entries;
            let answer = entries.get(&to.key).cloned().ok_or_else(|| {
                let names: Vec<_> = entries.keys().take(10).map(String::as_str).collect();
                format!(
                    "has no entry {}: add it, or set key to one that it has ({})",
                    to.key,
                    names.join(", ")
                )
            })?;
            Ok(Fetched { started, answer })
        });
        entry.map_err(|why| format!("{field}: Secret {namespace}/{} {why}", to.name))
    }

    pub async fn has_finalizer(&self, namespace: &str, name: &str, finalizer: &str) -> bool {
        let secret = self.recall(namespace, name).await.and_then(|fetched| fetched.answer);
        secret.is_ok_and(|secret| secret.finalizers.iter().any(|held| held == finalizer))
    }

    async fn recall(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Fetched<Result<Arc<Referenced>, String>>, String> {
        let (question, fetch) = ([namespace.into(), name.into()], self.fetch(namespace, name));
        let wake = |other: &Asker| self.context.wake(other);
        let fetched = self.context.secrets.get(&question, self.asker, self.freshness, fetch, wake).await?;
        if let Some(oldest) = self.oldest {
            oldest.note(fetched.started);
        }
        Ok(fetched)
    }

    async fn fetch(&self, namespace: &str, name: &str) -> Result<Result<Arc<Referenced>, String>, String> {
        let is_keyring = || Ok(Err("is a keyring, which nothing may refer to: name another Secret".into()));
        if namespace == self.context.settings.namespace && name.starts_with(KEYRING_PREFIX) {
            return is_keyring();
        }
        let api = Api::<Secret>::namespaced(self.context.client.clone(), namespace);
        let read = call(api.get_opt(name)).await.map_err(|error| format!("cannot be read: {error}"))?;
        let Some(secret) = read else {
            return Ok(Err("does not exist: create it, or correct the name".into()));
        };
        if secret.type_.as_deref() == Some(KEYRING_TYPE) {
            return is_keyring();
        }
        let entries = secret.data.into_iter().flatten().map(|(name, value)| (name, value.0.into())).collect();
        Ok(Ok(Arc::new(Referenced { entries, finalizers: secret.metadata.finalizers.unwrap_or_default() })))
    }
}

/// The namespace that a reference leads to. A name that could change a URL's path leads nowhere.
pub fn namespace_of<'a>(to: &'a SecretKeyRef, confined_to: Option<&'a str>) -> Option<&'a str> {
    let plain = |text: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
    };
    confined_to.or(to.namespace.as_deref()).filter(|namespace| plain(namespace) && plain(&to.name))
}
