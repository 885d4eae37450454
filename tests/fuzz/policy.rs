#![no_main]

use arnhook_fuzz::policy::{Claimant, Judgement, Policy};
use arnhook_fuzz::resources::{Scope, Tags};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Also as the end of a valid start, so that the rules are reached.
    for start in ["", "rules:\n- namespaces: [shop]\n  "] {
        let Ok(policy) = Policy::parse(&[start.as_bytes(), bytes].concat(), &Scope::default()) else {
            continue;
        };
        let claimant = Claimant {
            namespace: "shop",
            role: None,
        };
        let judgement = policy.judge(claimant, "web", Some(&Tags::new()));
        assert_ne!(judgement, Judgement::NeedsTags);
        assert!(judgement == Judgement::Refused || !policy.allowed_groups(claimant).is_empty());
    }
});
