//! A real Kubernetes control plane, and a client that speaks plain JSON to it.

mod client;
mod cluster;
mod object;
mod rbac;
mod traffic;

pub use client::{ApiError, Client, History};
pub use cluster::{Cluster, kubeconfig};
pub use object::{Condition, Event, Object, Ref, merged, yaml, yaml_documents};
pub use rbac::PROVIDER_ROLE;
pub use traffic::Traffic;
