//! The flags of `arnhook serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;

use super::parsers::period;
use super::shared::{BudgetArgs, ClassArgs};
use crate::logging::LogFormat;
use crate::resources::Scope;
use crate::server::callers::Caller;
use crate::watch;

#[derive(Args)]
pub struct ServeArgs {
    /// Address for /mutate and /validate, over TLS
    #[arg(
        long,
        env = "ARNHOOK_LISTEN",
        default_value = "0.0.0.0:8443",
        value_name = "ADDRESS"
    )]
    pub listen: SocketAddr,
    /// Address for /healthz, /readyz and /metrics, in plain HTTP
    #[arg(
        long,
        env = "ARNHOOK_ADMIN_LISTEN",
        default_value = "0.0.0.0:8080",
        value_name = "ADDRESS"
    )]
    pub admin_listen: SocketAddr,
    /// Clients that may call the webhook, besides loopback: CIDRs, and api-server for the API server's addresses
    /// [default: anyone]
    #[arg(
        long,
        env = "ARNHOOK_CALLERS",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    pub callers: Vec<Caller>,
    /// Policy file that says which namespaces may bind which target groups; reloaded when it changes
    #[arg(long, env = "ARNHOOK_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// AWS tags that identify this cluster, such as env=prod,cluster=blue
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Namespace of arnhook's own Service, Secret, Lease and ConfigMaps [default: the pod's or the kubeconfig's]
    #[arg(short, long, env = "ARNHOOK_NAMESPACE")]
    pub namespace: Option<String>,
    /// Format of the log, which goes to standard output
    #[arg(
        long,
        env = "ARNHOOK_LOG_FORMAT",
        default_value = "json",
        value_name = "FORMAT"
    )]
    pub log_format: LogFormat,
    /// Exit at startup if the pod has no Pod Identity, IRSA or access keys, because a running pod cannot gain them
    #[arg(long, env = "ARNHOOK_REQUIRE_CREDENTIALS", value_parser = BoolishValueParser::new())]
    pub require_credentials: bool,
    /// How long to keep serving after SIGTERM, so that the Service has time to stop sending requests to this pod
    #[arg(long, env = "ARNHOOK_SHUTDOWN_DELAY", default_value = "5s", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub shutdown_delay: Duration,
    #[command(flatten)]
    pub classes: ClassArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
    #[command(flatten)]
    pub tls: TlsArgs,
    #[command(flatten)]
    pub watch: WatchArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Certificates")]
pub struct TlsArgs {
    /// Serving certificate chain in PEM; reloaded when it changes. Without this flag, arnhook issues its own
    /// certificate
    #[arg(
        long,
        env = "ARNHOOK_TLS_CERT",
        requires = "tls_key",
        value_name = "FILE"
    )]
    pub tls_cert: Option<PathBuf>,
    /// Private key of --tls-cert in PEM: RSA or EC, as PKCS#1, PKCS#8 or SEC1
    #[arg(
        long,
        env = "ARNHOOK_TLS_KEY",
        requires = "tls_cert",
        value_name = "FILE"
    )]
    pub tls_key: Option<PathBuf>,
    /// CA certificates in PEM that sign --tls-cert; arnhook keeps them in the caBundle of the webhook configurations
    /// named by --registration
    #[arg(long, env = "ARNHOOK_TLS_CA", requires_all = ["tls_cert", "registration"], value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// Service that the API server calls; arnhook issues its serving certificate for this Service's DNS name
    #[arg(
        long,
        env = "ARNHOOK_SERVICE",
        default_value = "arnhook",
        value_name = "NAME"
    )]
    pub service: String,
    /// Secret in which the replicas share their CA
    #[arg(
        long,
        env = "ARNHOOK_CA_SECRET",
        default_value = "arnhook-ca",
        value_name = "NAME"
    )]
    pub ca_secret: String,
    /// Name of the webhook configurations whose caBundle must trust this replica [default: 00-arnhook; none with --tls-cert]
    #[arg(long, env = "ARNHOOK_REGISTRATION", value_name = "NAME")]
    pub registration: Option<String>,
    /// Lifetime of the CA that arnhook generates; the CA is replaced when a third of its lifetime is left
    #[arg(long, env = "ARNHOOK_CA_LIFETIME", default_value = "365d", value_name = "TIME", value_parser = period)]
    pub ca_lifetime: Duration,
    /// Lifetime of a serving certificate that arnhook issues; it is replaced when half of its lifetime is left
    #[arg(long, env = "ARNHOOK_CERT_LIFETIME", default_value = "30d", value_name = "TIME", value_parser = period)]
    pub cert_lifetime: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "After admission")]
pub struct WatchArgs {
    /// Report target groups, certificates and security groups that were replaced or are missing
    #[arg(long, env = "ARNHOOK_WATCH", value_parser = BoolishValueParser::new())]
    pub watch: bool,
    /// Time between sweeps, each of which compares the watched objects with AWS
    #[arg(long, env = "ARNHOOK_WATCH_INTERVAL", default_value = "30s", value_name = "TIME", value_parser = period)]
    pub watch_interval: Duration,
    /// How often to repeat an Event whose cause persists; the API server keeps an Event for an hour
    #[arg(long, env = "ARNHOOK_EVENT_RENEWAL", default_value = "30m", value_name = "TIME", value_parser = period)]
    pub event_renewal: Duration,
    /// Lease for leader election, so that only one replica at a time compares objects with AWS
    #[arg(
        long,
        env = "ARNHOOK_LEASE",
        default_value = "arnhook",
        value_name = "NAME"
    )]
    pub lease: String,
    /// When a target group is replaced, recreate its bindings that are annotated arnhook.dev/rebind on the new group;
    /// implies --watch
    #[arg(long, env = "ARNHOOK_REBIND", value_parser = BoolishValueParser::new())]
    pub rebind: bool,
    /// Most bindings that may be moved, in any ten minutes, away from target groups that a load balancer still uses
    #[arg(long, env = "ARNHOOK_REBIND_LIMIT", default_value_t = 10, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub rebind_limit: u16,
    /// How long a rebind may wait for health checks to pass, if the pods are already registered in the new target
    /// group; 0s never waits
    #[arg(long, env = "ARNHOOK_REBIND_WAIT", default_value = "10m", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub rebind_wait: Duration,
    /// Switch objects to the successors of replaced certificates and security groups, without a deploy; implies --watch
    #[arg(long, env = "ARNHOOK_FOLLOW", value_parser = BoolishValueParser::new())]
    pub follow: bool,
}

impl WatchArgs {
    /// Returns the watcher's settings, or `None` if none of `--watch`, `--rebind` and `--follow` is set.
    pub fn settings(&self) -> Option<watch::WatchSettings> {
        (self.watch || self.rebind || self.follow).then(|| watch::WatchSettings {
            interval: self.watch_interval,
            event_renewal: self.event_renewal,
            lease: self.lease.clone(),
            rebind: self.rebind,
            follow: self.follow,
            rebind_limit: self.rebind_limit,
            rebind_wait: self.rebind_wait,
        })
    }
}
