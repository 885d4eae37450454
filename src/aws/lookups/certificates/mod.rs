//! Finds ACM certificates in one AWS account. ACM cannot filter by domain, so lookups share a list of all certificates.

mod calls;
mod listing;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use aws_sdk_acm as acm;
use tokio::time::Instant;

use self::listing::{Listing, RememberedNames, Summaries};
use super::recent::Recent;
use super::tagging::Tagging;
use crate::aws::Asker;
use crate::aws::rate_limit::budget::Priority;
use crate::aws::rate_limit::loader::{Answer, Batch, BatchLoader, Load};
use crate::aws::rate_limit::service::Service;
use crate::resources::AwsError;
use crate::resources::certificate::{
    Certificate, CertificateError, CertificateListing, CertificateResult, CertificateSearch,
    Detail, Progress,
};

pub struct Certificates {
    /// The ACM client for list calls. ACM limits them separately from other reads, so they have their own rate limiter.
    listings: Service<acm::Client>,
    reads: Service<acm::Client>,
    tagging: Arc<Tagging>,
    searches: Arc<BatchLoader<CertificateSearch, CertificateResult>>,
    by_arn: Arc<BatchLoader<(String, Detail), Described>>,
    whole: Arc<BatchLoader<(), Arc<CertificateListing>>>,
    /// The last certificate listing that was made for an admission request, cached for reuse.
    recent: Recent<Summaries>,
    remembered_names: Mutex<RememberedNames>,
    /// The certificate ARNs in the last listing.
    listed: Mutex<HashSet<String>>,
    pages: AtomicU32,
}

/// The result of reading a certificate by ARN. It is `Ok(None)` if the account and region have no such certificate.
type Described = Result<Option<Certificate>, AwsError>;

pub struct AllResults {
    pub results: HashMap<CertificateSearch, CertificateResult>,
    pub calls: usize,
}

impl Certificates {
    pub(in crate::aws) fn new(
        listings: Service<acm::Client>,
        reads: Service<acm::Client>,
        tagging: Arc<Tagging>,
    ) -> Arc<Self> {
        Arc::new(Self {
            searches: BatchLoader::new(listings.budget()),
            by_arn: BatchLoader::new(listings.budget()),
            whole: BatchLoader::new(listings.budget()),
            listings,
            reads,
            tagging,
            recent: Recent::default(),
            remembered_names: Mutex::default(),
            listed: Mutex::default(),
            pages: AtomicU32::new(1),
        })
    }

    /// Finds the certificates that match `search`. Each is confirmed by an AWS call made after this function starts.
    pub async fn find(
        self: &Arc<Self>,
        search: &CertificateSearch,
        asker: Asker<'_>,
    ) -> CertificateResult {
        let load = self.searches.load(self, search.clone(), asker);
        self.within(asker.deadline, Priority::Admission, load)
            .await
            .map_err(CertificateError::Failed)?
    }

    pub async fn get(self: &Arc<Self>, arn: &str, detail: Detail, asker: Asker<'_>) -> Described {
        let load = self.by_arn.load(self, (arn.to_owned(), detail), asker);
        self.within(asker.deadline, Priority::Admission, load)
            .await?
    }

    pub async fn all(
        self: &Arc<Self>,
        asker: Asker<'_>,
    ) -> Result<Arc<CertificateListing>, AwsError> {
        let load = self.whole.load(self, (), asker);
        self.within(asker.deadline, Priority::Admission, load).await
    }

    /// Runs many certificate searches at once, at background priority.
    /// With `may_hint`, it may take tags from the tagging API, which is cheaper than ACM but can lag.
    pub async fn find_all(
        &self,
        mut queries: Vec<&CertificateSearch>,
        mut may_hint: bool,
        deadline: Instant,
    ) -> AllResults {
        let mut results = HashMap::new();
        let mut calls = 0;
        let work = async {
            if queries.is_empty() {
                return Ok(());
            }
            let mut listing = Listing::read(self, Priority::Background).await?;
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
        AllResults { results, calls }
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
}

impl Load<CertificateSearch> for Certificates {
    type Value = CertificateResult;
    /// Never delay a batch of certificate searches to save calls, because ACM calls cannot slow the controller's target
    /// registration.
    const FULL: usize = 1;

    fn calls(&self) -> u32 {
        self.recent
            .get()
            .map_or(self.pages.load(Ordering::Relaxed) + 1, |_| 1)
    }

    async fn load(
        self: Arc<Self>,
        batch: &Batch<CertificateSearch, CertificateResult>,
    ) -> Result<(), AwsError> {
        // Reusing a cached listing takes a call to confirm each certificate, so one new listing is cheaper when there
        // are several searches.
        if let [search] = &batch.keys()[..]
            && let Some(summaries) = self.recent.get().filter(|_| batch.may_reuse())
            && let Some(choice) =
                Listing::of(&self, batch.priority, Arc::unwrap_or_clone(summaries))
                    .confirm(search)
                    .await
        {
            batch.answer_by_reuse(|_| Some(Ok(choice.clone())));
            return Ok(());
        }
        let began = Instant::now();
        let mut listing = Listing::read(&self, batch.priority).await?;
        if batch.serves_an_admission() {
            self.recent.keep(Arc::new(listing.summaries()), began, ());
        }
        while batch.is_wanted() {
            let mut reads = Vec::new();
            batch.answer(|search| match listing.progress(search) {
                Progress::Needs(needed) => {
                    reads.extend(needed);
                    None
                }
                Progress::Done(result) => {
                    let is_miss = matches!(result, Err(CertificateError::NotCovered { .. }));
                    Some(Answer::new(result, is_miss && listing.has_several_pages))
                }
            });
            listing.read_some(&reads).await;
        }
        Ok(())
    }
}

impl Load<(String, Detail)> for Certificates {
    type Value = Described;
    const FULL: usize = 1;

    async fn load(
        self: Arc<Self>,
        batch: &Batch<(String, Detail), Described>,
    ) -> Result<(), AwsError> {
        let mut listing = Listing::read(&self, batch.priority).await?;
        for key in batch.keys() {
            let described = listing.get(&key.0, key.1).await;
            let is_tentative = matches!(described, Ok(None)) && listing.has_several_pages;
            batch.answer(|other| {
                (*other == key).then(|| Answer::new(described.clone(), is_tentative))
            });
        }
        Ok(())
    }
}

impl Load<()> for Certificates {
    type Value = Arc<CertificateListing>;
    const FULL: usize = 1;

    async fn load(self: Arc<Self>, batch: &Batch<(), Self::Value>) -> Result<(), AwsError> {
        let listing = Arc::new(Listing::read(&self, batch.priority).await?.into_whole());
        batch.answer(|()| Some(Answer::new(listing.clone(), false)));
        Ok(())
    }
}
