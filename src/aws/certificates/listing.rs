//! One listing of an account's certificates, and the reads that fill it in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::Certificates;
use crate::aws::budget::Priority;
use crate::aws::cursor::Cursor;
use crate::resources::AwsError;
use crate::resources::certificate::{
    self, Certificate, CertificateError, CertificateQuery, Detail, Progress, Read, UnlistedNames,
};
use crate::sync::lock;

/// After this many, whoever can be answered is.
const READS_AT_ONCE: usize = 10;

/// The names of certificates whose summary is cut off. An import can change them, so they are kept by
/// ARN and time of import.
pub type RememberedNames = HashMap<(String, i64), Arc<[String]>>;

pub struct Listing<'a> {
    source: &'a Certificates,
    priority: Priority,
    cursor: Cursor,
    certificates: Vec<Certificate>,
    failures: HashMap<Read, AwsError>,
    pub calls: usize,
    /// The wait before each page but the first, if the budget alone would not leave enough to others.
    pub spacing: Duration,
}

impl<'a> Listing<'a> {
    pub fn new(source: &'a Certificates, priority: Priority) -> Self {
        Self {
            source,
            priority,
            cursor: Cursor::default(),
            certificates: Vec::new(),
            failures: HashMap::new(),
            calls: 0,
            spacing: Duration::ZERO,
        }
    }

    /// If so, a deletion between two pages may have hidden a certificate.
    pub fn has_several_pages(&self) -> bool {
        self.cursor.has_several_pages()
    }

    pub async fn read_page(&mut self) -> Result<(), AwsError> {
        self.calls += 1;
        let page = self
            .source
            .list_page(&mut self.cursor, self.priority)
            .await?;
        self.certificates.extend(page);
        Ok(())
    }

    pub async fn finish(&mut self) -> Result<(), AwsError> {
        while !self.cursor.is_done() {
            if self.calls > 0 {
                tokio::time::sleep(self.spacing).await;
            }
            self.read_page().await?;
        }
        if let Some(changes) = self.source.assumed.get() {
            self.certificates
                .retain(|certificate| !changes.removed.contains(&certificate.arn));
            self.certificates.extend_from_slice(&changes.added);
        }
        let mut remembered = lock(&self.source.remembered_names);
        let mut before = std::mem::take(&mut *remembered);
        for certificate in &mut self.certificates {
            if let UnlistedNames::Unknown = certificate.unlisted_names
                && let Some((key, names)) =
                    before.remove_entry(&(certificate.arn.clone(), certificate.made_at))
            {
                certificate.unlisted_names = UnlistedNames::Remembered(names.clone());
                remembered.insert(key, names);
            }
        }
        Ok(())
    }

    /// A read that failed fails only the queries that need it.
    pub fn progress(&self, query: &CertificateQuery) -> Progress {
        let progress = certificate::choose(query, &self.certificates, certificate::now());
        if let Progress::Needs(reads) = &progress
            && let Some(failure) = reads.iter().find_map(|read| self.failures.get(read))
        {
            return Progress::Done(Err(CertificateError::Failed(failure.clone())));
        }
        progress
    }

    pub fn has(&self, arn: &str) -> bool {
        self.place(arn).is_some()
    }

    fn place(&self, arn: &str) -> Option<usize> {
        self.certificates
            .iter()
            .position(|certificate| certificate.arn == arn)
    }

    pub async fn get(
        &mut self,
        arn: &str,
        detail: Detail,
    ) -> Result<Option<Certificate>, AwsError> {
        let Some(place) = self.place(arn) else {
            return Ok(None);
        };
        let Certificate {
            unlisted_names,
            tags,
            ..
        } = &self.certificates[place];
        let lacking = [
            (!matches!(unlisted_names, UnlistedNames::None)).then_some(Read::Names(place)),
            tags.is_none().then_some(Read::Tags(place)),
        ];
        let reads: Vec<Read> = lacking
            .into_iter()
            .flatten()
            .filter(|_| detail == Detail::Full)
            .collect();
        self.read_some(&reads).await;
        match reads.iter().find_map(|read| self.failures.get(read)) {
            Some(failure) => Err(failure.clone()),
            None => Ok(Some(self.certificates[place].clone())),
        }
    }

    /// Makes the first few of `reads`.
    pub async fn read_some(&mut self, reads: &[Read]) {
        let mut seen = HashSet::new();
        let reads: Vec<Read> = reads
            .iter()
            .copied()
            .filter(|read| seen.insert(*read))
            .take(READS_AT_ONCE)
            .collect();
        self.calls += reads.len();
        let results = join_all(reads.iter().map(|&read| self.read(read))).await;
        for (read, result) in reads.into_iter().zip(results) {
            match (read, result) {
                (_, Err(failure)) => drop(self.failures.insert(read, failure)),
                (Read::Names(place), Ok(fuller)) => {
                    let certificate = &mut self.certificates[place];
                    (certificate.names, certificate.unlisted_names) =
                        (fuller.names, UnlistedNames::None);
                }
                (Read::Tags(place), Ok(fuller)) => self.certificates[place].tags = fuller.tags,
            }
        }
    }

    async fn read(&self, read: Read) -> Result<Certificate, AwsError> {
        let (Read::Names(place) | Read::Tags(place)) = read;
        let mut certificate = self.certificates[place].clone();
        if let Read::Tags(_) = read {
            certificate.tags = Some(self.source.tags(&certificate.arn, self.priority).await?);
        } else {
            certificate.names = self.source.names(&certificate.arn, self.priority).await?;
            let key = (certificate.arn.clone(), certificate.made_at);
            lock(&self.source.remembered_names).insert(key, certificate.names.as_slice().into());
        }
        Ok(certificate)
    }
}
