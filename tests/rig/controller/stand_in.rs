//! A stand-in for the controller's two webhooks, with its rules and its dangerous words.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::response::IntoResponse;
use axum::routing::post;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use reqwest::Method;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::webhooks::{MUTATE_PATH, VALIDATE_PATH};
use crate::rig::kubernetes::cluster::Cluster;
use crate::rig::{Certs, RUNTIME, http};

/// A TLS server for `router`, which stops when dropped.
pub struct TlsServer {
    pub port: u16,
    task: JoinHandle<()>,
}

impl TlsServer {
    pub fn start(certs: &Certs, router: axum::Router) -> Self {
        let chain = vec![CertificateDer::from_pem_file(certs.path("tls.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(certs.path("tls.key")).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        );
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key);
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (handshake, service) = (
                    acceptor.accept(stream),
                    TowerToHyperService::new(router.clone()),
                );
                connections.spawn(async move {
                    Builder::new(TokioExecutor::new())
                        .serve_connection(TokioIo::new(handshake.await?), service)
                        .await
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

/// With `aws_url`, each create costs a call there, as it does with the controller.
pub fn start(cluster: &Cluster, aws_url: Option<&str>) -> TlsServer {
    let bindings = Arc::new(cluster.request(
        Method::GET,
        "/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings",
    ));
    let (aws_url, aws) = (aws_url.map(String::from), http().build().unwrap());
    let mutating = async |body: Bytes| {
        let request = request(&body);
        answer(&request, mutate(&request))
    };
    let validating = async move |body: Bytes| {
        let request = request(&body);
        let mut refusal = validate(&request);
        if refusal.is_none() {
            let list = bindings
                .try_clone()
                .unwrap()
                .send()
                .await
                .unwrap()
                .json()
                .await
                .unwrap();
            refusal = refuse_second_binding(&request, &list);
        }
        if let Some(url) = aws_url.filter(|_| refusal.is_none() && request["operation"] == "CREATE")
        {
            refusal = describe_group(&aws, &url, &request).await;
        }
        answer(&request, refusal)
    };
    let router = axum::Router::new()
        .route(MUTATE_PATH, post(mutating))
        .route(VALIDATE_PATH, post(validating));
    TlsServer::start(&cluster.certs, router)
}

fn request(body: &[u8]) -> Value {
    serde_json::from_slice::<Value>(body).unwrap()["request"].take()
}

fn answer(request: &Value, refusal: Option<String>) -> impl IntoResponse + use<> {
    let status = refusal.map(|message| json!({"code": 403, "message": message}));
    let response = json!({"uid": request["uid"], "allowed": status.is_none(), "status": status});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    ([("content-type", "application/json")], review.to_string())
}

#[derive(Deserialize)]
struct BindingList {
    items: Vec<Binding>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Binding {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    uid: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "targetGroupARN")]
    arn: String,
    #[serde(rename = "multiClusterTargetGroup")]
    is_shared: bool,
}

/// One binding to a group, unless all of them say that it is shared.
fn refuse_second_binding(request: &Value, stored: &BindingList) -> Option<String> {
    let new = Binding::deserialize(&request["object"]).ok()?;
    let mut others = stored
        .items
        .iter()
        .filter(|other| other.metadata.uid != new.metadata.uid && other.spec.arn == new.spec.arn);
    let holder = others.find(|other| !(other.spec.is_shared && new.spec.is_shared))?;
    Some(format!(
        "the stand-in finds the group already bound to {}",
        holder.metadata.name
    ))
}

/// Three tries with growing pauses, as the SDK that the controller uses makes them.
async fn describe_group(aws: &reqwest::Client, url: &str, request: &Value) -> Option<String> {
    let arn = request["object"]["spec"]["targetGroupARN"].as_str()?;
    let mut form = form_urlencoded::Serializer::new(String::new())
        .append_pair("TargetGroupArns.member.1", arn)
        .finish();
    form += "&Action=DescribeTargetGroups";
    for longest_pause in [2000, 4000, 0] {
        if aws
            .post(url)
            .body(form.clone())
            .send()
            .await
            .is_ok_and(|response| response.status() == 200)
        {
            return None;
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(0..=longest_pause))).await;
    }
    Some("the stand-in could not describe the group".into())
}

fn mutate(request: &Value) -> Option<String> {
    let arn = request["object"]["spec"]["targetGroupARN"]
        .as_str()
        .unwrap_or_default();
    (request["operation"] == "CREATE" && !arn.starts_with("arn:"))
        .then(|| "the stand-in found no usable ARN".into())
}

fn validate(request: &Value) -> Option<String> {
    let (spec, old) = (&request["object"]["spec"], &request["oldObject"]["spec"]);
    // On a create the real mutator would have asked AWS for it.
    if request["operation"] == "UPDATE"
        && spec["targetType"].is_null()
        && !old["targetType"].is_null()
    {
        return Some("the stand-in requires targetType".into());
    }
    let fields = ["targetGroupARN", "targetType", "ipAddressType", "vpcID"].into_iter();
    let changed: Vec<&str> = fields
        .filter(|field| !old[field].is_null() && spec[field] != old[field])
        .collect();
    (!changed.is_empty()).then(|| {
        format!(
            "the stand-in refuses to change immutable fields: {}",
            changed.join(",")
        )
    })
}
