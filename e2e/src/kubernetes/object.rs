//! Objects as JSON, so that scenarios see what users see and share no type with the provider.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use base64::prelude::*;
use serde::Deserialize;
use serde_json::Value;

/// Names an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ref {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl Ref {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Ref {
        Ref {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn secret(namespace: &str, name: &str) -> Ref {
        Ref::new("v1", "Secret", namespace, name)
    }

    pub fn of(manifest: &Value) -> Ref {
        let at = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        Ref::new(at("/apiVersion"), at("/kind"), at("/metadata/namespace"), at("/metadata/name"))
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// An object that the API server returned. Index it as JSON: `key["status"]["atProvider"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(pub Value);

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    pub fn reference(&self) -> Ref {
        Ref::of(self)
    }

    /// The string at a JSON pointer, which must be there.
    #[track_caller]
    pub fn str_at(&self, pointer: &str) -> &str {
        let found = self.pointer(pointer).and_then(Value::as_str);
        found.unwrap_or_else(|| panic!("{} has no string at {pointer}", self.reference()))
    }

    #[track_caller]
    pub fn version(&self) -> &str {
        self.str_at("/metadata/resourceVersion")
    }

    /// `status.atProvider.keyId` of a ServiceAccountKey.
    #[track_caller]
    pub fn key_id(&self) -> &str {
        self.str_at("/status/atProvider/keyId")
    }

    pub fn condition(&self, kind: &str) -> Option<Condition> {
        let found =
            self["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)?;
        Some(Condition::deserialize(found).expect("a well-formed condition"))
    }

    /// Whether the condition is `True`, whichever generation it speaks of.
    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    /// The condition, unless it speaks of an older generation. `kubectl wait` judges the same way.
    pub fn current_condition(&self, kind: &str) -> Option<Condition> {
        let generation = self["metadata"]["generation"].as_i64();
        self.condition(kind)
            .filter(|it| it.observed_generation.is_none() || it.observed_generation == generation)
    }

    /// A Secret's entries, decoded.
    pub fn entries(&self) -> BTreeMap<String, Vec<u8>> {
        let decode =
            |value: &Value| BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).expect("base64");
        self["data"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.clone(), decode(value)))
            .collect()
    }

    /// One entry of a Secret, which must be there.
    #[track_caller]
    pub fn bytes(&self, entry: &str) -> Vec<u8> {
        let mut entries = self.entries();
        let found = entries.remove(entry);
        found
            .unwrap_or_else(|| panic!("{} has no entry {entry}, only {:?}", self.reference(), entries.keys()))
    }

    #[track_caller]
    pub fn text(&self, entry: &str) -> String {
        String::from_utf8(self.bytes(entry)).expect("a UTF-8 entry")
    }

    #[track_caller]
    pub fn json(&self, entry: &str) -> Value {
        serde_json::from_slice(&self.bytes(entry)).expect("a JSON entry")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
    pub last_transition_time: String,
}

/// A core/v1 Event.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Event {
    /// `Normal` or `Warning`.
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: String,
    pub message: String,
    pub count: Option<u32>,
}

#[track_caller]
pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).expect("valid YAML")
}

#[track_caller]
pub fn yaml_documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(text).expect("valid YAML")
}

/// `base` with a JSON merge patch laid over it: maps merge, `null` removes, anything else replaces.
pub fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut fields = if let Value::Object(fields) = base { fields } else { Default::default() };
    for (name, change) in patch {
        let old = fields.remove(&name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name, merged(old, change));
        }
    }
    Value::Object(fields)
}
