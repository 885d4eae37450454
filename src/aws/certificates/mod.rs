//! Finding the certificates of one account. ACM cannot filter by domain, so lookups share a listing.

mod calls;
mod listing;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use aws_sdk_acm as acm;
use tokio::time::{Instant, sleep, sleep_until};

use self::listing::{Listing, RememberedNames};
use super::batch_queue::{self, BatchQueue, CROWD, fail_all, while_wanted};
use super::budget::Priority;
use super::service::Service;
use crate::resources::AwsError;
use crate::resources::certificate::{
    Certificate, CertificateChanges, CertificateError, CertificateQuery, CertificateResult, Detail,
    Progress,
};

pub struct Certificates {
    /// ACM allows far fewer listings than other reads, so each has its budget.
    listings: Service<acm::Client>,
    reads: Service<acm::Client>,
    queue: BatchQueue<Search, CertificateResult>,
    by_arn: BatchQueue<(String, Detail), Option<Certificate>>,
    remembered_names: Mutex<RememberedNames>,
    assumed: OnceLock<CertificateChanges>,
}

struct Search {
    query: CertificateQuery,
    /// A listing of several pages had nothing for it.
    is_second_try: bool,
}

type Waiter = batch_queue::Waiter<Search, CertificateResult>;

pub struct CertificateSurvey {
    pub results: HashMap<CertificateQuery, CertificateResult>,
    pub calls: usize,
}

impl Certificates {
    pub(super) fn new(listings: Service<acm::Client>, reads: Service<acm::Client>) -> Arc<Self> {
        Arc::new(Self {
            listings,
            reads,
            queue: BatchQueue::default(),
            by_arn: BatchQueue::default(),
            remembered_names: Mutex::default(),
            assumed: OnceLock::new(),
        })
    }

    /// What `query` means now: the answer comes from calls that start after this one.
    pub async fn find(
        self: &Arc<Self>,
        query: &CertificateQuery,
        deadline: Instant,
    ) -> CertificateResult {
        let search = Search {
            query: query.clone(),
            is_second_try: false,
        };
        let asked = self.queue.ask(search, || self.clone().serve());
        self.within(deadline, Priority::Admission, asked)
            .await
            .map_err(CertificateError::Failed)?
    }

    /// `None` if this account and region have no such certificate.
    pub async fn get(
        self: &Arc<Self>,
        arn: &str,
        detail: Detail,
        deadline: Instant,
    ) -> Result<Option<Certificate>, AwsError> {
        let asked = self
            .by_arn
            .ask((arn.to_owned(), detail), || self.clone().serve_arns());
        self.within(deadline, Priority::Admission, asked).await
    }

    /// From now on, every listing is as it would be after `changes`.
    pub fn assume(&self, changes: CertificateChanges) {
        self.assumed.get_or_init(|| changes);
    }

    /// [`Self::find`] for many at once, with calls that admissions can spare.
    pub async fn survey(
        &self,
        mut queries: Vec<&CertificateQuery>,
        deadline: Instant,
    ) -> CertificateSurvey {
        let (mut listing, mut results) = (Listing::new(self, Priority::Background), HashMap::new());
        let work = async {
            while !queries.is_empty() {
                if listing.calls == 0 {
                    listing.finish().await?;
                }
                let mut reads = Vec::new();
                queries.retain(|&query| match listing.progress(query) {
                    Progress::Needs(needed) => {
                        reads.extend(needed);
                        true
                    }
                    Progress::Done(result) => {
                        results.insert(query.clone(), result);
                        false
                    }
                });
                listing.read_some(&reads).await;
            }
            Ok(())
        };
        if let Err(failure) = self.within(deadline, Priority::Background, work).await {
            let failed = |query: &CertificateQuery| {
                (
                    query.clone(),
                    Err(CertificateError::Failed(failure.clone())),
                )
            };
            results.extend(queries.into_iter().map(failed));
        }
        CertificateSurvey {
            results,
            calls: listing.calls,
        }
    }

    async fn within<T>(
        &self,
        deadline: Instant,
        priority: Priority,
        work: impl Future<Output = Result<T, AwsError>>,
    ) -> Result<T, AwsError> {
        match self.listings.within(deadline, priority, work).await {
            Err(AwsError::TooSlow) if self.reads.budget().is_short(Priority::Admission) => {
                Err(AwsError::Overloaded)
            }
            answer => answer,
        }
    }

    async fn serve_arns(self: Arc<Self>) {
        while let Some(mut waiters) = self
            .by_arn
            .next(self.listings.budget(), 1, usize::MAX)
            .await
        {
            let arns: Vec<String> = waiters
                .iter()
                .map(|waiter| waiter.query.0.clone())
                .collect();
            let list = async {
                let mut listing = Listing::new(&self, Priority::Admission);
                listing.finish().await?;
                if listing.has_several_pages() && !arns.iter().all(|arn| listing.has(arn)) {
                    listing = Listing::new(&self, Priority::Admission);
                    listing.finish().await?;
                }
                Ok(listing)
            };
            match while_wanted(&mut waiters, list).await {
                Err(failure) => fail_all(waiters, &failure),
                Ok(mut listing) => {
                    for waiter in waiters.into_iter().filter(batch_queue::Waiter::is_waiting) {
                        let answer = listing.get(&waiter.query.0, waiter.query.1).await;
                        waiter.answer(answer);
                    }
                }
            }
        }
    }

    async fn serve(self: Arc<Self>) {
        let mut may_start_again = true;
        while let Some(mut waiters) = self.queue.next(self.listings.budget(), 1, usize::MAX).await {
            let (mut listing, batch) = (Listing::new(&self, Priority::Admission), waiters.len());
            // In a deploy the other replica is listing too, and ACM's rate is for both together.
            let shared_pace = self.listings.budget().time_to_earn(2);
            if batch >= CROWD {
                listing.spacing = shared_pace;
            }
            let list = async {
                listing.read_page().await?;
                // A deploy's first request comes a moment before the rest. Starting again with all of
                // them costs one page, where a second round would cost a whole listing.
                if listing.has_several_pages() && may_start_again {
                    let began = Instant::now();
                    sleep(self.listings.budget().reserve(1)).await;
                    if self.queue.len() > batch {
                        sleep_until(began + shared_pace).await;
                        return Ok(false);
                    }
                }
                listing.finish().await.map(|()| true)
            };
            let listed = while_wanted(&mut waiters, list).await;
            may_start_again = listed != Ok(false);
            match listed {
                Ok(true) => self.answer(listing, waiters).await,
                Ok(false) => self.queue.put_back(waiters),
                Err(failure) => fail_all(waiters, &failure),
            }
        }
    }

    async fn answer(&self, mut listing: Listing<'_>, mut waiters: Vec<Waiter>) {
        while !waiters.is_empty() {
            let mut reads = Vec::new();
            for mut waiter in std::mem::take(&mut waiters)
                .into_iter()
                .filter(Waiter::is_waiting)
            {
                match listing.progress(&waiter.query.query) {
                    Progress::Needs(needed) => {
                        reads.extend(needed);
                        waiters.push(waiter);
                    }
                    Progress::Done(Err(CertificateError::NotCovered { .. }))
                        if listing.has_several_pages() && !waiter.query.is_second_try =>
                    {
                        waiter.query.is_second_try = true;
                        self.queue.put_back(vec![waiter]);
                    }
                    Progress::Done(result) => waiter.answer(Ok(result)),
                }
            }
            let read = async {
                listing.read_some(&reads).await;
                Ok(())
            };
            // It only fails when all have given up, and the next round drops them.
            drop(while_wanted(&mut waiters, read).await);
        }
    }
}
