//! Finding the target groups of one account.

mod by_name;
mod by_tags;
mod calls;
mod hints;
mod name_hints;
mod planner;
mod survey;
mod tag_memory;
mod tag_reads;
mod targets;

use std::sync::{Arc, Mutex};

use aws_sdk_elasticloadbalancingv2 as elbv2;

use tokio::time::Instant;

pub use survey::{BindingQuery, Survey};

use self::hints::Hints;
use self::name_hints::NameHints;
use self::tag_memory::TagMemory;
use super::batch_queue::BatchQueue;
use super::budget::Priority;
use super::service::Service;
use super::tagging::Tagging;
use crate::resources::target_group::{Group, GroupArn, GroupName, LookupError, Selector};
use crate::resources::{AwsError, Tags};

pub type LookupResult = Result<Group, LookupError>;

pub struct TargetGroups {
    elbv2: Arc<Service<elbv2::Client>>,
    tagging: Arc<Tagging>,
    names: BatchQueue<by_name::NameQuery, Option<Group>>,
    searches: BatchQueue<by_tags::Search, LookupResult>,
    tag_reads: BatchQueue<GroupArn, Arc<Tags>>,
    name_hints: Mutex<NameHints>,
    tag_memory: Mutex<TagMemory>,
    hints: Hints,
}

impl TargetGroups {
    pub(super) fn new(elbv2: Arc<Service<elbv2::Client>>, tagging: Arc<Tagging>) -> Arc<Self> {
        Arc::new(Self {
            elbv2,
            tagging,
            names: BatchQueue::default(),
            searches: BatchQueue::default(),
            tag_reads: BatchQueue::default(),
            name_hints: Mutex::default(),
            tag_memory: Mutex::default(),
            hints: Hints::default(),
        })
    }

    /// What `selector` means now: the answer comes from calls that start after this one.
    pub async fn find(self: &Arc<Self>, selector: &Selector, deadline: Instant) -> LookupResult {
        let arrived = Instant::now();
        match (self.confirm(selector, deadline).await, selector) {
            (Err(LookupError::NoSuchName { .. }), Selector::Name(name)) => {
                Err(LookupError::NoSuchName {
                    near: self.suggest(name, arrived, deadline).await,
                })
            }
            (answer, _) => answer,
        }
    }

    /// [`Self::find`] without the suggestions for a missing name.
    pub async fn confirm(self: &Arc<Self>, selector: &Selector, deadline: Instant) -> LookupResult {
        let lookup = async {
            match selector {
                Selector::Name(name) => Ok(self
                    .named(name)
                    .await?
                    .ok_or(LookupError::NoSuchName { near: Vec::new() })),
                Selector::Tags(tags) => self.tagged(tags).await,
            }
        };
        self.elbv2
            .within(deadline, Priority::Admission, lookup)
            .await
            .map_err(LookupError::Failed)?
    }

    /// The group with that very ARN, or `None` if it is gone or is not of this account and region.
    pub async fn get(
        self: &Arc<Self>,
        arn: &GroupArn,
        deadline: Instant,
    ) -> Result<Option<Group>, AwsError> {
        // By name, so that it shares its call with other lookups.
        let Ok(name) = GroupName::parse(arn.name()) else {
            return Ok(None);
        };
        let group = self
            .elbv2
            .within(deadline, Priority::Admission, self.named(&name))
            .await?;
        Ok(group.filter(|group| group.arn == *arn))
    }

    /// A group's tags now. One that does not exist has none.
    pub async fn tags(
        self: &Arc<Self>,
        arn: &GroupArn,
        deadline: Instant,
    ) -> Result<Arc<Tags>, AwsError> {
        self.elbv2
            .within(deadline, Priority::Admission, self.tags_in_turn(arn))
            .await
    }
}
