//! The loop that runs the admission rules, fetches the data (the facts) that they ask for, and runs the rules again.

use std::convert::Infallible;

use crate::aws::{Asker, Aws};
use crate::resources::{Facts, Pending};

/// A source of the data that the admission rules ask for, such as AWS or a Terraform plan.
pub trait Source {
    type Error;

    /// Fetches the answer to at least one of the unanswered queries in `facts`.
    fn answer(&mut self, facts: &mut Facts)
    -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// Runs the admission `rules` repeatedly, until they have all the data that they ask for. The rules parse their object
/// on each run, so that a request that is waiting for AWS keeps only its raw JSON in memory.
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

/// Fetches the data that the admission rules ask for from the live AWS APIs.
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
