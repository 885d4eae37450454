//! Reads load balancers by ARN, up to 20 per call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_sdk_elasticloadbalancingv2 as elbv2;
use tokio::time::Instant;

use super::recent::REUSED_FOR;
use crate::aws::rate_limit::batches::{BATCH, all_that_exist};
use crate::aws::rate_limit::budget::Priority;
use crate::aws::rate_limit::loader::{Answer, Batch, BatchLoader, Load};
use crate::aws::rate_limit::service::Service;
use crate::aws::sdk::action::Action;
use crate::aws::{Asker, TargetGroups};
use crate::resources::AwsError;
use crate::resources::load_balancer::LoadBalancer;
use crate::sync::lock;

const DESCRIBE_LOAD_BALANCERS: Action = Action::new(
    "elasticloadbalancing:DescribeLoadBalancers",
    &["LoadBalancerNotFound"],
);

/// Load balancers by ARN. A load balancer that no longer exists is left out.
type Found = HashMap<String, LoadBalancer>;

pub struct LoadBalancers {
    elbv2: Arc<Service<elbv2::Client>>,
    target_groups: Arc<TargetGroups>,
    loader: Arc<BatchLoader<String, Option<LoadBalancer>>>,
    /// The load balancers recently read for admission requests, by ARN, with the time at which each read began.
    recent: Mutex<HashMap<String, (Instant, LoadBalancer)>>,
}

impl Load<String> for LoadBalancers {
    type Value = Option<LoadBalancer>;
    const FULL: usize = BATCH;

    async fn load(self: Arc<Self>, batch: &Batch<String, Self::Value>) -> Result<(), AwsError> {
        let began = Instant::now();
        let mut arns = batch.narrow(BATCH, |_| true);
        if batch.may_reuse() {
            self.fill_up(&mut arns);
        }
        let found = self.describe(&arns, batch.priority).await?;
        if batch.serves_an_admission() {
            let mut recent = lock(&self.recent);
            recent.retain(|_, (at, _)| at.elapsed() < REUSED_FOR);
            recent.extend(
                found
                    .iter()
                    .map(|(arn, read)| (arn.clone(), (began, read.clone()))),
            );
        }
        batch.answer(|arn| Some(Answer::Sure(found.get(arn).cloned())));
        Ok(())
    }
}

impl LoadBalancers {
    pub(in crate::aws) fn new(
        elbv2: Arc<Service<elbv2::Client>>,
        target_groups: Arc<TargetGroups>,
    ) -> Arc<Self> {
        Arc::new(Self {
            loader: BatchLoader::new(elbv2.budget()),
            recent: Mutex::default(),
            target_groups,
            elbv2,
        })
    }

    /// Pads `arns` to a full call with other target groups' load balancers, which the next requests are likely to need.
    fn fill_up(&self, arns: &mut Vec<String>) {
        let listing = self.target_groups.reusable_listing();
        let recent = lock(&self.recent);
        let groups = listing.iter().flat_map(|listing| &listing.groups);
        for arn in groups.flat_map(|group| group.load_balancers.iter()) {
            let is_recent = recent
                .get(arn)
                .is_some_and(|(at, _)| at.elapsed() < REUSED_FOR);
            if arns.len() < BATCH && !is_recent && !arns.contains(arn) {
                arns.push(arn.clone());
            }
        }
    }

    /// Returns the load balancer with this ARN, or `None` if it does not exist.
    pub async fn get(
        self: &Arc<Self>,
        arn: &str,
        asker: Asker<'_>,
    ) -> Result<Option<LoadBalancer>, AwsError> {
        if let Some(admission) = asker.reusing()
            && let Some((began, read)) = lock(&self.recent).get(arn)
            && began.elapsed() < REUSED_FOR
        {
            admission.note_reuse();
            return Ok(Some(read.clone()));
        }
        let load = self.loader.load(self, arn.to_owned(), asker);
        self.elbv2
            .within(asker.deadline, asker.priority(), load)
            .await
    }

    /// Reads many load balancers by ARN, at background priority.
    pub async fn get_all(&self, arns: &[String], deadline: Instant) -> Result<Found, AwsError> {
        self.elbv2
            .within(
                deadline,
                Priority::Background,
                self.describe(arns, Priority::Background),
            )
            .await
    }

    async fn describe(&self, arns: &[String], priority: Priority) -> Result<Found, AwsError> {
        all_that_exist(arns, |batch| self.describe_batch(batch, priority)).await
    }

    async fn describe_batch(
        &self,
        arns: &[String],
        priority: Priority,
    ) -> Result<Option<Found>, AwsError> {
        let send = |elbv2: &elbv2::Client| {
            elbv2
                .describe_load_balancers()
                .set_load_balancer_arns(Some(arns.to_vec()))
                .send()
        };
        let Some(output) = self
            .elbv2
            .call_patiently(DESCRIBE_LOAD_BALANCERS, priority, send)
            .await?
        else {
            return Ok(None);
        };
        let found = output
            .load_balancers
            .and_then(|described| described.into_iter().map(read).collect());
        found.ok_or(DESCRIBE_LOAD_BALANCERS.garbled()).map(Some)
    }
}

fn read(described: elbv2::types::LoadBalancer) -> Option<(String, LoadBalancer)> {
    let load_balancer = LoadBalancer {
        name: described.load_balancer_name?,
        security_groups: described.security_groups.unwrap_or_default(),
    };
    Some((described.load_balancer_arn?, load_balancer))
}
