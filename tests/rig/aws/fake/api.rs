//! The fake's wire formats.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Call, Fault, Group, SECURITY_GROUP, State, Target};
use crate::rig::{ACCOUNT, REGION};

const BATCH: usize = 20;

pub type Params = BTreeMap<String, String>;
type Tags = BTreeMap<String, String>;
/// A body, or a status and an error code.
pub type Answer = Result<String, (u16, &'static str)>;

pub async fn serve(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let state = state.clone();
        let service = hyper::service::service_fn(move |request| handle(state.clone(), request));
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

async fn handle(
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> Result<Response<Body>, &'static str> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(Body::new(body), 1 << 20)
        .await
        .map_err(|_| "cut off")?;
    let header = |name: &str| {
        head.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    };
    let key = header("authorization")
        .split(['=', '/'])
        .nth(1)
        .unwrap_or_default();
    // AssumeRole puts the account in the access key.
    let account = key.strip_prefix("ASIA").map_or(ACCOUNT, |rest| &rest[..12]);
    let is_json = !header("x-amz-target").is_empty();
    let is_mirror = state.lock().unwrap().mirrors.contains(account);
    let owner = if is_mirror { ACCOUNT } else { account };
    let params: Params = form_urlencoded::parse(&body)
        .map(|(key, value)| (key.into_owned(), value.replace(account, owner)))
        .collect();
    let action = if is_json {
        header("x-amz-target").rsplit('.').next().unwrap()
    } else {
        &params["Action"]
    };
    // The controller also reads from EC2, which has its own rate limit. There is nothing there.
    if header("authorization").contains("/ec2/") {
        return Ok(Response::new(format!("<{action}Response/>").into()));
    }
    let query: Value = serde_json::from_slice(&body).unwrap_or_default();

    let (answer, fault, latency) = {
        let mut state = state.lock().unwrap();
        let is_sts = [
            "AssumeRole",
            "AssumeRoleWithWebIdentity",
            "GetCallerIdentity",
        ]
        .contains(&action);
        let fault = state
            .faults
            .get(account)
            .copied()
            .filter(|_| !is_sts)
            .or(state.tagging_fault.filter(|_| action == "GetResources"));
        let was_throttled = fault == Some(Fault::Throttle)
            || state.throttled_actions.contains(action)
            || (!is_sts && !state.take_token(action));
        state.calls.push(Call {
            action: action.into(),
            account: account.into(),
            was_throttled,
        });
        let is_hidden = |(hidden_from, arn): &(&str, String)| {
            *hidden_from == action
                && (params.values().any(|value| value == arn) || query["CertificateArn"] == *arn)
        };
        let answer = match (action, fault) {
            _ if state.expired_keys.contains(key) => Err((403, "ExpiredToken")),
            _ if was_throttled => Err((400, "Throttling")),
            _ if state.forbidden_actions.contains(action) => Err((403, "AccessDenied")),
            _ if state.not_found.iter().any(is_hidden) => Err((
                400,
                if is_json {
                    "ResourceNotFoundException"
                } else {
                    "TargetGroupNotFound"
                },
            )),
            (_, Some(Fault::ServerError)) => Err((500, "InternalFailure")),
            ("DescribeTargetGroups", _) => state.describe_target_groups(owner, &params, fault),
            ("DescribeTags", _) => state.describe_tags(owner, &params),
            ("DescribeTargetHealth", _) => state.describe_target_health(owner, &params),
            ("RegisterTargets", _) => state.register_targets(account, &params),
            ("GetResources", _) => state.get_resources(owner, &query),
            ("DescribeLoadBalancers", _) => state.describe_load_balancers(&params),
            ("ListCertificates", _) => state.list_certificates(&query),
            ("DescribeCertificate" | "ListTagsForCertificate", _) => {
                state.read_certificate(action, &query)
            }
            ("AssumeRole", _) => state.assume_role(&params),
            ("GetCallerIdentity", _) => Ok(format!(
                "<Arn>arn:aws:sts::{account}:assumed-role/arnhook/pod</Arn>"
            )),
            _ => state.write(account, action, &params),
        };
        (answer, fault, state.latency)
    };
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    while state.lock().unwrap().is_paused {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    // AWS repeats what it was sent in its messages; nothing of that may reach a user.
    let echo = params.get("ExternalId").map_or("", String::as_str);
    let (status, mut text) = match (answer, is_json) {
        (Ok(body), true) => (200, body),
        (Ok(body), false) => (
            200,
            format!("<{action}Response><{action}Result>{body}</{action}Result></{action}Response>"),
        ),
        (Err((status, code)), true) => {
            (status, json!({"__type": code, "Message": code}).to_string())
        }
        (Err((status, code)), false) => (
            status,
            format!(
                "<ErrorResponse><Error><Code>{code}</Code><Message>{code} {echo}</Message></Error></ErrorResponse>"
            ),
        ),
    };
    if is_mirror {
        text = text.replace(ACCOUNT, account);
    }
    match fault {
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Reset) => return Err("reset"),
        Some(Fault::CutOff) => {
            text.truncate(text.find("</TargetGroupArn>").unwrap_or(text.len()) - 4)
        }
        _ => {}
    }
    Ok(Response::builder()
        .status(status)
        .body(text.into())
        .unwrap())
}

fn members<'a>(params: &'a Params, list: &str) -> Vec<&'a str> {
    params
        .iter()
        .filter(|(key, _)| key.starts_with(list))
        .map(|(_, value)| value.as_str())
        .collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

impl State {
    fn take_token(&mut self, action: &str) -> bool {
        match (action, &mut self.calls_left, &mut self.bucket) {
            ("GetResources", ..) => true,
            _ if action.contains("Certificate") => self.take_acm_token(action),
            (_, Some(left), _) => left.checked_sub(1).map(|fewer| *left = fewer).is_some(),
            (_, None, bucket) => bucket.as_mut().is_none_or(|bucket| bucket.take(10.0, 40.0)),
        }
    }

    fn find_all(&self, account: &str, wanted: &[&str]) -> Result<Vec<&Group>, (u16, &'static str)> {
        if wanted.len() > BATCH {
            return Err((400, "ValidationError"));
        }
        let find = |text: &&str| {
            let is_it = |group: &Group| {
                group.name == *text
                    || group.arn == *text
                    || (self.ignores_case && group.name.eq_ignore_ascii_case(text))
            };
            self.groups
                .iter()
                .find(|group| is_it(group) && group.account == account)
        };
        wanted
            .iter()
            .map(find)
            .collect::<Option<_>>()
            .ok_or((400, "TargetGroupNotFound"))
    }

    fn describe_target_groups(
        &mut self,
        account: &str,
        params: &Params,
        fault: Option<Fault>,
    ) -> Answer {
        let marker = params.get("Marker");
        if fault == Some(Fault::EndlessEmptyPages)
            || (fault == Some(Fault::EmptyFirstPage) && marker.is_none())
        {
            return Ok("<TargetGroups/><NextMarker>0</NextMarker>".into());
        }
        let wanted = [
            members(params, "Names."),
            members(params, "TargetGroupArns."),
        ]
        .concat();
        let all = match wanted[..] {
            [] => self
                .groups
                .iter()
                .filter(|group| group.account == account)
                .collect(),
            _ => self.find_all(account, &wanted)?,
        };
        let start: usize = marker.map_or(0, |marker| marker.parse().unwrap());
        let size: usize = params
            .get("PageSize")
            .map_or(400, |size| size.parse().unwrap());
        if size > 400 {
            return Err((400, "ValidationError"));
        }
        let mut xml = String::from("<TargetGroups>");
        for Group {
            name,
            arn,
            target_type,
            protocol,
            vpc,
            ip_family,
            health_check_port,
            target_control_port,
            in_service,
            load_balancers,
            ..
        } in all.iter().skip(start).take(size)
        {
            write!(xml, "<member><TargetGroupArn>{arn}</TargetGroupArn><TargetGroupName>{name}</TargetGroupName>")
                .unwrap();
            write!(xml, "<TargetType>{target_type}</TargetType><Protocol>{protocol}</Protocol><Port>80</Port>")
                .unwrap();
            if let Some(port) = target_control_port {
                write!(xml, "<TargetControlPort>{port}</TargetControlPort>").unwrap();
            }
            write!(
                xml,
                "<VpcId>{vpc}</VpcId><IpAddressType>{ip_family}</IpAddressType><LoadBalancerArns>"
            )
            .unwrap();
            for name in load_balancers.iter().filter(|_| *in_service) {
                write!(
                    xml,
                    "<member>arn:aws:elasticloadbalancing:{REGION}:{account}:loadbalancer/app/{name}/01</member>"
                )
                .unwrap();
            }
            xml += &format!(
                "</LoadBalancerArns><ProtocolVersion>HTTP1</ProtocolVersion>\
                    <HealthCheckEnabled>true</HealthCheckEnabled><HealthCheckProtocol>HTTP</HealthCheckProtocol>\
                    <HealthCheckPort>{health_check_port}</HealthCheckPort><HealthCheckPath>/</HealthCheckPath>\
                    <HealthCheckIntervalSeconds>30</HealthCheckIntervalSeconds><HealthyThresholdCount>5</HealthyThresholdCount>\
                    <Matcher><HttpCode>200</HttpCode></Matcher></member>"
            );
        }
        xml += "</TargetGroups>";
        if start + size < all.len() {
            write!(xml, "<NextMarker>{}</NextMarker>", start + size).unwrap();
            if let Some(name) = self.delete_after_first_page.take() {
                self.groups.retain(|group| group.name != name);
            }
        } else if let Some(name) = self.delete_after_listing.take_if(|_| wanted.is_empty()) {
            self.groups.retain(|group| group.name != name);
        } else if let Some(name) = self.replace_after_listing.take_if(|_| wanted.is_empty()) {
            let group = self.groups.iter_mut().find(|group| group.name == name);
            group.unwrap().arn += "f";
        }
        Ok(xml)
    }

    fn describe_load_balancers(&self, params: &Params) -> Answer {
        let arns = members(params, "LoadBalancerArns.");
        if arns.len() > BATCH {
            return Err((400, "ValidationError"));
        }
        let mut xml = String::from("<LoadBalancers>");
        for arn in arns {
            let name = arn
                .split('/')
                .nth(2)
                .filter(|name| *name != "gone")
                .ok_or((400, "LoadBalancerNotFound"))?;
            let ids = self
                .load_balancers
                .get(name)
                .map_or(&[SECURITY_GROUP][..], Vec::as_slice);
            let ids: String = ids
                .iter()
                .flat_map(|id| ["<member>", id, "</member>"])
                .collect();
            write!(xml, "<member><LoadBalancerArn>{arn}</LoadBalancerArn><LoadBalancerName>{name}</LoadBalancerName>").unwrap();
            write!(xml, "<SecurityGroups>{ids}</SecurityGroups></member>").unwrap();
        }
        Ok(xml + "</LoadBalancers>")
    }

    fn describe_tags(&self, account: &str, params: &Params) -> Answer {
        let mut xml = String::from("<TagDescriptions>");
        for group in self.find_all(account, &members(params, "ResourceArns."))? {
            write!(
                xml,
                "<member><ResourceArn>{}</ResourceArn><Tags>",
                group.arn
            )
            .unwrap();
            for (key, value) in &group.tags {
                write!(
                    xml,
                    "<member><Key>{}</Key><Value>{}</Value></member>",
                    escape(key),
                    escape(value)
                )
                .unwrap();
            }
            xml += "</Tags></member>";
        }
        Ok(xml + "</TagDescriptions>")
    }

    fn describe_target_health(&mut self, account: &str, params: &Params) -> Answer {
        let mut targets = self.find_all(account, &[&params["TargetGroupArn"]])?[0]
            .targets
            .clone();
        if self.target_reads_behind > 0 && targets.iter().any(|target| target.state == "initial") {
            self.target_reads_behind -= 1;
            targets.retain(|target| target.state != "initial");
        }
        let mut xml = String::from("<TargetHealthDescriptions>");
        for Target {
            id,
            port,
            zone,
            state,
        } in targets
        {
            let zone = zone
                .map(|zone| format!("<AvailabilityZone>{zone}</AvailabilityZone>"))
                .unwrap_or_default();
            write!(
                xml,
                "<member><Target><Id>{id}</Id><Port>{port}</Port>{zone}</Target>"
            )
            .unwrap();
            xml += &match state {
                "stopped" => {
                    "<TargetHealth><State>unused</State><Reason>Target.InvalidState</Reason>"
                        .to_owned()
                }
                "unhealthy" => {
                    "<TargetHealth><State>unhealthy</State><Reason>Target.Timeout</Reason>"
                        .to_owned()
                }
                _ => format!("<TargetHealth><State>{state}</State>"),
            };
            xml += "</TargetHealth></member>";
        }
        Ok(xml + "</TargetHealthDescriptions>")
    }

    fn register_targets(&mut self, account: &str, params: &Params) -> Answer {
        let arn = self.find_all(account, &[&params["TargetGroupArn"]])?[0]
            .arn
            .clone();
        let group = self
            .groups
            .iter_mut()
            .find(|group| group.arn == arn)
            .unwrap();
        for number in 1.. {
            let field = |name: &str| {
                params
                    .get(&format!("Targets.member.{number}.{name}"))
                    .cloned()
            };
            let Some(id) = field("Id") else { break };
            let (port, zone) = (
                field("Port").unwrap().parse().unwrap(),
                field("AvailabilityZone"),
            );
            if zone.is_some() && group.target_type == "instance" {
                return Err((400, "ValidationError"));
            }
            group
                .targets
                .retain(|target| (&target.id, target.port) != (&id, port));
            group.targets.push(Target {
                id,
                port,
                zone,
                state: "initial",
            });
        }
        Ok(String::new())
    }

    fn get_resources(&self, account: &str, query: &Value) -> Answer {
        let filters = query["TagFilters"].as_array().cloned().unwrap_or_default();
        let size = query["ResourcesPerPage"].as_u64().unwrap_or(50) as usize;
        if size > 100
            || filters.iter().any(|filter| {
                filter["Values"]
                    .as_array()
                    .is_some_and(|values| values.len() > BATCH)
            })
        {
            return Err((400, "InvalidParameterException"));
        }
        let passes = |tags: &Tags, filter: &Value| {
            let value = tags.get(filter["Key"].as_str().unwrap());
            value.is_some_and(|value| {
                filter["Values"]
                    .as_array()
                    .is_none_or(|values| values.iter().any(|v| v == value))
            })
        };
        let arns = query["ResourceARNList"].as_array();
        let has_more = [
            "ResourceTypeFilters",
            "TagFilters",
            "ResourcesPerPage",
            "PaginationToken",
        ]
        .iter()
        .any(|key| !query[key].is_null());
        if arns.is_some_and(|arns| arns.len() > 100 || has_more) {
            return Err((400, "InvalidParameterException"));
        }
        let size = arns.map_or(size, Vec::len);
        let mut all: Vec<(&String, &Tags)> =
            if arns.is_some() || query["ResourceTypeFilters"][0] == "acm:certificate" {
                let certificates = self.certificates.iter();
                certificates
                    .map(|certificate| (&certificate.arn, &certificate.tags))
                    .collect()
            } else {
                let groups = self.tagging.iter().filter(|group| group.account == account);
                groups.map(|group| (&group.arn, &group.tags)).collect()
            };
        all.retain(|(arn, _)| arns.is_none_or(|arns| arns.iter().any(|wanted| wanted == *arn)));
        all.retain(|(_, tags)| {
            !tags.is_empty() && filters.iter().all(|filter| passes(tags, filter))
        });
        let start: usize = query["PaginationToken"]
            .as_str()
            .map_or(0, |token| token.parse().unwrap());
        let mapping = |(arn, tags): &(&String, &Tags)| {
            let tags: Vec<Value> = tags
                .iter()
                .map(|(key, value)| json!({"Key": key, "Value": value}))
                .collect();
            json!({"ResourceARN": arn, "Tags": tags})
        };
        let page: Vec<Value> = all.iter().skip(start).take(size).map(mapping).collect();
        let token = if start + size < all.len() {
            (start + size).to_string()
        } else {
            String::new()
        };
        Ok(json!({"ResourceTagMappingList": page, "PaginationToken": token}).to_string())
    }

    fn assume_role(&mut self, params: &Params) -> Answer {
        let (role, given) = (&params["RoleArn"], params.get("ExternalId"));
        if given.is_some_and(String::is_empty) {
            return Err((400, "ValidationError"));
        }
        if !self
            .roles
            .get(role)
            .is_some_and(|asked| asked.is_none() || asked.as_ref() == given)
        {
            return Err((403, "AccessDenied"));
        }
        let sessions = self
            .calls
            .iter()
            .filter(|call| call.action == "AssumeRole")
            .count();
        let expires = humantime::format_rfc3339_seconds(
            std::time::SystemTime::now() + Duration::from_secs(3600),
        );
        Ok(format!(
            "<Credentials><AccessKeyId>ASIA{}-{sessions}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
             <SessionToken>t</SessionToken><Expiration>{expires}</Expiration></Credentials>",
            role.split(':').nth(4).unwrap()
        ))
    }
}
