//! Holding every binding against AWS: one listing for each role, and a direct lookup for each change.

use std::collections::HashMap;

use futures::future::join_all;
use tokio::time::Instant;

use super::Stored;
use crate::aws::Aws;
use crate::decide::state::{Finding, State};
use crate::target_group::{GroupArn, Role, Selector};

/// A binding's position, with the parts of it that can be looked up.
struct Question<'a> {
    index: usize,
    bound: &'a GroupArn,
    selector: &'a Selector,
}

/// A finding for each binding. `is_known` says which findings are old news and need no confirming.
pub async fn sweep(
    aws: &Aws,
    bindings: &[Stored],
    is_known: impl Fn(&Stored, &Finding) -> bool,
    deadline: Instant,
) -> Vec<Finding> {
    let mut findings = vec![Finding::without_arn(); bindings.len()];
    let mut by_role: HashMap<Option<&Role>, Vec<Question<'_>>> = HashMap::new();
    for (index, binding) in bindings.iter().enumerate() {
        match (&binding.bound, &binding.selector, &binding.role) {
            (None, ..) => {}
            (_, _, Err(error)) => findings[index] = Finding::unknown(error.to_string()),
            (_, None, _) => findings[index] = Finding::unknown("the name inside its ARN is not one that AWS allows"),
            (Some(bound), Some(selector), Ok(role)) => {
                by_role.entry(role.as_ref()).or_default().push(Question { index, bound, selector });
            }
        }
    }
    let is_known = |index: usize, finding: &Finding| is_known(&bindings[index], finding);
    let accounts =
        by_role.into_iter().map(|(role, questions)| sweep_account(aws, role, questions, &is_known, deadline));
    for (index, finding) in join_all(accounts).await.into_iter().flatten() {
        findings[index] = finding;
    }
    findings
}

async fn sweep_account(
    aws: &Aws,
    role: Option<&Role>,
    questions: Vec<Question<'_>>,
    is_known: &impl Fn(usize, &Finding) -> bool,
    deadline: Instant,
) -> Vec<(usize, Finding)> {
    let groups = aws.target_groups(role);
    let selectors: Vec<Selector> = questions.iter().map(|question| question.selector.clone()).collect();
    let answers = match groups.survey(&selectors, deadline).await {
        Ok(answers) => answers,
        Err(failure) => {
            return questions.iter().map(|question| (question.index, Finding::unknown(failure.to_string()))).collect();
        }
    };
    let groups = &groups;
    let findings = questions.iter().zip(answers).map(|(question, answer)| async move {
        let mut finding = Finding::from_answer(question.bound, answer);
        if matches!(finding.state, State::Replaced | State::Missing) {
            if let Some(unknown) =
                if_elsewhere(aws, role, question.bound, finding.current.as_ref().map(|group| &group.arn)).await
            {
                finding = unknown;
            } else if !is_known(question.index, &finding) {
                finding = Finding::from_answer(question.bound, groups.confirm(question.selector, deadline).await);
            }
        }
        (question.index, finding)
    });
    join_all(findings).await
}

/// `Unknown`, unless `bound` is known to be in the account and region where we looked. A group `found`
/// there shows which account that is, without STS.
pub(super) async fn if_elsewhere(
    aws: &Aws,
    role: Option<&Role>,
    bound: &GroupArn,
    found: Option<&GroupArn>,
) -> Option<Finding> {
    let in_that_account = match (found, role) {
        (Some(found), _) => found.as_str(),
        (None, Some(role)) => role.arn(),
        (None, None) => match aws.identity().await {
            Ok(identity) => identity,
            Err(failure) => {
                return Some(Finding::unknown(format!("could not tell which account arnhook looks in: {failure}")));
            }
        },
    };
    Finding::if_elsewhere(bound, in_that_account, aws.region())
}
