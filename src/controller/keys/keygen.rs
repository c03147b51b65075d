//! Making key pairs, off the async threads.

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::key::{self, Certificate, PrivateKey};
use crate::lifecycle::{KeySource, Order, PublicHalf};

/// One key at a time for each core that the process may use.
pub struct Keygen {
    cores: Arc<Semaphore>,
}

impl Default for Keygen {
    fn default() -> Self {
        Self { cores: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from))) }
    }
}

impl Keygen {
    pub async fn make(&self, order: Order) -> Result<(PrivateKey, PublicHalf), String> {
        let core = self.cores.clone().acquire_owned().await;
        let made = tokio::task::spawn_blocking(move || {
            let _core = core;
            make(order)
        });
        made.await.map_err(|_| "the key generator failed".to_string())?.map_err(|error| error.to_string())
    }
}

fn make(order: Order) -> Result<(PrivateKey, PublicHalf), key::Error> {
    let key = match order.source {
        KeySource::Generate(algorithm) => PrivateKey::generate(algorithm)?,
        KeySource::Existing(_, key) => key,
    };
    let certificate = Certificate::self_signed(&key, order.valid_after, order.valid_before)?;
    let (valid_after, valid_before) = certificate.validity()?;
    let public = PublicHalf {
        fingerprint: key.public_key()?.fingerprint(),
        algorithm: key.algorithm()?,
        serial: certificate.serial()?,
        certificate,
        valid_after,
        valid_before,
    };
    Ok((key, public))
}
