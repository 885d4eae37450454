//! The ELBv2 calls that describe target groups and read their tags, with pagination and batch limits.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use aws_sdk_elasticloadbalancingv2 as elbv2;
use aws_sdk_elasticloadbalancingv2::operation::describe_target_groups::DescribeTargetGroupsOutput;
use aws_sdk_elasticloadbalancingv2::types::{TagDescription, TargetGroup};

use tokio::time::Instant;

use super::TargetGroups;
use crate::aws::lookups::cursor::Cursor;
use crate::aws::rate_limit::batches::all_that_exist;
use crate::aws::rate_limit::budget::Priority;
use crate::aws::sdk::action::Action;
use crate::resources::target_group::{Group, GroupArn, GroupName};
use crate::resources::{AwsError, Tags};

const DESCRIBE_TARGET_GROUPS: Action = Action::new(
    "elasticloadbalancing:DescribeTargetGroups",
    &["TargetGroupNotFound"],
);
/// The `DescribeTags` action. `ValidationError` counts as "not found", because AWS returns it for an invalid ARN that
/// arnhook's own parser accepts.
pub const DESCRIBE_TAGS: Action = Action::new(
    "elasticloadbalancing:DescribeTags",
    &["TargetGroupNotFound", "ValidationError"],
);

pub const GROUPS_PER_PAGE: u16 = 400;

type TagsByGroup = HashMap<GroupArn, Arc<Tags>>;

#[derive(Clone)]
pub struct Listing {
    /// The account's target groups, sorted by name.
    pub groups: Vec<Group>,
    pub is_for_admission: bool,
    /// Whether the listing had several pages, in which case a deletion between pages may have hidden a target group.
    pub has_several_pages: bool,
}

impl Listing {
    /// Returns the target group with this name. The match is case-sensitive, whether or not AWS ignores case.
    pub fn named(&self, name: &GroupName) -> Option<&Group> {
        let index = self
            .groups
            .binary_search_by_key(&name.as_str(), Group::name);
        self.groups.get(index.ok()?)
    }
}

/// The names or ARNs of up to 20 target groups to describe in one call.
#[derive(Clone, Copy)]
pub enum Groups<'a> {
    Names(&'a [String]),
    Arns(&'a [GroupArn]),
}

fn texts(arns: &[GroupArn]) -> Vec<String> {
    arns.iter().map(ToString::to_string).collect()
}

fn take_groups(
    cursor: &mut Cursor,
    output: DescribeTargetGroupsOutput,
) -> Result<Vec<Group>, AwsError> {
    cursor.advance(DESCRIBE_TARGET_GROUPS, output.next_marker)?;
    let groups = output
        .target_groups
        .ok_or(DESCRIBE_TARGET_GROUPS.garbled())?;
    groups
        .into_iter()
        .map(|group| read_group(group).ok_or(DESCRIBE_TARGET_GROUPS.garbled()))
        .collect()
}

fn read_group(group: TargetGroup) -> Option<Group> {
    let given = |value: Option<&str>| value.filter(|text| !text.is_empty()).map(str::to_owned);
    Some(Group {
        arn: GroupArn::parse(&group.target_group_arn?)?,
        target_type: given(group.target_type.as_ref().map(AsRef::as_ref)),
        ip_address_type: given(group.ip_address_type.as_ref().map(AsRef::as_ref)),
        vpc_id: given(group.vpc_id.as_deref()),
        protocol: given(group.protocol.as_ref().map(AsRef::as_ref)),
        health_check_port: group.health_check_port.and_then(|port| port.parse().ok()),
        target_control_port: group
            .target_control_port
            .and_then(|port| port.try_into().ok()),
        load_balancers: group.load_balancer_arns.unwrap_or_default().into(),
        unknown_load_balancer: None,
        tags: None,
    })
}

impl TargetGroups {
    /// Describes the `wanted` target groups, or returns `None` if any of them does not exist.
    /// `wanted` must not be empty, or AWS would list every target group.
    pub(super) async fn describe(
        &self,
        wanted: Groups<'_>,
        priority: Priority,
    ) -> Result<Option<Vec<Group>>, AwsError> {
        let mut cursor = Cursor::default();
        let mut groups = Vec::new();
        while !cursor.is_done() {
            let send = |elbv2: &elbv2::Client| {
                let call = elbv2.describe_target_groups().set_marker(cursor.marker());
                match wanted {
                    Groups::Names(names) => call.set_names(Some(names.to_vec())).send(),
                    Groups::Arns(arns) => call.set_target_group_arns(Some(texts(arns))).send(),
                }
            };
            let Some(output) = self
                .elbv2
                .call(DESCRIBE_TARGET_GROUPS, priority, send)
                .await?
            else {
                return Ok(None);
            };
            groups.extend(take_groups(&mut cursor, output)?);
        }
        Ok(Some(groups))
    }

    async fn list_page(
        &self,
        cursor: &mut Cursor,
        priority: Priority,
    ) -> Result<Vec<Group>, AwsError> {
        let send = |elbv2: &elbv2::Client| {
            let call = elbv2
                .describe_target_groups()
                .page_size(GROUPS_PER_PAGE.into());
            call.set_marker(cursor.marker()).send()
        };
        let output = self
            .elbv2
            .call_patiently(DESCRIBE_TARGET_GROUPS, priority, send)
            .await?;
        take_groups(cursor, output.ok_or(DESCRIBE_TARGET_GROUPS.garbled())?)
    }

    /// Lists all target groups, and caches the listing for later lookups.
    pub(super) async fn list_and_keep(
        &self,
        priority: Priority,
        is_for_admission: bool,
    ) -> Result<Arc<Listing>, AwsError> {
        let began = Instant::now();
        let listing = Arc::new(Listing {
            is_for_admission,
            ..self.list_all(priority).await?
        });
        if let Some(permit) = self.turns.permit_to_keep() {
            self.recent.keep(listing.clone(), began, permit);
        }
        Ok(listing)
    }

    pub(super) async fn list_all(&self, priority: Priority) -> Result<Listing, AwsError> {
        let mut cursor = Cursor::default();
        let mut groups = Vec::new();
        while !cursor.is_done() {
            groups.extend(self.list_page(&mut cursor, priority).await?);
        }
        // Keep one target group per name, because pages can overlap and a duplicate would look like an ambiguous match.
        // Keep the last, because it is the current version if the target group was replaced between pages.
        groups.reverse();
        groups.sort_by(|a, b| a.name().cmp(b.name()));
        groups.dedup_by(|a, b| a.name() == b.name());
        self.memory.count.store(groups.len(), Ordering::Relaxed);
        Ok(Listing {
            groups,
            is_for_admission: false,
            has_several_pages: cursor.has_several_pages(),
        })
    }

    /// Returns the tags of up to 20 target groups, or `None` if any of the target groups does not exist.
    pub(super) async fn describe_tags(
        &self,
        arns: &[GroupArn],
        priority: Priority,
    ) -> Result<Option<TagsByGroup>, AwsError> {
        let send = |elbv2: &elbv2::Client| {
            elbv2
                .describe_tags()
                .set_resource_arns(Some(texts(arns)))
                .send()
        };
        let Some(output) = self
            .elbv2
            .call_patiently(DESCRIBE_TAGS, priority, send)
            .await?
        else {
            return Ok(None);
        };
        let read = |described: TagDescription| {
            let arn = GroupArn::parse(described.resource_arn()?)?;
            let tags = described.tags.into_iter().flatten();
            let tags = tags.filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())));
            Some((arn, Arc::new(tags.collect())))
        };
        let described = output.tag_descriptions.ok_or(DESCRIBE_TAGS.garbled())?;
        Ok(Some(described.into_iter().filter_map(read).collect()))
    }

    pub(super) async fn tags_of_those_that_exist(
        &self,
        arns: &[GroupArn],
        priority: Priority,
    ) -> Result<TagsByGroup, AwsError> {
        all_that_exist(arns, |batch| self.describe_tags(batch, priority)).await
    }
}
