//! The least that a burst could take here: generating its keys, and then eight writes for each, with no provider.

use std::path::Path;

use e2e::host::{command, run_within};
use e2e::kubernetes::Client;
use e2e::prelude::*;
use futures::{StreamExt, stream};

use crate::contender::{Contender, Run, manifest, watch_readiness};
use crate::rig::{AT_ONCE, Rig};

/// The writes of one real key, as verb, path and body, for its name to be replaced in.
pub struct Floor {
    name: String,
    writes: [(Verb, String, String); 8],
}

#[derive(Debug)]
pub struct Least {
    pub generating: Duration,
    pub writing: Duration,
    pub control_plane_cpu: Duration,
}

impl Floor {
    pub async fn record(rig: &Rig) -> Floor {
        let (world, run, names) = (&rig.world, Run::start(rig, Contender::Ours).await, rig.names(1));
        run.make_named(&world.namespace, &names).await;
        let name = names[0].clone();
        let key = world.get(&Ref::new(NAMESPACED, "ServiceAccountKey", &world.namespace, &name)).await;
        let (secret, keyring) = (world.secret(&name).await, world.keyring().await);
        run.end().await;

        let keys = world.kube.collection(NAMESPACED, "ServiceAccountKey", &world.namespace).await;
        let secrets = world.kube.collection("v1", "Secret", &world.namespace).await;
        let (this_key, this_keyring) = (format!("{keys}/{name}"), format!("{secrets}/{name}-keyring"));
        let metadata = |field: &str| json!({"metadata": {field: key["metadata"][field]}});
        let save = |state: &str| json!({"metadata": {"labels": {"state": state}}, "data": keyring["data"]});
        let published = json!({
            "metadata": {"name": name, "annotations": secret["metadata"]["annotations"]},
            "data": secret["data"],
        });
        let writes = [
            (Verb::POST, keys, manifest(Contender::Ours, &world.namespace, &name)),
            (Verb::PATCH, this_key.clone(), metadata("finalizers")),
            (Verb::POST, secrets.clone(), json!({"metadata": {"name": format!("{name}-keyring")}})),
            (Verb::PATCH, this_keyring.clone(), save("Staged")),
            (Verb::PATCH, this_keyring, save("Active")),
            (Verb::POST, secrets, published),
            (Verb::PATCH, this_key.clone(), metadata("annotations")),
            (Verb::PATCH, this_key + "/status", json!({"status": key["status"]})),
        ];
        Floor { name, writes: writes.map(|(verb, path, body)| (verb, path, body.to_string())) }
    }

    pub async fn measure(&self, rig: &Rig, release: &Path, keys: usize) -> Least {
        let mut generator = command(release.join("keygen-floor"));
        generator.arg(keys.to_string());
        let started = Instant::now();
        run_within(Duration::from_secs(3600), generator, b"").await.success();
        let generating = started.elapsed();

        let named = |name: String| {
            let rename = |text: &String| text.replace(&self.name, &name);
            self.writes.each_ref().map(|(verb, path, body)| (verb.clone(), rename(path), rename(body)))
        };
        let all: Vec<_> = rig.names(keys).into_iter().map(named).collect();
        // As in a contender's run, the writes are a ServiceAccount's, and the benchmark watches for Ready.
        let world = &rig.world;
        let token = world.kube.service_account_token(&world.system_namespace, "provider-sakey").await;
        let (kube, _watch) =
            (Client::new(&world.cluster.server, &token), watch_readiness(rig, Contender::Ours).await);
        let (started, cpu) = (Instant::now(), world.cluster.cpu());
        let write = async |writes: [(Verb, String, String); 8]| {
            for (verb, path, body) in writes {
                kube.send(verb, &path, Some(body)).await.expect("a write of the floor");
            }
        };
        stream::iter(all).for_each_concurrent(2 * AT_ONCE, write).await;
        let least =
            Least { generating, writing: started.elapsed(), control_plane_cpu: world.cluster.cpu() - cpu };
        rig.wipe().await;
        least
    }
}
