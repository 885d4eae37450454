//! Predicts whether the API server would accept a serving certificate. A false rejection would make every replica
//! unready, so this module rejects only what Go's verifier is sure to reject. The verifier in rustls is stricter: for
//! example, it rejects a self-signed CA as a serving certificate.

use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use x509_parser::certificate::X509Certificate;
use x509_parser::error::X509Error;

use super::authority::CaCert;

pub fn may_accept(bundle: &[CaCert], chain: &[CertificateDer<'_>], host: &str) -> bool {
    let roots: Vec<X509Certificate<'_>> = bundle.iter().filter_map(|ca| parse(&ca.der)).collect();
    let is_anchored = |cert: X509Certificate<'_>| {
        roots.iter().any(|root| {
            cert == *root
                || (cert.issuer() == root.subject()
                    && cert.verify_signature(Some(root.public_key()))
                        != Err(X509Error::SignatureVerificationError))
        })
    };
    let leaf = chain
        .first()
        .and_then(|leaf| ParsedCertificate::try_from(leaf).ok());
    let names_host = |(leaf, host): (ParsedCertificate<'_>, ServerName<'_>)| {
        rustls::client::verify_server_name(&leaf, &host).is_ok()
    };
    chain.iter().filter_map(|der| parse(der)).any(is_anchored)
        && leaf.zip(host.try_into().ok()).is_none_or(names_host)
}

fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    x509_parser::parse_x509_certificate(der)
        .ok()
        .map(|(_, cert)| cert)
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    const HOST: &str = "arnhook.arnhook.svc";

    fn issue(
        name: &str,
        by: Option<&CertifiedIssuer<'_, KeyPair>>,
    ) -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::new([HOST.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().unwrap();
        match by {
            Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
            None => CertifiedIssuer::self_signed(params, key).unwrap(),
        }
    }

    #[test]
    fn it_takes_a_chain_that_leads_into_the_bundle_and_names_the_service() {
        let [root, namesake] = ["root"; 2].map(|name| issue(name, None));
        let middle = issue("middle", Some(&root));
        let leaf = issue("leaf", Some(&middle));
        for (case, bundle, chain, host, expected) in [
            ("direct", vec![&namesake, &root], vec![&middle], HOST, true),
            (
                "through an intermediate",
                vec![&root],
                vec![&leaf, &middle],
                HOST,
                true,
            ),
            ("itself in the bundle", vec![&leaf], vec![&leaf], HOST, true),
            ("a self-signed CA", vec![&root], vec![&root], HOST, true),
            (
                "the intermediate is missing",
                vec![&root],
                vec![&leaf],
                HOST,
                false,
            ),
            (
                "another CA with the same name",
                vec![&namesake],
                vec![&middle],
                HOST,
                false,
            ),
            ("no bundle", vec![], vec![&root], HOST, false),
            (
                "another Service",
                vec![&root],
                vec![&middle],
                "other.arnhook.svc",
                false,
            ),
        ] {
            let bundle: String = bundle.iter().map(|ca| ca.pem()).collect();
            let chain: Vec<_> = chain.iter().map(|cert| cert.der().clone()).collect();
            assert_eq!(
                may_accept(&CaCert::parse_bundle(bundle.as_bytes()), &chain, host),
                expected,
                "{case}"
            );
        }
    }
}
