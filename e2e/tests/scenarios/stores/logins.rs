//! Signing in to stores.

use axum::extract::Request;
use e2e::examples::Example;
use e2e::host::{Pki, http_client};
use tokio_util::task::AbortOnDropHandle;

use super::*;

/// Stands in for GKE's front end, which takes Google's tokens. It lets any token through as the cluster's
/// administrator, so tests check the tokens in its proxy's log.
struct Gke {
    proxy: Proxy,
    _front: AbortOnDropHandle<std::io::Result<()>>,
}

impl Gke {
    async fn before(cluster: Arc<Cluster>) -> Gke {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Proxy::start(&format!("http://{}", listener.local_addr().unwrap())).await;
        let forward = async move |request: Request| {
            let (head, body) = request.into_parts();
            let request = http_client().request(head.method, format!("{}{}", cluster.server, head.uri));
            let request = request.header("content-type", &head.headers["content-type"]);
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let reply = request.bearer_auth(&cluster.admin_token).body(body).send().await.unwrap();
            (reply.status(), reply.bytes().await.unwrap())
        };
        let front = axum::serve(listener, axum::Router::new().fallback(forward));
        Gke { proxy, _front: AbortOnDropHandle::new(tokio::spawn(front.into_future())) }
    }

    /// Like the file that `gcloud` writes.
    fn kubeconfig(&self) -> String {
        let mut file = kubeconfig(&self.proxy.url, "");
        file["users"][0]["user"] = json!({"exec": {"command": "gke-gcloud-auth-plugin"}});
        file.to_string()
    }

    fn last_caller(&self, world: &World) -> Option<String> {
        let request = self.proxy.requests(&Match::any()).pop()?;
        world.google.token_principal(request.headers["authorization"].to_str().ok()?.strip_prefix("Bearer ")?)
    }
}

#[tokio::test]
async fn identity_google_signs_in_with_the_configs_credentials() {
    let estate = Estate::start().await;
    let gke = Gke::before(estate.edge_cluster.clone()).await;
    estate.set_kubeconfig(gke.kubeconfig()).await;
    estate.set_stores(|[_, edge, _]| edge["kubernetes"]["identity"] = "Google".into()).await;

    let key = estate.publish_to(&["edge"]).await;
    let ready = estate.ready(&key).await;
    assert_eq!(estate.key_at_edge().await.as_deref(), Some(ready.key_id()));
    assert_eq!(gke.last_caller(&estate).as_deref(), Some(google_emulator::ADMIN));

    let other = estate.add_account("other-admin");
    estate.set_credentials(estate.google.credentials(&other)).await;
    estate
        .until("the new credentials are used", async || gke.last_caller(&estate).as_ref() == Some(&other))
        .await;
}

#[tokio::test]
async fn a_kubeconfig_that_needs_exec_is_named_and_never_run_and_a_mended_one_works() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["edge"]).await;
    let id = estate.ready(&key).await.key_id().to_owned();

    let trace = e2e::host::scratch_dir("exec").join("ran");
    let mut file = estate.kubeconfig();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]});
    file["users"].as_array_mut().unwrap().push(json!({"name": "sso", "user": {"exec": exec}}));
    let context = json!({"name": "sso", "context": {"cluster": "lab", "user": "sso"}});
    file["contexts"].as_array_mut().unwrap().push(context);
    file["current-context"] = "sso".into();
    estate
        .set_kubeconfig(format!("\u{FEFF}{}", serde_saphyr::to_string(&file).unwrap().replace('\n', "\r\n")))
        .await;
    estate.store_error(&key, "edge", "exec").await;
    assert!(estate.get(&key).await.is("Ready"));

    estate.set_stores(|[_, edge, _]| edge["kubernetes"]["auth"]["context"] = "lab".into()).await;
    assert_eq!(estate.settled(&key).await.key_id(), id);
    assert!(!trace.exists());
}

#[tokio::test]
async fn an_expired_token_or_a_missing_secret_is_named_and_a_new_one_is_picked_up() {
    let estate = Estate::start().await;
    let key = estate.publish_to(&["edge", "vault"]).await;
    let id = estate.ready(&key).await.key_id().to_owned();

    estate.set_vault_token(&estate.vault.writer_token(json!({"ttl": "2s", "renewable": false})).await).await;
    estate.store_error(&key, "vault", "token has expired").await;
    estate.set_vault_token(&estate.vault.writer_token(json!({})).await).await;
    estate.settled(&key).await;

    estate.set_kubeconfig(kubeconfig(&estate.edge_proxy.url, "expired").to_string()).await;
    estate.store_error(&key, "edge", "expired").await;
    let moved = estate.system_secret("moved");
    estate.set_stores(|[_, edge, _]| edge["kubernetes"]["auth"]["secretRef"] = moved).await;
    estate.store_error(&key, "edge", "moved").await;
    estate.put_secret(&estate.system_namespace, "moved", "value", estate.kubeconfig().to_string()).await;

    assert_eq!(estate.settled(&key).await.key_id(), id);
    assert_eq!(estate.cloud_keys(), [id]);
}

#[tokio::test]
async fn a_vault_token_that_lives_less_long_than_a_poll_is_kept_alive() {
    let estate =
        Estate::on(World::builder().provider(|launch| launch.flag("--poll", "1h")).start().await).await;
    let key = estate.publish_to(&["vault"]).await;
    estate.ready(&key).await;

    let token = estate.vault.writer_token(json!({"period": "12s"})).await;
    estate.put_secret(&estate.system_namespace, "short", "value", &token).await;
    let short = estate.system_secret("short");
    estate.set_stores(|[_, _, vault]| vault["vault"]["auth"]["token"]["secretRef"] = short).await;
    let renewals =
        Match::any().path("renew-self").when(move |request| request.headers["x-vault-token"] == token);
    estate
        .until("it has outlived its period", async || estate.vault_proxy.requests(&renewals).len() > 3)
        .await;

    estate.rotate(&key).await;
    let rotated = estate.settled(&key).await;
    assert_eq!(estate.key_in_vault().await.as_deref(), Some(rotated.key_id()));
}

#[tokio::test]
async fn the_provider_signs_in_to_vault_as_its_service_account_in_the_named_namespace() {
    let estate = Estate::start().await;
    let login = json!({"server": estate.vault_proxy.url, "namespace": "platform", "auth": {"kubernetes": {"role": "sakey"}}});
    estate.set_stores(|[_, _, vault]| vault["vault"] = login).await;
    let key = estate.publish_to(&["vault"]).await;
    estate.store_error(&key, "vault", "refused the login").await;

    estate.vault.trust_service_account(&estate.cluster, &estate.system_namespace).await;
    let ready = estate.ready(&key).await;
    assert_eq!(estate.key_in_vault().await.as_deref(), Some(ready.key_id()));
    let sent = estate.vault_proxy.requests(&Match::any());
    assert!(sent.iter().all(|request| request.headers["x-vault-namespace"] == "platform"));
    let logins = sent
        .iter()
        .filter(|request| request.path.ends_with("/login") && request.upstream_status == Some(200));
    assert_eq!(logins.count(), 1);
}

/// Applies `examples/stores`, with nothing changed but the addresses of Google and Vault.
#[tokio::test]
async fn the_example_publishes_to_all_four_stores() {
    let world = World::builder().whole_cluster().start().await;
    let (remote, vault) = (Cluster::shared_remote().await, Vault::start_tls().await);
    let (edge, gke, system) = (remote.client(), Gke::before(remote.clone()).await, &world.system_namespace);
    edge.create_namespace("apps").await;
    for document in Example::read("stores/edge-rbac.yaml").documents {
        edge.apply(&document).await;
    }
    let file = kubeconfig(&remote.server, &edge.service_account_token("apps", "sakey").await);
    world.put_secret(system, "edge", "kubeconfig", file.to_string()).await;
    world.put_secret(system, "gke", "kubeconfig", gke.kubeconfig()).await;
    world.put_secret(system, "vault-ca", "ca.crt", &Pki::shared().ca_pem).await;
    world.kube.create_namespace("team-a-ci").await;
    vault.add_writer_policy("team-*").await;
    vault.trust_service_account(&world.cluster, system).await;

    let mut config = Example::read("stores/provider-config.yaml");
    *config.documents[0].pointer_mut("/spec/stores/3/vault/server").unwrap() = vault.url.clone().into();
    config.apply(&world).await;
    let key = Example::read("stores/key.yaml").apply(&world).await.remove(0);
    world.ready(&key).await;

    let pull = edge.get(&Ref::secret("apps", "orders-pull")).await.json(".dockerconfigjson");
    let in_vault = vault.read("secret/data/team-a/orders").await.unwrap();
    for file in [
        world.get(&Ref::secret("team-a-ci", "orders-key")).await.text("privateKey").as_str(),
        edge.get(&Ref::secret("apps", "orders-key")).await.text("key.json").as_str(),
        pull["auths"]["europe-docker.pkg.dev"]["password"].as_str().unwrap(),
        in_vault["data"]["privateKey"].as_str().unwrap(),
    ] {
        login(file.as_bytes()).await.unwrap();
    }
    world.delete(&key).await;
    assert!(edge.list("v1", "Secret", "apps", "").await.is_empty());
}
