//! Carries a request from the rules to AWS and back.

use tokio::time::Instant;

use crate::aws::Aws;
use crate::kinds::{Kind, Phase, Request};
use crate::resources::{Facts, Pending};
use crate::verdict::Verdict;

/// Runs the kind's rules until they have all the facts that they ask for. They read the object anew each
/// time, so that an admission which waits for AWS holds only its JSON.
pub async fn decide(
    aws: &Aws,
    kind: Kind,
    phase: Phase,
    request: &Request<'_>,
    deadline: Instant,
) -> Verdict {
    let mut facts = Facts::default();
    loop {
        match kind.judge(phase, request, &mut facts) {
            Ok(verdict) => return verdict,
            Err(Pending { .. }) => aws.look_up(&mut facts, deadline).await,
        }
    }
}
