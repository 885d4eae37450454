//! Commands, flags and their variables. `docs/reference/cli.md` is generated from here.

mod global;
mod object_name;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};

pub use global::GlobalArgs;
pub use object_name::ObjectName;

use crate::aws::RateLimit;
use crate::kinds::service::load_balancer_name::DEFAULT_CLASSES;
use crate::logging::LogFormat;
use crate::resources::load_balancer::LoadBalancerId;
use crate::resources::target_group::GroupArn;
use crate::resources::{Role, Scope, TagSelector};
use crate::server::callers::Caller;
use crate::watch;

/// Fills in target groups, certificates and security groups, so that charts hold no AWS identifier.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: GlobalArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the admission webhook
    Serve(Box<ServeArgs>),
    /// Give the webhook's verdict on manifests, with no cluster
    #[command(after_help = CHECK_HELP)]
    Check(CheckArgs),
    /// For each AWS identifier in manifests, say which annotation to write instead
    #[command(after_help = SUGGEST_HELP)]
    Suggest(SuggestArgs),
    /// Compare each binding, certificate and security group in the cluster with AWS now
    #[command(after_help = STATUS_HELP)]
    Status(StatusArgs),
    /// Print the ARN that the webhook would fill in for a name, some tags or some domains
    #[command(after_help = RESOLVE_HELP)]
    Resolve(ResolveArgs),
    /// Ask the server to move a binding to another target group, and wait until it has
    #[command(after_help = REBIND_HELP)]
    Rebind(RebindArgs),
    /// Copy a target group's targets into its replacement, before the listener moves
    #[command(after_help = PREFILL_HELP)]
    Prefill(PrefillArgs),
    /// Find what is wrong with an installation
    #[command(after_help = "Writes nothing: its bindings are dry runs. Exits 1 on any failure.")]
    Doctor(DoctorArgs),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(arnhook completions bash)")]
    Completions { shell: clap_complete::Shell },
}

const CHECK_HELP: &str = "\
Examples:
  helm template shop ./chart | arnhook check -
  arnhook check --namespace shop --policy policy.yaml manifests/
  arnhook check --offline --require-input -o github manifests/
  arnhook check --values arnhook/values-blue.yaml manifests/
  arnhook check --plan plan.json --values arnhook/values.yaml --fail-on outage manifests/
  arnhook check -o json binding.yaml | jq '.bindings[].arn'
  arnhook check -o yaml manifests/ | kubectl apply -f -

Exits 0 when all pass or are unchecked, 1 on a denial or what --fail-on names, 2 when it could not
tell (bad input, AWS unreachable).";

const SUGGEST_HELP: &str = "\
Examples:
  helm template shop ./chart | arnhook suggest -
  kubectl get targetgroupbindings.elbv2.k8s.aws,ingresses,services -A -o yaml | arnhook suggest -

It changes no file. Exits 0 when every identifier that arnhook can fill in has a suggestion, 1 when
one has none, 2 when it could not tell (bad input, AWS unreachable).";

const STATUS_HELP: &str = "\
Examples:
  arnhook status -A
  arnhook status -n shop -l app=web -o wide
  arnhook status shop/web

Exits 0 if every row is Current, 1 if any is not, 2 if the cluster could not be read or has no
object of that name.";

const RESOLVE_HELP: &str = "\
Examples:
  arnhook resolve --tags app=web,env=prod
  arnhook resolve --domains shop.example.com --tags app=shop

Exits 0 with the ARN, 1 on a denial, 2 when AWS could not be asked.";

const REBIND_HELP: &str = "\
Example:
  arnhook rebind shop/web

It only sets an annotation, so interrupting it loses nothing. Exits 0 once the new binding exists, 1
when the rebind is refused, 2 when it could not tell or the time ran out.";

const PREFILL_HELP: &str = "\
Example, in an aws_lb_target_group with create_before_destroy:
  provisioner \"local-exec\" {
    command = \"arnhook prefill --tags app=web,env=prod --load-balancer shop ${self.arn}\"
  }

It only adds targets, and can be run twice. Exits 0 when the new group has them or replaces none, 1 when
it cannot be filled (nothing is written), 2 when AWS failed.";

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
    /// Who is answered besides loopback: CIDRs, and api-server for its addresses [default: anyone]
    #[arg(
        long,
        env = "ARNHOOK_CALLERS",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    pub callers: Vec<Caller>,
    /// Policy that says which namespaces may bind which groups; reloaded when it changes
    #[arg(long, env = "ARNHOOK_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// The tags that say which cluster this is, such as env=prod,cluster=blue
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
    /// Exit at start if the pod was created without Pod Identity, IRSA or keys, which it would never get
    #[arg(long, env = "ARNHOOK_REQUIRE_CREDENTIALS", value_parser = BoolishValueParser::new())]
    pub require_credentials: bool,
    /// How long to go on serving after SIGTERM, while the Service stops sending requests here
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
    /// Serving certificate chain in PEM; reloaded when it changes. Without it arnhook manages its own
    #[arg(
        long,
        env = "ARNHOOK_TLS_CERT",
        requires = "tls_key",
        value_name = "FILE"
    )]
    pub tls_cert: Option<PathBuf>,
    /// Its private key in PEM: RSA or EC, as PKCS#1, PKCS#8 or SEC1
    #[arg(
        long,
        env = "ARNHOOK_TLS_KEY",
        requires = "tls_cert",
        value_name = "FILE"
    )]
    pub tls_key: Option<PathBuf>,
    /// The CAs in PEM that sign it, to be kept in the caBundle of --registration
    #[arg(long, env = "ARNHOOK_TLS_CA", requires_all = ["tls_cert", "registration"], value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// Service that the API server calls, which a managed certificate names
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
    /// Lifetime of a managed CA; it is replaced when a third is left
    #[arg(long, env = "ARNHOOK_CA_LIFETIME", default_value = "365d", value_name = "TIME", value_parser = period)]
    pub ca_lifetime: Duration,
    /// Lifetime of a managed serving certificate; it is replaced when half is left
    #[arg(long, env = "ARNHOOK_CERT_LIFETIME", default_value = "30d", value_name = "TIME", value_parser = period)]
    pub cert_lifetime: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "After admission")]
pub struct WatchArgs {
    /// Report target groups, certificates and security groups that were replaced or are missing
    #[arg(long, env = "ARNHOOK_WATCH", value_parser = BoolishValueParser::new())]
    pub watch: bool,
    /// Time between sweeps
    #[arg(long, env = "ARNHOOK_WATCH_INTERVAL", default_value = "30s", value_name = "TIME", value_parser = period)]
    pub watch_interval: Duration,
    /// Time after which an Event that is still true is sent again; the API server keeps one for an hour
    #[arg(long, env = "ARNHOOK_EVENT_RENEWAL", default_value = "30m", value_name = "TIME", value_parser = period)]
    pub event_renewal: Duration,
    /// Lease through which one replica at a time does the watching
    #[arg(
        long,
        env = "ARNHOOK_LEASE",
        default_value = "arnhook",
        value_name = "NAME"
    )]
    pub lease: String,
    /// Recreate bindings annotated arnhook.dev/rebind on their new group; implies --watch
    #[arg(long, env = "ARNHOOK_REBIND", value_parser = BoolishValueParser::new())]
    pub rebind: bool,
    /// Most retargets off a group in service in any ten minutes
    #[arg(long, env = "ARNHOOK_REBIND_LIMIT", default_value_t = 10, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub rebind_limit: u16,
    /// How long a rebind may wait for health checks in a group that already holds the pods; 0s never waits
    #[arg(long, env = "ARNHOOK_REBIND_WAIT", default_value = "10m", value_name = "TIME", value_parser = humantime::parse_duration)]
    pub rebind_wait: Duration,
    /// Fill in new certificates and security groups without a deploy; implies --watch
    #[arg(long, env = "ARNHOOK_FOLLOW", value_parser = BoolishValueParser::new())]
    pub follow: bool,
}

impl WatchArgs {
    /// `None` if nothing is to be watched.
    pub fn settings(&self) -> Option<watch::Settings> {
        (self.watch || self.rebind || self.follow).then(|| watch::Settings {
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

#[derive(Args)]
pub struct BudgetArgs {
    /// ELBv2 calls a second, for each account; the tagging API gets twice as many
    #[arg(long, env = "ARNHOOK_AWS_RATE", default_value_t = 5.0, value_name = "CALLS", value_parser = rate)]
    aws_rate: f64,
    /// ELBv2 calls that may be made at once after a quiet time
    #[arg(long, env = "ARNHOOK_AWS_BURST", default_value_t = 15, value_name = "CALLS", value_parser = clap::value_parser!(u32).range(1..))]
    aws_burst: u32,
}

impl BudgetArgs {
    pub fn rate_limit(&self) -> RateLimit {
        RateLimit {
            rate: self.aws_rate,
            burst: self.aws_burst,
        }
    }
}

#[derive(Args)]
pub struct ClassArgs {
    /// Values of loadBalancerClass whose controller honours a Service's load balancer name
    #[arg(long, env = "ARNHOOK_LOAD_BALANCER_CLASSES", value_delimiter = ',', default_values = DEFAULT_CLASSES, value_name = "CLASSES")]
    pub load_balancer_classes: Vec<String>,
}

#[derive(Args)]
pub struct InstallationArgs {
    /// The scope of the cluster that the manifests are for, such as env=prod,cluster=blue
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// arnhook's own Helm values, for its scope, policy, rebinding and following; later files and flags win
    #[arg(long, env = "ARNHOOK_VALUES", value_name = "FILE")]
    pub values: Vec<PathBuf>,
}

#[derive(Args)]
pub struct CheckArgs {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(value_name = "FILE|DIR|-", default_value = "-")]
    pub inputs: Vec<PathBuf>,
    /// Namespace of manifests that give none
    #[arg(short, long, env = "ARNHOOK_NAMESPACE", default_value = "default")]
    pub namespace: String,
    /// Policy to apply
    #[arg(long, env = "ARNHOOK_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub installation: InstallationArgs,
    /// Check all that needs no AWS, and report the rest as unchecked
    #[arg(long, env = "ARNHOOK_OFFLINE", value_parser = BoolishValueParser::new())]
    pub offline: bool,
    /// The output of `tofu show -json` for a plan, to be taken as already applied; can be repeated
    #[arg(long, env = "ARNHOOK_PLAN", value_name = "FILE")]
    pub plan: Vec<PathBuf>,
    /// The server rebinds, so a binding that opted in follows what the plan replaces
    #[arg(long, env = "ARNHOOK_REBIND", value_parser = BoolishValueParser::new())]
    pub rebind: bool,
    /// The server follows certificates that the plan replaces
    #[arg(long, env = "ARNHOOK_FOLLOW", value_parser = BoolishValueParser::new())]
    pub follow: bool,
    /// Exit 1 from this level up
    #[arg(
        long,
        env = "ARNHOOK_FAIL_ON",
        default_value = "denied",
        value_name = "LEVEL"
    )]
    pub fail_on: Level,
    /// Look literal ARNs up too
    #[arg(long, env = "ARNHOOK_VERIFY_ARNS", value_parser = BoolishValueParser::new())]
    pub verify_arns: bool,
    /// Exit 2 if the input holds nothing that arnhook judges
    #[arg(long, env = "ARNHOOK_REQUIRE_INPUT", value_parser = BoolishValueParser::new())]
    pub require_input: bool,
    /// A table, a JSON report, all the input with the ARNs filled in, or annotations for GitHub Actions
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: CheckOutput,
    /// How long to wait for AWS
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    #[command(flatten)]
    pub classes: ClassArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

#[derive(Args)]
pub struct SuggestArgs {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(value_name = "FILE|DIR|-", default_value = "-")]
    pub inputs: Vec<PathBuf>,
    /// Namespace of manifests that give none
    #[arg(short, long, env = "ARNHOOK_NAMESPACE", default_value = "default")]
    pub namespace: String,
    /// A table or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
    /// The only tags to suggest, such as app,env [default: all that a replacement would keep]
    #[arg(
        long,
        env = "ARNHOOK_TAG_KEYS",
        value_delimiter = ',',
        value_name = "KEYS"
    )]
    pub tag_keys: Vec<String>,
    #[command(flatten)]
    pub installation: InstallationArgs,
    /// How long to wait for AWS
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "5m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

#[derive(Args)]
pub struct StatusArgs {
    /// Objects to explain in full: NAME, NAMESPACE/NAME or Kind/NAME
    #[arg(value_name = "NAME", value_parser = ObjectName::parse)]
    pub names: Vec<ObjectName>,
    /// Only objects with these labels, such as app=web
    #[arg(short = 'l', long, conflicts_with = "names")]
    pub selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, env = "ARNHOOK_ALL_NAMESPACES", value_parser = BoolishValueParser::new())]
    pub all_namespaces: bool,
    /// A table, one with nothing cut short, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: StatusOutput,
    #[command(flatten)]
    pub survey: SurveyArgs,
}

#[derive(Args)]
#[command(group = ArgGroup::new("selector").required(true).multiple(true))]
pub struct ResolveArgs {
    /// A target group's name
    #[arg(long, group = "selector", conflicts_with_all = ["tags", "domains"])]
    pub name: Option<String>,
    /// A target group's tags, such as app=web,env=prod; with --domains, the certificates'
    #[arg(long, group = "selector")]
    pub tags: Option<String>,
    /// Domains to find certificates for, with commas between them
    #[arg(long, group = "selector", conflicts_with = "role_arn")]
    pub domains: Option<String>,
    /// Role to assume first, as a binding's iamRoleArnToAssume is
    #[arg(long, value_name = "ARN", value_parser = role)]
    pub role_arn: Option<Role>,
    /// The ARN alone, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
    /// The cluster's scope, such as env=prod,cluster=blue [default: that of arnhook's Deployment, if there is a kubeconfig]
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Namespace that arnhook runs in [default: its registration's, or arnhook]
    #[arg(long, env = "ARNHOOK_INSTALL_NAMESPACE", value_name = "NAMESPACE")]
    pub install_namespace: Option<String>,
    /// How long to wait for AWS
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

#[derive(Args)]
pub struct RebindArgs {
    /// The binding: NAME or NAMESPACE/NAME
    #[arg(value_parser = ObjectName::parse)]
    pub name: ObjectName,
    /// The group to move it to, which its selector must match [default: the one that the selector means]
    #[arg(long, value_name = "ARN", value_parser = group_arn)]
    pub to: Option<GroupArn>,
    /// Say what would be asked for, and write nothing
    #[arg(long, env = "ARNHOOK_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Do not ask first, even if the group may be another cluster's
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub survey: SurveyArgs,
}

/// For a command that holds the cluster's objects against AWS.
#[derive(Args)]
pub struct SurveyArgs {
    /// How long to wait
    #[arg(long, env = "ARNHOOK_TIMEOUT", default_value = "2m", value_name = "TIME", value_parser = period)]
    pub timeout: Duration,
    /// Namespace that arnhook runs in, which holds its rebind records [default: its registration's, or arnhook]
    #[arg(long, env = "ARNHOOK_INSTALL_NAMESPACE", value_name = "NAMESPACE")]
    pub install_namespace: Option<String>,
    /// The cluster's scope, such as env=prod,cluster=blue [default: that of arnhook's Deployment]
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// Policy to warn by, and whose rules on roles to keep to [default: warn by that of arnhook's Deployment]
    #[arg(long, env = "ARNHOOK_POLICY", value_name = "FILE")]
    pub policy: Option<PathBuf>,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

#[derive(Args)]
pub struct PrefillArgs {
    /// ARN of the new target group, which also gives the region
    #[arg(value_parser = group_arn)]
    pub arn: GroupArn,
    /// The tags that the binding selects by, such as app=web,env=prod
    #[arg(long, env = "ARNHOOK_TAGS", value_name = "SELECTOR", value_parser = TagSelector::parse)]
    pub tags: TagSelector,
    /// The cluster's scope, such as env=prod,cluster=blue; no other cluster's group is copied
    #[arg(long, env = "ARNHOOK_SCOPE", value_name = "TAGS", value_parser = Scope::parse)]
    pub scope: Option<Scope>,
    /// The load balancer that the new group is for; only a group on it is copied
    #[arg(long, env = "ARNHOOK_LOAD_BALANCER", value_name = "NAME|ARN", value_parser = load_balancer)]
    pub load_balancer: Option<LoadBalancerId>,
    /// Then wait until the predecessor's healthy targets are healthy in the new group, which must be in service
    #[arg(long, env = "ARNHOOK_WAIT_HEALTHY", value_parser = BoolishValueParser::new())]
    pub wait_healthy: bool,
    /// Say what would be registered, and write nothing
    #[arg(long, env = "ARNHOOK_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Role to assume first, as the provider's assume_role does
    #[arg(long, env = "ARNHOOK_ROLE_ARN", value_name = "ARN", value_parser = role)]
    pub role_arn: Option<Role>,
    /// How long to wait for AWS [default: 2m, or 10m with --wait-healthy]
    #[arg(long, env = "ARNHOOK_TIMEOUT", value_name = "TIME", value_parser = period)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub budget: BudgetArgs,
}

impl PrefillArgs {
    pub fn timeout(&self) -> Duration {
        // An NLB can take five minutes to start its health checks.
        let minutes = if self.wait_healthy { 10 } else { 2 };
        self.timeout.unwrap_or(Duration::from_mins(minutes))
    }
}

#[derive(Args)]
pub struct DoctorArgs {
    /// A target group that exists, to prove that arnhook looks in the right account and region
    #[arg(long, env = "ARNHOOK_TARGET_GROUP", value_name = "NAME")]
    pub target_group: Option<String>,
    /// Lines for people, or a JSON report
    #[arg(
        short,
        long,
        env = "ARNHOOK_OUTPUT",
        default_value = "table",
        value_name = "FORMAT"
    )]
    pub output: ReportOutput,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CheckOutput {
    Table,
    Json,
    Yaml,
    Github,
}

/// The gravest comes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Level {
    #[default]
    Denied,
    Outage,
    Warning,
    Unchecked,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportOutput {
    Table,
    Json,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum StatusOutput {
    Table,
    Wide,
    Json,
}

fn group_arn(text: &str) -> Result<GroupArn, &'static str> {
    GroupArn::parse(text.trim())
        .ok_or("it must be arn:PARTITION:elasticloadbalancing:REGION:ACCOUNT:targetgroup/NAME/ID")
}

fn load_balancer(text: &str) -> Result<LoadBalancerId, &'static str> {
    LoadBalancerId::parse(text).ok_or(
        "it must be a load balancer's name, or arn:PARTITION:elasticloadbalancing:REGION:ACCOUNT:loadbalancer/TYPE/NAME/ID",
    )
}

fn role(text: &str) -> Result<Role, &'static str> {
    Role::parse(text.trim(), None).map_err(|_| "it must be arn:PARTITION:iam::ACCOUNT:role/NAME")
}

fn period(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        period if period.is_zero() || period > CENTURY => {
            Err("it must be above zero and at most 100 years".to_owned())
        }
        period => Ok(period),
    }
}

fn rate(text: &str) -> Result<f64, String> {
    let in_range = |rate: &f64| (0.001..=1e6).contains(rate);
    text.parse()
        .ok()
        .filter(in_range)
        .ok_or_else(|| "it must be a number from 0.001 to 1000000".to_owned())
}
