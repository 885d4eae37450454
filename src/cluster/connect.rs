//! Finds the cluster as kubectl does, and logs in to it.

use std::error::Error;
use std::path::{Path, PathBuf};

use kube::client::AuthError;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::ClusterError;
use crate::text::root_cause;

/// The `--kubeconfig` and `--context` flags, which choose the cluster to connect to.
#[derive(Clone, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

pub async fn connect(access: &Access) -> Result<Client, ClusterError> {
    let options = KubeConfigOptions {
        context: access.context.clone(),
        ..KubeConfigOptions::default()
    };
    let mut config = match (read_kubeconfig(access)?, &access.context) {
        (Some(file), _) => Config::from_custom_kubeconfig(file, &options)
            .await
            .map_err(no_config)?,
        (None, Some(_)) => Config::from_kubeconfig(&options).await.map_err(no_config)?,
        (None, None) => Config::infer().await.map_err(no_config)?,
    };
    // Turn off retries. The Kubernetes client would mistake a webhook's 503 for the API server's own, and would send
    // the same binding again and again.
    config.default_retry = false;
    Client::try_from(config).map_err(|error| match error {
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            let said = Vec::from_iter(said.split_whitespace()).join(" ");
            ClusterError::NoLogin(
                format!(
                    "the kubeconfig's command {cmd} failed ({}). {said}",
                    out.status
                )
                .trim_end_matches(['.', ' '])
                .to_owned(),
            )
        }
        kube::Error::Auth(error) => ClusterError::NoLogin(error.to_string()),
        other => no_config(other),
    })
}

/// Reads the `--kubeconfig` file, or else merges the files in `KUBECONFIG`. Like kubectl, it skips any file in
/// `KUBECONFIG` that does not exist.
fn read_kubeconfig(access: &Access) -> Result<Option<Kubeconfig>, ClusterError> {
    let read = |path: &Path| {
        Kubeconfig::read_from(path).map_err(|error| {
            ClusterError::NoConfig(format!("{}: {}", path.display(), root_cause(&error)))
        })
    };
    if let Some(path) = &access.kubeconfig {
        return read(path).map(Some);
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut merged: Option<Kubeconfig> = None;
    for path in std::env::split_paths(&listed).filter(|path| path.exists()) {
        merged = Some(
            merged
                .unwrap_or_default()
                .merge(read(&path)?)
                .map_err(no_config)?,
        );
    }
    Ok(merged)
}

fn no_config(error: impl Error + 'static) -> ClusterError {
    ClusterError::NoConfig(root_cause(&error))
}
