//! A client's key pair: its certificate, its JWK, and the JWTs that it signs.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::*;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, PKCS_RSA_SHA256, RsaKeySize, SigningKey};
use serde_json::{Value, json};

use crate::certificate::{Certificate, nth_key};

const INFALLIBLE: &str = "a generated key can sign";

#[derive(Clone)]
pub struct Signer(Arc<KeyPair>);

impl Signer {
    /// The process's `n`th RSA-2048 key.
    pub fn rsa(n: usize) -> Self {
        Self(nth_key(n))
    }

    pub fn rsa_3072() -> Self {
        static KEY: LazyLock<Signer> = LazyLock::new(|| Signer::generate(RsaKeySize::_3072));
        KEY.clone()
    }

    pub fn rsa_4096() -> Self {
        static KEY: LazyLock<Signer> = LazyLock::new(|| Signer::generate(RsaKeySize::_4096));
        KEY.clone()
    }

    /// A new P-256 key.
    pub fn p256() -> Self {
        Self(Arc::new(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("key generation works")))
    }

    pub fn from_pem(pem: &str) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(KeyPair::from_pem(pem)?)))
    }

    fn generate(size: RsaKeySize) -> Self {
        Self(Arc::new(KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, size).expect("key generation works")))
    }

    /// A new certificate that lasts an hour, which every expiry policy allows.
    pub fn certificate(&self) -> String {
        self.certificate_between(-120, 3480)
    }

    /// A new certificate, with its validity in seconds from now.
    pub fn certificate_between(&self, start: i64, end: i64) -> String {
        let now = now();
        let time =
            |offset: i64| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs((now + offset) as u64);
        let mut params = CertificateParams::default();
        (params.not_before, params.not_after) = (time(start), time(end));
        params.serial_number = Some(rand::random::<u64>().into());
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, "unused");
        params.self_signed(&*self.0).expect(INFALLIBLE).pem()
    }

    pub fn jwk(&self, kid: &str) -> Value {
        let text = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
        if self.is_rsa() {
            let key = Certificate::issue(&*self.0, None).public_key;
            return json!({"kty": "RSA", "alg": "RS256", "use": "sig", "kid": kid, "n": text(&key.n), "e": text(&key.e)});
        }
        let (x, y) = self.0.public_key_raw()[1..].split_at(32);
        json!({"kty": "EC", "alg": "ES256", "use": "sig", "kid": kid, "crv": "P-256", "x": text(x), "y": text(y)})
    }

    /// A JWT. Unless the claims say otherwise, it was issued a moment ago and lasts ten minutes.
    pub fn jwt(&self, kid: &str, mut claims: Value) -> String {
        for (claim, time) in [("iat", now() - 10), ("exp", now() + 600)] {
            if claims[claim].is_null() {
                claims[claim] = time.into();
            }
        }
        let header = json!({"alg": if self.is_rsa() { "RS256" } else { "ES256" }, "typ": "JWT", "kid": kid});
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(self.sign(signed.as_bytes())))
    }

    fn is_rsa(&self) -> bool {
        self.0.is_compatible(&PKCS_RSA_SHA256)
    }

    fn sign(&self, message: &[u8]) -> Vec<u8> {
        if self.is_rsa() {
            return self.0.sign(message).expect(INFALLIBLE);
        }
        // Certificates take ECDSA signatures in DER, but JWTs take two fixed-size numbers.
        let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, self.0.serialized_der());
        key.expect(INFALLIBLE).sign(&SystemRandom::new(), message).expect(INFALLIBLE).as_ref().to_vec()
    }
}

/// Seconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
