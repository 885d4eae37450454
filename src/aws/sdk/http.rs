//! One HTTP client for every service and role. The SDK would give each a copy of the system's CAs.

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

/// It has no time limit of its own, as each attempt has one.
pub fn client() -> SharedHttpClient {
    http_client_fn(|_, _| CONNECTOR.clone())
}
