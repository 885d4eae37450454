//! Tests of the batch loader. They run on tokio's paused clock, so no real time passes.

use futures::future::join_all;
use tokio::time::timeout_at;

use super::*;
use crate::aws::RateLimit;

const CALL_TIME: Duration = Duration::from_millis(100);
const THROTTLED: u32 = 1000;
const BROKEN: u32 = 2000;
const HIDDEN: u32 = 3000;

/// A fake AWS lookup that takes three keys per call, and answers each key with the sequence number of that call.
struct Source {
    budget: Arc<Budget>,
    calls: Mutex<Vec<Vec<u32>>>,
}

impl Load<u32> for Source {
    type Value = usize;
    const FULL: usize = 3;

    async fn load(self: Arc<Self>, batch: &Batch<u32, usize>) -> Result<(), AwsError> {
        let keys = batch.narrow(Self::FULL, |_| true);
        self.budget.spend(batch.priority).await;
        lock(&self.calls).push(keys.clone());
        let number = lock(&self.calls).len();
        sleep(CALL_TIME).await;
        if keys.contains(&BROKEN) {
            return Err(AwsError::Forbidden { action: "test" });
        }
        if keys.contains(&THROTTLED) && number == 1 {
            return Err(AwsError::Throttled { action: "test" });
        }
        batch.answer(|key| Some(Answer::new(number, *key == HIDDEN)));
        Ok(())
    }
}

struct Rig {
    source: Arc<Source>,
    loader: Arc<BatchLoader<u32, usize>>,
}

impl Rig {
    fn new() -> Self {
        let budget = Arc::new(Budget::new(RateLimit {
            rate: 2.0,
            burst: 2,
        }));
        let loader = BatchLoader::new(&budget);
        Self {
            source: Arc::new(Source {
                budget,
                calls: Mutex::default(),
            }),
            loader,
        }
    }

    async fn ask(&self, namespace: &str, key: u32, seconds: f64) -> Result<usize, AwsError> {
        let deadline = Instant::now() + Duration::from_secs_f64(seconds);
        let load = self.loader.load(
            &self.source,
            key,
            Asker {
                namespace,
                deadline,
                admission: None,
            },
        );
        timeout_at(deadline, load)
            .await
            .unwrap_or(Err(AwsError::TooSlow))
    }

    async fn ask_all(&self, keys: &[u32]) -> Vec<Result<usize, AwsError>> {
        join_all(keys.iter().map(|&key| self.ask("shop", key, 9.0))).await
    }

    fn calls(&self) -> Vec<Vec<u32>> {
        lock(&self.source.calls).clone()
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_request_waits_for_nothing_but_its_call() {
    let began = Instant::now();
    assert_eq!(Rig::new().ask("shop", 1, 9.0).await, Ok(1));
    assert_eq!(began.elapsed(), CALL_TIME);
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_together_share_calls_and_a_key_is_asked_for_once() {
    let rig = Rig::new();
    assert_eq!(
        rig.ask_all(&[1, 2, 1, 3, 4, 2]).await,
        [1, 1, 1, 1, 2, 1].map(Ok)
    );
    assert_eq!(rig.calls(), [vec![1, 2, 3], vec![4]]);
}

#[tokio::test(start_paused = true)]
async fn while_the_watcher_waits_for_calls_the_first_of_a_wave_waits_for_the_rest() {
    let rig = Rig::new();
    let watcher = async {
        loop {
            rig.source.budget.spend(Priority::Background).await;
        }
    };
    let late = async {
        sleep(CALL_TIME).await;
        rig.ask("shop", 2, 9.0).await
    };
    tokio::select! {
        biased;
        () = watcher => {}
        _ = async { tokio::join!(rig.ask("shop", 1, 9.0), late) } => {}
    }
    assert_eq!(rig.calls(), [[1, 2]]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_comes_during_a_call_is_not_answered_by_it() {
    let rig = Rig::new();
    let late = async {
        sleep(CALL_TIME / 2).await;
        rig.ask("shop", 1, 9.0).await
    };
    assert_eq!(tokio::join!(rig.ask("shop", 1, 9.0), late), (Ok(1), Ok(2)));
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_the_answer_only_of_those_in_its_call_and_throttling_of_none() {
    let answers = Rig::new().ask_all(&[1, BROKEN, 2, 3]).await;
    assert_eq!(
        answers.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [false, false, false, true]
    );
    assert_eq!(Rig::new().ask_all(&[1, THROTTLED]).await, [Ok(2), Ok(2)]);
}

#[tokio::test(start_paused = true)]
async fn a_tentative_answer_is_given_only_by_a_second_call() {
    assert_eq!(Rig::new().ask_all(&[HIDDEN, 1]).await, [Ok(2), Ok(1)]);
}

#[tokio::test(start_paused = true)]
async fn one_who_gives_up_takes_no_call_from_another_and_gets_none_later() {
    let rig = Rig::new();
    let (quitter, patient) = tokio::join!(rig.ask("shop", HIDDEN, 0.05), rig.ask("shop", 1, 9.0));
    assert_eq!((quitter, patient), (Err(AwsError::TooSlow), Ok(1)));
    sleep(Duration::from_secs(10)).await;
    assert_eq!(rig.calls(), [[HIDDEN, 1]]);
}

#[tokio::test(start_paused = true)]
async fn namespaces_take_turns_in_a_call() {
    let rig = Rig::new();
    let keys = Vec::from_iter(10..40);
    let (_, late) = tokio::join!(rig.ask_all(&keys), rig.ask("other", 1, 9.0));
    assert_eq!((late, &rig.calls()[0]), (Ok(1), &vec![10, 1, 11]));
}

#[tokio::test(start_paused = true)]
async fn a_namespace_with_many_roles_is_refused_at_once_what_cannot_be_served_and_gives_way_to_another()
 {
    let rig = Rig::new();
    let began = Instant::now();
    let through_a_role = async |namespace: &str, key: u32| {
        let role = Rig {
            source: rig.source.clone(),
            loader: BatchLoader::new(&rig.source.budget),
        };
        (role.ask(namespace, key, 9.0).await, began.elapsed())
    };
    let other = async {
        sleep(Duration::from_millis(2200)).await;
        through_a_role("other", 0).await
    };
    let (burst, (answer, at)) = tokio::join!(
        join_all((1..=100).map(|key| through_a_role("shop", key))),
        other
    );
    assert!(
        answer.is_ok() && at < Duration::from_millis(3200),
        "{answer:?} at {at:?}"
    );
    let count = |wanted: fn(&(Result<usize, AwsError>, Duration)) -> bool| {
        burst.iter().filter(|it| wanted(it)).count()
    };
    assert_eq!(
        count(|(answer, at)| *answer == Err(AwsError::Overloaded) && at.is_zero()),
        80
    );
    assert!(count(|(answer, _)| answer.is_ok()) >= 17);
}
