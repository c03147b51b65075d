//! A watch, and the objects that it has seen. A cache may lag, so no write is ever decided from one.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::lock;
use crate::retry::Delays;

/// Small pages keep a long list from setting the process's peak memory.
const PAGE_SIZE: u32 = 200;

pub struct Cache<Id, Value> {
    objects: Mutex<HashMap<Id, Versioned<Value>>>,
}

struct Versioned<Value> {
    version: u64,
    value: Arc<Value>,
    /// What the watch last brought. Changes are told against this, so that our own write, which can be ahead of
    /// the watch, hides none that came before it.
    watched: Arc<Value>,
}

/// What a watch tells its owner: an object's old value and its new one.
pub struct Update<'a, Id, Value> {
    pub id: &'a Id,
    pub old: Option<&'a Value>,
    pub new: Option<&'a Value>,
    /// It is part of the first list, so it isn't news.
    pub initial: bool,
}

impl<Id, Value> Default for Cache<Id, Value> {
    fn default() -> Self {
        Self { objects: Mutex::default() }
    }
}

impl<Id: Clone + Eq + Hash, Value> Cache<Id, Value> {
    pub fn get(&self, id: &Id) -> Option<Arc<Value>> {
        lock(&self.objects).get(id).map(|cached| cached.value.clone())
    }

    pub fn count(&self) -> usize {
        lock(&self.objects).len()
    }

    /// The objects that `pick` chooses.
    pub fn select(&self, pick: impl Fn(&Id, &Value) -> bool) -> Vec<(Id, Arc<Value>)> {
        let objects = lock(&self.objects);
        let picked = objects.iter().filter(|(id, cached)| pick(id, &cached.value));
        picked.map(|(id, cached)| (id.clone(), cached.value.clone())).collect()
    }

    /// Takes in the reply to our own write, so that the next pass needn't wait for the watch. It adds nothing:
    /// the watch may already have seen the object go, and would never remove it again.
    pub fn refresh(&self, id: &Id, version: Option<&str>, value: Arc<Value>) {
        let version = number(version);
        if let Some(cached) = lock(&self.objects).get_mut(id).filter(|cached| cached.version < version) {
            (cached.version, cached.value) = (version, value);
        }
    }

    /// Keeps the cache current, for ever. `listed` is told when the first list is in. A kind that the cluster
    /// doesn't serve counts as having no objects, since users may install only one API group.
    pub async fn follow<K>(
        &self,
        api: Api<K>,
        config: watcher::Config,
        listed: oneshot::Sender<()>,
        read: impl Fn(K) -> (Id, Value),
        tell: impl Fn(Update<Id, Value>),
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let url = api.resource_url().to_owned();
        let mut events = watcher(api, config.page_size(PAGE_SIZE)).boxed();
        let new_delays = || Delays::new(Duration::from_millis(250), Duration::from_secs(15));
        let (mut listed, mut delays) = (Some(listed), new_delays());
        // What a list doesn't show again was deleted while the watch was down.
        let mut unlisted = HashSet::new();
        while let Some(event) = events.next().await {
            let initial = listed.is_some();
            let put = |object: K, is_listing: bool| {
                let version = number(object.meta().resource_version.as_deref());
                let (id, value) = read(object);
                let value = Arc::new(value);
                let old = self.put(&id, version, value.clone(), is_listing);
                tell(Update { id: &id, old: old.as_deref(), new: Some(&value), initial });
                id
            };
            match event {
                Ok(Event::Init) => unlisted = lock(&self.objects).keys().cloned().collect(),
                Ok(Event::InitApply(object)) => drop(unlisted.remove(&put(object, true))),
                Ok(Event::InitDone) => {
                    std::mem::take(&mut unlisted).iter().for_each(|id| self.remove(id, &tell));
                    listed.take().map(|listed| listed.send(()));
                    delays = new_delays();
                }
                Ok(Event::Apply(object)) => {
                    put(object, false);
                    delays = new_delays();
                }
                Ok(Event::Delete(object)) => self.remove(&read(object).0, &tell),
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                    if listed.take().map(|listed| listed.send(())).is_some() {
                        tracing::warn!(
                            "{url} is not served: install its CRD (provider-sakey crds) to use it"
                        );
                    }
                    tokio::time::sleep(delays.next_delay()).await;
                }
                Err(error) => {
                    tracing::warn!("cannot watch {url}: {}", describe(&error));
                    tokio::time::sleep(delays.next_delay()).await;
                }
            }
        }
    }

    /// Returns what the watch brought before.
    fn put(&self, id: &Id, version: u64, value: Arc<Value>, is_listing: bool) -> Option<Arc<Value>> {
        let mut objects = lock(&self.objects);
        match objects.get_mut(id) {
            // A list always wins, since a restored etcd starts lower.
            Some(ahead) if ahead.version > version && version != 0 && !is_listing => {
                Some(std::mem::replace(&mut ahead.watched, value))
            }
            _ => objects
                .insert(id.clone(), Versioned { version, watched: value.clone(), value })
                .map(|old| old.watched),
        }
    }

    fn remove(&self, id: &Id, tell: impl Fn(Update<Id, Value>)) {
        let Some(old) = lock(&self.objects).remove(id) else { return };
        tell(Update { id, old: Some(&old.value), new: None, initial: false });
    }
}

/// Versions of one kind rise. Zero stands for one that isn't a number, and never counts as newer.
fn number(version: Option<&str>) -> u64 {
    version.and_then(|version| version.parse().ok()).unwrap_or(0)
}

fn describe(error: &watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => match cause {
            kube::Error::Api(status) => status.message.clone(),
            // The parser's message could quote a Secret.
            kube::Error::SerdeError(_) => "a reply could not be read".into(),
            other => other.to_string(),
        },
        other => other.to_string(),
    }
}
