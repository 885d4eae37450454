//! Fetches the AWS data (the facts) that the admission rules have asked for.

use futures::future::{BoxFuture, FutureExt, join_all};

use crate::aws::{Asker, Aws};
use crate::resources::target_group::LookupError;
use crate::resources::{AwsLocation, Facts, Need, Role, Table};

impl Aws {
    /// Looks up every unanswered query in `facts` concurrently, and stores the answers there.
    pub async fn look_up(&self, facts: &mut Facts, asker: Asker<'_>) {
        let deadline = asker.deadline;
        let Facts {
            groups,
            groups_by_arn,
            group_tags,
            targets,
            own_targets: _,
            load_balancers,
            certificates,
            certificates_by_arn,
            certificate_listing,
            locations,
        } = facts;
        let deadline_for = |need: Need| match need {
            Need::ForVerdict => deadline,
            Need::ForWarning => asker.for_extras().deadline,
        };
        let mut lookups = Lookups::default();
        lookups.add(groups, |role, selector| async move {
            let (account, _permit) = self.account_for_lookup(role).map_err(LookupError::Failed)?;
            account.target_groups.find(selector, asker).await
        });
        lookups.add(groups_by_arn, |role, arn| async move {
            let (account, _permit) = self.account_for_lookup(role)?;
            account.target_groups.get(arn, asker).await
        });
        lookups.add(group_tags, |role, (arn, need)| async move {
            let (account, _permit) = self.account_for_lookup(role)?;
            account
                .target_groups
                .tags(
                    arn,
                    Asker {
                        deadline: deadline_for(*need),
                        ..asker
                    },
                )
                .await
        });
        lookups.add(targets, |role, arn| async move {
            let (account, _permit) = self.account_for_lookup(role)?;
            account
                .target_groups
                .targets_for_admission(arn, asker)
                .await
        });
        lookups.add(load_balancers, |role, arn| async move {
            let (account, _permit) = self.account_for_lookup(role)?;
            account.load_balancers.get(arn, asker).await
        });
        lookups.add(certificates, |role, search| async move {
            self.account(role).certificates.find(search, asker).await
        });
        lookups.add(certificates_by_arn, |role, (arn, detail)| async move {
            self.account(role)
                .certificates
                .get(arn, *detail, asker)
                .await
        });
        lookups.add(certificate_listing, |role, ()| async move {
            self.account(role).certificates.all(asker).await
        });
        lookups.add(locations, |role, failure| async move {
            AwsLocation {
                is_users: asker.admission.is_none(),
                ..self.location(role, failure.as_ref(), deadline).await
            }
        });
        join_all(lookups.0).await;
    }
}

/// The pending AWS lookups. Each is boxed, so that a request uses memory only for the lookups that it makes.
#[derive(Default)]
struct Lookups<'a>(Vec<BoxFuture<'a, ()>>);

impl<'a> Lookups<'a> {
    fn add<Q, A, F>(
        &mut self,
        table: &'a mut Table<Q, A>,
        look_up: impl Fn(Option<&'a Role>, &'a Q) -> F,
    ) where
        Q: PartialEq,
        A: Clone + Send,
        F: Future<Output = A> + Send + 'a,
    {
        for entry in table.unanswered() {
            let answer = &mut entry.answer;
            self.0.push(
                look_up(entry.role.as_ref(), &entry.query)
                    .map(|found| *answer = Some(found))
                    .boxed(),
            );
        }
    }
}
