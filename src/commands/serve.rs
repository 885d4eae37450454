//! Implements `arnhook serve`, which starts the webhook server and its background tasks, and shuts them down in order.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::outcome::{Error, Exit};
use crate::aws::Aws;
use crate::cli::{GlobalArgs, ServeArgs};
use crate::metrics::Metrics;
use crate::policy::{CurrentPolicy, Policy};
use crate::reload::{self, FlagFile};
use crate::resources::Scope;
use crate::server::callers::{Caller, Callers};
use crate::server::connections::Server;
use crate::server::{self, Webhook, listener};
use crate::sync::lock;
use crate::tls::brought::Brought;
use crate::tls::{ServingCert, TlsError, keeper, managed};
use crate::{cluster, kinds, logging, watch};

pub async fn run(global: &GlobalArgs, args: ServeArgs) -> Result<Exit, Error> {
    if args.require_credentials {
        crate::aws::require_injected()?;
    }
    let log = logging::start(args.log_format);
    // Raise the file descriptor limit, which some container runtimes set below arnhook's limit on connections.
    drop(rlimit::increase_nofile_limit(8192));
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let metrics = Arc::new(Metrics::default());
    let aws = Arc::new(Aws::load(&global.aws(), args.budget.rate_limit(), metrics.clone()).await?);
    let scope = args.scope.clone().unwrap_or_default();
    let policy = watch_policy(args.policy.clone(), scope.clone(), &metrics).await?;
    let stopping = CancellationToken::new();
    let draining = CancellationToken::new();

    let mut cert_manager: JoinSet<()> = JoinSet::new();
    let cert = serving_cert(global, &args, &metrics, &mut cert_manager).await?;
    let callers = watch_callers(global, args.callers.clone()).await?;
    let watcher = if let Some(settings) = args.watch.settings() {
        let client = cluster::connect(&global.cluster()).await?;
        let namespace = own_namespace(&args, &client);
        let aws = aws.clone();
        let metrics = metrics.clone();
        let policy = policy.clone();
        Some(watch::Watcher {
            bindings: Arc::default(),
            client,
            namespace,
            aws,
            metrics,
            policy,
            scope: scope.clone(),
            settings,
        })
    } else {
        None
    };

    let listener = bind("--listen", args.listen)?;
    let admin_listener = bind("--admin-listen", args.admin_listen)?;
    let listen = listener.local_addr()?.to_string();
    let admin_listen = admin_listener.local_addr()?.to_string();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        listen,
        admin_listen,
        region = aws.region(),
        scope = scope.to_string(),
        "serving"
    );

    let server = |router, tls, callers, draining| Server {
        router,
        tls,
        callers,
        metrics: metrics.clone(),
        stopping: stopping.clone(),
        draining,
    };
    let admin = server::admin::router(
        metrics.clone(),
        log.dropped_lines.clone(),
        cert.clone(),
        callers.clone(),
        stopping.clone(),
    );
    let anyone = Arc::new(Callers::new(Vec::new()));
    tokio::spawn(server(admin, None, anyone, CancellationToken::new()).run(admin_listener));
    let webhook = Webhook {
        aws: aws.clone(),
        metrics: metrics.clone(),
        policy,
        cluster: server::ClusterReader::new(global.cluster()),
        settings: kinds::Settings {
            rebinding: args.watch.rebind,
            scope,
            load_balancer_classes: args.classes.load_balancer_classes,
        },
    };
    let mut draining_tasks: JoinSet<()> = JoinSet::new();
    draining_tasks.spawn(
        server(
            server::router(webhook),
            Some(cert.acceptor()?),
            callers,
            draining.clone(),
        )
        .run(listener),
    );
    if let Some(watcher) = watcher {
        draining_tasks.spawn(watcher.run(stopping.clone()));
    }
    tokio::spawn(log_identity(aws));

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        Some(_) = cert_manager.join_next() => return Err(Error::Stopped("certificate manager")),
        _ = draining_tasks.join_next() => return Err(Error::Stopped("arnhook server or its watcher")),
    }
    tracing::info!("shutting down");
    stopping.cancel();
    tokio::select! {
        () = tokio::time::sleep(args.shutdown_delay) => {}
        _ = interrupt.recv() => {}
    }
    draining.cancel();
    while draining_tasks.join_next().await.is_some() {}
    Ok(Exit::Passed)
}

async fn watch_callers(global: &GlobalArgs, allowed: Vec<Caller>) -> Result<Arc<Callers>, Error> {
    let callers = Arc::new(Callers::new(allowed));
    if callers.names_api_server() {
        let client = cluster::connect(&global.cluster()).await?;
        let callers = callers.clone();
        tokio::spawn(async move {
            callers
                .watch(|| cluster::endpoint_addresses(&client, "default", "kubernetes"))
                .await
        });
    }
    Ok(callers)
}

async fn watch_policy(
    path: Option<PathBuf>,
    scope: Scope,
    metrics: &Arc<Metrics>,
) -> Result<CurrentPolicy, Error> {
    let current = CurrentPolicy::default();
    if let Some(path) = path {
        let current = current.clone();
        let apply = move |contents: &[Vec<u8>]| {
            Policy::parse(&contents.concat(), &scope)
                .map(|policy| *lock(&current) = Some(Arc::new(policy)))
        };
        reload::watch(
            "policy",
            vec![FlagFile {
                flag: "--policy",
                path,
            }],
            metrics.clone(),
            apply,
        )
        .await?;
    }
    Ok(current)
}

async fn serving_cert(
    global: &GlobalArgs,
    args: &ServeArgs,
    metrics: &Arc<Metrics>,
    tasks: &mut JoinSet<()>,
) -> Result<Arc<ServingCert>, Error> {
    let cert = Arc::new(ServingCert::default());
    let tls = &args.tls;
    if let (Some(chain), Some(key)) = (tls.tls_cert.clone(), tls.tls_key.clone()) {
        let files = [
            ("--tls-cert", Some(chain)),
            ("--tls-key", Some(key)),
            ("--tls-ca", tls.tls_ca.clone()),
        ];
        let files = files
            .into_iter()
            .filter_map(|(flag, path)| Some(FlagFile { flag, path: path? }));
        let serving = cert.clone();
        let gauges = metrics.clone();
        let apply = move |pems: &[Vec<u8>]| match pems {
            [chain, key, ca @ ..] => {
                serving.install_files(chain, key, ca.first().map(Vec::as_slice), &gauges)
            }
            _ => Err(TlsError::NoCertificate),
        };
        reload::watch("certificate", files.collect(), metrics.clone(), apply).await?;
        if let Some(registration) = &tls.registration {
            let client = cluster::connect(&global.cluster()).await?;
            tasks.spawn(keeper::run(Brought::new(
                &client,
                registration,
                cert.clone(),
            )));
        }
    } else {
        let client = cluster::connect(&global.cluster())
            .await
            .map_err(Error::NoCertificate)?;
        let settings = managed::ManagedSettings {
            namespace: own_namespace(args, &client),
            service: tls.service.clone(),
            secret: tls.ca_secret.clone(),
            registration: tls
                .registration
                .as_deref()
                .unwrap_or("00-arnhook")
                .to_owned(),
            ca_lifetime: tls.ca_lifetime,
            cert_lifetime: tls.cert_lifetime,
        };
        let manager = managed::Manager::new(&client, settings, cert.clone(), metrics.clone());
        tasks.spawn(keeper::run(manager));
    }
    Ok(cert)
}

fn own_namespace(args: &ServeArgs, client: &kube::Client) -> String {
    args.namespace
        .clone()
        .unwrap_or_else(|| client.default_namespace().to_owned())
}

fn bind(flag: &'static str, address: SocketAddr) -> Result<TcpListener, Error> {
    listener::bind(address).map_err(|cause| Error::Listen {
        flag,
        address,
        cause,
    })
}

/// Logs arnhook's AWS identity. If IRSA is set up wrongly, the SDK silently uses the node's role, and this shows it.
async fn log_identity(aws: Arc<Aws>) {
    match aws.identity().await {
        Ok(identity) => tracing::info!(identity, "using this AWS identity"),
        Err(failure) => tracing::warn!(
            error = failure.to_string(),
            "could not learn the AWS identity"
        ),
    }
}
