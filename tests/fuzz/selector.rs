#![no_main]

use arnhook_fuzz::resources::TagSelector;
use arnhook_fuzz::resources::target_group::{GroupName, near_names};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match GroupName::parse(text) {
        Ok(name) => assert!(
            near_names(&name, [name.as_str(), text].into_iter())
                .iter()
                .all(|near| near != name.as_str())
        ),
        Err(error) => assert!(!error.to_string().contains('\n')),
    }
    match TagSelector::parse(text) {
        Ok(selector) => {
            assert!(selector.matches(selector.tags()));
            assert_eq!(TagSelector::parse(&selector.to_string()), Ok(selector));
        }
        Err(error) => assert!(!error.to_string().contains('\n')),
    }
});
