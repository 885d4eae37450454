//! Parsers for the values of flags.

use std::time::Duration;

use crate::resources::Role;
use crate::resources::load_balancer::LoadBalancerId;
use crate::resources::target_group::GroupArn;

pub fn group_arn(text: &str) -> Result<GroupArn, &'static str> {
    GroupArn::parse(text.trim())
        .ok_or("it must be arn:PARTITION:elasticloadbalancing:REGION:ACCOUNT:targetgroup/NAME/ID")
}

pub fn load_balancer(text: &str) -> Result<LoadBalancerId, &'static str> {
    LoadBalancerId::parse(text).ok_or(
        "it must be a load balancer's name, or arn:PARTITION:elasticloadbalancing:REGION:ACCOUNT:loadbalancer/TYPE/NAME/ID",
    )
}

pub fn role(text: &str) -> Result<Role, &'static str> {
    Role::parse(text.trim(), None).map_err(|_| "it must be arn:PARTITION:iam::ACCOUNT:role/NAME")
}

pub fn period(text: &str) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        period if period.is_zero() || period > CENTURY => {
            Err("it must be above zero and at most 100 years".to_owned())
        }
        period => Ok(period),
    }
}

pub fn rate(text: &str) -> Result<f64, String> {
    let in_range = |rate: &f64| (0.001..=1e6).contains(rate);
    text.parse()
        .ok()
        .filter(in_range)
        .ok_or_else(|| "it must be a number from 0.001 to 1000000".to_owned())
}
