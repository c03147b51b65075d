//! The two ways in which most scenarios must end.

use super::World;
use crate::consumer::login;
use crate::kubernetes::{Object, Ref};

impl World {
    /// Waits until the resource is Ready and its account has no key but the live one, which must be the
    /// one in the connection Secret, and must log in. Returns its ID.
    pub async fn ends_with_one_key(&self, key: &Ref) -> String {
        let has_one_key = |found: &Object| {
            let account = || found.str_at("/status/atProvider/serviceAccount");
            found.is("Ready") && found.is("Synced") && self.google.key_ids(account()) == [found.key_id()]
        };
        let found = self.until_object(key, "it is Ready, and its account has one key", has_one_key).await;
        let secret = Ref::secret(&key.namespace, found.str_at("/spec/writeConnectionSecretToRef/name"));
        let secret = self.get(&secret).await;
        assert_eq!(secret.text("keyId"), found.key_id());
        login(&secret.bytes("privateKey")).await.expect("the published key logs in");
        found.key_id().to_owned()
    }

    /// Waits until a world's only resource is gone. By then its keys and its keyring must be gone too,
    /// and its Secret must follow.
    pub async fn ends_with_nothing(&self, key: &Ref) {
        self.gone(key).await;
        assert_eq!(self.cloud_keys(), [""; 0], "keys outlived their resource");
        assert!(self.keyrings().await.is_empty(), "the keyring outlived its resource");
        let secrets = async || self.kube.list("v1", "Secret", &key.namespace, "").await;
        self.until("no Secret is left", async || secrets().await.is_empty()).await;
    }
}
