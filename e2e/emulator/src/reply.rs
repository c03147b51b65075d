//! Replies, and Google's two error envelopes.

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
}

/// A handler's result. Both sides are replies, so that `?` can end a call with a refusal.
pub(crate) type Answer<T = Reply> = Result<T, Reply>;

impl Reply {
    pub fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: "application/json; charset=UTF-8", body: body.to_string() }
    }

    pub fn ok(body: Value) -> Self {
        Self::json(200, &body)
    }

    pub fn text(status: u16, body: impl Into<String>) -> Self {
        Self { status, content_type: "text/plain", body: body.into() }
    }

    pub fn error(code: u16, status: &str, message: &str) -> Self {
        Self::json(code, &json!({"error": {"code": code, "message": message, "status": status}}))
    }

    /// An error with one `google.rpc` detail of the given kind.
    pub fn detailed(code: u16, status: &str, message: &str, kind: &str, mut detail: Value) -> Self {
        detail["@type"] = format!("type.googleapis.com/google.rpc.{kind}").into();
        let error = json!({"code": code, "message": message, "status": status, "details": [detail]});
        Self::json(code, &json!({"error": error}))
    }

    /// An error with a `google.rpc.ErrorInfo`.
    pub fn with_reason(code: u16, status: &str, message: &str, reason: &str, metadata: Value) -> Self {
        let info = json!({"reason": reason, "domain": "googleapis.com", "metadata": metadata});
        Self::detailed(code, status, message, "ErrorInfo", info)
    }

    pub fn invalid(message: &str) -> Self {
        Self::error(400, "INVALID_ARGUMENT", message)
    }

    pub fn not_found(message: &str) -> Self {
        Self::error(404, "NOT_FOUND", message)
    }

    pub fn precondition_failed() -> Self {
        Self::error(400, "FAILED_PRECONDITION", "Precondition check failed.")
    }

    pub fn denied(permission: &str, resource: &str) -> Self {
        let message = format!(
            "Permission '{permission}' denied on resource '//iam.googleapis.com/{resource}' (or it may not exist)."
        );
        let metadata = json!({"permission": permission});
        Self::with_reason(403, "PERMISSION_DENIED", &message, "IAM_PERMISSION_DENIED", metadata)
    }

    /// A refusal by the token endpoint or STS.
    pub fn oauth(error: &str, description: &str) -> Self {
        Self::json(400, &json!({"error": error, "error_description": description}))
    }

    /// The usual body for a status that a fault injects.
    pub fn injected(code: u16, oauth: bool) -> Self {
        let (status, message) = match code {
            400 => ("INVALID_ARGUMENT", "Request contains an invalid argument."),
            401 => ("UNAUTHENTICATED", "Request had invalid authentication credentials."),
            403 => ("PERMISSION_DENIED", "The caller does not have permission"),
            404 => ("NOT_FOUND", "Requested entity was not found."),
            409 => ("ABORTED", "The operation was aborted."),
            429 => ("RESOURCE_EXHAUSTED", "Resource has been exhausted (e.g. check quota)."),
            500 => ("INTERNAL", "Internal error encountered."),
            502 | 503 => ("UNAVAILABLE", "The service is currently unavailable."),
            504 => ("DEADLINE_EXCEEDED", "The request deadline was exceeded."),
            _ => ("UNKNOWN", "Unknown error."),
        };
        if !oauth {
            return Self::error(code, status, message);
        }
        let error = match code {
            400 => "invalid_grant",
            429 => "rate_limit_exceeded",
            500.. => "internal_failure",
            _ => "invalid_request",
        };
        Self { status: code, ..Self::oauth(error, message) }
    }
}
