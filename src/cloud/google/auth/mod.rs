//! The provider's own credentials, and the tokens that they buy.
//!
//! Google's library gets the first token. It is only ever given one explicit source, never its default chain.
//! Impersonation is our own call, since the library's always goes to Google's public address.

mod cached;
mod file;
mod library;
mod source;

use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::AccessTokenCredentials;
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use self::cached::Cached;
pub use self::file::CredentialsFile;
use self::source::Source;
pub use self::source::material;
use super::call::{Call, path};
use super::http::{self, Http};
use super::proof::{self, CLOUD_PLATFORM, EMAIL_SCOPE, Exchange};
use super::refusal::{self, Cause, Context, Failure};
use crate::api::{self, AccountName};
use crate::key::{SecretBytes, SecretString};
use crate::lifecycle::{CloudError, CloudErrorKind};

const GET_ACCESS_TOKEN: &str = "iam.serviceAccounts.getAccessToken";

/// The call behind a config's `impersonate`.
pub const IMPERSONATE: Call =
    Call { method: "serviceAccounts.generateAccessToken", permission: Some(GET_ACCESS_TOKEN), lane: None };

const UNNAMED: &str = "the config's identity";

pub struct Login {
    source: Source,
    impersonate: Option<String>,
    quota_project: Option<String>,
    endpoints: api::Endpoints,
    http: Arc<Http>,
    /// It renews its own token, but stays broken after some errors, so it is made again after any.
    library: Cached<AccessTokenCredentials>,
    /// A token that we fetched ourselves.
    issued: Cached<SecretString>,
}

impl Login {
    pub fn new(
        spec: &api::ConfigSpec,
        material: &SecretBytes,
        confined: bool,
        http: Arc<Http>,
    ) -> Result<Self, CloudError> {
        let source = Source::new(&spec.credentials, material, confined)?;
        let impersonate = spec.impersonate.as_deref().map(AccountName::parse).transpose();
        let impersonate = impersonate.map_err(|error| refused(format!("impersonate {error}")))?;
        // A file's quota project belongs to the file's own identity.
        let from_file = source.file().filter(|_| impersonate.is_none()).and_then(|f| f.quota_project.clone());
        Ok(Self {
            source,
            impersonate: impersonate.map(|name| name.account().to_owned()),
            quota_project: spec.quota_project.clone().or(from_file),
            endpoints: spec.endpoints.clone().unwrap_or_default(),
            http,
            library: Cached::default(),
            issued: Cached::default(),
        })
    }

    pub fn email(&self) -> Option<&str> {
        self.impersonate.as_deref().or_else(|| self.source.email())
    }

    /// Who makes the calls, in words.
    pub fn principal(&self) -> &str {
        self.email().unwrap_or(UNNAMED)
    }

    /// The project to ask Google to charge.
    pub fn quota_project(&self) -> Option<&str> {
        self.quota_project.as_deref()
    }

    /// The project that Google will charge, as far as it can be told without asking.
    pub fn paying_project(&self) -> Option<String> {
        let of_account = || self.email()?.split_once('@')?.1.strip_suffix(".iam.gserviceaccount.com");
        let of_source = || match &self.source {
            Source::File(file) => file.project.as_deref(),
            Source::Injected => Some("(the Pod's identity)"),
            Source::Token(_) => None,
        };
        self.quota_project().or_else(of_account).or_else(of_source).map(str::to_owned)
    }

    /// A token for Google's APIs. With a key file and no impersonation, it is a self-signed JWT.
    pub async fn bearer(&self) -> Result<SecretString, Failure> {
        match &self.impersonate {
            Some(account) => self.issued.get(self.impersonated_token(account)).await,
            None => self.source_token().await,
        }
    }

    /// A token that Google issued.
    pub async fn access_token(&self) -> Result<SecretString, Failure> {
        let key = self.source.file().and_then(|file| file.key.as_ref());
        let Some((id, key)) = key.filter(|_| self.impersonate.is_none()) else { return self.bearer().await };
        let exchange = async {
            let (email, scope) = (self.principal(), format!("{CLOUD_PLATFORM} {EMAIL_SCOPE}"));
            match proof::jwt_bearer(&self.http, self.endpoints.token(), email, id, key, &scope).await? {
                Exchange::Issued { token, lifetime } => Ok((token, Some(lifetime))),
                Exchange::Refused(why) => Err(refused(format!("cannot sign in as {email}: {why}")).into()),
            }
        };
        self.issued.get(exchange).await
    }

    /// Google turned the token down, so the next call gets a new one.
    pub fn forget_token(&self) {
        self.issued.forget();
        self.library.forget();
    }

    async fn source_token(&self) -> Result<SecretString, Failure> {
        if let Source::Token(token) = &self.source {
            return Ok(token.clone());
        }
        let file = self.source.file();
        let start = async {
            let credentials = library::start(file, &self.endpoints)?;
            library::token(&credentials, file).await?;
            Ok((credentials, None))
        };
        let credentials = self.library.get(start).await?;
        Ok(library::token(&credentials, file).await.inspect_err(|_| self.library.forget())?)
    }

    async fn impersonated_token(&self, account: &str) -> Result<(SecretString, Option<Duration>), Failure> {
        let outcome = match self.generate_access_token(account).await {
            Err(Failure { cause: Cause::BadToken, .. }) => {
                self.library.forget();
                self.generate_access_token(account).await
            }
            outcome => outcome,
        };
        outcome.map_err(|Failure { error, cause }| Failure {
            cause: match error.kind {
                CloudErrorKind::Denied => {
                    Cause::ConfigLacks { permission: GET_ACCESS_TOKEN, target: account.to_owned() }
                }
                _ if cause == Cause::Passing => cause,
                _ => Cause::Other,
            },
            // Whatever became of this call, the one that needed the token was never sent.
            error: refused(format!("cannot impersonate {account}: {error}")),
        })
    }

    async fn generate_access_token(
        &self,
        account: &str,
    ) -> Result<(SecretString, Option<Duration>), Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Issued {
            access_token: String,
            expire_time: Timestamp,
        }
        let name = path(["projects", "-", "serviceAccounts", account])?;
        let url = format!("{}/v1/{name}:generateAccessToken", self.endpoints.iam_credentials());
        let token = self.source_token().await?;
        let request = self.http.request(Method::POST, &url)?.bearer_auth(token.expose());
        let reply =
            http::send(&IMPERSONATE, request.json(&json!({"scope": [CLOUD_PLATFORM, EMAIL_SCOPE]}))).await?;
        if !reply.is_success() {
            let principal = self.source.email().unwrap_or(UNNAMED);
            let context = Context { call: &IMPERSONATE, target: account, principal, quota_project: None };
            return Err(refusal::explain(&reply, context));
        }
        let issued: Issued = reply.json().ok_or_else(|| refusal::unreadable(&IMPERSONATE))?;
        let lifetime = issued.expire_time.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        Ok((issued.access_token.into(), Some(lifetime)))
    }
}

fn refused(message: impl Into<String>) -> CloudError {
    CloudError::new(CloudErrorKind::Refused, message)
}
