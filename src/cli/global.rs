//! The flags that every command has. They are named as in kubectl and the AWS CLI.

use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::aws;
use crate::cluster;

#[derive(Args)]
#[command(next_help_heading = "AWS and the cluster")]
pub struct GlobalArgs {
    /// AWS region [default: AWS_REGION, AWS_DEFAULT_REGION, or the profile's]
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub region: Option<String>,
    /// AWS profile, which takes precedence over access keys in the environment [default: AWS_PROFILE]
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub profile: Option<String>,
    /// Path of the kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Kubeconfig context to use [default: the current context]
    #[arg(long, global = true, env = "ARNHOOK_CONTEXT")]
    pub context: Option<String>,
    /// Namespace to work in [default: the kubeconfig's]
    #[arg(short, long, global = true, env = "ARNHOOK_NAMESPACE")]
    pub namespace: Option<String>,
}

impl GlobalArgs {
    pub fn aws(&self) -> aws::Access {
        aws::Access {
            region: self.region.clone(),
            profile: self.profile.clone(),
        }
    }

    pub fn cluster(&self) -> cluster::Access {
        cluster::Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
        }
    }
}
