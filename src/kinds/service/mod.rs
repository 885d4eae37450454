//! Services.

pub mod load_balancer_name;
mod view;

use self::load_balancer_name::Stage;
use self::view::View;
use crate::kinds::Request;
use crate::verdict::Verdict;

pub fn validate(request: &Request<'_>) -> Verdict {
    let stored = request.stored.map(View::read);
    let stage = match &stored {
        Some(stored) => Stage::Update { stored },
        None if request.settings.reads_manifests => Stage::Manifest,
        None => Stage::Create,
    };
    load_balancer_name::review(
        &View::read(request.object),
        stage,
        &request.settings.load_balancer_classes,
    )
}
