//! A provider under measurement: ours, or the peer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use e2e::host::{Process, Usage, command, scratch_dir};
use e2e::prelude::*;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::rig::{Rig, account_of};

pub const PEER_CONFIG: &str = "gcp.crossplane.io/v1beta1";
const PEER_KEY: &str = "iam.gcp.crossplane.io/v1alpha1";
/// A run has failed if no key gets ready for this long.
const STALL: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    Ours,
    Peer,
    /// With `--max-reconcile-rate` raised from 10 to 100. Much higher, most of a burst gets stuck.
    PeerUnleashed,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ours => "provider-sakey",
            Self::Peer => "provider-gcp",
            Self::PeerUnleashed => "provider-gcp, limits raised",
        }
    }

    fn api_version(self) -> &'static str {
        if self == Self::Ours { NAMESPACED } else { PEER_KEY }
    }
}

pub struct Run<'a> {
    rig: &'a Rig,
    contender: Contender,
    process: Arc<Process>,
    pub progress: watch::Receiver<Progress>,
    _watch: AbortOnDropHandle<()>,
}

impl<'a> Run<'a> {
    /// Returns once the provider has been idle for a moment.
    pub async fn start(rig: &'a Rig, contender: Contender) -> Run<'a> {
        let world = &rig.world;
        let process = match contender {
            Contender::Ours => {
                world.provider.start().await;
                world.provider.process()
            }
            _ => {
                let mut peer = command(rig.peer.as_ref().expect("a peer"));
                peer.env("KUBECONFIG", &world.cluster.kubeconfig);
                peer.args((contender == Contender::PeerUnleashed).then_some("--max-reconcile-rate=100"));
                Arc::new(Process::spawn(peer, &scratch_dir("peer").join("log")))
            }
        };
        let (progress, _watch) = watch_readiness(rig, contender).await;
        sleep(Duration::from_secs(5)).await;
        Run { rig, contender, process, progress, _watch }
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&self.process)
    }

    /// Applies `count` keys at once, and returns how long it takes until all are Ready that will ever be.
    pub async fn make(&self, count: usize) -> Duration {
        self.make_named(&self.rig.world.namespace, &self.rig.names(count)).await
    }

    pub async fn make_named(&self, namespace: &str, names: &[String]) -> Duration {
        let path = self
            .rig
            .world
            .kube
            .collection(self.contender.api_version(), "ServiceAccountKey", namespace)
            .await;
        let manifests: Vec<_> =
            names.iter().map(|name| manifest(self.contender, namespace, name).to_string()).collect();
        let started = Instant::now();
        self.rig.create_all(&path, manifests).await;
        let (mut progress, mut stuck_before) = (self.progress.clone(), 0);
        loop {
            for name in names {
                let is_over = |it: &Progress| it.ready.contains_key(name) || it.stuck.contains(name);
                let waited = timeout(STALL, progress.wait_for(is_over))
                    .await
                    .map(|over| drop(over.expect("the watch")));
                assert!(waited.is_ok(), "{name} did not get ready:\n{}", self.process.log_tail());
            }
            let times: Vec<_> =
                names.iter().filter_map(|name| progress.borrow().ready.get(name).copied()).collect();
            let stuck = names.len() - times.len();
            if stuck == 0 || stuck == std::mem::replace(&mut stuck_before, stuck) {
                return times.into_iter().max().map_or_else(|| started.elapsed(), |last| last - started);
            }
            // Some only looked stuck to a stale cache.
            sleep(Duration::from_secs(10)).await;
        }
    }

    pub async fn end(self) {
        match self.contender {
            Contender::Ours => self.rig.world.provider.kill(),
            _ => self.process.kill(),
        }
        self.rig.wipe().await;
    }
}

#[derive(Default)]
pub struct Progress {
    /// When each resource was first seen Ready.
    pub ready: HashMap<String, Instant>,
    /// Those that wait for a person, because the peer lost track of a key that it had asked for.
    pub stuck: HashSet<String>,
}

pub async fn watch_readiness(
    rig: &Rig,
    contender: Contender,
) -> (watch::Receiver<Progress>, AbortOnDropHandle<()>) {
    let (note, progress) = watch::channel(Progress::default());
    // The API server sorts fields. Parsing every event would take CPU from the contenders.
    let on_event = move |event: &str| {
        let Some((_, rest)) = event.split_once(r#""name":"key-"#) else { return };
        let name = format!("key-{}", &rest[..6]);
        note.send_modify(|Progress { ready, stuck }| {
            stuck.remove(&name);
            if event.contains(r#""status":"True","type":"Ready""#) {
                ready.entry(name).or_insert_with(Instant::now);
            } else if event.contains("cannot determine creation result") {
                stuck.insert(name);
            }
        });
    };
    let kube = rig.world.kube.clone();
    let path = kube.collection(contender.api_version(), "ServiceAccountKey", "").await + "?";
    let watching = tokio::spawn(async move {
        // The API server ends a watch that falls behind. A new one starts with every object as it is.
        loop {
            kube.watch(&path, on_event.clone()).await.await.expect("the watch");
        }
    });
    (progress, AbortOnDropHandle::new(watching))
}

pub fn manifest(contender: Contender, namespace: &str, name: &str) -> Value {
    let mut manifest = json!({
        "apiVersion": contender.api_version(),
        "kind": "ServiceAccountKey",
        "metadata": {"name": name},
        "spec": {
            "forProvider": {"serviceAccount": format!("projects/demo-project/serviceAccounts/{}", account_of(name))},
            "writeConnectionSecretToRef": {"name": name},
        },
    });
    if contender != Contender::Ours {
        manifest["spec"]["writeConnectionSecretToRef"]["namespace"] = namespace.into();
    }
    manifest
}
