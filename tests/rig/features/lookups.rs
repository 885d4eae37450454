//! Makes several lookups wait for AWS at the same time.

use serde_json::Value;

use crate::rig::arnhook::{Direct, Reply};
use crate::rig::aws::fake::FakeAws;
use crate::rig::until;

/// Sends `objects` while a call is held up at AWS, so that they all wait together.
pub fn waiting_together(
    aws: &FakeAws,
    webhook: &Direct,
    first: &Value,
    objects: &[Value],
) -> Vec<Reply> {
    let under_way = || webhook.arnhook.metric("arnhook_reviews_in_flight", &[]) as usize;
    aws.take_calls();
    aws.state().is_paused = true;
    std::thread::scope(|scope| {
        let first = scope.spawn(|| webhook.create(first));
        until("the first is at AWS", || aws.count_elbv2() > 0);
        let rest = scope.spawn(|| webhook.create_all(objects));
        until("the rest are in line", || under_way() == objects.len() + 1);
        aws.state().is_paused = false;
        first.join().unwrap().admitted();
        rest.join().unwrap()
    })
}
