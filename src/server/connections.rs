//! Accepts connections, enforces their limits, and drains them at shutdown.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv6Addr};
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::callers::Callers;
use super::limits::{self, DRAIN_TIMEOUT, FIRST_HEADERS_TIMEOUT, HANDSHAKE_TIMEOUT, IDLE_TIMEOUT};
use crate::metrics::Metrics;
use crate::sync::lock;

pub struct Server {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub callers: Arc<Callers>,
    pub metrics: Arc<Metrics>,
    /// Once this token is cancelled, the server asks clients not to reuse their connections.
    pub stopping: CancellationToken,
    /// Once this token is cancelled, the server accepts no new connections.
    pub draining: CancellationToken,
}

pub struct Connection {
    caller: IpAddr,
    activity: Mutex<Activity>,
    evicted: CancellationToken,
}

#[derive(Clone, Copy)]
struct Activity {
    /// When the connection opened, or when a request on it last began or ended.
    at: Instant,
    has_sent_request: bool,
    reviews_under_way: usize,
}

/// A guard that keeps a connection from being closed to make room for a new connection.
pub struct Busy<'a>(&'a Connection);

impl Connection {
    pub fn busy(&self) -> Busy<'_> {
        lock(&self.activity).reviews_under_way += 1;
        Busy(self)
    }

    fn note_request(&self) {
        let mut activity = lock(&self.activity);
        (activity.at, activity.has_sent_request) = (Instant::now(), true);
    }

    async fn gone_quiet(&self) {
        loop {
            let limit = lock(&self.activity).at + IDLE_TIMEOUT;
            if Instant::now() >= limit {
                return;
            }
            sleep_until(limit).await;
        }
    }

    async fn first_headers_overdue(&self) {
        sleep(FIRST_HEADERS_TIMEOUT).await;
        if lock(&self.activity).has_sent_request {
            std::future::pending::<()>().await;
        }
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        activity.reviews_under_way -= 1;
        activity.at = Instant::now();
    }
}

impl Server {
    /// Serves connections until `draining` is cancelled, and then waits for the requests in progress to be answered.
    pub async fn run(self, listener: TcpListener) {
        let capacity = if self.tls.is_some() {
            limits::MAX_CONNECTIONS
        } else {
            limits::MAX_ADMIN_CONNECTIONS
        };
        let server = Arc::new(self);
        let tasks = TaskTracker::new();
        let mut open: Vec<Weak<Connection>> = Vec::new();
        while let Some(accepted) = server.draining.run_until_cancelled(listener.accept()).await {
            let Ok((stream, peer)) = accepted else {
                // `accept` most likely failed for lack of file descriptors. Retrying at once would be a busy loop.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            // On an IPv6 socket, an IPv4 client has an IPv4-mapped address. Convert it back to IPv4.
            let caller = peer.ip().to_canonical();
            let connected = Instant::now();
            server.callers.note_connection(caller);
            if !make_room(&mut open, capacity, &server.callers, caller) {
                server.metrics.refused_request("connections");
                continue;
            }
            let activity = Activity {
                at: connected,
                has_sent_request: false,
                reviews_under_way: 0,
            };
            let connection = Arc::new(Connection {
                caller,
                activity: Mutex::new(activity),
                evicted: CancellationToken::new(),
            });
            open.push(Arc::downgrade(&connection));
            let server = server.clone();
            tasks.spawn(async move {
                tokio::select! {
                    () = server.serve(stream, &connection, connected) => {}
                    () = connection.gone_quiet() => {}
                    () = connection.evicted.cancelled() => {}
                }
            });
        }
        drop(listener);
        tasks.close();
        if timeout(DRAIN_TIMEOUT, tasks.wait()).await.is_err() {
            tracing::warn!(
                connections = tasks.len(),
                "gave up waiting for connections to drain"
            );
        }
    }

    async fn serve(&self, stream: TcpStream, connection: &Arc<Connection>, connected: Instant) {
        // Without TCP_NODELAY, a small response can wait 40 ms for an ACK. Setting it only fails on a dead socket.
        drop(stream.set_nodelay(true));
        let Some(tls) = &self.tls else {
            return self.speak_http(stream, connection).await;
        };
        // Wait for the API server's addresses before the TLS handshake, so an unknown client holds only a socket.
        self.callers.catch_up(connection.caller, connected).await;
        let Ok(Ok(mut stream)) = timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await else {
            return self.metrics.refused_request("handshake");
        };
        // Wait for an allowed client's first byte before starting the header timeout. Go's HTTP client keeps unused
        // connections in its pool, and would not retry a POST if arnhook closed one.
        if self.callers.allows(connection.caller)
            && self
                .draining
                .run_until_cancelled(stream.fill_buf())
                .await
                .is_none()
        {
            return;
        }
        self.speak_http(stream, connection).await;
    }

    /// Returns the 403 response for a client that is not allowed. The API server shows its text to whoever deploys.
    fn refuse(&self, caller: IpAddr) -> Response {
        self.metrics.caller_refused();
        // Treat ::6 as loopback too, because Istio's sidecar forwards calls from 127.0.0.6 or ::6.
        let advice = if caller.is_loopback() || caller == Ipv6Addr::from(6) {
            "That is a loopback address, so a service mesh's sidecar is probably passing the calls on. Turn off sidecar \
             injection for arnhook's pods. Do not allow the address, because every caller arrives from it."
                .to_owned()
        } else {
            format!(
                "If the API server's calls arrive from there, add {}, or the range that they come from, to the chart's \
                 value webhook.callers (--callers).",
                ipnet::IpNet::from(caller)
            )
        };
        let text = format!(
            "arnhook answers only the API server, and does not know this caller's address, {caller}. {advice}\n"
        );
        (StatusCode::FORBIDDEN, text).into_response()
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        connection: &Arc<Connection>,
    ) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|mut request: Request<Incoming>| {
            connection.note_request();
            request.extensions_mut().insert(connection.clone());
            let is_allowed = self.callers.allows(connection.caller);
            // Send `Connection: close`, because closing an idle HTTP/1.1 connection races with its next request.
            let is_last = (self.stopping.is_cancelled() || !is_allowed)
                && request.version() < Version::HTTP_2;
            let answer = if is_allowed {
                Ok(router.call(request))
            } else {
                Err(self.refuse(connection.caller))
            };
            async move {
                let mut response = match answer {
                    Ok(response) => response.await?,
                    Err(refusal) => refusal,
                };
                if is_last {
                    response
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, Infallible>(response)
            }
        });
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(limits::MAX_HEADER_BYTES.into());
        http.http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(limits::MAX_STREAMS_PER_CONNECTION)
            .max_header_list_size(limits::MAX_HEADER_BYTES.into());
        let mut serving = pin!(http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            // Ignore a connection error: the client caused it, and has either received a response or disconnected.
            _ = serving.as_mut() => {}
            () = connection.first_headers_overdue() => {}
            () = self.draining.cancelled() => {
                serving.as_mut().graceful_shutdown();
                drop(serving.await);
            }
        }
    }
}

/// Returns whether a new connection can be accepted. At the connection limit, it closes an open connection, so that
/// idle and slow clients cannot keep out the API server.
///
/// Connections from unknown addresses are closed first, starting with the address that has the most, because another
/// unknown address may be a new API server. Otherwise the connection that has been idle longest is closed. An unknown
/// client never displaces an allowed client.
fn make_room(
    open: &mut Vec<Weak<Connection>>,
    capacity: usize,
    callers: &Callers,
    newcomer: IpAddr,
) -> bool {
    if open.len() >= capacity {
        open.retain(|connection| connection.strong_count() > 0);
    }
    if open.len() < capacity {
        return true;
    }
    let mut by_unknown_caller: HashMap<IpAddr, usize> = HashMap::new();
    for connection in open
        .iter()
        .filter_map(Weak::upgrade)
        .filter(|connection| !callers.allows(connection.caller))
    {
        *by_unknown_caller.entry(connection.caller).or_default() += 1;
    }
    if by_unknown_caller.is_empty() && !callers.allows(newcomer) {
        return false;
    }
    let rank = |(index, connection): (usize, &Weak<Connection>)| {
        let connection = connection.upgrade()?;
        let activity = *lock(&connection.activity);
        (activity.reviews_under_way == 0).then_some((
            Reverse(by_unknown_caller.get(&connection.caller)),
            activity.at,
            index,
        ))
    };
    let Some((.., first_to_go)) = open.iter().enumerate().filter_map(rank).min() else {
        return false;
    };
    if let Some(connection) = open.swap_remove(first_to_go).upgrade() {
        connection.evicted.cancel();
    }
    true
}
