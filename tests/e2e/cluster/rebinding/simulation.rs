//! Replacements, health checks, new pods, a second cluster's groups, user edits, uninstalls, AWS faults and leader changes, interleaved from a seed.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::arnhook::Arnhook;
use crate::rig::aws::fake::{FakeAws, Fault, Target};
use crate::rig::controller::webhooks::FINALIZER;
use crate::rig::features::rebinding::*;
use crate::rig::kubernetes::cluster::reference;
use crate::rig::world::World;
use crate::rig::{arn_of, by_tags, merged, until};

const APPS: usize = 3;
const STEPS: usize = 80;
const UNINSTALLS: usize = 2;

/// The start of the name of each of the second cluster's groups.
const THEIRS: &str = "theirs";
const ALL: &str = "/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings";

/// One binding, with what Terraform and its user have done to it.
struct App {
    name: String,
    /// The group that the listener uses, and those that it has used and that were not destroyed.
    live: String,
    lingering: Vec<String>,
    /// An idle group that has the tags in place of `live`.
    decoy: Option<String>,
    /// The second cluster's group, which is in service and has the same tags.
    theirs: Option<String>,
    port: u16,
    label: Value,
}

/// One of the objects that have stood under a binding's name.
struct Incarnation {
    uid: Value,
    group: String,
    /// It was made between these two.
    last_missed: Instant,
    first_seen: Instant,
    /// The controller's finalizer was on it, and has not run.
    awaits_finalizer: bool,
}

#[derive(Default)]
struct History {
    /// By a group's name, when it entered service, left it, entered it again, and so on.
    listener_moves: HashMap<String, Vec<Instant>>,
    incarnations: HashMap<String, Vec<Incarnation>>,
    /// The groups that a binding left without the finalizer's emptying them, though they existed.
    left_full: Vec<String>,
}

struct Simulation<'a> {
    aws: &'a FakeAws,
    world: &'a World,
    history: &'a Mutex<History>,
    random: fastrand::Rng,
    groups_made: usize,
    pod: u8,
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
        if self.random.bool() {
            self.prefill(&name);
        }
        name
    }

    fn prefill(&self, group: &str) {
        self.aws.change(group, |group| {
            group.targets = vec![Target {
                state: "initial",
                ..Target::healthy(&self.address())
            }]
        });
    }

    fn address(&self) -> String {
        format!("10.0.0.{}", self.pod)
    }

    /// The second cluster's stack comes. Later ours is destroyed and made anew, and theirs may scale to zero and go.
    fn step_of_second_cluster(&mut self, app: &mut App) {
        let Some(theirs) = app.theirs.take() else {
            self.groups_made += 1;
            let name = format!("{THEIRS}-{}", self.groups_made);
            self.aws.add_with(&name, |group| {
                group.tags = [("app".into(), app.name.clone())].into();
                group.targets = vec![Target::healthy("10.9.9.9")];
                group.in_service = true;
            });
            app.theirs = Some(name);
            return;
        };
        self.end_decoy(app);
        self.aws.set_fault(None);
        self.move_listener(app, String::new());
        app.lingering
            .drain(..)
            .for_each(|old| self.aws.delete(&old));
        // Until a watcher has seen their targets, nothing can tell their empty group from a new one of ours.
        until("a watcher has seen their targets", || {
            let found = self.world.find(&app.manifest());
            let record_says = |record: &Value| {
                record.to_string().contains("contested") && record.to_string().contains(&app.name)
            };
            is_contested(self.world, &app.manifest())
                || records(self.world).iter().any(record_says)
                || found.is_some_and(|found| arn_of(&found).contains(THEIRS))
        });
        self.aws.change(&theirs, |group| group.targets.clear());
        self.pause();
        self.aws.delete(&theirs);
        let new = self.add_group(&app.name);
        self.prefill(&new);
        self.move_listener(app, new);
        app.lingering.clear();
    }

    /// Installs one more application, replaces its group, and uninstalls it at some point of the rebind.
    fn uninstall_during_a_rebind(&mut self) -> Value {
        let name = format!("passing{}", self.groups_made);
        let old = self.add_group(&name);
        self.aws.change(&old, |group| group.targets.clear());
        let manifest = merged(
            &opted_in(&by_tags(&name, &format!("app={name}"))),
            json!({"spec": {"serviceRef": {"name": name}}}),
        );
        let service = merged(
            &reference("v1", "Service", "default", &name),
            json!({"spec": {"clusterIP": "None", "ports": [{"port": 80}]}}),
        );
        self.world.create(&service).admitted();
        until("it is installed", || {
            self.world.create(&manifest).code == 200
        });
        self.aws.change(&old, |group| group.tags.clear());
        let new = format!("{name}-new");
        self.aws.add(&new, &[("app", &name)]);
        until("its rebind has begun", || {
            let has_record = records(self.world)
                .iter()
                .any(|record| record.to_string().contains(&new));
            has_record
                || self
                    .world
                    .find(&manifest)
                    .is_some_and(|found| arn_of(&found).contains(&new))
        });
        self.world.delete(&service).admitted();
        // A create that is already on its way cannot be called back. That gap is documented, so it is left out here.
        std::thread::sleep(Duration::from_millis(500));
        self.world.delete(&manifest);
        manifest
    }

    /// Not a wait for anything: it sets how far the watcher gets between two steps.
    fn pause(&mut self) {
        std::thread::sleep(Duration::from_millis(self.random.u64(0..400)));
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

    fn step(&mut self, app: &mut App, spare_the_watcher: impl FnOnce()) {
        match self.random.u8(0..17) {
            13..=14 => self.aws.change(&app.live, |group| {
                group
                    .targets
                    .iter_mut()
                    .for_each(|target| target.state = "healthy")
            }),
            15..=16 => {
                self.pod += 1;
                set_endpoint(self.world, &self.address());
                if let Some(old) = app.lingering.pop() {
                    self.end_decoy(app);
                    self.move_listener(app, old);
                }
            }
            10..=11 => {
                spare_the_watcher();
                self.step_of_second_cluster(app);
            }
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
            4 | 12 if app.decoy.is_none() => {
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

/// Adds and removes the controller's finalizer, and notes each new object.
fn play_controller(
    aws: &FakeAws,
    world: &World,
    history: &Mutex<History>,
    mut last_listed: Instant,
    seed: u64,
    stopped: &AtomicBool,
) {
    let (mut random, give_up) = (
        fastrand::Rng::with_seed(seed),
        Instant::now() + Duration::from_secs(300),
    );
    while !stopped.load(SeqCst) && Instant::now() < give_up {
        let last_missed = std::mem::replace(&mut last_listed, Instant::now());
        for binding in world.list(ALL) {
            let metadata = &binding["metadata"];
            let mut history = history.lock().unwrap();
            let History {
                incarnations,
                left_full,
                ..
            } = &mut *history;
            let seen = incarnations
                .entry(metadata["name"].as_str().unwrap().into())
                .or_default();
            if seen.last().is_none_or(|last| last.uid != metadata["uid"]) {
                let exists = |last: &&Incarnation| {
                    aws.state()
                        .groups
                        .iter()
                        .any(|group| group.name == last.group)
                };
                left_full.extend(
                    seen.last()
                        .filter(|last| last.awaits_finalizer)
                        .filter(exists)
                        .map(|last| last.group.clone()),
                );
                seen.push(Incarnation {
                    awaits_finalizer: false,
                    uid: metadata["uid"].clone(),
                    group: arn_of(&binding).split('/').nth(1).unwrap().into(),
                    last_missed,
                    first_seen: Instant::now(),
                });
            }
            let current = seen.last_mut().unwrap();
            current.awaits_finalizer =
                metadata["finalizers"].is_array() && metadata["deletionTimestamp"].is_null();
            let group = current.group.clone();
            drop(history);
            let finalizers = match (
                metadata["deletionTimestamp"].is_null(),
                metadata["finalizers"].is_null(),
            ) {
                (true, true) => json!([FINALIZER]),
                (false, _) if random.u8(0..6) == 0 => {
                    let mut state = aws.state();
                    state
                        .groups
                        .iter_mut()
                        .filter(|left| left.name == group)
                        .for_each(|left| left.targets.clear());
                    Value::Null
                }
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

/// Each move onto the second cluster's group, and each off a group that was in service for all of the object's life
/// to one that never was in that time.
fn wrong_moves(history: &History) -> Vec<String> {
    let is_wrong = |from: &Incarnation, to: &Incarnation| {
        let served = |group: &str| {
            let moves = history.listener_moves.get(group).into_iter().flatten();
            let [before, by_end] = [from.last_missed, to.first_seen]
                .map(|time| moves.clone().filter(|at| **at < time).count());
            (before == by_end).then_some(before % 2 == 1)
        };
        to.group.starts_with(THEIRS)
            || (served(&from.group), served(&to.group)) == (Some(true), Some(false))
    };
    let moves = history
        .incarnations
        .values()
        .flat_map(|seen| seen.windows(2));
    moves
        .filter(|pair| is_wrong(&pair[0], &pair[1]))
        .map(|pair| format!("{} to {}", pair[0].group, pair[1].group))
        .collect()
}

#[test]
fn a_live_group_that_is_left_for_an_idle_one_is_noticed_however_soon_after_the_last_rebind() {
    let start = Instant::now();
    let at = |millis: u64| start + Duration::from_millis(millis);
    let incarnation = |group: &str, millis: u64| Incarnation {
        uid: Value::Null,
        group: group.into(),
        last_missed: at(millis),
        first_seen: at(millis + 30),
        awaits_finalizer: false,
    };
    let history = History {
        listener_moves: [("live".into(), vec![at(0)])].into(),
        incarnations: [(
            "web".into(),
            vec![incarnation("live", 100), incarnation("idle", 200)],
        )]
        .into(),
        ..History::default()
    };
    assert_eq!(wrong_moves(&history), ["live to idle"]);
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
        pod: 1,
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
                theirs: None,
                port: 80,
                label: Value::Null,
            };
            simulation.move_listener(&mut app, first);
            app.lingering.clear();
            app
        })
        .collect();
    set_endpoint(&world, &simulation.address());
    let began = Instant::now();
    world.create_all(apps.iter().map(App::manifest));

    std::thread::scope(|scope| {
        scope.spawn(|| play_controller(&aws, &world, &history, began, seed, &stopped));
        let _stop = crate::rig::kubernetes::load::Stop(&stopped);
        let mut leader = start_watcher(&world, &world.url);
        let mut doom: Option<Tripwire> = None;
        let mut uninstalled = Vec::new();
        for _ in 0..STEPS {
            if doom.take_if(|tripwire| tripwire.has_tripped()).is_some() {
                leader.process.kill();
                leader = start_watcher(&world, &world.url);
            }
            match simulation.random.u8(0..20) {
                0 => aws.set_fault(simulation.random.choice([
                    Fault::ServerError,
                    Fault::Reset,
                    Fault::Throttle,
                ])),
                1 => {
                    leader.process.kill();
                    // This one dies at one of the writes of the next rebind or two, a swap's among them.
                    let tripwire = Tripwire::new(
                        &world,
                        simulation.random.usize(2..6),
                        simulation.random.bool(),
                    );
                    leader = start_watcher(&world, &tripwire.url());
                    doom = Some(tripwire);
                }
                2..=4 => aws.set_fault(None),
                5 => {
                    // The Lease is deleted, so the last leader goes on for up to two seconds beside the new one.
                    let second = start_watcher(&world, &world.url);
                    let mut first = std::mem::replace(&mut leader, second);
                    simulation.pause();
                    first.process.kill();
                    doom = None;
                }
                6 if uninstalled.len() < UNINSTALLS => {
                    aws.set_fault(None);
                    doom.iter()
                        .for_each(|tripwire| tripwire.released.store(true, SeqCst));
                    uninstalled.push(simulation.uninstall_during_a_rebind());
                }
                _ => {
                    let app = simulation.random.usize(..APPS);
                    // Some steps wait for the watcher.
                    simulation.step(&mut apps[app], || {
                        doom.iter()
                            .for_each(|tripwire| tripwire.released.store(true, SeqCst))
                    });
                }
            }
            simulation.pause();
        }
        doom.iter()
            .for_each(|tripwire| tripwire.released.store(true, SeqCst));
        aws.set_fault(None);
        for app in &mut apps {
            simulation.end_decoy(app);
            app.theirs.iter().for_each(|theirs| aws.delete(theirs));
            // A binding that is still contested takes no empty group.
            simulation.prefill(&app.live);
        }
        until("what was uninstalled is gone", || {
            uninstalled
                .iter()
                .all(|manifest| world.find(manifest).is_none())
        });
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
    assert_eq!(wrong_moves(&history), [""; 0], "seed {seed}");
    assert_eq!(history.left_full, [""; 0], "seed {seed}");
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
