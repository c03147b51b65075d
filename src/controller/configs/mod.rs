//! The reconciler of provider configs: whether each works, who uses it, and keeping it while they do.

mod holds;

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ListParams;
use tracing::Instrument;

pub use self::holds::bury;
use super::connect::Connection;
use super::context::Context;
use super::ids::{
    Asker, ConfigId, ConfigObject, KeyObject, configs_used, is_established, named_config, owner_of,
};
use super::pacing::Again;
use super::permissions;
use super::runtime::kubernetes::{ApiError, api, call, patch_metadata, replace_status, with_finalizer};
use super::runtime::queue::Cause;
use super::runtime::recall::{Freshness, OldestAnswer};
use super::secrets::SecretReader;
use crate::api::Kind;
use crate::crossplane::conditions::{Conditions, TERMINATING};
use crate::crossplane::{IN_USE_FINALIZER, has_finalizer};

pub async fn reconcile(context: Arc<Context>, id: ConfigId, cause: Cause) -> Again {
    let Some(object) = context.caches.config(&id) else {
        context.config_pacing.forget(&id);
        context.permissions.forget(&id);
        return None;
    };
    let poll = context.settings.poll;
    let span = tracing::info_span!("pass", config = %id);
    let mut pass = Pass { context: &context, id: &id, object };
    let oldest = OldestAnswer::default();
    match pass.run(cause, &oldest).instrument(span).await {
        Ok(true) => {
            context.config_pacing.reset(&id);
            Some((oldest.expires_in(poll), Cause::Routine))
        }
        outcome => {
            if let Err(ApiError::Failed(why)) = outcome {
                tracing::warn!("cannot update {id}: {why}");
            }
            Some((context.config_pacing.back_off(&id, false).min(poll), Cause::Due))
        }
    }
}

struct Pass<'a> {
    context: &'a Arc<Context>,
    id: &'a ConfigId,
    object: Arc<ConfigObject>,
}

impl Pass<'_> {
    /// Returns whether the config works.
    async fn run(&mut self, cause: Cause, oldest: &OldestAnswer) -> Result<bool, ApiError> {
        let (context, id) = (self.context, self.id);
        let mut users = context.caches.users(id);
        let deleted = self.object.meta.deletion_timestamp.is_some();
        users.retain(|(_, key)| !deleted || key.is_established);
        if users.is_empty() && (deleted || self.holds_secrets()) {
            self.confirm_unused().await?;
        }
        if !deleted {
            self.set_finalizer(true).await?;
        }
        let asker = Asker::Config(id.clone());
        let secrets =
            SecretReader { context, asker: &asker, freshness: self.freshness(cause), oldest: Some(oldest) };
        self.hold_secrets(!users.is_empty(), secrets).await?;
        if deleted && users.is_empty() {
            return self.set_finalizer(false).await.map(|()| true);
        }

        let session =
            Connection::of(secrets, id, self.object.clone()).await.and_then(|connection| connection.session);

        let mut status = self.object.status.clone();
        status.users = Some(users.len() as i64);
        let report = permissions::report(context, id, &self.object, &users, session.as_ref().ok());
        let mut warnings = Vec::new();
        let problem = session.as_ref().err().map(String::as_str);
        warnings.extend(permissions::show(&report, problem, &mut status, self.object.meta.generation));
        let mut conditions =
            Conditions { list: &mut status.conditions, generation: self.object.meta.generation };
        if let Some((first, _)) = users.first().filter(|_| deleted) {
            let message =
                format!("it stays until its users are deleted or use another config: {first} is one of them");
            conditions.set(TERMINATING, true, "InUse", &message);
            warnings.push(("UsageAccounting", message));
        }
        if status != self.object.status {
            let written = replace_status(
                &api(&context.client, id.kind, &id.namespace),
                id.kind,
                &self.object.meta,
                &status,
            )
            .await?;
            self.remember(written);
        }
        for (reason, message) in context.config_pacing.news(id, warnings) {
            context.events.warning(id.kind, &self.object.meta, reason, &message);
        }
        Ok(session.is_ok())
    }

    /// The poll itself reads the credentials, and wakes the users if they have changed. It is due when the last
    /// read expires, so it shares that read with them however late it runs.
    fn freshness(&self, cause: Cause) -> Freshness {
        let look_again = cause == Cause::Edit || self.context.config_pacing.is_failing(self.id);
        Freshness { max_age: self.context.settings.poll, not_before: look_again.then(Timestamp::now) }
    }

    /// The cache may not have a resource yet that another replica has given a key, and letting go is for good.
    async fn confirm_unused(&self) -> Result<(), ApiError> {
        let kind = if self.id.kind == Kind::LegacyConfig { Kind::LegacyKey } else { Kind::Key };
        let keys = api::<KeyObject>(&self.context.client, kind, &self.id.namespace);
        let mut page =
            ListParams::default().labels(self.context.settings.selector().unwrap_or_default()).limit(200);
        loop {
            let listed = match call(keys.list(&page)).await {
                // The kind isn't served, so there are none.
                Err(ApiError::Conflict) => return Ok(()),
                listed => listed?,
            };
            let uses_it = |key: &KeyObject| {
                let owner = owner_of(kind, &key.meta);
                is_established(key)
                    && configs_used(&owner, named_config(&owner, key).as_ref(), None).contains(self.id)
            };
            if listed.iter().any(uses_it) {
                return Err(ApiError::Conflict);
            }
            match listed.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => page = page.continue_token(&token),
                None => return Ok(()),
            }
        }
    }

    async fn set_finalizer(&mut self, wanted: bool) -> Result<(), ApiError> {
        if has_finalizer(&self.object.meta, IN_USE_FINALIZER) == wanted {
            return Ok(());
        }
        self.patch(with_finalizer(&self.object.meta, IN_USE_FINALIZER, wanted)).await
    }

    async fn patch(&mut self, metadata: serde_json::Value) -> Result<(), ApiError> {
        let api = api(&self.context.client, self.id.kind, &self.id.namespace);
        let written = patch_metadata(&api, &self.object.meta, metadata).await?;
        self.remember(written);
        Ok(())
    }

    fn remember(&mut self, written: ConfigObject) {
        self.object = Arc::new(written);
        let version = self.object.meta.resource_version.as_deref();
        self.context.caches.configs(self.id.kind).refresh(self.id, version, self.object.clone());
    }
}
