//! Detects truncated XML responses from AWS.

use aws_sdk_sts::config::interceptors::AfterDeserializationInterceptorContextRef;
use aws_sdk_sts::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_sts::error::BoxError;

/// An SDK interceptor that rejects a truncated XML response. The SDK would treat the partial response as complete.
#[derive(Debug)]
pub struct WholeXml;

impl Intercept for WholeXml {
    fn name(&self) -> &'static str {
        "WholeXml"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _components: &RuntimeComponents,
        _config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        let is_whole = response
            .body()
            .bytes()
            .is_some_and(|body| body.trim_ascii_end().ends_with(b"Response>"));
        if response.status().is_success() && !is_whole {
            Err("cut-off XML".into())
        } else {
            Ok(())
        }
    }
}
