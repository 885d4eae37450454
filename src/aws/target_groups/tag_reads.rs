//! Reading the tags of known groups, 20 to a call.

use std::collections::HashSet;
use std::sync::Arc;

use super::TargetGroups;
use super::calls::BATCH;
use crate::aws::batch_queue::while_wanted;
use crate::aws::budget::Priority;
use crate::resources::target_group::GroupArn;
use crate::resources::{AwsError, Tags};

impl TargetGroups {
    pub(super) async fn tags_in_turn(
        self: &Arc<Self>,
        arn: &GroupArn,
    ) -> Result<Arc<Tags>, AwsError> {
        self.tag_reads
            .ask(arn.clone(), || self.clone().serve_tag_reads())
            .await
    }

    async fn serve_tag_reads(self: Arc<Self>) {
        while let Some(waiters) = self.tag_reads.next(self.elbv2.budget(), 1, BATCH).await {
            // AWS rejects an ARN from elsewhere outright, and that must not fail the others' batch.
            let first = waiters.first().map(|waiter| waiter.query.clone());
            let mut arns = HashSet::new();
            let (mut batch, rest): (Vec<_>, Vec<_>) = waiters.into_iter().partition(|waiter| {
                let arn = &waiter.query;
                arns.contains(arn)
                    || (arns.len() < BATCH
                        && Some(arn.scope()) == first.as_ref().map(GroupArn::scope)
                        && arns.insert(arn.clone()))
            });
            self.tag_reads.put_back(rest);
            let arns = Vec::from_iter(arns);
            let read =
                while_wanted(&mut batch, self.describe_tags(&arns, Priority::Admission)).await;
            for waiter in batch {
                let tags = read
                    .as_ref()
                    .map(|read| read.get(&waiter.query).cloned().unwrap_or_default());
                waiter.answer(tags.map_err(AwsError::clone));
            }
        }
    }
}
