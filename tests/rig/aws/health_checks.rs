//! A proxy before moto that adds what moto lacks: groups that enter and leave service, and health checks that take time.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::response::Response;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::moto::{Moto, texts};
use crate::rig::{RUNTIME, http};

pub struct HealthChecks {
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

#[derive(Default)]
pub struct State {
    /// How long a target is `initial`.
    pub first_checks: Duration,
    /// How long AWS still calls the targets `unused` after their group has entered service.
    pub lag: Duration,
    /// The groups in which every health check fails.
    pub failing: HashSet<String>,
    pub revokes: usize,
    pub registrations: usize,
    load_balancer: String,
    /// By listener or rule, its groups, and whether each has a weight above 0.
    forwards: HashMap<String, Vec<(String, bool)>>,
    in_service_since: HashMap<String, Instant>,
    /// By group and address.
    registered_at: HashMap<(String, String), Instant>,
}

type Params = HashMap<String, String>;

impl HealthChecks {
    /// From now on, `moto.url` is the proxy's.
    pub fn before(moto: &mut Moto) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = std::mem::replace(
            &mut moto.url,
            format!("http://{}", listener.local_addr().unwrap()),
        );
        let state = Arc::new(Mutex::new(State::default()));
        let (shared, client) = (state.clone(), http().build().unwrap());
        let proxy = async move |request: Request| {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
            let params: Params = form_urlencoded::parse(&body).into_owned().collect();
            let request = client
                .request(head.method, format!("{url}{}", head.uri))
                .headers(head.headers);
            let response = request.body(body).send().await.unwrap();
            let (status, kind) = (
                response.status(),
                response.headers()["content-type"].clone(),
            );
            let mut text = response.text().await.unwrap();
            if status.is_success() {
                text = shared.lock().unwrap().pass(&params, text);
            }
            Response::builder()
                .status(status)
                .header("content-type", kind)
                .body(text)
                .unwrap()
        };
        let server = RUNTIME.spawn(async {
            axum::serve(listener, axum::Router::new().fallback(proxy))
                .await
                .unwrap()
        });
        Self { state, server }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The group that takes traffic and whose name starts with `prefix`.
    pub fn serving(&self, prefix: &str) -> String {
        let state = self.state();
        let mut groups = state.forwards.values().flatten();
        groups
            .find(|(arn, has_weight)| *has_weight && arn.contains(&format!("/{prefix}")))
            .unwrap()
            .0
            .clone()
    }
}

impl Drop for HealthChecks {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl State {
    /// What is healthy already stays so.
    pub fn slow_down(&mut self, lag: Duration, first_checks: Duration) {
        (self.lag, self.first_checks) = (lag, first_checks);
        self.in_service_since
            .values_mut()
            .chain(self.registered_at.values_mut())
            .for_each(|at| *at -= lag + first_checks);
    }

    fn pass(&mut self, params: &Params, xml: String) -> String {
        let param = |key: &str| params.get(key).cloned().unwrap_or_default();
        match param("Action").as_str() {
            "CreateLoadBalancer" => self.load_balancer = texts(&xml, "LoadBalancerArn").remove(0),
            "CreateListener" => self.forward(texts(&xml, "ListenerArn").remove(0), params),
            "CreateRule" => self.forward(texts(&xml, "RuleArn").remove(0), params),
            "ModifyListener" => self.forward(param("ListenerArn"), params),
            "ModifyRule" | "DeleteRule" => self.forward(param("RuleArn"), params),
            "RevokeSecurityGroupIngress" => self.revokes += 1,
            "RegisterTargets" => {
                self.registrations += 1;
                let ids = params.iter().filter(|(key, _)| key.ends_with(".Id"));
                self.registered_at.extend(
                    ids.map(|(_, id)| ((param("TargetGroupArn"), id.clone()), Instant::now())),
                );
            }
            "DescribeTargetGroups" => return self.with_load_balancers(&xml),
            "DescribeTargetHealth" => return self.with_health(&param("TargetGroupArn"), &xml),
            _ => {}
        }
        xml
    }

    fn forward(&mut self, from: String, params: &Params) {
        let group = |(key, arn): (&String, &String)| {
            let weight = params.get(&format!("{}Weight", key.strip_suffix("TargetGroupArn")?));
            Some((arn.clone(), weight.is_none_or(|weight| weight != "0")))
        };
        self.forwards
            .insert(from, params.iter().filter_map(group).collect());
        let since = |arn: &String| {
            self.in_service_since
                .get(arn)
                .copied()
                .unwrap_or_else(Instant::now)
        };
        self.in_service_since = self
            .forwards
            .values()
            .flatten()
            .map(|(arn, _)| (arn.clone(), since(arn)))
            .collect();
    }

    fn with_load_balancers(&self, xml: &str) -> String {
        let mut xml = xml.replace("LoadBalancerArns", "Ignored");
        for arn in self.in_service_since.keys() {
            let element = format!("<TargetGroupArn>{arn}</TargetGroupArn>");
            xml = xml.replace(
                &element,
                &format!(
                    "{element}<LoadBalancerArns><member>{}</member></LoadBalancerArns>",
                    self.load_balancer
                ),
            );
        }
        xml
    }

    fn with_health(&self, group: &str, xml: &str) -> String {
        let member = |member: &str| {
            let id = texts(member, "Id").pop().unwrap_or_default();
            let registered = self.registered_at.get(&(group.to_owned(), id));
            let checks_begin = self
                .in_service_since
                .get(group)
                .map(|since| *since + self.lag);
            let state = match checks_begin.filter(|begin| *begin <= Instant::now()) {
                None => "unused",
                Some(begin)
                    if registered.unwrap_or(&begin).max(&begin).elapsed() < self.first_checks =>
                {
                    "initial"
                }
                Some(_) if self.failing.contains(group) => "unhealthy",
                Some(_) => "healthy",
            };
            let reason = if state == "unhealthy" {
                "<Reason>Target.ResponseCodeMismatch</Reason>"
            } else {
                ""
            };
            member.replace("<State>healthy<", &format!("{reason}<State>{state}<"))
        };
        xml.split_inclusive("</member>").map(member).collect()
    }
}
