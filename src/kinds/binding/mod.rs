//! Reading a TargetGroupBinding out of JSON that no schema has checked yet. No I/O.

pub mod annotations;
mod eligibility;
mod retarget;
mod selectors;
mod stored;

use serde_json::{Map, Value};

pub use eligibility::{Eligibility, Ineligible};
pub use retarget::Retarget;
pub use selectors::{SelectorError, Selectors, Source};
pub use stored::Stored;

use crate::target_group::{Group, GroupArn, Role, RoleError};

pub const KIND: &str = "TargetGroupBinding";
pub const PLURAL: &str = "targetgroupbindings";
pub const ARN_FIELD: &str = "targetGroupARN";
pub const NAME_FIELD: &str = "targetGroupName";
pub const ROLE_FIELD: &str = "iamRoleArnToAssume";
pub const EXTERNAL_ID_FIELD: &str = "assumeRoleExternalId";
pub const SHARED_FIELD: &str = "multiClusterTargetGroup";
/// The field manager of a binding that a rebind has created, until the old managers are restored.
pub const REBIND_MANAGER: &str = "arnhook-rebind";

/// Who defines the binding's CRD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Flavor {
    Upstream,
    AutoMode,
}

impl Flavor {
    pub const ALL: [Self; 2] = [Self::Upstream, Self::AutoMode];

    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|flavor| kind == KIND && flavor.group() == group)
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Upstream => "elbv2.k8s.aws",
            Self::AutoMode => "eks.amazonaws.com",
        }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::Upstream => "v1beta1",
            Self::AutoMode => "v1",
        }
    }

    pub fn inferred_fields(self) -> &'static [Inferred] {
        match self {
            Self::Upstream => &Inferred::ALL,
            Self::AutoMode => &[Inferred::TargetType],
        }
    }
}

/// A field of `spec` that repeats a fact about the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inferred {
    TargetType,
    IpAddressType,
    VpcId,
    Protocol,
}

impl Inferred {
    pub const ALL: [Self; 4] = [Self::TargetType, Self::IpAddressType, Self::VpcId, Self::Protocol];
    /// Those that upstream does not let an update change.
    pub const FIXED: [Self; 3] = [Self::TargetType, Self::IpAddressType, Self::VpcId];

    pub fn field(self) -> &'static str {
        match self {
            Self::TargetType => "targetType",
            Self::IpAddressType => "ipAddressType",
            Self::VpcId => "vpcID",
            Self::Protocol => "targetGroupProtocol",
        }
    }

    pub fn of(self, group: &Group) -> Option<&str> {
        match self {
            Self::TargetType => group.target_type.as_deref(),
            Self::IpAddressType => group.ip_address_type.as_deref(),
            Self::VpcId => group.vpc_id.as_deref(),
            Self::Protocol => group.protocol.as_deref(),
        }
    }
}

/// The fields that matter to us. An empty string in `spec` reads as absent, as templates leave them.
#[derive(Clone, Debug)]
pub struct Binding<'a> {
    pub flavor: Flavor,
    pub has_spec: bool,
    /// `spec.targetGroupARN` as written, which may be a name.
    pub arn_text: Option<&'a str>,
    /// The same, if it is a real ARN as it stands.
    pub arn: Option<GroupArn>,
    pub name_field: Option<&'a str>,
    pub name_annotation: Option<&'a str>,
    pub tags_annotation: Option<&'a str>,
    pub role_arn: Option<&'a str>,
    pub external_id: Option<&'a str>,
    /// The first of these fields that is not a string. It reads as absent.
    pub wrong_type: Option<SelectorError>,
    inferred: [Option<&'a str>; 4],
    metadata: &'a Value,
    spec: &'a Value,
}

impl<'a> Binding<'a> {
    pub fn read(flavor: Flavor, object: &'a Value) -> Self {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let mut wrong_type = None;
        let mut text = |parent: &'a Value, place: &'static str, key: &'static str| match &parent[key] {
            Value::Null => None,
            Value::String(text) => Some(text.as_str()),
            other => {
                wrong_type.get_or_insert(SelectorError::WrongType { place, key, found: type_name(other) });
                None
            }
        };
        let name_annotation = text(&metadata["annotations"], "annotation ", annotations::NAME);
        let tags_annotation = text(&metadata["annotations"], "annotation ", annotations::TAGS);
        let mut field = |key| text(spec, "spec.", key).filter(|text| !text.trim().is_empty());
        let arn_text = field(ARN_FIELD);
        let inferred = Inferred::ALL
            .map(|inferred| flavor.inferred_fields().contains(&inferred).then(|| field(inferred.field())).flatten());
        // Auto Mode's CRD drops these before a webhook sees them; `check` must not see them either.
        let [name_field, role_arn, external_id] = [NAME_FIELD, ROLE_FIELD, EXTERNAL_ID_FIELD]
            .map(|key| (flavor == Flavor::Upstream).then(|| field(key)).flatten());
        Self {
            flavor,
            has_spec: spec.is_object(),
            arn_text,
            arn: arn_text.and_then(GroupArn::parse),
            name_field,
            name_annotation,
            tags_annotation,
            role_arn,
            external_id,
            wrong_type,
            inferred,
            metadata,
            spec,
        }
    }

    pub fn inferred(&self, field: Inferred) -> Option<&'a str> {
        self.inferred[field as usize]
    }

    pub fn role(&self) -> Result<Option<Role>, RoleError> {
        self.role_arn.map(|arn| Role::parse(arn, self.external_id)).transpose()
    }

    pub fn has_selector_annotation(&self) -> bool {
        self.name_annotation.is_some() || self.tags_annotation.is_some()
    }

    /// Whether it says which group it means anywhere but in `spec.targetGroupARN`.
    pub fn has_selector(&self) -> bool {
        self.has_selector_annotation() || self.name_field.is_some()
    }

    pub fn is_being_deleted(&self) -> bool {
        !self.metadata["deletionTimestamp"].is_null()
    }

    pub fn wants_rebind(&self) -> bool {
        self.annotation(annotations::REBIND).map(str::trim) == Some("true")
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.metadata["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether it says that other bindings, here or in other clusters, use its group too.
    pub fn is_shared(&self) -> bool {
        self.spec[SHARED_FIELD] == true
    }

    /// Whether the fields of `spec` that arnhook never fills in are the same in both.
    pub fn has_same_own_fields(&self, other: &Self) -> bool {
        let is_filled_in = |key: &str| key == ARN_FIELD || Inferred::ALL.iter().any(|field| field.field() == key);
        let keys = [self, other].into_iter().filter_map(|binding| binding.spec.as_object()).flat_map(Map::keys);
        keys.filter(|key| !is_filled_in(key)).all(|key| self.spec[key] == other.spec[key])
    }

    pub fn has_same_labels_and_annotations(&self, other: &Self) -> bool {
        ["labels", "annotations"].iter().all(|map| self.metadata[map] == other.metadata[map])
    }

    /// The label with which a controller marks what it made for an Ingress, a Service or a Gateway.
    pub fn stack_label(&self) -> Option<&'a str> {
        self.keys("labels").find(|key| is_stack_label(key))
    }

    /// Whether it holds something that no controller writes: a selector, or an annotation of ours.
    pub fn addresses_arnhook(&self) -> bool {
        self.name_field.is_some()
            || (self.arn_text.is_some() && self.arn.is_none())
            || self.keys("annotations").any(|key| key.starts_with(annotations::PREFIX))
    }

    /// The label alone does not say so, as people copy it onto bindings of their own.
    pub fn is_controller_made(&self) -> bool {
        self.stack_label().is_some() && !self.addresses_arnhook()
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        self.metadata["annotations"][key].as_str()
    }

    /// The keys of `metadata.annotations` or `metadata.labels`.
    pub fn keys(&self, map: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.metadata[map].as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
    }

    fn managers(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        self.metadata["managedFields"].as_array().into_iter().flatten()
    }

    pub fn is_made_by_rebind(&self) -> bool {
        self.managers().any(|manager| manager["manager"] == REBIND_MANAGER)
    }

    /// Whether the user's manifest sets `spec.<field>`, rather than a webhook having filled it in.
    /// The API server records field managers before admission, so what webhooks add has none.
    pub fn user_sets(&self, field: &str) -> bool {
        let key = format!("f:{field}");
        // A rebind passes on the user's fields, but the ARN is its own choice.
        let mut managers = self.managers().filter(|manager| field != ARN_FIELD || manager["manager"] != REBIND_MANAGER);
        managers.any(|manager| manager["fieldsV1"]["f:spec"].get(&key).is_some())
            || self.annotation(annotations::LAST_APPLIED).is_some_and(|manifest| sets_field(manifest, field))
    }
}

fn sets_field(manifest: &str, field: &str) -> bool {
    const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
    manifest.len() <= MAX_ANNOTATION_BYTES
        && serde_json::from_str::<Value>(manifest)
            .is_ok_and(|manifest| manifest["spec"][field].as_str().is_some_and(|text| !text.is_empty()))
}

pub fn is_stack_label(key: &str) -> bool {
    const OWNERS: [&str; 8] = [
        "ingress.k8s.aws",
        "service.k8s.aws",
        "gateway.k8s.aws.alb",
        "gateway.k8s.aws.nlb",
        "ingress.eks.amazonaws.com",
        "service.eks.amazonaws.com",
        "gateway.eks.amazonaws.com.alb",
        "gateway.eks.amazonaws.com.nlb",
    ];
    matches!(key.split_once('/'), Some((owner, "stack" | "stack-name")) if OWNERS.contains(&owner))
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    }
}
