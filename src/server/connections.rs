//! Accepting connections, holding them to the limits, and draining them.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, Version, header};
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::limits::{self, DRAIN_TIMEOUT, FIRST_HEADERS_TIMEOUT, HANDSHAKE_TIMEOUT, IDLE_TIMEOUT};
use crate::metrics::Metrics;
use crate::sync::lock;

pub struct Server {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub metrics: Arc<Metrics>,
    /// From here on, clients are asked not to reuse their connections.
    pub stopping: CancellationToken,
    /// From here on, nothing new is accepted.
    pub draining: CancellationToken,
}

pub struct Connection {
    activity: Mutex<Activity>,
    evicted: CancellationToken,
}

#[derive(Clone, Copy)]
struct Activity {
    /// When it opened, or last began or ended a request.
    at: Instant,
    has_sent_request: bool,
    reviews_under_way: usize,
}

/// While this lives, the connection is not closed to make room.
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
            let activity = *lock(&self.activity);
            let limit = activity.at
                + if activity.has_sent_request {
                    IDLE_TIMEOUT
                } else {
                    FIRST_HEADERS_TIMEOUT
                };
            if Instant::now() >= limit {
                return;
            }
            sleep_until(limit).await;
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
    /// Serves until told to drain, and then until the requests under way are answered.
    pub async fn run(self, listener: TcpListener) {
        let capacity = if self.tls.is_some() {
            limits::MAX_CONNECTIONS
        } else {
            limits::MAX_ADMIN_CONNECTIONS
        };
        let (server, tasks) = (Arc::new(self), TaskTracker::new());
        let mut open: Vec<Weak<Connection>> = Vec::new();
        while let Some(accepted) = server.draining.run_until_cancelled(listener.accept()).await {
            let Ok((stream, _)) = accepted else {
                // Out of file descriptors, most likely; trying again at once would spin.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            if !make_room(&mut open, capacity) {
                server.metrics.refused_request("connections");
                continue;
            }
            let activity = Activity {
                at: Instant::now(),
                has_sent_request: false,
                reviews_under_way: 0,
            };
            let connection = Arc::new(Connection {
                activity: Mutex::new(activity),
                evicted: CancellationToken::new(),
            });
            open.push(Arc::downgrade(&connection));
            let server = server.clone();
            tasks.spawn(async move {
                tokio::select! {
                    () = server.serve(stream, &connection) => {}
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

    async fn serve(&self, stream: TcpStream, connection: &Arc<Connection>) {
        // Without it a small answer can wait 40 ms for an acknowledgement. It only fails on a dead socket.
        drop(stream.set_nodelay(true));
        let Some(tls) = &self.tls else {
            return self.speak_http(stream, connection).await;
        };
        match timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.speak_http(stream, connection).await,
            _ => self.metrics.refused_request("handshake"),
        }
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
            // Closing an idle HTTP/1.1 connection races with its next request; asking the client to does not.
            let is_last = self.stopping.is_cancelled() && request.version() < Version::HTTP_2;
            let response = router.call(request);
            async move {
                let mut response = response.await?;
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
        // An error here is the client's own, and it has been told or is gone.
        if self
            .draining
            .run_until_cancelled(serving.as_mut())
            .await
            .is_none()
        {
            serving.as_mut().graceful_shutdown();
            drop(serving.await);
        }
    }
}

/// At capacity, closes the connection that has been quiet longest, so idle and slow ones cannot
/// keep out a real one. Fails only if every connection has a review under way.
fn make_room(open: &mut Vec<Weak<Connection>>, capacity: usize) -> bool {
    if open.len() >= capacity {
        open.retain(|connection| connection.strong_count() > 0);
    }
    if open.len() < capacity {
        return true;
    }
    let quiet_since = |(index, connection): (usize, &Weak<Connection>)| {
        let activity = *lock(&connection.upgrade()?.activity);
        (activity.reviews_under_way == 0).then_some((activity.at, index))
    };
    let Some((_, quietest)) = open.iter().enumerate().filter_map(quiet_since).min() else {
        return false;
    };
    if let Some(connection) = open.swap_remove(quietest).upgrade() {
        connection.evicted.cancel();
    }
    true
}
