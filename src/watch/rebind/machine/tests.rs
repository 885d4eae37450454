//! Table tests for the function that chooses a rebind's next step.

use serde_json::json;

use super::*;
use crate::cluster::ClusterError;

/// Returns a rebind's next step after the history in `words`. Each word is one step that sets one observation, so their
/// order says which are out of date. The binding is then read again, unless the last word is `unread`.
fn step_after(words: &str) -> String {
    let old = serde_json::from_value(json!({"metadata": {}, "spec": {}})).unwrap();
    let new = Group::example("new", &[]);
    let mut record = Record::of(&old, &new.arn, &crate::resources::Scope::default());
    let mut seen = Observed::default();
    let mut old = Old::default();
    seen.checks.occupancy = Some(Occupancy::Empty);
    seen.has_create_permit = true;
    for word in words.split_whitespace() {
        seen.now += 1;
        let spec = &mut record.replacement.data["spec"];
        match word {
            "retarget" => record.trigger = Trigger::Retarget,
            "request" => record.trigger = Trigger::Request,
            "wants-instance" => spec["targetType"] = "instance".into(),
            "shared" => spec["multiClusterTargetGroup"] = true.into(),
            "rule" => spec["networking"] = json!({"ingress": [{}]}),
            "cleared" => record.cleared = true,
            "held-own" => drop(record.note(&Occupancy::Own(["10.0.0.1".to_owned()].into()))),
            "contested" => record.contested = true,
            "chosen-again" => record.choose_again(&new.arn),

            "stored" => seen.storage = Storage::Stored,
            "found" => seen.storage = Storage::Found,
            "taken-over" => seen.storage = Storage::TakenOver,
            "cancelled" => seen.storage = Storage::Removed,
            "deleted" => seen.since_delete = Some(Duration::ZERO),
            "deleted-long-ago" => seen.since_delete = Some(Duration::from_mins(3)),
            "history" => seen.history = History::Read,
            "history-lost" => seen.history = History::Lost,
            "created" => seen.was_recreated = true,
            "no-service" => seen.without_service = Some(Duration::ZERO),
            "no-service-for-1m" => seen.without_service = Some(Duration::from_mins(1)),
            "group-taken" => seen.is_group_taken = true,
            "managers" => seen.has_restored_managers = true,
            "dry-run" => seen.checks.at.dry_run = seen.now,
            "checked-long-ago" => seen.checks_age = Duration::from_mins(1),
            "failed" => seen.checks.failure = Some(RebindError::RoleRefused(String::new())),
            "lost-swaps" => seen.finalizer_removals = MAX_FINALIZER_REMOVALS,
            "lost-a-race" => seen.checks.lost_races = vec![ClusterError::too_slow()],
            "lost-races" => seen.checks.lost_races = vec![ClusterError::too_slow(); MAX_LOST_RACES],
            "no-create-turn" => seen.has_create_permit = false,

            "may-wait" => {
                seen.longest_wait = Duration::from_mins(3);
                seen.saw_occupancy(Occupancy::Own(BTreeSet::new()));
            }
            "no-wait" => seen.longest_wait = Duration::ZERO,
            "wait" => seen.checks.at.wait = seen.now,
            "waited-1m" => seen.waited = Duration::from_mins(1),
            "waited-3m" => seen.waited = Duration::from_mins(3),
            "turn" => seen.has_rule_permit = true,
            "lacking" => seen.saw_coverage(Some(Coverage::Lacking)),
            "initial" => seen.saw_coverage(Some(Coverage::Unsettled)),
            "healthy" => seen.saw_coverage(Some(Coverage::Healthy)),

            "unused" => seen.saw_coverage(Some(Coverage::Unused)),
            "unhealthy" => seen.saw_coverage(Some(Coverage::Unhealthy(BTreeSet::new()))),
            "read-failed" => seen.saw_coverage(None),
            "rollout" => seen.have_pods_changed = true,
            "live" => seen.saw(Live::Old(old)),
            "finalizer" => old.has_finalizer = true,
            "newer" => old.is_other_version = true,
            "edited" => old.is_edited = true,
            "other-request" => old.has_other_request = true,
            "ineligible" => old.is_ineligible = true,
            "terminating" => seen.saw(Live::Terminating),
            "absent" => seen.saw(Live::Absent),
            "no-namespace" => seen.saw(Live::NamespaceGone),
            "recreated" => seen.saw(Live::Recreated(Some(new.arn.clone()))),
            "recreated-bare" => seen.saw(Live::Recreated(None)),
            "unread" => {}

            "old-gone" => seen.saw_bound_group(BoundGroup::Gone),
            "old-idle" => seen.saw_bound_group(BoundGroup::NotInService),
            "old-serving" => seen.saw_bound_group(BoundGroup::InService),
            "new-idle" => seen.saw_new_group(NewGroup::Matches(new.clone())),
            "new-serving" => seen.saw_new_group(NewGroup::Matches(new.clone().in_service(true))),
            "new-gone" => seen.saw_new_group(NewGroup::NoMatch),
            "targets-unread" => seen.checks.occupancy = None,
            "targets-none" => seen.saw_occupancy(Occupancy::Empty),
            "targets-own" => seen.saw_occupancy(Occupancy::Own(BTreeSet::new())),
            "targets-others" => seen.saw_occupancy(Occupancy::Others(Vec::new())),
            "targets-unreadable" => seen.saw_occupancy(Occupancy::Unreadable(String::new())),
            _ => panic!("{word}"),
        }
    }
    if let Some(Live::Old(live)) = &mut seen.binding {
        *live = old;
    }
    if !words.ends_with("unread") || words.ends_with("-unread") {
        seen.binding_at = seen.now;
    }
    format!("{:?}", next_step(&record, &seen))
}

#[track_caller]
fn assert_steps(table: &[(&str, &str)]) {
    for (observed, expected) in table {
        let step = step_after(observed);
        assert!(step.starts_with(expected), "{observed}: {step}");
    }
}

#[test]
fn nothing_is_deleted_before_every_check_has_passed_and_the_record_is_stored() {
    assert_steps(&[
        ("", "ReadBinding"),
        ("live", "ReadNewGroup"),
        ("live new-idle", "ReadBoundGroup"),
        ("live new-idle old-gone", "DryRun"),
        ("live new-idle dry-run", "ReadBoundGroup"),
        ("live new-idle old-idle dry-run", "ReadBoundGroup"),
        ("live new-idle old-idle dry-run old-idle", "StoreRecord"),
        ("live new-idle old-gone dry-run", "StoreRecord"),
        ("live new-idle old-gone dry-run retarget", "ReadNewGroup"),
        (
            "live new-idle old-gone dry-run stored unread",
            "ReadBinding",
        ),
        ("live new-idle dry-run old-idle stored", "Delete"),
        ("live new-idle old-idle stored deleted", "DryRun"),
        ("live new-gone old-gone dry-run", "End(Overtaken"),
        ("live failed", "End(GaveUp"),
    ]);
}

#[test]
fn only_the_binding_that_the_record_stands_for_is_deleted() {
    for (observed, expected) in [
        ("newer", "StoreRecord"),
        ("edited", "End(Overtaken"),
        ("other-request", "End(Overtaken"),
        ("ineligible", "End(Overtaken"),
        ("stored finalizer", "Delete"),
        ("stored finalizer newer", "End(Overtaken"),
        ("stored finalizer newer old-gone", "RemoveFinalizer"),
        ("stored finalizer newer lost-swaps", "Delete"),
        ("stored finalizer newer edited old-gone", "End(Overtaken"),
        ("stored newer", "Delete"),
    ] {
        assert_steps(&[(
            &format!("live dry-run new-idle old-idle {observed}"),
            expected,
        )]);
    }
}

#[test]
fn a_write_that_keeps_losing_races_is_not_repeated_without_a_pause() {
    assert_steps(&[
        ("stored deleted recreated lost-a-race", "RestoreManagers"),
        (
            "stored deleted recreated lost-races",
            "Retry(KeepsConflicting",
        ),
        (
            "stored deleted absent history new-idle lost-races",
            "Retry(KeepsConflicting",
        ),
        ("stored live lost-races", "End(GaveUp(KeepsConflicting"),
    ]);
}

#[test]
fn the_dry_run_comes_before_the_wait_and_every_check_is_repeated_after_it() {
    for (observed, expected) in [
        ("", "DryRun"),
        ("dry-run", "ReadCoverage"),
        ("dry-run initial wait", "ReadCoverage"),
        ("dry-run wait healthy", "ReadNewGroup"),
        ("dry-run wait lacking", "ReadNewGroup"),
        (
            "held-own dry-run wait lacking new-serving old-gone",
            "ReadTargets",
        ),
        ("dry-run wait healthy new-serving", "ReadBoundGroup"),
        (
            "dry-run wait healthy new-serving old-serving",
            "End(Overtaken",
        ),
        (
            "dry-run wait healthy new-serving old-gone targets-own",
            "DryRun",
        ),
        (
            "wait healthy new-serving old-gone targets-own dry-run",
            "StoreRecord",
        ),
    ] {
        assert_steps(&[(
            &format!("may-wait live new-serving old-idle {observed}"),
            expected,
        )]);
    }
}

#[test]
fn it_waits_only_while_that_costs_nothing() {
    for (observed, expected) in [
        ("initial", "Wait(HealthChecks"),
        (
            "initial waited-1m retarget old-serving",
            "Wait(HealthChecks",
        ),
        ("initial waited-3m", "StoreRecord"),
        ("initial no-wait", "StoreRecord"),
        ("initial request", "StoreRecord"),
        ("initial new-idle", "StoreRecord"),
        ("initial stored", "Delete"),
        ("initial rollout", "StoreRecord"),
        ("unused", "Wait(HealthChecks"),
        ("unused waited-3m", "StoreRecord"),
        ("wait unused", "ReadNewGroup"),
        ("wait unused new-serving", "Wait(HealthChecks"),
        ("read-failed", "StoreRecord"),
        ("initial wait read-failed", "Wait(HealthChecks"),
        ("unhealthy", "Hold"),
        ("unhealthy waited-3m rollout", "Hold"),
        ("unhealthy wait read-failed new-serving", "Hold"),
        ("unhealthy new-idle", "StoreRecord"),
        ("unhealthy request", "StoreRecord"),
        ("unhealthy no-wait", "StoreRecord"),
        ("targets-none", "StoreRecord"),
        ("lacking rule", "StoreRecord"),
        ("healthy old-idle", "StoreRecord"),
        ("healthy rule old-idle", "Wait(OldGroup"),
        ("healthy rule old-idle waited-1m", "StoreRecord"),
        ("healthy rule", "Wait(Turn"),
        ("initial rule waited-3m", "Wait(Turn"),
        ("healthy rule turn", "StoreRecord"),
        ("stored deleted recreated managers turn", "AwaitReconcile"),
    ] {
        assert_steps(&[(
            &format!("may-wait live dry-run new-serving old-gone {observed}"),
            expected,
        )]);
    }
}

#[test]
fn the_finalizer_is_taken_off_only_if_the_bound_group_is_gone_and_the_record_stored() {
    assert_steps(&[
        ("live new-idle dry-run finalizer old-gone", "StoreRecord"),
        (
            "live new-idle dry-run finalizer old-gone stored",
            "RemoveFinalizer",
        ),
        ("live new-idle dry-run finalizer old-idle stored", "Delete"),
        (
            "live new-idle dry-run finalizer old-gone stored lost-swaps",
            "Delete",
        ),
        ("live new-idle dry-run old-gone stored", "Delete"),
        (
            "live new-idle dry-run finalizer old-gone stored no-create-turn",
            "TakeCreatePermit",
        ),
    ]);
}

#[test]
fn a_group_in_service_is_only_left_on_a_users_word_and_for_another_in_service() {
    assert_steps(&[
        ("live dry-run old-serving new-serving", "End(Overtaken"),
        (
            "live dry-run old-serving new-idle retarget",
            "End(Overtaken",
        ),
        (
            "live dry-run old-serving new-serving retarget",
            "StoreRecord",
        ),
        (
            "live dry-run old-serving new-serving stored deleted",
            "Retry(StillInService",
        ),
    ]);
}

#[test]
fn a_group_that_no_user_asked_for_must_be_free_before_the_delete_and_before_the_create() {
    for (observed, before_delete, before_create) in [
        ("targets-unread", "ReadTargets", "ReadTargets"),
        ("targets-others", "End(Overtaken", "Retry(NotFree(Others"),
        (
            "targets-unreadable",
            "End(Overtaken",
            "Retry(NotFree(Unreadable",
        ),
        ("contested", "End(Overtaken", "Retry(NotFree(Contested"),
        ("contested targets-own", "DryRun", "Create"),
        ("cleared targets-unread", "DryRun", "Create"),
        ("held-own targets-unread", "ReadTargets", "ReadTargets"),
        (
            "held-own targets-others",
            "End(Overtaken",
            "Retry(NotFree(Others",
        ),
        ("shared targets-unread", "DryRun", "Create"),
        ("retarget targets-unread", "ReadTargets", "ReadTargets"),
        (
            "retarget cleared chosen-again targets-unread",
            "ReadTargets",
            "ReadTargets",
        ),
    ] {
        assert_steps(&[
            (
                &format!("live new-serving old-gone {observed}"),
                before_delete,
            ),
            (
                &format!("stored deleted absent history new-serving {observed}"),
                before_create,
            ),
        ]);
    }
}

#[test]
fn a_request_waives_the_free_check_and_is_refused_aloud_for_anything_else() {
    assert_steps(&[
        (
            "request live old-serving new-serving targets-others contested",
            "DryRun",
        ),
        (
            "request stored deleted absent history new-idle targets-others",
            "Create",
        ),
        (
            "request live old-serving new-idle",
            "End(GaveUp(NewNotInService",
        ),
        ("request live new-gone", "End(GaveUp(NoMatch"),
        (
            "request live old-gone new-idle wants-instance",
            "End(GaveUp(Contradicted",
        ),
        ("request live edited", "End(Overtaken"),
    ]);
}

#[test]
fn the_record_stays_for_as_long_as_a_delete_may_have_landed() {
    assert_steps(&[
        ("stored failed live", "End(GaveUp"),
        ("stored failed live deleted", "Retry"),
        ("stored failed live deleted-long-ago", "End(GaveUp"),
        ("stored failed deleted-long-ago", "Retry"),
        ("stored failed absent deleted-long-ago", "Retry"),
        ("stored deleted-long-ago live failed unread", "Retry"),
        ("stored live edited deleted", "End(Overtaken"),
    ]);
}

#[test]
fn only_a_binding_that_we_deleted_comes_back() {
    assert_steps(&[
        ("stored terminating", "End(Overtaken"),
        ("stored absent", "End(Overtaken"),
        ("stored recreated", "End(Overtaken"),
        ("stored deleted absent created", "End(Unwanted(DeletedAgain"),
        (
            "stored live new-idle old-gone dry-run no-service",
            "AwaitService",
        ),
        (
            "stored live new-idle old-gone dry-run no-service-for-1m",
            "End(Unwanted(ServiceGone",
        ),
        (
            "stored deleted absent history new-idle no-service",
            "AwaitService",
        ),
        (
            "stored deleted absent history new-idle no-service-for-1m",
            "End(Unwanted(ServiceGone",
        ),
        (
            "stored deleted absent history new-idle group-taken",
            "End(Unwanted(GroupTaken",
        ),
        ("stored deleted no-namespace", "End(Unwanted(NamespaceGone"),
        ("cancelled deleted absent", "End(Overtaken"),
        ("cancelled live new-idle old-gone dry-run", "End(Overtaken"),
    ]);
}

#[test]
fn after_the_delete_it_waits_creates_and_hands_the_binding_back() {
    assert_steps(&[
        (
            "stored deleted terminating",
            "AwaitFinalizer { is_overdue: false",
        ),
        (
            "stored deleted-long-ago terminating",
            "AwaitFinalizer { is_overdue: true",
        ),
        ("stored deleted terminating checked-long-ago", "StartAfresh"),
        (
            "stored deleted absent history new-idle no-create-turn",
            "TakeCreatePermit",
        ),
        ("stored deleted absent new-idle", "ReadHistory"),
        ("stored deleted absent history", "ReadNewGroup"),
        ("stored deleted absent history new-gone", "ChooseGroup"),
        ("stored deleted absent history-lost new-idle", "Create"),
        ("stored deleted recreated", "RestoreManagers"),
        ("stored deleted recreated managers", "End(Rebound"),
        (
            "stored deleted recreated-bare managers",
            "End(RecreatedWithoutArn",
        ),
    ]);
}

#[test]
fn a_replica_acts_only_on_a_record_that_it_holds() {
    assert_steps(&[
        ("found deleted", "TakeOver"),
        ("found deleted failed", "Retry"),
        ("taken-over live new-idle old-gone dry-run", "End(Overtaken"),
        (
            "taken-over deleted absent history new-idle",
            "End(Overtaken",
        ),
    ]);
}
