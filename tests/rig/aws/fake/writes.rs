//! The calls that make and remove things, so that `aws_assumptions` can run against the fake as it does against AWS.

use super::State;
use super::api::{Answer, Params};
use crate::rig::REGION;

impl State {
    pub(super) fn write(&mut self, account: &str, action: &str, params: &Params) -> Answer {
        let arn =
            |resource: &str| format!("arn:aws:elasticloadbalancing:{REGION}:{account}:{resource}");
        match action {
            "CreateTargetGroup" => {
                let tag = |number: usize| {
                    let part = |part: &str| {
                        params
                            .get(&format!("Tags.member.{number}.{part}"))
                            .map(String::as_str)
                    };
                    part("Key").zip(part("Value"))
                };
                let arn = self.add_group(
                    account,
                    &params["Name"],
                    &Vec::from_iter((1..).map_while(tag)),
                );
                Ok(format!(
                    "<TargetGroups><member><TargetGroupArn>{arn}</TargetGroupArn></member></TargetGroups>"
                ))
            }
            "DeleteTargetGroup" => {
                let is_it = |group: &super::Group| group.arn == params["TargetGroupArn"];
                if self
                    .groups
                    .iter()
                    .any(|group| is_it(group) && group.in_service)
                {
                    return Err((400, "ResourceInUse"));
                }
                self.groups.retain(|group| !is_it(group));
                Ok(String::new())
            }
            "CreateLoadBalancer" => Ok(format!(
                "<LoadBalancers><member><LoadBalancerArn>{}</LoadBalancerArn></member></LoadBalancers>",
                arn("loadbalancer/app/shop/01")
            )),
            // There is one listener, so it takes every other group out of service.
            "CreateListener" | "ModifyListener" | "DeleteLoadBalancer" => {
                let forwards_to = |arn: &String| {
                    params
                        .iter()
                        .any(|(key, value)| key.ends_with("TargetGroupArn") && value == arn)
                };
                self.groups
                    .iter_mut()
                    .for_each(|group| group.in_service = forwards_to(&group.arn));
                Ok(format!(
                    "<Listeners><member><ListenerArn>{}</ListenerArn></member></Listeners>",
                    arn("listener/app/shop/01/02")
                ))
            }
            _ => Err((400, "InvalidAction")),
        }
    }
}
