//! Warnings for a Service whose load balancer will not get the name that it asks for.

use super::view::View;
use crate::resources::target_group::{GroupName, NameError};
use crate::text::{Quoted, shorten};
use crate::verdict::{Concern, Verdict};

const NAME: &str = "service.beta.kubernetes.io/aws-load-balancer-name";
const MISSPELT_NAME: &str = "service.kubernetes.io/aws-load-balancer-name";
const TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-type";
const TARGET_TYPE: &str = "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type";
pub const ANNOTATIONS: [&str; 4] = [NAME, MISSPELT_NAME, TYPE, TARGET_TYPE];

/// The `loadBalancerClass` values that honour the name annotation: the controller's default, and EKS Auto Mode's.
pub const DEFAULT_CLASSES: [&str; 2] = ["service.k8s.aws/nlb", "eks.amazonaws.com/nlb"];

#[derive(Clone, Copy)]
pub enum Stage<'a> {
    /// The Service is from a manifest file, so the controller's mutating webhook may still set its `loadBalancerClass`.
    Manifest,
    Create,
    Update {
        stored: &'a View<'a>,
    },
}

pub fn review(service: &View<'_>, stage: Stage<'_>, classes: &[String]) -> Verdict {
    let mut verdict = Verdict::default();
    if service.metadata.is_being_deleted() {
        return verdict;
    }
    let Some(name) = service.metadata.annotation(NAME) else {
        if service.metadata.annotation(MISSPELT_NAME).is_some() {
            verdict.warn(
                Concern::LoadBalancerNameIgnored,
                &format!("nothing reads the annotation {MISSPELT_NAME}; write {NAME}"),
            );
        }
        return verdict;
    };
    if let Some(cause) = unhandled(service, stage, classes) {
        verdict.warn(
            Concern::LoadBalancerNameIgnored,
            &format!("aws-load-balancer-name {cause}"),
        );
    } else if let Stage::Update { stored } = stage
        && is_rename(name, stored)
    {
        verdict.warn(Concern::LoadBalancerNameIgnored,
            "the new aws-load-balancer-name will be ignored: a load balancer that exists cannot be renamed. \
             To get the name, recreate the Service, which replaces the load balancer and its address",
        );
    }
    if let Some(rule) = broken_rule(name) {
        verdict.warn(
            Concern::LoadBalancerNameInvalid,
            &format!(
                "AWS does not allow the aws-load-balancer-name {}: {rule}",
                Quoted(&shorten(name, 48))
            ),
        );
    }
    verdict
}

pub fn is_legacy_providers(service: &View<'_>) -> bool {
    service.spec.r#type.text() == Some("LoadBalancer")
        && service.spec.load_balancer_class.text().is_none()
        && !matches!(
            service.metadata.annotation(TYPE),
            Some("nlb-ip" | "external")
        )
        && !service.metadata.is_being_deleted()
}

fn unhandled(service: &View<'_>, stage: Stage<'_>, classes: &[String]) -> Option<String> {
    if let Some(class) = service.spec.load_balancer_class.text() {
        return (!classes.iter().any(|known| known == class)).then(|| {
            format!(
                "will be ignored: the AWS Load Balancer Controller does not handle loadBalancerClass {}. \
                 Recreate the Service with the class {}",
                Quoted(&shorten(class, 48)),
                classes.first().map_or(DEFAULT_CLASSES[0], String::as_str)
            )
        });
    }
    let cause = match (
        service.metadata.annotation(TYPE),
        service.metadata.annotation(TARGET_TYPE),
        stage,
    ) {
        (Some("nlb-ip"), ..) | (Some("external"), Some("ip" | "instance"), _) => return None,
        _ if service.spec.r#type.text() != Some("LoadBalancer") => {
            "will be ignored: nobody makes a load balancer for a Service of this type. Set spec.type: LoadBalancer"
        }
        (Some("external"), _, Stage::Manifest) => {
            "depends on the controller's Service mutator (on by default from v2.5): without it, nobody handles \
             aws-load-balancer-type: external alone. Set aws-load-balancer-nlb-target-type to ip or instance"
        }
        (.., Stage::Manifest) => {
            "depends on the controller's Service mutator (on by default from v2.5): without it, the legacy provider \
             takes this Service and ignores the name. Set spec.loadBalancerClass: service.k8s.aws/nlb"
        }
        (Some("external"), ..) => {
            "will be ignored: nobody handles a Service with aws-load-balancer-type: external alone. \
             Set aws-load-balancer-nlb-target-type to ip or instance"
        }
        _ => {
            "will be ignored: this Service has no loadBalancerClass, so the legacy provider handles it and generates \
             a name. Recreate it with spec.loadBalancerClass: service.k8s.aws/nlb"
        }
    };
    Some(cause.to_owned())
}

fn is_rename(name: &str, stored: &View<'_>) -> bool {
    let Some(ingress) = stored.load_balancer.ingress.iter().next() else {
        return false;
    };
    // Read the load balancer's actual name from its host name (NAME-ID.elb…), because setting the annotation back to
    // that name is not a rename.
    let label = ingress
        .hostname
        .text()
        .and_then(|host| host.split('.').next());
    let actual = label
        .and_then(|label| label.rsplit_once('-'))
        .map(|(name, _id)| name);
    stored.metadata.annotation(NAME) != Some(name)
        && !actual.is_some_and(|actual| actual.eq_ignore_ascii_case(name))
}

fn broken_rule(name: &str) -> Option<String> {
    match GroupName::check(name) {
        Ok(()) => name
            .starts_with("internal-")
            .then(|| "a name may not start with \"internal-\"".to_owned()),
        Err(NameError::IsArn) => Some("it is an ARN; give just a name".to_owned()),
        Err(error) => Some(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kinds::view::to_json;

    fn service(annotations: &Value, class: Option<&str>) -> Value {
        json!({"metadata": {"annotations": annotations}, "spec": {"type": "LoadBalancer", "loadBalancerClass": class}})
    }

    fn assert_warns(service: &Value, stage: Stage<'_>, words: Option<&str>) {
        let verdict = review(
            &View::read(&to_json(service)),
            stage,
            &DEFAULT_CLASSES.map(String::from),
        );
        assert_eq!(verdict.denial(), None);
        match (verdict.warnings(), words) {
            ([], None) => {}
            ([warning], Some(words)) => assert!(
                warning.contains(words) && !warning.ends_with("..."),
                "{warning}"
            ),
            (warnings, _) => panic!("{service}: expected {words:?}, got {warnings:?}"),
        }
    }

    #[test]
    fn warns_only_when_the_name_will_be_ignored() {
        let ours = Some("service.k8s.aws/nlb");
        for (annotations, class, words) in [
            (json!({}), None, None),
            (json!({NAME: "web"}), ours, None),
            (json!({NAME: "web"}), Some("eks.amazonaws.com/nlb"), None),
            (json!({NAME: "web", TYPE: "nlb-ip"}), None, None),
            (
                json!({NAME: "web", TYPE: "external", TARGET_TYPE: "instance"}),
                None,
                None,
            ),
            (
                json!({NAME: "web"}),
                None,
                Some("the legacy provider handles it"),
            ),
            (
                json!({NAME: "web", TYPE: "nlb"}),
                None,
                Some("the legacy provider handles it"),
            ),
            (
                json!({NAME: "web", TYPE: "external"}),
                None,
                Some("nobody handles"),
            ),
            (
                json!({NAME: "web", TYPE: "nlb-ip"}),
                Some("example.com/lb"),
                Some("does not handle loadBalancerClass"),
            ),
            (
                json!({NAME: "web_1"}),
                ours,
                Some("only letters, digits and hyphens"),
            ),
            (json!({NAME: "x".repeat(33)}), ours, Some("at most 32")),
            (
                json!({NAME: "internal-web"}),
                ours,
                Some("may not start with \"internal-\""),
            ),
            (
                json!({MISSPELT_NAME: "web"}),
                ours,
                Some("write service.beta.kubernetes.io/"),
            ),
        ] {
            assert_warns(&service(&annotations, class), Stage::Create, words);
        }
        assert_warns(
            &service(&json!({NAME: "web"}), None),
            Stage::Manifest,
            Some("depends on the controller's"),
        );
        assert_warns(
            &json!({"metadata": {"annotations": {NAME: "web"}}}),
            Stage::Create,
            Some("spec.type"),
        );
    }

    #[test]
    fn a_rename_warns_once_the_load_balancer_exists() {
        let named = |name| service(&json!({NAME: name}), Some("service.k8s.aws/nlb"));
        let mut stored = named("old");
        assert_warns(
            &named("new"),
            Stage::Update {
                stored: &View::read(&to_json(&stored)),
            },
            None,
        );
        stored["status"] =
            json!({"loadBalancer": {"ingress": [{"hostname": "first-1a2b.elb.example"}]}});
        for (name, words) in [
            ("new", Some("cannot be renamed")),
            ("old", None),
            ("first", None),
        ] {
            assert_warns(
                &named(name),
                Stage::Update {
                    stored: &View::read(&to_json(&stored)),
                },
                words,
            );
        }
    }
}
