//! Finding the certificates of one account. ACM cannot filter by domain, so lookups share a listing.

mod calls;
mod listing;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use aws_sdk_acm as acm;
use tokio::time::Instant;

use self::listing::{Listing, RememberedNames, RememberedTags};
use super::batch_queue::{self, BatchQueue, fail_all, while_wanted};
use super::budget::Priority;
use super::service::Service;
use super::tagging::Tagging;
use crate::resources::AwsError;
use crate::resources::certificate::{
    Certificate, CertificateChanges, CertificateError, CertificateResult, CertificateSearch,
    Detail, Progress,
};

pub struct Certificates {
    /// ACM limits listings apart from other reads, so each has its budget.
    listings: Service<acm::Client>,
    reads: Service<acm::Client>,
    tagging: Arc<Tagging>,
    queue: BatchQueue<Search, CertificateResult>,
    by_arn: BatchQueue<(String, Detail), Option<Certificate>>,
    remembered_names: Mutex<RememberedNames>,
    remembered_tags: Mutex<RememberedTags>,
    /// How many the last listing had.
    pages: AtomicU32,
    assumed: OnceLock<CertificateChanges>,
}

struct Search {
    query: CertificateSearch,
    /// A listing of several pages had nothing for it.
    is_second_try: bool,
}

type Waiter = batch_queue::Waiter<Search, CertificateResult>;

pub struct CertificateSurvey {
    pub results: HashMap<CertificateSearch, CertificateResult>,
    pub calls: usize,
}

impl Certificates {
    pub(super) fn new(
        listings: Service<acm::Client>,
        reads: Service<acm::Client>,
        tagging: Arc<Tagging>,
    ) -> Arc<Self> {
        Arc::new(Self {
            listings,
            reads,
            tagging,
            queue: BatchQueue::default(),
            by_arn: BatchQueue::default(),
            remembered_names: Mutex::default(),
            remembered_tags: Mutex::default(),
            pages: AtomicU32::new(1),
            assumed: OnceLock::new(),
        })
    }

    /// What `query` means now: the answer comes from calls that start after this one.
    pub async fn find(
        self: &Arc<Self>,
        query: &CertificateSearch,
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

    /// [`Self::find`] for many at once, with calls that admissions can spare. It takes tags as they were up to
    /// `max_age` ago.
    pub async fn survey(
        &self,
        mut queries: Vec<&CertificateSearch>,
        max_age: Duration,
        deadline: Instant,
    ) -> CertificateSurvey {
        let (mut results, mut calls) = (HashMap::new(), 0);
        let work = async {
            if queries.is_empty() {
                return Ok(());
            }
            let mut listing = Listing::read(self, Priority::Background).await?;
            let mut may_hint = !max_age.is_zero();
            if may_hint {
                listing.recall_tags(max_age);
            }
            while !queries.is_empty() {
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
                if may_hint && listing.hint_tags(&reads).await {
                    may_hint = false;
                } else {
                    listing.read_some(&reads).await;
                }
                calls = listing.calls;
            }
            Ok(())
        };
        if let Err(failure) = self.within(deadline, Priority::Background, work).await {
            let failed = |query: &CertificateSearch| {
                (
                    query.clone(),
                    Err(CertificateError::Failed(failure.clone())),
                )
            };
            results.extend(queries.into_iter().map(failed));
        }
        CertificateSurvey { results, calls }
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
                let listing = Listing::read(&self, Priority::Admission).await?;
                if listing.has_several_pages && !arns.iter().all(|arn| listing.has(arn)) {
                    return Listing::read(&self, Priority::Admission).await;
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
        let calls = || self.pages.load(Ordering::Relaxed) + 1;
        // Upstream does not need ACM to register targets, so a crowd's batches are not spaced out.
        while let Some(mut waiters) = self.queue.next(self.listings.budget(), calls(), 0).await {
            match while_wanted(&mut waiters, Listing::read(&self, Priority::Admission)).await {
                Ok(listing) => self.answer(listing, waiters).await,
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
                        if listing.has_several_pages && !waiter.query.is_second_try =>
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
