//! An emulated Entra tenant beside a world, with a config that signs in to it.

use std::ops::Deref;
use std::path::Path;

use entra_emulator::{Application, Emulator, READ_WRITE_OWNED_BY};
use serde_json::{Value, json};

use crate::examples::Example;
use crate::host::programs::{in_repository, installed};
use crate::host::{command, scratch_dir};
use crate::kubernetes::{Object, Ref, merged};
use crate::{NAMESPACED, World};

/// The IDs in `examples/entra/`.
pub const EXAMPLE_TENANT: &str = "11111111-1111-1111-1111-111111111111";
pub const EXAMPLE_APPLICATION: &str = "22222222-2222-2222-2222-222222222222";

#[derive(Clone)]
pub struct Tenant {
    pub entra: Emulator,
    /// What the config signs in as. It may write the applications that it owns.
    pub provider: Application,
    /// A ClusterProviderConfig that allows every application.
    pub config: Ref,
    /// Its credentials are in the entry `credentials`.
    pub credentials: Ref,
}

impl Deref for Tenant {
    type Target = Emulator;

    fn deref(&self) -> &Emulator {
        &self.entra
    }
}

impl Tenant {
    pub async fn start(world: &World) -> Tenant {
        let tenant = Tenant::with(world, Emulator::start().await, &format!("{}-entra", world.name)).await;
        let Ref { namespace, name, .. } = &tenant.credentials;
        let spec = json!({
            "entra": tenant.settings(),
            "credentials": {"source": "Secret", "secretRef": {"namespace": namespace, "name": name, "key": "credentials"}},
            "allow": [{"namespaces": ["*"], "entraApplications": ["*"]}],
        });
        let metadata = json!({"name": tenant.config.name});
        world.apply(json!({"apiVersion": NAMESPACED, "kind": "ClusterProviderConfig", "metadata": metadata, "spec": spec})).await;
        tenant
    }

    /// The tenant, the application and the config of `examples/entra/`, in a world that has a whole cluster.
    pub async fn of_examples(world: &World) -> Tenant {
        let tenant = Tenant::with(world, Emulator::start_as(EXAMPLE_TENANT).await, "entra").await;
        tenant.add_application_as("mailer", EXAMPLE_APPLICATION);
        tenant.add_owner(EXAMPLE_APPLICATION, &tenant.provider.client_id);
        let config = Example::read("entra/provider-config.yaml").documents.remove(0);
        world
            .apply(merged(config, json!({"spec": {"entra": {"endpoints": tenant.settings()["endpoints"]}}})))
            .await;
        tenant
    }

    async fn with(world: &World, entra: Emulator, config: &str) -> Tenant {
        let provider = entra.add_application("provider-sakey");
        entra.grant(&provider.client_id, READ_WRITE_OWNED_BY);
        let file =
            json!({"clientId": provider.client_id, "clientSecret": entra.add_secret(&provider.client_id)});
        let credentials =
            world.put_secret(&world.system_namespace, "entra", "credentials", file.to_string()).await;
        Tenant {
            entra,
            provider,
            config: Ref::new(NAMESPACED, "ClusterProviderConfig", "", config),
            credentials,
        }
    }

    /// A config's `spec.entra`.
    pub fn settings(&self) -> Value {
        json!({"tenantId": self.tenant_id(), "endpoints": {"authority": self.url(), "graph": self.url()}})
    }

    /// Makes an application that the provider owns, and returns its client ID.
    pub fn add_owned(&self, name: &str) -> String {
        let id = self.add_application(name).client_id;
        self.add_owner(&id, &self.provider.client_id);
        id
    }

    /// A spec to merge over [`World::key_manifest`], with short timings.
    pub fn spec(&self, client_id: &str) -> Value {
        let rotation = json!({"settle": "1s", "overlap": "1s"});
        json!({
            "forProvider": {"serviceAccount": null, "entraApplication": {"clientId": client_id}, "rotation": rotation},
            "providerConfigRef": {"name": self.config.name},
        })
    }

    pub fn key_ids(&self, client_id: &str) -> Vec<String> {
        self.certificates(client_id).into_iter().map(|certificate| certificate.key_id).collect()
    }

    /// Signs in with a Secret's default entries. The error is Entra's number.
    pub fn log_in_with(&self, secret: &Object) -> Result<(), u32> {
        self.log_in(&secret.text("clientId"), &secret.text("privateKey"))
    }

    /// Unmodified azure-identity, over TLS, with the files in `folder`. `entra_login.py` has the flags.
    pub fn azure_identity(&self, folder: &Path, flags: &[&str]) -> std::process::Command {
        let authority = scratch_dir("entra").join("ca.pem");
        std::fs::write(&authority, self.ca_pem()).expect("a scratch file");
        let mut python = command(installed("base", "python"));
        python.arg("-I").arg(in_repository("e2e/python/entra_login.py")).arg(folder).args(flags);
        python.env("AZURE_AUTHORITY_HOST", self.tls_url()).env("REQUESTS_CA_BUNDLE", authority);
        python
    }
}
