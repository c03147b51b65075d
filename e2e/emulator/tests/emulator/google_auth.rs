use std::path::Path;
use std::process::Command;

use google_emulator::federated_principal;

use crate::*;

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn googles_own_library_logs_in_by_key_metadata_federation_and_impersonation() {
    let Cloud { google, .. } = Cloud::new().await;
    let (key, subject) = (Signer::p256(), federated_principal(PROVIDER, "app"));
    google.attach_account(CALLER);
    google.set_jwks(PROVIDER, &json!({"keys": [key.jwk("k")]}).to_string());
    google.grant(&subject, APP, &["iam.serviceAccounts.getAccessToken"]);

    let audience = format!("//iam.googleapis.com/{PROVIDER}");
    let federated = json!({
        "type": "external_account",
        "audience": audience,
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": google.sts_url(),
        "credential_source": {"file": "token"},
    });
    let url = format!("{}/v1/projects/-/serviceAccounts/{APP}:generateAccessToken", google.https().url);
    let impersonating = merged(federated.clone(), json!({"service_account_impersonation_url": url}));

    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let programs = output(Command::new("python3").arg(here.join("../tools/install.py")).arg("base"));
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("ca.pem", google.https().ca_pem.clone()),
        ("token", key.jwt("k", json!({"iss": ISSUER, "sub": "app", "aud": audience}))),
        ("key.json", google.admin_credentials()),
        ("federated.json", federated.to_string()),
        ("impersonating.json", impersonating.to_string()),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let tokens = output(
        Command::new(Path::new(programs.trim()).join("python"))
            .arg(here.join("tests/emulator/log_in.py"))
            .args(["key.json", "metadata", "federated.json", "impersonating.json"])
            .current_dir(&folder)
            .env_clear()
            .envs(["GCE_METADATA_HOST", "GCE_METADATA_IP"].map(|name| (name, google.address().to_string())))
            .env("REQUESTS_CA_BUNDLE", "ca.pem"),
    );
    let principals: Vec<_> = tokens.lines().map(|token| google.token_principal(token).unwrap()).collect();
    assert_eq!(principals, [ADMIN, CALLER, &subject, APP]);
}
