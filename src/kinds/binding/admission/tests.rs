//! Tests the admission rules for bindings, with tables of cases and with property tests on arbitrary JSON.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::kinds::Origin;
use crate::kinds::Settings;
use crate::kinds::binding::annotations::{NAME, REBIND, REBIND_TO, RETARGET, TAGS};
use crate::kinds::binding::{ARN_FIELD, BindingApi, Inferred, Stored};
use crate::kinds::view::to_json;
use crate::policy::{Policy, User};
use crate::resources::Tags;
use crate::resources::target_group::GroupArn;
use crate::resources::target_group::{Group, GroupName, LookupError, Selector};
use crate::resources::{AwsLocation, Scope, TagSelector};

const WEB: &str = "arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web/01";
const DEAD_WEB: &str = "arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web/00";
const API: &str = "arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/api/02";
const FAR_WEB: &str = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/web/03";
const ROLE: &str = "arn:aws:iam::444455556666:role/edge";

/// Two groups: `web`, of which AWS says all, and `api`, of which it says little.
fn look_up(selector: &Selector) -> Option<Group> {
    let group = |arn, target_type: &str, rest: [Option<&str>; 3]| {
        let [ip_address_type, vpc_id, protocol] = rest.map(|value| value.map(String::from));
        let arn = GroupArn::parse(arn).unwrap();
        let tags = Tags::from([
            ("app".into(), arn.name().into()),
            ("env".into(), "prod".into()),
        ]);
        let target_type = Some(target_type.into());
        let tags = Some(tags.into());
        Group {
            arn,
            target_type,
            ip_address_type,
            vpc_id,
            protocol,
            health_check_port: None,
            target_control_port: None,
            unknown_load_balancer: None,
            load_balancers: ["shop".to_owned()].into(),
            tags,
        }
    };
    let groups = [
        group(WEB, "ip", [Some("ipv4"), Some("vpc-1"), Some("HTTP")]),
        group(API, "instance", [None, None, Some("GENEVE")]),
    ];
    groups.into_iter().find(|group| match selector {
        Selector::Name(name) => name.as_str() == group.name(),
        Selector::Tags(tags) => tags.matches(group.tags.as_ref().unwrap()),
    })
}

#[derive(Clone, Copy, Default)]
struct Setting<'a> {
    auto_mode: bool,
    rebinding: bool,
    policy: Option<&'a Policy>,
}

fn run_rules(
    setting: Setting<'_>,
    object: &Value,
    stored: Option<&Value>,
    facts: &mut Facts,
) -> Result<Verdict, Pending> {
    let binding_api = if setting.auto_mode {
        BindingApi::AutoMode
    } else {
        BindingApi::Controller
    };
    let object = to_json(object);
    let stored = stored.map(to_json);
    let request = Request {
        origin: Origin::ApiServer,
        group: None,
        object: &object,
        stored: stored.as_deref(),
        namespace: "shop",
        user: User::nobody(),
        policy: setting.policy,
        settings: &Settings {
            rebinding: setting.rebinding,
            ..Settings::default()
        },
    };
    mutate(binding_api, &request, facts)
}

/// The verdict, whether it took a lookup, and the patched object.
fn decide(setting: Setting<'_>, object: &Value, stored: Option<&Value>) -> (Verdict, bool, Value) {
    let mut facts = Facts::default();
    let mut looked_up = false;
    let verdict = loop {
        if let Ok(verdict) = run_rules(setting, object, stored, &mut facts) {
            break verdict;
        }
        let by_arn = |arn: &GroupArn| {
            look_up(&Selector::Name(GroupName::parse(arn.name()).unwrap()))
                .filter(|group| group.arn == *arn)
        };
        facts.groups.answer_with(|selector| {
            look_up(selector).ok_or(LookupError::NoSuchName { near: Vec::new() })
        });
        facts.groups_by_arn.answer_with(|arn| Ok(by_arn(arn)));
        facts.group_tags.answer_with(|(arn, _)| {
            Ok(by_arn(arn).and_then(|group| group.tags).unwrap_or_default())
        });
        facts.targets.answer_with(|_| Ok([].into()));
        facts.locations.answer_with(|_| AwsLocation::default());
        looked_up = true;
    };
    let mut patched = object.clone();
    json_patch::patch(&mut patched, &verdict.patch().unwrap_or_default()).unwrap();
    (verdict, looked_up, patched)
}

fn binding(annotations: Value, spec: Value) -> Value {
    json!({"metadata": {"annotations": annotations}, "spec": spec})
}

fn with(base: &Value, changes: Value) -> Value {
    let mut value = base.clone();
    json_patch::merge(&mut value, &changes);
    value
}

/// `outcome` or `cause`, and `+lookup` if it took one.
fn summary(setting: Setting<'_>, object: &Value, stored: Option<&Value>) -> String {
    let (verdict, looked_up, _) = decide(setting, object, stored);
    let word = verdict
        .denial()
        .map_or(format!("{:?}", verdict.outcome).to_lowercase(), |denial| {
            denial.cause().as_str().into()
        });
    if looked_up { word + "+lookup" } else { word }
}

#[test]
fn a_create_fills_in_what_aws_gave_and_the_user_left_out() {
    let all = json!({"targetGroupARN": WEB, "targetType": "ip", "ipAddressType": "ipv4", "vpcID": "vpc-1", "targetGroupProtocol": "HTTP"});
    for (annotations, spec, filled) in [
        (json!({NAME: " web\n"}), json!({}), all.clone()),
        (
            json!({NAME: "web"}),
            json!({"targetGroupARN": "", "targetGroupName": "", "vpcID": ""}),
            all.clone(),
        ),
        (
            json!({NAME: "web", TAGS: "app=web"}),
            json!({"targetGroupARN": "web", "targetGroupName": "web"}),
            all.clone(),
        ),
        (
            json!({NAME: "web"}),
            json!({"targetGroupARN": WEB, "targetType": "ip"}),
            all.clone(),
        ),
        (
            json!({}),
            json!({"targetGroupName": "api"}),
            json!({"targetGroupARN": API, "targetType": "instance"}),
        ),
        (
            json!({}),
            json!({"targetGroupARN": DEAD_WEB, "targetGroupName": "not a name"}),
            json!({}),
        ),
        (
            json!({}),
            json!({"targetGroupARN": format!("{API}\n")}),
            json!({"targetGroupARN": API}),
        ),
    ] {
        let object = binding(annotations, spec);
        let (verdict, _, patched) = decide(Setting::default(), &object, None);
        assert_eq!(
            (verdict.denial(), patched),
            (None, with(&object, json!({"spec": filled})))
        );
    }
    let (_, _, patched) = decide(
        Setting {
            auto_mode: true,
            ..Setting::default()
        },
        &binding(json!({NAME: "web"}), json!({})),
        None,
    );
    assert_eq!(
        patched["spec"],
        json!({"targetGroupARN": WEB, "targetType": "ip"})
    );
}

#[test]
fn lookups_that_do_not_depend_on_each_other_are_asked_for_together() {
    let backup = binding(json!({NAME: "web"}), json!({"targetGroupARN": DEAD_WEB}));
    let mut facts = Facts::default();
    let auto_mode = Setting {
        auto_mode: true,
        ..Setting::default()
    };
    assert!(run_rules(auto_mode, &backup, None, &mut facts).is_err());
    facts.groups.answer_with(|selector| {
        Ok(Group {
            tags: None,
            ..look_up(selector).unwrap()
        })
    });
    assert!(run_rules(auto_mode, &backup, None, &mut facts).is_err());
    assert_eq!(facts.groups_by_arn.answer_with(|_| Ok(None)), 1);
    assert_eq!(facts.group_tags.answer_with(|_| Ok(Tags::new().into())), 1);
    assert_eq!(
        run_rules(auto_mode, &backup, None, &mut facts)
            .unwrap()
            .arn
            .unwrap(),
        WEB
    );
}

#[test]
fn a_denied_create_says_why() {
    for (annotations, spec, words) in [
        (
            json!({"arnhook.dev/tags": "a=b"}),
            json!({}),
            "misspelling of arnhook.dev/target-group-tags",
        ),
        (
            json!({"targetGroupName": "web"}),
            json!({}),
            "misspelling of arnhook.dev/target-group-name",
        ),
        (
            json!({NAME: ""}),
            json!({"targetGroupARN": WEB}),
            "it is empty",
        ),
        (
            json!({NAME: 80}),
            json!({}),
            "must be a string, but it is a number",
        ),
        (
            json!({NAME: "web"}),
            json!({"targetGroupName": "api"}),
            r#"is "web", but spec.targetGroupName is "api""#,
        ),
        (
            json!({NAME: "web"}),
            json!({"targetGroupARN": API}),
            "the selectors disagree",
        ),
        (
            json!({TAGS: "app=api"}),
            json!({"targetGroupARN": WEB}),
            "the selectors disagree",
        ),
        (
            json!({NAME: "web"}),
            json!({"vpcID": "vpc-2"}),
            r#"spec.vpcID is "vpc-2""#,
        ),
        (
            json!({NAME: "web"}),
            json!({"targetGroupProtocol": "TCP"}),
            r#"has "HTTP""#,
        ),
        (
            json!({NAME: "web"}),
            json!({"iamRoleArnToAssume": "edge"}),
            "role/NAME",
        ),
        (
            json!({NAME: "web"}),
            json!({"iamRoleArnToAssume": ROLE, "assumeRoleExternalId": "a secret"}),
            "must be 2 to 1224",
        ),
    ] {
        let (verdict, ..) = decide(Setting::default(), &binding(annotations, spec), None);
        let (denial, message) = verdict
            .denial()
            .map(|denial| (denial, denial.message()))
            .expect(words);
        assert!(
            denial.code() == 400 && message.contains(words) && !message.contains("a secret"),
            "{message}"
        );
    }
}

#[test]
fn a_restored_arn_that_is_no_live_group_here_gives_way_to_the_annotation() {
    let old_fields = json!({"targetType": "ip", "ipAddressType": "ipv6", "vpcID": "vpc-0", "targetGroupProtocol": "TCP"});
    let web = json!({"targetGroupARN": WEB, "targetType": "ip", "ipAddressType": "ipv4", "vpcID": "vpc-1", "targetGroupProtocol": "HTTP"});
    let api = json!({"targetGroupARN": API, "targetType": "instance"});
    for (annotations, arn, spec, why) in [
        (json!({NAME: "web"}), DEAD_WEB, &web, "no longer exists"),
        (
            json!({TAGS: "app=web", REBIND: "true"}),
            DEAD_WEB,
            &web,
            "no longer exists",
        ),
        (
            json!({NAME: "web"}),
            FAR_WEB,
            &web,
            "is in another account or region",
        ),
        (json!({NAME: "api"}), DEAD_WEB, &api, "no longer exists"),
    ] {
        let backup = binding(
            annotations,
            with(&old_fields, json!({"targetGroupARN": arn})),
        );
        let (verdict, _, patched) = decide(REBINDING, &backup, None);
        assert_eq!(&patched["spec"], spec, "{backup}");
        assert!(
            matches!(verdict.warnings(), [only] if only.contains(why) && !only.ends_with("...")),
            "{verdict:?}"
        );
        let by_rebind = with(
            &backup,
            json!({"metadata": {"managedFields": [{"manager": "arnhook-rebind"}]}}),
        );
        assert!(
            summary(REBINDING, &by_rebind, None).starts_with("invalid"),
            "a rebind keeps the manifest's fields"
        );
    }
}

#[test]
fn the_first_row_of_the_update_table_that_fits_decides() {
    let stored = binding(
        json!({NAME: "web"}),
        json!({"targetGroupARN": WEB, "targetType": "ip"}),
    );
    let stale = with(&stored, json!({"spec": {"targetGroupARN": DEAD_WEB}}));
    let tagged = binding(
        json!({TAGS: "app=web,env=prod"}),
        json!({"targetGroupARN": DEAD_WEB}),
    );
    let deleting = with(
        &stored,
        json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
    );
    let named = |name: &str| binding(json!({NAME: name}), json!({}));
    let in_arn = |text: &str| binding(json!({}), json!({"targetGroupARN": text}));
    let owned = json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": {"f:targetGroupARN": {}}}}]}});
    for (was, update, expected) in [
        (&named("web"), named("api"), "untouched"),
        (&deleting, named("not a name"), "kept"),
        (&stored, binding(json!({}), json!({})), "invalid"),
        (&stored, in_arn(WEB), "kept"),
        (&stored, in_arn(API), "untouched"),
        (&stale, named("web"), "kept"),
        (&stale, in_arn("web"), "kept"),
        (
            &tagged,
            binding(json!({TAGS: r#"{"env": "prod", "app": "web"}"#}), json!({})),
            "kept",
        ),
        (&stored, named("absent"), "not_found+lookup"),
        (
            &stored,
            with(&stored, json!({"spec": {"targetType": "instance"}})),
            "unusable+lookup",
        ),
        (&in_arn(WEB), named("web"), "kept+lookup"),
        (
            &stored,
            with(&stored, json!({"spec": {"iamRoleArnToAssume": ROLE}})),
            "kept+lookup",
        ),
        (&stored, named("api"), "retarget+lookup"),
        (&stored, in_arn("api"), "retarget+lookup"),
        (
            &stale,
            with(&named("web"), json!({"spec": {"vpcID": "vpc-1"}})),
            "retarget+lookup",
        ),
        (
            &stored,
            with(&in_arn(API), json!({"spec": {"targetGroupName": "api"}})),
            "retarget+lookup",
        ),
        // The ARN and the type came with the merge, or else the user's manifest holds them.
        (&stored, with(&stored, named("api")), "retarget+lookup"),
        (
            &stored,
            with(&with(&stored, named("api")), owned),
            "invalid",
        ),
    ] {
        assert_eq!(
            summary(Setting::default(), &update, Some(was)),
            expected,
            "{was} to {update}"
        );
    }
}

#[test]
fn a_stack_label_makes_a_binding_the_controllers_only_if_nothing_in_it_speaks_to_arnhook() {
    let in_arn = |text: &str| binding(json!({}), json!({"targetGroupARN": text}));
    let named = |name: &str| binding(json!({NAME: name}), json!({}));
    for owner in [
        "ingress.k8s.aws",
        "gateway.k8s.aws.alb",
        "gateway.eks.amazonaws.com.nlb",
    ] {
        let label = format!("{owner}/stack");
        let labelled =
            |binding: &Value| with(binding, json!({"metadata": {"labels": {&label: "mine"}}}));
        let made = labelled(&in_arn(WEB));
        let own = labelled(&with(&named("web"), in_arn(WEB)));
        for (was, update, expected) in [
            (&made, in_arn(WEB), "untouched"),
            (&made, in_arn(""), "untouched"),
            (&made, in_arn("web"), "kept"),
            (&made, in_arn("api"), "retarget+lookup"),
            (&made, named("web"), "kept+lookup"),
            (
                &made,
                binding(json!({}), json!({"targetGroupName": "web"})),
                "kept+lookup",
            ),
            (&own, named("web"), "kept"),
            (&own, named("api"), "retarget+lookup"),
            (&own, in_arn(""), "invalid"),
        ] {
            assert_eq!(
                summary(Setting::default(), &labelled(&update), Some(was)),
                expected,
                "{was} to {update}"
            );
        }
        let warnings = |binding: &Value| {
            decide(Setting::default(), binding, None)
                .0
                .warnings()
                .concat()
        };
        assert!(warnings(&own).contains(&format!(
            "the label {label} marks a binding as the controller's own"
        )));
        assert_eq!(warnings(&made), "");
    }
}

#[test]
fn a_retarget_is_kept_only_if_the_watcher_will_carry_it_out() {
    let stored = binding(
        json!({NAME: "web"}),
        json!({"targetGroupARN": WEB, "targetType": "ip"}),
    );
    let far = with(&stored, json!({"spec": {"targetGroupARN": FAR_WEB}}));
    let on = Setting {
        rebinding: true,
        ..Setting::default()
    };
    let asks = |annotations, spec| {
        with(
            &binding(annotations, spec),
            json!({"metadata": {"annotations": {REBIND: "true"}}}),
        )
    };
    let to_api = asks(json!({NAME: "api"}), json!({"targetType": "instance"}));
    assert_eq!(decide(on, &to_api, Some(&stored)).2["spec"], stored["spec"]);
    for (setting, was, update, expected) in [
        (
            on,
            &stored,
            asks(json!({}), json!({"targetGroupName": "api"})),
            "kept+lookup",
        ),
        (
            on,
            &stored,
            asks(json!({}), json!({"targetGroupARN": "api"})),
            "retarget+lookup",
        ),
        (
            on,
            &stored,
            asks(json!({NAME: "api"}), json!({"iamRoleArnToAssume": ROLE})),
            "retarget+lookup",
        ),
        (
            on,
            &stored,
            binding(json!({NAME: "api"}), json!({})),
            "retarget+lookup",
        ),
        (on, &far, to_api.clone(), "retarget+lookup"),
        (
            Setting::default(),
            &stored,
            to_api.clone(),
            "retarget+lookup",
        ),
        (
            Setting {
                auto_mode: true,
                ..on
            },
            &stored,
            to_api.clone(),
            "retarget+lookup",
        ),
    ] {
        assert_eq!(summary(setting, &update, Some(was)), expected, "{update}");
    }
}

fn opted_in(binding: &Value) -> Value {
    with(
        binding,
        json!({"metadata": {"annotations": {REBIND: "true"}}}),
    )
}

const REBINDING: Setting<'_> = Setting {
    auto_mode: false,
    rebinding: true,
    policy: None,
};

#[test]
fn a_retarget_of_a_binding_with_a_foreign_finalizer_is_denied_and_names_it() {
    let held = json!({"metadata": {"finalizers": ["elbv2.k8s.aws/resources", "example.com/hold"]}});
    let stored = with(
        &opted_in(&binding(
            json!({NAME: "web"}),
            json!({"targetGroupARN": WEB}),
        )),
        held,
    );
    let update = with(&stored, json!({"metadata": {"annotations": {NAME: "api"}}}));
    let message = decide(REBINDING, &update, Some(&stored))
        .0
        .denial()
        .unwrap()
        .message()
        .to_owned();
    assert!(
        message.contains(r#"cannot rebind the binding: the finalizer "example.com/hold""#),
        "{message}"
    );
}

#[test]
fn a_retarget_leaves_a_note_for_the_watcher_until_it_is_taken_back() {
    let by_tags = |tags: &str, spec| opted_in(&binding(json!({TAGS: tags}), spec));
    let note = |update: &Value, stored| {
        decide(REBINDING, update, stored).2["metadata"]["annotations"][RETARGET].clone()
    };
    let stored = by_tags(
        "app=web",
        json!({"targetGroupARN": WEB, "targetType": "ip"}),
    );
    let waiting = decide(
        REBINDING,
        &by_tags("app=api", json!({"targetType": "instance"})),
        Some(&stored),
    )
    .2;
    let expected = json!(format!(
        r#"{{"to":"tags:app=api","group":"{API}","spec":{{"targetType":"instance"}}}}"#
    ));
    assert_eq!(waiting["metadata"]["annotations"][RETARGET], expected);
    assert_eq!(
        note(&by_tags("app=api", json!({})), Some(&waiting)),
        expected,
        "a replace does not lose it"
    );
    let taken_back = with(
        &waiting,
        json!({"metadata": {"annotations": {TAGS: "app=web"}}}),
    );
    assert_eq!(note(&taken_back, Some(&waiting)), Value::Null);
    assert_eq!(
        note(
            &with(
                &waiting,
                json!({"spec": {"targetGroupARN": null, "targetType": null}})
            ),
            None
        ),
        Value::Null
    );
}

#[test]
fn a_first_selector_must_mean_the_bound_group_while_that_exists() {
    let holding = |arn| binding(json!({}), json!({"targetGroupARN": arn}));
    let api = binding(json!({NAME: "api"}), json!({}));
    for (setting, was, update, expected) in [
        (Setting::default(), WEB, api.clone(), "migration+lookup"),
        (
            Setting::default(),
            WEB,
            binding(json!({}), json!({"targetGroupName": "api"})),
            "migration+lookup",
        ),
        (
            REBINDING,
            WEB,
            opted_in(&binding(json!({TAGS: "app=api"}), json!({}))),
            "migration+lookup",
        ),
        (Setting::default(), FAR_WEB, api.clone(), "migration+lookup"),
        (Setting::default(), DEAD_WEB, api.clone(), "retarget+lookup"),
        (REBINDING, DEAD_WEB, opted_in(&api), "kept+lookup"),
    ] {
        assert_eq!(
            summary(setting, &update, Some(&holding(was))),
            expected,
            "{was} to {update}"
        );
    }
}

#[test]
fn a_terminating_binding_that_opted_in_refuses_only_what_a_rebind_would_lose() {
    let terminating = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["elbv2.k8s.aws/resources"]}});
    let spec = json!({"targetGroupARN": WEB, "targetType": "ip", "serviceRef": {"port": 80}});
    let plain = with(&binding(json!({NAME: "web"}), spec), terminating);
    let stored = opted_in(&plain);
    for (changes, expected) in [
        (json!({"spec": {"serviceRef": {"port": 81}}}), "rebinding"),
        (json!({"spec": {"serviceRef": null}}), "rebinding"),
        (json!({"spec": {"nodeSelector": {}}}), "rebinding"),
        (json!({"spec": {"targetGroupProtocol": "TCP"}}), "rebinding"),
        (
            json!({"metadata": {"annotations": {NAME: "api"}}}),
            "rebinding",
        ),
        (
            json!({"metadata": {"finalizers": null, "labels": {"a": "b"}}}),
            "rebinding",
        ),
        (json!({"metadata": {"finalizers": null}}), "kept"),
        (json!({"metadata": {"labels": {"a": "b"}}}), "kept"),
        (
            json!({"spec": {"targetGroupARN": null, "targetType": null}}),
            "kept",
        ),
        (json!({"spec": {"targetGroupARN": "web"}}), "kept"),
    ] {
        assert_eq!(
            summary(REBINDING, &with(&stored, changes.clone()), Some(&stored)),
            expected,
            "{changes}"
        );
        assert_eq!(
            summary(REBINDING, &with(&plain, changes.clone()), Some(&plain)),
            "kept",
            "{changes}"
        );
        assert_eq!(
            summary(
                Setting::default(),
                &with(&stored, changes.clone()),
                Some(&stored)
            ),
            "kept",
            "{changes}"
        );
    }
}

#[test]
fn a_terminating_binding_is_guarded_for_a_request_too_and_takes_no_new_one() {
    let terminating = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["elbv2.k8s.aws/resources"]}});
    let plain = with(
        &binding(json!({NAME: "web"}), json!({"targetGroupARN": DEAD_WEB})),
        terminating,
    );
    let asking = |arn: Value| json!({"metadata": {"annotations": {REBIND_TO: arn}}});
    let port = json!({"spec": {"serviceRef": {"port": 81}}});
    for (stored, changes, expected) in [
        (with(&plain, asking(WEB.into())), port.clone(), "rebinding"),
        (
            with(&plain, asking(WEB.into())),
            asking(API.into()),
            "rebinding",
        ),
        (
            with(&plain, asking(WEB.into())),
            asking(Value::Null),
            "rebinding",
        ),
        (
            with(&plain, asking(WEB.into())),
            json!({"metadata": {"finalizers": null}}),
            "kept",
        ),
        (with(&plain, asking(DEAD_WEB.into())), port, "kept"),
        (opted_in(&plain), asking(WEB.into()), "rebinding"),
    ] {
        assert_eq!(
            summary(REBINDING, &with(&stored, changes.clone()), Some(&stored)),
            expected,
            "{stored} with {changes}"
        );
    }
}

#[test]
fn a_request_is_dropped_by_a_server_that_does_not_rebind() {
    let stored = binding(json!({NAME: "web"}), json!({"targetGroupARN": DEAD_WEB}));
    let update = with(
        &stored,
        json!({"metadata": {"annotations": {REBIND_TO: WEB}}}),
    );
    let (verdict, _, patched) = decide(Setting::default(), &update, Some(&stored));
    assert!(
        patched == stored && verdict.warnings()[0].contains("without --rebind"),
        "{verdict:?}"
    );
    let (verdict, _, patched) = decide(REBINDING, &update, Some(&stored));
    assert!(
        patched == update && verdict.warnings().is_empty(),
        "{verdict:?}"
    );
}

#[test]
fn policy_comes_before_a_retarget_and_spares_what_is_already_bound() {
    let policy = Policy::parse(
        b"rules: [{namespaces: [shop], names: [web]}]",
        &Scope::default(),
    )
    .unwrap();
    let setting = Setting {
        policy: Some(&policy),
        ..Setting::default()
    };
    let [on_web, on_api] = [WEB, API].map(|arn| binding(json!({}), json!({"targetGroupARN": arn})));
    let api = binding(json!({NAME: "api"}), json!({}));
    let through_role =
        |binding: &Value| with(binding, json!({"spec": {"iamRoleArnToAssume": ROLE}}));
    for (was, update, expected) in [
        (&through_role(&on_api), through_role(&api), "kept+lookup"),
        (&through_role(&on_web), through_role(&api), "policy+lookup"),
        (
            &through_role(&on_api),
            with(
                &through_role(&api),
                json!({"spec": {"assumeRoleExternalId": "id"}}),
            ),
            "policy",
        ),
        (&on_web, api.clone(), "policy+lookup"),
        (
            &on_web,
            with(&on_api, json!({"spec": {"targetGroupName": "api"}})),
            "policy+lookup",
        ),
        (&on_api, api.clone(), "kept+lookup"),
        (
            &on_api,
            with(&api, json!({"spec": {"iamRoleArnToAssume": ROLE}})),
            "policy",
        ),
    ] {
        assert_eq!(summary(setting, &update, Some(was)), expected, "{update}");
    }
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let key = prop::sample::select(vec![
            "metadata",
            "spec",
            "annotations",
            "labels",
            NAME,
            ARN_FIELD,
            "x",
        ]);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// Mostly plausible bindings, with any JSON in some places.
fn any_binding() -> impl Strategy<Value = Value> {
    let field = |key: &'static str, texts: &[&'static str]| {
        let text = prop::sample::select([texts, &["", "it is immutable field"]].concat())
            .prop_map(Value::from);
        prop::option::weighted(0.3, prop_oneof![9 => text, 1 => any_json()])
            .prop_map(move |value| Some((key, value?)))
    };
    let annotations = vec![
        field(NAME, &["web", "web", "api", " web "]),
        field(TAGS, &["app=web", "app=api", "is immutable=x"]),
        field(REBIND, &["true"]),
        field(RETARGET, &["{}", r#"{"to":"name:api"}"#]),
        field("arnhook.dev/immutable field\n", &["x"]),
    ];
    let spec = vec![
        field(ARN_FIELD, &[WEB, WEB, WEB, API, DEAD_WEB, "web", "arn:"]),
        field("targetGroupName", &["web", "api"]),
        field("targetType", &["ip", "ip", "instance"]),
        field("vpcID", &["vpc-1"]),
        field("serviceRef", &["x"]),
        field("iamRoleArnToAssume", &[ROLE, ROLE, ROLE]),
    ];
    let object =
        |fields: Vec<Option<(&str, Value)>>| Value::from_iter(fields.into_iter().flatten());
    prop_oneof![9 => (annotations, spec).prop_map(move |(a, s)| binding(object(a), object(s))), 1 => any_json()]
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_object_gets_a_safe_answer_and_a_patch_that_settles(
        object in any_binding(),
        stored in prop::option::of(any_binding()),
        auto_mode in any::<bool>(),
        rebinding in any::<bool>(),
        has_policy in any::<bool>(),
    ) {
        let policy = has_policy.then(|| Policy::parse(b"rules: [{namespaces: [shop], names: [web]}]", &Scope::default()).unwrap());
        let setting = Setting { auto_mode, rebinding, policy: policy.as_ref() };
        let (verdict, looked_up, patched) = decide(setting, &object, stored.as_ref());
        prop_assert!(verdict.warnings().iter().all(|warning| warning.chars().count() < 256 && !warning.contains('\n')));
        if let Some(denial) = verdict.denial() {
            let message = denial.message();
            let deletes = message.contains("is immutable") || message.contains("immutable field");
            prop_assert_eq!(deletes, denial.cause().as_str() == "retarget" && !auto_mode, "{}", message);
            prop_assert_eq!(denial.code(), if has_policy && denial.cause().as_str() == "policy" { 403 } else { 400 });
            prop_assert_eq!(&patched, &object);
        } else {
            if has_policy && looked_up {
                let claim = |object: &Value| {
                    let stored = Stored::read(if auto_mode { BindingApi::AutoMode } else { BindingApi::Controller }, object, &Scope::default());
                    (stored.bound, stored.role)
                };
                let is_allowed = claim(&patched) == (GroupArn::parse(WEB), Ok(None));
                prop_assert!(is_allowed || stored.as_ref().map(claim) == Some(claim(&patched)));
            }
            prop_assert_eq!(&decide(setting, &patched, stored.as_ref()).2, &patched);
            let promised = Value::from_iter(Inferred::ALL.map(Inferred::field).into_iter().chain([ARN_FIELD]).map(|key| (key, Value::Null)));
            let rest = |object: &Value| with(object, json!({"spec": promised, "metadata": {"annotations": {RETARGET: null}}}));
            prop_assert_eq!(rest(&patched), rest(&object));
        }
    }

    #[test]
    fn a_tag_selector_reads_back_from_its_own_spelling(tags in prop::collection::btree_map("[a-c,={}\"\\\\é$ ]{1,4}", "[a-c,={}\"\n $]{0,4}", 1..4)) {
        if let Ok(selector) = TagSelector::parse(&json!(tags).to_string()) {
            prop_assert_eq!(TagSelector::parse(&selector.to_string()), Ok(selector));
        }
    }
}
