//! The record of what clients sent, and what they were told.

use std::collections::HashMap;

use bytes::Bytes;
use jiff::Timestamp;

use crate::Method;

/// One request, entered when it arrives and completed as it is answered.
#[derive(Clone, Debug)]
pub struct Request {
    pub time: Timestamp,
    pub method: Method,
    /// The account's email however the URL named it, or the provider, pool or project.
    pub target: Option<String>,
    /// The key that the URL names, an upload made, or a login succeeded with.
    pub key_id: Option<String>,
    /// Who called, if the credentials were good.
    pub principal: Option<String>,
    /// The project whose quota paid for the call.
    pub quota_project: Option<String>,
    /// The status that was sent. `None` while the request is held, and after a reset.
    pub status: Option<u16>,
    /// The status of carrying the request out, which a fault may have kept from the client.
    /// `None` if it has not been carried out.
    pub outcome: Option<u16>,
    /// Whether an injected fault met this request.
    pub faulted: bool,
    /// The HTTP verb.
    pub verb: String,
    /// The path and query, as sent.
    pub uri: String,
    pub headers: http::HeaderMap,
    pub body: Bytes,
    /// The body that was sent back.
    pub response: String,
}

impl Request {
    /// The URI, headers and body as one text, to search for what must never be sent.
    pub fn raw(&self) -> String {
        let mut text = format!("{} {}\n", self.verb, self.uri);
        for (name, value) in &self.headers {
            text += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
        }
        text + "\n" + &String::from_utf8_lossy(&self.body)
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub requests: Vec<Request>,
    pub counts: HashMap<Method, usize>,
    /// Tells apart a request that was still running when the log was cleared.
    generation: u64,
}

/// Where a request is in the log.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    generation: u64,
    index: Option<usize>,
}

impl Log {
    pub fn enter(&mut self, request: Request, keep: bool) -> Entry {
        *self.counts.entry(request.method).or_default() += 1;
        let index = keep.then(|| {
            self.requests.push(request);
            self.requests.len() - 1
        });
        Entry { generation: self.generation, index }
    }

    pub fn amend(&mut self, entry: Entry, change: impl FnOnce(&mut Request)) {
        if let Some(index) = entry.index.filter(|_| entry.generation == self.generation) {
            change(&mut self.requests[index]);
        }
    }

    pub fn clear(&mut self) {
        *self = Self { generation: self.generation + 1, ..Self::default() };
    }
}
