//! Works out how long the webhook has to answer an admission request.

use std::time::Duration;

/// Returns the time allowed for a request: the API server's `?timeout=`, minus a margin for the response to arrive.
pub fn time_to_answer(query: Option<&str>) -> Duration {
    const DEFAULT: Duration = Duration::from_secs(10);
    const LONGEST: Duration = Duration::from_secs(30);
    let mut pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let given = pairs
        .find(|(key, _)| key == "timeout")
        .and_then(|(_, value)| humantime::parse_duration(&value).ok());
    let timeout = given.unwrap_or(DEFAULT).min(LONGEST);
    timeout - (timeout / 4).min(Duration::from_secs(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deadline_is_before_the_api_servers() {
        for (query, millis) in [
            (None, 9000),
            (Some("timeout=10s"), 9000),
            (Some("a=b&timeout=2s"), 1500),
            (Some("timeout=400ms"), 300),
            (Some("timeout=1h0m0s"), 29_000),
            (Some("timeout=soon"), 9000),
        ] {
            assert_eq!(
                time_to_answer(query),
                Duration::from_millis(millis),
                "{query:?}"
            );
        }
    }
}
