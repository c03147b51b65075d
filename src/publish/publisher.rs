//! Projects a keyring onto one destination.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::entries::{self, Found, Recipe};
use super::{Change, Contents, Error, Removal, Snapshot, Store, marks};
use crate::api::{SecretTemplate, SecretType};
use crate::key::SecretBytes;
use crate::lifecycle::{Address, Claim, Entries, Entry, FoundKey, Held, HeldKey, Keyring, Owner};

/// One resource's view of one destination.
///
/// The lifecycle decides from [`Publisher::inspect`] whether to write. Each write is conditional on the snapshot
/// that it decided from.
#[derive(Clone)]
pub struct Publisher {
    pub store: Arc<dyn Store>,
    pub address: Address,
    pub owner: Owner,
    /// `None` if no key can be rendered now: the password can't be read, or the spec dropped the destination.
    pub recipe: Option<Recipe>,
    pub template: SecretTemplate,
    /// Only for a connection Secret whose policy doesn't orphan.
    pub owner_reference: Option<OwnerReference>,
}

impl Publisher {
    pub async fn read(&self) -> Result<Snapshot, Error> {
        self.store.read(&self.address).await
    }

    /// Says what `seen` holds. A key is searched for only if that was edited or is unknown to `keyring`, and
    /// never in what something else owns.
    pub fn inspect(&self, seen: &Snapshot, keyring: Option<&Keyring>) -> Held {
        let Some(secret) = seen.contents() else { return Held::default() };
        let claim = marks::claim(secret, &self.address.scope, keyring.map_or(0, |keyring| keyring.revision));
        let is_exact = |keyring: &Keyring| {
            let key = keyring.active()?;
            let change = self.change(secret, key, self.current_entries(secret, keyring, key)?);
            Some(seen.is(&change.applied_to(seen)))
        };
        let is_ours = matches!(&claim, Claim::Marked(mark) if mark.owner == self.owner);
        Held {
            key: self.held_key(secret, &claim, keyring),
            exact: is_ours && self.check_type(secret).is_ok() && keyring.and_then(is_exact).unwrap_or(false),
            collectable: self.is_collectable(secret),
            claim,
        }
    }

    /// Writes the keyring's Active key.
    pub async fn publish(&self, seen: &Snapshot, keyring: &Keyring) -> Result<Snapshot, Error> {
        let key = keyring.active().ok_or_else(|| Error::Failed("there is no key to publish yet".into()))?;
        let nothing = Contents::default();
        let secret = seen.contents().unwrap_or(&nothing);
        self.check_type(secret)?;
        let entries = match (self.current_entries(secret, keyring, key), &self.recipe) {
            (Some(entries), _) => entries,
            (None, Some(recipe)) => {
                entries::render(recipe, key).map_err(|error| Error::Failed(error.to_string()))?
            }
            (None, None) => {
                return Err(Error::Failed(
                    "its entries cannot be made until passwordSecretRef is read".into(),
                ));
            }
        };
        let change = Change {
            predecessor: self.marked_owner(secret),
            dropped_entries: self.entries_of_the_key(secret),
            ..self.change(secret, key, entries)
        };
        Ok(self.store.write(&self.address, seen, &change).await?.snapshot)
    }

    /// Removes our entries and marks, and the secret itself once no entry is left.
    pub async fn unpublish(&self, seen: &Snapshot, keyring: &Keyring) -> Result<Snapshot, Error> {
        let Some(secret) = seen.contents() else { return Ok(seen.clone()) };
        let Held { key, .. } = self.inspect(seen, Some(keyring));
        let holds_our_key = key.is_some_and(|key| keyring.has_published_key(&key.fingerprint));
        let owner = match self.marked_owner(secret) {
            // A key that we adopted or inherited is ours, though we have yet to write here.
            marked if holds_our_key => marked.unwrap_or_else(|| self.owner.clone()),
            Some(_) => self.owner.clone(),
            None => return Ok(seen.clone()),
        };
        let removal = Removal {
            owner,
            entries: Some(self.entries_of_the_key(secret)),
            labels: marks::names(secret, marks::LABELS),
            annotations: marks::names(secret, marks::ANNOTATIONS),
        };
        self.store.delete(&self.address, seen, &removal).await
    }

    /// Drops our owner reference, so that the Secret outlives the resource.
    pub async fn release(&self, seen: &Snapshot) -> Result<Snapshot, Error> {
        if !seen.contents().is_some_and(|secret| self.is_collectable(secret)) {
            return Ok(seen.clone());
        }
        Ok(self.store.write(&self.address, seen, &Change::by(self.owner.clone())).await?.snapshot)
    }

    /// The kubelet ignores a pull secret of another type. No other type matters to a reader, and an adopted
    /// Secret may have any.
    fn check_type(&self, secret: &Contents) -> Result<(), Error> {
        let wanted = SecretType::DockerConfigJson;
        let must_match = self.template.type_ == Some(wanted) && self.store.has_fixed_types();
        match secret.type_.as_deref() {
            Some(held) if must_match && held != wanted.as_str() => Err(Error::Failed(format!(
                "it has the type {held:.253}, which cannot change, and images are pulled only with {}: delete \
                 the Secret so that it is made again, or choose another name",
                wanted.as_str()
            ))),
            _ => Ok(()),
        }
    }

    fn marked_owner(&self, secret: &Contents) -> Option<Owner> {
        match marks::claim(secret, &self.address.scope, 0) {
            Claim::Marked(mark) => Some(mark.owner),
            _ => None,
        }
    }

    fn is_collectable(&self, secret: &Contents) -> bool {
        marks::referenced_owners(&secret.owners, &self.address.scope).any(|owner| owner == self.owner)
            && self.marked_owner(secret).as_ref() == Some(&self.owner)
    }

    fn held_key(&self, secret: &Contents, claim: &Claim, keyring: Option<&Keyring>) -> Option<HeldKey> {
        let is_known =
            |fingerprint: &_| keyring.is_some_and(|keyring| keyring.has_published_key(fingerprint));
        let ours = marks::our_entries(secret);
        let marked = marks::intact_key(secret, &ours).map(|(fingerprint, id)| HeldKey {
            fingerprint,
            id,
            whole: true,
            found: None,
        });
        if matches!(claim, Claim::Foreign(_)) || marked.as_ref().is_some_and(|key| is_known(&key.fingerprint))
        {
            return marked;
        }
        // Where we said which entries are ours, that is where consumers look.
        let is_listed = !marks::names(secret, marks::ENTRIES).is_empty();
        let mut searched = if is_listed { ours } else { secret.entries.clone() };
        let Some(found) = self.find_key(&searched) else { return marked };
        if marked.is_none() {
            searched.retain(|name, _| found.entries.contains(name));
        }
        let fingerprint = found.key.public_key().ok()?.fingerprint();
        Some(HeldKey {
            whole: marked.is_some() || !matches!(claim, Claim::Marked(_)),
            id: found.key_id.or(marked.and_then(|key| key.id)),
            found: (!is_known(&fingerprint))
                .then_some(FoundKey { private_key: found.key, entries: searched }),
            fingerprint,
        })
    }

    fn find_key(&self, entries: &Entries) -> Option<Found> {
        let password = self.recipe.as_ref().and_then(|recipe| recipe.password().ok()).map(SecretBytes::from);
        entries::find_key(entries, password.as_ref())
    }

    /// The entries that we wrote or, if nothing says which those are, that belong to the key found there.
    fn entries_of_the_key(&self, secret: &Contents) -> Vec<String> {
        let listed = marks::names(secret, marks::ENTRIES);
        if !listed.is_empty() {
            return listed;
        }
        self.find_key(&secret.entries).map(|found| found.entries).unwrap_or_default()
    }

    /// The entries for `key`, if they need no new rendering. That would change a PKCS#12 file for nothing.
    fn current_entries(&self, secret: &Contents, keyring: &Keyring, key: &Entry) -> Option<Entries> {
        if let Some(kept) = keyring.kept(&self.address) {
            return Some(kept.clone());
        }
        let ours = marks::our_entries(secret);
        let (fingerprint, _) = marks::intact_key(secret, &ours)?;
        (fingerprint == key.public.fingerprint && entries::agrees(self.recipe.as_ref()?, key, &ours))
            .then_some(ours)
    }

    fn change(&self, secret: &Contents, key: &Entry, entries: Entries) -> Change {
        let mut annotations = self.template.annotations.clone();
        annotations.extend(marks::describe(
            &self.owner,
            self.address.store.as_ref(),
            key,
            &entries,
            &self.template,
        ));
        let mut dropped_annotations = marks::names(secret, marks::ANNOTATIONS);
        dropped_annotations.extend(marks::all(secret).map(|(name, _)| name.clone()));
        Change {
            type_: self.template.type_.unwrap_or_default(),
            entries,
            labels: self.template.labels.clone(),
            annotations,
            reference: self.owner_reference.clone(),
            dropped_labels: marks::names(secret, marks::LABELS),
            dropped_annotations,
            ..Change::by(self.owner.clone())
        }
    }
}
