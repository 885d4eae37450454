//! Compares the cluster's objects with AWS once, with the user's own kubeconfig and credentials.

mod case;
mod events;
mod groups;
mod objects;
mod server;
mod warnings;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::Client;
use tokio::time::{Instant, timeout};

pub use case::{BindingCase, ReferenceCase, UnfinishedRebind};
pub use events::{Event, Events, age};
pub use groups::GroupDetail;
pub use objects::Query;
pub use server::{ScopeError, Server};
pub use watcher::NOT_ASKED;

use self::objects::Objects;
use self::watcher::WatcherReport;
use super::outcome::Error;
use super::output::warn;
use super::progress::while_asking;
use super::values::read_policy;
use crate::aws::{Aws, NoRegion};
use crate::cli::{GlobalArgs, SurveyArgs};
use crate::kinds::binding::Stored;
use crate::kinds::binding::watching::advice::{Cause, OtherBindings, Rebinding};
use crate::kinds::binding::watching::state;
use crate::kinds::next_step::BlindSpot;
use crate::kinds::reference::{self, Reference};
use crate::kinds::state::State;
use crate::resources::AwsError;
use crate::watch::{BindingSweeper, Context, ReferenceSweeper, sweep_once};

pub struct Survey {
    pub bindings: Vec<BindingCase>,
    pub references: Vec<ReferenceCase>,
    pub events: Events,
    pub has_crd: bool,
    pub following: bool,
    rebinding: Rebinding,
    install_namespace: String,
    /// The AWS region in which the command made its lookups.
    region: String,
    /// Why the command did not ask AWS, if it did not.
    not_asked: Option<BlindSpot>,
}

struct Findings {
    bindings: Vec<(Arc<Stored>, state::Finding)>,
    references: Vec<(Arc<Reference>, reference::Finding)>,
}

impl Survey {
    pub async fn make(
        client: &Client,
        server: &Server,
        query: &Query,
        global: &GlobalArgs,
        args: &SurveyArgs,
    ) -> Result<Self, Error> {
        let policy = read_policy(args.policy.clone(), &server.scope).await?;
        let (objects, watcher) = tokio::join!(
            Objects::read(client, server, query),
            WatcherReport::read(client, server)
        );
        let mut objects = objects?;
        let mut survey = Self {
            bindings: Vec::new(),
            references: Vec::new(),
            events: Events::default(),
            has_crd: objects.has_crd,
            following: server.follows,
            rebinding: match (server.rebinds, watcher.is_known_to_be_down()) {
                (false, _) => Rebinding::Off,
                (true, true) => Rebinding::Down,
                (true, false) => Rebinding::On,
            },
            install_namespace: server.namespace.clone(),
            region: String::new(),
            not_asked: None,
        };
        if objects.bindings.is_empty() && objects.references.is_empty() {
            return Ok(survey);
        }
        let aws = Arc::new(load_aws(global, args, &objects).await?);
        aws.region().clone_into(&mut survey.region);
        let deadline = Instant::now() + args.timeout;
        let context = Context::for_command(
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
        // Do not ask AWS if the tags that identify this cluster are unknown, because another cluster's target group
        // could match.
        let find = async {
            match &server.scope_error {
                Some(error) => Err((BlindSpot::NoScope, format!("arnhook's scope could not be read. Give it with --scope. The cause: {error}"))),
                None => sweep(&context, &aws, &objects).await.map_err(|fault| {
                    (BlindSpot::NoCredentials, format!("there are no credentials that work. Log in to AWS, or give --profile. The cause: {fault}"))
                }),
            }
        };
        let work = async {
            let (found, events, misfits) = tokio::join!(
                find,
                Events::read(client, query, &objects),
                warnings::of_services(client, &objects.live)
            );
            survey.events = events;
            let asked = found.is_ok().then_some(&*aws);
            match found {
                Ok(findings) => {
                    survey
                        .add_findings(
                            client,
                            server,
                            &context,
                            findings,
                            query.is_by_name().then_some((&aws, deadline)),
                        )
                        .await
                }
                Err((blind_spot, why)) => {
                    warn(&format!("AWS was not asked, because {why}"));
                    survey.not_asked = Some(blind_spot);
                    survey.add_from_watcher(&watcher, &context, &objects);
                }
            }
            let breaches =
                warnings::of_policy(to_warn_by.as_ref(), server, &objects.live, asked, deadline)
                    .await;
            let mut warnings = warnings::by_uid(
                warnings::of_deletion(&objects.live)
                    .chain(misfits)
                    .chain(breaches),
            );
            for case in &mut survey.bindings {
                case.rebind = rebinds.remove(&case.binding.uid);
                case.warnings = warnings.remove(&case.binding.uid).unwrap_or_default();
                case.is_read_only =
                    query.is_by_name() && objects::is_read_only(client, &case.binding).await;
            }
        };
        while_asking(aws.metrics(), work).await;
        Ok(survey)
    }

    /// Records each object's state. With `in_full`, also reads the targets of each binding's matching target groups.
    async fn add_findings(
        &mut self,
        client: &Client,
        server: &Server,
        context: &Context,
        Findings {
            bindings,
            references,
        }: Findings,
        in_full: Option<(&Aws, Instant)>,
    ) {
        let is_stale = |(_, finding): &(_, state::Finding)| {
            !matches!(finding.state(), State::Current | State::Unknown)
        };
        let mut all = Vec::from_iter(bindings.iter().map(|(binding, _)| binding.clone()));
        if bindings.iter().any(is_stale) {
            all.extend(objects::all_bindings(client, server).await);
        }
        let others = OtherBindings {
            all: &all,
            may_name_all: true,
        };
        for (binding, finding) in bindings {
            let cause = Cause::of(&binding, &finding, others);
            let mut case = BindingCase {
                seen: context.take_observation(&binding.uid),
                ..BindingCase::new(binding, finding.state(), cause)
            };
            if let Some((aws, deadline)) = in_full {
                case.add_groups(groups::read(client, aws, &case, others, deadline).await);
            }
            self.bindings.push(case);
        }
        let case = |(reference, finding): (_, reference::Finding)| ReferenceCase {
            reference,
            state: finding.state(),
            finding,
            swept_at: None,
        };
        self.references.extend(references.into_iter().map(case));
    }
}

/// Compares all `objects` with AWS once. Returns an error as soon as the AWS credentials are known not to work.
async fn sweep(context: &Arc<Context>, aws: &Aws, objects: &Objects) -> Result<Findings, AwsError> {
    const VERDICT_WAIT: Duration = Duration::from_secs(3);
    let fault = aws.credentials_fault().shared();
    let sweeps = async {
        let (bindings, references) = tokio::join!(
            sweep_once::<BindingSweeper>(context, &objects.bindings),
            sweep_once::<ReferenceSweeper>(context, &objects.references)
        );
        let states = bindings.iter().map(|(_, finding)| finding.state());
        let mut states = states.chain(references.iter().map(|(_, finding)| finding.state()));
        if states.any(|state| state == State::Unknown) {
            drop(timeout(VERDICT_WAIT, fault.clone()).await);
        }
        Findings {
            bindings,
            references,
        }
    };
    tokio::select! {
        found = sweeps => fault.peek().cloned().flatten().map_or(Ok(found), Err),
        Some(fault) = fault.clone() => Err(fault),
    }
}

/// Creates the AWS client. If the user has set no region, it uses the region of the ARNs in the cluster's objects.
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

/// Returns the region in `arn`. The region goes into a host name, so only letters, digits and hyphens are accepted.
pub fn region_in(arn: &str) -> Option<&str> {
    let is_region = |text: &&str| {
        !text.is_empty()
            && text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    arn.split(':').nth(3).filter(is_region)
}
