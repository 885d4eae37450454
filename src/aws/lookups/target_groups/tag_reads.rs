//! Reads the tags of target groups by ARN, up to 20 per call.

use std::sync::Arc;

use super::TargetGroups;
use crate::aws::rate_limit::batches::BATCH;
use crate::aws::rate_limit::loader::{Answer, Batch, Load};
use crate::resources::target_group::GroupArn;
use crate::resources::{AwsError, Tags};

impl Load<GroupArn> for TargetGroups {
    /// The target group's tags, or `None` if AWS did not find the target group.
    type Value = Option<Arc<Tags>>;
    const FULL: usize = BATCH;

    async fn load(self: Arc<Self>, batch: &Batch<GroupArn, Self::Value>) -> Result<(), AwsError> {
        // AWS rejects a whole call if one ARN is from another account or region, so never mix those in a batch.
        let first = batch.keys().into_iter().next();
        let arns = batch.narrow(BATCH, |arn| {
            Some(arn.scope()) == first.as_ref().map(GroupArn::scope)
        });
        let found = self.tags_of_those_that_exist(&arns, batch.priority).await?;
        batch.answer(|arn| Some(Answer::Sure(found.get(arn).cloned())));
        Ok(())
    }
}
