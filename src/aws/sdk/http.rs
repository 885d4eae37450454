//! One HTTP client for all AWS services and roles.
//! By default, each SDK client would load its own copy of the system's CA certificates.

use std::sync::LazyLock;

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_runtime_api::client::http::{SharedHttpClient, SharedHttpConnector, http_client_fn};

static CONNECTOR: LazyLock<SharedHttpConnector> = LazyLock::new(|| {
    let builder = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
    SharedHttpConnector::new(builder.proxy_config(ProxyConfig::from_env()).build())
});

/// Returns the shared HTTP client. The client has no timeout, because each attempt at an AWS call has its own.
pub fn client() -> SharedHttpClient {
    http_client_fn(|_, _| CONNECTOR.clone())
}
