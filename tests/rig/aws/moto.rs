//! moto, and the few calls that set it up.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::rig::process::{Process, clean_command, free_port, tool};
use crate::rig::{ACCOUNT, REGION, get, http, send};

pub struct Moto {
    pub url: String,
    process: Process,
}

impl Moto {
    /// Returns at once, so that it loads while the API server does. Follow it with [`Self::wait`].
    pub fn spawn() -> Self {
        let port = free_port();
        let mut command = clean_command(tool("cluster", "moto_server"));
        command
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
            .env("MOTO_ACM_VALIDATION_WAIT", "0")
            .args(["-H", "127.0.0.1", "-p", &port.to_string()]);
        Self {
            url: format!("http://127.0.0.1:{port}"),
            process: Process::start("moto", &mut command),
        }
    }

    /// Loads each service, which on its first call takes longer than a webhook has.
    pub fn wait(&mut self) {
        let url = format!("{}/moto-api/", self.url);
        self.process.wait_until(|| get(&url).is_ok());
        self.home().call("sts", "GetCallerIdentity", &[]);
        self.home()
            .call("elasticloadbalancing", "DescribeTargetGroups", &[]);
    }

    pub fn home(&self) -> Scope<'_> {
        Scope {
            moto: self,
            account: ACCOUNT,
            region: REGION,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub moto: &'a Moto,
    pub account: &'a str,
    pub region: &'a str,
}

impl Scope<'_> {
    fn request(&self, service: &str) -> reqwest::RequestBuilder {
        let credential = format!("testing/20260101/{}/{service}/aws4_request", self.region);
        let request = http()
            .build()
            .unwrap()
            .post(&self.moto.url)
            .header("x-moto-account-id", self.account);
        request.header(
            "authorization",
            format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders=host, Signature=0"),
        )
    }

    pub fn call(&self, service: &str, action: &str, params: &[(&str, &str)]) -> String {
        self.try_call(service, action, params)
            .unwrap_or_else(|body| panic!("{action}: {body}"))
    }

    fn try_call(
        &self,
        service: &str,
        action: &str,
        params: &[(&str, &str)],
    ) -> Result<String, String> {
        let version = match service {
            "ec2" => "2016-11-15",
            "sts" => "2011-06-15",
            "iam" => "2010-05-08",
            _ => "2015-12-01",
        };
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs([("Action", action), ("Version", version)])
            .extend_pairs(params);
        let request = self
            .request(service)
            .header("content-type", "application/x-www-form-urlencoded");
        let (status, body) = send(request.body(form.finish())).unwrap();
        if status == 200 { Ok(body) } else { Err(body) }
    }

    pub fn load_tagging_api(&self) {
        let request = self.request("tagging").header(
            "x-amz-target",
            "ResourceGroupsTaggingAPI_20170126.GetResources",
        );
        let body = r#"{"ResourceTypeFilters": ["elasticloadbalancing:targetgroup"]}"#;
        let (status, body) = send(
            request
                .header("content-type", "application/x-amz-json-1.1")
                .body(body),
        )
        .unwrap();
        assert_eq!(status, 200, "{body}");
    }

    /// Imports a new self-signed certificate for `domain`, and returns its ARN.
    pub fn import_certificate(&self, domain: &str) -> String {
        let mut params = rcgen::CertificateParams::new([domain.to_owned()]).unwrap();
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, domain);
        (params.not_before, params.not_after) = (
            rcgen::date_time_ymd(2020, 1, 1),
            rcgen::date_time_ymd(2100, 1, 1),
        );
        let key = rcgen::KeyPair::generate().unwrap();
        let [certificate, key] = [params.self_signed(&key).unwrap().pem(), key.serialize_pem()]
            .map(|pem| BASE64_STANDARD.encode(pem));
        self.add_certificate(
            "ImportCertificate",
            &json!({"Certificate": certificate, "PrivateKey": key}),
        )
    }

    /// Has Amazon issue one, and returns its ARN.
    pub fn request_certificate(&self, names: &[&str], tags: &[(&str, &str)]) -> String {
        let tags: Vec<Value> = tags
            .iter()
            .map(|(key, value)| json!({"Key": key, "Value": value}))
            .collect();
        self.add_certificate(
            "RequestCertificate",
            &json!({"DomainName": names[0], "SubjectAlternativeNames": names, "Tags": tags}),
        )
    }

    fn add_certificate(&self, action: &str, query: &Value) -> String {
        let request = self
            .request("acm")
            .header("x-amz-target", format!("CertificateManager.{action}"))
            .header("content-type", "application/x-amz-json-1.1");
        let (status, body) = send(request.body(query.to_string())).unwrap();
        assert_eq!(status, 200, "{body}");
        serde_json::from_str::<Value>(&body).unwrap()["CertificateArn"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The default certificate of each listener that has one.
    pub fn default_certificates(&self) -> Vec<String> {
        let listeners = |arn: String| {
            let described = self.call(
                "elasticloadbalancing",
                "DescribeListeners",
                &[("LoadBalancerArn", &arn)],
            );
            texts(&described, "CertificateArn").into_iter().next()
        };
        self.load_balancers()
            .into_iter()
            .filter_map(listeners)
            .collect()
    }

    pub fn subnets(&self) -> Vec<String> {
        texts(&self.call("ec2", "DescribeSubnets", &[]), "subnetId")[..2].to_vec()
    }

    pub fn add_security_group(&self, name: &str) -> String {
        let params = [
            ("GroupName", name),
            ("GroupDescription", name),
            ("VpcId", &self.vpc()),
        ];
        texts(&self.call("ec2", "CreateSecurityGroup", &params), "groupId").remove(0)
    }

    /// Makes a load balancer that forwards to `group`, and returns the ID of its security group.
    pub fn add_load_balancer(&self, name: &str, group: &str) -> String {
        let (subnets, id) = (self.subnets(), self.add_security_group(name));
        let elbv2 =
            |action, params: &[(&str, &str)]| self.call("elasticloadbalancing", action, params);
        let made = elbv2(
            "CreateLoadBalancer",
            &[
                ("Name", name),
                ("Subnets.member.1", &subnets[0]),
                ("Subnets.member.2", &subnets[1]),
                ("SecurityGroups.member.1", &id),
            ],
        );
        elbv2(
            "CreateListener",
            &[
                ("LoadBalancerArn", &texts(&made, "LoadBalancerArn")[0]),
                ("Protocol", "HTTP"),
                ("Port", "80"),
                ("DefaultActions.member.1.Type", "forward"),
                ("DefaultActions.member.1.TargetGroupArn", group),
            ],
        );
        id
    }

    pub fn load_balancers(&self) -> Vec<String> {
        texts(
            &self.call("elasticloadbalancing", "DescribeLoadBalancers", &[]),
            "LoadBalancerArn",
        )
    }

    pub fn delete_load_balancers(&self) {
        for arn in self.load_balancers() {
            self.call(
                "elasticloadbalancing",
                "DeleteLoadBalancer",
                &[("LoadBalancerArn", &arn)],
            );
        }
    }

    pub fn vpc(&self) -> String {
        texts(&self.call("ec2", "DescribeVpcs", &[]), "vpcId").remove(0)
    }

    /// Makes a group, HTTP and `ip` unless `settings` say otherwise, and returns its ARN.
    pub fn add(&self, name: &str, settings: &[(&str, &str)]) -> String {
        let vpc = self.vpc();
        let mut params = vec![("Name", name)];
        if !settings.contains(&("TargetType", "lambda")) {
            params.extend([
                ("Protocol", "HTTP"),
                ("Port", "80"),
                ("VpcId", &vpc),
                ("TargetType", "ip"),
                ("IpAddressType", "ipv4"),
            ]);
        }
        params.retain(|(key, _)| !settings.iter().any(|(other, _)| key == other));
        params.extend(settings);
        texts(
            &self.call("elasticloadbalancing", "CreateTargetGroup", &params),
            "TargetGroupArn",
        )
        .remove(0)
    }

    pub fn add_tagged(&self, name: &str, tags: &[(&str, &str)]) -> String {
        let keys: Vec<[String; 2]> = (1..=tags.len())
            .map(|n| ["Key", "Value"].map(|part| format!("Tags.member.{n}.{part}")))
            .collect();
        let pairs = keys
            .iter()
            .zip(tags)
            .flat_map(|([key, value], tag)| [(key.as_str(), tag.0), (value.as_str(), tag.1)]);
        self.add(name, &pairs.collect::<Vec<_>>())
    }

    pub fn delete(&self, arn: &str) {
        self.call(
            "elasticloadbalancing",
            "DeleteTargetGroup",
            &[("TargetGroupArn", arn)],
        );
    }

    pub fn targets(&self, arn: &str) -> Vec<String> {
        self.try_targets(arn).unwrap()
    }

    pub fn try_targets(&self, arn: &str) -> Result<Vec<String>, String> {
        self.try_call(
            "elasticloadbalancing",
            "DescribeTargetHealth",
            &[("TargetGroupArn", arn)],
        )
        .map(|xml| texts(&xml, "Id"))
    }
}

/// The text of each `element` in `xml`.
pub fn texts(xml: &str, element: &str) -> Vec<String> {
    let open = format!("<{element}>");
    xml.split(&open)
        .skip(1)
        .map(|rest| rest.split('<').next().unwrap().to_owned())
        .collect()
}
