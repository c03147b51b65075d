use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use google_emulator::contract::Endpoints;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::*;

fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_google-emulator"));
    command.current_dir(folder).args(arguments).env_remove("GOOGLE_ACCESS_TOKEN").kill_on_drop(true);
    command
}

/// Starts the program, and logs in with the credentials that it wrote.
async fn start(folder: &Path, arguments: &[&str]) -> (Child, Client) {
    let mut child =
        command(folder, arguments).args(["--port=0", "--quiet"]).stdout(Stdio::piped()).spawn().unwrap();
    let greeting = BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
    let url = greeting.rsplit(' ').next().unwrap();
    assert!(url.starts_with("http://127.0.0.1:"), "{greeting}");
    let endpoints =
        Endpoints { iam: url.into(), token: format!("{url}/token"), sts: format!("{url}/v1/token") };
    let mut client = Client::new(endpoints, "").unwrap();

    let file = folder.join("emulator-credentials.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (key, id) = key_in(&std::fs::read_to_string(file).unwrap());
    client.access_token = client.log_in(ADMIN, &key, &id).await.unwrap().text("/access_token").into();
    (child, client)
}

#[tokio::test]
async fn accounts_come_from_flags_or_else_from_first_use() {
    let folder = tempfile::tempdir().unwrap();
    let (_first, open) = start(folder.path(), &[]).await;
    assert!(open.upload(NAME, &certificate()).await.unwrap().is_ok());

    let provider = format!("--provider={PROVIDER}={ISSUER}");
    let (_second, closed) =
        start(folder.path(), &["--account", APP, &provider, "--ban-upload=managed"]).await;
    assert!(closed.upload(NAME, &certificate()).await.unwrap().to_string().contains("org policy"));
    assert_eq!(closed.get(&format!("projects/ops/serviceAccounts/{CALLER}")).await.unwrap().status, 404);
    assert_eq!(closed.get(PROVIDER).await.unwrap().text("/oidc/issuerUri"), ISSUER);
}

#[tokio::test]
async fn bad_input_is_refused_with_its_mend_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("real.json"), "precious").unwrap();
    let cases = [
        ("--credentials=real.json", "--credentials picks another"),
        ("--account=app", "NAME@PROJECT"),
        ("--provider=pool", "workloadIdentityPools/POOL"),
        ("--lag-key-usable=soon", "500ms"),
    ];
    for (argument, mend) in cases {
        let output = command(folder.path(), &["--port=0", argument]).output().await.unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(mend), "{output:?}");
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("real.json")).unwrap(), "precious");
}

#[tokio::test]
async fn the_contract_command_runs_only_with_a_token() {
    let cloud = Cloud::new().await;
    let Endpoints { iam, token, sts } = &cloud.client.endpoints;
    let arguments = ["contract", "--iam-url", iam, "--token-url", token, "--sts-url", sts, "--account", APP];
    let mut command = command(Path::new("."), &arguments);
    assert_eq!(command.output().await.unwrap().status.code(), Some(2));
    assert!(cloud.google.requests().is_empty());

    let output = command.env("GOOGLE_ACCESS_TOKEN", &cloud.client.access_token).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("der-hash"));
}
