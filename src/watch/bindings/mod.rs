//! Compares bindings with AWS, in one task for each IAM role. Each task checks all its bindings at every interval, and
//! polls more often for the bindings that opted in to rebinding.

mod findings;
mod lane;
mod memory;
mod notices;
mod pace;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use lane::BindingSweeper;
pub use notices::publish;

use self::findings::{Subject, TARGET_READS_AT_ONCE, queries};
use self::memory::Memory;
use self::pace::{Costs, Pace};
use super::context::Context;
use super::inventory::Inventory;
use super::policy_checks::role_refusal;
use super::report::Notice;
use super::sweeper::{Sink, Sweeper};
use crate::aws::{Account, Search, TargetGroups};
use crate::cluster::Unparsed;
use crate::kinds::Kind;
use crate::kinds::binding::watching::state::Finding;
use crate::kinds::binding::{BindingApi, Stored};
use crate::policy::Policy;
use crate::resources::target_group::GroupArn;
use crate::resources::{AwsError, Role};
use crate::sync::lock;

/// How long the watcher takes to reread the cached tags of all target groups. This time plus the default watch interval
/// is under five minutes, so a changed tag on a binding's target group is noticed within that time.
const TAG_REFRESH_TIME: Duration = Duration::from_secs(265);

pub fn inventory(context: &Context) -> Inventory<Stored> {
    let mut inventory = Inventory::new(&context.client, context.interval);
    for api in BindingApi::ALL {
        let scope = context.scope.clone();
        let read = move |_, object: &Unparsed| {
            Some(Stored::read(api, object, &scope)).filter(|binding| !binding.is_being_deleted)
        };
        inventory.watch(Kind::Binding(api), read);
    }
    inventory
}

impl Sweeper for BindingSweeper {
    type Object = Stored;
    type Finding = Finding;
    type Lane = Option<Role>;
    const NAME: &'static str = "bindings";

    fn lane(binding: &Stored, policy: Option<&Policy>) -> Result<Option<Role>, Box<Finding>> {
        binding.bound.as_ref().ok_or_else(Finding::without_arn)?;
        let role = binding
            .role
            .clone()
            .map_err(|error| Finding::Unknown(error.to_string()))?;
        let unnamed = binding.selector.is_none().then(|| {
            "the target group name in the binding's ARN is not a name that AWS allows".to_owned()
        });
        match role_refusal(&binding.namespace, role.as_ref(), policy)
            .or(binding.selector_error.clone())
            .or(unnamed)
        {
            Some(why) => Err(Finding::Unknown(why).into()),
            None => Ok(role),
        }
    }

    fn new(context: Arc<Context>, role: Option<Role>) -> Self {
        Self {
            account: context.aws.account(role.as_ref()),
            context,
            role,
            memory: Memory::default(),
            swept_at: None,
            refresh_calls_per_second: 0.0,
        }
    }

    fn account(&self) -> &Account {
        &self.account
    }

    async fn sweep(&mut self, bindings: &[Arc<Stored>], sink: &Sink<Self>) -> Duration {
        self.memory.keep_only(bindings);
        let since_last = self.swept_at.replace(Instant::now()).map(|at| at.elapsed());
        let all: Vec<Subject<'_>> = bindings.iter().filter_map(Subject::new).collect();
        match self.search_for(&all, since_last, sink).await {
            Ok(true) => {}
            Ok(false) => return Duration::ZERO,
            Err(failure) => {
                let unknown = Finding::Unknown(failure.to_string());
                bindings
                    .iter()
                    .for_each(|binding| sink.found(binding, &unknown));
            }
        }
        self.context.interval
    }

    fn poll_period(&mut self, bindings: &[Arc<Stored>]) -> Option<Duration> {
        self.pace(&self.opted_in(bindings)).map(|pace| pace.period)
    }

    /// Checks the target groups of the bindings that opted in to rebinding. An AWS error is left for the next full pass
    /// to report.
    async fn poll(&mut self, bindings: &[Arc<Stored>], sink: &Sink<Self>) {
        let opted_in = self.opted_in(bindings);
        let poll = async {
            if self.pace(&opted_in).is_some_and(|pace| pace.by_arn) {
                let arns: HashSet<GroupArn> = opted_in
                    .iter()
                    .map(|subject| subject.query.bound.clone())
                    .collect();
                let groups = &self.account.target_groups;
                if groups
                    .are_in_service(&Vec::from_iter(arns), self.context.deadline())
                    .await?
                {
                    return Ok(true);
                }
            }
            self.search_for(&opted_in, None, sink).await
        };
        drop(poll.await);
    }

    fn notice(context: &Context, binding: &Stored, finding: &Finding) -> Notice {
        notices::notice(context, binding, finding)
    }
}

impl BindingSweeper {
    fn opted_in<'a>(&self, bindings: &'a [Arc<Stored>]) -> Vec<Subject<'a>> {
        bindings
            .iter()
            .filter(|binding| self.rebinds(binding))
            .filter_map(Subject::new)
            .collect()
    }

    fn pace(&self, opted_in: &[Subject<'_>]) -> Option<Pace> {
        let mut polling_roles = lock(&self.context.polling_roles);
        if opted_in.is_empty() {
            polling_roles.remove(&self.role);
            return None;
        }
        polling_roles.insert(self.role.clone());
        let account = self.role.as_ref().map(Role::account);
        let in_same_account = |role: &&Option<Role>| role.as_ref().map(Role::account) == account;
        let are_steady = opted_in
            .iter()
            .all(|subject| self.memory.is_steady(subject.binding));
        Some(pace::choose(&Costs {
            interval: self.context.interval,
            calls_to_list: self.account.target_groups.calls_to_list(),
            calls_to_describe: are_steady.then(|| TargetGroups::calls_to_describe(opted_in.len())),
            refresh_calls_per_second: self.refresh_calls_per_second,
            roles: polling_roles.iter().filter(in_same_account).count(),
        }))
    }

    /// Lists the target groups and checks each binding against them. Returns `false` if some bindings were left for
    /// later. If `since_last` (the time since the last full pass) is given, a share of the cached tags is also read
    /// again.
    async fn search_for(
        &mut self,
        subjects: &[Subject<'_>],
        since_last: Option<Duration>,
        sink: &Sink<Self>,
    ) -> Result<bool, AwsError> {
        let mut search = self
            .account
            .target_groups
            .search(self.context.deadline())
            .await?;
        // First check the bindings that opted in to rebinding and whose target group no load balancer uses. They may
        // already be losing traffic, so they must not wait while tags and targets are read for other bindings.
        let serving = search.groups().iter().filter(|group| group.is_in_service());
        let in_service: HashSet<&GroupArn> = serving.map(|group| &group.arn).collect();
        let (urgent, rest): (Vec<Subject<'_>>, Vec<Subject<'_>>) =
            subjects.iter().partition(|subject| {
                self.rebinds(subject.binding) && !in_service.contains(subject.query.bound)
            });
        self.find(&mut search, &urgent, usize::MAX, sink).await;
        if let Some(since_last) = since_last {
            self.refresh_tags(&mut search, subjects, since_last).await;
        }
        let max_target_reads = if self.context.is_command() {
            usize::MAX
        } else {
            TARGET_READS_AT_ONCE
        };
        Ok(self.find(&mut search, &rest, max_target_reads, sink).await)
    }

    async fn refresh_tags(
        &mut self,
        search: &mut Search,
        subjects: &[Subject<'_>],
        since_last: Duration,
    ) {
        let share = since_last.div_duration_f64(TAG_REFRESH_TIME);
        match search
            .refresh_tags(&queries(subjects), share, self.context.deadline())
            .await
        {
            Ok(calls) => {
                self.refresh_calls_per_second =
                    calls as f64 / since_last.max(self.context.interval / 2).as_secs_f64()
            }
            Err(failure) => tracing::warn!(
                error = failure.to_string(),
                "could not refresh the cached tags of the target groups"
            ),
        }
    }
}
