//! Chooses the ACM certificate for each domain, or reports which details must first be read from AWS.

use std::cmp::Reverse;

use super::closest::closest;
use super::{Certificate, CertificateError, CertificateResult, CertificateSearch, Choice, Key};
use crate::resources::AwsError;

/// All of an account's certificates, with the details that have been read so far.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub certificates: &'a [Certificate],
    /// The error, if arnhook could not read the tags that exclude retired certificates and those the controller made.
    pub exclusions_failure: Option<&'a AwsError>,
    pub now: i64,
}

impl Catalog<'_> {
    pub fn position(&self, arn: &str) -> Option<usize> {
        self.certificates
            .iter()
            .position(|certificate| certificate.arn == arn)
    }
}

/// An AWS call that reads more about one certificate. The number is the certificate's index in the [`Catalog`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    Names(usize),
    Tags(usize),
    HintedTags(usize),
    /// Reads, by its ARN, a certificate that a Kubernetes object uses but ACM's listing lacks.
    Unlisted(String),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Needs(Vec<Read>),
    Done(CertificateResult),
}

pub(super) enum Unsettled {
    Needs(Vec<Read>),
    Denied(CertificateError),
}

pub fn choose(search: &CertificateSearch, catalog: Catalog<'_>) -> Progress {
    match (Chooser { search, catalog }).choose() {
        Ok(choice) => Progress::Done(Ok(choice)),
        Err(Unsettled::Denied(error)) => Progress::Done(Err(error)),
        Err(Unsettled::Needs(reads)) => Progress::Needs(reads),
    }
}

/// Collects all the answers. If some need more data from AWS, returns the reads for all of them together.
pub(super) fn all<T>(
    answers: impl Iterator<Item = Result<T, Unsettled>>,
) -> Result<Vec<T>, Unsettled> {
    let mut settled = Vec::new();
    let mut reads = Vec::new();
    for answer in answers {
        match answer {
            Ok(answer) => settled.push(answer),
            Err(Unsettled::Needs(needed)) => reads.extend(needed),
            Err(denied) => return Err(denied),
        }
    }
    if reads.is_empty() {
        Ok(settled)
    } else {
        Err(Unsettled::Needs(reads))
    }
}

pub(super) fn arns(catalog: Catalog<'_>, positions: &[usize]) -> Vec<String> {
    let mut arns: Vec<String> = Vec::new();
    for &position in positions {
        let arn = &catalog.certificates[position].arn;
        if !arns.contains(arn) {
            arns.push(arn.clone());
        }
    }
    arns
}

pub(super) struct Chooser<'a> {
    pub search: &'a CertificateSearch,
    pub catalog: Catalog<'a>,
}

impl<'a> Chooser<'a> {
    fn choose(&self) -> Result<Choice, Unsettled> {
        let (positions, choice) = match &self.search.held {
            Some(held) => self.follow(held)?,
            None => self.look_up()?,
        };
        let chosen = || {
            let positions = choice
                .arns
                .iter()
                .filter_map(|arn| self.catalog.position(arn));
            positions.map(|position| &self.catalog.certificates[position])
        };
        let has_planned = positions
            .iter()
            .any(|&position| self.catalog.certificates[position].planned.is_some());
        Ok(Choice {
            planned: has_planned
                .then(|| Vec::from_iter(chosen().map(Certificate::shown)).join(",")),
            uncovered_hosts: self
                .uncovered_hosts(&positions)?
                .into_iter()
                .map(str::to_owned)
                .collect(),
            exclusions_failure: self.catalog.exclusions_failure.cloned(),
            ..choice
        })
    }

    fn look_up(&self) -> Result<(Vec<usize>, Choice), Unsettled> {
        let best = |domain| {
            self.best(domain, |_| true)?
                .ok_or_else(|| self.not_covered(domain))
        };
        let positions = all(self.search.query.domains.iter().map(best))?;
        let arns = arns(self.catalog, &positions);
        Ok((
            positions,
            Choice {
                arns,
                ..Choice::default()
            },
        ))
    }

    pub fn not_covered(&self, domain: &str) -> Unsettled {
        Unsettled::Denied(CertificateError::NotCovered {
            domain: domain.to_owned(),
            closest: closest(domain, self.search, self.catalog),
        })
    }

    /// Returns the sort key that orders certificates by preference for `domain`. The best certificate sorts first.
    pub fn rank(&self, position: usize, domain: &str) -> impl Ord + use<'a> {
        let certificate = &self.catalog.certificates[position];
        (
            certificate.origin,
            Reverse(certificate.possible_cover(domain)),
            certificate.key == Key::Ec,
            Reverse(certificate.made_at),
            certificate.arn.as_str(),
        )
    }

    /// Returns the index of the best certificate for `domain` among the indexes that `counts` accepts. Requests details
    /// from AWS only for certificates that could still win.
    pub fn best(
        &self,
        domain: &str,
        counts: impl Fn(usize) -> bool,
    ) -> Result<Option<usize>, Unsettled> {
        let certificates = self.catalog.certificates;
        let is_candidate = |certificate: &Certificate| {
            certificate.possible_cover(domain).is_some()
                && certificate
                    .exclusion(self.search.listener, self.catalog.now)
                    .is_none()
        };
        let mut candidates: Vec<usize> = (0..certificates.len())
            .filter(|&position| counts(position) && is_candidate(&certificates[position]))
            .collect();
        candidates.sort_by_key(|&position| self.rank(position, domain));
        let mut reads = Vec::new();
        let best = candidates.into_iter().find(|&position| {
            let certificate = &certificates[position];
            match (&certificate.tags, &certificate.hinted_tags) {
                (Some(tags), _) if !self.search.admits(tags) => {}
                (None, None) if !self.search.scope.is_empty() => {
                    reads.push(Read::HintedTags(position))
                }
                (None, Some(hinted)) if !self.search.scope.admits(hinted) => {}
                _ if certificate.cover(domain) < certificate.possible_cover(domain) => {
                    reads.push(Read::Names(position))
                }
                (None, hinted) if self.search.needs_tags() => {
                    reads.push(Read::Tags(position));
                    // If the tagging API's tags match, this certificate will probably win, so read no lower-ranked
                    // ones.
                    return hinted
                        .as_ref()
                        .is_some_and(|hinted| self.search.admits(hinted));
                }
                _ => return true,
            }
            false
        });
        if reads.is_empty() {
            Ok(best)
        } else {
            Err(Unsettled::Needs(reads))
        }
    }

    pub fn covers(&self, position: usize, name: &str) -> Result<bool, Unsettled> {
        let certificate = &self.catalog.certificates[position];
        match (certificate.cover(name), certificate.possible_cover(name)) {
            (None, Some(_)) => Err(Unsettled::Needs(vec![Read::Names(position)])),
            (cover, _) => Ok(cover.is_some()),
        }
    }

    pub fn uncovered_hosts(&self, positions: &[usize]) -> Result<Vec<&'a str>, Unsettled> {
        let mut uncovered = Vec::new();
        for host in &self.search.hosts {
            let is_sure = positions
                .iter()
                .any(|&position| self.catalog.certificates[position].covers(host));
            if !is_sure
                && !all(positions
                    .iter()
                    .map(|&position| self.covers(position, host)))?
                .contains(&true)
            {
                uncovered.push(host.as_str());
            }
        }
        Ok(uncovered)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::resources::certificate::{
        CertificateQuery, Domains, EXCLUDING_TAGS, Held, Listener, Origin, UnlistedNames,
    };
    use crate::resources::{Scope, TagSelector, Tags};

    const NOW: i64 = 1000;

    fn list(text: &str) -> Vec<String> {
        text.split(',').map(String::from).collect()
    }

    /// Builds a valid, Amazon-issued RSA certificate from `text`: an ARN, domain names, and words that modify it.
    fn certificate(text: &str) -> Certificate {
        let words: Vec<&str> = text.split_whitespace().collect();
        let has = |word| words.contains(&word);
        Certificate {
            planned: None,
            arn: words[0].into(),
            domain_name: list(words[1]).remove(0),
            names: list(words[1]),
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
            key: match (has("ec"), has("4096")) {
                (true, _) => Key::Ec,
                (_, true) => Key::Rsa4096,
                _ => Key::Rsa,
            },
            unfit: has("acme").then_some("ACM does not hold its key"),
            made_at: has("newer").into(),
            not_before: Some(if has("early") { NOW + 1 } else { 0 }),
            not_after: Some(match (has("expired"), has("soon")) {
                (true, _) => NOW,
                (_, true) => NOW + 1,
                _ => i64::MAX,
            }),
            tags: words
                .iter()
                .find_map(|word| word.split_once('='))
                .map(|(key, value)| Tags::from([(key.into(), value.into())]).into()),
            hinted_tags: words
                .iter()
                .find_map(|word| word.split_once('~'))
                .map(|(key, value)| Tags::from([(key.into(), value.into())]).into()),
            excluding_tag: has("retired").then_some(EXCLUDING_TAGS[0].1),
        }
    }

    pub struct Case<'a> {
        pub domains: &'a str,
        pub listing: &'a str,
        pub tags: Option<&'a str>,
        pub scope: &'a str,
        pub listener: Listener,
        pub hosts: &'a [&'a str],
        /// The certificate ARNs that the object already has, and the domains that they were chosen for.
        pub held: Option<(&'a str, &'a str)>,
        pub knows_marks: bool,
    }

    impl<'a> Case<'a> {
        pub fn new(domains: &'a str, listing: &'a str) -> Self {
            Self {
                domains,
                listing,
                tags: None,
                scope: "",
                listener: Listener::Https,
                hosts: &[],
                held: None,
                knows_marks: true,
            }
        }
    }

    pub fn chosen(case: &Case<'_>) -> String {
        let search = CertificateSearch {
            query: CertificateQuery {
                domains: Domains::parse(case.domains).unwrap(),
                tags: case.tags.map(|tags| TagSelector::parse(tags).unwrap()),
            },
            scope: Scope::parse(case.scope).unwrap(),
            listener: case.listener,
            hosts: case.hosts.iter().map(ToString::to_string).collect(),
            held: case.held.map(|(arns, domains)| Held {
                arns: list(arns),
                domains: Domains::parse(domains).unwrap(),
            }),
        };
        let certificates: Vec<Certificate> = case.listing.split(';').map(certificate).collect();
        let exclusions_failure = (!case.knows_marks).then_some(&AwsError::TooSlow);
        match choose(
            &search,
            Catalog {
                certificates: &certificates,
                exclusions_failure,
                now: NOW,
            },
        ) {
            Progress::Needs(reads) => format!("{reads:?}"),
            Progress::Done(Ok(choice)) => {
                let deferral = choice
                    .deferral
                    .map(|deferral| format!(" deferred: {}", deferral.why));
                let uncovered = choice
                    .uncovered_hosts
                    .iter()
                    .map(|host| format!(" without {host}"));
                choice.arns.join(",") + &deferral.into_iter().chain(uncovered).collect::<String>()
            }
            Progress::Done(Err(error)) => format!("{error:?}").replace("\\\"", "'"),
        }
    }

    #[test]
    fn with_a_scope_the_tagging_api_rules_out_and_acm_confirms_the_winner() {
        // In these cases, `key~value` is a tag from the tagging API, and `key=value` is a tag from ACM.
        for (listing, expected) in [
            ("a x.com;b x.com newer", "[HintedTags(1), HintedTags(0)]"),
            (
                "a x.com env~prod;b x.com newer env~dev;c x.com ec app~x",
                "[Tags(0)]",
            ),
            ("a x.com env=prod;b x.com newer env~dev", "a"),
            ("a x.com app=x;b x.com newer env~prod env=dev", "a"),
            (
                "a x.com env~dev",
                "a covers it, but it has the tag 'env=dev', and this cluster's scope is env=prod",
            ),
        ] {
            let answer = chosen(&Case {
                scope: "env=prod",
                ..Case::new("x.com", listing)
            });
            assert!(
                answer == expected || (expected.len() > 40 && answer.contains(expected)),
                "{listing}: {answer}"
            );
        }
    }

    #[test]
    fn a_key_of_4096_bits_is_left_out_only_for_a_tls_listener() {
        for (listener, expected) in [(Listener::Https, "a"), (Listener::Tls, "b")] {
            assert_eq!(
                chosen(&Case {
                    listener,
                    ..Case::new("x.com", "a x.com 4096;b x.com ec")
                }),
                expected
            );
        }
    }

    #[test]
    fn a_host_is_only_called_uncovered_once_all_names_are_read() {
        for (listing, expected) in [
            ("a x.com,*.x.com", "a without y.com"),
            ("a x.com cut", "[Names(0)]"),
        ] {
            assert_eq!(
                chosen(&Case {
                    hosts: &["w.x.com", "y.com"],
                    ..Case::new("x.com", listing)
                }),
                expected
            );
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
            ("a *.x.com private", "b s.x.com retired"),
            ("a *.x.com private", "b s.x.com elbv2.k8s.aws/cluster=blue"),
        ] {
            for listing in [format!("{better};{worse}"), format!("{worse};{better}")] {
                assert_eq!(chosen(&Case::new("S.x.com", &listing)), "a", "{listing}");
            }
        }
    }

    #[test]
    fn certificates_come_in_the_order_of_their_domains_without_repeats() {
        assert_eq!(
            chosen(&Case::new(
                "s.x.com, x.com, t.x.com, *.x.com",
                "apex x.com;wild *.x.com"
            )),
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
            assert_eq!(
                chosen(&Case {
                    tags,
                    ..Case::new("s.x.com", listing)
                }),
                expected,
                "{listing}"
            );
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
                "s.x.com",
                None,
                "a *.x.com retired",
                "it has the tag arnhook.dev/retired",
            ),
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
            let answer = chosen(&Case {
                tags,
                ..Case::new(domain, listing)
            });
            assert!(
                answer.contains("NotCovered") && answer.contains(words),
                "{listing}: {answer}"
            );
        }
    }
}
