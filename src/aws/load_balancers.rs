//! Reading known load balancers, 20 to a call.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use aws_sdk_elasticloadbalancingv2 as elbv2;
use tokio::time::Instant;

use super::action::Action;
use super::batch_queue::{BatchQueue, while_wanted};
use super::budget::Priority;
use super::service::Service;
use crate::resources::AwsError;
use crate::resources::load_balancer::LoadBalancer;

const DESCRIBE_LOAD_BALANCERS: Action = Action::new(
    "elasticloadbalancing:DescribeLoadBalancers",
    &["LoadBalancerNotFound"],
);
const BATCH: usize = 20;

/// By ARN. One that is gone is left out.
type Found = HashMap<String, LoadBalancer>;

pub struct LoadBalancers {
    elbv2: Arc<Service<elbv2::Client>>,
    queue: BatchQueue<String, Option<LoadBalancer>>,
}

impl LoadBalancers {
    pub(super) fn new(elbv2: Arc<Service<elbv2::Client>>) -> Arc<Self> {
        Arc::new(Self {
            elbv2,
            queue: BatchQueue::default(),
        })
    }

    /// `None` if it is gone.
    pub async fn get(
        self: &Arc<Self>,
        arn: &str,
        deadline: Instant,
    ) -> Result<Option<LoadBalancer>, AwsError> {
        let asked = self.queue.ask(arn.to_owned(), || self.clone().serve());
        self.elbv2
            .within(deadline, Priority::Admission, asked)
            .await
    }

    /// Many at once, with calls that admissions can spare.
    pub async fn survey(&self, arns: &[String], deadline: Instant) -> Result<Found, AwsError> {
        self.elbv2
            .within(
                deadline,
                Priority::Background,
                self.describe(arns, Priority::Background),
            )
            .await
    }

    async fn serve(self: Arc<Self>) {
        while let Some(waiters) = self.queue.next(self.elbv2.budget(), 1, BATCH).await {
            let mut arns = HashSet::new();
            let (mut batch, rest): (Vec<_>, Vec<_>) = waiters.into_iter().partition(|waiter| {
                arns.contains(&waiter.query)
                    || (arns.len() < BATCH && arns.insert(waiter.query.clone()))
            });
            self.queue.put_back(rest);
            let arns = Vec::from_iter(arns);
            let found = while_wanted(&mut batch, self.describe(&arns, Priority::Admission)).await;
            for waiter in batch {
                let answer = found
                    .as_ref()
                    .map(|found| found.get(&waiter.query).cloned());
                waiter.answer(answer.map_err(AwsError::clone));
            }
        }
    }

    async fn describe(&self, arns: &[String], priority: Priority) -> Result<Found, AwsError> {
        let (mut found, mut batches) = (Found::new(), Vec::from_iter(arns.chunks(BATCH)));
        while let Some(batch) = batches.pop() {
            let send = |elbv2: &elbv2::Client| {
                elbv2
                    .describe_load_balancers()
                    .set_load_balancer_arns(Some(batch.to_vec()))
                    .send()
            };
            match self
                .elbv2
                .call_patiently(DESCRIBE_LOAD_BALANCERS, priority, send)
                .await?
            {
                Some(output) => {
                    let described = output
                        .load_balancers
                        .ok_or(DESCRIBE_LOAD_BALANCERS.garbled())?;
                    for described in described {
                        found.extend([read(described).ok_or(DESCRIBE_LOAD_BALANCERS.garbled())?]);
                    }
                }
                // One that was deleted fails the whole batch.
                None if batch.len() > 1 => batches.extend(batch.chunks(batch.len().div_ceil(2))),
                None => {}
            }
        }
        Ok(found)
    }
}

fn read(described: elbv2::types::LoadBalancer) -> Option<(String, LoadBalancer)> {
    let load_balancer = LoadBalancer {
        name: described.load_balancer_name?,
        security_groups: described.security_groups.unwrap_or_default(),
    };
    Some((described.load_balancer_arn?, load_balancer))
}
