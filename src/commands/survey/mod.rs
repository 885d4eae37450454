//! The cluster's objects held against AWS once, with the user's own kubeconfig and credentials.

mod events;
mod groups;
mod objects;
mod server;
mod warnings;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::Client;
use tokio::time::{Instant, timeout};

pub use events::{Event, Events};
pub use groups::GroupDetail;
pub use objects::Query;
pub use server::{ScopeError, Server};

use self::objects::Objects;
use super::progress::while_asking;
use super::values::read_policy;
use super::{Error, warn};
use crate::aws::{Aws, NoRegion};
use crate::cli::{GlobalArgs, SurveyArgs};
use crate::kinds::binding::rebind::{Action, action};
use crate::kinds::binding::{Stored, state};
use crate::kinds::reference::{self, Reference};
use crate::resources::AwsError;
use crate::resources::target_group::Observation;
use crate::verdict::Concern;
use crate::watch::Reason;
use crate::watch::{BindingSweeper, Context, Record, ReferenceSweeper, sweep_once, without_aws};

const NOT_ASKED: &str = "AWS was not asked";

#[derive(Default)]
pub struct Survey {
    pub bindings: Vec<BindingCase>,
    pub references: Vec<ReferenceCase>,
    pub events: Events,
    pub has_crd: bool,
    /// Where it looked.
    pub region: String,
    pub lacks_credentials: bool,
}

pub struct BindingCase {
    pub binding: Arc<Stored>,
    pub finding: state::Finding,
    pub seen: Option<Observation>,
    pub rebind: Option<UnfinishedRebind>,
    pub warnings: Vec<(Concern, String)>,
    /// Only for a binding that was asked for by name.
    pub groups: Vec<GroupDetail>,
}

pub struct UnfinishedRebind {
    pub record: Record,
    /// Whether the old binding is still there, and being deleted.
    pub is_terminating: bool,
}

pub struct ReferenceCase {
    pub reference: Arc<Reference>,
    pub finding: reference::Finding,
}

impl Survey {
    /// Whether the watcher has begun the binding's rebind and waits, so that no readiness gate closes and no rule goes.
    pub fn is_rebind_waiting(&self, case: &BindingCase) -> bool {
        let is_due = matches!(&case.finding, state::Finding::Replaced(replacement)
            if matches!(action(&case.binding, replacement, true), Action::RebindAtOnce));
        let last = self.events.last_on_rebind(&case.binding.uid);
        is_due && last.is_some_and(|event| event.is(Reason::RebindDeferred))
    }

    pub async fn make(
        client: &Client,
        server: &Server,
        query: &Query,
        global: &GlobalArgs,
        args: &SurveyArgs,
    ) -> Result<Self, Error> {
        let policy = read_policy(args.policy.clone(), &server.scope).await?;
        let mut objects = Objects::read(client, server, query).await?;
        let mut survey = Self {
            has_crd: objects.has_crd,
            ..Self::default()
        };
        if objects.bindings.is_empty() && objects.references.is_empty() {
            return Ok(survey);
        }
        let aws = Arc::new(load_aws(global, args, &objects).await?);
        aws.region().clone_into(&mut survey.region);
        let deadline = Instant::now() + args.timeout;
        let context = Context::for_status(
            client.clone(),
            aws.clone(),
            policy.clone(),
            server.scope.clone(),
            args.timeout,
        );
        let to_warn_by = match policy {
            Some(given) => Some(given),
            None => server.policy(client).await,
        };
        let mut rebinds = std::mem::take(&mut objects.rebinds);
        let work = async {
            let (fault, events, misfits) = tokio::join!(
                survey.sweep(&context, &aws, &objects),
                Events::read(client, query, &objects),
                warnings::of_services(client, &objects.live)
            );
            survey.events = events;
            survey.lacks_credentials = fault.is_some();
            let aws = fault.is_none().then_some(&*aws);
            let breaches =
                warnings::of_policy(to_warn_by.as_ref(), server, &objects.live, aws, deadline)
                    .await;
            let mut warnings = warnings::by_uid(
                warnings::of_deletion(&objects.live)
                    .chain(misfits)
                    .chain(breaches),
            );
            for case in &mut survey.bindings {
                case.rebind = rebinds.remove(&case.binding.uid);
                case.warnings = warnings.remove(&case.binding.uid).unwrap_or_default();
                if let Some(aws) = aws.filter(|_| query.is_by_name()) {
                    case.groups = groups::read(client, aws, case, deadline).await;
                }
            }
            fault
        };
        if let Some(fault) = while_asking(aws.metrics(), work).await {
            warn(&format!(
                "AWS was not asked, so only what the watcher last reported is known. Log in to AWS, or give --profile. The cause: {fault}"
            ));
        }
        Ok(survey)
    }

    /// It gives up as soon as it is known that the credentials are no good, and returns why.
    async fn sweep(
        &mut self,
        context: &Arc<Context>,
        aws: &Aws,
        objects: &Objects,
    ) -> Option<AwsError> {
        const VERDICT_WAIT: Duration = Duration::from_secs(3);
        let fault = aws.credentials_fault().shared();
        let sweeps = async {
            let (bindings, references) = tokio::join!(
                sweep_once::<BindingSweeper>(context, &objects.bindings),
                sweep_once::<ReferenceSweeper>(context, &objects.references)
            );
            let states = bindings.iter().map(|(_, finding)| finding.state());
            let mut states = states.chain(references.iter().map(|(_, finding)| finding.state()));
            if states.any(|state| state == state::State::Unknown) {
                drop(timeout(VERDICT_WAIT, fault.clone()).await);
            }
            (bindings, references)
        };
        let (bindings, references) = tokio::select! {
            found = sweeps => found,
            Some(_) = fault.clone() => Default::default(),
        };
        let fault = fault.peek().cloned().flatten();
        let (bindings, references) = if fault.is_none() {
            (bindings, references)
        } else {
            let binding = |binding: &Arc<Stored>| {
                let known = without_aws::<BindingSweeper>(context, binding);
                (
                    binding.clone(),
                    known.unwrap_or(state::Finding::Unknown(NOT_ASKED.to_owned())),
                )
            };
            let reference = |reference: &Arc<Reference>| {
                let known = without_aws::<ReferenceSweeper>(context, reference);
                (
                    reference.clone(),
                    known.unwrap_or(reference::Finding::Unknown(NOT_ASKED.to_owned())),
                )
            };
            (
                objects.bindings.iter().map(binding).collect(),
                objects.references.iter().map(reference).collect(),
            )
        };
        self.bindings
            .extend(bindings.into_iter().map(|(binding, finding)| BindingCase {
                seen: context.take_observation(&binding.uid),
                binding,
                finding,
                rebind: None,
                warnings: Vec::new(),
                groups: Vec::new(),
            }));
        self.references.extend(
            references
                .into_iter()
                .map(|(reference, finding)| ReferenceCase { reference, finding }),
        );
        fault
    }
}

/// A user who has set no region means the one that the objects are in.
async fn load_aws(
    global: &GlobalArgs,
    args: &SurveyArgs,
    objects: &Objects,
) -> Result<Aws, NoRegion> {
    let access = global.aws();
    if let Ok(aws) = Aws::load(&access, args.budget.rate_limit(), Arc::default()).await {
        return Ok(aws);
    }
    let bound = objects
        .bindings
        .iter()
        .filter_map(|binding| Some(binding.bound.as_ref()?.as_str()));
    let mut arns = bound.chain(
        objects
            .references
            .iter()
            .filter_map(|reference| reference.home()),
    );
    let region = arns.find_map(region_in).ok_or(NoRegion)?;
    Aws::load(
        &access.in_region(region),
        args.budget.rate_limit(),
        Arc::default(),
    )
    .await
}

/// It becomes part of a host's name, so nothing else will do.
pub fn region_in(arn: &str) -> Option<&str> {
    let is_region = |text: &&str| {
        !text.is_empty()
            && text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    arn.split(':').nth(3).filter(is_region)
}
