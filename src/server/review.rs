//! The envelope of an `admission.k8s.io/v1` review. Its objects stay JSON, for each kind's view to read.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::depth;
use super::refusal::Refusal;
use crate::kinds::Kind;
use crate::text::shorten;

pub const API_VERSION: &str = "admission.k8s.io/v1";
pub const KIND: &str = "AdmissionReview";
const MAX_UID_BYTES: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct AdmissionReview<'a> {
    api_version: String,
    kind: String,
    request: Option<Review<'a>>,
}

/// The `request` of a review.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Review<'a> {
    pub uid: String,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub operation: Operation,
    pub user_info: UserInfo,
    pub dry_run: Option<bool>,
    pub object: Option<&'a RawValue>,
    pub old_object: Option<&'a RawValue>,
    kind: GroupKind,
    sub_resource: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupKind {
    group: String,
    kind: String,
}

impl<'a> Review<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let refusal = |cause: &str| Refusal::NotAReview(shorten(cause, 200));
        if depth::is_too_deep(bytes) {
            return Err(refusal("recursion limit exceeded"));
        }
        let review: AdmissionReview<'a> = serde_json::from_slice(bytes).map_err(|error| refusal(&error.to_string()))?;
        if review.api_version != API_VERSION || review.kind != KIND {
            return Err(refusal("it has another apiVersion or kind"));
        }
        let request = review.request.filter(|request| (1..=MAX_UID_BYTES).contains(&request.uid.len()));
        request.ok_or_else(|| refusal("it has no usable request.uid"))
    }

    /// `None` for a subresource, and for a kind that arnhook has no rules for.
    pub fn kind(&self) -> Option<Kind> {
        let is_whole_object = self.sub_resource.as_deref().is_none_or(str::is_empty);
        Kind::of(&self.kind.group, &self.kind.kind).filter(|_| is_whole_object)
    }
}
