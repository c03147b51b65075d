//! A provider under measurement: ours, or the peer.

use std::collections::HashMap;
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
    /// With `--max-reconcile-rate` raised from 10 to 1,000.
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
    pub ready: Readiness,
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
                peer.args((contender == Contender::PeerUnleashed).then_some("--max-reconcile-rate=1000"));
                Arc::new(Process::spawn(peer, &scratch_dir("peer").join("log")))
            }
        };
        let (ready, _watch) = watch_readiness(rig, contender).await;
        sleep(Duration::from_secs(5)).await;
        Run { rig, contender, process, ready, _watch }
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&self.process)
    }

    /// Applies `count` keys at once, and returns how long it takes until all are Ready.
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
        let (mut ready, mut last) = (self.ready.clone(), started);
        for name in names {
            let Ok(Ok(ready)) = timeout(STALL, ready.wait_for(|ready| ready.contains_key(name))).await else {
                panic!("{name} did not get ready:\n{}", self.process.log_tail());
            };
            last = last.max(ready[name]);
        }
        last - started
    }

    pub async fn end(self) {
        match self.contender {
            Contender::Ours => self.rig.world.provider.kill(),
            _ => self.process.kill(),
        }
        self.rig.wipe().await;
    }
}

/// When each resource was first seen Ready.
type Readiness = watch::Receiver<HashMap<String, Instant>>;

pub async fn watch_readiness(rig: &Rig, contender: Contender) -> (Readiness, AbortOnDropHandle<()>) {
    let (note, ready) = watch::channel(HashMap::new());
    // The API server sorts fields. Parsing every event would take CPU from the contenders.
    let on_event = move |event: &str| {
        if event.contains(r#""status":"True","type":"Ready""#) {
            let (_, rest) = event.split_once(r#""name":"key-"#).expect("one of our names");
            let name = format!("key-{}", &rest[..6]);
            note.send_modify(|ready| _ = ready.entry(name).or_insert_with(Instant::now));
        }
    };
    let kube = rig.world.kube.clone();
    let path = kube.collection(contender.api_version(), "ServiceAccountKey", "").await + "?";
    let watching = tokio::spawn(async move {
        // The API server ends a watch that falls behind. A new one starts with every object as it is.
        loop {
            kube.watch(&path, on_event.clone()).await.await.expect("the watch");
        }
    });
    (ready, AbortOnDropHandle::new(watching))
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
