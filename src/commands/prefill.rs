//! Implements `arnhook prefill`, which copies a target group's targets to its replacement before the listener switches.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::outcome::{Error, Exit};
use super::output::print;
use super::table::plain;
use crate::aws::{Asker, Aws, BindingQuery, TargetGroups};
use crate::cli::{GlobalArgs, PrefillArgs};
use crate::kinds::binding::prefill::{self, PrefillRefusal};
use crate::resources::load_balancer::name_in_arn;
use crate::resources::target_group::{Group, GroupArn, Selector, Target};
use crate::resources::{AwsError, AwsLocation, TagSelector};
use crate::text::{Quoted, quoted_list};

const POLL: Duration = Duration::from_millis(500);
/// How long to wait between polls of target health. AWS's health checks are at least five seconds apart.
const HEALTH_POLL: Duration = Duration::from_secs(2);
/// How long to wait for a new target group to appear. AWS may not show it in the first seconds after creating it.
const NEW_GROUP_WAIT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum PrefillError {
    #[error("{0}. Nothing was written.")]
    Refused(#[from] PrefillRefusal),
    #[error("{failure} in {location}. {}", advice(.failure, .location))]
    Aws {
        failure: AwsError,
        location: Box<AwsLocation>,
    },
    #[error(
        "{arn} was not found in {location}. A Terraform provisioner does not get the provider's profile or role: pass them in its \
         environment, or with --role-arn."
    )]
    NotFound {
        arn: GroupArn,
        location: Box<AwsLocation>,
    },
    #[error(
        "AWS accepted the targets, but still does not list {0} of them. It is safe to run this again."
    )]
    NotListed(usize),
    #[error(
        "these targets are healthy in the old target group, but not yet in the new group:\n{0}Check the new group's health \
         check, and that a security group rule allows the health check. It is safe to run this again."
    )]
    NotHealthy(String),
}

fn advice(failure: &AwsError, location: &AwsLocation) -> String {
    let identity = location
        .identity
        .as_deref()
        .unwrap_or("the identity that runs this command");
    match failure {
        AwsError::Forbidden { action } => {
            format!("Allow {action} in the IAM policy of {identity}.")
        }
        _ => "It is safe to run this again.".to_owned(),
    }
}

pub async fn run(global: &GlobalArgs, mut args: PrefillArgs) -> Result<Exit, Error> {
    args.tags = args
        .tags
        .within(args.scope.take().unwrap_or_default().placeholders(""))?;
    // Take the region from the ARN, because a Terraform provisioner is not told the AWS provider's region.
    let region = args.arn.region();
    if global.region.as_ref().is_some_and(|given| given != region) {
        return Err(Error::Usage(
            "--region differs from the region in the target group's ARN; leave it out",
        ));
    }
    let access = global.aws().in_region(region);
    let aws = Aws::load(&access, args.budget.rate_limit(), std::sync::Arc::default()).await?;
    let groups = aws.account(args.role_arn.as_ref()).target_groups.clone();
    let job = Prefill {
        aws,
        groups,
        deadline: Instant::now() + args.timeout(),
        args,
    };
    let (new, matches) = job.groups().await?;
    let load_balancer = job.args.load_balancer.as_ref();
    let predecessor = prefill::predecessor(&new, &job.args.tags, load_balancer, &matches);
    let Some(old) = predecessor.map_err(PrefillError::from)? else {
        print(&job.no_predecessor(&matches))?;
        return Ok(Exit::Passed);
    };
    print(&job.copy(old, &new).await?)?;
    if job.args.wait_healthy && !job.args.dry_run {
        print(&job.wait_until_healthy(old, &new).await?)?;
    }
    Ok(Exit::Passed)
}

struct Prefill {
    args: PrefillArgs,
    aws: Aws,
    groups: Arc<TargetGroups>,
    deadline: Instant,
}

impl Prefill {
    /// Returns the new target group, and all target groups that have the tags given with `--tags`.
    async fn groups(&self) -> Result<(Group, Vec<Group>), PrefillError> {
        let new = self.new_group().await?;
        if self.args.wait_healthy && !new.is_in_service() {
            return Err(PrefillRefusal::NotInService(new.name().to_owned()).into());
        }
        Ok((new, self.explained(self.matches(&self.args.tags)).await?))
    }

    /// Registers the old target group's targets in the new group, and returns a description of what was registered.
    async fn copy(&self, old: &Group, new: &Group) -> Result<String, PrefillError> {
        let wanted = self.targets(&old.arn).await?;
        let missing = prefill::missing_targets(&wanted, &self.targets(&new.arn).await?);
        let from = Quoted(old.name());
        let to = Quoted(new.name());
        if missing.is_empty() {
            return Ok(format!(
                "{to} already has all the targets of {from}, so there is nothing to copy.\n"
            ));
        }
        if !self.args.dry_run {
            self.explained(self.groups.register(new, &missing, self.deadline))
                .await?;
            self.wait_until_listed(&missing).await?;
        }
        let verb = if self.args.dry_run {
            "Would register"
        } else {
            "Registered"
        };
        let noun = if missing.len() == 1 {
            "target"
        } else {
            "targets"
        };
        let lines: String = missing.iter().map(|target| line(target, "")).collect();
        Ok(format!(
            "{verb} {} {noun} of {from} in {to}:\n{lines}",
            missing.len()
        ))
    }

    /// Waits until the targets that are healthy in the old target group are healthy in the new group. Each poll reads
    /// the old group again, because pods start and stop meanwhile.
    async fn wait_until_healthy(&self, old: &Group, new: &Group) -> Result<String, PrefillError> {
        loop {
            let wanted = self.targets(&old.arn).await?;
            let present = self.targets(&new.arn).await?;
            let waiting = prefill::not_yet_healthy(&wanted, &present);
            if waiting.is_empty() {
                let count = wanted.iter().filter(|target| target.is_healthy()).count();
                return Ok(format!(
                    "All targets that are healthy in {} are healthy in {}: {count}.\n",
                    Quoted(old.name()),
                    Quoted(new.name())
                ));
            }
            if Instant::now() + HEALTH_POLL * 2 >= self.deadline {
                let with_health = |target: &Target| {
                    let reason = target.reason.as_ref().map(|reason| format!(" ({reason})"));
                    line(
                        target,
                        &format!(": {}{}", target.state, reason.unwrap_or_default()),
                    )
                };
                return Err(PrefillError::NotHealthy(
                    waiting.iter().map(with_health).collect(),
                ));
            }
            let missing = prefill::missing_targets(&wanted, &present);
            self.explained(self.groups.register(new, &missing, self.deadline))
                .await?;
            sleep(HEALTH_POLL).await;
        }
    }

    /// Returns the message that there is no old target group to copy from. It lists the load balancers of other groups
    /// with the same tags, which reveals a misspelt `--load-balancer`.
    fn no_predecessor(&self, matches: &[Group]) -> String {
        let attached_to = self
            .args
            .load_balancer
            .as_ref()
            .map(|wanted| format!(" on load balancer {}", Quoted(wanted.as_str())));
        let mut text = format!(
            "No other target group{} carries {}, so there is nothing to copy.\n",
            attached_to.unwrap_or_default(),
            Quoted(&self.args.tags.to_string())
        );
        for other in matches.iter().filter(|group| group.arn != self.args.arn) {
            let names: Vec<&str> = other
                .load_balancers
                .iter()
                .filter_map(|arn| name_in_arn(arn))
                .collect();
            let attached_to = if names.is_empty() {
                "no load balancer".to_owned()
            } else {
                quoted_list(&names, "and")
            };
            text.extend([
                "  ",
                &Quoted(other.name()).to_string(),
                " carries them, and is on ",
                &attached_to,
                "\n",
            ]);
        }
        text
    }

    async fn new_group(&self) -> Result<Group, PrefillError> {
        let arn = &self.args.arn;
        let give_up = Instant::now() + NEW_GROUP_WAIT.min(self.args.timeout() / 2);
        let asker = Asker {
            namespace: "",
            deadline: self.deadline,
            admission: None,
        };
        loop {
            if let Some(group) = self.explained(self.groups.get(arn, asker)).await? {
                let read = self.groups.tags(arn, asker).await;
                if matches!(read, Err(AwsError::NotFound { .. })) && Instant::now() < give_up {
                    sleep(POLL).await;
                    continue;
                }
                let tags = self.explained(async { read }).await?;
                let is_shown = self.args.tags.is_carried_by(&tags)
                    && (group.is_in_service() || !self.args.wait_healthy);
                if is_shown || Instant::now() >= give_up {
                    return Ok(Group {
                        tags: Some(tags),
                        ..group
                    });
                }
            } else if Instant::now() >= give_up {
                return Err(PrefillError::NotFound {
                    arn: arn.clone(),
                    location: self.location(None).await,
                });
            }
            sleep(POLL).await;
        }
    }

    /// Returns the target groups that have `tags`. With `--load-balancer`, it reads the tags of that load balancer's
    /// target groups and of the new group directly from the ELBv2 API.
    async fn matches(&self, tags: &TagSelector) -> Result<Vec<Group>, AwsError> {
        let mut search = self.groups.search(self.deadline).await?;
        if let Some(load_balancer) = &self.args.load_balancer {
            let attached = search
                .groups()
                .iter()
                .filter(|group| load_balancer.forwards_to(group));
            let arns: Vec<GroupArn> = attached
                .map(|group| &group.arn)
                .chain([&self.args.arn])
                .cloned()
                .collect();
            let mut groups = search.into_tagged_groups(&arns, self.deadline).await?;
            groups.retain(|group| group.tags.as_deref().is_some_and(|has| tags.matches(has)));
            return Ok(groups);
        }
        let selector = Selector::Tags(tags.clone());
        let queries = [BindingQuery {
            bound: &self.args.arn,
            selector: &selector,
            scope: tags.scope(),
        }];
        let seen = search
            .confirm(&queries, self.deadline)
            .await
            .into_iter()
            .next()
            .transpose()?;
        Ok(seen.map(|seen| seen.matches).unwrap_or_default())
    }

    async fn targets(&self, arn: &GroupArn) -> Result<Vec<Target>, PrefillError> {
        let read = async {
            match self.groups.targets(arn, self.deadline).await {
                // Treat the new target group as empty if AWS does not find it yet, as can happen just after its
                // creation. That is safe, because at worst the command registers a target again or waits longer.
                Err(AwsError::NotFound { .. }) if *arn == self.args.arn => Ok(Vec::new()),
                read => read,
            }
        };
        self.explained(read).await
    }

    async fn wait_until_listed(&self, targets: &[Target]) -> Result<(), PrefillError> {
        loop {
            match prefill::missing_targets(targets, &self.targets(&self.args.arn).await?).len() {
                0 => return Ok(()),
                unlisted if Instant::now() + POLL * 2 >= self.deadline => {
                    return Err(PrefillError::NotListed(unlisted));
                }
                _ => sleep(POLL).await,
            }
        }
    }

    async fn explained<T>(
        &self,
        call: impl Future<Output = Result<T, AwsError>>,
    ) -> Result<T, PrefillError> {
        match call.await {
            Ok(answer) => Ok(answer),
            Err(failure) => Err(PrefillError::Aws {
                location: self.location(Some(&failure)).await,
                failure,
            }),
        }
    }

    async fn location(&self, failure: Option<&AwsError>) -> Box<AwsLocation> {
        Box::new(
            self.aws
                .location(
                    self.args.role_arn.as_ref(),
                    failure,
                    Instant::now() + POLL * 2,
                )
                .await,
        )
    }
}

fn line(target: &Target, ending: &str) -> String {
    let port = target
        .port
        .map(|port| format!(" port {port}"))
        .unwrap_or_default();
    let zone = target
        .zone
        .as_ref()
        .map(|zone| format!(" in {zone}"))
        .unwrap_or_default();
    plain(&format!("  {}{port}{zone}{ending}", target.id)) + "\n"
}
