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

use tokio::time::Instant;

pub use survey::{Query, Survey};

use self::hints::Hints;
use self::name_hints::NameHints;
use self::tag_memory::TagMemory;
use super::account::Account;
use super::budget::Priority;
use super::line::Line;
use crate::target_group::{Absence, Failure, Group, GroupArn, GroupName, Selector, Tags};

pub type Answer = Result<Group, Absence>;

pub struct TargetGroups {
    account: Account,
    names: Line<by_name::Question, Option<Group>>,
    searches: Line<by_tags::Search, Answer>,
    tag_reads: Line<GroupArn, Arc<Tags>>,
    name_hints: Mutex<NameHints>,
    tag_memory: Mutex<TagMemory>,
    hints: Hints,
}

impl TargetGroups {
    pub(super) fn new(account: Account) -> Arc<Self> {
        Arc::new(Self {
            account,
            names: Line::default(),
            searches: Line::default(),
            tag_reads: Line::default(),
            name_hints: Mutex::default(),
            tag_memory: Mutex::default(),
            hints: Hints::default(),
        })
    }

    /// What `selector` means now: the answer comes from calls that start after this one.
    pub async fn find(self: &Arc<Self>, selector: &Selector, deadline: Instant) -> Answer {
        let arrived = Instant::now();
        match (self.confirm(selector, deadline).await, selector) {
            (Err(Absence::NoSuchName { .. }), Selector::Name(name)) => {
                Err(Absence::NoSuchName { near: self.suggest(name, arrived, deadline).await })
            }
            (answer, _) => answer,
        }
    }

    /// [`Self::find`] without the suggestions for a missing name.
    pub async fn confirm(self: &Arc<Self>, selector: &Selector, deadline: Instant) -> Answer {
        let lookup = async {
            match selector {
                Selector::Name(name) => Ok(self.named(name).await?.ok_or(Absence::NoSuchName { near: Vec::new() })),
                Selector::Tags(tags) => self.tagged(tags).await,
            }
        };
        self.account.within(deadline, Priority::Admission, lookup).await.map_err(Absence::Failed)?
    }

    /// The group with that very ARN, or `None` if it is gone or is not of this account and region.
    pub async fn get(self: &Arc<Self>, arn: &GroupArn, deadline: Instant) -> Result<Option<Group>, Failure> {
        // By name, so that it shares its call with other lookups.
        let Ok(name) = GroupName::parse(arn.name()) else { return Ok(None) };
        let group = self.account.within(deadline, Priority::Admission, self.named(&name)).await?;
        Ok(group.filter(|group| group.arn == *arn))
    }

    /// That group, if `selector` matches it. No other group is read.
    pub async fn if_matching(
        self: &Arc<Self>,
        arn: &GroupArn,
        selector: &Selector,
        deadline: Instant,
    ) -> Result<Option<Group>, Failure> {
        let Some(group) = self.get(arn, deadline).await? else { return Ok(None) };
        Ok(match selector {
            Selector::Name(name) => (name.as_str() == group.name()).then_some(group),
            Selector::Tags(wanted) => {
                let tags = self.tags(arn, deadline).await?;
                wanted.matches(&tags).then(|| Group { tags: Some(tags), ..group })
            }
        })
    }

    /// A group's tags now. One that does not exist has none.
    pub async fn tags(self: &Arc<Self>, arn: &GroupArn, deadline: Instant) -> Result<Arc<Tags>, Failure> {
        self.account.within(deadline, Priority::Admission, self.tags_in_turn(arn)).await
    }
}
