//! The controller's place behind arnhook: the real controller if `UPSTREAM_CONTROLLER` is set, else the stand-in.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::stand_in::{self, TlsServer};
use crate::rig::aws::moto::{Moto, texts};
use crate::rig::kubernetes::cluster::{self, Cluster, registration};
use crate::rig::process::{Process, free_port};
use crate::rig::{Certs, REGION, by_arn, get, merged, until};

pub const REGISTRATION: &str = "aws-load-balancer-webhook";
pub const MUTATE_PATH: &str = "/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding";
pub const VALIDATE_PATH: &str = "/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding";
pub const FINALIZER: &str = "elbv2.k8s.aws/resources";

pub fn controller() -> Option<PathBuf> {
    std::env::var_os("UPSTREAM_CONTROLLER")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

/// Whether the real controller is in use and is older than v2.11, which added names and the newer CRD.
pub fn is_old_controller() -> bool {
    let knows_names = |binary: Vec<u8>| {
        regex::bytes::Regex::new("iamRoleArnToAssume")
            .unwrap()
            .is_match(&binary)
    };
    controller().is_some_and(|path| !knows_names(std::fs::read(path).unwrap()))
}

pub enum Controller {
    StandIn(TlsServer),
    Real(Process),
}

impl Controller {
    pub fn stand_in(cluster: &Cluster) -> Self {
        Self::stand_in_on(cluster, None)
    }

    /// With `aws_url`, the stand-in takes the controller's share of the read bucket there.
    pub fn stand_in_on(cluster: &Cluster, aws_url: Option<&str>) -> Self {
        let server = stand_in::start(cluster, aws_url);
        register(cluster, &cluster.certs, server.port);
        Self::StandIn(server)
    }

    pub fn real(cluster: &Cluster, aws_url: &str, vpc: &str) -> Self {
        let binary = controller().expect("set UPSTREAM_CONTROLLER to the controller's binary");
        cluster.install_crd(&cluster::crd_path("ingressclassparams-v3.5.0.yaml"));
        let (port, health) = (free_port(), format!("127.0.0.1:{}", free_port()));
        let mut command = cluster.command(binary);
        command
            .env("AWS_ENDPOINT_URL", aws_url)
            .arg("--kubeconfig")
            .arg(&cluster.kubeconfig);
        command.args([
            "--cluster-name=test",
            "--aws-region",
            REGION,
            "--aws-vpc-id",
            vpc,
            "--metrics-bind-addr=0",
        ]);
        command.args([
            "--webhook-bind-port",
            &port.to_string(),
            "--health-probe-bind-addr",
            &health,
        ]);
        command
            .arg("--webhook-cert-dir")
            .arg(cluster.certs.dir.path());
        command.args(
            ["leader-election", "shield", "waf", "wafv2"]
                .map(|feature| format!("--enable-{feature}=false")),
        );
        // Older releases ignore the variable.
        if is_old_controller() {
            command.arg(format!(
                "--aws-api-endpoints=ec2={aws_url},elasticloadbalancing={aws_url}"
            ));
        }
        let mut process = Process::start("the controller", &mut command);
        let listens = || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
        process.wait_until(|| {
            matches!(get(&format!("http://{health}/readyz")), Ok((200, _))) && listens()
        });
        register(cluster, &cluster.certs, port);
        Self::Real(process)
    }
}

fn register(cluster: &Cluster, certs: &Certs, port: u16) {
    for (kind, name, path) in [
        ("Validating", "v", VALIDATE_PATH),
        ("Mutating", "m", MUTATE_PATH),
    ] {
        let webhook = json!({
            "name": format!("{name}targetgroupbinding.elbv2.k8s.aws"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": certs.bundle()},
            "rules": [{
                "apiGroups": ["elbv2.k8s.aws"], "apiVersions": ["v1beta1"],
                "operations": ["CREATE", "UPDATE"], "resources": ["targetgroupbindings"],
            }],
        });
        cluster
            .create(&merged(
                &registration(kind, REGISTRATION),
                json!({"webhooks": [webhook]}),
            ))
            .admitted();
    }
    until("the controller's webhooks are called", || {
        cluster
            .dry_run(&by_arn("probe", ""))
            .message
            .contains("elbv2.k8s.aws\" denied")
    });
}

/// The Service `web` with one ready pod, as the controller needs them in order to register a target.
pub fn add_workload(cluster: &Cluster, address: &str) {
    let object = |api_version: &str, kind: &str, rest: Value| {
        merged(
            &cluster::reference(api_version, kind, "default", "web"),
            rest,
        )
    };
    let pod = cluster
        .create(&object(
            "v1",
            "Pod",
            json!({"spec": {"nodeName": "node", "containers": [{"name": "web", "image": "web"}]}}),
        ))
        .admitted();
    let status = json!({"status": {"podIP": address, "podIPs": [{"ip": address}]}}).to_string();
    cluster
        .kubectl(&["patch", "pod", "web", "--subresource=status", "-p", &status])
        .ok();
    let target = json!({"kind": "Pod", "namespace": "default", "name": "web", "uid": pod["metadata"]["uid"]});
    let endpoints = json!({"subsets": [{"addresses": [{"ip": address, "targetRef": target}], "ports": [{"port": 8080}]}]});
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": true}, "targetRef": target}],
        "ports": [{"name": "", "port": 8080}],
    });
    cluster
        .create(&object(
            "v1",
            "Service",
            json!({"spec": {"ports": [{"port": 80, "targetPort": 8080}]}}),
        ))
        .admitted();
    cluster
        .create(&object("v1", "Endpoints", endpoints))
        .admitted();
    cluster
        .create(&object("discovery.k8s.io/v1", "EndpointSlice", slice))
        .admitted();
}

/// The workload's Node and network interface, without which the controller cannot finish a binding that has a
/// `networking` rule. Returns the interface's security group.
pub fn add_fargate_node(cluster: &Cluster, moto: &Moto, address: &str) -> String {
    let aws = moto.home();
    let pods = aws.add_security_group("pods");
    let subnet = aws.call(
        "ec2",
        "DescribeSubnets",
        &[
            ("Filter.1.Name", "cidr-block"),
            ("Filter.1.Value.1", "172.31.0.0/20"),
        ],
    );
    aws.call(
        "ec2",
        "CreateNetworkInterface",
        &[
            ("SubnetId", &texts(&subnet, "subnetId")[0]),
            ("PrivateIpAddress", address),
            ("SecurityGroupId.1", &pods),
        ],
    );
    let fargate = json!({"metadata": {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}});
    cluster
        .create(&merged(
            &cluster::reference("v1", "Node", "", "node"),
            fargate,
        ))
        .admitted();
    pods
}
