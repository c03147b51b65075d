//! Unmodified `google-auth`, fed by `provider-sakey token`.

use std::path::Path;

use e2e::examples::Example;
use e2e::host::Process;
use e2e::host::programs::built;
use google_emulator::federated_principal;

use super::*;

fn spawn(program: PathBuf, arguments: &[&str], log: &str) -> Process {
    let mut program = command(program);
    program.args(arguments);
    Process::spawn(program, Path::new(log))
}

fn executable_source(world: &Federation) -> Value {
    let command =
        format!("'{}' token --signer '{}'", built("provider-sakey").display(), world.path("signer.json"));
    json!({"file": null, "executable": {"command": command}})
}

#[tokio::test]
async fn both_credential_sources_log_in_with_and_without_impersonation_and_an_edit_makes_no_key() {
    let world = Federation::start().await;
    let principal = federated_principal(PROVIDER, SUBJECT);
    world.google.grant(&principal, &world.account, &["iam.serviceAccounts.getAccessToken"]);
    let key = world.apply_federated("app", json!({})).await;
    let id = world.ends_with_one_key(&key).await;

    let file = json!({"file": world.path("token"), "executable": null});
    for source in [executable_source(&world), file] {
        for (impersonate, expected) in
            [(json!(world.account.to_uppercase()), &world.account), (Value::Null, &principal)]
        {
            let provider = json!({"credentialSource": source, "impersonate": impersonate});
            world.edit(&key, json!({"forProvider": {"workloadIdentityPoolProvider": provider}})).await;
            world.up_to_date(&key).await;
            let secret = world.secret("app").await;
            assert_eq!(secret.json("credentialConfig")["credential_source"]["file"], source["file"]);
            assert_eq!(&world.log_in(&secret).await, expected);
        }
    }

    world.edit(&key, json!({"forProvider": {"workloadIdentityPoolProvider": {"subject": "other"}}})).await;
    let status = &world.up_to_date(&key).await["status"];
    assert_eq!(world.log_in(&world.secret("app").await).await, federated_principal(PROVIDER, "other"));
    assert_eq!((world.set(), world.google.writes().len()), (vec![id], 1));
    let details = &status["connectionDetails"];
    assert_eq!(json!([details["signer.json"], details["privateKey"]]), json!(["SENSITIVE", "SENSITIVE"]));
}

async fn sees_no_failure_across_ten_rotations(with_sidecar: bool) {
    let world = Federation::start().await;
    world.google.configure(|google| {
        google.lag.operation = Duration::from_millis(200);
        google.lag.key_usable = Duration::from_millis(400);
        google.lag.backward_reads = Duration::from_millis(400);
    });
    let source = if with_sidecar { json!({}) } else { executable_source(&world) };
    let parameters =
        json!({"workloadIdentityPoolProvider": {"credentialSource": source}, "rotation": {"overlap": "6s"}});
    let key = world.apply_federated("app", parameters).await;
    world.ready(&key).await;
    let (first, history) = (world.secret("app").await, world.kube.history(&key).await);
    world.log_in(&first).await;

    let (signer, token, config) = (world.path("signer.json"), world.path("token"), world.path("config.json"));
    let arguments = ["token", "--signer", &signer, "--token-file", &token];
    let sidecar =
        with_sidecar.then(|| spawn(built("provider-sakey"), &arguments, &world.path("sidecar.log")));
    std::fs::write(&config, first.bytes("credentialConfig")).unwrap();
    let script = in_repository("e2e/python/keep_logging_in.py");
    let arguments = ["-I", script.to_str().unwrap(), &config];
    let application = spawn(installed("base", "python"), &arguments, &world.path("application.log"));

    let kubelet = async {
        loop {
            world.mount(&world.secret("app").await);
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let rotations = async {
        for round in 0..10 {
            world.edit(&key, json!({"forProvider": {"keepers": {"round": round.to_string()}}})).await;
            let id = world.up_to_date(&key).await.key_id().to_owned();
            let is_use = |call: &google_emulator::Request| {
                call.key_id.as_ref() == Some(&id) && call.raw().contains("python-requests")
            };
            world
                .until("the application uses the new key", async || {
                    world.google.calls(Method::Sts).iter().any(is_use)
                })
                .await;
        }
        world.until("the old keys are withdrawn", async || world.set().len() == 1).await;
        let attempts = application.log().lines().count();
        world.until("it logs in again", async || application.log().lines().count() > attempts + 1).await;
    };
    tokio::select! {
        () = kubelet => {}
        () = rotations => {}
    }

    application.kill();
    let log = application.log();
    assert_eq!(log.lines().filter(|line| *line != "ok").collect::<Vec<_>>(), [""; 0]);
    let ever: std::collections::BTreeSet<_> =
        world.google.provider(PROVIDER).history.into_iter().flatten().collect();
    assert_eq!((ever.len(), history.transitions("Ready")), (11, vec![true]));
    world.assert_the_issuer_was_never_trusted();
    if let Some(sidecar) = sidecar {
        sidecar.signal("TERM");
        assert!(sidecar.exited().await.success(), "{}", sidecar.log());
    }
}

#[tokio::test]
async fn an_executable_source_sees_no_failure_across_ten_rotations() {
    sees_no_failure_across_ten_rotations(false).await;
}

#[tokio::test]
async fn a_file_source_with_the_sidecar_sees_no_failure_across_ten_rotations() {
    sees_no_failure_across_ten_rotations(true).await;
}

#[tokio::test]
async fn a_wrong_signer_file_is_explained_in_the_protocol_and_never_quoted() {
    let folder = scratch_dir("pod");
    let file = folder.join("signer.json");
    let (signer, token) = (file.to_str().unwrap(), folder.join("token"));
    for (content, cause) in [
        (None, "cannot read"),
        (Some(r#"{"type": "external_account", "audience": "hunter2"}"#), "not credentialConfig"),
        (Some(r#"{"privateKey": "hunter2"#), "not JSON"),
        (
            Some(r#"{"privateKey":"hunter2","keyId":"k","issuer":"i","subject":"s","audience":"a"}"#),
            "damaged",
        ),
    ] {
        content.inspect(|content| std::fs::write(&file, content).unwrap());
        let answer = provider_sakey(&["token", "--signer", signer], b"").await;
        let reply: Value = serde_json::from_str(&answer.stdout).unwrap();
        assert_eq!((answer.code, &reply["success"], answer.stderr.as_str()), (Some(1), &json!(false), ""));

        let sidecar =
            provider_sakey(&["token", "--signer", signer, "--token-file", token.to_str().unwrap()], b"")
                .await;
        for message in [answer.stdout, sidecar.failure()] {
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
        assert!(!token.exists());
    }
}

/// The lab has no kubelet, so this builds the Pod's volumes as folders, and runs its containers' arguments.
#[tokio::test]
async fn the_example_pod_logs_in() {
    let world = World::builder().whole_cluster().start().await;
    let (key, pod) = (Example::read("federation/key.yaml"), Example::read("federation/pod.yaml"));
    Example::read("federation/provider-config.yaml").apply(&world).await;
    let key = key.apply(&world).await.remove(0);
    let ready = world.ready(&key).await;
    let pod = world.get(&pod.apply(&world).await[0]).await;

    let root = scratch_dir("pod");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let each = |value: &Value| value.as_array().cloned().unwrap_or_default();
    for volume in each(&pod["spec"]["volumes"]) {
        let folder = root.join(text(&volume["name"]));
        std::fs::create_dir(&folder).unwrap();
        for item in each(&volume["secret"]["items"]) {
            let secret =
                world.get(&Ref::secret(&key.namespace, &text(&volume["secret"]["secretName"]))).await;
            std::fs::write(folder.join(text(&item["path"])), secret.bytes(&text(&item["key"]))).unwrap();
        }
    }
    let inside = |container: &Value, word: &Value| {
        let mounted = each(&container["volumeMounts"]).into_iter().find_map(|mount| {
            let rest = Path::new(word.as_str()?).strip_prefix(text(&mount["mountPath"])).ok()?;
            Some(root.join(text(&mount["name"])).join(rest).display().to_string())
        });
        assert!(mounted.is_some() || !text(word).starts_with('/'), "{word} is in no volume");
        mounted.unwrap_or_else(|| text(word))
    };
    let run = |container: &Value| {
        let arguments: Vec<_> = each(&container["args"]).iter().map(|word| inside(container, word)).collect();
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        spawn(built("provider-sakey"), &arguments, root.join("log").to_str().unwrap())
    };

    assert!(run(&pod["spec"]["initContainers"][0]).exited().await.success());
    let app = &pod["spec"]["containers"][0];
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(inside(app, &app["env"][0]["value"])).unwrap()).unwrap();
    let token = inside(app, &config["credential_source"]["file"]);
    config["credential_source"]["file"] = token.clone().into();
    google_auth_login(config.to_string().as_bytes()).await.success();

    std::fs::remove_file(&token).unwrap();
    let sidecar = run(&pod["spec"]["initContainers"][1]);
    sidecar.until_ready(async || Path::new(&token).exists()).await;
    let access_token = google_auth_login(config.to_string().as_bytes()).await.success();
    let provider = ready.str_at("/spec/forProvider/workloadIdentityPoolProvider/name");
    assert_eq!(
        world.google.token_principal(access_token.trim()),
        Some(federated_principal(provider, "reports"))
    );
}
