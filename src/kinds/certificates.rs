//! Certificates by domain, on Ingresses and Services. Both kinds keep them in an annotation.

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::annotations::{FOLLOWED, PREFIX, REFRESH, stem, warn_of_unknown};
use super::reference::{self, Given, Reference, Side, Step, Wanted};
use super::view::{Field, Metadata, to_json};
use super::{Kind, Request, ingress};
use crate::resources::certificate::{
    CertificateError, CertificateQuery, CertificateSearch, Choice, Domains, Held, Listener,
    RETIRED, agree,
};
use crate::resources::{Facts, Pending, TagSelector};
use crate::text::{Quoted, edit_distance, list_items, quoted_list};
use crate::verdict::{Cause, Denial, Outcome, Stop, Verdict};

pub const DOMAINS: &str = "arnhook.dev/certificate-domains";
pub const TAGS: &str = "arnhook.dev/certificate-tags";
pub const INGRESS_FIELD: &str = "alb.ingress.kubernetes.io/certificate-arn";
pub const SERVICE_FIELD: &str = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert";

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct View<'a> {
    metadata: Field<'a, Metadata<'a>>,
}

/// A query that cannot be read is the reason why.
type CertificateSide<'a> = Side<'a, Result<CertificateQuery, String>, &'a str>;

/// The annotation that upstream reads.
pub fn field(kind: Kind) -> &'static str {
    if kind == Kind::Ingress {
        INGRESS_FIELD
    } else {
        SERVICE_FIELD
    }
}

pub fn listener(kind: Kind) -> Listener {
    if kind == Kind::Ingress {
        Listener::Https
    } else {
        Listener::Tls
    }
}

/// `from` is the version of the object to follow from.
fn search(
    kind: Kind,
    object: &RawValue,
    query: &CertificateQuery,
    from: Option<&CertificateSide<'_>>,
) -> CertificateSearch {
    let held = |from: &CertificateSide<'_>| {
        let before = from
            .query
            .as_ref()?
            .as_ref()
            .ok()
            .filter(|before| before.tags == query.tags)?;
        Some(Held {
            arns: arns(from.value?),
            domains: before.domains.clone(),
        })
    };
    CertificateSearch {
        query: query.clone(),
        listener: listener(kind),
        hosts: ingress::hosts(object),
        held: from.and_then(held),
    }
}

fn read_metadata(json: &RawValue) -> Metadata<'_> {
    Field::<View<'_>>::read(json)
        .or_default()
        .metadata
        .or_default()
}

fn side<'a>(kind: Kind, metadata: &'a Metadata<'a>) -> CertificateSide<'a> {
    let value = metadata
        .annotation(field(kind))
        .filter(|text| !text.trim().is_empty());
    Side {
        metadata,
        query: read_query(metadata),
        value,
    }
}

fn read_query(metadata: &Metadata<'_>) -> Option<Result<CertificateQuery, String>> {
    let parse = |domains: &str, tags: Option<&str>| {
        let domains = Domains::parse(domains).map_err(|error| {
            format!(
                "annotation {DOMAINS} is {}, which is not a list of domains: {error}.",
                Quoted(domains)
            )
        })?;
        let parse_tags = |text: &str| {
            TagSelector::parse(text).map_err(|error| {
                format!(
                    "annotation {TAGS} is {}, which is not a tag selector: {error}.",
                    Quoted(text)
                )
            })
        };
        Ok(CertificateQuery {
            domains,
            tags: tags.map(parse_tags).transpose()?,
        })
    };
    match (metadata.annotation(DOMAINS), metadata.annotation(TAGS)) {
        (Some(domains), tags) => Some(parse(domains, tags)),
        (None, Some(_)) => Some(Err(format!(
            "annotation {TAGS} only narrows down the certificates for some domains. Add the annotation {DOMAINS}."
        ))),
        (None, None) => None,
    }
}

fn manifest_sets(kind: Kind, metadata: &Metadata<'_>) -> bool {
    metadata.manifest_sets(&["metadata", "annotations", field(kind)], None)
}

pub fn arns(value: &str) -> Vec<String> {
    list_items(value).map(str::to_owned).collect()
}

/// The ARNs that an object holds.
pub fn held(kind: Kind, object: &RawValue) -> Vec<String> {
    arns(
        read_metadata(object)
            .annotation(field(kind))
            .unwrap_or_default(),
    )
}

/// `place` is empty, or says where we looked.
pub fn not_covered(domain: &str, place: &str, closest: &[String]) -> String {
    let closest: String = closest
        .iter()
        .flat_map(|sentence| [" ", sentence])
        .collect();
    format!(
        "no usable certificate{place} covers {}.{closest}",
        Quoted(domain)
    )
}

pub fn mutate(kind: Kind, request: &Request<'_>, facts: &mut Facts) -> Result<Verdict, Pending> {
    let (metadata, stored) = (
        read_metadata(request.object),
        request.stored.map(read_metadata),
    );
    let (new, stored) = (
        side(kind, &metadata),
        stored.as_ref().map(|stored| side(kind, stored)),
    );
    let mut verdict = match reference::step(&new, stored.as_ref(), || {
        manifest_sets(kind, &metadata)
    }) {
        Step::Leave => match misspelling(&new, stored.as_ref()) {
            None => Verdict::default(),
            Some(key) => {
                let message = format!(
                    "unknown annotation {}, and without a certificate the listener would serve plaintext. Did you mean {DOMAINS}?",
                    Quoted(key)
                );
                return Ok(Verdict::deny(Denial::new(Cause::Invalid, message)));
            }
        },
        Step::Keep {
            put_back,
            lost_its_annotation,
        } => {
            let mut verdict = Verdict::allow(Outcome::Kept);
            if let Some(value) = put_back {
                set(&mut verdict, kind, &metadata, value);
            }
            if lost_its_annotation {
                let name = metadata.name.text().unwrap_or_default();
                verdict.warn_with_command(
                    &format!("the certificate stays without {DOMAINS}, so that the listener keeps TLS. To remove it, run:"),
                    &format!("{} {}-", kind.kubectl("annotate", request.namespace, name), field(kind)),
                );
            }
            verdict
        }
        Step::LookUp(Err(why), _) => Verdict::deny(Denial::new(Cause::Invalid, why.clone())),
        Step::LookUp(Ok(query), given) => {
            let from = stored
                .as_ref()
                .filter(|stored| reference::follows(&new, stored));
            let search = search(kind, request.object, query, from);
            fill_in(kind, &metadata, &search, &given, facts).or_else(Stop::into_verdict)?
        }
    };
    verdict.selector = new.query.iter().flatten().map(ToString::to_string).next();
    warn_of_unknown(
        &metadata,
        &[DOMAINS, TAGS, REFRESH],
        &[FOLLOWED],
        &mut verdict,
    );
    Ok(verdict)
}

/// A new key that was surely meant to be [`DOMAINS`], on an object that has no certificate.
fn misspelling<'a>(
    new: &CertificateSide<'a>,
    stored: Option<&CertificateSide<'_>>,
) -> Option<&'a str> {
    const MAX_EDITS: usize = 2;
    if new.value.is_some() || stored.is_some_and(|stored| stored.metadata.is_being_deleted()) {
        return None;
    }
    new.metadata.annotation_keys().find(|key| {
        key.starts_with(PREFIX)
            && stored.is_none_or(|stored| stored.metadata.annotation_field(key).is_none())
            && (stem(key).contains("domain")
                || edit_distance(&stem(key), &stem(DOMAINS)) <= MAX_EDITS)
    })
}

fn fill_in(
    kind: Kind,
    metadata: &Metadata<'_>,
    search: &CertificateSearch,
    given: &Given<'_, &str>,
    facts: &mut Facts,
) -> Result<Verdict, Stop> {
    let choice = look_up(search, facts)?;
    let mut verdict = Verdict::allow(Outcome::Resolved);
    warn_about(&choice, &mut verdict);
    let found = choice.arns;
    let text = found.join(",");
    match given {
        Given::CarriedOver(value) if **value == text => {}
        // The user's own spelling stays, so that GitOps tools see no difference.
        Given::OnCreate(value) | Given::ByManifest(value) if agree(&arns(value), &found) => {}
        Given::ByManifest(value) => {
            let message = format!(
                "the two annotations disagree: {} is {}, but {DOMAINS} means {text}. Remove the first, or make both mean the same certificates. \
                 If your chart always renders it, set it empty.",
                field(kind),
                Quoted(value)
            );
            return Err(Denial::new(Cause::Invalid, message).into());
        }
        Given::OnCreate(_) => {
            set(&mut verdict, kind, metadata, &text);
            verdict.warn(&format!(
                "{} held other certificates than {DOMAINS} means now, and has been replaced",
                field(kind)
            ));
        }
        Given::Nothing | Given::CarriedOver(_) => set(&mut verdict, kind, metadata, &text),
    }
    verdict.arn = Some(text);
    Ok(verdict)
}

fn warn_about(choice: &Choice, verdict: &mut Verdict) {
    const MAX_HOSTS: usize = 3;
    if let Some(deferral) = &choice.deferral {
        verdict.warn(&format!("the certificate stays, because {}", deferral.why));
    } else if let Some(failure) = &choice.marks_failure {
        verdict.warn(&format!(
            "the chosen certificate may have the tag {RETIRED}, or be one that the controller will delete: {failure}"
        ));
    }
    let hosts = &choice.uncovered_hosts;
    if !hosts.is_empty() {
        let (named, others) = hosts.split_at(hosts.len().min(MAX_HOSTS));
        let more = if others.is_empty() {
            String::new()
        } else {
            format!(", nor {} more", others.len())
        };
        verdict.warn(&format!(
            "{DOMAINS} gives no certificate for the host {}{more}; add it there",
            quoted_list(named, "or")
        ));
    }
}

fn look_up(search: &CertificateSearch, facts: &mut Facts) -> Result<Choice, Stop> {
    let query = &search.query;
    match facts.certificates.get(None, search.clone())? {
        Ok(choice) => Ok(choice),
        Err(CertificateError::Failed(failure)) => {
            Err(Stop::aws(facts, None, &query.in_words(), &failure))
        }
        Err(CertificateError::NotCovered { domain, closest }) => {
            let scope = facts.scopes.get(None, None)?;
            let tags = query
                .tags
                .as_ref()
                .map(|tags| format!(" with tags {}", Quoted(&tags.to_string())));
            let place = format!("{} in {scope}", tags.unwrap_or_default());
            let message = format!(
                "{} Check the domain, account and region, or have ACM issue or import a certificate for it.",
                not_covered(&domain, &place, &closest)
            );
            Err(Denial::new(Cause::NotFound, message)
                .looked_in(&scope)
                .into())
        }
    }
}

fn set(verdict: &mut Verdict, kind: Kind, metadata: &Metadata<'_>, value: &str) {
    if metadata.annotation_keys().next().is_some() {
        verdict.set(&["metadata", "annotations", field(kind)], value);
    } else {
        verdict.set(&["metadata", "annotations"], json!({field(kind): value}));
    }
}

/// What the watcher and `status` keep of a stored object, if it asks for certificates.
pub fn stored_reference(kind: Kind, object: &impl Serialize) -> Option<Reference> {
    let json = to_json(object);
    let metadata = read_metadata(&json);
    let side = side(kind, &metadata);
    let wanted = |query| Wanted::Certificates(search(kind, &json, &query, Some(&side)));
    Reference::new(
        kind,
        &metadata,
        side.query.clone()?.map(wanted),
        arns(side.value.unwrap_or_default()),
        manifest_sets(kind, &metadata),
    )
}
