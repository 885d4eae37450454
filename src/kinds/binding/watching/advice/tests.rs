use serde_json::{Value, json};

use super::*;
use crate::kinds::binding::BindingApi;
use crate::kinds::binding::annotations::{REBIND, REBIND_TO, RETARGET, TAGS};
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::watching::state::{Finding, Replacement};
use crate::kinds::next_step::Command;
use crate::resources::Scope;
use crate::resources::target_group::Group;

fn stored(name: &str, group: &str, changes: &[Value]) -> Stored {
    let mut object = json!({
        "metadata": {"namespace": "shop", "name": name, "annotations": {TAGS: "app=web"}},
        "spec": {"targetGroupARN": Group::example(group, &[]).arn.as_str(), "targetType": "instance"},
    });
    changes
        .iter()
        .for_each(|change| json_patch::merge(&mut object, change));
    Stored::read(BindingApi::Controller, &object, &Scope::default())
}

/// Builds a situation from words. With none, a binding that has not opted in has lost its group, the new group is
/// free and in service, and rebinding is on.
fn with_situation<T>(words: &str, judge: impl FnOnce(&Situation<'_>, &Candidate) -> T) -> T {
    let has = |word: &str| words.split(' ').any(|given| given == word);
    let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let sets = |field: &str| json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": {field: {}}}}]}});
    let changes = [
        ("opted-in", annotated(REBIND, "true")),
        (
            "retargeted",
            annotated(RETARGET, r#"{"to":"tags:app=web"}"#),
        ),
        ("requested", annotated(REBIND_TO, "arn:other")),
        ("contradicted", sets("f:targetType")),
        ("pasted", sets("f:targetGroupARN")),
        (
            "finalizer",
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        ),
        (
            "deleted",
            json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        ),
    ];
    let changes = Vec::from_iter(
        changes
            .into_iter()
            .filter(|(word, _)| has(word))
            .map(|(_, change)| change),
    );
    let binding = stored("web", "old", &changes);
    let holders = Vec::from_iter(has("bound-here").then(|| stored("canary", "new", &[]).into()));
    let others = OtherBindings {
        all: &holders,
        may_name_all: true,
    };
    let occupancy = if has("strangers") || has("bound-here") {
        Occupancy::Others(vec!["10.9.9.9".into()])
    } else {
        Occupancy::Empty
    };
    let group = Group::example("new", &[]).in_service(!has("new-idle"));
    let candidates = [Candidate::new(
        &binding,
        &group,
        occupancy.obstacle(false),
        others,
    )];
    let bound = if has("serving") {
        BoundGroup::InService
    } else {
        BoundGroup::Gone
    };
    let finding = match () {
        () if has("ambiguous") => Finding::Ambiguous(bound),
        () if has("no-scope") => Finding::Unknown("the scope could not be read".into()),
        () => Finding::Replaced(Replacement {
            successor: group,
            bound,
            has_other_matches: has("other-matches"),
            occupancy: Some(occupancy),
        }),
    };
    let rebinding = [("off", Rebinding::Off), ("down", Rebinding::Down)]
        .into_iter()
        .find(|(word, _)| has(word));
    let progress = [
        ("deferred", Progress::Deferred("It waits.".into())),
        ("failed", Progress::Failed("Refused.".into())),
    ];
    let situation = Situation {
        progress: progress
            .into_iter()
            .find(|(word, _)| has(word))
            .map(|(_, progress)| progress),
        candidates: &candidates,
        blind_spot: if has("no-scope") {
            BlindSpot::NoScope
        } else {
            BlindSpot::AwsFailed
        },
        ..Situation::new(
            &binding,
            Cause::of(&binding, &finding, others),
            rebinding.map_or(Rebinding::On, |(_, how)| how),
        )
    };
    judge(&situation, &candidates[0])
}

#[test]
fn each_situation_has_one_action_and_a_command_only_if_that_is_safe() {
    for (words, action, command, says) in [
        ("", "Rebind", "Rebind", "lacks the annotation"),
        ("opted-in", "AwaitRebind", "None", "nothing to do"),
        // A rebind waits for health checks.
        (
            "opted-in deferred",
            "LeaveWaiting",
            "None",
            "Do not move the binding by hand. It waits.",
        ),
        // A preview environment's group has the same tags and one more.
        (
            "ambiguous serving strangers",
            "TellGroupsApart { is_up: true, free: [] }",
            "None",
            "Nothing is down",
        ),
        ("strangers", "CheckOwner", "None", "10.9.9.9"),
        ("strangers off", "CheckOwner", "None", "10.9.9.9"),
        // The selectors of a stable and a canary binding were swapped.
        (
            "opted-in retargeted serving bound-here failed",
            "FreeTheGroup",
            "None",
            "already bound by binding shop/canary",
        ),
        // The user may not read the scope.
        ("no-scope", "Investigate(NoScope)", "None", "--scope"),
        // Someone else has asked first, or no server is running.
        ("requested", "AwaitRequest", "None", "arn:other"),
        ("requested down", "CheckArnhook", "Doctor", "No replica"),
        ("down", "CheckArnhook", "Doctor", "No replica"),
        ("opted-in down", "CheckArnhook", "Doctor", "No replica"),
        (
            "ambiguous serving",
            "TellGroupsApart",
            "None",
            "targetgroup/new/",
        ),
        (
            "serving",
            "AwaitListener { moves_by_itself: false }",
            "None",
            "Nothing is down",
        ),
        (
            "serving off",
            "AwaitListener { moves_by_itself: false }",
            "None",
            "Nothing is down",
        ),
        (
            "opted-in retargeted serving new-idle",
            "AwaitListener { moves_by_itself: true }",
            "None",
            "Nothing is down",
        ),
        (
            "opted-in retargeted serving deferred",
            "Rebind",
            "Rebind",
            "It waits. To move it now",
        ),
        (
            "failed",
            "FixFailure",
            "None",
            "ask for the rebind again. Refused.",
        ),
        (
            "opted-in contradicted",
            "FixManifest",
            "None",
            "spec.targetType",
        ),
        (
            "contradicted",
            "Recreate",
            "delete",
            "First fix the manifest",
        ),
        ("off", "Recreate", "delete", "runs without --rebind"),
        (
            "off pasted",
            "Recreate",
            "delete",
            "no longer holds the old ARN",
        ),
        ("finalizer", "Recreate", "delete", "example.com/hold"),
        (
            "off other-matches",
            "RemoveOtherMatches",
            "None",
            "retag the other groups",
        ),
        ("deleted", "SaveManifest", "get", "save this first"),
    ] {
        with_situation(words, |situation, _| {
            let advice = situation.advice();
            let step = advice.action.next_step(situation.binding).unwrap();
            let text = format!("{} {}", advice.cause, step.text);
            assert!(
                format!("{:?}", advice.action).starts_with(action),
                "{words}: {advice:?}"
            );
            assert!(
                format!("{:?}", step.command).contains(command) && text.contains(says),
                "{words}: {text} {step:?}"
            );
            assert!(
                !(words.contains("bound-here") && text.contains("another cluster")),
                "{text}"
            );
        });
    }
}

#[test]
fn a_request_is_refused_or_confirmed_first_unless_it_is_safe() {
    for (words, expected) in [
        ("", "Ok(None)"),
        ("ambiguous serving", "Ok(None)"),
        ("opted-in deferred", "Ok(Some(EndsWait"),
        ("requested", "Ok(Some(ReplacesRequest"),
        ("strangers", "Ok(Some(NotFree"),
        ("bound-here", "Err(Bound"),
        ("contradicted", "Err(Contradicted"),
        ("serving new-idle", "Err(LeavesService"),
    ] {
        let found = with_situation(words, |situation, to| {
            format!("{:?}", situation.check_move(to))
        });
        assert!(found.starts_with(expected), "{words}: {found}");
    }
}

#[test]
fn no_combination_offers_a_move_that_is_risky_or_would_be_refused() {
    let all = "opted-in retargeted requested contradicted finalizer bound-here strangers new-idle serving off down deferred";
    for choice in 0..1 << all.split(' ').count() {
        let chosen = all
            .split(' ')
            .enumerate()
            .filter(|(bit, _)| choice >> bit & 1 == 1);
        let words = Vec::from_iter(chosen.map(|(_, word)| word)).join(" ");
        with_situation(&words, |situation, to| {
            let action = situation.advice().action;
            if let Some(Command::Rebind { .. }) =
                action.next_step(situation.binding).unwrap().command
            {
                // Only a binding that opted in is ever deferred.
                let is_possible = words.contains("opted-in") || !words.contains("deferred");
                assert!(
                    !is_possible || situation.check_move(to) == Ok(None),
                    "{words}"
                );
                assert!(
                    situation.rebinding == Rebinding::On && situation.can_request().is_ok(),
                    "{words}"
                );
            }
            assert!(
                !matches!(action, Action::Recreate { .. }) || to.obstacle.is_none(),
                "{words}"
            );
        });
    }
}
