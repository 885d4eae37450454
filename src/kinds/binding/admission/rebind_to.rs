//! Handles the annotation `arnhook.dev/rebind-to` at admission. The watcher later performs or refuses the rebind.

use super::request::BindingRequest;
use crate::kinds::Origin;
use crate::kinds::binding::annotations::REBIND_TO;
use crate::kinds::binding::{Binding, Eligibility, Ineligible};
use crate::verdict::{Concern, MoveRequest, Verdict};

pub fn receive(request: &BindingRequest<'_>, verdict: &mut Verdict) {
    let binding = &request.binding;
    if request.origin != Origin::ApiServer {
        if request.origin == Origin::Manifest && binding.metadata.annotation(REBIND_TO).is_some() {
            verdict.warn(Concern::RebindTo, &format!(
                "{REBIND_TO} asks for one rebind, so it does not belong in a chart, where every deploy would ask \
                 again. Set it by hand when you need it"
            ));
        }
        return;
    }
    let asked = binding.rebind_request();
    if asked.is_none() || asked == request.stored.as_ref().and_then(Binding::rebind_request) {
        return;
    }
    if !request.rebinding {
        // Drop the annotation. Otherwise it would stay, and cause a rebind whenever rebinding is turned on later.
        verdict.remove(&["metadata", "annotations", REBIND_TO]);
        verdict.warn(
            Concern::RebindTo,
            &format!("{REBIND_TO} was dropped: {}", Ineligible::TurnedOff),
        );
    } else if let Err(why) = Eligibility::of(binding).check_request(true) {
        verdict.warn(
            Concern::RebindTo,
            &format!("{REBIND_TO} will be refused: {why}"),
        );
    } else {
        verdict.move_request = asked.map(|arn| MoveRequest::RebindTo(arn.to_owned()).into());
    }
}
