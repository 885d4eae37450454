//! EKS's Pod Identity associations, which moto lacks. It holds one association.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::rig::{RUNTIME, merged};

pub struct PodIdentity {
    pub url: String,
    pub association: Arc<Mutex<Value>>,
}

impl PodIdentity {
    pub fn start() -> Self {
        let association = Arc::new(Mutex::new(Value::Null));
        let (written, read) = (association.clone(), association.clone());
        let describe =
            move || std::future::ready(json!({"association": *read.lock().unwrap()}).to_string());
        let answer = describe.clone();
        let create = move |Path(cluster): Path<String>, body: String| {
            let generated = json!({"associationId": "a-1", "associationArn": "arn:aws:eks:::a-1", "clusterName": cluster, "disableSessionTags": false});
            *written.lock().unwrap() = merged(&generated, serde_json::from_str(&body).unwrap());
            answer()
        };
        let router = Router::new()
            .route(
                "/clusters/{cluster}/pod-identity-associations",
                post(create),
            )
            .route(
                "/clusters/{cluster}/pod-identity-associations/a-1",
                get(describe),
            );
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(async { axum::serve(listener, router).await });
        Self { url, association }
    }
}
