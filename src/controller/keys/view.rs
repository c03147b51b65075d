//! What a pass decides from, read either from the caches or afresh.

use std::hash::BuildHasher;
use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use kube::Api;
use tokio::time::Instant;

use super::outlets::Outlet;
use super::{Halt, Pass};
use crate::controller::ids::KeyObject;
use crate::controller::runtime::kubernetes::{api, call, is_edited};
use crate::controller::runtime::recall::Freshness;
use crate::crossplane::policies::{self, Management};
use crate::crossplane::{PAUSED, annotation};
use crate::lifecycle::{Activity, Address, Desired, Problem, Rights};

pub struct View {
    pub desired: Desired,
    /// The destinations that the spec names, in its order, and then those that only the keyring notes.
    pub outlets: Vec<Outlet>,
}

impl Pass<'_> {
    pub(super) async fn read_caches(&mut self) -> Result<View, Halt> {
        let rights = self.rights()?;
        let mut outlets = self.outlets(rights).await;
        let unknown = outlets.iter_mut().filter_map(|outlet| (!self.recall(outlet)).then_some(outlet));
        join_all(unknown.map(Outlet::read).collect::<Vec<_>>()).await;
        self.view(rights, outlets).await.inspect(|view| self.remember_findings(view))
    }

    /// Returns whether the caches know what a destination holds. Only connection Secrets are watched.
    fn recall(&self, outlet: &mut Outlet) -> bool {
        if outlet.address.store.is_some() {
            return false;
        }
        let Some(secret) = self.context.caches.published(&outlet.address) else { return true };
        outlet.recalled = self.basis(outlet).and_then(|basis| secret.recall(basis));
        outlet.recalled.is_some()
    }

    /// Spares later passes a read of the connection Secret, for as long as nothing changes.
    pub(super) fn remember_findings(&self, view: &View) {
        for outlet in view.outlets.iter().filter(|outlet| outlet.recalled.is_none()) {
            if let (None, Ok(snapshot)) = (&outlet.address.store, &outlet.snapshot)
                && let Some(secret) = self.context.caches.published(&outlet.address)
                && secret.version.as_deref() == snapshot.version()
                && let Some(basis) = self.basis(outlet)
                && let Some(Ok(held)) = self.seen.destinations.get(&outlet.address)
            {
                secret.remember(basis, held);
            }
        }
    }

    /// All that [`Outlet::inspect`] goes by, besides the Secret: the keyring, the spec and the password.
    fn basis(&self, outlet: &Outlet) -> Option<u64> {
        let (meta, keyring) = (&self.object.meta, self.keyring.as_ref()?);
        let recipe = &outlet.wanted.as_ref()?.recipe;
        Some(self.context.hasher.hash_one((
            &keyring.uid,
            &keyring.version,
            &meta.uid,
            meta.generation,
            recipe,
        )))
    }

    /// Reads the destinations, then the keyring, then the resource. Each is written after the one that follows
    /// it, so in this order none can be ahead of what explains it.
    pub(super) async fn read_afresh(&mut self) -> Result<View, Halt> {
        if self.read_at.is_some() {
            self.forget_what_may_have_changed();
        }
        let started = Instant::now();
        self.read_at = Some(started);
        // A pass can wait long for quota, and `allow` may have been tightened meanwhile.
        self.connections.retain(|_, connection| {
            connection.as_ref().is_ok_and(|known| {
                self.context
                    .caches
                    .config(&known.id)
                    .is_some_and(|now| !is_edited(&known.object.meta, &now.meta))
            })
        });
        let mut outlets = match self.rights() {
            Ok(rights) => self.outlets(rights).await,
            Err(_) => Vec::new(),
        };
        join_all(outlets.iter_mut().map(Outlet::read)).await;

        let keyring = self.context.keyrings.read(&self.owner).await;
        let keyring = keyring.map_err(Halt::of(Activity::Observe, "read the keyring"))?.map(Arc::new);
        let object = call(self.api().get_opt(&self.owner.name)).await;
        let Some(object) = object.map_err(Halt::of(Activity::Observe, "read the resource"))? else {
            // Another replica finished the deletion just before we made this keyring.
            if let Some(empty) =
                keyring.filter(|file| file.keyring().is_some_and(|k| k.keyring_uid.is_empty()))
            {
                self.context.keyrings.delete(&empty).await.ok();
            }
            return Err(Halt::Over);
        };
        let (old, new) = (&self.object.meta, &object.meta);
        let same_spec = (&old.uid, old.generation) == (&new.uid, new.generation);
        (self.keyring, self.object) = (keyring, Arc::new(object));
        if !same_spec {
            self.seen.made.clear();
            self.seen.proofs.clear();
            self.seen.resolved = None;
            return Err(Halt::Stale);
        }
        let rights = self.rights()?;
        let was_read = |address: &Address| outlets.iter().any(|outlet| outlet.address == *address);
        let notes = self.stored().into_iter().flat_map(|stored| &stored.keyring.destinations);
        let has_wanted = self.object.spec.as_ref().is_ok_and(|spec| {
            spec.write_connection_secret_to_ref.is_none() && spec.publish_to.is_empty() || !outlets.is_empty()
        });
        if !has_wanted || !notes.map(|note| &note.address).all(was_read) {
            return Err(Halt::Stale);
        }
        self.view(rights, outlets).await
    }

    /// What was found out about the cloud stays, since each answer carries its time. So do the answers to our
    /// own sends, which nobody else knows.
    fn forget_what_may_have_changed(&mut self) {
        self.seen.published.retain(|_, outcome| outcome.is_err());
        self.seen.vacated.retain(|_, outcome| outcome.is_err());
        self.seen.predecessors.clear();
        self.seen.rivals = None;
    }

    async fn view(&mut self, rights: Rights, outlets: Vec<Outlet>) -> Result<View, Halt> {
        let view = View { desired: self.desired(rights, &outlets).await?, outlets };
        self.inspect(&view);
        Ok(view)
    }

    /// Works out again what each destination holds. That depends on the keyring as well as on the destination.
    pub(super) fn inspect(&mut self, view: &View) {
        let keyring = self.stored().map(|stored| &stored.keyring);
        let held = view.outlets.iter().map(|outlet| (outlet.address.clone(), outlet.inspect(keyring)));
        self.seen.destinations = held.collect();
    }

    /// What the policies permit, or why nothing may be done at all.
    fn rights(&self) -> Result<Rights, Halt> {
        if annotation(&self.object.meta, PAUSED) == Some("true") {
            return Err(Halt::Paused("the annotation crossplane.io/paused is \"true\": remove it to go on"));
        }
        let fail = |activity, why: &dyn ToString| Halt::Failed(Problem::new(activity, why.to_string()));
        let spec = self.object.spec.as_ref().map_err(|why| fail(Activity::ReadSpec, why))?;
        let rights = match policies::management(spec).map_err(|why| fail(Activity::ReadPolicies, &why))? {
            Management::Paused => {
                return Err(Halt::Paused("spec.managementPolicies is empty: list some to go on"));
            }
            Management::Active(rights) => rights,
        };
        // Orphaning is the way out of a stuck deletion. The keyring then stays, for a person to look at.
        let is_orphaning = self.object.meta.deletion_timestamp.is_some() && !rights.delete;
        match self.keyring.as_ref().map(|file| &file.stored) {
            Some(Err(why)) if !is_orphaning => Err(fail(Activity::Observe, why)),
            _ => Ok(rights),
        }
    }

    pub(super) fn api(&self) -> Api<KeyObject> {
        api(&self.context.client, self.kind, &self.owner.namespace)
    }

    /// No answer from before an edit or a failure will do: it may be the cause, or have been changed along with
    /// the resource. The resources of one large apply can still share an answer from after it.
    pub(super) fn since_the_edit(&self) -> Option<Timestamp> {
        if self.was_failing { Some(self.seen.started) } else { self.edited_at }
    }

    /// For what many resources share.
    pub(super) fn shared_freshness(&self) -> Freshness {
        Freshness { max_age: self.poll, not_before: self.since_the_edit() }
    }

    /// For a Secret that says which key is wanted. It is part of the spec, so a write needs it read afresh.
    pub(super) fn spec_freshness(&self) -> Freshness {
        let look_again = self.read_at.is_some() || self.since_the_edit().is_some();
        Freshness { max_age: self.poll, not_before: look_again.then(Timestamp::now) }
    }
}
