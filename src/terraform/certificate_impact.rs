//! Works out how a Terraform plan affects the certificates that a Kubernetes object uses today.

use super::certificates::{Former, PlannedCertificates};
use super::resource::Action;
use super::{Afterwards, Impact, Plan};
use crate::kinds::certificates::annotations::DOMAINS;
use crate::kinds::certificates::rules::Usage;
use crate::resources::certificate::{
    self, Catalog, Certificate, CertificateQuery, CertificateSearch, Choice, Domains, Held,
    Progress, RETIRED,
};
use crate::verdict::Concern;

impl Plan {
    /// Returns the effect on an object if the plan replaces, deletes or retags one of its certificates. `follows` says
    /// whether arnhook runs with `--follow`, and so switches objects to newer certificates.
    pub fn impact_on_certificates(
        &self,
        usage: &Usage,
        afterwards: Afterwards,
        follows: bool,
    ) -> Option<Impact> {
        let planned = &self.certificates;
        let search = usage
            .search
            .as_ref()
            .and_then(|search| planned.within_the_plan(search));
        let today = match &search {
            Some(search) if usage.held.is_empty() => choose(search, &planned.before())?.arns,
            _ => usage.held.clone(),
        };
        let is_hit = |former: &&Former| {
            today.contains(&former.certificate.arn)
                && (former.action.deletes()
                    || search
                        .as_ref()
                        .is_some_and(|search| planned.is_retagged_away(former, search)))
        };
        let search_to_follow = search.as_ref().filter(|_| !usage.is_set_by_manifest);
        let judge = |former: &Former| {
            planned.impact_of_change(former, search_to_follow, &today, afterwards, follows)
        };
        Impact::gravest(planned.former.iter().filter(is_hit).map(judge))
    }
}

impl PlannedCertificates {
    /// Returns the effect of one certificate's change on an object. `today` lists the object's current certificates.
    /// `search` is `None` if the manifest sets their ARNs itself.
    fn impact_of_change(
        &self,
        former: &Former,
        search: Option<&CertificateSearch>,
        today: &[String],
        afterwards: Afterwards,
        follows: bool,
    ) -> Impact {
        let verb = match former.action {
            Action::Replace { .. } => "replaces",
            Action::Update => "retags",
            _ => "deletes",
        };
        let change = format!(
            "the plan {verb} certificate {}, which this object uses",
            former.certificate.shown()
        );
        let stays = |why: &str| {
            Impact::new(
                Concern::CertificateOutage,
                format!("{change}. The object will not switch certificates, because {why}"),
            )
        };
        let moves =
            |words: &str| Impact::new(Concern::CertificateChanges, format!("{change}. {words}"));
        let Some(search) = search else {
            return stays(&format!(
                "its manifest holds the ARN. Remove the ARN, and set only the annotation {DOMAINS}"
            ));
        };
        let held = Held {
            arns: today.to_vec(),
            domains: search.query.domains.clone(),
        };
        let following = choose(
            &CertificateSearch {
                held: Some(held),
                ..search.clone()
            },
            &self.during(true),
        );
        let has_another =
            afterwards == Afterwards::Found || choose(search, &self.during(false)).is_some();
        let is_unknown = |(new, _): &(Certificate, String)| {
            new.names.is_empty() && new.planned == former.certificate.planned
        };
        let words = match following {
            Some(choice) if !choice.arns.contains(&former.certificate.arn) => {
                "The object will switch to the new certificate"
            }
            None if has_another => "The object will switch to the new certificate",
            Some(Choice {
                deferral: Some(deferral),
                ..
            }) => return stays(&deferral.why),
            _ if self.uncertain.iter().any(is_unknown) => {
                "The new certificate's domains are not known yet, so the object may not be able to switch to it"
            }
            _ if has_another => {
                return stays(&format!(
                    "arnhook switches only to a newer certificate with the same domain name, and ACM does not delete a \
                     certificate that is in use. Add the new certificate as a second resource, give the old one the tag \
                     {RETIRED}, and remove the old one in a later apply"
                ));
            }
            _ => return stays("no other certificate matches its annotations"),
        };
        if follows {
            moves(words)
        } else {
            stays(
                "arnhook runs without --follow (the chart's value follow.enabled). If following is enabled, pass --values or --follow to arnhook check",
            )
        }
    }

    fn before(&self) -> Vec<Certificate> {
        let former = self.former.iter().filter(|former| !former.is_elsewhere);
        self.unchanged
            .iter()
            .chain(former.map(|former| &former.certificate))
            .cloned()
            .collect()
    }

    /// Returns the certificates that exist during the apply, once ACM has issued the new certificates. `has_old_ones`
    /// includes the certificates that the plan deletes, which remain until nothing uses them.
    fn during(&self, has_old_ones: bool) -> Vec<Certificate> {
        let issued = |certificate: &Certificate| match certificate.status.as_str() {
            "" => Certificate {
                status: "ISSUED".to_owned(),
                ..certificate.clone()
            },
            _ => certificate.clone(),
        };
        let old = self
            .former
            .iter()
            .filter(|former| has_old_ones && former.action.deletes() && !former.is_elsewhere);
        let all = self.unchanged.iter().chain(&self.changed);
        all.chain(old.map(|former| &former.certificate))
            .map(issued)
            .collect()
    }

    /// Narrows `search` to the domains that the plan's certificates cover today. Returns `None` if the plan changes no
    /// certificate for any of the domains.
    fn within_the_plan(&self, search: &CertificateSearch) -> Option<CertificateSearch> {
        let domains = || search.query.domains.iter();
        domains().find(|domain| {
            self.former
                .iter()
                .any(|former| former.certificate.covers(domain))
        })?;
        let only = |domains: &str| {
            let query = CertificateQuery {
                domains: Domains::parse(domains).ok()?,
                tags: search.query.tags.clone(),
            };
            Some(CertificateSearch {
                query,
                ..search.clone()
            })
        };
        let before = self.before();
        // Count retired certificates too. arnhook no longer chooses them, but an object may still use one.
        let is_known = |domain: &&str| {
            let fits = |certificate: &Certificate| {
                certificate.covers(domain)
                    && certificate.tags.iter().all(|tags| search.admits(tags))
            };
            before.iter().any(fits)
        };
        only(&Vec::from_iter(domains().filter(is_known)).join(","))
    }

    fn is_retagged_away(&self, former: &Former, search: &CertificateSearch) -> bool {
        let is_candidate = |certificate: &Certificate| {
            certificate.tags.iter().all(|tags| search.admits(tags))
                && certificate
                    .exclusion(search.listener, certificate::now())
                    .is_none()
        };
        let is_it = |certificate: &&Certificate| certificate.arn == former.certificate.arn;
        is_candidate(&former.certificate)
            && self
                .changed
                .iter()
                .find(is_it)
                .is_some_and(|after| !is_candidate(after))
            && !self
                .uncertain
                .iter()
                .any(|(certificate, _)| is_it(&certificate))
    }
}

fn choose(search: &CertificateSearch, certificates: &[Certificate]) -> Option<Choice> {
    let catalog = Catalog {
        certificates,
        exclusions_failure: None,
        now: certificate::now(),
    };
    match certificate::choose(search, catalog) {
        Progress::Done(result) => result.ok(),
        Progress::Needs(_) => None,
    }
}
