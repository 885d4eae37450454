//! The webhook's TLS serving certificate, which is read from files or issued by a CA that the replicas share.

mod authority;
pub mod brought;
mod ca_secret;
pub mod keeper;
pub mod managed;
mod registrations;
mod trust;

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use self::authority::CaCert;

use crate::metrics::Metrics;
use crate::sync::lock;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("there is no readable CERTIFICATE in PEM form")]
    NoCertificate,
    #[error("there is no private key in PEM form; give an unencrypted PKCS#1, PKCS#8 or SEC1 key")]
    NoKey,
    #[error("the --tls-ca file has no readable CERTIFICATE in PEM form")]
    NoCa,
    #[error("the key does not belong to the certificate")]
    KeyMismatch,
    #[error("the certificate expired at {}", humantime::format_rfc3339_seconds(*.0))]
    Expired(SystemTime),
    #[error("{0}")]
    Rustls(#[from] rustls::Error),
    #[error("could not make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

/// Holds the serving certificate that the webhook presents to new TLS connections.
#[derive(Debug, Default)]
pub struct ServingCert {
    state: Mutex<State>,
    reloaded: Notify,
}

#[derive(Debug, Default)]
struct State {
    current: Option<(Arc<CertifiedKey>, SystemTime)>,
    /// The CA certificates from the `--tls-ca` file.
    cas: Vec<CaCert>,
    is_distrusted: bool,
}

impl ServingCert {
    pub fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, TlsError> {
        let builder = rustls::ServerConfig::builder_with_provider(Arc::new(default_provider()));
        let mut config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }

    /// Replaces the serving certificate and key, if the new pair is usable, and returns when the certificate expires.
    pub fn install(
        &self,
        chain_pem: &[u8],
        key_pem: &[u8],
        metrics: &Metrics,
    ) -> Result<SystemTime, TlsError> {
        let chain: Result<Vec<CertificateDer<'_>>, _> =
            CertificateDer::pem_slice_iter(pem_text(chain_pem).as_bytes()).collect();
        let chain = chain.map_err(|_| TlsError::NoCertificate)?;
        let expires = chain
            .first()
            .and_then(|leaf| expiry(leaf))
            .ok_or(TlsError::NoCertificate)?;
        if expires < SystemTime::now() {
            return Err(TlsError::Expired(expires));
        }
        let key = PrivateKeyDer::from_pem_slice(pem_text(key_pem).as_bytes())
            .map_err(|_| TlsError::NoKey)?;
        let pair =
            CertifiedKey::from_der(chain, key, &default_provider()).map_err(
                |error| match error {
                    rustls::Error::InconsistentKeys(_) => TlsError::KeyMismatch,
                    other => other.into(),
                },
            )?;
        lock(&self.state).current = Some((Arc::new(pair), expires));
        metrics.certificate_expiry("serving", unix_seconds(expires));
        Ok(expires)
    }

    /// Installs a serving certificate and key that were read from files. `ca_pem` holds the CAs for the `caBundle`.
    pub fn install_files(
        &self,
        chain_pem: &[u8],
        key_pem: &[u8],
        ca_pem: Option<&[u8]>,
        metrics: &Metrics,
    ) -> Result<(), TlsError> {
        let cas = ca_pem.map(|pem| CaCert::parse_bundle(pem_text(pem).as_bytes()));
        if cas.as_ref().is_some_and(Vec::is_empty) {
            return Err(TlsError::NoCa);
        }
        self.install(chain_pem, key_pem, metrics)?;
        lock(&self.state).cas = cas.unwrap_or_default();
        self.reloaded.notify_one();
        Ok(())
    }

    fn chain_and_cas(&self) -> (Vec<CertificateDer<'static>>, Vec<CaCert>) {
        let state = lock(&self.state);
        let chain = state.current.iter().flat_map(|(pair, _)| &pair.cert);
        (chain.cloned().collect(), state.cas.clone())
    }

    fn set_trusted(&self, is_trusted: bool) {
        lock(&self.state).is_distrusted = !is_trusted;
    }

    pub fn readiness(&self) -> Result<(), &'static str> {
        let state = lock(&self.state);
        match state.current {
            None => Err("no serving certificate yet"),
            Some((_, expires)) if expires < SystemTime::now() => {
                Err("the serving certificate has expired")
            }
            Some(_) if state.is_distrusted => {
                Err("the webhook configuration's caBundle does not trust the serving certificate")
            }
            Some(_) => Ok(()),
        }
    }
}

impl ResolvesServerCert for ServingCert {
    fn resolve(&self, _hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        lock(&self.state)
            .current
            .as_ref()
            .map(|(pair, _)| pair.clone())
    }
}

/// Decodes a PEM file as text. Anything outside the PEM blocks is ignored later, so it may be in any encoding.
fn pem_text(pem: &[u8]) -> String {
    crate::text::decode(pem).map_or_else(|error| error.lossy, String::from)
}

fn expiry(der: &[u8]) -> Option<SystemTime> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    Some(
        UNIX_EPOCH
            + Duration::from_secs(
                certificate
                    .validity()
                    .not_after
                    .timestamp()
                    .try_into()
                    .ok()?,
            ),
    )
}

fn unix_seconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_secs().cast_signed())
}
