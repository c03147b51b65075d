//! The metadata server, as far as Google's libraries need it to find credentials.

use serde_json::json;

use super::{Call, Trace};
use crate::project_number;
use crate::reply::{Answer, Reply};
use crate::state::State;
use crate::state::access::{CLOUD_PLATFORM, Identity};

pub(super) fn serve(state: &mut State, call: &Call, trace: &mut Trace) -> Answer {
    let text = |text: &str| Ok(Reply::text(200, text));
    let missing = || Reply::text(404, "Not Found\n");
    // Libraries probe the root to learn whether they run on Google Cloud.
    if call.child().is_empty() {
        return text("computeMetadata/\n");
    }
    if call.header("metadata-flavor") != Some("Google") {
        return Err(Reply::text(403, "Missing required header \"Metadata-Flavor\": \"Google\"\n"));
    }
    let account = state.attached_account.as_ref().and_then(|email| state.accounts.live(email));
    let account = account.ok_or_else(missing)?;
    let email = account.email.clone();
    match call.child().trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
        ["project", "project-id"] => text(&account.project),
        ["project", "numeric-project-id"] => text(&project_number(&account.project)),
        ["universe", "universe-domain" | "universe_domain"] => text("googleapis.com"),
        ["instance", "service-accounts", name, ref rest @ ..] if name == "default" || name == email => {
            match rest {
                [] => {
                    Ok(Reply::ok(json!({"aliases": ["default"], "email": email, "scopes": [CLOUD_PLATFORM]})))
                }
                ["email"] => text(&email),
                ["token"] => {
                    let asked = call.query("scopes").join(" ").replace(',', " ");
                    let scopes = if asked.is_empty() { CLOUD_PLATFORM.to_owned() } else { asked };
                    trace.principal = Some(email.clone());
                    let (token, lifetime) = state.issue_token(Identity { principal: email, scopes }, None);
                    Ok(Reply::ok(
                        json!({"access_token": token, "expires_in": lifetime.as_secs(), "token_type": "Bearer"}),
                    ))
                }
                _ => Err(missing()),
            }
        }
        _ => Err(missing()),
    }
}
