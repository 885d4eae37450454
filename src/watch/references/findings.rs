//! Compares the certificates and security group rules that arnhook filled in with what AWS has now. It uses only the
//! AWS calls that admission requests leave unused.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use tokio::time::Instant;

use crate::aws::Account;
use crate::kinds::reference::{Finding, Reference, Wanted};
use crate::resources::AwsError;
use crate::resources::certificate::CertificateSearch;
use crate::resources::load_balancer::{self, NoSecurityGroups};
use crate::resources::target_group::GroupArn;

/// The security groups of each existing target group's load balancers, by the target group's ARN.
type SecurityGroups = HashMap<GroupArn, Result<Vec<String>, NoSecurityGroups>>;

/// Compares each filled-in certificate or security group rule with AWS. Returns the results, and the number of AWS
/// calls made for certificates. With `may_hint`, certificate tags may come from the tagging API, which can lag.
pub async fn find(
    account: &Account,
    references: &[Arc<Reference>],
    may_hint: bool,
    deadline: Instant,
) -> (Vec<Finding>, usize) {
    let in_full = |search: &CertificateSearch| CertificateSearch {
        held: None,
        ..search.clone()
    };
    let mut searches = HashSet::new();
    let mut groups = HashSet::new();
    for wanted in references.iter().flat_map(|reference| &reference.wanted) {
        match wanted {
            Wanted::Certificates(search) => searches.extend([search.clone(), in_full(search)]),
            Wanted::SecurityGroups { group, .. } => groups.extend([group]),
        }
    }
    let certificates = account
        .certificates
        .find_all(searches.iter().collect(), may_hint, deadline)
        .await;
    let security_groups = security_groups(account, &groups, deadline).await;
    let finding = |reference: &Arc<Reference>| match (&reference.wanted, &security_groups) {
        (Err(why), _) => Finding::Unknown(why.clone()),
        (Ok(Wanted::Certificates(search)), _) => match certificates.results.get(search) {
            Some(followed) => {
                reference.against_certificates(followed, certificates.results.get(&in_full(search)))
            }
            None => Finding::Unknown(AwsError::TooSlow.to_string()),
        },
        (Ok(Wanted::SecurityGroups { group, .. }), Ok(by_group)) => {
            reference.against_security_groups(group, by_group.get(group).cloned())
        }
        (Ok(Wanted::SecurityGroups { .. }), Err(failure)) => Finding::Unknown(failure.to_string()),
    };
    (references.iter().map(finding).collect(), certificates.calls)
}

async fn security_groups(
    account: &Account,
    arns: &HashSet<&GroupArn>,
    deadline: Instant,
) -> Result<SecurityGroups, AwsError> {
    if arns.is_empty() {
        return Ok(SecurityGroups::new());
    }
    let mut groups = account
        .target_groups
        .get_all(&Vec::from_iter(arns.iter().copied()), deadline)
        .await?;
    groups.retain(|group| arns.contains(&group.arn));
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
