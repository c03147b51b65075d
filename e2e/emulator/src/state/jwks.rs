//! The key set of an OIDC provider, checked as Google documents it.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, ParsedPublicKey};
use serde::Deserialize;

use crate::certificate::RsaPublicKey;
use crate::jwt::{Jwt, base64url};

const MAX_KEYS: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Set {
    keys: Vec<Jwk>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
#[serde(deny_unknown_fields)]
pub(crate) struct Jwk {
    kty: String,
    alg: Option<String>,
    r#use: Option<String>,
    pub kid: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
    crv: Option<String>,
}

/// The keys in `jwksJson`. An empty text holds none.
pub(crate) fn parse(text: &str, strict: bool) -> Result<Vec<Jwk>, String> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let Set { keys } = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if keys.len() > MAX_KEYS {
        return Err(format!("at most {MAX_KEYS} keys are allowed"));
    }
    for (index, key) in keys.iter().enumerate() {
        key.check(strict).map_err(|problem| format!("key {index}: {problem}"))?;
        if key.kid.is_some() && keys[..index].iter().any(|earlier| earlier.kid == key.kid) {
            return Err(format!("key {index}: its kid is not unique"));
        }
    }
    Ok(keys)
}

impl Jwk {
    pub fn signed(&self, jwt: &Jwt) -> bool {
        self.kid.as_deref() == jwt.kid()
            && match self.kty.as_str() {
                "RSA" => self.rsa().is_some_and(|key| jwt.is_rs256_by(&key)),
                _ => self.point().is_some_and(|point| jwt.is_es256_by(&point)),
            }
    }

    fn check(&self, strict: bool) -> Result<(), &'static str> {
        let algorithm = match self.kty.as_str() {
            "RSA" => self.rsa().map(|_| "RS256").ok_or("n and e must be unpadded numbers in base64url")?,
            "EC" => self.point().map(|_| "ES256").ok_or("crv, x and y must give a point on P-256")?,
            _ => return Err("kty must be RSA or EC"),
        };
        if self.alg.as_deref().is_some_and(|alg| alg != algorithm) {
            return Err("alg must be RS256 for RSA and ES256 for EC");
        }
        if self.r#use.as_deref().is_some_and(|purpose| purpose != "sig") {
            return Err("use must be sig");
        }
        if strict && (self.alg.is_none() || self.r#use.is_none() || self.kid.is_none()) {
            return Err("alg, use and kid are required");
        }
        Ok(())
    }

    fn rsa(&self) -> Option<RsaPublicKey> {
        let number = |text: &Option<String>| {
            base64url(text.as_ref()?).filter(|bytes| bytes.first().is_some_and(|&byte| byte != 0))
        };
        Some(RsaPublicKey { n: number(&self.n)?, e: number(&self.e)? })
    }

    fn point(&self) -> Option<Vec<u8>> {
        let coordinate = |text: &Option<String>| base64url(text.as_ref()?).filter(|bytes| bytes.len() == 32);
        let point = [vec![4], coordinate(&self.x)?, coordinate(&self.y)?].concat();
        let valid = ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, &point).is_ok();
        (valid && self.crv.as_deref() == Some("P-256")).then_some(point)
    }
}
