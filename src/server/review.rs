//! `admission.k8s.io/v1` on the wire.

use std::collections::BTreeMap;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use serde::Serialize;
use serde_json::Value;

use super::Refusal;
use super::prune::Shape::{Fields, Items, Keys, Leaf, Skip};
use super::prune::{self, Shape};
use crate::binding::{self, Flavor, Inferred, annotations};
use crate::decide::{Verdict, service};

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";
const MAX_UID_BYTES: usize = 256;

// The rules see only what is named here.
const REVIEW: Shape = Fields(|key| match key {
    "apiVersion" | "kind" => Leaf,
    "request" => Fields(|key| match key {
        "uid" | "name" | "namespace" | "operation" | "subResource" | "dryRun" => Leaf,
        "kind" => Fields(|key| leaf_if(matches!(key, "group" | "kind"))),
        "userInfo" => Fields(|key| leaf_if(key == "username")),
        "object" => OBJECT,
        "oldObject" => OLD_OBJECT,
        _ => Skip,
    }),
    _ => Skip,
});
const OBJECT: Shape = Fields(|key| match key {
    "metadata" => Fields(|key| if key == "managedFields" { Items(&MANAGER) } else { metadata(key) }),
    "spec" => SPEC,
    _ => Skip,
});
const OLD_OBJECT: Shape = Fields(|key| match key {
    "metadata" => Fields(metadata),
    "spec" => SPEC,
    "status" => Fields(|key| if key == "loadBalancer" { LOAD_BALANCER } else { Skip }),
    _ => Skip,
});
const SPEC: Shape = Keys { wanted: |key| is_binding_field(key) || matches!(key, "type" | "loadBalancerClass") };
const MANAGER: Shape = Fields(|key| match key {
    "manager" => Leaf,
    "fieldsV1" => Fields(|key| match key {
        "f:spec" => Fields(|key| leaf_if(key.strip_prefix("f:").is_some_and(is_binding_field))),
        _ => Skip,
    }),
    _ => Skip,
});
const LOAD_BALANCER: Shape = Fields(|key| if key == "ingress" { Items(&INGRESS) } else { Skip });
const INGRESS: Shape = Fields(|key| leaf_if(key == "hostname"));

fn metadata(key: &str) -> Shape {
    match key {
        "deletionTimestamp" => Leaf,
        "finalizers" => Items(&Leaf),
        "labels" => Keys { wanted: binding::is_stack_label },
        "annotations" => Keys {
            wanted: |key| {
                annotations::KNOWN.contains(&key)
                    || key == annotations::RETARGET
                    || key == annotations::LAST_APPLIED
                    || service::ANNOTATIONS.contains(&key)
            },
        },
        _ => Skip,
    }
}

fn is_binding_field(key: &str) -> bool {
    [binding::ARN_FIELD, binding::NAME_FIELD, binding::ROLE_FIELD, binding::EXTERNAL_ID_FIELD].contains(&key)
        || Inferred::ALL.iter().any(|inferred| inferred.field() == key)
}

fn leaf_if(is_wanted: bool) -> Shape {
    if is_wanted { Leaf } else { Skip }
}

#[derive(Clone, Copy)]
pub enum Operation {
    Create,
    Update,
    Other,
}

#[derive(Clone, Copy)]
pub enum Subject {
    Binding(Flavor),
    Service,
    Other,
}

/// The `request` of a review.
pub struct Review(Value);

impl Review {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let refusal = |cause: &str| Refusal::NotAReview(cause.to_owned());
        let mut review = prune::parse(bytes, REVIEW).map_err(|error| refusal(&error.to_string()))?;
        if review["apiVersion"] != API_VERSION || review["kind"] != KIND {
            return Err(refusal("it has another apiVersion or kind"));
        }
        let review = Self(review.get_mut("request").map(Value::take).unwrap_or_default());
        if !(1..=MAX_UID_BYTES).contains(&review.uid().len()) {
            return Err(refusal("it has no usable request.uid"));
        }
        Ok(review)
    }

    fn text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.text("uid")
    }

    pub fn name(&self) -> &str {
        self.text("name")
    }

    pub fn namespace(&self) -> &str {
        self.text("namespace")
    }

    pub fn user(&self) -> &str {
        self.0["userInfo"]["username"].as_str().unwrap_or_default()
    }

    pub fn is_dry_run(&self) -> bool {
        self.0["dryRun"] == true
    }

    pub fn operation(&self) -> Operation {
        match self.text("operation") {
            "CREATE" => Operation::Create,
            "UPDATE" => Operation::Update,
            _ => Operation::Other,
        }
    }

    pub fn subject(&self) -> Subject {
        let kind = &self.0["kind"];
        match (kind["group"].as_str().unwrap_or_default(), kind["kind"].as_str().unwrap_or_default()) {
            _ if !self.text("subResource").is_empty() => Subject::Other,
            ("", "Service") => Subject::Service,
            (group, kind) => Flavor::of(group, kind).map_or(Subject::Other, Subject::Binding),
        }
    }

    pub fn object(&self) -> &Value {
        &self.0["object"]
    }

    pub fn old_object(&self) -> &Value {
        &self.0["oldObject"]
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Answer<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, &'a str>,
}

#[derive(Serialize)]
struct Status {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
}

pub fn respond(uid: &str, verdict: &Verdict, patch: Option<Patch>) -> Response {
    match encode(uid, verdict, patch) {
        Ok(body) => {
            ([(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], body).into_response()
        }
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn encode(uid: &str, verdict: &Verdict, patch: Option<Patch>) -> serde_json::Result<Vec<u8>> {
    let patch = patch.map(|patch| serde_json::to_vec(&patch)).transpose()?;
    let status = verdict.denial().map(|denial| {
        let reason = match denial.code() {
            403 => "Forbidden",
            503 => "ServiceUnavailable",
            _ => "BadRequest",
        };
        Status { status: "Failure", code: denial.code(), reason, message: denial.message() }
    });
    let audit = [("selector", verdict.selector.as_deref()), ("arn", verdict.arn.as_ref().map(|arn| arn.as_str()))];
    let response = Answer {
        uid,
        allowed: status.is_none(),
        status,
        patch_type: patch.is_some().then_some("JSONPatch"),
        patch: patch.map(|patch| BASE64_STANDARD.encode(patch)),
        warnings: verdict.warnings(),
        audit_annotations: audit.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
    };
    serde_json::to_vec(&Envelope { api_version: API_VERSION, kind: KIND, response })
}
