//! Reports the progress of a rebind to the user, by polling the binding and its Events.

use std::time::Duration;

use kube::Client;
use tokio::time::{Instant, sleep};

use super::{read, refused, say};
use crate::commands::outcome::{Error, Exit};
use crate::commands::shell::Shell;
use crate::commands::survey::{Event, Events};
use crate::kinds::Kind;
use crate::kinds::binding::Stored;
use crate::kinds::binding::annotations::REBIND_TO;
use crate::kinds::next_step::Command;
use crate::resources::Scope;
use crate::watch::Reason;

const PAUSE: Duration = Duration::from_millis(250);
/// How long to wait for the Event that explains a refused rebind. The wait is needed because arnhook removes the
/// `rebind-to` annotation before it records the Event.
const EVENT_WAIT: Duration = Duration::from_secs(3);

const ASKED: &str = "The request is stored, and waits for arnhook to start the rebind. Interrupting this command does not cancel it.";
const DELETING: &str =
    "The old binding is being deleted, and waits for the controller's finalizer.";
const GONE: &str = "The old binding is gone.";

/// Prints a rebind's progress until it ends. `asked` is the requested ARN, and `known` holds the earlier Events.
pub async fn until_done(
    client: &Client,
    old: &Stored,
    asked: &str,
    mut known: Events,
    deadline: Instant,
    shell: &Shell,
) -> Result<Exit, Error> {
    let Stored {
        namespace, name, ..
    } = old;
    let mut stage = "";
    let mut removed_at = None;
    let mut failure: Option<String> = None;
    loop {
        let live = read(client, old.binding_api, &Scope::default(), namespace, name).await?;
        let events = Events::of_one(client, namespace, name).await;
        let is_news = |event: &&Event| event.is(Reason::RebindFailed) && !known.all.contains(event);
        let news = events
            .on(Kind::Binding(old.binding_api), namespace, name)
            .rfind(is_news)
            .map(|event| event.message.clone());
        failure = news.clone().or(failure);
        known = events;
        let now = match &live {
            Some(new) if new.uid != old.uid => {
                let arn = new.bound.as_ref().ok_or_else(|| {
                    refused("someone else recreated the binding before arnhook did, with no ARN")
                })?;
                if arn.as_str() != asked.trim() {
                    return Err(refused(format!(
                        "{namespace}/{name} is now bound to {arn}, and not to the group that you asked for. Another \
                         request came later, or that group was replaced meanwhile"
                    )));
                }
                return say(&format!("{namespace}/{name} is now bound to {arn}."))
                    .map(|()| Exit::Passed);
            }
            Some(live) if live.is_being_deleted => DELETING,
            Some(live) if live.rebind_request.is_none() => {
                if failure.is_some()
                    || removed_at.get_or_insert_with(Instant::now).elapsed() > EVENT_WAIT
                {
                    return Err(refused(failure.as_deref().unwrap_or(
                        "the rebind request was removed from the binding, and no Event says why",
                    )));
                }
                stage
            }
            Some(_) => ASKED,
            None => GONE,
        };
        if std::mem::replace(&mut stage, now) != now {
            say(now)?;
        }
        if let Some(news) = news {
            say(&news)?;
        }
        if Instant::now() > deadline {
            return Err(unfinished(old, stage, shell));
        }
        sleep(PAUSE).await;
    }
}

fn unfinished(old: &Stored, stage: &str, shell: &Shell) -> Error {
    Error::Unfinished(if stage == ASKED {
        format!(
            "no replica has taken up the request, but the rebind may still start. To find out why, run: {}. To withdraw the request, run: {}",
            shell.line(&Command::Doctor),
            shell.line(&Command::Kubectl(format!(
                "{} {REBIND_TO}-",
                old.kubectl("annotate")
            )))
        )
    } else {
        let status = shell.status(&old.namespace, &old.name);
        format!("the rebind has not finished, and arnhook keeps trying. To see why, run: {status}")
    })
}
