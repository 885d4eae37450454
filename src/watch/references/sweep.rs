//! Holding references against AWS, with calls that admissions can spare.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use crate::aws::Aws;
use crate::kinds::binding::state::State;
use crate::kinds::reference::{Finding, Reference, Wanted};
use crate::policy::Policy;
use crate::resources::certificate::CertificateSearch;
use crate::resources::load_balancer::{self, NoSecurityGroups};
use crate::resources::target_group::GroupArn;
use crate::resources::{AwsError, Role};
use crate::watch::bindings::sweep::role_refusal;

/// For each group that exists.
type SecurityGroups = HashMap<GroupArn, Result<Vec<String>, NoSecurityGroups>>;

pub struct Swept {
    /// One for each reference.
    pub findings: Vec<Finding>,
    pub acm_calls: usize,
}

async fn sweep(
    aws: &Aws,
    references: &[Arc<Reference>],
    policy: Option<&Policy>,
    max_age: Duration,
    deadline: Instant,
) -> Swept {
    let in_full = |search: &CertificateSearch| CertificateSearch {
        held: None,
        ..search.clone()
    };
    let mut queries = HashSet::new();
    let mut by_role: HashMap<Option<&Role>, Vec<&GroupArn>> = HashMap::new();
    let refusal = |reference: &Reference, role: &Option<Role>| {
        role_refusal(&reference.namespace, role.as_ref()?, policy)
    };
    for reference in references {
        match &reference.wanted {
            Ok(Wanted::Certificates(search)) => queries.extend([search.clone(), in_full(search)]),
            Ok(Wanted::SecurityGroups { group, role, .. })
                if refusal(reference, role).is_none() =>
            {
                by_role.entry(role.as_ref()).or_default().push(group)
            }
            _ => {}
        }
    }
    let own = aws.account(None);
    let accounts = by_role
        .into_iter()
        .map(async |(role, arns)| (role, security_groups(aws, role, &arns, deadline).await));
    let (certificates, accounts) = tokio::join!(
        own.certificates
            .survey(queries.iter().collect(), max_age, deadline),
        join_all(accounts)
    );
    let accounts: HashMap<Option<&Role>, _> = accounts.into_iter().collect();
    let judge = |reference: &Reference| match &reference.wanted {
        Err(why) => Some(Finding::Unknown(why.clone())),
        Ok(Wanted::Certificates(search)) => {
            let results = &certificates.results;
            Some(
                reference.against_certificates(results.get(search)?, results.get(&in_full(search))),
            )
        }
        Ok(Wanted::SecurityGroups { group, role, .. }) => {
            if let Some(refusal) = refusal(reference, role) {
                return Some(Finding::Unknown(refusal));
            }
            Some(match accounts.get(&role.as_ref())? {
                Ok(groups) => {
                    let found = groups.get(group).cloned();
                    reference.against_security_groups(
                        group,
                        found.unwrap_or(Err(NoSecurityGroups::NotInService)),
                    )
                }
                Err(failure) => Finding::Unknown(failure.to_string()),
            })
        }
    };
    let unjudged = || Finding::Unknown(AwsError::TooSlow.to_string());
    Swept {
        findings: references
            .iter()
            .map(|reference| judge(reference).unwrap_or_else(unjudged))
            .collect(),
        acm_calls: certificates.calls,
    }
}

/// The same, with a second sweep of each that seems stale unless it `was_known` to be. A deletion between two
/// pages of a listing can hide what is still there, and the first sweep takes tags that are up to `max_age` old.
pub async fn sweep_and_confirm(
    aws: &Aws,
    references: &[Arc<Reference>],
    policy: Option<&Policy>,
    max_age: Duration,
    deadline: Instant,
    was_known: impl Fn(&Reference, &Finding) -> bool,
) -> Swept {
    let mut swept = sweep(aws, references, policy, max_age, deadline).await;
    let (doubtful, slots): (Vec<Arc<Reference>>, Vec<&mut Finding>) = references
        .iter()
        .zip(&mut swept.findings)
        .filter(|(reference, finding)| {
            matches!(finding.state(), State::Replaced | State::Missing)
                && !was_known(reference, finding)
        })
        .map(|(reference, finding)| (reference.clone(), finding))
        .unzip();
    let second = sweep(aws, &doubtful, policy, Duration::ZERO, deadline).await;
    for (slot, finding) in slots.into_iter().zip(second.findings) {
        *slot = finding;
    }
    swept
}

async fn security_groups(
    aws: &Aws,
    role: Option<&Role>,
    arns: &[&GroupArn],
    deadline: Instant,
) -> Result<SecurityGroups, AwsError> {
    let account = aws.account(role);
    let mut groups = account.target_groups.get_all(arns, deadline).await?;
    let wanted: HashSet<&GroupArn> = arns.iter().copied().collect();
    groups.retain(|group| wanted.contains(&group.arn));
    let load_balancers: BTreeSet<String> = groups
        .iter()
        .flat_map(|group| group.load_balancers.iter().cloned())
        .collect();
    let found = account
        .load_balancers
        .get_all(&Vec::from_iter(load_balancers), deadline)
        .await?;
    let of_each = groups.into_iter().map(|group| {
        let load_balancers = group.load_balancers.iter().filter_map(|arn| found.get(arn));
        (
            group.arn.clone(),
            load_balancer::security_groups(load_balancers),
        )
    });
    Ok(of_each.collect())
}
