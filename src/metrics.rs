//! The counters that the cloud client and the stores add to. The controller serves them.
//!
//! Every label takes its value from a short fixed set, never from a user's text.

use std::sync::LazyLock;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

pub static CLOUD_CALLS: LazyLock<Family<CloudCall, Counter>> = LazyLock::new(Family::default);
pub static PUBLISH_RETRIES: LazyLock<Family<PublishRetry, Counter>> = LazyLock::new(Family::default);

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct CloudCall {
    /// Like `keys.upload`.
    pub method: &'static str,
    /// The HTTP status, or `error` where there was no reply.
    pub code: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct PublishRetry {
    /// `kubernetes` or `vault`.
    pub store: &'static str,
}
