//! Prints one object's status in detail. The state, the cause and the next step come last, to stay on the screen.

use std::io;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::rows::{BindingRow, Detail, Diagnosis, GroupRow, Groups, ReferenceRow, Report, StepRow};
use super::tables::{painted_state, short, source};
use crate::commands::table::{cell, fitted_table, paragraph, plain};
use crate::kinds::binding::KIND;
use crate::text::{constant_regex, qualified};

/// Matches an ARN up to its first slash. The rest is enough to identify a target group or a certificate.
static ARN_PREFIX: LazyLock<Regex> = LazyLock::new(|| constant_regex("arn:[a-z0-9:-]+/"));

pub fn all(report: &Report) -> io::Result<String> {
    let mut pages = Vec::new();
    for row in &report.bindings {
        pages.push(binding(
            row,
            report.references.iter().find(|rule| rule.uid == row.uid),
        )?);
    }
    let with_certificates = report.references.iter().filter(|row| row.kind != KIND);
    pages.extend(with_certificates.map(reference));
    Ok(pages.join("\n"))
}

fn binding(row: &BindingRow, rule: Option<&ReferenceRow>) -> io::Result<String> {
    let rule_in_words = rule.map(
        |ReferenceRow {
             diagnosis, held, ..
         }| match &diagnosis.cause {
            Some(cause) => format!("{}. {}", diagnosis.state, with_short_arns(cause)),
            None => format!("{}, from {}", diagnosis.state, held.join(", ")),
        },
    );
    let groups = row
        .groups
        .as_ref()
        .filter(|groups| !groups.groups.is_empty());
    let of_rule = rule.and_then(|rule| rule.diagnosis.step.as_ref());
    Ok([
        lines("Selector", &row.shown_selector()),
        lines("Bound to", &row.bound_arn),
        groups.map(group_table).transpose()?.unwrap_or_default(),
        events(row.detail.as_ref()),
        verdict(
            KIND,
            &qualified(&row.namespace, &row.shown_name()),
            &row.diagnosis,
        ),
        lines("Rule", &rule_in_words),
        lines("Warning", &row.warnings),
        next_step(row.diagnosis.step.as_ref().or(of_rule)),
    ]
    .concat())
}

fn reference(row: &ReferenceRow) -> String {
    let current = row.current.iter().filter(|current| **current != row.held);
    [
        lines("Selector", &row.selector),
        lines("Holds", &row.held),
        lines("Would get", current.flatten()),
        events(row.detail.as_ref()),
        verdict(
            row.kind,
            &qualified(&row.namespace, &row.name),
            &row.diagnosis,
        ),
        next_step(row.diagnosis.step.as_ref()),
    ]
    .concat()
}

fn verdict(
    kind: &str,
    name: &str,
    Diagnosis {
        state,
        cause,
        swept_at,
        ..
    }: &Diagnosis,
) -> String {
    let cause = lines("Cause", &cause.as_deref().map(with_short_arns));
    format!(
        "\n{kind} {} is {}{}\n{cause}",
        plain(name),
        painted_state(state),
        source(*swept_at)
    )
}

fn lines<'a>(label: &str, values: impl IntoIterator<Item = &'a String>) -> String {
    let label = format!("{label:<10}");
    values
        .into_iter()
        .map(|value| paragraph(&label, value))
        .collect()
}

fn with_short_arns(text: &str) -> String {
    String::from_utf8_lossy(&ARN_PREFIX.replace_all(text.as_bytes(), b"")).into_owned()
}

fn group_table(
    Groups {
        groups,
        match_count,
    }: &Groups,
) -> io::Result<String> {
    let word = |holds: bool| if holds { "yes" } else { "no" }.to_owned();
    let cells = groups.iter().map(|group| {
        [
            plain(short(&group.arn)),
            word(group.bound),
            word(group.matches),
            if group.in_service {
                plain(&format!("on {}", group.load_balancers.join(",")))
            } else {
                word(false)
            },
            group
                .free
                .map_or_else(|| cell((!group.bound).then_some("unknown")), word),
            targets(group),
        ]
    });
    let mut text = format!(
        "\n{}",
        fitted_table(
            ["GROUP", "BOUND", "MATCHES", "IN SERVICE", "FREE", "TARGETS"],
            cells.collect(),
            &[&[0, 3], &[5]]
        )?
    );
    let unlisted = match_count
        .unwrap_or_default()
        .saturating_sub(groups.iter().filter(|group| group.matches).count());
    if unlisted > 0 {
        text += &format!("{unlisted} more target groups match.\n");
    }
    let notes = groups
        .iter()
        .filter_map(|group| Some(format!("{} {}.", short(&group.arn), group.note.as_ref()?)));
    text.extend(notes.map(|note| paragraph("", &note)));
    Ok(text)
}

fn targets(group: &GroupRow) -> String {
    match &group.targets {
        None => "unknown".to_owned(),
        Some(counts) if counts.is_empty() => "none".to_owned(),
        Some(counts) => plain(
            &Vec::from_iter(
                counts
                    .iter()
                    .map(|(health, count)| format!("{count} {health}")),
            )
            .join(", "),
        ),
    }
}

fn events(detail: Option<&Detail>) -> String {
    let lines = detail
        .iter()
        .flat_map(|detail| &detail.events)
        .map(|event| {
            let text = format!(
                "{}: {}",
                event.reason,
                with_short_arns(&event.without_commands())
            );
            paragraph(&format!("{:>4} ago  ", event.age()), &text)
        });
    match String::from_iter(lines).as_str() {
        "" => "\nNo recent Event.\n".to_owned(),
        lines => format!("\nEvents\n{lines}"),
    }
}

fn next_step(step: Option<&StepRow>) -> String {
    step.map_or("\nThere is nothing to do.\n".to_owned(), |step| {
        format!(
            "\n{}{}",
            paragraph("Next: ", &step.text),
            step.command_line()
        )
    })
}
