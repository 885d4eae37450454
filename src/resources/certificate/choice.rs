//! Which certificate a domain gets, and what must still be read in order to tell.

use std::cmp::Reverse;

use super::closest::closest;
use super::{Certificate, CertificateError, CertificateQuery, CertificateResult};

/// A call about the certificate at that place in the listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    Names(usize),
    Tags(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Needs(Vec<Read>),
    Done(CertificateResult),
}

pub fn choose(query: &CertificateQuery, certificates: &[Certificate], now: i64) -> Progress {
    let (mut arns, mut reads) = (Vec::new(), Vec::new());
    for domain in query.domains.iter() {
        let (best, rivals) = best_known(query, domain, certificates, now);
        match best {
            None if rivals.is_empty() => {
                let closest = closest(domain, query.tags.as_ref(), certificates, now);
                return Progress::Done(Err(CertificateError::NotCovered {
                    domain: domain.to_owned(),
                    closest,
                }));
            }
            Some(best) if !arns.contains(&best.arn) => arns.push(best.arn.clone()),
            _ => {}
        }
        reads.extend(rivals);
    }
    if reads.is_empty() {
        Progress::Done(Ok(arns))
    } else {
        Progress::Needs(reads)
    }
}

/// The best that is known to fit, and the reads of those that may yet beat it.
fn best_known<'a>(
    query: &CertificateQuery,
    domain: &str,
    certificates: &'a [Certificate],
    now: i64,
) -> (Option<&'a Certificate>, Vec<Read>) {
    let is_candidate = |(_, certificate): &(usize, &Certificate)| {
        certificate.possible_cover(domain).is_some() && certificate.fault(now).is_none()
    };
    let mut candidates: Vec<(usize, &Certificate)> = certificates
        .iter()
        .enumerate()
        .filter(is_candidate)
        .collect();
    candidates.sort_by_key(|&(_, certificate)| {
        (
            certificate.origin,
            Reverse(certificate.possible_cover(domain)),
            Reverse(certificate.is_rsa),
            Reverse(certificate.made_at),
            &certificate.arn,
        )
    });
    let mut reads = Vec::new();
    for (place, certificate) in candidates {
        match (&query.tags, &certificate.tags) {
            (Some(wanted), Some(tags)) if !wanted.matches(tags) => {}
            _ if certificate.cover(domain) < certificate.possible_cover(domain) => {
                reads.push(Read::Names(place))
            }
            (Some(_), None) => reads.push(Read::Tags(place)),
            _ => return (Some(certificate), reads),
        }
    }
    (None, reads)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::certificate::{Domains, Origin, UnlistedNames};
    use crate::resources::{TagSelector, Tags};

    const NOW: i64 = 1000;

    /// Its ARN, its name, and then words that change it from a valid RSA certificate of Amazon's.
    fn certificate(text: &str) -> Certificate {
        let words: Vec<&str> = text.split_whitespace().collect();
        let has = |word| words.contains(&word);
        Certificate {
            arn: words[0].into(),
            names: vec![words[1].into()],
            unlisted_names: if has("cut") {
                UnlistedNames::Unknown
            } else {
                UnlistedNames::None
            },
            status: if has("pending") {
                "PENDING_VALIDATION"
            } else {
                "ISSUED"
            }
            .into(),
            origin: match (has("imported"), has("private")) {
                (true, _) => Origin::Imported,
                (_, true) => Origin::Private,
                _ => Origin::Amazon,
            },
            is_rsa: !has("ec"),
            unfit: has("acme").then_some("ACM does not hold its key"),
            made_at: has("newer").into(),
            not_before: Some(if has("early") { NOW + 1 } else { 0 }),
            not_after: Some(if has("expired") { NOW } else { NOW + 1 }),
            tags: words
                .iter()
                .find_map(|word| word.split_once('='))
                .map(|(key, value)| Tags::from([(key.into(), value.into())]).into()),
        }
    }

    fn chosen(domains: &str, tags: Option<&str>, listing: &str) -> String {
        let query = CertificateQuery {
            domains: Domains::parse(domains).unwrap(),
            tags: tags.map(|tags| TagSelector::parse(tags).unwrap()),
        };
        let certificates: Vec<Certificate> = listing.split(';').map(certificate).collect();
        match choose(&query, &certificates, NOW) {
            Progress::Needs(reads) => format!("{reads:?}"),
            Progress::Done(Ok(arns)) => arns.join(","),
            Progress::Done(Err(error)) => format!("{error:?}").replace("\\\"", "'"),
        }
    }

    #[test]
    fn each_preference_outweighs_all_that_follow_it() {
        for (better, worse) in [
            ("a *.x.com ec", "b s.x.com imported newer"),
            ("a *.x.com imported ec", "b s.x.com private newer"),
            ("a s.x.com ec", "b *.x.com newer"),
            ("a s.x.com", "b s.x.com ec newer"),
            ("a s.x.com newer", "0 s.x.com"),
            ("a *.x.com private", "b s.x.com pending"),
            ("a *.x.com private", "b s.x.com expired"),
            ("a *.x.com private", "b s.x.com early"),
            ("a *.x.com private", "b s.x.com acme"),
        ] {
            for listing in [format!("{better};{worse}"), format!("{worse};{better}")] {
                assert_eq!(chosen("S.x.com", None, &listing), "a", "{listing}");
            }
        }
    }

    #[test]
    fn certificates_come_in_the_order_of_their_domains_without_repeats() {
        assert_eq!(
            chosen(
                "s.x.com, x.com, t.x.com, *.x.com",
                None,
                "apex x.com;wild *.x.com"
            ),
            "wild,apex"
        );
    }

    #[test]
    fn only_what_could_change_the_answer_is_read() {
        for (tags, listing, expected) in [
            (None, "a s.x.com;b y.com cut imported", "a"),
            (None, "a s.x.com cut", "a"),
            (
                None,
                "a *.x.com;b y.com cut;c y.com cut expired",
                "[Names(1)]",
            ),
            (
                Some("env=prod"),
                "a s.x.com;b y.com;c *.x.com",
                "[Tags(0), Tags(2)]",
            ),
            (Some("env=prod"), "a s.x.com env=prod;c *.x.com", "a"),
            (
                Some("env=prod"),
                "a s.x.com env=dev;c *.x.com env=prod",
                "c",
            ),
        ] {
            assert_eq!(chosen("s.x.com", tags, listing), expected, "{listing}");
        }
    }

    #[test]
    fn a_domain_without_a_certificate_is_told_what_comes_closest() {
        for (domain, tags, listing, words) in [
            (
                "s.x.com",
                None,
                "a s.x.com pending",
                "a covers it, but it is pending validation",
            ),
            ("s.x.com", None, "a *.x.com expired", "it has expired"),
            (
                "x.com",
                None,
                "a *.x.com",
                "a wildcard does not cover the apex",
            ),
            (
                "r.s.x.com",
                None,
                "a *.x.com",
                "a wildcard covers only one label",
            ),
            (
                "s.x.com",
                Some("env=prod"),
                "a s.x.com env=dev",
                "it has other tags: 'env' is 'dev'",
            ),
            (
                "s.x.com",
                Some("env=prod"),
                "a s.x.com team=a",
                "'env' is not set",
            ),
            ("shpo.x.com", None, "a shop.x.com", "a is for 'shop.x.com'"),
            ("shop.x.com", None, "a other.org", "closest: []"),
        ] {
            let answer = chosen(domain, tags, listing);
            assert!(
                answer.contains("NotCovered") && answer.contains(words),
                "{listing}: {answer}"
            );
        }
    }
}
