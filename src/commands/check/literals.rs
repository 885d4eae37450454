//! Implements `check --verify-arns`, which checks that ARNs written in manifests exist. The webhook never checks that.

use serde_json::value::RawValue;

use crate::kinds::binding::{Binding, SelectorError, View, controller_rules};
use crate::kinds::certificates;
use crate::kinds::{Kind, Origin};
use crate::resources::certificate::{self, Detail};
use crate::resources::target_group::GroupArn;
use crate::resources::{Facts, Pending};
use crate::text::Quoted;
use crate::verdict::{Cause, Denial, Stop, Verdict};

/// Looks up the literal ARNs in `object`. The returned admission result contains the ARNs if they were found.
pub fn verify(kind: Kind, object: &RawValue, facts: &mut Facts) -> Result<Verdict, Pending> {
    let found = match kind {
        Kind::Binding(api) => group(
            &Binding::read(api, &View::read(object)),
            Origin::of(object),
            facts,
        ),
        Kind::WithCertificates(kind) => all_certificates(&kind.field.arns(object), facts),
    };
    found.map_or_else(Stop::into_verdict, |arn| {
        let mut verdict = Verdict::default();
        verdict.arn = arn;
        Ok(verdict)
    })
}

fn group(binding: &Binding<'_>, origin: Origin, facts: &mut Facts) -> Result<Option<String>, Stop> {
    let Some(arn) = binding.arn_text.map(str::trim).and_then(GroupArn::parse) else {
        return Ok(None);
    };
    let role = binding.role().map_err(SelectorError::from)?;
    let found = facts
        .groups_by_arn
        .get(role.as_ref(), arn.clone())?
        .map_err(|failure| Stop::aws(facts, role.as_ref(), arn.as_str(), &failure))?;
    if let Some(group) = found {
        return match controller_rules::refusal(binding, Some(&group))
            .filter(|_| origin == Origin::Manifest)
        {
            Some(refusal) => Err(Denial::new(Cause::Unusable, refusal).into()),
            None => Ok(Some(arn.to_string())),
        };
    }
    let location = facts.locations.get(role.as_ref(), None)?;
    let message = format!(
        "{arn} was not found in {location}. If the group was replaced, give its name or tags instead of its ARN."
    );
    Err(Denial::new(Cause::NotFound, message).into())
}

fn all_certificates(arns: &[String], facts: &mut Facts) -> Result<Option<String>, Stop> {
    // Skip server certificates that were uploaded to IAM, because ACM does not know them.
    let in_acm: Vec<&String> = arns
        .iter()
        .filter(|arn| !arn.contains(":server-certificate/"))
        .collect();
    let answers: Vec<_> = in_acm
        .iter()
        .map(|&arn| {
            facts
                .certificates_by_arn
                .get(None, (arn.clone(), Detail::Summary))
        })
        .collect();
    for (arn, answer) in in_acm.iter().zip(answers) {
        let asked = format!("certificate {}", Quoted(arn));
        let Some(found) = answer?.map_err(|failure| Stop::aws(facts, None, &asked, &failure))?
        else {
            let location = facts.locations.get(None, None)?;
            let message = format!(
                "{asked} was not found in {location}. If it was replaced, give its domain in {} instead.",
                certificates::DOMAINS
            );
            return Err(Denial::new(Cause::NotFound, message).into());
        };
        if let Some(fault) = found.fault(certificate::now()) {
            return Err(
                Denial::new(Cause::Unusable, format!("{asked} cannot be used: {fault}.")).into(),
            );
        }
    }
    Ok((!in_acm.is_empty()).then(|| arns.join(",")))
}
