//! The composition function, on 50 resources that each get one patch with one transform.

use std::path::Path;

use base64::prelude::*;
use e2e::host::programs::installed;
use e2e::host::{Process, Usage, command, free_port, scratch_dir};
use e2e::prelude::*;

use crate::Options;
use crate::table::{Figure, Table};

const RESOURCES: usize = 50;

pub async fn run(options: &Options, table: &mut Table) {
    let names = || (0..RESOURCES).map(|number| format!("resource-{number}"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"labels": {"app": "shop"}}});
    let each = |resource: Value| Value::from_iter(names().map(|name| (name, resource.clone())));
    let observed = json!({
        "composite": {"resource": {"apiVersion": "example.org/v1", "kind": "App", "spec": {"password": "swordfish"}}},
        "resources": each(json!({"resource": secret, "connectionDetails": {"password": BASE64_STANDARD.encode("swordfish")}})),
    });
    let patch = json!({
        "toFieldPath": "stringData.url",
        "transforms": [{"type": "string", "string": {"type": "Format", "fmt": "db://app:%s@host"}}],
    });
    let request = |api_version: &str, desired: Value, resource: &dyn Fn(String) -> Value| {
        let input = json!({"apiVersion": api_version, "kind": "Resources", "resources": Value::from_iter(names().map(resource))});
        json!({"input": input, "observed": observed, "desired": {"resources": desired}})
    };
    let ours =
        request("connectionsecret.fn.crossplane.io/v1alpha1", each(json!({"resource": secret})), &|name| {
            let source = json!({"fromResource": name, "fromConnectionSecretKey": "password"});
            json!({"name": name, "patches": [merged(patch.clone(), source)]})
        });
    let theirs = request(
        "pt.fn.crossplane.io/v1beta1",
        json!({}),
        &|name| json!({"name": name, "base": secret, "patches": [merged(patch.clone(), json!({"fromFieldPath": "spec.password"}))]}),
    );

    let (latency, memory) = measure(&options.release.join("function-connection-secret"), &ours).await;
    let peer = match &options.peer_function {
        Some(binary) => Some(measure(binary, &theirs).await),
        None => None,
    };
    let (peer_latency, peer_memory) = peer.unzip();
    let peer = "function-patch-and-transform";
    table.row(format!("The function, {RESOURCES} resources: a call"), latency).beside(peer, peer_latency);
    table.row("The function: memory after those calls", memory).beside(peer, peer_memory);
}

async fn measure(binary: &Path, request: &Value) -> (Figure, Figure) {
    let address = format!("127.0.0.1:{}", free_port());
    let mut server = command(binary);
    server.args(["--insecure", "--address", &address]).env("METRICS_ADDRESS", "");
    let server = Process::spawn(server, &scratch_dir("function").join("log"));
    server.until_ready(async || tokio::net::TcpStream::connect(&address).await.is_ok()).await;

    let mut client = command(installed("test", "python"));
    client.arg("-I").arg(in_repository("function/tests/client.py")).args([&address, "--time=300"]);
    let printed = e2e::host::run(client, request.to_string().as_bytes()).await.success();
    let (times, response) = printed.split_once('\n').expect("the times, then the response");
    assert_eq!(response.matches("db://app:swordfish@host").count(), RESOURCES, "{response}");
    let seconds: Vec<f64> = serde_json::from_str(times).expect("a list of times");
    (
        Figure::of(seconds.iter().map(|time| time * 1000.0), "ms"),
        Figure::once(Usage::of(&server).resident_mib, "MiB"),
    )
}
