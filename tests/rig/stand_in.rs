//! A stand-in for upstream's two webhooks, with its rules and its dangerous words. It asks AWS nothing.

use std::sync::Arc;

use axum::body::Bytes;
use axum::routing::post;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::upstream::{MUTATE_PATH, VALIDATE_PATH};
use super::{Certs, RUNTIME};

/// A TLS server for `router`, which stops when dropped.
pub struct TlsServer {
    pub port: u16,
    task: JoinHandle<()>,
}

impl TlsServer {
    pub fn start(certs: &Certs, router: axum::Router) -> Self {
        let chain = vec![CertificateDer::from_pem_file(certs.path("tls.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(certs.path("tls.key")).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config =
            builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(chain, key);
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (handshake, service) = (acceptor.accept(stream), TowerToHyperService::new(router.clone()));
                connections.spawn(async move {
                    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(handshake.await?), service).await
                });
            }
        });
        Self { port, task }
    }
}

impl Drop for TlsServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub fn start(certs: &Certs) -> TlsServer {
    let route = |rule: fn(&Value) -> Option<String>| {
        post(async move |body: Bytes| {
            let request = &serde_json::from_slice::<Value>(&body).unwrap()["request"];
            let status = rule(request).map(|message| json!({"code": 403, "message": message}));
            let response = json!({"uid": request["uid"], "allowed": status.is_none(), "status": status});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            ([("content-type", "application/json")], review.to_string())
        })
    };
    TlsServer::start(certs, axum::Router::new().route(MUTATE_PATH, route(mutate)).route(VALIDATE_PATH, route(validate)))
}

fn mutate(request: &Value) -> Option<String> {
    let arn = request["object"]["spec"]["targetGroupARN"].as_str().unwrap_or_default();
    (request["operation"] == "CREATE" && !arn.starts_with("arn:")).then(|| "the stand-in found no usable ARN".into())
}

fn validate(request: &Value) -> Option<String> {
    let (spec, old) = (&request["object"]["spec"], &request["oldObject"]["spec"]);
    // On a create the real mutator would have asked AWS for it.
    if request["operation"] == "UPDATE" && spec["targetType"].is_null() && !old["targetType"].is_null() {
        return Some("the stand-in requires targetType".into());
    }
    let fields = ["targetGroupARN", "targetType", "ipAddressType", "vpcID"].into_iter();
    let changed: Vec<&str> = fields.filter(|field| !old[field].is_null() && spec[field] != old[field]).collect();
    (!changed.is_empty()).then(|| format!("the stand-in refuses to change immutable fields: {}", changed.join(",")))
}
