//! How `check` reads manifests, and that it judges them as the API server does.

use e2e::kubernetes::yaml_documents;

use super::*;

const CLEAN: &str = "\
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: billing
spec:
  forProvider:
    serviceAccount: app@demo-project.iam.gserviceaccount.com
  writeConnectionSecretToRef:
    name: billing
---
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: watcher
spec:
  managementPolicies: [Observe]
  forProvider:
    serviceAccount: app@demo-project.iam.gserviceaccount.com
";

const CHECK: [&str; 5] = ["check", "-o", "json", "-f", "-"];

#[tokio::test]
async fn manifests_as_people_save_them_give_the_same_result_as_clean_ones() {
    let clean = report(sakey(&CHECK, CLEAN).await, 0);
    assert_eq!(clean["checked"], 2);
    assert_eq!(clean["configs"][0]["required"].as_array().unwrap().len(), 6);

    let objects = yaml_documents(CLEAN);
    let anchored = format!(
        "kind: List\napiVersion: v1\nitems:\n\
         - &key\n  apiVersion: {NAMESPACED}\n  kind: ServiceAccountKey\n  metadata: {{name: billing}}\n  spec:\n    \
             forProvider: &for {{serviceAccount: {ACCOUNT}}}\n    writeConnectionSecretToRef: {{name: billing}}\n\
         - <<: *key\n  metadata: {{name: watcher}}\n  spec: {{managementPolicies: [Observe], forProvider: *for}}\n"
    );
    let others = "apiVersion: v1\nkind: ConfigMap\n---\nreplicas: 2\n---\n\
        apiVersion: iam.gcp.crossplane.io/v1alpha1\nkind: ServiceAccountKey\n";
    let saved: [(&str, Vec<u8>); 10] = [
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        (
            "a mark on each of two joined files",
            format!("\u{FEFF}{}", CLEAN.replace("---\n", "---\n\u{FEFF}")).into(),
        ),
        ("UTF-16", utf16(CLEAN)),
        (
            "comments",
            format!("# é\n---\n# Source: empty\n---\n{}...\n", CLEAN.replace('\n', "  # why\n")).into(),
        ),
        ("empty fields", CLEAN.replace("spec:\n", "  labels:\nspec:\n  publishTo:\n").into()),
        ("a list", list(&objects).into()),
        ("JSON, one after another", format!("{:#}\n{:#}", objects[0], objects[1]).replace("  ", "\t").into()),
        ("JSON documents", format!("{}\n---\n{}", objects[0], objects[1]).into()),
        ("anchors", anchored.into()),
        ("other kinds", format!("{others}---\n{CLEAN}").into()),
    ];
    for (how, bytes) in saved {
        let output = sakey(&CHECK, bytes).await;
        assert_eq!(output.code, Some(0), "{how}: {}{}", output.stdout, output.stderr);
        assert_eq!(merged(report(output, 0), json!({"ignored": 0})), clean, "{how}");
    }

    let folder = scratch_dir("manifests");
    let (first, second) = CLEAN.split_once("---\n").unwrap();
    let named_twice = save_in(&folder, "a.yaml", first);
    save_in(&folder, "deeper/b.YML", second);
    save_in(&folder, "README.md", "{ not YAML");
    save_in(&folder, ".git/c.yaml", "{ not YAML");
    std::os::unix::fs::symlink(&folder, folder.join("loop")).unwrap();
    let arguments = ["check", "-o", "json", "-f", folder.to_str().unwrap(), &named_twice];
    assert_eq!(report(sakey(&arguments, "").await, 0), clean);
}

#[tokio::test]
async fn composed_resources_as_crossplane_renders_them_are_checked() {
    let rendered = |secret: &str| {
        let owner = json!({"apiVersion": "example.org/v1", "kind": "App", "name": "app", "uid": "", "controller": true});
        let metadata = json!({"name": null, "generateName": "app-", "ownerReferences": [owner]});
        merged(key(secret, json!({})), json!({"metadata": metadata}))
    };
    let composite = json!({"apiVersion": "example.org/v1", "kind": "App", "metadata": {"name": "app"}});
    let found = report(sakey(&CHECK, list(&[composite, rendered("one"), rendered("two")])).await, 0);
    assert_eq!(
        (&found["checked"], &found["ignored"], &found["problems"]),
        (&json!(2), &json!(1), &json!([]))
    );
    assert_eq!(found["configs"][0]["required"][0]["resources"], json!(["default/app-*"]));
}

#[tokio::test]
async fn a_misspelt_field_gets_its_file_its_document_and_the_nearest_name() {
    let file = save("keys.yaml", CLEAN.replace("managementPolicies", "managmentPolicy"));
    let text = printed(sakey(&["check", "-f", &file, "-n", "team-a"], "").await, 1);
    assert_has(&text, &format!("error: {file}:11, document 2: ServiceAccountKey team-a/watcher\n"));
    assert_has(&text, "spec.managmentPolicy: unknown field: did you mean managementPolicies?");
    assert_has(&text, "Checked 2 objects: 1 error.");
}

#[tokio::test]
async fn input_that_cannot_be_checked_ends_the_run_with_the_cause() {
    let absent = save("here.yaml", "").replace("here", "absent");
    assert_has(&refusal(sakey(&["check", "-f", &absent], "").await), "absent.yaml: No such file");
    let bomb: String =
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","))).collect();
    let inputs: [(Vec<u8>, &str); 7] = [
        ("".into(), "none of provider-sakey's kinds"),
        (vec![0x1f, 0x8b, 0x08, 0xff], "not text"),
        (format!("{CLEAN}  a: [").into(), "not valid YAML"),
        (CLEAN.replace("---\n", "").into(), "line 10: the field apiVersion is given twice"),
        (vec![b'#'; (64 << 20) + 1], "limit of 64 MiB"),
        ("[".repeat(10_000).into(), "limit of 64 levels"),
        (format!("a0: &a0 x\n{bomb}").into(), "aliases expand past the limit"),
    ];
    for (input, cause) in inputs {
        assert_has(&refusal(sakey(&CHECK, input).await), cause);
    }
}

/// Checked together, so that no two name the same resource or Secret: people apply several to one cluster.
#[tokio::test]
async fn every_example_passes() {
    for path in ["examples", "examples/federation", "examples/stores", "examples/key.yaml"] {
        let text = printed(sakey(&["check", "-f", in_repository(path).to_str().unwrap()], "").await, 0);
        assert_has(&text, "no problems");
    }
}

/// Each row is a kind, a change to its shortest manifest, and the field that is refused for it, if any.
const TABLE: &str = r#"
- [key, {}, ""]
- [key, {spec: {forProvider: {serviceAccount: " Projects/-/serviceAccounts/112233445566778899000 "}}}, ""]
- [key, {spec: {forProvider: {lifetime: 90d, keepers: {a: b}, rotation: {every: 12h30m, keepDisabled: 0s}}}}, ""]
- [key, {spec: {managementPolicies: [Observe], writeConnectionSecretToRef: null}}, ""]
- [key, {spec: {forProvider: {serviceAccount: null, serviceAccountRef: {name: a, namespace: default}}}}, ""]
- [key, {spec: {providerConfigRef: {name: other}}, status: {atProvider: {keyId: a}}}, ""]
- [key, {spec: {secretTemplate: {type: Opaque, entries: [{name: key.json, from: privateKey}, {name: b, value: ""}]}}}, ""]
- [key, {metadata: {labels: {example.org/a: ""}, annotations: {Example.org/A: "any thing"}}}, ""]
- [key, {spec: null}, spec]
- [key, {extra: 1}, extra]
- [key, {metadata: {name: Not_A_Name}}, metadata.name]
- [key, {metadata: {lables: {a: b}}}, metadata.lables]
- [key, {metadata: {labels: {a: "two words"}}}, metadata.labels]
- [key, {metadata: {annotations: {a/b/c: d}}}, metadata.annotations]
- [key, {spec: {deletionPolicy: Orphan}}, spec.deletionPolicy]
- [key, {spec: {writeConnectionSecretToRef: null}}, spec]
- [key, {spec: {writeConnectionSecretToRef: {namespace: a}}}, spec.writeConnectionSecretToRef.namespace]
- [key, {spec: {writeConnectionSecretToRef: {name: Key}}}, spec.writeConnectionSecretToRef.name]
- [key, {spec: {managementPolicies: Observe}}, spec.managementPolicies]
- [key, {spec: {managementPolicies: [observe]}}, spec.managementPolicies]
- [key, {spec: {forProvider: {serviceAccount: null}}}, spec.forProvider]
- [key, {spec: {forProvider: {serviceAccountRef: {name: a}}}}, spec.forProvider]
- [key, {spec: {forProvider: {serviceAccount: alice@example.org}}}, spec.forProvider.serviceAccount]
- [key, {spec: {forProvider: {serviceAccount: 1122334455}}}, spec.forProvider.serviceAccount]
- [key, {spec: {forProvider: {keepers: {a: true}}}}, spec.forProvider.keepers.a]
- [key, {spec: {forProvider: {keyAlgorithm: KEY_ALG_RSA_1024}}}, spec.forProvider.keyAlgorithm]
- [key, {spec: {forProvider: {keyAlgorithm: KEY_ALG_EC_P256}}}, spec.forProvider]
- [key, {spec: {forProvider: {lifetime: 3 months}}}, spec.forProvider.lifetime]
- [key, {spec: {forProvider: {lifetime: 90d, privateKeySecretRef: {name: a, key: b}}}}, spec.forProvider]
- [key, {spec: {forProvider: {privateKeySecretRef: {name: a}}}}, spec.forProvider.privateKeySecretRef.key]
- [key, {spec: {forProvider: {revokedKeyIds: [""]}}}, spec.forProvider.revokedKeyIds]
- [key, {spec: {forProvider: {serviceAccount: null, serviceAccountRef: {name: a, kind: a-b}}}}, spec.forProvider.serviceAccountRef.kind]
- [key, {spec: {publishTo: [{store: a, name: ../b}]}}, "spec.publishTo[0].name"]
- [key, {spec: {secretTemplate: {entries: []}}}, spec.secretTemplate.entries]
- [key, {spec: {secretTemplate: {entries: [{name: a, value: b}, {name: a, value: c}]}}}, "spec.secretTemplate.entries[1]"]
- [key, {spec: {secretTemplate: {entries: [{name: a, from: signer.json}]}}}, spec]
- [key, {spec: {secretTemplate: {labels: {sakey.crossplane.io/a: b}}}}, spec.secretTemplate.labels]
- [key, {spec: {secretTemplate: {type: kubernetes.io/dockerconfigjson}}}, spec.secretTemplate]
- [legacy key, {spec: {deletionPolicy: Orphan, writeConnectionSecretToRef: {namespace: a}}}, ""]
- [legacy key, {}, spec.writeConnectionSecretToRef.namespace]
- [config, {}, ""]
- [config, {spec: {quota: {readsPerMinute: 5}, stores: [{name: a, kubernetes: {}}], endpoints: {iam: "http://127.0.0.1:1"}}}, ""]
- [config, {spec: {allow: null}}, spec]
- [config, {spec: {credentials: {secretRef: null}}}, spec.credentials]
- [config, {spec: {quota: {readsPerMinute: 0}}}, spec.quota.readsPerMinute]
- [config, {spec: {quota: {readsPerMinute: "5"}}}, spec.quota.readsPerMinute]
- [config, {spec: {quota: {readsPerMinute: 1.5}}}, spec.quota.readsPerMinute]
- [config, {spec: {endpoints: {iam: "http://iam.invalid"}}}, spec.endpoints.iam]
- [config, {spec: {endpoints: {monitoring: "http://monitoring.invalid"}}}, spec.endpoints.monitoring]
- [config, {spec: {stores: [{name: a}]}}, "spec.stores[0]"]
- [tenant config, {spec: {allow: null, credentials: {secretRef: {namespace: null}}}}, ""]
- [tenant config, {spec: {credentials: {source: InjectedIdentity}}}, spec.credentials.source]
"#;

#[tokio::test]
async fn check_and_the_api_server_agree_on_good_and_bad_manifests() {
    let kube = Cluster::shared().await.client();
    let rows = yaml(TABLE).as_array().unwrap().clone();
    let manifests = rows.iter().enumerate().map(|(index, row)| {
        let name = format!("row-{index}");
        let shortest = match row[0].as_str().unwrap() {
            "key" => key(&name, json!({"providerConfigRef": {"name": "absent"}})),
            "legacy key" => {
                merged(key(&name, json!({})), json!({"apiVersion": "sakey.crossplane.io/v1alpha1"}))
            }
            "config" => config(json!({})),
            _ => merged(config(json!({})), json!({"kind": "ProviderConfig"})),
        };
        merged(merged(shortest, json!({"metadata": {"name": name, "namespace": "default"}})), row[1].clone())
    });
    let manifests: Vec<_> = manifests.collect();
    let found = report(sakey(&CHECK, list(&manifests)).await, 1);

    for (index, (row, manifest)) in rows.iter().zip(&manifests).enumerate() {
        let path = kube.path(&Ref::of(manifest)).await;
        let path = format!("{}?dryRun=All&fieldValidation=Strict", path.rsplit_once('/').unwrap().0);
        let server = kube.request(Verb::POST, &path, Some(manifest)).await.map(drop);
        let ours: Vec<_> =
            found["problems"].as_array().unwrap().iter().filter(|it| it["item"] == index + 1).collect();
        match (row[2].as_str().unwrap(), server, &ours[..]) {
            ("", Ok(()), []) => {}
            (field, Err(error), [ours]) if !field.is_empty() => {
                assert!(error.message.contains(field), "{row}: {error:?}");
                assert!(ours["field"].as_str().unwrap().starts_with(field), "{row}: {ours}");
            }
            (_, server, _) => panic!("{row}\nthe server: {server:?}\ncheck: {ours:?}"),
        }
    }
}

#[tokio::test]
async fn what_only_the_provider_would_refuse_is_found_too() {
    let elsewhere = json!({"serviceAccount": "app@elsewhere.iam.gserviceaccount.com"});
    let publishing = |to: Value| json!({"publishTo": [merged(json!({"store": "here", "name": "a"}), to)]});
    let longest = format!("{:a>512}", "@elsewhere.iam.gserviceaccount.com");
    let rows = [
        (json!({}), ""),
        (publishing(json!({"scope": "apps"})), ""),
        (json!({"forProvider": {"rotation": {"every": "0s"}}}), "is too short"),
        (json!({"forProvider": {"rotation": {"every": "1h"}}}), "keys at once"),
        (json!({"forProvider": {"serviceAccount": longest}}), "too long for a name"),
        (json!({"managementPolicies": ["*", "Observe"]}), "managementPolicies"),
        (
            json!({"forProvider": {"passwordSecretRef": {"namespace": "b", "name": "a", "key": "a"}}}),
            "its own namespace",
        ),
        (json!({"forProvider": elsewhere}), "does not allow it this target"),
        (json!({"writeConnectionSecretToRef": {"name": "key-0"}}), "default/key-0 writes the same Secret"),
        (publishing(json!({"store": "there"})), "has no store there"),
        (publishing(json!({})), "has no scope"),
        (publishing(json!({"scope": "kube-system"})), "does not allow it the scope kube-system"),
    ];
    let mut objects: Vec<_> =
        rows.iter().enumerate().map(|(n, (spec, _))| key(&format!("key-{n}"), spec.clone())).collect();
    objects.push(config(json!({
        "allow": [{"namespaces": ["*"], "serviceAccounts": [ACCOUNT], "stores": [{"name": "here", "scopes": ["apps"]}]}],
        "stores": [{"name": "here", "kubernetes": {}}],
    })));
    let found = report(sakey(&CHECK, list(&objects)).await, 1);
    let expected: Vec<_> = rows.iter().enumerate().filter(|(_, (_, cause))| !cause.is_empty()).collect();
    let problems = found["problems"].as_array().unwrap();
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, (index, (_, cause))) in problems.iter().zip(expected) {
        assert_eq!(problem["item"], index + 1);
        assert_has(&problem.to_string(), cause);
    }
}
