//! Chooses how often to poll AWS for a binding's target group being deleted or removed from its load balancer.

use std::time::Duration;

/// The watcher's budget of calls to one AWS account while nothing changes. It stays just under one call a second.
const CALLS_PER_SECOND: f64 = 0.95;

const MIN_PERIOD: Duration = Duration::from_secs(2);

pub struct Costs {
    pub interval: Duration,
    pub calls_to_list: usize,
    /// How many calls it takes to describe the bindings' target groups by ARN, or `None` if a full listing is needed.
    pub calls_to_describe: Option<usize>,
    /// How many AWS calls a second go to refreshing the cached tags of target groups.
    pub refresh_calls_per_second: f64,
    /// How many IAM roles poll this AWS account, and so share its budget of calls.
    pub roles: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Pace {
    pub period: Duration,
    /// Whether a poll describes only the bindings' target groups by ARN, and lists all target groups only after a
    /// change.
    pub by_arn: bool,
}

pub fn choose(costs: &Costs) -> Pace {
    let period = |calls: usize, rate: f64| {
        let period = Duration::try_from_secs_f64(calls as f64 / rate).unwrap_or(Duration::MAX);
        period.max(MIN_PERIOD).min(costs.interval)
    };
    let rate = CALLS_PER_SECOND / costs.roles.max(1) as f64 - costs.refresh_calls_per_second;
    // A full pass replaces one poll that lists all target groups, but no poll by ARN. So only polling by ARN must leave
    // part of the call budget for full passes.
    let listing = period(costs.calls_to_list, rate);
    let sweeps_rate = costs.calls_to_list as f64 / costs.interval.as_secs_f64();
    let cheaper = costs
        .calls_to_describe
        .filter(|calls| *calls < costs.calls_to_list);
    match cheaper.map(|calls| period(calls, rate - sweeps_rate)) {
        Some(period) if period <= listing => Pace {
            period,
            by_arn: true,
        },
        _ => Pace {
            period: listing,
            by_arn: false,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_looks_as_often_as_one_call_a_second_allows() {
        for (calls_to_list, calls_to_describe, refresh_calls_per_second, roles, seconds, by_arn) in [
            (1, Some(1), 0.0, 1, 2, false),
            (8, Some(1), 0.0, 1, 2, true),
            (8, Some(10), 0.15, 1, 10, false),
            (8, None, 0.0, 1, 8, false),
            (8, Some(150), 0.6, 1, 22, false),
            (1, Some(1), 0.0, 5, 5, false),
            (8, Some(150), 2.0, 1, 30, false),
        ] {
            let interval = Duration::from_secs(30);
            let pace = choose(&Costs {
                interval,
                calls_to_list,
                calls_to_describe,
                refresh_calls_per_second,
                roles,
            });
            assert_eq!(
                (pace.period.as_secs(), pace.by_arn),
                (seconds, by_arn),
                "{calls_to_list} {calls_to_describe:?}"
            );
        }
    }
}
