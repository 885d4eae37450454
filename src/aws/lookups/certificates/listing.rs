//! A listing of an AWS account's certificates, and the extra calls that fetch their tags and full domain names.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::join_all;

use super::Certificates;
use super::calls::DESCRIBE_CERTIFICATE;
use crate::aws::lookups::tagging::{Filter, TAGGED_PER_PAGE};
use crate::aws::rate_limit::budget::Priority;
use crate::resources::certificate::{
    self, Catalog, Certificate, CertificateError, CertificateSearch, Choice, Detail,
    EXCLUDING_TAGS, Progress, Read, UnlistedNames,
};
use crate::resources::{AwsError, Tags};
use crate::sync::lock;

/// How many certificate reads run at once. After each round, the searches that have enough data are answered.
const READS_AT_ONCE: usize = 10;

/// A cache of the domain names of certificates whose ACM summary truncates them.
/// A reimport can change the names, so the key is the ARN and the import time.
pub type RememberedNames = HashMap<(String, i64), Arc<[String]>>;

/// The result of listing certificates, before any certificate is read individually.
#[derive(Clone)]
pub struct Summaries {
    certificates: Vec<Certificate>,
    exclusions: Result<HashMap<String, &'static str>, AwsError>,
}

pub struct Listing<'a> {
    source: &'a Certificates,
    priority: Priority,
    certificates: Vec<Certificate>,
    exclusions: Result<HashMap<String, &'static str>, AwsError>,
    /// The ARNs of certificates that the listing lacks, and that `DescribeCertificate` did not find either.
    gone: HashSet<String>,
    failures: HashMap<Read, AwsError>,
    /// Whether the listing had several pages, in which case a deletion between pages may have hidden a certificate.
    pub has_several_pages: bool,
    pub calls: usize,
}

impl<'a> Listing<'a> {
    pub async fn read(source: &'a Certificates, priority: Priority) -> Result<Self, AwsError> {
        let exclusions = async { Ok::<_, AwsError>(source.exclusions(priority).await) };
        let ((mut certificates, pages), exclusions) =
            tokio::try_join!(source.list(priority), exclusions)?;
        source.pages.store(pages, Ordering::Relaxed);
        let mut calls = pages as usize + EXCLUDING_TAGS.len();
        let arns: HashSet<String> = certificates
            .iter()
            .map(|certificate| certificate.arn.clone())
            .collect();
        // A deletion between two pages can hide a certificate, and a worse match would then be chosen.
        // So list again if a certificate from the previous listing is missing.
        if pages > 1 && !lock(&source.listed).is_subset(&arns) {
            let (second, pages) = source.list(priority).await?;
            certificates.extend(
                second
                    .into_iter()
                    .filter(|certificate| !arns.contains(&certificate.arn)),
            );
            calls += pages as usize;
        }
        *lock(&source.listed) = certificates
            .iter()
            .map(|certificate| certificate.arn.clone())
            .collect();
        if let Ok(exclusions) = &exclusions {
            for certificate in &mut certificates {
                certificate.excluding_tag = exclusions.get(&certificate.arn).copied();
            }
        }
        Ok(Self {
            has_several_pages: pages > 1,
            calls,
            ..Self::of(
                source,
                priority,
                Summaries {
                    certificates,
                    exclusions,
                },
            )
        })
    }

    pub fn of(source: &'a Certificates, priority: Priority, mut summaries: Summaries) -> Self {
        recall_names(
            &mut lock(&source.remembered_names),
            &mut summaries.certificates,
        );
        Self {
            source,
            priority,
            certificates: summaries.certificates,
            exclusions: summaries.exclusions,
            gone: HashSet::new(),
            failures: HashMap::new(),
            has_several_pages: false,
            calls: 0,
        }
    }

    pub fn into_whole(self) -> certificate::CertificateListing {
        certificate::CertificateListing {
            certificates: self.certificates,
            exclusions_failure: self.exclusions.err(),
        }
    }

    pub fn summaries(&self) -> Summaries {
        Summaries {
            certificates: self.certificates.clone(),
            exclusions: self.exclusions.clone(),
        }
    }

    /// Chooses certificates from a cached listing, and reads the tags of each to confirm that it still exists and is
    /// not tagged as retired. Returns `None` if a new listing is needed to decide.
    pub async fn confirm(&mut self, search: &CertificateSearch) -> Option<Choice> {
        loop {
            let reads = match self.progress(search) {
                Progress::Needs(reads) => reads,
                Progress::Done(result) => {
                    let choice = result.ok()?;
                    let positions = choice
                        .arns
                        .iter()
                        .filter_map(|arn| self.catalog().position(arn));
                    let unread =
                        positions.filter(|&position| self.certificates[position].tags.is_none());
                    let reads: Vec<Read> = unread.map(Read::Tags).collect();
                    if reads.is_empty() {
                        return Some(choice);
                    }
                    reads
                }
            };
            self.read_some(&reads).await;
            if !self.failures.is_empty() {
                return None;
            }
        }
    }

    fn catalog(&self) -> Catalog<'_> {
        Catalog {
            certificates: &self.certificates,
            exclusions_failure: self.exclusions.as_ref().err(),
            now: certificate::now(),
        }
    }

    /// Fetches all certificates' tags from the tagging API, if that is cheaper than the tag reads in `reads`.
    /// Returns whether the tagging API was called.
    pub async fn hint_tags(&mut self, reads: &[Read]) -> bool {
        let wanted: HashSet<usize> = reads
            .iter()
            .filter_map(|read| match read {
                Read::Tags(position) | Read::HintedTags(position) => Some(*position),
                _ => None,
            })
            .collect();
        let pages = self.certificates.len().div_ceil(TAGGED_PER_PAGE.into());
        if wanted.len() <= pages.max(READS_AT_ONCE) {
            return false;
        }
        let tagged = self.source.tagged(&Filter::new(), self.priority).await;
        let mut tagged: HashMap<String, Tags> = tagged.into_iter().flatten().collect();
        self.calls += pages;
        for certificate in self
            .certificates
            .iter_mut()
            .filter(|certificate| certificate.tags.is_none())
        {
            certificate.tags = tagged.remove(&certificate.arn).map(Arc::new);
        }
        true
    }

    /// Returns the result of `search`, or the reads that it still needs.
    /// A failed read fails only the searches that need that read.
    pub fn progress(&self, search: &CertificateSearch) -> Progress {
        let held = search.held.iter().flat_map(|held| &held.arns);
        let unlisted =
            held.filter(|arn| self.catalog().position(arn).is_none() && !self.gone.contains(*arn));
        let reads: Vec<Read> = unlisted.cloned().map(Read::Unlisted).collect();
        // The listing may have skipped a certificate that the Kubernetes object already uses, so ask ACM for that
        // certificate by ARN before choosing a replacement.
        let progress = if reads.is_empty() {
            certificate::choose(search, self.catalog())
        } else {
            Progress::Needs(reads)
        };
        if let Progress::Needs(reads) = &progress
            && let Some(failure) = reads.iter().find_map(|read| self.failures.get(read))
        {
            return Progress::Done(Err(CertificateError::Failed(failure.clone())));
        }
        progress
    }

    pub async fn get(
        &mut self,
        arn: &str,
        detail: Detail,
    ) -> Result<Option<Certificate>, AwsError> {
        let Some(position) = self.catalog().position(arn) else {
            return Ok(None);
        };
        let Certificate {
            unlisted_names,
            tags,
            ..
        } = &self.certificates[position];
        let lacking = [
            (!matches!(unlisted_names, UnlistedNames::None)).then_some(Read::Names(position)),
            tags.is_none().then_some(Read::Tags(position)),
        ];
        let reads: Vec<Read> = lacking
            .into_iter()
            .flatten()
            .filter(|_| detail == Detail::Full)
            .collect();
        self.read_some(&reads).await;
        match reads.iter().find_map(|read| self.failures.get(read)) {
            Some(failure) => Err(failure.clone()),
            None => Ok(Some(self.certificates[position].clone())),
        }
    }

    /// Fetches the tags of the certificates at `positions` from the tagging API, to rule out other clusters'
    /// certificates. A failed call is treated as finding no tags, so it rules out no certificate.
    async fn read_hints(&mut self, positions: &[usize]) {
        for positions in positions.chunks(TAGGED_PER_PAGE.into()) {
            let arns: Vec<String> = positions
                .iter()
                .map(|&position| self.certificates[position].arn.clone())
                .collect();
            let tagged = self.source.tagging.tags_of(&arns, self.priority).await;
            let mut tagged: HashMap<String, Tags> = tagged.into_iter().flatten().collect();
            for (&position, arn) in positions.iter().zip(&arns) {
                self.certificates[position].hinted_tags =
                    Some(Arc::new(tagged.remove(arn).unwrap_or_default()));
            }
            self.calls += 1;
        }
    }

    /// Makes the next round of the AWS calls that `reads` asks for, and stores the results in the listing.
    pub async fn read_some(&mut self, reads: &[Read]) {
        let hinted = |read: &Read| {
            if let Read::HintedTags(position) = read {
                Some(*position)
            } else {
                None
            }
        };
        let hints: BTreeSet<usize> = reads.iter().filter_map(hinted).collect();
        if !hints.is_empty() {
            return self.read_hints(&Vec::from_iter(hints)).await;
        }
        let mut seen = HashSet::new();
        let reads: Vec<&Read> = reads
            .iter()
            .filter(|read| seen.insert(*read))
            .take(READS_AT_ONCE)
            .collect();
        self.calls += reads.len();
        let results = join_all(reads.iter().map(|read| self.read_one(read))).await;
        for (read, result) in reads.into_iter().zip(results) {
            match (read, result) {
                (_, Err(failure)) => drop(self.failures.insert(read.clone(), failure)),
                (Read::Names(_), Ok(None)) => {
                    self.failures
                        .insert(read.clone(), DESCRIBE_CERTIFICATE.did_not_find());
                }
                (&Read::Names(position), Ok(Some(described))) => {
                    let certificate = &mut self.certificates[position];
                    certificate.names = described.names;
                    certificate.unlisted_names = UnlistedNames::None;
                    let key = (certificate.arn.clone(), certificate.made_at);
                    lock(&self.source.remembered_names)
                        .insert(key, certificate.names.as_slice().into());
                }
                (&(Read::Tags(position) | Read::HintedTags(position)), Ok(tagged)) => {
                    self.certificates[position].tags = tagged.and_then(|tagged| tagged.tags)
                }
                (Read::Unlisted(arn), Ok(None)) => drop(self.gone.insert(arn.clone())),
                (Read::Unlisted(arn), Ok(Some(certificate))) => {
                    let excluding_tag = self
                        .exclusions
                        .iter()
                        .find_map(|exclusions| exclusions.get(arn))
                        .copied();
                    self.certificates.push(Certificate {
                        excluding_tag,
                        ..certificate
                    });
                }
            }
        }
    }

    async fn read_one(&self, read: &Read) -> Result<Option<Certificate>, AwsError> {
        match read {
            Read::Unlisted(arn) => self.source.describe(arn, self.priority).await,
            &Read::Names(position) => {
                self.source
                    .describe(&self.certificates[position].arn, self.priority)
                    .await
            }
            &(Read::Tags(position) | Read::HintedTags(position)) => {
                let certificate = self.certificates[position].clone();
                let tags = self.source.tags(&certificate.arn, self.priority).await?;
                Ok(Some(Certificate {
                    tags: Some(tags),
                    ..certificate
                }))
            }
        }
    }
}

/// Fills in cached domain names for certificates whose summary is truncated, and evicts unlisted certificates.
fn recall_names(remembered: &mut RememberedNames, certificates: &mut [Certificate]) {
    let mut before = std::mem::take(remembered);
    for certificate in certificates {
        if !matches!(certificate.unlisted_names, UnlistedNames::None)
            && let Some((key, names)) =
                before.remove_entry(&(certificate.arn.clone(), certificate.made_at))
        {
            certificate.unlisted_names = UnlistedNames::Remembered(names.clone());
            remembered.insert(key, names);
        }
    }
}
