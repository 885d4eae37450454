//! Defines the errors and exit codes of arnhook's commands.

use std::io::{self};
use std::net::SocketAddr;
use std::path::PathBuf;

use super::prefill;

/// An error that stops a command.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Region(#[from] crate::aws::NoRegion),
    #[error(transparent)]
    Profile(#[from] crate::aws::BadProfile),
    #[error(transparent)]
    Credentials(#[from] crate::aws::NotInjected),
    #[error(transparent)]
    File(#[from] crate::reload::FileError),
    #[error(transparent)]
    Tls(#[from] crate::tls::TlsError),
    #[error(transparent)]
    Cluster(#[from] crate::cluster::ClusterError),
    #[error(transparent)]
    Prefill(#[from] prefill::PrefillError),
    #[error("{0}, or set --tls-cert and --tls-key to serve without a cluster")]
    NoCertificate(crate::cluster::ClusterError),
    #[error("cannot listen on {address}: {cause}; set {flag}")]
    Listen {
        flag: &'static str,
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("cannot use the plan {}: {cause}", path.display())]
    Plan { path: PathBuf, cause: String },
    #[error(transparent)]
    Plans(#[from] crate::terraform::Overlap),
    #[error("cannot use --tags: {0}")]
    Tags(#[from] crate::resources::TagsError),
    #[error("the binding was not rebound: {0}")]
    NotRebound(String),
    #[error("{0}")]
    Unfinished(String),
    #[error("{0}")]
    NoSuchObject(String),
    #[error("{0}")]
    Usage(&'static str),
    #[error("the {0} stopped unexpectedly")]
    Stopped(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A command's exit code, in order of severity. A command with several results exits with the highest code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    CouldNotTell = 2,
    NotHealthyInTime = 3,
}
