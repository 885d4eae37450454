//! Answers the lookups of `arnhook check` from AWS, from a Terraform plan, from both, or from neither.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::managed::Managed;
use crate::aws::{Access, Asker, Aws, NoRegion, RateLimit};
use crate::cli::CheckArgs;
use crate::commands::outcome::Error;
use crate::metrics::Metrics;
use crate::resources::{Facts, Pending};
use crate::settle::{Source, settle};
use crate::terraform::{self, Plan, UsedFields};

const MAX_PLAN_BYTES: u64 = 512 << 20;

pub struct Sources {
    pub plan: Option<Plan>,
    pub managed: Managed,
    pub metrics: Arc<Metrics>,
    is_offline: bool,
    /// The AWS client, which is created when a lookup first needs it.
    aws: OnceCell<Aws>,
    access: Access,
    rate_limit: RateLimit,
    timeout: std::time::Duration,
    /// The deadline for all AWS lookups. It is set at the first lookup, so time spent reading the input does not count.
    deadline: OnceCell<Instant>,
}

impl Sources {
    pub async fn open(access: Access, args: &CheckArgs) -> Result<Self, Error> {
        let mut source = Self {
            plan: None,
            managed: Managed::default(),
            metrics: Arc::default(),
            is_offline: args.offline,
            aws: OnceCell::new(),
            access,
            rate_limit: args.budget.rate_limit(),
            timeout: args.timeout,
            deadline: OnceCell::new(),
        };
        if args.plan.is_empty() {
            return Ok(source);
        }
        source.plan = Some(if args.offline {
            let region = ["AWS_REGION", "AWS_DEFAULT_REGION"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok().filter(|region| !region.is_empty()));
            read_plans(
                &args.plan,
                source.access.region.as_deref().or(region.as_deref()),
            )?
        } else {
            // Report an error in the plan file first, because it is more useful than "no AWS region".
            let aws = source.aws().await;
            let plan = read_plans(&args.plan, aws.as_ref().ok().map(|aws| aws.region()))?;
            aws?;
            plan
        });
        Ok(source)
    }

    /// Reruns `rules` until all of their lookups are answered, treating the Terraform `plan` as already applied.
    pub async fn settle<T>(
        &self,
        plan: Option<&Plan>,
        namespace: &str,
        concerns: &UsedFields,
        rules: impl Fn(&mut Facts) -> Result<T, Pending>,
    ) -> Result<T, NoRegion> {
        let mut today = Today {
            sources: self,
            namespace,
        };
        let facts = &mut Facts::default();
        let rules = |facts: &mut Facts| {
            self.managed.amend(facts);
            rules(facts)
        };
        let Some(plan) = plan else {
            return settle(facts, &mut today, rules).await;
        };
        let mut planned = Planned {
            plan,
            concerns,
            today,
            live: Facts::default(),
        };
        settle(facts, &mut planned, rules).await
    }

    async fn look_up(&self, facts: &mut Facts, namespace: &str) -> Result<(), NoRegion> {
        if self.is_offline {
            facts.leave_unchecked("AWS was not asked");
        } else {
            let deadline = *self
                .deadline
                .get_or_init(|| async { Instant::now() + self.timeout })
                .await;
            self.aws()
                .await?
                .look_up(
                    facts,
                    Asker {
                        namespace,
                        deadline,
                        admission: None,
                    },
                )
                .await;
        }
        Ok(())
    }

    async fn aws(&self) -> Result<&Aws, NoRegion> {
        // Box the future that loads the AWS client, or each of thousands of waiting tasks would reserve memory for it.
        self.aws
            .get_or_try_init(|| {
                Box::pin(Aws::load(
                    &self.access,
                    self.rate_limit,
                    self.metrics.clone(),
                ))
            })
            .await
    }
}

/// Answers lookups from the present state of AWS. With `--offline`, it leaves them unchecked.
struct Today<'a> {
    sources: &'a Sources,
    namespace: &'a str,
}

impl Source for Today<'_> {
    type Error = NoRegion;

    async fn answer(&mut self, facts: &mut Facts) -> Result<(), NoRegion> {
        self.sources.look_up(facts, self.namespace).await
    }
}

/// Answers lookups as if a Terraform plan were applied, by combining the plan with AWS's present answers in `live`.
struct Planned<'a> {
    plan: &'a Plan,
    concerns: &'a UsedFields,
    today: Today<'a>,
    live: Facts,
}

impl Source for Planned<'_> {
    type Error = NoRegion;

    async fn answer(&mut self, facts: &mut Facts) -> Result<(), NoRegion> {
        let rules = |live: &mut Facts| self.plan.answer(facts, live, self.concerns);
        settle(&mut self.live, &mut self.today, rules).await
    }
}

fn read_plans(paths: &[PathBuf], region: Option<&str>) -> Result<Plan, Error> {
    let mut plans = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        let unusable = |cause: String| Error::Plan {
            path: path.clone(),
            cause,
        };
        if paths[..index].contains(path) {
            return Err(unusable("it is given twice".to_owned()));
        }
        // Prefix resource addresses with the plan's path, because two Terraform root modules can use the same address.
        let label = (paths.len() > 1).then(|| format!("{}:", path.display()));
        let bytes = read(path).map_err(|error| unusable(error.to_string()))?;
        let parsed = terraform::parse(&bytes, &label.unwrap_or_default(), region);
        plans.push(parsed.map_err(|error| unusable(error.to_string()))?);
    }
    Ok(Plan::new(plans)?)
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let too_large =
        || std::io::Error::other(format!("it is larger than {} MiB", MAX_PLAN_BYTES >> 20));
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else if path.metadata()?.len() > MAX_PLAN_BYTES {
        return Err(too_large());
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    if reader.take(MAX_PLAN_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_PLAN_BYTES {
        return Err(too_large());
    }
    Ok(bytes)
}
