//! Answers admission requests for bindings. `triage` decides all that it can without AWS, `gather` asks for the AWS
//! data that is needed, and `conclude` decides the rest.

mod allow_from;
mod conclude;
mod denial;
mod edits;
mod gather;
mod misspelling;
mod no_op;
mod occupied;
mod rebind_to;
mod request;
mod restored_name;
mod triage;
mod validate;
mod warnings;

#[cfg(test)]
mod tests;

use self::request::BindingRequest;
use self::triage::{Lookup, Triage};
use super::{BindingApi, View};
use crate::kinds::Request;
use crate::resources::{Facts, Pending};
use crate::verdict::{Outcome, Verdict};

pub fn mutate(
    binding_api: BindingApi,
    request: &Request<'_>,
    facts: &mut Facts,
) -> Result<Verdict, Pending> {
    let view = View::read(request.object);
    let stored = request.stored.map(View::read);
    if let Err(denial) = view.metadata.check_limits() {
        return Ok(Verdict::deny(denial));
    }
    let read = BindingRequest::new(binding_api, request, &view, stored.as_ref());
    let networking = match allow_from::action(&read) {
        Ok(action) => action,
        Err(denial) => return Ok(warnings::add(&read, Verdict::deny(denial))),
    };
    let mut verdict = match triage::triage(&read) {
        Triage::Done(verdict) => verdict,
        Triage::LookUp(lookup) => conclude::conclude(&read, &lookup, facts)?,
    };
    if verdict.denial().is_none()
        && let Err(stop) = restored_name::check(&read, &verdict, facts)
            .and_then(|()| allow_from::carry_out(networking, &read, facts, &mut verdict))
    {
        let mut denied = stop.into_verdict()?;
        denied.selector = verdict.selector;
        denied.found = verdict.found;
        verdict.group.inspect(|group| denied.name_group(group));
        verdict = warnings::add(&read, denied);
    }
    verdict.explain_placeholders(read.placeholders, read.binding.selector_texts());
    if let Some(stored) = read
        .stored
        .as_ref()
        .filter(|_| verdict.outcome == Outcome::Kept)
    {
        edits::keep_contested(&mut verdict, &read.binding, stored);
    }
    if verdict.denial().is_none() {
        rebind_to::receive(&read, &mut verdict);
    }
    let has_name_for_arn = read
        .binding
        .arn_text
        .is_some_and(|text| !text.starts_with("arn:"));
    if has_name_for_arn {
        no_op::restore_times(request, &mut verdict);
    }
    if read.stored.is_none()
        && verdict.denial().is_none()
        && (has_name_for_arn || read.binding.has_selector())
    {
        edits::drop_checkpoint(&mut verdict, &read.binding);
    }
    Ok(verdict)
}

pub fn validate(
    binding_api: BindingApi,
    request: &Request<'_>,
    facts: &mut Facts,
) -> Result<Verdict, Pending> {
    let view = View::read(request.object);
    let stored = request.stored.map(View::read);
    validate::validate(
        &BindingRequest::new(binding_api, request, &view, stored.as_ref()),
        facts,
    )
}
