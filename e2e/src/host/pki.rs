//! The certificate authority of one run, and the certificate that all of its servers present.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::scratch_dir;

pub struct Pki {
    pub ca_pem: String,
    pub ca_file: PathBuf,
    /// Valid for `127.0.0.1` and `localhost`.
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
    pub server_config: Arc<rustls::ServerConfig>,
}

impl Pki {
    pub fn shared() -> &'static Pki {
        static PKI: LazyLock<Pki> = LazyLock::new(|| Pki::generate().expect("the lab's certificates"));
        &PKI
    }

    fn generate() -> anyhow::Result<Pki> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "lab authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let key = KeyPair::generate()?;
        let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        server.use_authority_key_identifier_extension = true;
        let certificate = server.signed_by(&key, &authority)?;

        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let server_config = rustls::ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;

        let folder = scratch_dir("pki");
        let save =
            |name: &str, pem: String| std::fs::write(folder.join(name), pem).map(|()| folder.join(name));
        Ok(Pki {
            ca_pem: authority.pem(),
            ca_file: save("ca.crt", authority.pem())?,
            certificate_file: save("tls.crt", certificate.pem())?,
            key_file: save("tls.key", key.serialize_pem())?,
            server_config: Arc::new(server_config),
        })
    }
}
