//! Reading uploaded certificates, and making the keys that Google would make.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use aws_lc_rs::signature::RsaPublicKeyComponents;
use base64::prelude::*;
use jiff::Timestamp;
use rcgen::{CertificateParams, DistinguishedName, DnType, Issuer, KeyPair, PKCS_RSA_SHA256, PublicKeyData};
use x509_parser::prelude::{X509Version, parse_x509_certificate, parse_x509_pem};
use x509_parser::public_key::PublicKey;

use crate::server::lock;

pub(crate) type RsaPublicKey = RsaPublicKeyComponents<Vec<u8>>;

#[derive(Clone, Debug)]
pub(crate) struct Certificate {
    /// The text as it was uploaded.
    pub pem: String,
    pub der: Vec<u8>,
    /// The SubjectPublicKeyInfo.
    pub spki: Vec<u8>,
    pub public_key: RsaPublicKey,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

impl Certificate {
    /// Takes what Google takes: the PEM of an X.509 v3 certificate that holds an RSA key.
    pub fn parse(pem: &[u8]) -> Result<Self, &'static str> {
        const MALFORMED: &str = "The public key data is not an X.509 certificate in PEM format.";
        let text = str::from_utf8(pem).map_err(|_| MALFORMED)?;
        let (rest, block) = parse_x509_pem(pem).map_err(|_| MALFORMED)?;
        if block.label != "CERTIFICATE" || !rest.trim_ascii().is_empty() {
            return Err(MALFORMED);
        }
        let (_, parsed) = parse_x509_certificate(&block.contents).map_err(|_| MALFORMED)?;
        if parsed.version() != X509Version::V3 {
            return Err("The certificate is not X.509 version 3.");
        }
        let Ok(PublicKey::RSA(rsa)) = parsed.public_key().parsed() else {
            return Err("The certificate does not hold an RSA public key.");
        };
        let unpadded = |bytes: &[u8]| bytes.iter().copied().skip_while(|&byte| byte == 0).collect();
        // jiff's range ends a day short of the year 9999's last second, which stands for "never".
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        Ok(Self {
            pem: text.to_owned(),
            der: block.contents.clone(),
            spki: parsed.public_key().raw.to_vec(),
            public_key: RsaPublicKey { n: unpadded(rsa.modulus), e: unpadded(rsa.exponent) },
            not_before: time(parsed.validity().not_before.timestamp()),
            not_after: time(parsed.validity().not_after.timestamp()),
        })
    }

    /// A certificate for `key` that is valid from now on, for `lifetime` or for ever.
    pub fn issue(key: &impl PublicKeyData, lifetime: Option<Duration>) -> Self {
        let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(Timestamp::now().as_second() as u64);
        let never = rcgen::date_time_ymd(9999, 12, 31) + Duration::from_secs(86_399);
        let mut params = CertificateParams::default();
        params.not_before = now;
        params.not_after = lifetime.map_or(never, |lifetime| now + lifetime);
        params.serial_number = Some(rand::random::<u64>().into());
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, "unused");
        let issuer = Issuer::from_params(&params, shared_key());
        let issued = params.signed_by(key, &issuer).expect("fixed parameters make a certificate");
        Self::parse(issued.pem().as_bytes()).expect("our own certificate parses")
    }

    /// A certificate whose private key nobody holds. Its modulus is a random odd number, which
    /// spares the search for primes.
    pub fn of_a_stranger() -> Self {
        struct Stranger(Vec<u8>);
        impl PublicKeyData for Stranger {
            fn der_bytes(&self) -> &[u8] {
                &self.0
            }
            fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
                &PKCS_RSA_SHA256
            }
        }
        // Bytes inside the modulus, clear of its first and last and of the DER around it.
        let mut public_key = shared_key().public_key_raw().to_vec();
        rand::fill(&mut public_key[16..240]);
        Self::issue(&Stranger(public_key), None)
    }

    pub fn bits(&self) -> usize {
        let modulus = &self.public_key.n;
        modulus.len() * 8 - modulus.first().map_or(0, |byte| byte.leading_zeros() as usize)
    }

    pub fn is_valid_now(&self) -> bool {
        (self.not_before..=self.not_after).contains(&Timestamp::now())
    }

    /// The same certificate, in lines of another length.
    pub fn rewrapped(&self) -> String {
        let lines: Vec<_> = self.der.chunks(57).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    }
}

pub(crate) fn sha1_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, bytes))
}

fn generate() -> KeyPair {
    KeyPair::generate_for(&PKCS_RSA_SHA256).expect("RSA key generation works")
}

/// The key in every caller's credentials. Finding an RSA key is the dearest thing that an emulator
/// does, so all those in a process share this one.
pub(crate) fn shared_key() -> &'static KeyPair {
    static KEY: LazyLock<KeyPair> = LazyLock::new(generate);
    &KEY
}

/// The `n`th key that Google makes: distinct within an emulator, and shared between emulators.
pub(crate) fn nth_key(n: usize) -> Arc<KeyPair> {
    static KEYS: Mutex<Vec<Arc<KeyPair>>> = Mutex::new(Vec::new());
    let mut keys = lock(&KEYS);
    while keys.len() <= n {
        keys.push(Arc::new(generate()));
    }
    keys[n].clone()
}
