//! Prints the output of `arnhook status` as tables. Objects with problems come first, and the reasons follow the table.

use std::collections::BTreeMap;
use std::io;

use k8s_openapi::jiff::Timestamp;

use super::rows::{BindingRow, Diagnosis, ReferenceRow, Report};
use crate::commands::survey::{NOT_ASKED, age};
use crate::commands::table::{BAD, DOUBTFUL, GOOD, cell, fitted_table, paint, paragraph, plain};
use crate::text::qualified;

pub fn all(report: &Report, is_wide: bool) -> io::Result<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    report
        .diagnoses()
        .for_each(|one| *counts.entry(one.state).or_default() += 1);
    let oldest = report.diagnoses().filter_map(|one| one.swept_at).min();
    let counts = Vec::from_iter(
        counts
            .iter()
            .map(|(state, count)| format!("{count} {}", painted_state(state))),
    );
    let parts = [
        (!report.bindings.is_empty()).then(|| bindings(&report.bindings, is_wide)),
        (!report.references.is_empty()).then(|| references(&report.references, is_wide)),
        Some(Ok(format!("{}{}\n", counts.join(", "), source(oldest)))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect::<Result<_, _>>()?;
    Ok(parts.join("\n"))
}

/// Returns the part of an ARN after its first slash, which is enough to identify a target group or a certificate.
pub fn short(arn: &str) -> &str {
    arn.split_once('/').map_or(arn, |(_, rest)| rest)
}

fn bindings(rows: &[BindingRow], is_wide: bool) -> io::Result<String> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| (row.diagnosis.is_current(), row.warnings.is_empty()));
    let group = |arn: Option<&str>| cell(arn.map(|arn| if is_wide { arn } else { short(arn) }));
    let cells = rows.iter().map(|row| {
        [
            plain(&row.namespace),
            plain(&row.shown_name()),
            cell(row.shown_selector().as_deref()),
            painted_state(row.diagnosis.state),
            group(row.bound_arn.as_deref()),
            group(
                row.current_arn
                    .as_deref()
                    .filter(|_| !row.diagnosis.is_current()),
            ),
        ]
    });
    let header = [
        "NAMESPACE",
        "BINDING",
        "SELECTOR",
        "STATE",
        "BOUND",
        "CURRENT",
    ];
    let cuts: &[&[usize]] = if is_wide { &[] } else { &[&[2, 4, 5], &[0, 1]] };
    let notes = rows.iter().map(|row| {
        notes(
            &qualified(&row.namespace, &row.shown_name()),
            &row.diagnosis,
            &row.warnings,
        )
    });
    Ok(fitted_table(header, cells.collect(), cuts)? + &String::from_iter(notes))
}

fn references(rows: &[ReferenceRow], is_wide: bool) -> io::Result<String> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| row.diagnosis.is_current());
    let values = |values: &[String]| match values {
        [] => cell(None),
        _ if is_wide => plain(&values.join(",")),
        [only] => plain(short(only)),
        [first, rest @ ..] => plain(&format!("{} +{}", short(first), rest.len())),
    };
    let cells = rows.iter().map(|row| {
        [
            cell(Some(row.namespace.as_str()).filter(|namespace| !namespace.is_empty())),
            plain(&format!("{}/{}", row.kind, row.name)),
            painted_state(row.diagnosis.state),
            values(&row.held),
            values(
                row.current
                    .as_deref()
                    .filter(|_| !row.diagnosis.is_current())
                    .unwrap_or_default(),
            ),
        ]
    });
    let header = ["NAMESPACE", "REFERENCE", "STATE", "HELD", "CURRENT"];
    let cuts: &[&[usize]] = if is_wide { &[] } else { &[&[3, 4], &[0, 1]] };
    let notes = rows.iter().map(|row| {
        notes(
            &format!("{} {}", row.kind, qualified(&row.namespace, &row.name)),
            &row.diagnosis,
            &[],
        )
    });
    Ok(fitted_table(header, cells.collect(), cuts)? + &String::from_iter(notes))
}

fn notes(name: &str, Diagnosis { cause, step, .. }: &Diagnosis, warnings: &[String]) -> String {
    // Omit "AWS was not asked" from each row, because a single warning has already said so.
    let reason = cause
        .iter()
        .filter(|cause| *cause != NOT_ASKED)
        .map(|cause| match step {
            Some(step) => {
                paragraph("", &format!("{name}: {cause} {}", step.text)) + &step.command_line()
            }
            None => paragraph("", &format!("{name}: {cause}")),
        });
    let warnings = warnings
        .iter()
        .map(|text| paragraph("", &format!("{name}: warning: {text}")));
    reason
        .chain(warnings)
        .map(|note| format!("\n{note}"))
        .collect()
}

/// Returns a phrase saying how long ago arnhook's watcher found a state. It is empty if the command asked AWS itself.
pub fn source(swept_at: Option<Timestamp>) -> String {
    swept_at.map_or_else(String::new, |at| {
        format!(", as arnhook's watcher found {} ago", age(at))
    })
}

pub fn painted_state(state: &str) -> String {
    let style = match state {
        "Current" => GOOD,
        "Replaced" | "Missing" => BAD,
        _ => DOUBTFUL,
    };
    paint(style, state)
}
