//! The rows as tables, with the reasons below them.

use std::io;

use super::rows::{BindingRow, ReferenceRow, Report};
use crate::commands::table::{BAD, DOUBTFUL, GOOD, cell, fitted_table, paint, plain};
use crate::text::qualified;

pub fn all(report: &Report, is_wide: bool) -> io::Result<String> {
    let tables = [
        (!report.bindings.is_empty()).then(|| bindings(&report.bindings, is_wide)),
        (!report.references.is_empty()).then(|| references(&report.references, is_wide)),
    ];
    let tables: Vec<String> = tables.into_iter().flatten().collect::<Result<_, _>>()?;
    Ok(tables.join("\n"))
}

/// What follows the first slash tells a group or a certificate from the one that replaced it.
pub fn short(arn: &str) -> &str {
    arn.split_once('/').map_or(arn, |(_, rest)| rest)
}

fn bindings(rows: &[BindingRow], is_wide: bool) -> io::Result<String> {
    let group = |arn: &Option<String>| {
        cell(
            arn.as_deref()
                .map(|arn| if is_wide { arn } else { short(arn) }),
        )
    };
    let cells = rows.iter().map(|row| {
        [
            plain(&row.namespace),
            plain(&row.shown_name()),
            cell(row.selector.as_deref()),
            painted_state(row.state),
            group(&row.bound_arn),
            group(&row.current_arn),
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
    let notes = rows.iter().flat_map(|row| {
        let warnings = row.warnings.iter().map(|text| format!("warning: {text}"));
        let name = qualified(&row.namespace, &row.shown_name());
        row.reason
            .iter()
            .cloned()
            .chain(warnings)
            .map(move |text| format!("{name}: {text}"))
    });
    Ok(with_notes(
        fitted_table(header, cells.collect(), cuts)?,
        notes,
    ))
}

fn references(rows: &[ReferenceRow], is_wide: bool) -> io::Result<String> {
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
            painted_state(row.state),
            values(&row.held),
            values(row.current.as_deref().unwrap_or_default()),
        ]
    });
    let header = ["NAMESPACE", "REFERENCE", "STATE", "HELD", "CURRENT"];
    let cuts: &[&[usize]] = if is_wide { &[] } else { &[&[3, 4], &[0, 1]] };
    let notes = rows.iter().filter_map(|row| {
        Some(format!(
            "{} {}: {}",
            row.kind,
            qualified(&row.namespace, &row.name),
            row.reason.as_ref()?
        ))
    });
    Ok(with_notes(
        fitted_table(header, cells.collect(), cuts)?,
        notes,
    ))
}

fn with_notes(table: String, notes: impl Iterator<Item = String>) -> String {
    let notes: String = notes.map(|note| plain(&note) + "\n").collect();
    if notes.is_empty() {
        table
    } else {
        format!("{table}\n{notes}")
    }
}

pub fn painted_state(state: &str) -> String {
    let style = match state {
        "Current" => GOOD,
        "Replaced" | "Missing" => BAD,
        _ => DOUBTFUL,
    };
    paint(style, state)
}
