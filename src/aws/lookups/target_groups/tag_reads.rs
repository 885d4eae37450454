//! Reading the tags of known groups, 20 to a call.

use std::sync::Arc;

use super::TargetGroups;
use crate::aws::rate_limit::batches::BATCH;
use crate::aws::rate_limit::loader::{Answer, Batch, Load};
use crate::resources::target_group::GroupArn;
use crate::resources::{AwsError, Tags};

impl Load<GroupArn> for TargetGroups {
    /// `None` if AWS did not find the group.
    type Value = Option<Arc<Tags>>;
    const FULL: usize = BATCH;

    async fn load(self: Arc<Self>, batch: &Batch<GroupArn, Self::Value>) -> Result<(), AwsError> {
        // AWS rejects an ARN from elsewhere outright, and that must not fail the others' batch.
        let first = batch.keys().into_iter().next();
        let arns = batch.narrow(BATCH, |arn| {
            Some(arn.scope()) == first.as_ref().map(GroupArn::scope)
        });
        let found = self.tags_of_those_that_exist(&arns, batch.priority).await?;
        batch.answer(|arn| Some(Answer::Sure(found.get(arn).cloned())));
        Ok(())
    }
}
