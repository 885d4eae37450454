//! Defines the result of one check that `arnhook doctor` makes.

use crate::cluster;

pub enum Check {
    Ok(String),
    /// A remark that does not count as a failure, usually that something could not be checked.
    Note(String),
    Failed {
        found: String,
        cause: String,
        fix: String,
    },
}

impl Check {
    pub fn failed(
        found: impl Into<String>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self::Failed {
            found: found.into(),
            cause: cause.into(),
            fix: fix.into(),
        }
    }

    /// Reports that a Kubernetes request by `doctor` failed. If RBAC forbade it, that is only a note, not a failure.
    pub fn unreadable(what: &str, error: &cluster::ClusterError) -> Self {
        if error.is_forbidden() {
            return Self::Note(format!(
                "your user may not {what}, so this was not checked: {error}"
            ));
        }
        Self::failed(
            format!("could not {what}: {error}"),
            "the kubeconfig does not lead to a working API server",
            "check KUBECONFIG, --context and your login",
        )
    }
}
