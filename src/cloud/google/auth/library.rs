//! Tokens from Google's own library.
//!
//! Its errors can quote a subject token or a command's output, so none of their text is passed on.

use std::error::Error;

use google_cloud_auth::credentials::{
    AccessTokenCredentials, external_account, external_account_authorized_user, impersonated, mds,
    service_account, user_account,
};
use google_cloud_gax::error::Error as CallError;
use serde_json::Value;

use super::file::{CredentialsFile, FileKind};
use super::refused;
use crate::api::Endpoints;
use crate::cloud::google::http::{TIMEOUT, connect_failure};
use crate::cloud::google::proof::OAuthError;
use crate::cloud::google::refusal::quote;
use crate::key::SecretString;
use crate::lifecycle::CloudError;

const ALLOW_EXECUTABLES: &str = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";

/// Starts fetching tokens for a file or, with none, from the metadata server. It stops when dropped.
pub fn start(
    file: Option<&CredentialsFile>,
    endpoints: &Endpoints,
) -> Result<AccessTokenCredentials, CloudError> {
    let built = match file.map(|file| (file.kind, json(file))) {
        None => mds::Builder::default().build_access_token_credentials(),
        Some((FileKind::ServiceAccount, json)) => {
            service_account::Builder::new(json).build_access_token_credentials()
        }
        Some((FileKind::User, json)) if endpoints.token.is_some() => user_account::Builder::new(json)
            .with_token_uri(endpoints.token())
            .build_access_token_credentials(),
        Some((FileKind::User, json)) => user_account::Builder::new(json).build_access_token_credentials(),
        Some((FileKind::ExternalAccount, json)) => {
            external_account::Builder::new(json).build_access_token_credentials()
        }
        Some((FileKind::ExternalUser, json)) => {
            external_account_authorized_user::Builder::new(json).build_access_token_credentials()
        }
        Some((FileKind::Impersonated, json)) => {
            impersonated::Builder::new(json).build_access_token_credentials()
        }
    };
    built.map_err(|_| {
        refused(
            "cannot use the credentials: the file has a field that Google's library does not accept; make it \
             again with gcloud",
        )
    })
}

pub async fn token(
    credentials: &AccessTokenCredentials,
    file: Option<&CredentialsFile>,
) -> Result<SecretString, CloudError> {
    let cause = match tokio::time::timeout(TIMEOUT, credentials.access_token()).await {
        Ok(Ok(token)) => return Ok(token.token.into()),
        Ok(Err(error)) => cause(&error, file),
        Err(_) => format!("no token came within {}s", TIMEOUT.as_secs()),
    };
    Err(refused(match file {
        Some(_) => format!("cannot sign in with the credentials file: {cause}"),
        None => format!(
            "cannot get the Pod's identity from the metadata server ({cause}): bind the provider's ServiceAccount \
             with Workload Identity, or use another credentials.source"
        ),
    }))
}

fn json(file: &CredentialsFile) -> Value {
    serde_json::from_str(file.json.expose()).unwrap_or_default()
}

fn cause(error: &(dyn Error + 'static), file: Option<&CredentialsFile>) -> String {
    let source = file.map(|file| json(file)["credential_source"].take()).unwrap_or_default();
    if let Some(path) = source["file"].as_str()
        && let Err(error) = std::fs::metadata(path)
    {
        return format!(
            "its credential_source.file cannot be read ({error}): mount it in the provider's container"
        );
    }
    if source["executable"].is_object() && !std::env::var(ALLOW_EXECUTABLES).is_ok_and(|value| value == "1") {
        return format!("it runs a command, which needs {ALLOW_EXECUTABLES}=1 in the provider's environment");
    }
    let chain = || std::iter::successors(Some(error), |&error| error.source());
    if let Some(refusal) = chain().filter_map(reply_in).find_map(googles_refusal) {
        return refusal;
    }
    if let Some(status) = chain().find_map(|error| error.downcast_ref::<CallError>()?.http_status_code()) {
        return format!("the answer was HTTP {status}");
    }
    match chain().find_map(|error| error.downcast_ref::<reqwest::Error>()) {
        Some(error) => {
            let server = error.url().map_or("its server".into(), |url| url.origin().ascii_serialization());
            match error.status() {
                Some(status) => format!("{server} answered HTTP {}", status.as_u16()),
                None if error.is_connect() => {
                    format!("cannot connect to {server}: {}", connect_failure(error))
                }
                None => format!("{server} gave no token"),
            }
        }
        None if source.is_object() => "its credential_source gave no usable token".into(),
        None => "no usable token came".into(),
    }
}

/// The JSON body of the reply behind an error. Some of the library's errors have it only inside their message.
fn reply_in(error: &(dyn Error + 'static)) -> Option<Value> {
    if let Some(body) = error.downcast_ref::<CallError>().and_then(CallError::http_payload) {
        return serde_json::from_slice(body).ok();
    }
    let message = error.to_string();
    serde_json::Deserializer::from_str(message.split_once("body=<")?.1).into_iter().next()?.ok()
}

fn googles_refusal(body: Value) -> Option<String> {
    match body["error"]["message"].as_str() {
        // The first sentence: what follows can hold an ID that differs on every attempt.
        Some(message) => Some(quote(message.split_inclusive(". ").next()?)),
        None => serde_json::from_value::<OAuthError>(body).ok().map(|error| error.explain()),
    }
}
