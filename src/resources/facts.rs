//! The answers that AWS and Kubernetes have given during one admission request.
//!
//! The admission rules do no I/O, and read these answers instead. If an answer is missing, the question is recorded and
//! the rules stop with [`Pending`]. arnhook then looks up all recorded questions together, and runs the rules again
//! from the start.

use std::sync::Arc;

use super::certificate::{
    Certificate, CertificateError, CertificateResult, CertificateSearch, Detail,
};
use super::load_balancer::LoadBalancer;
use super::target_group::{
    Group, GroupArn, LookupError, OwnSource, OwnUnreadable, Selector, Target,
};
use super::{AwsError, AwsLocation, Role, Tags};

/// Signals that the admission rules need an answer that has not been looked up yet.
#[derive(Debug)]
pub struct Pending(());

/// The AWS and Kubernetes lookups that the admission rules need for one request, and the results of those lookups.
/// Each kind of lookup has its own table.
#[derive(Default)]
pub struct Facts {
    pub groups: Table<Selector, Result<Group, LookupError>>,
    /// Target groups by ARN. The answer is `None` if the searched account and region have no such target group.
    pub groups_by_arn: Table<GroupArn, Result<Option<Group>, AwsError>>,
    pub group_tags: Table<(GroupArn, Need), Result<Arc<Tags>, AwsError>>,
    pub targets: Table<GroupArn, Result<Arc<[Target]>, AwsError>>,
    /// The IP addresses or instance IDs that belong to this cluster. Only the webhook reads them, from Kubernetes.
    pub own_targets: Table<OwnSource, Result<Vec<String>, OwnUnreadable>>,
    /// Load balancers by ARN. The answer is `None` if the load balancer does not exist.
    pub load_balancers: Table<String, Result<Option<LoadBalancer>, AwsError>>,
    pub certificates: Table<CertificateSearch, CertificateResult>,
    /// Certificates by ARN, or `None` for a deleted certificate. `Detail::Full` includes all domain names and tags.
    pub certificates_by_arn: Table<(String, Detail), Result<Option<Certificate>, AwsError>>,
    /// All of an account's certificates. Only `arnhook check` asks for them, to work out which certificates will exist
    /// after a Terraform plan is applied.
    pub certificate_listing:
        Table<(), Result<Arc<super::certificate::CertificateListing>, AwsError>>,
    /// The AWS account and region to name in a denial. If the key is a permission error, the answer also names the IAM
    /// identity that was denied.
    pub locations: Table<Option<AwsError>, AwsLocation>,
}

impl Facts {
    /// Answers every open question for AWS with `AwsError::Unchecked`, without calling AWS.
    pub fn leave_unchecked(&mut self, why: &str) {
        let unchecked = || AwsError::Unchecked(why.to_owned());
        let Self {
            groups,
            groups_by_arn,
            group_tags,
            targets,
            own_targets: _,
            load_balancers,
            certificates,
            certificates_by_arn,
            certificate_listing,
            locations,
        } = self;
        groups.answer_with(|_| Err(LookupError::Failed(unchecked())));
        groups_by_arn.answer_with(|_| Err(unchecked()));
        group_tags.answer_with(|_| Err(unchecked()));
        targets.answer_with(|_| Err(unchecked()));
        load_balancers.answer_with(|_| Err(unchecked()));
        certificates.answer_with(|_| Err(CertificateError::Failed(unchecked())));
        certificates_by_arn.answer_with(|_| Err(unchecked()));
        certificate_listing.answer_with(|()| Err(unchecked()));
        locations.answer_with(|_| AwsLocation::default());
    }

    /// Returns the target group with `arn`. No call is needed if a lookup by name or tags has already found it.
    pub fn group(
        &mut self,
        role: Option<&Role>,
        arn: &GroupArn,
    ) -> Result<Result<Option<Group>, AwsError>, Pending> {
        let mut found = self
            .groups
            .0
            .iter()
            .filter_map(|entry| entry.answer.as_ref()?.as_ref().ok());
        match found.find(|group| group.arn == *arn) {
            Some(group) => Ok(Ok(Some(group.clone()))),
            None => self.groups_by_arn.get(role, arn.clone()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    ForVerdict,
    /// The answer is needed only for a warning, not to allow or deny the request, so arnhook waits only briefly.
    ForWarning,
}

pub struct Table<Q, A>(Vec<Entry<Q, A>>);

pub struct Entry<Q, A> {
    /// The IAM role to assume for the lookup, or `None` for arnhook's own account.
    pub role: Option<Role>,
    pub query: Q,
    pub answer: Option<A>,
}

impl<Q, A> Default for Table<Q, A> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Q: PartialEq, A: Clone> Table<Q, A> {
    pub fn get(&mut self, role: Option<&Role>, query: Q) -> Result<A, Pending> {
        if let Some(entry) = self
            .0
            .iter()
            .find(|entry| entry.role.as_ref() == role && entry.query == query)
        {
            return entry.answer.clone().ok_or(Pending(()));
        }
        // Allocate one entry at a time to save memory, because most tables hold only one, and thousands of admission
        // requests can wait at once.
        self.0.reserve_exact(1);
        self.0.push(Entry {
            role: role.cloned(),
            query,
            answer: None,
        });
        Err(Pending(()))
    }

    pub fn unanswered(&mut self) -> impl Iterator<Item = &mut Entry<Q, A>> {
        self.0.iter_mut().filter(|entry| entry.answer.is_none())
    }

    pub fn answered(&mut self) -> impl Iterator<Item = (&Q, &mut A)> {
        self.0
            .iter_mut()
            .filter_map(|entry| Some((&entry.query, entry.answer.as_mut()?)))
    }

    /// Passes each unanswered lookup to `answer`. Returns `Pending` if any lookup remains unanswered.
    pub fn try_answer_with(
        &mut self,
        mut answer: impl FnMut(Option<&Role>, &Q) -> Result<A, Pending>,
    ) -> Result<(), Pending> {
        for entry in self.unanswered() {
            entry.answer = answer(entry.role.as_ref(), &entry.query).ok();
        }
        self.unanswered()
            .next()
            .map_or(Ok(()), |_| Err(Pending(())))
    }

    /// Answers every open question with `answer`, and returns the number of questions answered.
    pub fn answer_with(&mut self, answer: impl Fn(&Q) -> A) -> usize {
        self.unanswered()
            .map(|entry| entry.answer = Some(answer(&entry.query)))
            .count()
    }
}
