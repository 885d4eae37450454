//! The admission rules that fill in certificate ARNs from domain names, for any kind that has a [`Descriptor`].

use serde::Serialize;
use serde_json::value::RawValue;

use super::annotations::{DOMAINS, TAGS};
use super::ingress_class_params;
use super::literal::Literal;
use super::not_covered::not_covered;
use crate::kinds::annotations::{FOLLOWED, PREFIX, REFRESH};
use crate::kinds::reference::{self, Decision, Given, Reference, Side, Wanted, unfilled};
use crate::kinds::unknown_annotations::{stem, warn_of_unknown};
use crate::kinds::view::object::View;
use crate::kinds::view::{Metadata, to_json};
use crate::kinds::{Descriptor, Kind, Origin, Request};
use crate::resources::certificate::{
    CertificateError, CertificateQuery, CertificateSearch, Choice, Domains, Held, Listener, RETIRED,
};
use crate::resources::{Facts, Pending, Placeholders, Scope, TagSelector};
use crate::text::{Quoted, edit_distance, quoted_list};
use crate::verdict::{Cause, Concern, Denial, Outcome, Stop, Verdict};

#[derive(Clone, PartialEq, Eq)]
struct Asked {
    query: CertificateQuery,
    listener: Listener,
}

/// One version of an object, with its certificate request and its ARNs. An invalid request is held as an error message.
type CertificateSide<'a> = Side<'a, Result<Asked, String>, Literal>;

/// Builds the certificate search for an object. If `from`, a stored version of the object, has ARNs and asks for
/// the same tags, the search starts from those certificates and looks for their successors.
fn search(
    kind: &'static Descriptor,
    object: &View<'_>,
    Asked { query, listener }: &Asked,
    scope: &Scope,
    from: Option<&CertificateSide<'_>>,
) -> Result<CertificateSearch, Denial> {
    let held = |from: &CertificateSide<'_>| {
        let before = from
            .query
            .as_ref()?
            .as_ref()
            .ok()
            .filter(|before| before.query.tags == query.tags)?;
        Some(Held {
            arns: from.value.as_ref()?.arns(),
            domains: before.query.domains.clone(),
        })
    };
    Ok(CertificateSearch {
        query: query.clone(),
        scope: scope.clone(),
        listener: *listener,
        hosts: kind.hosts_of(object.json)?,
        held: from.and_then(held),
    })
}

fn side<'a>(
    kind: &'static Descriptor,
    object: &'a View<'a>,
    placeholders: Placeholders<'_>,
) -> CertificateSide<'a> {
    let ask = |query: Result<CertificateQuery, String>| {
        Ok(Asked {
            query: query?,
            listener: (kind.listener)(object.json)?,
        })
    };
    Side {
        metadata: &object.metadata,
        query: read_query(&object.metadata, placeholders).map(ask),
        value: kind.field.value(object),
    }
}

fn read_query(
    metadata: &Metadata<'_>,
    placeholders: Placeholders<'_>,
) -> Option<Result<CertificateQuery, String>> {
    let parse = |domains: &str, tags: Option<&str>| {
        let expanded = placeholders.expand(domains);
        let expanded = expanded.map_err(|error| {
            format!("annotation {DOMAINS} is {}, but {error}.", Quoted(domains))
        })?;
        let domains = Domains::parse(&expanded).map_err(|error| {
            format!(
                "annotation {DOMAINS} is {}, which is not a list of domains: {error}.",
                Quoted(domains)
            )
        })?;
        let parse_tags = |text: &str| {
            TagSelector::parse_within(text, placeholders).map_err(|error| {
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
            "annotation {TAGS} does nothing alone: it only filters the certificates that match a list of domains. Add the annotation {DOMAINS}."
        ))),
        (None, None) => None,
    }
}

pub fn mutate(
    kind: &'static Descriptor,
    request: &Request<'_>,
    facts: &mut Facts,
) -> Result<Verdict, Pending> {
    let object = View::read(request.object);
    if let Err(denial) = object.metadata.check_limits() {
        return Ok(Verdict::deny(denial));
    }
    let before = request.stored.map(View::read);
    let placeholders = request.placeholders();
    let mut new = side(kind, &object, placeholders);
    let mut stored = before
        .as_ref()
        .map(|before| side(kind, before, placeholders));
    // Let a change of finalizers through without a lookup, so that the controller is not blocked on an object that has
    // no ARNs yet because it was stored before arnhook handled its kind.
    if let Some(before) = &before
        && !kind.field.is_in_metadata()
        && is_finalizer_write(&object, before)
    {
        return Ok(Verdict::default());
    }
    let is_newly_annotated = stored.as_ref().is_some_and(|stored| stored.query.is_none());
    let overruled = stored
        .as_mut()
        .filter(|_| kind.field.has_no_owner())
        .and_then(|stored| set_aside(&mut new, stored));
    let decision = reference::decision(&new, stored.as_ref(), request.origin, || {
        kind.field.is_set_by_manifest(&object) || (kind.field.has_no_owner() && is_newly_annotated)
    });
    // If the user wrote other ARNs than the stored ones, look the certificates up in ACM instead of restoring the
    // stored ARNs, because the user's ARNs may be those of renewed certificates.
    let held = stored.as_ref().and_then(|stored| stored.value.as_ref());
    let pasted = overruled
        .as_ref()
        .filter(|value| held.is_some_and(|held| !value.agrees_with(&held.arns())));
    let decision = match (pasted, &new.query) {
        (Some(_), Some(query)) => Decision::LookUp(query, Given::Nothing),
        _ => decision,
    };
    let mut verdict = match decision {
        Decision::Leave => match misspelling(&new, stored.as_ref()) {
            None => Verdict::default(),
            Some(key) => {
                let harm = if kind.field.has_no_owner() {
                    "get whichever certificate the controller discovers"
                } else {
                    "serve plaintext"
                };
                let message = format!(
                    "unknown annotation {}, and without a certificate the listener would {harm}. Did you mean {DOMAINS}?",
                    Quoted(key)
                );
                return Ok(Verdict::deny(Denial::new(Cause::Invalid, message)));
            }
        },
        Decision::Keep {
            put_back,
            lost_its_annotation,
        } => {
            let mut verdict = Verdict::allow(Outcome::Kept);
            if let Some(value) = put_back.and_then(Literal::shared) {
                kind.field.set(&object, value, &mut verdict);
            }
            if lost_its_annotation {
                warn_that_it_stays(kind, &object, request.namespace, &mut verdict);
            }
            verdict
        }
        Decision::LookUp(Err(why), _) => Verdict::deny(Denial::new(Cause::Invalid, why.clone())),
        Decision::LookUp(Ok(query), given) => {
            let from = stored
                .as_ref()
                .filter(|stored| reference::follows(&new, stored));
            search(kind, &object, query, placeholders.scope, from)
                .map_err(Stop::from)
                .and_then(|search| allowing_for(pasted, search, facts))
                .and_then(|search| fill_in(kind, &object, &search, &given, facts))
                .or_else(Stop::into_verdict)?
        }
    };
    if let Some(overruled) = overruled.filter(|_| verdict.denial().is_none()) {
        let found = Literal::new(Vec::from_iter(verdict.arn.clone()));
        if !found
            .as_ref()
            .or(held)
            .is_some_and(|ours| overruled.agrees_with(&ours.arns()))
        {
            warn_that_it_was_replaced(kind, &mut verdict);
        }
    }
    let held_none = held.or(new.value.as_ref()).is_none();
    if kind.name == ingress_class_params::CONTROLLER.name
        && request.origin == Origin::ApiServer
        && verdict.outcome == Outcome::Resolved
        && held_none
    {
        verdict.warn(
            Concern::HttpListenerLost,
            ingress_class_params::LOSES_PORT_80,
        );
    }
    verdict.explain_placeholders(
        placeholders,
        [DOMAINS, TAGS].map(|key| object.metadata.annotation(key)),
    );
    let asked = new.query.iter().flatten().next();
    verdict.selector = asked.map(|asked| asked.query.to_string());
    warn_of_unknown(
        &object.metadata,
        &[DOMAINS, TAGS, REFRESH],
        &[FOLLOWED],
        &mut verdict,
    );
    Ok(verdict)
}

/// Decides whether an update may switch to the certificate ARNs that the user `pasted`. It may if ACM's best match is
/// those ARNs. Otherwise `search` keeps the object's current certificates, so that an outdated ARN changes nothing.
fn allowing_for(
    pasted: Option<&Literal>,
    search: CertificateSearch,
    facts: &mut Facts,
) -> Result<CertificateSearch, Stop> {
    let Some(pasted) = pasted else {
        return Ok(search);
    };
    let full = CertificateSearch {
        held: None,
        ..search.clone()
    };
    let choice = facts.certificates.get(None, full.clone())?;
    Ok(
        if choice.is_ok_and(|choice| pasted.agrees_with(&choice.arns)) {
            full
        } else {
            search
        },
    )
}

/// Validates the object in the form in which it will be stored, after all mutating webhooks have run.
pub fn validate(kind: &'static Descriptor, request: &Request<'_>) -> Verdict {
    let (object, before) = (View::read(request.object), request.stored.map(View::read));
    let new = side(kind, &object, request.placeholders());
    let stored = before
        .as_ref()
        .map(|before| side(kind, before, request.placeholders()));
    let harm = "the listener would have no certificate";
    match (
        unfilled::denial(request.origin, &new, stored.as_ref(), DOMAINS, harm),
        kind.validation,
    ) {
        (Some(denial), _) => Verdict::deny(denial),
        (None, Some(validation)) => (validation.rules)(request),
        (None, None) => Verdict::default(),
    }
}

fn is_finalizer_write(new: &View<'_>, old: &View<'_>) -> bool {
    !new.metadata.finalizers().eq(old.metadata.finalizers())
        && new.spec.map(RawValue::get) == old.spec.map(RawValue::get)
        && new.metadata.has_same_annotations(&old.metadata)
}

/// Removes the ARNs that an update changed from `new` and returns them, if arnhook's annotation overrides them. Call
/// this only for a field whose `managedFields` cannot show who set the ARNs.
fn set_aside(new: &mut CertificateSide<'_>, stored: &mut CertificateSide<'_>) -> Option<Literal> {
    if new.value == stored.value || stored.query.is_none() {
        return None;
    }
    // If the stored listeners had different ARNs, arnhook cannot tell which listener had which, so it restores none.
    stored.value.take_if(|value| value.shared().is_none());
    let wins = new.query.is_some() && !stored.metadata.is_being_deleted();
    new.value.take_if(|_| wins)
}

fn warn_that_it_stays(
    kind: &'static Descriptor,
    object: &View<'_>,
    namespace: &str,
    verdict: &mut Verdict,
) {
    let name = object.metadata.name.text().unwrap_or_default();
    match kind.field.removal_by_kubectl() {
        Some((verb, argument)) => verdict.warn_with_command(
            Concern::ValueKept,
            &format!("the certificate stays without {DOMAINS}, so that the listener keeps TLS. To remove it, run:"),
            &format!("{} {argument}", Kind::WithCertificates(kind).kubectl(verb, namespace, name)),
        ),
        None => verdict.warn(Concern::ValueKept, &format!(
            "without {DOMAINS}, the next apply drops any certificate that the manifest does not give"
        )),
    }
}

fn warn_that_it_was_replaced(kind: &Descriptor, verdict: &mut Verdict) {
    let warning = format!(
        "{} held other certificates than the ones that {DOMAINS} selects now, and has been replaced",
        kind.field
    );
    verdict.warn(Concern::ValueReplaced, &warning);
}

/// Returns a newly added annotation key that looks like a misspelling of [`DOMAINS`], if the object has no certificate.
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
    kind: &'static Descriptor,
    object: &View<'_>,
    search: &CertificateSearch,
    given: &Given<'_, Literal>,
    facts: &mut Facts,
) -> Result<Verdict, Stop> {
    let choice = look_up(search, object, facts)?;
    let mut verdict = Verdict::allow(Outcome::Resolved);
    warn_about(&choice, &mut verdict);
    let found = choice.arns;
    let text = found.join(",");
    match given {
        Given::CarriedOver(value) if value.shared() == Some(&text) => {}
        Given::OnCreate(value) | Given::ByManifest(value) if value.agrees_with(&found) => {
            // Keep the ARNs exactly as the user wrote them, so that GitOps tools see no difference.
            if value.shared().is_none() {
                kind.field.set(object, &text, &mut verdict);
            }
        }
        Given::ByManifest(value) => {
            let two = if kind.field.is_in_metadata() {
                "the two annotations"
            } else {
                "the field and the annotation"
            };
            let message = format!(
                "{two} disagree: {} is {}, but {DOMAINS} resolves to {}. Remove the ARNs, or make the domains resolve to those ARNs. \
                 If your chart always renders it, set it empty.",
                kind.field,
                Quoted(value.other_than(&found).unwrap_or_default()),
                choice.planned.as_ref().unwrap_or(&text)
            );
            return Err(Denial::new(Cause::Invalid, message).into());
        }
        Given::OnCreate(_) => {
            kind.field.set(object, &text, &mut verdict);
            warn_that_it_was_replaced(kind, &mut verdict);
        }
        Given::Nothing | Given::CarriedOver(_) => kind.field.set(object, &text, &mut verdict),
    }
    verdict.arn = choice.planned.is_none().then_some(text);
    verdict.planned = choice.planned;
    Ok(verdict)
}

fn warn_about(choice: &Choice, verdict: &mut Verdict) {
    const MAX_HOSTS: usize = 3;
    if let Some(deferral) = &choice.deferral {
        verdict.warn(
            Concern::ValueKept,
            &format!("the certificate stays, because {}", deferral.why),
        );
    } else if let Some(failure) = &choice.exclusions_failure {
        verdict.warn(Concern::CertificateTagsUnread, &format!(
            "the chosen certificate may have the tag {RETIRED}, or be one that the controller will delete, because its tags were not read: {failure}"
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
        verdict.warn(
            Concern::HostNotCovered,
            &format!(
                "{DOMAINS} gives no certificate for the host {}{more}; add each host to that annotation",
                quoted_list(named, "or")
            ),
        );
    }
}

fn look_up(
    search: &CertificateSearch,
    object: &View<'_>,
    facts: &mut Facts,
) -> Result<Choice, Stop> {
    let query = &search.query;
    match facts.certificates.get(None, search.clone())? {
        Ok(choice) => Ok(choice),
        Err(CertificateError::Failed(failure)) => {
            Err(Stop::aws(facts, None, &query.in_words(), &failure))
        }
        Err(CertificateError::NotCovered { domain, closest }) => {
            let location = facts.locations.get(None, None)?;
            let written = object.metadata.annotation(TAGS).unwrap_or_default();
            if let Some(mistake) = query
                .tags
                .as_ref()
                .and_then(|tags| tags.likely_mistake(written))
            {
                let message = format!(
                    "no certificate for {} in {location} matches the annotation {TAGS}: {mistake}",
                    Quoted(&domain)
                );
                return Err(Denial::new(Cause::NotFound, message)
                    .looked_in(&location)
                    .into());
            }
            let tags = query
                .tags
                .as_ref()
                .map(|tags| format!(" with tags {}", Quoted(&tags.to_string())));
            let searched = format!("{} in {location}", tags.unwrap_or_default());
            let message = format!(
                "{} Check the domain, account and region, or have ACM issue or import a certificate for it.",
                not_covered(&domain, &searched, &closest)
            );
            Err(Denial::new(Cause::NotFound, message)
                .looked_in(&location)
                .into())
        }
    }
}

/// The certificates of an object that was read from a file: which ARNs it has, who set them, and what it asks for.
pub struct Usage {
    pub held: Vec<String>,
    pub is_set_by_manifest: bool,
    /// The certificate search that the object's annotations ask for. The search ignores the object's current ARNs.
    pub search: Option<CertificateSearch>,
}

pub fn usage(kind: &'static Descriptor, request: &Request<'_>) -> Usage {
    let object = View::read(request.object);
    let side = side(kind, &object, request.placeholders());
    let query = side.query.and_then(Result::ok);
    Usage {
        held: side.value.iter().flat_map(Literal::arns).collect(),
        is_set_by_manifest: side.value.is_some()
            && !kind.field.has_no_owner()
            && (request.origin == Origin::Manifest || kind.field.is_set_by_manifest(&object)),
        search: query
            .and_then(|query| search(kind, &object, &query, &request.settings.scope, None).ok()),
    }
}

/// Whether the object's listeners have different certificates. arnhook's annotation gives every listener the same.
pub fn is_mixed(kind: &Descriptor, object: &RawValue) -> bool {
    let value = kind.field.value(&View::read(object));
    value.is_some_and(|value| value.shared().is_none())
}

/// Returns what the watcher and `status` need to check a stored object's certificates, if the object asks for any.
pub fn stored_reference(
    kind: &'static Descriptor,
    object: &impl Serialize,
    scope: &Scope,
) -> Option<Reference> {
    let json = to_json(object);
    let object = View::read(&json);
    let side = side(
        kind,
        &object,
        scope.placeholders(object.metadata.namespace.text().unwrap_or_default()),
    );
    let wanted = |query| match search(kind, &object, &query, scope, Some(&side)) {
        Ok(_) if is_mixed(kind, &json) => Err(format!(
            "the object's listeners hold different certificates, so it was stored without passing through arnhook's webhook. Apply it again, or give the annotation {REFRESH} a new value."
        )),
        Ok(search) => Ok(Wanted::Certificates(search)),
        Err(denial) => Err(denial.message().to_owned()),
    };
    Reference::new(
        Kind::WithCertificates(kind),
        &object.metadata,
        side.query.clone()?.and_then(wanted),
        side.value.iter().flat_map(Literal::arns).collect(),
        kind.field.is_set_by_manifest(&object),
    )
}
