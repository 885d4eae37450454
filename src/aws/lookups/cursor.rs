//! Pagination of AWS responses.

use std::collections::HashSet;

use crate::aws::sdk::action::Action;
use crate::resources::AwsError;

/// The maximum number of pages to read from one AWS listing. It is far more than AWS's quotas can fill.
const MAX_PAGES: usize = 200;

/// A position in a paginated AWS response. Advancing fails if a page token repeats or there are too many pages.
#[derive(Clone, Default)]
pub struct Cursor {
    marker: Option<String>,
    seen: HashSet<String>,
    done: bool,
}

impl Cursor {
    pub fn marker(&self) -> Option<String> {
        self.marker.clone()
    }

    pub fn is_done(&self) -> bool {
        self.done
    }

    pub fn has_several_pages(&self) -> bool {
        !self.seen.is_empty()
    }

    pub fn advance(&mut self, action: Action, next: Option<String>) -> Result<(), AwsError> {
        self.marker = next.filter(|marker| !marker.is_empty());
        match &self.marker {
            None => self.done = true,
            Some(marker) if self.seen.len() < MAX_PAGES && self.seen.insert(marker.clone()) => {}
            Some(_) => return Err(action.fault("AWS kept returning more pages of results")),
        }
        Ok(())
    }
}
