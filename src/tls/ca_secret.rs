//! The Secret in which replicas share their CA. `docs/reference/webhook-certificate.md` gives the format.

use std::collections::BTreeMap;
use std::time::SystemTime;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::authority::{Authority, CaCert};

const VERSION_KEY: &str = "version";
const VERSION: &[u8] = b"1";
const CERT_KEY: &str = "ca.crt";
const PRIVATE_KEY: &str = "ca.key";
const PREVIOUS_KEY: &str = "previous.crt";

#[derive(Debug, thiserror::Error)]
#[error(
    "it holds data that this release of arnhook did not write, and is left as it is; delete the Secret, or name another with --ca-secret"
)]
pub struct ForeignSecret;

#[derive(Clone, PartialEq, Eq)]
pub struct SharedCa {
    pub current: Authority,
    /// Earlier CAs that stay trusted, because some replica may still serve a certificate that they signed.
    pub previous: Vec<CaCert>,
}

impl SharedCa {
    /// Combines the current CA with the `previous` CAs, leaving out duplicates and expired certificates.
    pub fn new(current: Authority, previous: impl IntoIterator<Item = CaCert>) -> Self {
        let mut shared = Self {
            current,
            previous: Vec::new(),
        };
        for cert in previous {
            if cert.expires > SystemTime::now() && !shared.trusted().any(|known| *known == cert) {
                shared.previous.push(cert);
            }
        }
        shared
    }

    pub fn trusted(&self) -> impl Iterator<Item = &CaCert> {
        std::iter::once(&self.current.cert).chain(&self.previous)
    }

    /// Reads the CAs from the Secret. Returns `None` if the Secret is empty, or if arnhook wrote it and it is damaged.
    /// In both cases the Secret may be overwritten.
    pub fn read(secret: &Secret) -> Result<Option<Self>, ForeignSecret> {
        let Some(data) = secret.data.as_ref().filter(|data| !data.is_empty()) else {
            return Ok(None);
        };
        let bytes = |key: &str| data.get(key).map_or(&[][..], |value| &value.0);
        if bytes(VERSION_KEY) != VERSION {
            return Err(ForeignSecret);
        }
        let current = Authority::parse(bytes(CERT_KEY), bytes(PRIVATE_KEY));
        Ok(current.map(|current| Self {
            current,
            previous: CaCert::parse_bundle(bytes(PREVIOUS_KEY)),
        }))
    }

    pub fn to_data(&self) -> BTreeMap<String, ByteString> {
        let entries = [
            (VERSION_KEY, VERSION.to_vec()),
            (CERT_KEY, CaCert::to_bundle([&self.current.cert]).into()),
            (PRIVATE_KEY, self.current.key_pem.clone().into()),
            (PREVIOUS_KEY, CaCert::to_bundle(&self.previous).into()),
        ];
        entries
            .into_iter()
            .map(|(key, value)| (key.to_owned(), ByteString(value)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn secret(entries: &[(&str, &str)]) -> Secret {
        let data = entries
            .iter()
            .map(|(key, value)| (key.to_string(), ByteString(value.as_bytes().to_vec())));
        Secret {
            data: Some(data.collect()),
            ..Secret::default()
        }
    }

    #[test]
    fn format_1_opens_whole_and_only_our_own_secret_is_written_over() {
        let [new, old] = [(); 2].map(|()| Authority::generate(Duration::from_secs(3600)).unwrap());
        let cert = CaCert::to_bundle([&new.cert]);
        let previous = CaCert::to_bundle([&old.cert]);
        // The Secret's keys are written as literals, because released versions have stored exactly these keys.
        let stored = secret(&[
            ("version", "1"),
            ("ca.crt", &cert),
            ("ca.key", &new.key_pem),
            ("previous.crt", &previous),
        ]);
        let shared = SharedCa::read(&stored).unwrap().unwrap();
        assert!(shared == SharedCa::new(new, [old.cert.clone()]));
        assert_eq!(Some(shared.to_data()), stored.data);

        let mismatched = secret(&[
            ("version", "1"),
            ("ca.crt", &cert),
            ("ca.key", &old.key_pem),
        ]);
        assert!(SharedCa::read(&mismatched).unwrap().is_none());
        assert!(SharedCa::read(&secret(&[])).unwrap().is_none());
        assert!(SharedCa::read(&secret(&[("version", "2")])).is_err());
        assert!(SharedCa::read(&secret(&[("password", "x")])).is_err());
    }
}
