//! What is watched, and which change wakes whom.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::Config as Watch;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::cached::{PackedKey, Published};
use super::context::Context;
use super::ids::{ConfigId, ConfigObject, KeyObject, configs_used, owner_of};
use super::keyrings::KeyringFile;
use super::runtime::cache::Update;
use super::runtime::kubernetes::{api, is_edited};
use super::runtime::queue::Cause;
use crate::api::{Kind, ProviderConfigRef};
use crate::crossplane::EXTERNAL_NAME;
use crate::lifecycle::{KEYRING_TYPE, Keyring, Owner};
use crate::publish;

/// How long a change that is probably our own write waits for its pass, so that several share one.
const ECHO_PAUSE: Duration = Duration::from_secs(1);

/// Starts every watch, and returns once each has had its first list.
pub async fn start(context: &Arc<Context>) {
    let served = || Watch::default().labels(context.settings.selector().unwrap_or_default());
    let (mut lists, mut watches) = (Vec::new(), JoinSet::new());
    let mut next = || {
        let (listed, list) = oneshot::channel();
        lists.push(list);
        (context.clone(), listed)
    };
    for kind in [Kind::Key, Kind::LegacyKey] {
        let ((context, listed), watch) = (next(), served());
        watches.spawn(async move {
            let read = |key: KeyObject| {
                let owner = owner_of(kind, &key.meta);
                let keyring = context.caches.keyrings.get(&owner.keyring_name());
                let packed = PackedKey::new(&owner, &key, keyring.as_ref().and_then(|file| file.keyring()));
                (owner, packed)
            };
            let api = api(&context.client, kind, "");
            context.caches.keys(kind).follow(api, watch, listed, read, |it| key_changed(&context, it)).await;
        });
    }
    for kind in [Kind::Config, Kind::ClusterConfig, Kind::LegacyConfig] {
        let ((context, listed), watch) = (next(), served());
        watches.spawn(async move {
            let read = |config: ConfigObject| (ConfigId::of(kind, &config.meta), config);
            let api = api(&context.client, kind, "");
            context
                .caches
                .configs(kind)
                .follow(api, watch, listed, read, |it| config_changed(&context, it))
                .await;
        });
    }
    for kind in [Kind::Usage, Kind::LegacyUsage] {
        let (context, listed) = next();
        watches.spawn(async move {
            let read = |usage: DynamicObject| {
                let config = ProviderConfigRef::deserialize(&usage.data["providerConfigRef"]).ok();
                (usage.metadata.name.unwrap_or_default(), config)
            };
            let api = api(&context.client, kind, "");
            context.caches.usages(kind).follow(api, Watch::default(), listed, read, |_| {}).await;
        });
    }
    watches.spawn(watch_keyrings(next()));
    watches.spawn(watch_published(next()));
    let stop = context.stop.clone();
    tokio::spawn(async move {
        // With a cache that no longer changes, the process would look healthy and do nothing.
        if let Some(Err(ended)) = watches.join_next().await
            && ended.is_panic()
        {
            tracing::error!("a watch crashed, so the provider stops: report this as a bug");
            stop.cancel();
        }
    });
    futures::future::join_all(lists).await;
}

async fn watch_keyrings((context, listed): (Arc<Context>, oneshot::Sender<()>)) {
    let read = |secret: Secret| {
        let file = KeyringFile::of_secret(secret);
        (file.name.clone(), file)
    };
    let (api, watch) = (context.keyrings.api(), Watch::default().fields(&format!("type={KEYRING_TYPE}")));
    context.caches.keyrings.follow(api, watch, listed, read, |it| keyring_changed(&context, it)).await;
}

async fn watch_published((context, listed): (Arc<Context>, oneshot::Sender<()>)) {
    let read = |secret: PartialObjectMeta<Secret>| {
        let published = Published::new(&secret.metadata);
        ((secret.metadata.namespace.unwrap_or_default(), secret.metadata.name.unwrap_or_default()), published)
    };
    let (api, watch) = (Api::all(context.client.clone()), Watch::default().labels(publish::MANAGED_LABEL));
    context.caches.published.follow(api, watch, listed, read, |it| published_changed(&context, it)).await;
}

fn key_changed(context: &Context, Update { id, old, new, initial }: Update<Owner, PackedKey>) {
    let revoked =
        |key: &KeyObject| key.spec.as_ref().map(|spec| spec.for_provider.revoked_key_ids.clone()).ok();
    let is_settled = |key: &PackedKey| key.is_observed && key.is_ready && key.is_synced;
    let cause = match old.zip(new).map(|(old, new)| (old.without_status(), new.without_status())) {
        Some((old, new)) if !is_edited(&old.meta, &new.meta) || is_own_edit(context, id, &old, &new) => {
            return;
        }
        Some((old, new)) if revoked(&old) != revoked(&new) => Cause::Urgent,
        None if initial && new.is_some_and(is_settled) => Cause::Routine,
        _ => Cause::Edit,
    };
    if cause != Cause::Routine {
        context.key_pacing.note_edit(id);
    }
    context.key_queue.add(id, cause);
    let keyring = context.caches.keyrings.get(&id.keyring_name());
    for named in [old, new].map(|key| key?.config.as_ref()) {
        for config in configs_used(id, named, keyring.as_ref().and_then(|file| file.keyring())) {
            recount_users(context, &config);
        }
    }
}

/// The external name is the one thing that we write where people write too.
fn is_own_edit(context: &Context, owner: &Owner, old: &KeyObject, new: &KeyObject) -> bool {
    let keyring = context.caches.keyrings.get(&owner.keyring_name());
    let Some(live) = keyring.and_then(|file| file.keyring()?.active()?.id.clone()) else { return false };
    let mut named = old.meta.clone();
    named.annotations.get_or_insert_default().insert(EXTERNAL_NAME.into(), live);
    !is_edited(&named, &new.meta)
}

fn config_changed(context: &Context, Update { id, old, new, initial }: Update<ConfigId, ConfigObject>) {
    if old.zip(new).is_some_and(|(old, new)| !is_edited(&old.meta, &new.meta)) {
        return;
    }
    if let (Some(old), None) = (old, new) {
        super::configs::bury(context, id, old);
    }
    context.config_queue.add(id, Cause::Edit);
    if !initial {
        for (owner, _) in context.caches.users(id) {
            context.key_pacing.note_edit(&owner);
            context.key_queue.add(&owner, Cause::Edit);
        }
    }
}

fn keyring_changed(context: &Context, Update { id, old, new, initial }: Update<String, KeyringFile>) {
    if old.zip(new).is_some_and(|(old, new)| old.version == new.version) {
        return;
    }
    let [before, now] = [old, new].map(|file| file.and_then(KeyringFile::keyring));
    if !initial && before.or(now).is_none() {
        // A record that can't be read names no owner, and deleting it is the mend that we advise.
        for kind in [Kind::Key, Kind::LegacyKey] {
            for (owner, _) in context.caches.keys(kind).select(|owner, _| owner.keyring_name() == *id) {
                context.key_queue.add(&owner, Cause::Due);
            }
        }
    }
    let Some(owner) = now.or(before).map(|keyring| &keyring.owner).filter(|_| !initial) else { return };
    if context.caches.key(owner).is_none() {
        return;
    }
    // A failing attempt writes its keyring too, so an ordinary save must not cut a backoff short.
    let is_ordinary =
        now.is_some() && (before.is_some() || now.is_some_and(|keyring| keyring.keyring_uid.is_empty()));
    if !is_ordinary {
        context.key_queue.add(owner, Cause::Due);
    } else if !context.key_pacing.is_failing(owner) {
        context.key_queue.add_after(owner, ECHO_PAUSE, Cause::Due);
    }
    let still_used = configs_used(owner, None, now);
    for config in configs_used(owner, None, before).iter().filter(|config| !still_used.contains(config)) {
        recount_users(context, config);
    }
}

/// A config's pass goes through all of its users. So a burst of resources shares one pass in each pause, and the
/// pause grows with their number. It is short for a config with none, whose Secrets that pass must protect.
fn recount_users(context: &Context, config: &ConfigId) {
    let users = context.caches.config(config).and_then(|config| config.status.users).unwrap_or(0);
    let pause = Duration::from_millis(500 + 2 * users.clamp(0, 30_000).unsigned_abs());
    context.config_queue.add_after(config, pause, Cause::Due);
}

fn published_changed(
    context: &Context,
    Update { id, old, new, initial }: Update<(String, String), Published>,
) {
    if old.zip(new).is_some_and(|(old, new)| old.version == new.version) {
        return;
    }
    let owners = [old, new].into_iter().filter_map(|secret| secret?.owner.as_ref());
    for owner in owners.filter(|owner| !initial && publishes_to(context, owner, id)) {
        // A new Secret is nearly always our own write. A changed or deleted one may leave consumers with no key.
        let cause = if old.is_some() { Cause::Urgent } else { Cause::Due };
        // If something undoes each of our writes, the next must not follow at once.
        if old.is_none() || context.key_pacing.is_failing(owner) {
            context.key_queue.add_after(owner, ECHO_PAUSE, cause);
        } else {
            context.key_queue.add(owner, cause);
        }
    }
}

/// Anyone can put a resource's name on a Secret, and must not be able to make that resource run.
fn publishes_to(context: &Context, owner: &Owner, (namespace, name): &(String, String)) -> bool {
    let Some(key) = context.caches.key(owner).map(|key| key.without_status()) else { return false };
    let connection = key.spec.as_ref().ok().and_then(|spec| spec.write_connection_secret_to_ref.as_ref());
    let is_noted = |keyring: &Keyring| {
        keyring.destinations.iter().any(|note| (&note.address.scope, &note.address.name) == (namespace, name))
    };
    connection.is_some_and(|to| {
        to.name == *name && key.meta.namespace.as_ref().or(to.namespace.as_ref()) == Some(namespace)
    }) || context
        .caches
        .keyrings
        .get(&owner.keyring_name())
        .is_some_and(|file| file.keyring().is_some_and(is_noted))
}
