//! Replacements, user edits, AWS faults and leader changes, interleaved from a seed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::arnhook::Arnhook;
use crate::rig::fake_aws::{FakeAws, Fault};
use crate::rig::rebinding::*;
use crate::rig::upstream::FINALIZER;
use crate::rig::world::World;
use crate::rig::{arn_of, by_tags};

const APPS: usize = 3;
const STEPS: usize = 60;
const ALL: &str = "/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings";

/// One binding, with what Terraform and its user have done to it.
struct App {
    name: String,
    /// The group that the listener uses, and those that it has used and that were not destroyed.
    live: String,
    lingering: Vec<String>,
    /// An idle group that has the tags in place of `live`.
    decoy: Option<String>,
    port: u16,
    label: Value,
}

#[derive(Default)]
struct History {
    /// By a group's name, when it entered service, left it, entered it again, and so on.
    listener_moves: HashMap<String, Vec<Instant>>,
    /// Each object that has stood under a binding's name: its UID, its group, and when it was first seen.
    incarnations: HashMap<String, Vec<(Value, String, Instant)>>,
}

struct Simulation<'a> {
    aws: &'a FakeAws,
    world: &'a World,
    history: &'a Mutex<History>,
    random: fastrand::Rng,
    groups_made: usize,
}

impl App {
    fn manifest(&self) -> Value {
        opted_in(&by_tags(&self.name, &format!("app={}", self.name)))
    }
}

impl Simulation<'_> {
    fn add_group(&mut self, app: &str) -> String {
        self.groups_made += 1;
        let name = format!("{app}-{}", self.groups_made);
        self.aws.add(&name, &[("app", app)]);
        name
    }

    fn move_listener(&self, app: &mut App, to: String) {
        let mut history = self.history.lock().unwrap();
        self.aws.move_listener(&app.live, &to);
        for group in [&app.live, &to] {
            history
                .listener_moves
                .entry(group.clone())
                .or_default()
                .push(Instant::now());
        }
        app.lingering.push(std::mem::replace(&mut app.live, to));
    }

    fn end_decoy(&self, app: &mut App) {
        if let Some(decoy) = app.decoy.take() {
            self.aws.change(&app.live, |group| {
                drop(group.tags.insert("app".into(), app.name.clone()))
            });
            self.aws.delete(&decoy);
        }
    }

    fn step(&mut self, app: &mut App) {
        match self.random.u8(0..10) {
            0..=2 => {
                self.end_decoy(app);
                let new = self.add_group(&app.name);
                self.move_listener(app, new);
                if self.random.bool() {
                    app.lingering
                        .drain(..)
                        .for_each(|old| self.aws.delete(&old));
                }
            }
            3 if !app.lingering.is_empty() => {
                self.end_decoy(app);
                let old = app.lingering.remove(0);
                self.move_listener(app, old);
            }
            4 if app.decoy.is_none() => {
                app.lingering
                    .drain(..)
                    .for_each(|old| self.aws.delete(&old));
                app.decoy = Some(self.add_group(&app.name));
                self.aws.change(&app.live, |group| group.tags.clear());
            }
            5..=7 => {
                let port = self.random.u16(1..);
                if self.edit(app, json!({"spec": {"serviceRef": {"port": port}}})) {
                    app.port = port;
                }
            }
            _ => {
                let label = json!(self.random.u32(..).to_string());
                if self.edit(app, json!({"metadata": {"labels": {"edit": label}}})) {
                    app.label = label;
                }
            }
        }
    }

    /// Whether it was admitted. Else the binding was terminating, or for a moment absent.
    fn edit(&self, app: &App, changes: Value) -> bool {
        let reply = self.world.patch(&app.manifest(), changes);
        assert!([200, 404, 503].contains(&reply.code), "{reply:?}");
        reply.code == 200
    }
}

/// Adds and removes upstream's finalizer, and notes each new object.
fn play_upstream(world: &World, history: &Mutex<History>, seed: u64, stopped: &AtomicBool) {
    let (mut random, give_up) = (
        fastrand::Rng::with_seed(seed),
        Instant::now() + Duration::from_secs(300),
    );
    while !stopped.load(SeqCst) && Instant::now() < give_up {
        for binding in world.list(ALL) {
            let metadata = &binding["metadata"];
            let mut history = history.lock().unwrap();
            let seen = history
                .incarnations
                .entry(metadata["name"].as_str().unwrap().into())
                .or_default();
            if seen.last().is_none_or(|(uid, ..)| *uid != metadata["uid"]) {
                seen.push((
                    metadata["uid"].clone(),
                    arn_of(&binding).split('/').nth(1).unwrap().into(),
                    Instant::now(),
                ));
            }
            drop(history);
            let finalizers = match (
                metadata["deletionTimestamp"].is_null(),
                metadata["finalizers"].is_null(),
            ) {
                (true, true) => json!([FINALIZER]),
                (false, _) if random.u8(0..6) == 0 => Value::Null,
                _ => continue,
            };
            world.patch(
                &binding,
                json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}}),
            );
        }
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// No object gave way to one on a group that was idle all its life, while its own was in service all that time.
fn assert_no_live_group_was_left_for_an_idle_one(history: &History) {
    for pair in history
        .incarnations
        .values()
        .flat_map(|seen| seen.windows(2))
    {
        let ((_, from, began), (_, to, ended)) = (&pair[0], &pair[1]);
        // An object is seen a little after it is made.
        let life = (*began - Duration::from_secs(1), *ended);
        let moves = |group: &str| {
            history
                .listener_moves
                .get(group)
                .cloned()
                .unwrap_or_default()
        };
        let served = |group: &str| {
            let [before, by_end] =
                [life.0, life.1].map(|time| moves(group).iter().filter(|at| **at < time).count());
            (before == by_end).then_some(before % 2 == 1)
        };
        assert_ne!(
            (served(from), served(to)),
            (Some(true), Some(false)),
            "{from} was left for {to}"
        );
    }
}

fn simulate(seed: u64) {
    let aws = FakeAws::start();
    // It admits as a replica that rebinds does, but can never take a Lease in a namespace that does not exist.
    let mut world = World::on_fake(&aws, &[]);
    world.stop();
    let args = ["--aws-rate=200", "--rebind", "--namespace=absent"];
    world.arnhook = Some(Arnhook::with_files(
        world.arnhook_command(),
        &world.serving_certs,
        world.port,
        &args,
    ));
    world.wait_for_webhook();
    let (history, stopped) = (Mutex::new(History::default()), AtomicBool::new(false));
    let random = fastrand::Rng::with_seed(seed);
    let mut simulation = Simulation {
        aws: &aws,
        world: &world,
        history: &history,
        random,
        groups_made: 0,
    };
    let mut apps: Vec<App> = (0..APPS)
        .map(|index| {
            let name = format!("app{index}");
            let first = simulation.add_group(&name);
            let mut app = App {
                name,
                live: String::new(),
                lingering: vec![],
                decoy: None,
                port: 80,
                label: Value::Null,
            };
            simulation.move_listener(&mut app, first);
            app.lingering.clear();
            world.create(&app.manifest()).admitted();
            app
        })
        .collect();

    std::thread::scope(|scope| {
        scope.spawn(|| play_upstream(&world, &history, seed, &stopped));
        let _stop = crate::rig::load::Stop(&stopped);
        let mut leader = start_watcher(&world, &world.url);
        for _ in 0..STEPS {
            match simulation.random.u8(0..20) {
                0 => aws.set_fault(simulation.random.choice([
                    Fault::ServerError,
                    Fault::Reset,
                    Fault::Throttle,
                ])),
                1 => {
                    leader.process.kill();
                    leader = start_watcher(&world, &world.url);
                }
                2..=5 => aws.set_fault(None),
                _ => {
                    let app = simulation.random.usize(..APPS);
                    simulation.step(&mut apps[app]);
                }
            }
            // Not a wait for anything: it sets how far the watcher gets between two steps.
            std::thread::sleep(Duration::from_millis(simulation.random.u64(0..400)));
        }
        aws.set_fault(None);
        apps.iter_mut().for_each(|app| simulation.end_decoy(app));
        for app in &apps {
            let stored = wait_for_rebind(&world, &app.manifest(), &aws.arn(&app.live));
            assert_eq!(
                stored["spec"]["serviceRef"]["port"], app.port,
                "seed {seed}: {stored}"
            );
            assert_eq!(
                stored["metadata"]["labels"]["edit"], app.label,
                "seed {seed}: {stored}"
            );
        }
    });
    assert_eq!(world.list(ALL).len(), APPS);
    let history = history.into_inner().unwrap();
    assert!(
        history.incarnations.values().map(Vec::len).sum::<usize>() > APPS,
        "seed {seed} rebinds nothing"
    );
    assert_no_live_group_was_left_for_an_idle_one(&history);
}

/// `SIMULATION_SEEDS=1,2,3` tries others.
#[test]
#[ignore = "needs make test"]
fn whatever_interleaves_each_binding_ends_on_the_right_group_with_its_last_admitted_spec() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or_else(|_| "1,2".into());
    seeds
        .split(',')
        .for_each(|seed| simulate(seed.parse().unwrap()));
}
