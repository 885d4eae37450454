//! Tracks target groups and certificates that the checked manifests create themselves, through ACK or Crossplane.

use std::collections::HashMap;

use serde_json::Value;

use crate::resources::certificate::{CertificateError, covers};
use crate::resources::target_group::{LookupError, Selector};
use crate::resources::{AwsError, Facts, Tags};
use crate::text::Quoted;

/// The target groups and certificates that the manifests create, each with the kind and name of the creating object.
#[derive(Default)]
pub struct Managed {
    groups_by_name: HashMap<String, String>,
    groups_by_tags: Vec<(Tags, String)>,
    certificates: Vec<(Vec<String>, String)>,
}

impl Managed {
    pub fn add(&mut self, object: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let api_version = text(&object["apiVersion"]);
        let Some((service, api)) = api_version
            .split('/')
            .next()
            .and_then(|group| group.split_once('.'))
        else {
            return;
        };
        let spec = match api {
            "services.k8s.aws" => &object["spec"],
            "aws.upbound.io" | "aws.m.upbound.io" | "aws.crossplane.io" => {
                &object["spec"]["forProvider"]
            }
            _ => return,
        };
        let kind = text(&object["kind"]);
        let maker = format!("{kind} {}", Quoted(&text(&object["metadata"]["name"])));
        match (service, kind.as_str()) {
            ("elbv2", "TargetGroup" | "LBTargetGroup") => {
                let of_map = spec["tags"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (key.clone(), text(value)));
                let of_list = spec["tags"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|tag| (text(&tag["key"]), text(&tag["value"])));
                self.groups_by_tags
                    .push((of_map.chain(of_list).collect(), maker.clone()));
                self.groups_by_name.insert(text(&spec["name"]), maker);
            }
            ("acm", "Certificate") => {
                let others = spec["subjectAlternativeNames"]
                    .as_array()
                    .into_iter()
                    .flatten();
                let names = others
                    .chain([&spec["domainName"]])
                    .map(|name| text(name).to_ascii_lowercase());
                self.certificates.push((names.collect(), maker));
            }
            _ => {}
        }
    }

    /// Changes a lookup's result from "not found" to "unchecked" if the manifests create that resource themselves.
    pub fn amend(&self, facts: &mut Facts) {
        let awaited = |maker: &String| {
            AwsError::Unchecked(format!(
                "the input creates the AWS resource through {maker}, so this object is denied until the resource exists. Apply this object in a later wave, \
                 as docs/guides/gitops.md shows"
            ))
        };
        for (selector, answer) in facts.groups.answered() {
            if let Err(
                LookupError::NoSuchName { .. }
                | LookupError::NoTagMatch { .. }
                | LookupError::Failed(AwsError::Unchecked(_)),
            ) = answer
                && let Some(maker) = self.maker_of_group(selector)
            {
                *answer = Err(LookupError::Failed(awaited(maker)));
            }
        }
        for (search, answer) in facts.certificates.answered() {
            let maker = match answer {
                Err(CertificateError::NotCovered { domain, .. }) => {
                    self.maker_of_certificate(domain)
                }
                Err(CertificateError::Failed(AwsError::Unchecked(_))) => search
                    .query
                    .domains
                    .iter()
                    .find_map(|domain| self.maker_of_certificate(domain)),
                _ => None,
            };
            if let Some(maker) = maker {
                *answer = Err(CertificateError::Failed(awaited(maker)));
            }
        }
    }

    fn maker_of_group(&self, selector: &Selector) -> Option<&String> {
        match selector {
            Selector::Name(name) => self.groups_by_name.get(name.as_str()),
            Selector::Tags(wanted) => Some(
                &self
                    .groups_by_tags
                    .iter()
                    .find(|(tags, _)| wanted.matches(tags))?
                    .1,
            ),
        }
    }

    fn maker_of_certificate(&self, domain: &str) -> Option<&String> {
        Some(
            &self
                .certificates
                .iter()
                .find(|(names, _)| covers(names, domain))?
                .1,
        )
    }
}
