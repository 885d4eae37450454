//! Turns off the dual-stack and FIPS settings for AWS clients that cannot use them.

use aws_config::SdkConfig;
use aws_types::service_config::ServiceConfigKey;

/// Returns the SDK configuration for the service that the SDK calls `service_id`.
/// If the user set a custom endpoint, dual-stack and FIPS are turned off, because the SDK rejects that combination.
pub fn for_service(config: &SdkConfig, service_id: &str) -> SdkConfig {
    let key = ServiceConfigKey::builder()
        .service_id(service_id)
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url")
        .build();
    let own_endpoint = key
        .ok()
        .and_then(|key| config.service_config()?.load_config(key));
    if own_endpoint.is_some() || config.endpoint_url().is_some() {
        ordinary_host(config)
    } else {
        config.clone()
    }
}

pub fn ordinary_host(config: &SdkConfig) -> SdkConfig {
    config
        .to_builder()
        .use_dual_stack(false)
        .use_fips(false)
        .build()
}
