//! Reading JWTs and checking their signatures.

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY, UnparsedPublicKey,
};
use base64::prelude::*;
use serde_json::Value;

use crate::certificate::RsaPublicKey;

/// A JWT whose signature has not been checked yet.
pub(crate) struct Jwt<'a> {
    pub header: Value,
    pub claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let json = |part| serde_json::from_slice(&base64url(part)?).ok();
        Some(Self { header: json(header)?, claims: json(claims)?, signed, signature: base64url(signature)? })
    }

    pub fn kid(&self) -> Option<&str> {
        self.header["kid"].as_str()
    }

    pub fn text(&self, claim: &str) -> Option<&str> {
        self.claims[claim].as_str()
    }

    /// `iat` and `exp`, in seconds from now.
    pub fn times(&self) -> Option<(i64, i64)> {
        let now = jiff::Timestamp::now().as_second();
        let from_now = |claim: &str| Some((self.claims[claim].as_f64()? as i64).saturating_sub(now));
        from_now("iat").zip(from_now("exp"))
    }

    /// `aud`, which may be a string or a list.
    pub fn audiences(&self) -> Vec<&str> {
        match &self.claims["aud"] {
            Value::Array(list) => list.iter().filter_map(Value::as_str).collect(),
            single => single.as_str().into_iter().collect(),
        }
    }

    pub fn is_rs256_by(&self, key: &RsaPublicKey) -> bool {
        let scheme = &RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY;
        self.header["alg"] == "RS256" && key.verify(scheme, self.signed.as_bytes(), &self.signature).is_ok()
    }

    /// `point` is an uncompressed P-256 point.
    pub fn is_es256_by(&self, point: &[u8]) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point);
        self.header["alg"] == "ES256" && key.verify(self.signed.as_bytes(), &self.signature).is_ok()
    }
}

/// Google takes padding, which some of its clients send.
pub(crate) fn base64url(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}
