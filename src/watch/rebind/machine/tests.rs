//! The table of what a rebind does next.

use serde_json::json;

use super::*;

/// Each word sets one thing in the record or in what is observed.
fn step_after(words: &str) -> String {
    let old = serde_json::from_value(json!({"metadata": {}, "spec": {}})).unwrap();
    let new = Group::example("new", &[]);
    let mut record = Record::of(&old, &new.arn, &crate::resources::Scope::default());
    let mut seen = Observed::default();
    seen.checks.occupancy = Some(Occupancy::Empty);
    for word in words.split_whitespace() {
        let checks = &mut seen.checks;
        match word {
            "retarget" => record.mandate = Mandate::Retarget,
            "request" => record.mandate = Mandate::Request,
            "wants-instance" => record.replacement.data["spec"]["targetType"] = "instance".into(),
            "cleared" => record.cleared = true,
            "contested" => record.contested = true,
            "shared" => record.replacement.data["spec"]["multiClusterTargetGroup"] = true.into(),
            "chosen-again" => record.choose_again(&new.arn),
            "targets-unread" => checks.occupancy = None,
            "targets-own" => checks.occupancy = Some(Occupancy::Own),
            "targets-others" => checks.occupancy = Some(Occupancy::Others(Vec::new())),
            "targets-unreadable" => checks.occupancy = Some(Occupancy::Unreadable(String::new())),
            "stored" => seen.storage = Storage::Stored,
            "cancelled" => seen.storage = Storage::Removed,
            "deleted" => seen.since_delete = Some(Duration::ZERO),
            "deleted-long-ago" => seen.since_delete = Some(Duration::from_mins(3)),
            "history" => seen.history = History::Read,
            "history-lost" => seen.history = History::Lost,
            "created" => seen.was_recreated = true,
            "finalizer" => seen.has_finalizer = true,
            "may-wait" => {
                seen.longest_wait = Duration::from_mins(3);
                checks.occupancy = Some(Occupancy::Own);
            }
            "no-wait" => seen.longest_wait = Duration::ZERO,
            "targets-none" => checks.occupancy = Some(Occupancy::Empty),
            "waited-1m" => seen.waited = Duration::from_mins(1),
            "waited-3m" => seen.waited = Duration::from_mins(3),
            "rule" => record.replacement.data["spec"]["networking"] = json!({"ingress": [{}]}),
            "turn" => seen.has_rule_turn = true,
            "stale" => checks.are_stale = true,
            "lacking" => checks.coverage = Some(Coverage::Lacking),
            "unchecked" => checks.coverage = Some(Coverage::Unchecked),
            "checked" => checks.coverage = Some(Coverage::Checked),
            "lost-races" => seen.swap_tries = SWAP_TRIES,
            "managers" => seen.has_restored_managers = true,
            "live" => seen.binding = Some(Live::AsRecorded),
            "changed" => seen.binding = Some(Live::Changed),
            "terminating" => seen.binding = Some(Live::Terminating),
            "absent" => seen.binding = Some(Live::Absent),
            "no-namespace" => seen.binding = Some(Live::NamespaceGone),
            "recreated" => seen.binding = Some(Live::Recreated(Some(new.arn.clone()))),
            "recreated-bare" => seen.binding = Some(Live::Recreated(None)),
            "failed" => checks.failure = Some(RebindError::RoleRefused(String::new())),
            "dry-run" => checks.passed_dry_run = true,
            "old-gone" => checks.bound_group = Some(BoundGroup::Gone),
            "old-idle" => checks.bound_group = Some(BoundGroup::NotInService),
            "old-serving" => checks.bound_group = Some(BoundGroup::InService),
            "new-idle" => checks.new_group = Some(NewGroup::Matches(new.clone())),
            "new-serving" => {
                checks.new_group = Some(NewGroup::Matches(new.clone().in_service(true)))
            }
            "new-gone" => checks.new_group = Some(NewGroup::NoMatch),
            _ => panic!("{word}"),
        }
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
        ("live new-idle old-idle dry-run", "StoreRecord"),
        ("live new-idle old-idle dry-run stored", "Delete"),
        ("live new-idle old-idle stored deleted", "DryRun"),
        ("live new-gone old-gone dry-run", "End(Overtaken"),
        ("live failed", "End(GaveUp"),
    ]);
}

#[test]
fn it_waits_only_while_that_costs_nothing_and_then_looks_at_the_groups_again() {
    for (observed, expected) in [
        ("", "ReadCoverage"),
        ("unchecked", "Wait(HealthChecks"),
        (
            "unchecked waited-1m retarget old-serving",
            "Wait(HealthChecks",
        ),
        ("unchecked waited-3m", "DryRun"),
        ("unchecked no-wait", "DryRun"),
        ("unchecked request", "DryRun"),
        ("unchecked new-idle", "DryRun"),
        ("unchecked stored", "DryRun"),
        ("targets-none", "DryRun"),
        ("lacking rule", "DryRun"),
        ("checked old-idle", "DryRun"),
        ("checked rule old-idle", "Wait(OldGroup"),
        ("checked rule old-idle waited-1m", "DryRun"),
        ("checked rule", "Wait(Turn"),
        ("unchecked rule waited-3m", "Wait(Turn"),
        ("checked rule turn", "DryRun"),
        ("checked stale", "ForgetGroups"),
        ("lacking stale", "ForgetGroups"),
        ("stored deleted recreated managers turn", "AwaitReconcile"),
    ] {
        assert_steps(&[(
            &format!("may-wait live new-serving old-gone {observed}"),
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
            "live new-idle dry-run finalizer old-gone stored lost-races",
            "Delete",
        ),
        ("live new-idle dry-run old-gone stored", "Delete"),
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
        ("request changed", "End(Overtaken"),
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
        ("stored changed deleted", "End(Overtaken"),
    ]);
}

#[test]
fn only_a_binding_that_we_deleted_comes_back() {
    assert_steps(&[
        ("stored terminating", "End(Overtaken"),
        ("stored absent", "End(Overtaken"),
        ("stored recreated", "End(Overtaken"),
        ("stored deleted absent created", "End(Overtaken"),
        ("stored deleted no-namespace", "End(Overtaken"),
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
