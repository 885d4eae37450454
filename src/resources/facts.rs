//! What AWS and the cluster have said during one admission.
//!
//! The rules ask here for what they need. What is not known yet is noted, and the rules stop with
//! [`Pending`]. All that was noted is then looked up together, and the rules run again from the top.

use std::sync::Arc;

use super::certificate::{
    Certificate, CertificateError, CertificateResult, CertificateSearch, Detail,
};
use super::load_balancer::LoadBalancer;
use super::target_group::{
    Group, GroupArn, LookupError, OwnSource, OwnUnreadable, Selector, Target,
};
use super::{AwsError, AwsLocation, Role, Tags};

/// The rules have asked for something that is not known yet.
#[derive(Debug)]
pub struct Pending(());

/// A table for each kind of lookup.
#[derive(Default)]
pub struct Facts {
    pub groups: Table<Selector, Result<Group, LookupError>>,
    /// `None` for a group that is gone, or is not in the account and region where we look.
    pub groups_by_arn: Table<GroupArn, Result<Option<Group>, AwsError>>,
    pub group_tags: Table<(GroupArn, Need), Result<Arc<Tags>, AwsError>>,
    pub targets: Table<GroupArn, Result<Arc<[Target]>, AwsError>>,
    /// The addresses or instance IDs that are this cluster's own. Only the webhook asks, and Kubernetes answers.
    pub own_targets: Table<OwnSource, Result<Vec<String>, OwnUnreadable>>,
    /// By ARN. `None` for one that is gone.
    pub load_balancers: Table<String, Result<Option<LoadBalancer>, AwsError>>,
    pub certificates: Table<CertificateSearch, CertificateResult>,
    /// `None` for one that is gone. With `Detail::Full` it has all its names, and its tags.
    pub certificates_by_arn: Table<(String, Detail), Result<Option<Certificate>, AwsError>>,
    /// Only a plan asks for this, to lay its own certificates over it.
    pub certificate_listing:
        Table<(), Result<Arc<super::certificate::CertificateListing>, AwsError>>,
    /// Where lookups go, and whose permissions the error is about.
    pub locations: Table<Option<AwsError>, AwsLocation>,
}

impl Facts {
    /// Answers all that was asked without asking AWS.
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

    /// The group with `arn`, without a second call if a selector has just led to it.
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
    /// The verdict stands without it, so it is not waited for long.
    ForWarning,
}

pub struct Table<Q, A>(Vec<Entry<Q, A>>);

pub struct Entry<Q, A> {
    /// `None` for arnhook's own account.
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
        // Most tables only ever hold one entry, and thousands of admissions can wait at once.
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

    /// Answers what `answer` can. It is an error if that leaves any open.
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

    /// Answers what was asked, and says how many questions that was.
    pub fn answer_with(&mut self, answer: impl Fn(&Q) -> A) -> usize {
        self.unanswered()
            .map(|entry| entry.answer = Some(answer(&entry.query)))
            .count()
    }
}
