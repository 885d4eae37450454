//! ELBv2, ACM, STS and the tagging API with what moto lacks: the read bucket, batch limits, paging,
//! tagging lag, external IDs, faults, and listeners that move.

mod acm;
mod api;
mod writes;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use self::acm::Bucket;
use crate::rig::{ACCOUNT, REGION, RUNTIME};

pub const SECURITY_GROUP: &str = "sg-0000000000000000a";

#[derive(Clone, Debug)]
pub struct Group {
    pub account: String,
    pub name: String,
    pub arn: String,
    pub target_type: &'static str,
    pub protocol: &'static str,
    pub vpc: &'static str,
    pub ip_family: &'static str,
    pub health_check_port: &'static str,
    pub target_control_port: Option<u16>,
    pub tags: BTreeMap<String, String>,
    /// Whether a load balancer forwards to it.
    pub in_service: bool,
    /// The names of those that do, while it is in service.
    pub load_balancers: Vec<&'static str>,
    pub targets: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub id: String,
    pub port: u16,
    pub zone: Option<String>,
    pub state: &'static str,
}

impl Target {
    pub fn healthy(id: &str) -> Self {
        Self {
            id: id.into(),
            port: 8080,
            zone: Some(format!("{REGION}a")),
            state: "healthy",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Hang,
    Reset,
    Throttle,
    ServerError,
    /// A 200 whose XML stops inside an ARN.
    CutOff,
    /// Every page is empty and has a marker.
    EndlessEmptyPages,
    /// The first page is empty, and the rest follow.
    EmptyFirstPage,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub action: String,
    pub account: String,
    pub was_throttled: bool,
}

#[derive(Default)]
pub struct State {
    pub groups: Vec<Group>,
    /// The groups that the tagging API lists. It only changes on [`FakeAws::catch_up_tagging`].
    pub tagging: Vec<Group>,
    pub certificates: Vec<acm::Certificate>,
    /// By name, their security groups. One that is not here has `SECURITY_GROUP`, and one called `gone` does not exist.
    pub load_balancers: HashMap<&'static str, Vec<&'static str>>,
    pub calls: Vec<Call>,
    /// The answer is made when a call arrives, and sent this much later.
    pub latency: Duration,
    /// By account. STS is spared.
    pub faults: HashMap<String, Fault>,
    /// For the tagging API alone.
    pub tagging_fault: Option<Fault>,
    /// Deleted right after the next first page, which moves the head of the second page onto it.
    pub delete_after_first_page: Option<String>,
    /// ELBv2 calls that are answered before every later one is throttled.
    pub calls_left: Option<usize>,
    pub forbidden_actions: HashSet<&'static str>,
    /// Calls that answer "not found", each with the ARN that it does not find although listings have it.
    pub not_found: HashSet<(&'static str, String)>,
    pub throttled_actions: HashSet<&'static str>,
    pub expired_keys: HashSet<String>,
    /// The roles that may be assumed, each with the external ID that it asks for.
    pub roles: HashMap<String, Option<String>>,
    /// Accounts that have the same groups as ours. Searching a hundred real copies would take a whole core.
    pub mirrors: HashSet<String>,
    pub ignores_case: bool,
    /// While set, answers are held back.
    pub is_paused: bool,
    /// Deleted right after the next listing, as if between two calls.
    pub delete_after_listing: Option<String>,
    /// Made again under its name and tags right after the next listing.
    pub replace_after_listing: Option<String>,
    /// For this many reads of a group's targets, those just registered are not listed yet.
    pub target_reads_behind: usize,
    /// ELBv2's read bucket.
    bucket: Option<Bucket>,
    acm_buckets: Option<[Bucket; 3]>,
    serial: u64,
}

pub struct FakeAws {
    pub url: String,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

impl FakeAws {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self {
            url,
            server: RUNTIME.spawn(api::serve(listener, state.clone())),
            state,
        }
    }

    /// With the groups `svc-0000` and so on, each tagged `app` with its name, and `env=prod`.
    pub fn with_groups(count: usize) -> Self {
        let aws = Self::start();
        for name in (0..count).map(group_name) {
            aws.add(&name, &[("app", &name), ("env", "prod")]);
        }
        aws.catch_up_tagging();
        aws
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn add(&self, name: &str, tags: &[(&str, &str)]) -> String {
        self.add_in(ACCOUNT, name, tags)
    }

    /// Makes a group, in place of any with its name, and returns its ARN.
    pub fn add_in(&self, account: &str, name: &str, tags: &[(&str, &str)]) -> String {
        self.state().add_group(account, name, tags)
    }

    /// Makes a group that no call sees before `change` is made.
    pub fn add_with(&self, name: &str, change: impl FnOnce(&mut Group)) -> String {
        let mut state = self.state();
        let arn = state.add_group(ACCOUNT, name, &[]);
        change(state.groups.last_mut().unwrap());
        arn
    }

    /// Makes a group that a load balancer forwards to.
    pub fn add_in_service(&self, name: &str, tags: &[(&str, &str)]) -> String {
        let arn = self.add(name, tags);
        self.change(name, |group| group.in_service = true);
        arn
    }

    /// In one step, as `ModifyListener` does it.
    pub fn move_listener(&self, from: &str, to: &str) {
        for group in self
            .state()
            .groups
            .iter_mut()
            .filter(|group| group.name == from || group.name == to)
        {
            group.in_service = group.name == to;
        }
    }

    pub fn targets(&self, name: &str) -> Vec<Target> {
        self.state()
            .groups
            .iter()
            .find(|group| group.name == name)
            .unwrap()
            .targets
            .clone()
    }

    pub fn change(&self, name: &str, change: impl FnOnce(&mut Group)) {
        change(
            self.state()
                .groups
                .iter_mut()
                .find(|group| group.name == name)
                .unwrap(),
        );
    }

    pub fn arn(&self, name: &str) -> String {
        self.state()
            .groups
            .iter()
            .find(|group| group.name == name)
            .unwrap()
            .arn
            .clone()
    }

    pub fn delete(&self, name: &str) {
        self.state().groups.retain(|group| group.name != name);
    }

    pub fn catch_up_tagging(&self) {
        let mut state = self.state();
        state.tagging = state
            .groups
            .iter()
            .filter(|group| !group.tags.is_empty())
            .cloned()
            .collect();
    }

    pub fn set_fault(&self, fault: Option<Fault>) {
        self.state().faults = fault
            .map(|fault| (ACCOUNT.to_owned(), fault))
            .into_iter()
            .collect();
    }

    /// Lets a role in `account` be assumed, and returns its ARN.
    pub fn trust(&self, account: &str, external_id: Option<&str>) -> String {
        let role = format!("arn:aws:iam::{account}:role/edge");
        self.state()
            .roles
            .insert(role.clone(), external_id.map(String::from));
        role
    }

    /// Turns on the read bucket, full: 40 tokens, and 10 more each second.
    pub fn fill_bucket(&self) {
        self.state().bucket = Some(Bucket::full());
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state().calls)
    }

    /// Of the calls since they were last taken. There must be some.
    #[track_caller]
    pub fn assert_at_most(&self, bound: usize) {
        let calls = self.take_calls();
        assert!(
            (1..=bound).contains(&calls.len()),
            "more than {bound} calls, or none: {calls:?}"
        );
    }

    pub fn count_elbv2(&self) -> usize {
        self.state()
            .calls
            .iter()
            .filter(|call| {
                call.action.starts_with("Describe") && !call.action.contains("Certificate")
            })
            .count()
    }

    pub fn count(&self, action: &str) -> usize {
        self.state()
            .calls
            .iter()
            .filter(|call| call.action == action)
            .count()
    }
}

impl Drop for FakeAws {
    fn drop(&mut self) {
        self.server.abort();
    }
}

pub fn group_name(index: usize) -> String {
    format!("svc-{index:04}")
}

impl State {
    pub fn drop_bucket(&mut self) {
        self.bucket = None;
    }

    fn add_group(&mut self, account: &str, name: &str, tags: &[(&str, &str)]) -> String {
        self.serial += 1;
        let arn = format!(
            "arn:aws:elasticloadbalancing:{REGION}:{account}:targetgroup/{name}/{:016x}",
            self.serial
        );
        let tags = tags
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect();
        self.groups
            .retain(|group| group.name != name || group.account != account);
        let group = Group {
            account: account.into(),
            name: name.into(),
            arn: arn.clone(),
            target_type: "ip",
            protocol: "HTTP",
            vpc: "vpc-0a1b2c3d",
            ip_family: "ipv4",
            health_check_port: "traffic-port",
            target_control_port: None,
            tags,
            in_service: false,
            load_balancers: vec!["shop"],
            targets: Vec::new(),
        };
        self.groups.push(group);
        arn
    }
}
