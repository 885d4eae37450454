//! Switches an object from its current certificates to their successors (the `--follow` feature). The rules are
//! stricter than for a first lookup, because no user asked for the change.

use std::time::{Duration, UNIX_EPOCH};

use super::choice::{Chooser, Unsettled, all, arns};
use super::{Certificate, Choice, Deferral, Held};
use crate::text::Quoted;

const EXPIRY_MARGIN_MILLIS: i64 = 14 * 24 * 3600 * 1000;

/// The current certificate and the proposed certificate for one domain.
struct Move<'a> {
    domain: &'a str,
    /// The index of the domain's current certificate in the catalog. `chosen` and `left_out` hold indexes too.
    stored: Option<usize>,
    chosen: usize,
    left_out: Vec<usize>,
}

impl<'a> Chooser<'a> {
    pub(super) fn follow(&self, held: &Held) -> Result<(Vec<usize>, Choice), Unsettled> {
        let mut moves = all(self.search.query.domains.iter().map(|domain| {
            let stored = self.stored(held, domain)?;
            let chosen = self.next(domain, stored, &[])?;
            Ok(Move {
                domain,
                stored,
                chosen: chosen.ok_or_else(|| self.not_covered(domain))?,
                left_out: Vec::new(),
            })
        }))?;
        let chosen =
            |moves: &[Move<'_>]| -> Vec<usize> { moves.iter().map(|step| step.chosen).collect() };
        let wanted = arns(self.catalog, &chosen(&moves));

        // A domain's switch may be safe only because another domain's new certificate covers some host. Rejecting that
        // certificate makes the switch unsafe, so check all switches again after each rejection.
        let mut first_harm = None;
        loop {
            let positions = chosen(&moves);
            let mut is_settled = true;
            for step in &mut moves {
                if let Some(stored) = step.stored
                    && let Some(harm) = self.harm(stored, step.chosen, &positions)?
                {
                    step.left_out.push(step.chosen);
                    step.chosen = self
                        .next(step.domain, step.stored, &step.left_out)?
                        .unwrap_or(stored);
                    first_harm.get_or_insert(harm);
                    is_settled = false;
                }
            }
            if is_settled {
                break;
            }
        }

        let mut positions = chosen(&moves);
        let mut choice = Choice {
            arns: arns(self.catalog, &positions),
            ..Choice::default()
        };
        if held.domains == self.search.query.domains && !held.is_the_same_as(&choice.arns) {
            // The new list can omit a current certificate even though no domain switched away from it, so check the
            // whole list for hosts that would lose their certificate.
            let mut harm = self.unknown_marks();
            for position in self
                .positions(held)
                .filter(|&position| self.works(position))
            {
                harm = harm.or(self.dropped_host(position, &positions)?);
            }
            if harm.is_some() {
                first_harm = harm;
                positions = self.positions(held).collect();
                choice.arns.clone_from(&held.arns);
            }
        }
        choice.deferral = first_harm
            .filter(|_| held.is_the_same_as(&choice.arns))
            .map(|why| Deferral { arns: wanted, why });
        Ok((positions, choice))
    }

    fn positions(&self, held: &Held) -> impl Iterator<Item = usize> {
        held.arns
            .iter()
            .filter_map(|arn| self.catalog.position(arn))
    }

    fn works(&self, position: usize) -> bool {
        self.catalog.certificates[position]
            .fault(self.catalog.now)
            .is_none()
    }

    /// Returns which of the object's current certificates serves `domain`, or `None` for a newly added domain. The
    /// first domain keeps the listener's default certificate, even if another current certificate also covers it.
    fn stored(&self, held: &Held, domain: &str) -> Result<Option<usize>, Unsettled> {
        let Some(domain_index) = held.domains.iter().position(|other| other == domain) else {
            return Ok(None);
        };
        let mut covering = Vec::new();
        for position in self.positions(held) {
            covering.extend(self.covers(position, domain)?.then_some(position));
        }
        let default = held.arns.first().and_then(|arn| self.catalog.position(arn));
        Ok(default
            .filter(|position| domain_index == 0 && covering.contains(position))
            .or_else(|| {
                covering
                    .into_iter()
                    .min_by_key(|&position| self.rank(position, domain))
            }))
    }

    /// Returns the certificate that `domain` should use next. While the current certificate is still eligible, only a
    /// newer certificate with the same `DomainName` can replace it.
    fn next(
        &self,
        domain: &str,
        stored: Option<usize>,
        left_out: &[usize],
    ) -> Result<Option<usize>, Unsettled> {
        let kept = match stored {
            Some(stored) => self.best(domain, |position| position == stored)?,
            None => None,
        };
        let certificates = self.catalog.certificates;
        self.best(domain, |position| {
            !left_out.contains(&position)
                && kept.is_none_or(|kept| {
                    position == kept || succeeds(&certificates[position], &certificates[kept])
                })
        })
    }

    /// Returns the reason why switching from the certificate `stored` to `chosen` is unsafe, if it is. `all_chosen` are
    /// the listener's certificates after the switch.
    fn harm(
        &self,
        stored: usize,
        chosen: usize,
        all_chosen: &[usize],
    ) -> Result<Option<String>, Unsettled> {
        if stored == chosen || !self.works(stored) {
            return Ok(None);
        }
        let [old, new] = [stored, chosen].map(|position| &self.catalog.certificates[position]);
        let latest = old
            .not_after
            .unwrap_or(i64::MAX)
            .min(self.catalog.now + EXPIRY_MARGIN_MILLIS);
        let expiry = new.not_after.filter(|end| *end < latest).map(|end| {
            let end = UNIX_EPOCH + Duration::from_millis(end.unsigned_abs());
            format!(
                "{} expires at {}, sooner than the certificate in use",
                new.shown(),
                humantime::format_rfc3339_seconds(end)
            )
        });
        Ok(self
            .unknown_marks()
            .or(expiry)
            .or(self.dropped_host(stored, all_chosen)?))
    }

    fn dropped_host(
        &self,
        stored: usize,
        all_chosen: &[usize],
    ) -> Result<Option<String>, Unsettled> {
        for host in self.uncovered_hosts(all_chosen)? {
            if self.covers(stored, host)? {
                return Ok(Some(format!(
                    "the host {} would lose its certificate",
                    Quoted(host)
                )));
            }
        }
        Ok(None)
    }

    fn unknown_marks(&self) -> Option<String> {
        let failure = self.catalog.exclusions_failure?;
        Some(format!(
            "arnhook could not read which certificates are retired or belong to the controller: {failure}"
        ))
    }
}

fn succeeds(new: &Certificate, old: &Certificate) -> bool {
    new.domain_name == old.domain_name && new.made_at > old.made_at
}

#[cfg(test)]
mod tests {
    use crate::resources::certificate::choice::tests::{Case, chosen};

    #[test]
    fn a_stored_certificate_is_left_for_its_successor_or_once_it_is_no_candidate() {
        for (domains, listing, expected) in [
            ("s.x.com", "a s.x.com;b s.x.com newer", "b"),
            ("s.x.com", "a s.x.com newer;b s.x.com", "a"),
            ("s.x.com", "a *.x.com;b s.x.com newer", "a"),
            ("s.x.com", "a s.x.com;b t.x.com,s.x.com newer", "a"),
            ("s.x.com", "a s.x.com;b s.x.com newer ec", "a"),
            ("s.x.com", "a s.x.com;b s.x.com newer retired", "a"),
            ("s.x.com", "a s.x.com retired;b s.x.com ec", "b"),
            ("s.x.com", "a s.x.com retired;b *.x.com", "b"),
            ("s.x.com", "a s.x.com expired;b *.x.com soon", "b"),
            ("s.x.com", "b *.x.com", "b"),
            ("s.x.com", "a y.com cut;b s.x.com", "[Names(0)]"),
            // The domain that is new gets a full lookup.
            (
                "t.x.com,s.x.com",
                "a *.x.com;b s.x.com newer;c t.x.com",
                "c,a",
            ),
        ] {
            let case = Case {
                held: Some(("a", "s.x.com")),
                ..Case::new(domains, listing)
            };
            assert_eq!(chosen(&case), expected, "{listing}");
        }
    }

    #[test]
    fn the_default_stays_though_another_domains_certificate_covers_it_better() {
        let domains = "s.x.com,t.x.com";
        let case = Case {
            held: Some(("a,b", domains)),
            ..Case::new(domains, "a *.x.com;b t.x.com,s.x.com newer")
        };
        assert_eq!(chosen(&case), "a,b");
    }

    #[test]
    fn a_move_that_would_do_harm_is_deferred_and_stays_so() {
        let lost = r#"deferred: the host "w.x.com" would lose"#;
        for (domains, held, listing, expected, words) in [
            ("x.com", "a", "a x.com,w.x.com;b x.com newer", "a", lost),
            ("x.com", "a", "a x.com,w.x.com retired;b x.com", "a", lost),
            (
                "x.com,y.com",
                "a",
                "a x.com,y.com,w.x.com;b x.com,y.com newer",
                "a",
                lost,
            ),
            (
                "x.com,s.x.com",
                "b,a",
                "a *.x.com;b x.com,s.x.com",
                "b,a",
                lost,
            ),
            (
                "x.com",
                "a",
                "a x.com;b x.com newer soon",
                "a",
                "b expires at 1970-01-01T00:00:01Z",
            ),
            ("x.com", "a", "a x.com soon;b x.com newer soon", "b", ""),
            ("x.com", "a", "a x.com;b x.com newer", "b", ""),
            ("x.com", "a", "a x.com,w.x.com expired;b x.com", "b", ""),
            (
                "x.com",
                "a",
                "a x.com,w.x.com retired;b x.com;c *.x.com,x.com ec",
                "c",
                "",
            ),
            (
                "x.com,s.x.com",
                "a,c",
                "a x.com,w.x.com;b x.com newer;c *.x.com",
                "b,c",
                "",
            ),
        ] {
            let case = Case {
                held: Some((held, domains)),
                hosts: &["w.x.com"],
                ..Case::new(domains, listing)
            };
            let answer = chosen(&case);
            let (arns, rest) = answer.split_once(' ').unwrap_or((&answer, ""));
            assert!(
                arns == expected
                    && rest.contains(words)
                    && rest.contains("deferred") != words.is_empty(),
                "{listing}: {answer}"
            );
        }
    }

    #[test]
    fn without_the_marks_following_keeps_the_stored_value() {
        for (domains, listing, expected) in [
            (
                "x.com",
                "a x.com;b x.com newer",
                "a deferred: arnhook could not read",
            ),
            ("x.com", "b x.com", "a deferred: arnhook could not read"),
            ("x.com,y.com", "a x.com;b x.com newer;c y.com", "a,c"),
        ] {
            let case = Case {
                held: Some(("a", "x.com")),
                knows_marks: false,
                ..Case::new(domains, listing)
            };
            assert!(
                chosen(&case).starts_with(expected),
                "{listing}: {}",
                chosen(&case)
            );
        }
    }
}
