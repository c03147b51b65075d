//! The kinds that the provider serves.

use kube::core::ApiResource;

/// The API group of the kinds for Crossplane v2.
pub const NAMESPACED_GROUP: &str = "sakey.m.crossplane.io";
/// The API group of the cluster-scoped kinds, for Crossplane v1 and cluster-scoped compositions.
pub const CLUSTER_GROUP: &str = "sakey.crossplane.io";
/// The version of every kind.
pub const VERSION: &str = "v1alpha1";

/// A kind in one of the two API groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// `ServiceAccountKey.sakey.m.crossplane.io`
    Key,
    /// `ProviderConfig.sakey.m.crossplane.io`
    Config,
    /// `ClusterProviderConfig.sakey.m.crossplane.io`
    ClusterConfig,
    /// `ProviderConfigUsage.sakey.m.crossplane.io`
    Usage,
    /// `ServiceAccountKey.sakey.crossplane.io`
    LegacyKey,
    /// `ProviderConfig.sakey.crossplane.io`
    LegacyConfig,
    /// `ProviderConfigUsage.sakey.crossplane.io`
    LegacyUsage,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Key,
        Self::Config,
        Self::ClusterConfig,
        Self::Usage,
        Self::LegacyKey,
        Self::LegacyConfig,
        Self::LegacyUsage,
    ];

    /// The kind that a manifest's `apiVersion` and `kind` name, if it is one of ours.
    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|ours| ours.name() == kind && ours.api_version() == api_version)
    }

    /// The API group.
    pub fn group(self) -> &'static str {
        match self {
            Self::Key | Self::Config | Self::ClusterConfig | Self::Usage => NAMESPACED_GROUP,
            Self::LegacyKey | Self::LegacyConfig | Self::LegacyUsage => CLUSTER_GROUP,
        }
    }

    /// What a manifest has as its `apiVersion`.
    pub fn api_version(self) -> String {
        format!("{}/{VERSION}", self.group())
    }

    /// What a manifest has as its `kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Key | Self::LegacyKey => "ServiceAccountKey",
            Self::Config | Self::LegacyConfig => "ProviderConfig",
            Self::ClusterConfig => "ClusterProviderConfig",
            Self::Usage | Self::LegacyUsage => "ProviderConfigUsage",
        }
    }

    /// The name in URLs and RBAC rules.
    pub fn plural(self) -> String {
        format!("{}s", self.name().to_ascii_lowercase())
    }

    /// Whether objects of this kind live in a namespace.
    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::Key | Self::Config | Self::Usage)
    }

    /// What `kube::Api::all_with` and `kube::Api::namespaced_with` need to reach this kind.
    pub fn resource(self) -> ApiResource {
        ApiResource {
            group: self.group().into(),
            version: VERSION.into(),
            api_version: self.api_version(),
            kind: self.name().into(),
            plural: self.plural(),
        }
    }
}
