//! Where `check` gets its facts: from AWS, from a plan, from both or from neither.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::aws::{Aws, NoRegion, RateLimit};
use crate::cli::CheckArgs;
use crate::commands::Error;
use crate::resources::{Facts, Pending};
use crate::terraform::{Concerns, Plan};

const MAX_PLAN_BYTES: u64 = 512 << 20;

pub struct Source {
    pub plan: Option<Plan>,
    pub is_offline: bool,
    /// Loaded when it is first needed.
    aws: OnceCell<Aws>,
    rate_limit: RateLimit,
    timeout: std::time::Duration,
    /// The clock starts at the first lookup, however long the input took to come.
    deadline: OnceCell<Instant>,
}

impl Source {
    pub async fn open(args: &CheckArgs) -> Result<Self, Error> {
        let mut source = Self {
            plan: None,
            is_offline: args.offline,
            aws: OnceCell::new(),
            rate_limit: args.budget.rate_limit(),
            timeout: args.timeout,
            deadline: OnceCell::new(),
        };
        let Some(path) = &args.plan else {
            return Ok(source);
        };
        let unusable = |cause: String| Error::Plan {
            path: path.clone(),
            cause,
        };
        let bytes = read(path).map_err(|error| unusable(error.to_string()))?;
        let parse = |region: Option<&str>| {
            Plan::parse(&bytes, region).map_err(|error| unusable(error.to_string()))
        };
        source.plan = Some(if args.offline {
            let region = ["AWS_REGION", "AWS_DEFAULT_REGION"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok().filter(|region| !region.is_empty()));
            parse(region.as_deref())?
        } else {
            // What is wrong with the file is worth more than that there is no region.
            let aws = source.aws().await;
            let plan = parse(aws.as_ref().ok().map(|aws| aws.region()))?;
            aws?.account(None)
                .certificates
                .assume(plan.certificate_changes());
            plan
        });
        Ok(source)
    }

    /// Runs `rules` until they have all the facts that they ask for.
    pub async fn settle<T>(
        &self,
        concerns: &Concerns,
        rules: impl Fn(&mut Facts) -> Result<T, Pending>,
    ) -> Result<T, NoRegion> {
        let (mut facts, mut live) = (Facts::default(), Facts::default());
        loop {
            match (rules(&mut facts), &self.plan) {
                (Ok(answer), _) => return Ok(answer),
                (Err(_), None) => self.look_up(&mut facts).await?,
                (Err(_), Some(plan)) => {
                    while plan.answer(&mut facts, &mut live, concerns).is_err() {
                        self.look_up(&mut live).await?;
                    }
                }
            }
        }
    }

    async fn look_up(&self, facts: &mut Facts) -> Result<(), NoRegion> {
        if self.is_offline {
            facts.leave_unchecked("AWS was not asked");
        } else {
            let deadline = *self
                .deadline
                .get_or_init(|| async { Instant::now() + self.timeout })
                .await;
            self.aws().await?.look_up(facts, deadline).await;
        }
        Ok(())
    }

    async fn aws(&self) -> Result<&Aws, NoRegion> {
        // Boxed, or each of thousands of waiting tasks would hold room for it.
        self.aws
            .get_or_try_init(|| Box::pin(Aws::load(self.rate_limit, Arc::default())))
            .await
    }
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    if reader.take(MAX_PLAN_BYTES).read_to_end(&mut bytes)? as u64 == MAX_PLAN_BYTES {
        return Err(std::io::Error::other(format!(
            "it is larger than {} MiB",
            MAX_PLAN_BYTES >> 20
        )));
    }
    Ok(bytes)
}
