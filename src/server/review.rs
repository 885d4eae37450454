//! Parses an `admission.k8s.io/v1` AdmissionReview. Its objects stay raw JSON, which the rules for each kind parse.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::depth;
use super::refusal::Refusal;
use crate::kinds::Kind;
use crate::kinds::view::{Field, List};
use crate::policy::User;
use crate::text::shorten;

pub const API_VERSION: &str = "admission.k8s.io/v1";
pub const KIND: &str = "AdmissionReview";
const MAX_UID_BYTES: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct AdmissionReview<'a> {
    api_version: String,
    kind: String,
    request: Option<AdmissionRequest<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct AdmissionRequest<'a> {
    uid: String,
    name: Field<'a, String>,
    namespace: Field<'a, String>,
    operation: Field<'a, Operation>,
    user_info: Field<'a, UserInfo<'a>>,
    dry_run: Field<'a, bool>,
    object: Option<&'a RawValue>,
    old_object: Option<&'a RawValue>,
    kind: Field<'a, GroupKind>,
    sub_resource: Field<'a, String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    #[default]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct UserInfo<'a> {
    username: Field<'a, String>,
    groups: List<'a, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: String,
    kind: String,
}

/// The `request` of an AdmissionReview. A field of the wrong type is treated as absent.
pub struct Review<'a> {
    pub uid: String,
    pub name: String,
    pub namespace: String,
    pub user: User,
    pub operation: Operation,
    pub is_dry_run: bool,
    /// The object's kind. It is `None` for a subresource, and for a kind that arnhook has no rules for.
    pub kind: Option<Kind>,
    pub object: &'a RawValue,
    pub old_object: &'a RawValue,
}

impl<'a> Review<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let refusal = |cause: &str| Refusal::NotAReview(shorten(cause, 200));
        if depth::is_too_deep(bytes) {
            return Err(refusal("recursion limit exceeded"));
        }
        let review: AdmissionReview<'a> =
            serde_json::from_slice(bytes).map_err(|error| refusal(&error.to_string()))?;
        if review.api_version != API_VERSION || review.kind != KIND {
            return Err(refusal("it has the wrong apiVersion or kind"));
        }
        let request = review
            .request
            .filter(|request| (1..=MAX_UID_BYTES).contains(&request.uid.len()));
        let request = request.ok_or_else(|| refusal("it has no usable request.uid"))?;
        let GroupKind { group, kind } = request.kind.or_default();
        let UserInfo { username, groups } = request.user_info.or_default();
        let is_whole_object = request.sub_resource.or_default().is_empty();
        Ok(Self {
            uid: request.uid,
            name: request.name.or_default(),
            namespace: request.namespace.or_default(),
            user: User {
                username: username.or_default(),
                groups: groups.iter().cloned().collect(),
            },
            operation: request.operation.or_default(),
            is_dry_run: request.dry_run.or_default(),
            kind: Kind::of(&group, &kind).filter(|_| is_whole_object),
            object: request.object.unwrap_or(RawValue::NULL),
            old_object: request.old_object.unwrap_or(RawValue::NULL),
        })
    }
}
