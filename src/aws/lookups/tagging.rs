//! Calls the Resource Groups Tagging API.
//! That API is late to show both additions and removals, so no lookup fails or waits long because of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use aws_sdk_resourcegroupstagging as tagging;
use aws_sdk_resourcegroupstagging::error::SdkError;
use aws_sdk_resourcegroupstagging::operation::get_resources::{
    GetResourcesError, GetResourcesOutput,
};
use aws_sdk_resourcegroupstagging::types::TagFilter;
use tokio::time::{Instant, timeout};

use super::cursor::Cursor;
use crate::aws::rate_limit::budget::Priority;
use crate::aws::rate_limit::service::Service;
use crate::aws::sdk::action::Action;
use crate::resources::{AwsError, Tags};
use crate::sync::lock;

const GET_RESOURCES: Action = Action::new("tag:GetResources", &[]);

pub const TAGGED_PER_PAGE: u16 = 100;
pub const VALUES_PER_FILTER: usize = 20;
const PAGE_TIME: Duration = Duration::from_secs(2);
/// How long lookups skip the tagging API after a call to it has timed out.
const REST_WHEN_SLOW: Duration = Duration::from_secs(15);

/// A tag filter: the allowed values for each tag key. An empty set allows any value.
pub type Filter<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Resource ARNs, each with the resource's tags.
type Tagged = Vec<(String, Tags)>;

pub struct Tagging {
    service: Service<tagging::Client>,
    slow_at: Mutex<Option<Instant>>,
}

impl Tagging {
    pub fn new(service: Service<tagging::Client>) -> Self {
        Self {
            service,
            slow_at: Mutex::default(),
        }
    }

    pub fn is_resting(&self) -> bool {
        lock(&self.slow_at).is_some_and(|at| at.elapsed() < REST_WHEN_SLOW)
    }

    /// Returns the next page of resources that match `filter`, as ARNs with their tags.
    pub async fn page(
        &self,
        resource_type: &str,
        filter: &Filter<'_>,
        cursor: &mut Cursor,
        priority: Priority,
    ) -> Result<Tagged, AwsError> {
        let tag_filter = |(key, values): (&&str, &BTreeSet<&str>)| {
            let listed = (1..=VALUES_PER_FILTER).contains(&values.len()) && !values.contains("");
            let values = listed.then(|| values.iter().map(ToString::to_string).collect());
            TagFilter::builder().key(*key).set_values(values).build()
        };
        let filters: Vec<TagFilter> = filter.iter().map(tag_filter).collect();
        let send = |tagging: &tagging::Client| {
            let call = tagging.get_resources().resource_type_filters(resource_type);
            call.set_tag_filters((!filters.is_empty()).then(|| filters.clone()))
                .resources_per_page(TAGGED_PER_PAGE.into())
                .set_pagination_token(cursor.marker())
                .send()
        };
        let (tagged, next) = self.get_resources(priority, send).await?;
        cursor.advance(GET_RESOURCES, next)?;
        Ok(tagged)
    }

    /// Returns the tags of up to [`TAGGED_PER_PAGE`] resources. A resource without tags is left out.
    pub async fn tags_of(&self, arns: &[String], priority: Priority) -> Result<Tagged, AwsError> {
        let send = |tagging: &tagging::Client| {
            tagging
                .get_resources()
                .set_resource_arn_list(Some(arns.to_vec()))
                .send()
        };
        Ok(self.get_resources(priority, send).await?.0)
    }

    /// Calls `GetResources`, and returns the tagged resources and the token for the next page.
    async fn get_resources<F>(
        &self,
        priority: Priority,
        send: impl Fn(&tagging::Client) -> F,
    ) -> Result<(Tagged, Option<String>), AwsError>
    where
        F: Future<Output = Result<GetResourcesOutput, SdkError<GetResourcesError>>>,
    {
        let slow = || GET_RESOURCES.fault("the tagging API was too slow or throttled");
        if self.is_resting() {
            return Err(slow());
        }
        let call = self.service.call_patiently(GET_RESOURCES, priority, send);
        let Ok(output) = timeout(PAGE_TIME, call).await else {
            // Only a timeout at admission priority marks the tagging API as slow, because a lower-priority call may
            // just have been waiting for arnhook's own rate limit.
            if priority == Priority::Admission {
                *lock(&self.slow_at) = Some(Instant::now());
            }
            return Err(slow());
        };
        let output = output?.ok_or(GET_RESOURCES.garbled())?;
        let mappings = output.resource_tag_mapping_list.into_iter().flatten();
        let tagged = mappings.filter_map(|mapping| {
            let tags = mapping.tags.into_iter().flatten();
            Some((
                mapping.resource_arn?,
                tags.map(|tag| (tag.key, tag.value)).collect(),
            ))
        });
        Ok((tagged.collect(), output.pagination_token))
    }
}
