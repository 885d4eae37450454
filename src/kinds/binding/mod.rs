//! Reads TargetGroupBindings, and holds the rules for admitting them and for checking stored bindings against AWS.

pub mod admission;
pub mod annotations;
pub mod controller_rules;
mod eligibility;
pub mod networking;
pub mod occupancy;
mod own_fields;
pub mod prefill;
mod retarget;
mod selector_error;
mod selectors;
pub mod service_fit;
mod view;
pub mod watching;

pub use eligibility::{Eligibility, Ineligible};
pub use retarget::Retarget;
pub use selector_error::{NameSource, SelectorError};
pub use selectors::Selectors;
pub use view::View;
pub use watching::stored::{SelectedBy, Stored};

use self::view::Spec;
use super::annotations::PREFIX;
use super::view::{Field, Metadata};
use crate::resources::target_group::{Group, GroupArn};
use crate::resources::{Role, RoleError};
use crate::text::Quoted;

pub const KIND: &str = "TargetGroupBinding";
pub const PLURAL: &str = "targetgroupbindings";
pub const ARN_FIELD: &str = "targetGroupARN";
pub const NAME_FIELD: &str = "targetGroupName";
/// The field manager under which a rebind creates the new binding. arnhook then replaces it with the old binding's
/// field managers.
pub const REBIND_MANAGER: &str = "arnhook-rebind";

/// Which product defines the binding's CRD: the AWS Load Balancer Controller or EKS Auto Mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BindingApi {
    Controller,
    AutoMode,
}

impl BindingApi {
    pub const ALL: [Self; 2] = [Self::Controller, Self::AutoMode];

    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|binding_api| kind == KIND && binding_api.group() == group)
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Controller => "elbv2.k8s.aws",
            Self::AutoMode => "eks.amazonaws.com",
        }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::Controller => "v1beta1",
            Self::AutoMode => "v1",
        }
    }

    pub fn inferred_fields(self) -> &'static [Inferred] {
        match self {
            Self::Controller => &Inferred::ALL,
            Self::AutoMode => &[Inferred::TargetType],
        }
    }
}

/// A field of a binding's `spec` that repeats a property of the target group, so arnhook can fill it in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inferred {
    TargetType,
    IpAddressType,
    VpcId,
    Protocol,
}

impl Inferred {
    pub const ALL: [Self; 4] = [
        Self::TargetType,
        Self::IpAddressType,
        Self::VpcId,
        Self::Protocol,
    ];
    /// The `spec` fields, among those that arnhook fills in, that the controller does not let an update change.
    pub const FIXED: [Self; 3] = [Self::TargetType, Self::IpAddressType, Self::VpcId];

    pub fn field(self) -> &'static str {
        match self {
            Self::TargetType => "targetType",
            Self::IpAddressType => "ipAddressType",
            Self::VpcId => "vpcID",
            Self::Protocol => "targetGroupProtocol",
        }
    }

    fn in_spec<'a>(self, spec: &'a Spec<'a>) -> &'a Field<'a, String> {
        match self {
            Self::TargetType => &spec.target_type,
            Self::IpAddressType => &spec.ip_address_type,
            Self::VpcId => &spec.vpc_id,
            Self::Protocol => &spec.target_group_protocol,
        }
    }

    /// Formats the target group's `value` of this field for a message. A VPC ID from a Terraform plan is not shown.
    pub fn shown(self, group: &Group, value: &str) -> String {
        match (self, group.arn.address()) {
            (Self::VpcId, Some(_)) => "another".to_owned(),
            _ => Quoted(value).to_string(),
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

/// The fields of a TargetGroupBinding that arnhook uses. An empty string in `spec` counts as absent, because templates
/// often render unset values that way.
#[derive(Clone, Debug)]
pub struct Binding<'a> {
    pub binding_api: BindingApi,
    pub has_spec: bool,
    /// The text of `spec.targetGroupARN`, which may be a target group name instead of an ARN.
    pub arn_text: Option<&'a str>,
    /// The parsed `spec.targetGroupARN`, if the field holds a valid ARN exactly as written.
    pub arn: Option<GroupArn>,
    pub name_field: Option<&'a str>,
    pub name_annotation: Option<&'a str>,
    pub tags_annotation: Option<&'a str>,
    pub role_arn: Option<&'a str>,
    pub external_id: Option<&'a str>,
    /// The error for the first field or annotation that should be a string but is not. That field counts as absent.
    pub wrong_type: Option<SelectorError>,
    inferred: [Option<&'a str>; 4],
    pub metadata: &'a Metadata<'a>,
    view: &'a View<'a>,
}

impl<'a> Binding<'a> {
    pub fn read(binding_api: BindingApi, view: &'a View<'a>) -> Self {
        let metadata = &view.metadata;
        let spec = &view.spec;
        let mut wrong_type = None;
        let mut text = |parent: &'static str, key: &'static str, field: &'a Field<'a, String>| {
            if let Some(found) = field.wrong_type() {
                wrong_type.get_or_insert(SelectorError::WrongType { parent, key, found });
            }
            field.text()
        };
        let mut annotation = |key| text("annotation ", key, metadata.annotation_field(key)?);
        let name_annotation = annotation(annotations::NAME);
        let tags_annotation = annotation(annotations::TAGS);
        let mut field =
            |key, field| text("spec.", key, field).filter(|text| !text.trim().is_empty());
        let arn_text = field(ARN_FIELD, &spec.target_group_arn);
        let inferred = Inferred::ALL.map(|inferred| {
            let is_in_crd = binding_api.inferred_fields().contains(&inferred);
            is_in_crd
                .then(|| field(inferred.field(), inferred.in_spec(spec)))
                .flatten()
        });
        // EKS Auto Mode's CRD drops the controller-only fields before a webhook sees them, so `arnhook check` must
        // ignore them too.
        let mut controller_only = |key, value| {
            (binding_api == BindingApi::Controller)
                .then(|| field(key, value))
                .flatten()
        };
        Self {
            binding_api,
            has_spec: view.spec_json.is_some(),
            arn_text,
            arn: arn_text.and_then(GroupArn::parse),
            name_field: controller_only(NAME_FIELD, &spec.target_group_name),
            name_annotation,
            tags_annotation,
            role_arn: controller_only("iamRoleArnToAssume", &spec.iam_role_arn_to_assume),
            external_id: controller_only("assumeRoleExternalId", &spec.assume_role_external_id),
            wrong_type,
            inferred,
            metadata,
            view,
        }
    }

    pub fn inferred(&self, field: Inferred) -> Option<&'a str> {
        self.inferred[field as usize]
    }

    pub fn role(&self) -> Result<Option<Role>, RoleError> {
        self.role_arn
            .map(|arn| Role::parse(arn, self.external_id))
            .transpose()
    }

    pub fn has_selector_annotation(&self) -> bool {
        self.name_annotation.is_some() || self.tags_annotation.is_some()
    }

    /// Whether the binding selects its target group by an annotation or by `spec.targetGroupName`.
    pub fn has_selector(&self) -> bool {
        self.has_selector_annotation() || self.name_field.is_some()
    }

    /// Returns the raw text of each annotation and field that can select the binding's target group.
    pub fn selector_texts(&self) -> [Option<&'a str>; 4] {
        [
            self.name_annotation,
            self.tags_annotation,
            self.name_field,
            self.arn_text,
        ]
    }

    pub fn wants_rebind(&self) -> bool {
        self.metadata.annotation(annotations::REBIND).map(str::trim) == Some("true")
    }

    /// Returns the `rebind-to` annotation's value, which may not be a valid ARN. The current ARN counts as no request.
    pub fn rebind_request(&self) -> Option<&'a str> {
        let asked = self.metadata.annotation(annotations::REBIND_TO)?.trim();
        (!asked.is_empty() && Some(asked) != self.arn_text).then_some(asked)
    }

    /// Returns the name of the binding's Service, if the name is valid and so is safe to use in a label selector.
    pub fn service(&self) -> Option<&'a str> {
        let name = self.view.spec.service_ref.get()?.name.text()?;
        let is_label = (1..=63).contains(&name.len())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_label.then_some(name)
    }

    /// Whether the binding sets `multiClusterTargetGroup`, which says that other bindings use its target group too.
    pub fn is_shared(&self) -> bool {
        self.view.spec.multi_cluster_target_group.get() == Some(&true)
    }

    /// Returns the label that the controller puts on the bindings that it creates for an Ingress, Service or Gateway.
    pub fn stack_label(&self) -> Option<&'a str> {
        self.metadata.label_keys().find(|key| is_stack_label(key))
    }

    /// Whether the binding has a target group name or an arnhook annotation, which the controller never writes.
    /// `rebind-to` does not count, or setting it would let arnhook delete a binding that the controller owns.
    pub fn addresses_arnhook(&self) -> bool {
        self.name_field.is_some()
            || (self.arn_text.is_some() && self.arn.is_none())
            || self
                .metadata
                .annotation_keys()
                .any(|key| key.starts_with(PREFIX) && key != annotations::REBIND_TO)
    }

    /// Whether the controller created the binding. Its stack label alone is no proof, because users copy that label.
    pub fn is_controller_made(&self) -> bool {
        self.stack_label().is_some() && !self.addresses_arnhook()
    }

    pub fn is_made_by_rebind(&self) -> bool {
        self.metadata.has_manager(REBIND_MANAGER)
    }

    /// Whether the user's manifest sets `spec.<field>`.
    pub fn user_sets(&self, field: &str) -> bool {
        // A rebind's field manager counts as the user, because it copies the user's fields to the new binding. The ARN
        // is the exception, because arnhook chose it.
        self.metadata.manifest_sets(
            &["spec", field],
            (field == ARN_FIELD).then_some(REBIND_MANAGER),
        )
    }
}

fn is_stack_label(key: &str) -> bool {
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
