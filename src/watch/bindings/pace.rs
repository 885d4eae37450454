//! How often to look for a bound group that is gone or has left service.

use std::time::Duration;

/// All that the watcher asks of one account while nothing changes stays under one call a second.
const CALLS_PER_SECOND: f64 = 0.95;

const MIN_PERIOD: Duration = Duration::from_secs(2);

pub struct Costs {
    pub interval: Duration,
    pub calls_to_list: usize,
    /// `None` if only a listing will do.
    pub calls_to_describe: Option<usize>,
    /// What keeping the remembered tags fresh takes.
    pub refresh_calls_per_second: f64,
    /// How many roles look in this account.
    pub roles: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Pace {
    pub period: Duration,
    /// Whether to describe only the bound groups, and list all only if one has changed.
    pub by_arn: bool,
}

pub fn choose(costs: &Costs) -> Pace {
    let period = |calls: usize, rate: f64| {
        let period = Duration::try_from_secs_f64(calls as f64 / rate).unwrap_or(Duration::MAX);
        period.max(MIN_PERIOD).min(costs.interval)
    };
    let rate = CALLS_PER_SECOND / costs.roles.max(1) as f64 - costs.refresh_calls_per_second;
    // A sweep takes the place of a listing, but comes on top of the looks by ARN.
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
