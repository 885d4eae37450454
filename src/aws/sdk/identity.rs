//! Finds out arnhook's own AWS identity, so that denial messages can name the account and the identity.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use aws_config::SdkConfig;
use tokio::time::Instant;

use super::action::Action;
use super::attempt::attempt;
use super::endpoints;
use super::whole_xml::WholeXml;
use crate::metrics::Metrics;
use crate::resources::AwsError;
use crate::sync::lock;

const GET_CALLER_IDENTITY: Action = Action::new("sts:GetCallerIdentity", &[]);
/// How long to wait before retrying `GetCallerIdentity`, so that an unreachable STS is not called for every denial.
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub struct Identity {
    config: SdkConfig,
    metrics: Arc<Metrics>,
    arn: OnceLock<String>,
    asking: tokio::sync::Mutex<()>,
    last_try: Mutex<Option<(Instant, AwsError)>>,
}

impl Identity {
    pub fn new(config: SdkConfig, metrics: Arc<Metrics>) -> Self {
        Self {
            config,
            metrics,
            arn: OnceLock::new(),
            asking: tokio::sync::Mutex::default(),
            last_try: Mutex::default(),
        }
    }

    pub fn known(&self) -> Option<&str> {
        self.arn.get().map(String::as_str)
    }

    pub async fn get(&self) -> Result<&str, AwsError> {
        let _guard = self.asking.lock().await;
        if let Some(arn) = self.known() {
            return Ok(arn);
        }
        if let Some((_, failure)) = lock(&self.last_try)
            .as_ref()
            .filter(|(at, _)| at.elapsed() < RETRY_AFTER)
        {
            return Err(failure.clone());
        }
        // Record a timeout in advance, in case the caller cancels this future before STS answers.
        *lock(&self.last_try) = Some((Instant::now(), AwsError::TooSlow));
        let sts = aws_sdk_sts::Client::new(&endpoints::for_service(&self.config, "STS"));
        let call = sts
            .get_caller_identity()
            .customize()
            .interceptor(WholeXml)
            .send();
        let answer = attempt(&self.metrics, GET_CALLER_IDENTITY, Box::pin(call)).await;
        match answer.and_then(|output| {
            output
                .and_then(|output| output.arn)
                .ok_or(GET_CALLER_IDENTITY.garbled())
        }) {
            Ok(arn) => Ok(self.arn.get_or_init(|| arn)),
            Err(failure) => {
                *lock(&self.last_try) = Some((Instant::now(), failure.clone()));
                Err(failure)
            }
        }
    }
}

pub fn account(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or_default()
}

/// Converts an assumed-role session ARN to the role's ARN, as a trust policy needs. Other ARNs are unchanged.
pub fn principal(arn: &str) -> String {
    match arn.split([':', '/']).collect::<Vec<_>>()[..] {
        ["arn", partition, "sts", _, account, "assumed-role", role, _] => {
            format!("arn:{partition}:iam::{account}:role/{role}")
        }
        _ => arn.to_owned(),
    }
}
