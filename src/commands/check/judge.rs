//! Works out what the API server and arnhook's webhooks would answer for each object given to `arnhook check`.

use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::entry::{Entry, Grade};
use super::services::Services;
use super::source::Sources;
use super::{crd, literals, schema};
use crate::aws::NoRegion;
use crate::commands::input::STANDARD_INPUT;
use crate::kinds::annotations::PREFIX;
use crate::kinds::binding::{Binding, BindingApi, Inferred, Selectors, View, controller_rules};
use crate::kinds::view::to_json;
use crate::kinds::{Kind, Origin, Phase, Request, Settings, certificates};
use crate::policy::{Claimant, Policy, User};
use crate::resources::Facts;
use crate::resources::target_group::{Group, GroupArn, PlannedName};
use crate::suggest;
use crate::terraform::{Afterwards, Impact, Outlook, Plan, UsedFields};
use crate::verdict::{Cause, Verdict};

use std::path::Path;

pub struct Judge {
    pub source: Sources,
    pub services: Services,
    pub policy: Option<Policy>,
    pub settings: Settings,
    pub verifies_arns: bool,
    /// Whether the user has said that rebinding is on. Otherwise `check` assumes that a binding keeps its old target
    /// group when that group is replaced.
    pub is_known_to_rebind: bool,
    pub is_known_to_follow: bool,
    /// Whether to keep the patched objects, which only `-o yaml` prints.
    pub keeps_objects: bool,
}

/// The state of one object while `arnhook check` runs it through the mutating and validating rules.
struct Case<'a> {
    kind: Kind,
    origin: Origin,
    /// The Terraform plan that lookups treat as already applied.
    plan: Option<&'a Plan>,
    /// The ARN of the binding's target group, once the lookup has found it.
    group: Option<GroupArn>,
    found: Option<Group>,
    used_fields: UsedFields,
    policy: Option<&'a Policy>,
    entry: Entry,
}

impl Judge {
    pub fn has_rules_for(&self, kind: Kind, object: &Value) -> bool {
        let Kind::WithCertificates(descriptor) = kind else {
            return true;
        };
        let annotations = object["metadata"]["annotations"].as_object();
        let validated = descriptor
            .validation
            .as_ref()
            .map_or(&[][..], |validation| validation.annotations);
        let is_ours = |key: &String| key.starts_with(PREFIX) || validated.contains(&key.as_str());
        annotations.into_iter().flat_map(Map::keys).any(is_ours)
            || ((self.verifies_arns || self.source.plan.is_some())
                && !descriptor.field.arns(&to_json(object)).is_empty())
            || self.impact_on_pasted(kind, object).is_some()
    }

    /// Returns the Terraform plan's impact on pasted ARNs and IDs that arnhook does not fill in, as in Ingress actions.
    fn impact_on_pasted(&self, kind: Kind, object: &Value) -> Option<Impact> {
        let plan = self.source.plan.as_ref()?;
        suggest::others(Some(kind), object)
            .iter()
            .find_map(|other| {
                other
                    .value
                    .split(',')
                    .find_map(|identifier| plan.impact_on_pasted(identifier, &other.path))
            })
    }

    /// Checks one object. Returns its completed report entry, and the object as the webhook would patch it.
    pub async fn object(
        self: Arc<Self>,
        kind: Kind,
        object: Box<RawValue>,
        mut entry: Entry,
    ) -> Result<(Entry, Option<Value>), NoRegion> {
        let object = match as_the_api_server_takes_it(kind, &object) {
            Ok(object) => object,
            Err(refusal) => {
                entry.deny("invalid", refusal);
                return Ok((entry, None));
            }
        };
        let location = entry.location.clone();
        let plan = self.source.plan.as_ref();
        let (mut case, patched) = self.verdict(kind, &object, plan, entry).await?;
        hint_at_overlays(&mut case.entry);
        let impact = self.impact(&object, &case).await?;
        self.verify_arns(&object, &mut case).await?;
        if let Some(plan) = plan {
            let is_stored = case.origin == Origin::Stored;
            case.entry.has_claimed_before =
                is_stored && case.group.as_ref().is_some_and(GroupArn::is_assigned);
            if case.entry.result == Grade::Denied
                && (is_stored || case.entry.has_cause(Cause::Ambiguous))
            {
                let (mut today, _) =
                    Box::pin(self.verdict(kind, &object, Some(plan.today()), Entry::new(location)))
                        .await?;
                self.verify_arns(&object, &mut today).await?;
                case.entry.weigh_against(today.entry, is_stored);
            }
        }
        if let Some(impact) = impact {
            case.entry.note_impact(impact);
        }
        let patched = patched
            .filter(|_| self.keeps_objects)
            .and_then(|json| serde_json::from_str(json.get()).ok());
        Ok((case.entry, patched))
    }

    /// Runs an object through the mutating and validating rules, and returns it as the webhook would patch it.
    async fn verdict<'a>(
        &'a self,
        kind: Kind,
        object: &RawValue,
        plan: Option<&'a Plan>,
        entry: Entry,
    ) -> Result<(Case<'a>, Option<Box<RawValue>>), NoRegion> {
        let mut case = Case {
            kind,
            origin: Origin::of(object),
            plan,
            group: None,
            found: None,
            used_fields: UsedFields::default(),
            policy: self.policy.as_ref(),
            entry,
        };
        let patched = match kind {
            Kind::Binding(api) => self.binding(api, object, &mut case).await?,
            Kind::WithCertificates(_) => self.admit(object, &mut case).await?,
        };
        Ok((case, patched))
    }

    async fn verify_arns(&self, object: &RawValue, case: &mut Case<'_>) -> Result<(), NoRegion> {
        if self.verifies_arns && case.entry.is_literal() {
            let rules = |facts: &mut Facts| literals::verify(case.kind, object, facts);
            let namespace = &case.entry.location.namespace;
            let verdict = self
                .source
                .settle(case.plan, namespace, &case.used_fields, rules)
                .await?;
            case.entry.note(&verdict);
            case.entry.looked_up = verdict.arn.is_some();
        }
        Ok(())
    }

    async fn binding<'a>(
        &'a self,
        api: BindingApi,
        object: &RawValue,
        case: &mut Case<'a>,
    ) -> Result<Option<Box<RawValue>>, NoRegion> {
        let role = with_binding(api, object, |binding| {
            case.used_fields = UsedFields::of(binding, self.policy.is_some());
            case.entry.is_shareable = binding.is_shared();
            case.entry.binding_api = Some(api);
            // Skip the policy for a binding that the controller created, because the policy exempts the controller.
            if binding.is_controller_made() && case.origin == Origin::Stored {
                case.policy = None;
            }
            binding.role_arn.map(|role| format!(" through {role}"))
        });
        let patched = self.admit(object, case).await?;
        if case.entry.result == Grade::Unchecked {
            self.apply_policy_to_name(api, object, case);
        }
        let found = case.found.as_ref();
        // Skip the CRD's and the controller's rules for an existing binding that keeps its target group, because the
        // cluster has already admitted it, perhaps with an older controller that allows more.
        let is_as_admitted = |binding: &Binding<'_>| {
            let is_bound = |group: &Group| binding.arn_text == Some(group.arn.as_str());
            case.origin == Origin::Stored && found.is_none_or(is_bound)
        };
        with_binding(api, object, |binding| {
            if case.entry.result != Grade::Denied && !is_as_admitted(binding) {
                if let Some(refusal) = crd::refusal(binding, object) {
                    case.entry.deny(Cause::Invalid.as_str(), refusal);
                } else if let Some(refusal) = controller_rules::refusal(binding, found) {
                    case.entry.deny(Cause::Unusable.as_str(), refusal);
                }
            }
            let target_type = found.and_then(|group| Inferred::TargetType.of(group));
            self.services.judge(
                binding,
                target_type.or(binding.inferred(Inferred::TargetType)),
                &mut case.entry,
            )
        });
        let entry = &mut case.entry;
        let by_selector = || {
            Some(format!(
                "{}{}",
                entry.selector.as_ref()?,
                role.unwrap_or_default()
            ))
        };
        entry.claim = case
            .group
            .as_ref()
            .map(|group| group.as_str().to_owned())
            .or_else(by_selector);
        Ok(patched)
    }

    async fn impact(&self, object: &RawValue, case: &Case<'_>) -> Result<Option<Impact>, NoRegion> {
        let Some(plan) = case.plan else {
            return Ok(None);
        };
        let afterwards = match case.entry.result {
            _ if case.entry.is_resolved() => Afterwards::Found,
            Grade::Pass => Afterwards::Found,
            Grade::Denied if case.entry.has_cause(Cause::NotFound) => Afterwards::NotFound,
            Grade::Denied => Afterwards::Denied,
            Grade::Unknown | Grade::Unchecked => Afterwards::Unchecked,
        };
        let request = self.request(object, case);
        let impacts = match case.kind {
            Kind::Binding(api) => {
                let outlook = Outlook {
                    afterwards,
                    found: case.found.as_ref(),
                    placeholders: request.placeholders(),
                    rebinds: self.is_known_to_rebind,
                };
                let rules = |facts: &mut Facts| {
                    with_binding(api, object, |binding| {
                        plan.impact_on_binding(binding, outlook, facts)
                    })
                };
                let on_group = self
                    .source
                    .settle(case.plan, request.namespace, &case.used_fields, rules)
                    .await?;
                let rules = |today: &mut Facts| {
                    with_binding(api, object, |binding| {
                        plan.impact_on_rule(binding, outlook.placeholders, today)
                    })
                };
                let today = plan.has_detachments().then(|| plan.today());
                let on_rule = self
                    .source
                    .settle(today, request.namespace, &case.used_fields, rules)
                    .await?;
                [on_group, on_rule]
            }
            Kind::WithCertificates(kind) => {
                let usage = certificates::usage(kind, &request);
                let tree = serde_json::from_str(object.get()).unwrap_or_default();
                [
                    plan.impact_on_certificates(&usage, afterwards, self.is_known_to_follow),
                    self.impact_on_pasted(case.kind, &tree),
                ]
            }
        };
        Ok(Impact::gravest(impacts.into_iter().flatten()))
    }

    async fn admit(
        &self,
        object: &RawValue,
        case: &mut Case<'_>,
    ) -> Result<Option<Box<RawValue>>, NoRegion> {
        let mutated = self.decide(Phase::Mutate, object, case).await?;
        case.entry.note(&mutated);
        case.group.clone_from(&mutated.group);
        case.found.clone_from(&mutated.found);
        case.entry.is_unfilled = case.entry.result == Grade::Unchecked;
        case.entry.looked_up =
            mutated.selector.is_some() && matches!(case.entry.result, Grade::Pass | Grade::Denied);
        // Still validate an object whose certificate lookup was skipped, because validation needs no certificate.
        let goes_on =
            matches!(case.kind, Kind::WithCertificates(_)) && case.entry.result == Grade::Unchecked;
        if mutated.denial().is_some() && !goes_on {
            return Ok(None);
        }
        let patched = match mutated
            .patch()
            .map(|patch| apply(object, &patch))
            .transpose()
        {
            Ok(patched) => patched,
            Err(error) => {
                case.entry.deny("invalid", error);
                return Ok(None);
            }
        };
        let validated = self
            .decide(Phase::Validate, patched.as_deref().unwrap_or(object), case)
            .await?;
        case.entry.note(&validated);
        Ok(patched)
    }

    /// Applies the policy to a binding whose target group was not looked up, because many rules need only the group's
    /// name or the binding's namespace.
    fn apply_policy_to_name(&self, api: BindingApi, object: &RawValue, case: &mut Case<'_>) {
        let Some(policy) = case.policy else { return };
        let namespace = &case.entry.location.namespace;
        let group = with_binding(api, object, |binding| {
            let given =
                Selectors::parse(binding, true, self.settings.scope.placeholders(namespace))
                    .ok()?;
            let role = binding.role_arn;
            let name = match given.names.first() {
                Some((_, name)) => Some(PlannedName::Known(name.as_str().to_owned())),
                None => (!policy.has_rule_for(Claimant { namespace, role }))
                    .then_some(PlannedName::Unknown),
            };
            let not_looked_up = || Some(GroupArn::planned("its target group", name?, None));
            case.group.clone().or(given.arn).or_else(not_looked_up)
        });
        let Some(group) = group else { return };
        let request = Request {
            group: Some(&group),
            ..self.request(object, case)
        };
        // Report nothing if the policy needs the target group's tags, because the group was not looked up in AWS.
        if let Ok(mut verdict) = case
            .kind
            .verdict(Phase::Validate, &request, &mut Facts::default())
        {
            verdict.arn = None;
            verdict.planned = None;
            case.entry.note(&verdict);
        }
    }

    fn request<'a>(&'a self, object: &'a RawValue, case: &'a Case<'_>) -> Request<'a> {
        Request {
            origin: case.origin,
            group: case.group.as_ref(),
            object,
            stored: None,
            namespace: &case.entry.location.namespace,
            user: User::nobody(),
            policy: case.policy,
            settings: &self.settings,
        }
    }

    async fn decide(
        &self,
        phase: Phase,
        object: &RawValue,
        case: &Case<'_>,
    ) -> Result<Verdict, NoRegion> {
        let request = self.request(object, case);
        self.source
            .settle(
                case.plan,
                &case.entry.location.namespace,
                &case.used_fields,
                |facts| case.kind.verdict(phase, &request, facts),
            )
            .await
    }
}

/// Adds a hint to the denial of a file in a Kustomize base, which often holds a placeholder that an overlay replaces.
fn hint_at_overlays(entry: &mut Entry) {
    if (entry.has_cause(Cause::Invalid) || entry.has_cause(Cause::NotFound))
        && let Some(message) = entry
            .message
            .as_mut()
            .filter(|message| !message.contains("kustomize build"))
        && is_beside_kustomization(&entry.location.file)
    {
        message.push_str(
            " If an overlay changes this object, check the output of kustomize build instead.",
        );
    }
}

fn with_binding<T>(api: BindingApi, object: &RawValue, read: impl FnOnce(&Binding<'_>) -> T) -> T {
    read(&Binding::read(api, &View::read(object)))
}

fn apply(object: &RawValue, patch: &json_patch::Patch) -> Result<Box<RawValue>, String> {
    let mut tree: Value = serde_json::from_str(object.get()).map_err(|error| error.to_string())?;
    json_patch::patch(&mut tree, patch).map_err(|error| error.to_string())?;
    Ok(to_json(&tree))
}

fn as_the_api_server_takes_it(kind: Kind, object: &RawValue) -> Result<Box<RawValue>, String> {
    let mut object: Value =
        serde_json::from_str(object.get()).map_err(|error| error.to_string())?;
    let bad_name = schema::refusal_of_name(&object).filter(|_| matches!(kind, Kind::Binding(_)));
    if let Some(refusal) = bad_name.or_else(|| schema::refusal_of_metadata(&object)) {
        return Err(refusal);
    }
    // Replace null annotation values with empty strings, because the API server does so too.
    let annotations = object
        .pointer_mut("/metadata/annotations")
        .and_then(Value::as_object_mut);
    annotations
        .into_iter()
        .flatten()
        .filter(|(_, value)| value.is_null())
        .for_each(|(_, value)| *value = "".into());
    Ok(to_json(&object))
}

/// Whether `file` is in a directory with a kustomization file, so that Kustomize may change it before it is applied.
pub fn is_beside_kustomization(file: &str) -> bool {
    let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
    file != STANDARD_INPUT
        && names
            .iter()
            .any(|name| Path::new(file).with_file_name(name).is_file())
}
