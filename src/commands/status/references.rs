//! The rows for certificates and security groups.

use std::sync::Arc;

use kube::Client;
use serde::Serialize;

use super::{painted_state, warn};
use crate::cluster::ClusterError;
use crate::commands::table::{cell, plain, table};
use crate::kinds::DESCRIPTORS;
use crate::kinds::reference::{Finding, Reference, Wanted};
use crate::resources::Scope;
use crate::text::qualified;
use crate::watch::list_references;

#[derive(Serialize)]
pub struct Row {
    kind: &'static str,
    namespace: String,
    name: String,
    /// `None` for a security group rule, which goes by the binding's group.
    selector: Option<String>,
    pub state: &'static str,
    held: Vec<String>,
    current: Option<Vec<String>>,
    reason: Option<String>,
}

impl Row {
    pub fn new(reference: &Reference, finding: &Finding) -> Self {
        Self {
            kind: reference.kind.name(),
            namespace: reference.namespace.clone(),
            name: reference.name.clone(),
            selector: match &reference.wanted {
                Ok(Wanted::Certificates(search)) => Some(search.query.to_string()),
                _ => None,
            },
            state: finding.state().as_str(),
            held: reference.held.clone(),
            current: match finding {
                Finding::Current | Finding::Outranked(_) => Some(reference.held.clone()),
                Finding::Deferred(deferral) => Some(deferral.arns.clone()),
                Finding::Replaced(current) => Some(current.clone()),
                Finding::Missing(_) | Finding::Unknown(_) => None,
            },
            reason: reference.explain(finding, &reference.follow_advice()),
        }
    }
}

/// A user who may not list a kind still gets the rest, and is told.
pub async fn list(
    client: &Client,
    namespace: Option<&str>,
    scope: &Scope,
) -> Result<Vec<Arc<Reference>>, ClusterError> {
    let mut references = Vec::new();
    // What has cluster scope is no one namespace's concern.
    for kind in DESCRIPTORS
        .into_iter()
        .filter(|kind| kind.is_namespaced || namespace.is_none())
    {
        match list_references(client, kind, namespace, scope).await {
            Err(error) if error.code() == Some(403) => warn(&format!(
                "the certificates of {} are not shown: {error}",
                kind.plural
            )),
            listed => references.extend(listed?),
        }
    }
    Ok(references)
}

pub fn for_people(rows: &[Row]) -> std::io::Result<String> {
    // What follows the last slash tells one certificate from another.
    let short = |values: &[String]| {
        let ends: Vec<&str> = values
            .iter()
            .filter_map(|value| value.rsplit('/').next())
            .collect();
        if ends.is_empty() {
            "-".to_owned()
        } else {
            plain(&ends.join(","))
        }
    };
    let cells = rows.iter().map(|row| {
        [
            cell(Some(row.namespace.as_str()).filter(|namespace| !namespace.is_empty())),
            plain(&format!("{}/{}", row.kind, row.name)),
            painted_state(row.state),
            short(&row.held),
            short(row.current.as_deref().unwrap_or_default()),
        ]
    });
    let text = table(
        ["NAMESPACE", "REFERENCE", "STATE", "HELD", "CURRENT"],
        cells,
    )?;
    let reason = |row: &Row| {
        Some(
            plain(&format!(
                "{} {}: {}",
                row.kind,
                qualified(&row.namespace, &row.name),
                row.reason.as_ref()?
            )) + "\n",
        )
    };
    let reasons: String = rows.iter().filter_map(reason).collect();
    Ok(if reasons.is_empty() {
        text
    } else {
        format!("{text}\n{reasons}")
    })
}
