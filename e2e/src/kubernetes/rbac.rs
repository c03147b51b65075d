//! The rules that Crossplane's RBAC manager grants a provider, and no more.

use serde_json::{Value, json};

/// The ClusterRole that every provider in the lab is bound to.
pub const PROVIDER_ROLE: &str = "crossplane:provider:provider-sakey:system";

pub(super) fn provider_role(crds: &[Value]) -> Value {
    let mut rules = vec![json!({
        "apiGroups": ["", "coordination.k8s.io"],
        "resources": ["secrets", "configmaps", "events", "leases"],
        "verbs": ["*"],
    })];
    for crd in crds {
        let group = &crd["spec"]["group"];
        let plural = crd["spec"]["names"]["plural"].as_str().expect("a CRD has a plural");
        rules.push(json!({
            "apiGroups": [group],
            "resources": [plural, format!("{plural}/status")],
            "verbs": ["get", "list", "watch", "create", "update", "patch"],
        }));
        rules.push(json!({"apiGroups": [group], "resources": ["*/finalizers"], "verbs": ["update"]}));
    }
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": PROVIDER_ROLE},
        "rules": rules,
    })
}
