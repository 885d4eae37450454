//! Finds target groups in one AWS account.

mod by_name;
mod calls;
mod hints;
mod observe;
mod planner;
mod search;
mod tag_memory;
mod tag_reads;
mod targets;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use aws_sdk_elasticloadbalancingv2 as elbv2;

use tokio::time::Instant;

pub use observe::BindingQuery;
pub use search::Search;

use self::calls::{GROUPS_PER_PAGE, Listing};
use self::hints::Hints;
use self::tag_memory::TagMemory;
use super::recent::Recent;
use super::tagging::Tagging;
use crate::aws::Asker;
use crate::aws::rate_limit::budget::Priority;
use crate::aws::rate_limit::listing_turns::ListingTurns;
use crate::aws::rate_limit::loader::BatchLoader;
use crate::aws::rate_limit::service::Service;
use crate::resources::target_group::{Group, GroupArn, GroupName, LookupError, Selector, Target};
use crate::resources::{AwsError, TagSelector, Tags};

pub type LookupResult = Result<Group, LookupError>;

pub struct TargetGroups {
    elbv2: Arc<Service<elbv2::Client>>,
    tagging: Arc<Tagging>,
    names: Arc<BatchLoader<by_name::NameQuery, Option<Group>>>,
    searches: Arc<BatchLoader<TagSelector, LookupResult>>,
    tag_reads: Arc<BatchLoader<GroupArn, Option<Arc<Tags>>>>,
    target_reads: Arc<BatchLoader<targets::TargetsOf, Arc<[Target]>>>,
    /// The last target group listing that a lookup made with this identity, cached for reuse.
    recent: Recent<Listing>,
    /// The times of the calls that described target groups by name in the last ten seconds.
    name_calls: Mutex<Vec<Instant>>,
    memory: Arc<GroupMemory>,
    turns: Arc<ListingTurns>,
}

/// Cached data about an AWS account's target groups.
/// Lookups use it only to choose which calls to make, so all roles in the account can share it.
#[derive(Default)]
pub struct GroupMemory {
    /// How many target groups the last listing had.
    count: AtomicUsize,
    tags: Mutex<TagMemory>,
    hints: Hints,
}

impl TargetGroups {
    pub(in crate::aws) fn new(
        elbv2: Arc<Service<elbv2::Client>>,
        tagging: Arc<Tagging>,
        memory: Arc<GroupMemory>,
        turns: Arc<ListingTurns>,
    ) -> Arc<Self> {
        Arc::new(Self {
            names: BatchLoader::new(elbv2.budget()),

            searches: BatchLoader::new(elbv2.budget()),
            tag_reads: BatchLoader::new(elbv2.budget()),
            target_reads: BatchLoader::new(elbv2.budget()),
            recent: Recent::default(),
            name_calls: Mutex::default(),
            elbv2,
            tagging,
            memory,
            turns,
        })
    }

    /// Returns how many AWS calls it is expected to take to list all target groups.
    fn pages(&self) -> u32 {
        let pages = self
            .memory
            .count
            .load(Ordering::Relaxed)
            .div_ceil(GROUPS_PER_PAGE.into());
        u32::try_from(pages).unwrap_or(u32::MAX).max(1)
    }

    /// Returns the cached target group listing, if it was made for an admission request.
    pub(super) fn reusable_listing(&self) -> Option<Arc<Listing>> {
        self.recent.get().filter(|listing| listing.is_for_admission)
    }

    async fn in_background<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = Result<T, AwsError>>,
    ) -> Result<T, AwsError> {
        self.elbv2
            .within(deadline, Priority::Background, work)
            .await
    }

    /// Finds the target group that `selector` matches. An AWS call made after this function starts confirms the match.
    pub async fn find(self: &Arc<Self>, selector: &Selector, asker: Asker<'_>) -> LookupResult {
        match (self.confirm(selector, asker).await, selector) {
            (Err(LookupError::NoSuchName { .. }), Selector::Name(name)) => {
                Err(LookupError::NoSuchName {
                    near: self.suggest(name, asker).await,
                })
            }
            (answer, _) => answer,
        }
    }

    /// Finds a target group like [`Self::find`], but does not suggest similar names if the name is not found.
    pub async fn confirm(self: &Arc<Self>, selector: &Selector, asker: Asker<'_>) -> LookupResult {
        let lookup = async {
            match selector {
                Selector::Name(name) => Ok(self
                    .named_with_tags_if_needed(name, asker)
                    .await?
                    .ok_or(LookupError::NoSuchName { near: Vec::new() })),
                Selector::Tags(tags) => self.searches.load(self, tags.clone(), asker).await,
            }
        };
        self.elbv2
            .within(asker.deadline, asker.priority(), lookup)
            .await
            .map_err(LookupError::Failed)?
    }

    /// Returns the target group with exactly this ARN, or `None` if this account and region have no such target group.
    pub async fn get(
        self: &Arc<Self>,
        arn: &GroupArn,
        asker: Asker<'_>,
    ) -> Result<Option<Group>, AwsError> {
        // Look the target group up by name, so that the call can be shared with other lookups.
        let Ok(name) = GroupName::parse(arn.name()) else {
            return Ok(None);
        };
        let group = self
            .elbv2
            .within(asker.deadline, asker.priority(), self.named(&name, asker))
            .await?;
        Ok(group.filter(|group| group.arn == *arn))
    }

    /// Reads a target group's current tags. Fails if AWS does not find the target group.
    pub async fn tags(
        self: &Arc<Self>,
        arn: &GroupArn,
        asker: Asker<'_>,
    ) -> Result<Arc<Tags>, AwsError> {
        self.elbv2
            .within(
                asker.deadline,
                asker.priority(),
                self.tag_reads.load(self, arn.clone(), asker),
            )
            .await?
            .ok_or(calls::DESCRIBE_TAGS.did_not_find())
    }
}
