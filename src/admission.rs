//! Carries a request from the rules to AWS and back. The server and `check` both go through here.

use std::time::Duration;

use tokio::time::Instant;

use crate::aws::Aws;
use crate::decide::validate::{self, Step};
use crate::decide::{self, Lookup, Plan, Request, TagsNeeded, Verdict};
use crate::target_group::{Absence, Group};

/// How long an admission waits for tags that only a warning depends on.
const WARNING_WAIT: Duration = Duration::from_secs(3);

pub async fn mutate(aws: &Aws, request: &Request<'_>, deadline: Instant) -> Verdict {
    match decide::plan(request) {
        Plan::Done(verdict) => verdict,
        // Boxed, so that requests that need no AWS do not carry its large future around.
        Plan::LookUp(lookup) => Box::pin(resolve(aws, request, &lookup, deadline)).await,
    }
}

async fn resolve(aws: &Aws, request: &Request<'_>, lookup: &Lookup, deadline: Instant) -> Verdict {
    match look_up(aws, request, lookup, deadline).await {
        Ok((group, other_is_gone)) => decide::conclude(request, lookup, &group, other_is_gone),
        Err(absence) => {
            let failure = if let Absence::Failed(failure) = &absence { Some(failure) } else { None };
            let place = aws.place(lookup.role.as_ref(), failure, deadline).await;
            decide::explain_absence(request, lookup, absence, place)
        }
    }
}

/// The group, and the answer to [`decide::existence_needed`].
async fn look_up(
    aws: &Aws,
    request: &Request<'_>,
    lookup: &Lookup,
    deadline: Instant,
) -> Result<(Group, bool), Absence> {
    let groups = aws.target_groups(lookup.role.as_ref());
    let preferred = match lookup.preferred() {
        Some(arn) => groups.if_matching(arn, &lookup.selector, deadline).await.map_err(Absence::Failed)?,
        None => None,
    };
    let mut group = match preferred {
        Some(group) => group,
        None if lookup.confined_to.is_some() => return Err(Absence::OutOfBounds),
        None => groups.find(&lookup.selector, deadline).await?,
    };
    match decide::tags_needed(request, &group) {
        TagsNeeded::No => {}
        TagsNeeded::ForWarning => {
            group.tags = groups.tags(&group.arn, deadline.min(Instant::now() + WARNING_WAIT)).await.ok();
        }
        TagsNeeded::ForPolicy => group.tags = Some(groups.tags(&group.arn, deadline).await.map_err(Absence::Failed)?),
    }
    let other_is_gone = match decide::existence_needed(request, lookup, &group) {
        Some(arn) => groups.get(arn, deadline).await.map_err(Absence::Failed)?.is_none(),
        None => false,
    };
    Ok((group, other_is_gone))
}

pub async fn validate(aws: &Aws, request: &Request<'_>, deadline: Instant) -> Verdict {
    let (arn, role) = match validate::plan(request) {
        Step::Done(verdict) => return verdict,
        Step::ReadTags(arn, role) => (arn, role),
    };
    Box::pin(async {
        match aws.target_groups(role.as_ref()).tags(&arn, deadline).await {
            Ok(tags) => validate::conclude(request, &arn, &tags),
            Err(failure) => {
                let place = aws.place(role.as_ref(), Some(&failure), deadline).await;
                validate::without_tags(request, failure, place)
            }
        }
    })
    .await
}
