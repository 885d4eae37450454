//! Three clusters' groups, and what each selector must give under one cluster's scope.

use serde_json::Value;

use super::references::*;
use crate::rig::aws::fake::FakeAws;
use crate::rig::{by_name, by_tags};

pub const BLUE: &str = "--scope=env=prod,cluster=blue";

/// Each cluster has a group and a certificate for `cart`. Only green has `new`, and `shared` is everyone's.
pub fn three_clusters() -> FakeAws {
    let aws = FakeAws::start();
    for (env, cluster) in CLUSTERS {
        let tags = [
            ("app", "cart"),
            ("env", env),
            ("cluster", cluster),
            ("team", "default"),
        ];
        aws.add_in_service(&format!("cart-{env}-{cluster}"), &tags);
        aws.add_certificate_with(&format!("cart.com,{cluster}.cart.com"), |certificate| {
            certificate.tags = tags.map(|(key, value)| (key.into(), value.into())).into()
        });
    }
    aws.add_in_service("new", &[("app", "new"), ("cluster", "green")]);
    aws.add_in_service("shared", &[("app", "shared"), ("env", "prod")]);
    aws.add_certificate("shared.com");
    aws.catch_up_tagging();
    aws
}

/// Each object, with the ARN that it gets in blue or the words of its denial.
pub fn table(aws: &FakeAws) -> Vec<(Value, Result<String, &'static str>)> {
    let group = |name: &str| Ok(aws.arn(name));
    let certificate = |index: usize| Ok(aws.state().certificates[index].arn.clone());
    let asking = |name: &str, domains: &str| by_domains(&ingress(name), domains);
    let greens = "has the tag \"cluster=green\", and this cluster's scope is cluster=blue,env=prod";
    vec![
        (by_tags("tags", "app=cart"), group("cart-prod-blue")),
        (
            by_tags("values", "app=cart,team={namespace},cluster={cluster}"),
            group("cart-prod-blue"),
        ),
        (
            by_tags("json", r#"{"app": "cart", "env": "{env}"}"#),
            group("cart-prod-blue"),
        ),
        (
            by_name("name", "cart-{env}-{cluster}"),
            group("cart-prod-blue"),
        ),
        (by_tags("shared-tags", "app=shared"), group("shared")),
        (by_name("shared-name", "shared"), group("shared")),
        (by_tags("only-green", "app=new"), Err(greens)),
        (
            by_tags("greens-tags", "app=cart,cluster=green"),
            Err(greens),
        ),
        (by_name("greens-name", "cart-prod-green"), Err(greens)),
        (
            by_name("unknown", "cart-{region}"),
            Err("\"{region}\". Known here: {cluster}, {env}, {namespace}."),
        ),
        (asking("own", "cart.com"), certificate(0)),
        (asking("domain", "{cluster}.cart.com"), certificate(0)),
        (asking("shared", "shared.com"), certificate(3)),
        (asking("greens", "green.cart.com"), Err(greens)),
        (
            asking("unknown-domain", "{region}.cart.com"),
            Err("unknown placeholder \"{region}\""),
        ),
    ]
}

const CLUSTERS: [(&str, &str); 3] = [("prod", "blue"), ("prod", "green"), ("staging", "main")];
