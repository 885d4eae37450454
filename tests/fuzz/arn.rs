#![no_main]

use arnhook_fuzz::resources::Role;
use arnhook_fuzz::resources::target_group::GroupArn;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // Also put in each place of a real ARN, which chance alone would never reach.
    let parts = ["aws", "us-east-1", "111122223333", "web", "0f1e"];
    for place in 0..=parts.len() {
        let [partition, region, account, name, id] =
            std::array::from_fn(|n| if n == place { text } else { parts[n] });
        let built = format!(
            "arn:{partition}:elasticloadbalancing:{region}:{account}:targetgroup/{name}/{id}"
        );
        if let Some(arn) = GroupArn::parse(&built) {
            assert_eq!(
                (arn.scope(), arn.name()),
                ([partition, region, account], name)
            );
        }
        if let Ok(role) = Role::parse(
            &format!("arn:{partition}:iam::{account}:role/{name}"),
            Some(id),
        ) {
            assert!(role.account().len() == 12 && role.arn().is_ascii());
        }
    }
    assert!(GroupArn::parse(text).is_none_or(|arn| arn.as_str() == text.trim()));
});
