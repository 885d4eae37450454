//! The one loop that runs rules, and fetches the facts that they ask for.

use std::convert::Infallible;

use crate::aws::{Asker, Aws};
use crate::resources::{Facts, Pending};

/// Where facts come from.
pub trait Source {
    type Error;

    /// Answers at least one of the open questions.
    fn answer(&mut self, facts: &mut Facts)
    -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// Runs `rules` until they have all the facts that they ask for. They read their object anew each time, so
/// that an admission which waits for AWS holds only its JSON.
pub async fn settle<T, S: Source>(
    facts: &mut Facts,
    source: &mut S,
    mut rules: impl FnMut(&mut Facts) -> Result<T, Pending>,
) -> Result<T, S::Error> {
    loop {
        match rules(facts) {
            Ok(answer) => return Ok(answer),
            Err(Pending { .. }) => source.answer(facts).await?,
        }
    }
}

/// AWS as it is now.
pub struct Live<'a> {
    pub aws: &'a Aws,
    pub asker: Asker<'a>,
}

impl Source for Live<'_> {
    type Error = Infallible;

    async fn answer(&mut self, facts: &mut Facts) -> Result<(), Infallible> {
        self.aws.look_up(facts, self.asker).await;
        Ok(())
    }
}
