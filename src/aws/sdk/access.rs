//! Chooses the AWS region and credentials for a command, in the AWS CLI's order of precedence.

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_runtime::env_config::file::EnvConfigFiles;
use aws_types::os_shim_internal::{Env, Fs};

use crate::text::{Quoted, root_cause};

/// The AWS region and profile that the user chose. An unset field comes from the SDK's default provider chain.
#[derive(Clone, Default)]
pub struct Access {
    pub region: Option<String>,
    pub profile: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use --profile {}: {cause}", Quoted(.name))]
pub struct BadProfile {
    name: String,
    cause: String,
}

impl Access {
    pub fn in_region(&self, region: &str) -> Self {
        Self {
            region: Some(region.to_owned()),
            ..self.clone()
        }
    }

    /// Checks that the AWS profile exists. The SDK would fail only at the first call, and report missing credentials.
    pub async fn check_profile(&self) -> Result<(), BadProfile> {
        let Some(name) = self.profile.clone() else {
            return Ok(());
        };
        let files = EnvConfigFiles::default();
        let cause = match aws_config::profile::load(&Fs::real(), &Env::real(), &files, None).await {
            Ok(profiles) if profiles.get_profile(&name).is_some() => return Ok(()),
            Ok(_) => "AWS's config and credentials files have no such profile".to_owned(),
            Err(error) => root_cause(&error),
        };
        Err(BadProfile { name, cause })
    }

    pub(in crate::aws) async fn config(&self) -> SdkConfig {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        let Some(name) = &self.profile else {
            return loader.load().await;
        };
        // Take credentials only from the profile, because the SDK's default chain would prefer access keys in
        // environment variables.
        let config = loader.profile_name(name).load().await;
        let credentials = ProfileFileCredentialsProvider::builder()
            .configure(&ProviderConfig::without_region().with_region(config.region().cloned()))
            .profile_name(name)
            .build();
        let credentials =
            aws_credential_types::provider::SharedCredentialsProvider::new(credentials);
        config
            .into_builder()
            .credentials_provider(credentials)
            .build()
    }
}
