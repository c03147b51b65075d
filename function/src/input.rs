//! The function's input, as a composition spells it. `package/function/input.yaml` is its CRD.

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Input {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    pub resources: Vec<Resource>,
    /// Composed resources that earlier steps sometimes leave out. Any other unknown name is a typo.
    #[serde(default)]
    pub may_be_absent: Vec<String>,
}

#[derive(Deserialize)]
enum ApiVersion {
    #[serde(rename = "connectionsecret.fn.crossplane.io/v1alpha1")]
    V1Alpha1,
}

#[derive(Deserialize)]
enum Kind {
    Resources,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    pub name: String,
    pub patches: Vec<Patch>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Patch {
    #[serde(default)]
    pub r#type: PatchType,
    // The next four repeat `Variable`, because serde can't both flatten and refuse unknown fields.
    pub from_resource: Option<String>,
    pub from_connection_secret_key: Option<String>,
    pub from_secret_ref: Option<SecretRef>,
    pub from_secret_key: Option<String>,
    pub combine: Option<Combine>,
    pub to_field_path: String,
    #[serde(default)]
    pub transforms: Vec<Transform>,
    #[serde(default)]
    pub policy: Policy,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub enum PatchType {
    #[default]
    FromConnectionSecretKey,
    FromSecretKey,
    CombineFromSecretKeys,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SecretRef {
    pub name: Option<String>,
    pub name_from_field_path: Option<String>,
    pub namespace: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Combine {
    pub variables: Vec<Variable>,
    #[serde(rename = "strategy")]
    _strategy: Option<OnlyString>,
    pub string: CombineString,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CombineString {
    pub fmt: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Variable {
    pub from_resource: Option<String>,
    pub from_connection_secret_key: Option<String>,
    pub from_secret_ref: Option<SecretRef>,
    pub from_secret_key: Option<String>,
    #[serde(default)]
    pub transforms: Vec<Transform>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub from_field_path: SourcePolicy,
    pub allow_non_secret_target: bool,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
pub enum SourcePolicy {
    #[default]
    Optional,
    Required,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transform {
    #[serde(rename = "type")]
    _type: OnlyString,
    pub string: StringTransform,
}

#[derive(Deserialize)]
enum OnlyString {
    #[serde(rename = "string")]
    String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StringTransform {
    #[serde(default)]
    pub r#type: StringTransformType,
    pub fmt: Option<String>,
    pub convert: Option<Conversion>,
    pub trim: Option<String>,
    pub regexp: Option<Regexp>,
    pub replace: Option<Replace>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub enum StringTransformType {
    #[default]
    Format,
    Convert,
    TrimPrefix,
    TrimSuffix,
    Regexp,
    Replace,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum Conversion {
    ToUpper,
    ToLower,
    ToBase64,
    FromBase64,
    ToJson,
    ToSha1,
    ToSha256,
    ToSha512,
    ToAdler32,
    ToUrlEncoded,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Regexp {
    pub r#match: String,
    #[serde(default)]
    pub group: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    pub search: String,
    pub replace: String,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::{Value, json};

    use super::*;

    /// The names that serde offers in place of the one unknown name in `input`.
    fn offered(input: Value) -> BTreeSet<String> {
        let error = Input::deserialize(input).err().expect("the name is unknown").to_string();
        let (_, expected) = error.split_once("expected").unwrap_or_else(|| panic!("{error}"));
        expected.split('`').skip(1).step_by(2).map(str::to_owned).collect()
    }

    /// `nest` puts a value at the place in a whole input that `schema` describes.
    fn compare(schema: &Value, nest: &dyn Fn(Value) -> Value) {
        if let Some(fields) = schema["properties"].as_object() {
            let probe = nest(json!({"?": 0}));
            assert_eq!(offered(probe.clone()), fields.keys().cloned().collect(), "{probe}");
            for (name, field) in fields {
                compare(field, &|value| nest(json!({name: value})));
            }
        } else if let Some(items) = schema.get("items") {
            compare(items, &|value| nest(json!([value])));
        } else if let Some(names) = schema.get("enum") {
            let probe = nest(json!("?"));
            assert_eq!(offered(probe.clone()), BTreeSet::deserialize(names).unwrap(), "{probe}");
        }
    }

    #[test]
    fn the_packaged_crd_lists_exactly_the_fields_and_choices_that_are_accepted() {
        let crd: Value = serde_saphyr::from_str(include_str!("../../package/function/input.yaml")).unwrap();
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        assert!(schema["properties"]["resources"].is_object());
        compare(schema, &|value| value);
    }
}
