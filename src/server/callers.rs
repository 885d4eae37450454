//! Decides which clients the webhook answers. On EKS the API server sends a webhook no credentials, so arnhook can only
//! check the client's IP address.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::time::Duration;

use ipnet::IpNet;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::cluster::ClusterError;

/// How long an API server's address stays allowed after it leaves the EndpointSlices of `default/kubernetes`. An API
/// server that is being replaced leaves them before it sends its last admission request.
const REMEMBERED_FOR: Duration = Duration::from_mins(10);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The longest wait between two reads of the API server's addresses. It only delays noticing a removed address, because
/// a connection from an unknown address triggers a read at once.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const READ_TIMEOUT: Duration = Duration::from_secs(3);

/// An entry of `--callers`, the flag that lists the clients that may call the webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    ApiServer,
    Network(IpNet),
}

impl FromStr for Caller {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "api-server" => Ok(Self::ApiServer),
            other => other
                .parse()
                .map(Self::Network)
                .map_err(|_| "it must be api-server, or a CIDR such as 10.0.0.0/24"),
        }
    }
}

pub struct Callers {
    /// The clients that may call the webhook. An empty list allows every client.
    allowed: Vec<Caller>,
    api_servers: watch::Sender<ApiServers>,
    is_read_wanted: Notify,
}

#[derive(Default)]
struct ApiServers {
    /// Each API server address, with the time at which it left the EndpointSlices, if it has. The field is `None` until
    /// a read has succeeded.
    addresses: Option<HashMap<IpAddr, Option<Instant>>>,
    /// When the last finished read of the API server's addresses began, whether it succeeded or failed.
    read_began: Option<Instant>,
}

impl Callers {
    pub fn new(allowed: Vec<Caller>) -> Self {
        Self {
            allowed,
            api_servers: watch::Sender::default(),
            is_read_wanted: Notify::new(),
        }
    }

    /// Whether `--callers` includes `api-server`. In that case [`Self::watch`] must run, to read its addresses.
    pub fn names_api_server(&self) -> bool {
        self.allowed.contains(&Caller::ApiServer)
    }

    pub fn readiness(&self) -> Result<(), &'static str> {
        if self.names_api_server() && self.api_servers.borrow().addresses.is_none() {
            return Err(
                "the API server's addresses have not been read from the EndpointSlices of default/kubernetes",
            );
        }
        Ok(())
    }

    /// Whether `address` may call the webhook, based on the API server addresses that have been read so far.
    pub fn allows(&self, address: IpAddr) -> bool {
        let names = |caller: &Caller| match caller {
            Caller::Network(network) => network.contains(&address),
            Caller::ApiServer => self
                .api_servers
                .borrow()
                .addresses
                .as_ref()
                .is_some_and(|known| known.contains_key(&address)),
        };
        self.allowed.is_empty()
            || address == Ipv4Addr::LOCALHOST
            || address == Ipv6Addr::LOCALHOST
            || self.allowed.iter().any(names)
    }

    /// Triggers a new read of the API server's addresses if `address` is not allowed, as it may be a new API server.
    pub fn note_connection(&self, address: IpAddr) {
        if !self.allows(address) {
            self.is_read_wanted.notify_one();
        }
    }

    /// Waits until `address` is allowed, or until a read of the API server's addresses that began after `connected` has
    /// finished.
    pub async fn catch_up(&self, address: IpAddr, connected: Instant) {
        let mut reads = self.api_servers.subscribe();
        while self.names_api_server()
            && !self.allows(address)
            && reads.borrow_and_update().read_began < Some(connected)
        {
            // Waiting on the channel cannot fail, because `self` owns its sender.
            drop(reads.changed().await);
        }
    }

    /// Keeps the API server's addresses up to date. A read that fails leaves them as they are.
    pub async fn watch<F>(&self, read: impl Fn() -> F)
    where
        F: Future<Output = Result<Vec<String>, ClusterError>>,
    {
        let mut was_failing = false;
        loop {
            let began = Instant::now();
            let too_slow = |_| {
                Err(ClusterError::Unreachable(
                    "the API server did not answer in time".to_owned(),
                ))
            };
            let listed = timeout(READ_TIMEOUT, read()).await.unwrap_or_else(too_slow);
            if let Err(error) = &listed
                && !was_failing
            {
                tracing::warn!(
                    error = error.to_string(),
                    "could not read the API server's addresses; trying again"
                );
            }
            was_failing = listed.is_err();
            self.api_servers.send_modify(|known| {
                known.read_began = Some(began);
                listed.iter().for_each(|listed| known.note(listed));
            });
            sleep_until(began + SHORTEST_PAUSE).await;
            if self.readiness().is_ok() {
                drop(timeout(LONGEST_PAUSE, self.is_read_wanted.notified()).await);
            }
        }
    }
}

impl ApiServers {
    fn note(&mut self, listed: &[String]) {
        let listed: HashSet<IpAddr> = listed.iter().flat_map(|address| address.parse()).collect();
        let known = self.addresses.get_or_insert_default();
        known.extend(listed.iter().map(|address| (*address, None)));
        known.retain(|address, left| {
            listed.contains(address)
                || left.get_or_insert_with(Instant::now).elapsed() < REMEMBERED_FOR
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use tokio::time::sleep;

    use super::*;

    fn callers(list: &str) -> Callers {
        Callers::new(
            list.split_whitespace()
                .map(|text| text.parse().unwrap())
                .collect(),
        )
    }

    #[test]
    fn loopback_and_the_listed_networks_are_allowed() {
        for (list, address, is_allowed) in [
            ("", "192.0.2.1", true),
            ("api-server", "127.0.0.1", true),
            ("api-server", "::1", true),
            ("api-server", "127.0.0.2", false),
            ("api-server 192.0.2.0/28", "192.0.2.15", true),
            ("api-server 192.0.2.0/28", "192.0.2.16", false),
            ("2001:db8::/32", "2001:db8::1", true),
            ("0.0.0.0/0", "2001:db8::1", false),
        ] {
            assert_eq!(
                callers(list).allows(address.parse().unwrap()),
                is_allowed,
                "{address} under {list}"
            );
        }
    }

    /// The slices' addresses, or `None` while they cannot be read, and how often they were asked for.
    type Slices = Arc<Mutex<(Option<Vec<String>>, usize)>>;

    /// Each read gives what was listed when it began, 100 ms later.
    fn watching() -> (Arc<Callers>, Slices) {
        let callers = Arc::new(callers("api-server"));
        let slices = Slices::default();
        let watcher = callers.clone();
        let source = slices.clone();
        let read = move || {
            let mut source = source.lock().unwrap();
            source.1 += 1;
            let listed = source
                .0
                .clone()
                .ok_or(ClusterError::Unreachable(String::new()));
            async {
                sleep(Duration::from_millis(100)).await;
                listed
            }
        };
        tokio::spawn(async move { watcher.watch(read).await });
        (callers, slices)
    }

    async fn connects(callers: &Callers, address: &str) -> bool {
        let address = address.parse().unwrap();
        let connected = Instant::now();
        callers.note_connection(address);
        callers.catch_up(address, connected).await;
        callers.allows(address)
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_address_is_allowed_at_once_and_strangers_share_one_read_a_second() {
        let (callers, slices) = watching();
        slices.lock().unwrap().0 = Some(Vec::new());
        sleep(Duration::from_millis(50)).await;
        // A read that lacks it is under way.
        slices.lock().unwrap().0 = Some(vec!["192.0.2.2".into()]);
        assert!(connects(&callers, "192.0.2.2").await);

        let began = Instant::now();
        let reads = slices.lock().unwrap().1;
        for _ in 0..5 {
            let strangers = (0..100).map(|_| connects(&callers, "192.0.2.99"));
            assert!(!futures::future::join_all(strangers).await.contains(&true));
        }
        assert_eq!(
            (slices.lock().unwrap().1 - reads, began.elapsed().as_secs()),
            (5, 5)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn an_address_lasts_ten_minutes_after_it_left_and_for_as_long_as_reads_fail() {
        let (callers, slices) = watching();
        assert!(!connects(&callers, "192.0.2.1").await && callers.readiness().is_err());
        for (listed, minutes, is_allowed) in [
            (Some(vec!["192.0.2.1".into()]), 1, true),
            (None, 60, true),
            (Some(vec![]), 10, true),
            (Some(vec![]), 2, false),
        ] {
            slices.lock().unwrap().0 = listed;
            sleep(Duration::from_mins(minutes)).await;
            assert_eq!(
                (connects(&callers, "192.0.2.1").await, callers.readiness()),
                (is_allowed, Ok(()))
            );
        }
    }
}
