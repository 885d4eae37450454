//! One object in full.

use std::io;

use super::next_step::NextStep;
use super::rows::{BindingRow, GroupRow, Groups, ReferenceRow, Report};
use super::tables::{painted_state, short};
use crate::commands::survey::Event;
use crate::commands::table::{cell, plain, table};
use crate::kinds::binding::KIND;
use crate::text::qualified;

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
    let detail = row.detail.as_ref();
    let of_rule = rule.and_then(|rule| rule.detail.as_ref());
    let rule_in_words = rule.map(
        |rule| match of_rule.and_then(|detail| detail.cause.as_ref()) {
            Some(cause) => format!("{}. {cause}", rule.state),
            None => format!("{}, from {}", rule.state, rule.held.join(", ")),
        },
    );
    let mut text = heading(
        KIND,
        &qualified(&row.namespace, &row.shown_name()),
        row.state,
    );
    text += &lines("Selector", &row.selector);
    text += &lines("Bound to", &row.bound_arn);
    text += &lines("Cause", detail.and_then(|detail| detail.cause.as_ref()));
    text += &lines("Rebind", detail.and_then(|detail| detail.rebind.as_ref()));
    text += &lines("Rule", &rule_in_words);
    text += &lines("Warning", &row.warnings);
    if let Some(groups) = row
        .groups
        .as_ref()
        .filter(|groups| !groups.groups.is_empty())
    {
        text += &group_table(groups)?;
    }
    text += &events(detail.map_or(&[], |detail| &detail.events));
    let step = detail
        .into_iter()
        .chain(of_rule)
        .find_map(|detail| detail.next_step.as_ref());
    Ok(text + &next_step(step))
}

fn reference(row: &ReferenceRow) -> String {
    let detail = row.detail.as_ref();
    let current = row
        .current
        .iter()
        .filter(|current| **current != row.held)
        .flatten();
    [
        heading(row.kind, &qualified(&row.namespace, &row.name), row.state),
        lines("Selector", &row.selector),
        lines("Holds", &row.held),
        lines("Would get", current),
        lines("Cause", detail.and_then(|detail| detail.cause.as_ref())),
        events(detail.map_or(&[], |detail| &detail.events)),
        next_step(detail.and_then(|detail| detail.next_step.as_ref())),
    ]
    .concat()
}

fn heading(kind: &str, name: &str, state: &str) -> String {
    format!("{kind} {} is {}\n", plain(name), painted_state(state))
}

fn lines<'a>(label: &str, values: impl IntoIterator<Item = &'a String>) -> String {
    values
        .into_iter()
        .map(|value| format!("  {label:<10} {}\n", plain(value)))
        .collect()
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
        table(
            ["GROUP", "BOUND", "MATCHES", "IN SERVICE", "FREE", "TARGETS"],
            cells
        )?
    );
    let unlisted = match_count
        .unwrap_or_default()
        .saturating_sub(groups.iter().filter(|group| group.matches).count());
    if unlisted > 0 {
        text += &format!("{unlisted} more match.\n");
    }
    let notes = groups
        .iter()
        .filter_map(|group| Some(format!("{} {}.", short(&group.arn), group.note.as_ref()?)));
    text.extend(notes.map(|note| plain(&note) + "\n"));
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

fn events(events: &[Event]) -> String {
    let line = |event: &Event| {
        format!(
            "  {:>4} ago  {}\n",
            event.age(),
            plain(&format!("{}: {}", event.reason, event.message))
        )
    };
    match events {
        [] => "\nNo recent Event.\n".to_owned(),
        _ => format!("\nEvents\n{}", String::from_iter(events.iter().map(line))),
    }
}

fn next_step(step: Option<&NextStep>) -> String {
    match step {
        Some(NextStep { text, command }) => {
            format!("\nNext: {}\n  {}\n", plain(text), plain(command))
        }
        None => "\nThere is nothing to do.\n".to_owned(),
    }
}
