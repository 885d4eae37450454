//! Reloads files, such as the policy and the serving certificate, when they change.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use crate::metrics::Metrics;

/// How often to read the files and compare their contents. File change events would miss an update, because the kubelet
/// updates a mounted volume by replacing a symlink.
const POLL: Duration = Duration::from_millis(500);
/// The largest file that is read. No certificate, policy or values file is near this size: a ConfigMap holds 1 MiB.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The path of a file, and the command-line flag that gave the path.
pub struct FlagFile {
    pub flag: &'static str,
    pub path: PathBuf,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {cause}; set {flag} to a readable file", path.display())]
    Unreadable {
        flag: &'static str,
        path: PathBuf,
        cause: String,
    },
    #[error("cannot use {files}: {cause}")]
    Unusable { files: String, cause: String },
}

impl FlagFile {
    pub async fn read(&self) -> Result<Vec<u8>, FileError> {
        let unreadable = |error: std::io::Error| FileError::Unreadable {
            flag: self.flag,
            path: self.path.clone(),
            cause: error.to_string(),
        };
        let file = tokio::fs::File::open(&self.path)
            .await
            .map_err(unreadable)?;
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .await
            .map_err(unreadable)?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            let cause = format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(unusable(std::slice::from_ref(self), cause));
        }
        Ok(bytes)
    }
}

pub fn unusable(files: &[FlagFile], cause: impl Display) -> FileError {
    let files: Vec<String> = files
        .iter()
        .map(|file| format!("{} {}", file.flag, file.path.display()))
        .collect();
    FileError::Unusable {
        files: files.join(" and "),
        cause: cause.to_string(),
    }
}

async fn read_all(files: &[FlagFile]) -> Result<Vec<Vec<u8>>, FileError> {
    let mut contents = Vec::new();
    for file in files {
        contents.push(file.read().await?);
    }
    Ok(contents)
}

/// Calls `apply` with the files' contents now, and again after each change. If `apply` rejects a change, the error is
/// logged and shown in a metric under `label`, and the last accepted contents stay in use.
pub async fn watch<E: Display>(
    label: &'static str,
    files: Vec<FlagFile>,
    metrics: Arc<Metrics>,
    apply: impl Fn(&[Vec<u8>]) -> Result<(), E> + Send + 'static,
) -> Result<(), FileError> {
    let first = read_all(&files).await?;
    apply(&first).map_err(|cause| unusable(&files, cause))?;
    metrics.file_broken(label, false);
    tokio::spawn(async move {
        let mut seen = Ok(first);
        let mut is_handled = true;
        loop {
            tokio::time::sleep(POLL).await;
            let now = read_all(&files).await;
            if now != seen {
                // Apply the change only once two reads agree, because a half-written policy can be valid and allow too
                // much.
                (seen, is_handled) = (now, false);
            } else if !std::mem::replace(&mut is_handled, true) {
                let result = now
                    .and_then(|contents| apply(&contents).map_err(|cause| unusable(&files, cause)));
                metrics.file_broken(label, result.is_err());
                match result {
                    Ok(()) => tracing::info!(file = label, "reloaded"),
                    Err(error) => tracing::error!(
                        file = label,
                        error = error.to_string(),
                        "could not reload a changed file; keeping the last good one"
                    ),
                }
            }
        }
    });
    Ok(())
}
