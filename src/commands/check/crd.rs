//! Validates a binding's `spec` against the schema of the TargetGroupBinding CRD, as the API server would.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::kinds::binding::controller_rules::CRD_PROTOCOLS;
use crate::kinds::binding::{Binding, BindingApi};
use crate::kinds::view::{to_json, type_name};
use crate::text::{Quoted, quoted_list};

#[derive(Clone, Copy)]
enum Type {
    String,
    Boolean,
    IntegerOrString,
    OneOf(&'static [&'static str]),
    List(&'static Type),
    MapOf(&'static Type),
    Object {
        required: &'static [Field],
        optional: &'static [Field],
    },
}

type Field = (&'static str, Type);

const fn object(required: &'static [Field], optional: &'static [Field]) -> Type {
    Type::Object { required, optional }
}

const SERVICE_REF: Field = (
    "serviceRef",
    object(
        &[("name", Type::String), ("port", Type::IntegerOrString)],
        &[],
    ),
);
const TARGET_TYPE: Field = ("targetType", Type::OneOf(&["instance", "ip"]));
const PEER: Type = object(
    &[],
    &[
        ("ipBlock", object(&[("cidr", Type::String)], &[])),
        ("securityGroup", object(&[("groupID", Type::String)], &[])),
    ],
);
const PORT: Type = object(
    &[],
    &[
        ("port", Type::IntegerOrString),
        ("protocol", Type::OneOf(&["TCP", "UDP"])),
    ],
);
const RULE: Type = object(
    &[("from", Type::List(&PEER)), ("ports", Type::List(&PORT))],
    &[],
);
const EXPRESSION: Type = object(
    &[("key", Type::String), ("operator", Type::String)],
    &[("values", Type::List(&Type::String))],
);
const NODE_SELECTOR: Type = object(
    &[],
    &[
        ("matchLabels", Type::MapOf(&Type::String)),
        ("matchExpressions", Type::List(&EXPRESSION)),
    ],
);
/// The schema of a binding's `spec`. It omits the fields that select a target group, which the webhook validates.
const SPEC: Type = object(
    &[SERVICE_REF],
    &[
        TARGET_TYPE,
        ("ipAddressType", Type::OneOf(&["ipv4", "ipv6"])),
        ("targetGroupProtocol", Type::OneOf(&CRD_PROTOCOLS)),
        ("vpcID", Type::String),
        ("multiClusterTargetGroup", Type::Boolean),
        ("networking", object(&[], &[("ingress", Type::List(&RULE))])),
        ("nodeSelector", NODE_SELECTOR),
    ],
);
/// The known part of the `spec` schema of an EKS Auto Mode binding. AWS does not publish the rest.
const AUTO_MODE_SPEC: Type = object(&[SERVICE_REF], &[TARGET_TYPE]);

/// Returns why the API server would refuse a binding's `spec`, if it would. `object` is the binding's JSON.
pub fn refusal(binding: &Binding<'_>, object: &RawValue) -> Option<String> {
    let mut spec = serde_json::from_str::<Value>(object.get())
        .ok()?
        .get_mut("spec")?
        .take();
    // Ignore blank fields that the webhook would fill in from the target group, as Helm templates often leave them.
    if binding.arn.is_none() || binding.has_selector_annotation() {
        let is_filled_in = |key: &str| {
            binding
                .binding_api
                .inferred_fields()
                .iter()
                .any(|field| field.field() == key)
        };
        let is_blank = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
        spec.as_object_mut()?
            .retain(|key, value| !(is_filled_in(key) && is_blank(value)));
    }
    let schema = match binding.binding_api {
        BindingApi::Controller => SPEC,
        BindingApi::AutoMode => AUTO_MODE_SPEC,
    };
    let fault = schema.fault("spec", &spec)?;
    Some(format!("the API server would refuse this object: {fault}."))
}

impl Type {
    /// Describes the first part of `value` that violates this schema. Null fields pass, as the API server drops them.
    fn fault(self, path: &str, value: &Value) -> Option<String> {
        let expected = match (self, value) {
            (Self::String | Self::IntegerOrString, Value::String(_))
            | (Self::Boolean, Value::Bool(_)) => return None,
            (Self::IntegerOrString, _) if value.is_i64() => return None,
            (Self::OneOf(allowed), Value::String(text)) => {
                let wrong = || {
                    format!(
                        "{path} must be {}, but it is {}",
                        quoted_list(allowed, "or"),
                        Quoted(text)
                    )
                };
                return (!allowed.contains(&text.as_str())).then(wrong);
            }
            (Self::List(each), Value::Array(items)) => {
                let mut items = items.iter().enumerate();
                return items
                    .find_map(|(index, item)| each.fault(&format!("{path}[{index}]"), item));
            }
            (Self::MapOf(each), Value::Object(entries)) => {
                let mut entries = entries.iter().filter(|(_, value)| !value.is_null());
                return entries.find_map(|(key, value)| {
                    each.fault(&format!("{path}[{}]", Quoted(key)), value)
                });
            }
            (Self::Object { required, optional }, Value::Object(_)) => {
                if let Some((key, _)) = required.iter().find(|(key, _)| value[key].is_null()) {
                    return Some(format!("{path}.{key} is required"));
                }
                let mut given = required
                    .iter()
                    .chain(optional)
                    .filter(|(key, _)| !value[key].is_null());
                return given
                    .find_map(|(key, field)| field.fault(&format!("{path}.{key}"), &value[key]));
            }
            (Self::String | Self::OneOf(_), _) => "a string",
            (Self::Boolean, _) => "true or false",
            (Self::IntegerOrString, _) => "a whole number or a string",
            (Self::List(_), _) => "a list",
            (Self::MapOf(_) | Self::Object { .. }, _) => "a mapping",
        };
        Some(format!(
            "{path} must be {expected}, but it is {}",
            type_name(&to_json(value))
        ))
    }
}
