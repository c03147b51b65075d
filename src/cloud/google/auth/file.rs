//! Reads a Google credentials file, and says what is wrong with one that isn't, without quoting it.

use base64::prelude::*;
use serde_json::Value;
use zeroize::Zeroizing;

use crate::api::AccountName;
use crate::key::{PrivateKey, SecretString, text};

const MEND: &str = "give the JSON file that Google issued, unchanged";
const GOOGLE_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

/// The file's `type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    ServiceAccount,
    User,
    ExternalAccount,
    ExternalUser,
    Impersonated,
}

/// Each `type`, and the text fields that it must have.
const KINDS: [(&str, FileKind, &[&str]); 5] = [
    ("service_account", FileKind::ServiceAccount, &["client_email", "private_key", "private_key_id"]),
    ("authorized_user", FileKind::User, &["client_id", "client_secret", "refresh_token"]),
    ("external_account", FileKind::ExternalAccount, &["audience", "subject_token_type", "token_url"]),
    ("external_account_authorized_user", FileKind::ExternalUser, &["refresh_token", "token_url"]),
    ("impersonated_service_account", FileKind::Impersonated, &["service_account_impersonation_url"]),
];

pub struct CredentialsFile {
    pub kind: FileKind,
    /// The file, tidied for Google's library.
    pub json: SecretString,
    /// The account that it signs in as, if it says.
    pub email: Option<String>,
    /// The project that it belongs to, if it says.
    pub project: Option<String>,
    pub quota_project: Option<String>,
    /// A service account's key, with its ID.
    pub key: Option<(String, PrivateKey)>,
}

impl CredentialsFile {
    /// The error is the rest of a sentence about where the bytes came from.
    pub fn parse(bytes: &[u8], confined: bool) -> Result<Self, String> {
        let mut json = read_json(bytes)?;
        let kind = check_fields(&json)?;
        if confined && points_elsewhere(kind, &json) {
            return Err("points at a file, URL or command, which a namespaced config may not do: use a \
                        service account's key or a ClusterProviderConfig, or have the operator pass \
                        --trust-namespaced-configs"
                .into());
        }
        let key = (kind == FileKind::ServiceAccount).then(|| tidy_key(&mut json)).transpose()?;
        let field = |name: &str| json[name].as_str().filter(|text| !text.is_empty());
        let impersonated = || {
            field("service_account_impersonation_url")?
                .rsplit('/')
                .next()?
                .strip_suffix(":generateAccessToken")
        };
        let account =
            field("client_email").or_else(impersonated).and_then(|text| AccountName::parse(text).ok());
        let of_pool = || field("audience")?.split_once("/projects/")?.1.split('/').next();
        let project = |text: Option<&str>| text.filter(|text| is_project(text)).map(str::to_owned);
        Ok(Self {
            kind,
            email: account.map(|name| name.account().to_owned()),
            project: project(field("project_id").or_else(of_pool)),
            quota_project: project(field("quota_project_id")),
            key,
            json: json.to_string().into(),
        })
    }
}

fn read_json(bytes: &[u8]) -> Result<Value, String> {
    let text = text::decode(bytes).map_err(|_| format!("is not text (a .p12 key, perhaps): {MEND}"))?;
    let text = text.expose().trim();
    match serde_json::from_str::<Value>(text) {
        Ok(json) if json.is_object() => Ok(json),
        Ok(Value::String(inner)) if inner.trim_start().starts_with('{') => {
            Err(format!("is JSON quoted inside a JSON string: {MEND}"))
        }
        _ if text.is_empty() => Err(format!("is empty: {MEND}")),
        Err(error) if text.starts_with('{') && error.is_eof() => Err(format!("is truncated: {MEND}")),
        Err(error) if text.starts_with('{') => {
            Err(format!("is not valid JSON at line {}, column {}: {MEND}", error.line(), error.column()))
        }
        _ if is_base64_of_json(text) => Err("is base64-encoded twice: store the JSON itself, as \
                                             `kubectl create secret generic --from-file` does"
            .into()),
        _ if text.starts_with("-----BEGIN") => Err(format!("is PEM, not a credentials file: {MEND}")),
        _ if text.starts_with("ya29.") => {
            Err("is an access token: set credentials.source to AccessToken".into())
        }
        _ if text.contains("\n{") => Err(format!("has a comment or other text before its JSON: {MEND}")),
        _ if text.starts_with('/') && !text.contains('{') => {
            Err("is a path, not the file's contents: for a path, set credentials.source to Filesystem".into())
        }
        _ => Err(format!("is not a JSON credentials file: {MEND}")),
    }
}

fn is_base64_of_json(text: &str) -> bool {
    let digits = Zeroizing::new(text.split_whitespace().collect::<String>());
    let Ok(bytes) = BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('=')).map(Zeroizing::new) else {
        return false;
    };
    text::decode(&bytes).is_ok_and(|inner| inner.expose().trim_start().starts_with('{'))
}

fn check_fields(json: &Value) -> Result<FileKind, String> {
    let Some((name, kind, required)) = KINDS.iter().find(|(name, ..)| json["type"] == *name) else {
        if json.get("installed").or(json.get("web")).is_some() {
            return Err(
                "is an OAuth client's secret, which cannot sign in: give a service account's key".into()
            );
        }
        let names = KINDS.map(|(name, ..)| name).join(", ");
        return Err(format!("is JSON of another kind: its \"type\" must be one of {names}"));
    };
    let nested = match kind {
        FileKind::ExternalAccount => Some("credential_source"),
        FileKind::Impersonated => Some("source_credentials"),
        _ => None,
    };
    let lacking = required.iter().copied().find(|field| json[field].as_str().is_none_or(str::is_empty));
    match lacking.or(nested.filter(|field| !json[field].is_object())) {
        Some(field) => Err(format!("has the type {name} but no \"{field}\": {MEND}")),
        None => Ok(*kind),
    }
}

fn points_elsewhere(kind: FileKind, json: &Value) -> bool {
    match kind {
        // Its URLs are never used: it signs its own tokens.
        FileKind::ServiceAccount => false,
        FileKind::User => json.get("token_uri").is_some_and(|url| url != GOOGLE_TOKEN_URL),
        FileKind::ExternalAccount | FileKind::ExternalUser | FileKind::Impersonated => true,
    }
}

/// Checks a service account's key, and puts it in the one form that Google's library reads.
fn tidy_key(json: &mut Value) -> Result<(String, PrivateKey), String> {
    let key = PrivateKey::parse(json["private_key"].as_str().unwrap_or_default().as_bytes())
        .map_err(|error| format!("has a private_key that cannot be used: {error}"))?;
    if !key.algorithm().is_ok_and(|algorithm| algorithm.rsa_bits().is_some()) {
        return Err(format!("has a private_key that is not RSA: {MEND}"));
    }
    if AccountName::parse(json["client_email"].as_str().unwrap_or_default()).is_err() {
        return Err(format!("has a client_email that is not a service account's: {MEND}"));
    }
    json["private_key"] = key.expose_pem().into();
    if !json["project_id"].is_string() {
        // The library demands the field, and never uses it.
        json["project_id"] = "".into();
    }
    Ok((json["private_key_id"].as_str().unwrap_or_default().to_owned(), key))
}

/// Whether it is fit for a header and a message.
fn is_project(text: &str) -> bool {
    text.len() <= 128 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".:-".contains(&byte))
}
