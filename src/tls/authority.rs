//! Generates the webhook's CA and serving certificates. All times are wall-clock times.

use std::time::{Duration, SystemTime};

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};

/// How far a new certificate's `notBefore` is backdated, so that an API server with a slow clock accepts it.
const BACKDATE: Duration = Duration::from_mins(10);

/// A CA's certificate, without its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaCert {
    pub der: Vec<u8>,
    pub expires: SystemTime,
}

impl CaCert {
    /// Returns the certificates in a PEM bundle. It skips an unreadable certificate, and returns none for invalid PEM.
    pub fn parse_bundle(bundle: &[u8]) -> Vec<Self> {
        let blocks = pem::parse_many(bundle)
            .unwrap_or_default()
            .into_iter()
            .map(Pem::into_contents);
        blocks
            .filter_map(|der| {
                Some(Self {
                    expires: super::expiry(&der)?,
                    der,
                })
            })
            .collect()
    }

    pub fn to_bundle<'a>(certs: impl IntoIterator<Item = &'a Self>) -> String {
        let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
        certs
            .into_iter()
            .map(|cert| pem::encode_config(&Pem::new("CERTIFICATE", &*cert.der), config))
            .collect()
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Authority {
    pub cert: CaCert,
    pub key_pem: String,
}

impl Authority {
    pub fn generate(lifetime: Duration) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        let name = format!("arnhook CA {:08x}", fastrand::u32(..));
        let mut params = params(&name, Vec::new(), SystemTime::now() + lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        let cert = params.self_signed(&key)?.pem();
        Self::parse(cert.as_bytes(), key.serialize_pem().as_bytes())
            .ok_or(rcgen::Error::CouldNotParseCertificate)
    }

    /// Parses a CA's certificate and key. Returns `None` if either is unreadable, or if they do not belong together.
    pub fn parse(cert_pem: &[u8], key_pem: &[u8]) -> Option<Self> {
        let cert = CaCert::parse_bundle(cert_pem).into_iter().next()?;
        let key_pem = std::str::from_utf8(key_pem).ok()?.to_owned();
        let public_key = KeyPair::from_pem(&key_pem).ok()?.subject_public_key_info();
        let belong_together = x509_parser::parse_x509_certificate(&cert.der)
            .ok()?
            .1
            .public_key()
            .raw
            == public_key;
        belong_together.then_some(Self { cert, key_pem })
    }

    /// Issues a serving certificate, and returns it with its key in PEM. The key is only ever kept in memory.
    pub fn issue(
        &self,
        dns_names: &[String],
        lifetime: Duration,
    ) -> Result<(String, String), rcgen::Error> {
        let issuer = Issuer::from_ca_cert_der(
            &self.cert.der.as_slice().into(),
            KeyPair::from_pem(&self.key_pem)?,
        )?;
        let mut params = params(
            "arnhook",
            dns_names.to_vec(),
            self.cert.expires.min(SystemTime::now() + lifetime),
        )?;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
    }
}

fn params(
    name: &str,
    dns_names: Vec<String>,
    expires: SystemTime,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(dns_names)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = (SystemTime::now() - BACKDATE).into();
    params.not_after = expires.into();
    Ok(params)
}
