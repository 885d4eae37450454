//! Reads each account's target groups once, and answers the lookups of `arnhook suggest` from that snapshot. Looking up
//! each group and then verifying its suggested selector separately would read most groups twice.

use std::collections::HashMap;
use std::convert::Infallible;

use futures::future::join_all;
use tokio::time::Instant;

use crate::aws::Aws;
use crate::resources::target_group::{Group, GroupArn, GroupIndex, LookupError, Selector};
use crate::resources::{AwsError, Facts, Role};
use crate::settle::{Live, Source};
use crate::suggest::may_need_tags;

pub type Listings = HashMap<Option<Role>, Result<Vec<Group>, AwsError>>;

/// Lists the target groups in the account of each IAM role in `arns`. Tags are read only if one of that role's ARNs
/// from the manifests has a generated name.
pub async fn read(
    aws: &Aws,
    arns: HashMap<Option<Role>, Vec<GroupArn>>,
    deadline: Instant,
) -> Listings {
    let read = async |(role, mut arns): (Option<Role>, Vec<GroupArn>)| {
        arns.retain(|arn| may_need_tags(arn.name()));
        let groups = match aws
            .account(role.as_ref())
            .target_groups
            .search(deadline)
            .await
        {
            Ok(search) => search.into_tagged_groups(&arns, deadline).await,
            Err(failure) => Err(failure),
        };
        (role, groups)
    };
    join_all(arns.into_iter().map(read))
        .await
        .into_iter()
        .collect()
}

pub struct Snapshot<'a>(Vec<(Option<&'a Role>, Result<GroupIndex<'a>, &'a AwsError>)>);

pub struct SnapshotFirst<'a> {
    snapshot: &'a Snapshot<'a>,
    live: Live<'a>,
}

impl Source for SnapshotFirst<'_> {
    type Error = Infallible;

    async fn answer(&mut self, facts: &mut Facts) -> Result<(), Infallible> {
        if self.snapshot.answer(facts) {
            Ok(())
        } else {
            self.live.answer(facts).await
        }
    }
}

impl<'a> Snapshot<'a> {
    pub fn new(listings: &'a Listings) -> Self {
        Self(
            listings
                .iter()
                .map(|(role, groups)| (role.as_ref(), groups.as_deref().map(GroupIndex::new)))
                .collect(),
        )
    }

    /// Returns a source of answers that tries this snapshot first, and asks AWS about anything that the snapshot lacks.
    pub fn or(&'a self, live: Live<'a>) -> SnapshotFirst<'a> {
        SnapshotFirst {
            snapshot: self,
            live,
        }
    }

    /// Answers the pending lookups that the snapshot can answer, and returns whether it answered any.
    fn answer(&self, facts: &mut Facts) -> bool {
        let mut has_answered = false;
        for entry in facts.groups_by_arn.unanswered() {
            entry.answer = self.find(entry.role.as_ref(), |index| {
                index.get(&entry.query).cloned().map(Some)
            });
            has_answered |= entry.answer.is_some();
        }
        for entry in facts.group_tags.unanswered() {
            entry.answer = self.find(entry.role.as_ref(), |index| {
                index.get(&entry.query.0)?.tags.clone()
            });
            has_answered |= entry.answer.is_some();
        }
        for entry in facts.groups.unanswered() {
            let matches = self.find(entry.role.as_ref(), |index| match &entry.query {
                Selector::Name(name) => Some(vec![index.named(name)?.clone()]),
                // If no group in the snapshot has the tags, ask AWS, because the snapshot may have been read without
                // tags.
                Selector::Tags(tags) => Some(
                    index
                        .matching(tags)
                        .into_iter()
                        .cloned()
                        .collect::<Vec<Group>>(),
                )
                .filter(|matches| !matches.is_empty()),
            });
            entry.answer = matches.map(|matches| {
                match <[Group; 1]>::try_from(matches.map_err(LookupError::Failed)?) {
                    Ok([only]) => Ok(only),
                    Err(several) => Err(LookupError::Ambiguous(several)),
                }
            });
            has_answered |= entry.answer.is_some();
        }
        has_answered
    }

    fn find<T>(
        &self,
        role: Option<&Role>,
        find: impl FnOnce(&GroupIndex<'a>) -> Option<T>,
    ) -> Option<Result<T, AwsError>> {
        let (_, index) = self.0.iter().find(|(other, _)| *other == role)?;
        match index {
            Ok(index) => find(index).map(Ok),
            Err(failure) => Some(Err(AwsError::clone(failure))),
        }
    }
}
