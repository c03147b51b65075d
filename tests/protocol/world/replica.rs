//! The controller's loop: read, decide, act. It is the contract between `decide` and its caller.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use provider_sakey::lifecycle::*;

use super::{Aside, Call, Objects, Promise, Record, Request, Resource, Route, Settings, Shared, World};

/// No pass needs more decisions than this, on an account that is full of other people's keys.
const MOST_DECISIONS: u32 = 80;
/// A write needs objects that were read no longer ago.
const SNAPSHOT_AGE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Object {
    Destinations,
    Keyring,
    Resource,
}

/// The parts of the loop that the protocol relies on, so that tests can break each.
#[derive(Clone, Copy)]
pub struct Wiring {
    pub decide: fn(&Desired, Option<&Stored>, &Seen, Timestamp) -> Step,
    pub read_order: &'static [Object],
    pub reads_again_after_an_edit: bool,
    pub saves_conditionally: bool,
    pub publishes_conditionally: bool,
    pub keeps_deadlines: bool,
}

impl Wiring {
    pub const SOUND: Self = Self {
        decide,
        read_order: &[Object::Destinations, Object::Keyring, Object::Resource],
        reads_again_after_an_edit: true,
        saves_conditionally: true,
        publishes_conditionally: true,
        keeps_deadlines: true,
    };
}

/// What can go wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Mishap {
    /// It times out, and never lands.
    LostRequest,
    /// It lands, and times out.
    LostReply,
    /// It times out, and lands later.
    Late,
    Refused(CloudErrorKind),
    /// It reads this one of the target's past states.
    Stale(usize),
}

#[derive(Clone, PartialEq, Hash)]
pub enum Next {
    /// An uncached read, by its place in the order.
    Read(usize),
    Step,
    /// The second half of a write to a whole set.
    Patch(Request),
}

/// One replica's pass.
#[derive(Clone, PartialEq, Hash)]
pub struct Pass {
    pub seen: Shared<Seen>,
    pub view: Objects,
    pub unread: [bool; 2],
    /// The keyring is no longer at the version in `view`.
    pub overtaken: bool,
    pub read_at: Option<Timestamp>,
    pub next: Next,
    pub step: Aside<Arc<Step>>,
    pub decided_at: Timestamp,
    pub wrote: bool,
    decisions: u32,
}

/// How a step leaves its pass.
pub enum Outcome {
    Decide,
    Then(Next),
    /// Something that was read has changed. The pass reads again, and keeps what it knows of the cloud.
    Conflict,
    Rested,
}

impl World {
    /// Starts a pass on caches, of which `stale` is a change behind.
    pub fn start_pass(&mut self, stale: Option<Object>) {
        let mut view = self.objects.clone();
        match stale {
            Some(Object::Destinations) => view.secrets = self.cached.secrets.clone(),
            Some(Object::Keyring) => view.keyring = self.cached.keyring.clone(),
            Some(Object::Resource) => view.resource = self.cached.resource.clone(),
            None => {}
        }
        // A cache that catches up wakes the controller again.
        self.due = if stale.is_some() { self.now } else { Timestamp::MAX };
        let pass = Pass {
            seen: Seen::new(self.now).into(),
            view,
            unread: self.unreachable,
            overtaken: stale == Some(Object::Keyring),
            read_at: None,
            next: Next::Step,
            step: Aside(Arc::new(Step::AddFinalizer)),
            decided_at: self.now,
            wrote: false,
            decisions: 0,
        };
        self.go_on(pass, Outcome::Decide);
    }

    /// Makes the running pass's next request.
    pub fn step(&mut self, mishap: Option<Mishap>) {
        let mut pass = self.running.take().expect("no pass is running");
        if let Some(mishap) = mishap {
            self.note(|| format!("mishap: {mishap:?}"));
        }
        let outcome = match pass.next.clone() {
            Next::Read(place) => self.read(&mut pass, place),
            Next::Patch(request) => self.patch(&mut pass, request, mishap),
            Next::Step => {
                if let Some(journal) = &mut self.journal.0 {
                    journal.push((self.now, Record::Step(pass.step.0.clone())));
                }
                self.carry_out(&mut pass, mishap)
            }
        };
        if !self.settings.tick.is_zero() {
            self.advance_to(after(self.now, self.settings.tick));
        }
        self.go_on(pass, outcome);
    }

    fn read(&mut self, pass: &mut Pass, place: usize) -> Outcome {
        let order = self.settings.wiring.read_order;
        if place == 0 && pass.read_at.replace(self.now).is_some() {
            pass.seen.published.retain(|_, outcome| outcome.is_err());
            pass.seen.vacated.retain(|_, outcome| outcome.is_err());
            pass.seen.predecessors.clear();
            pass.seen.rivals = None;
        }
        match order[place] {
            Object::Destinations => {
                (pass.view.secrets, pass.unread) = (self.objects.secrets.clone(), self.unreachable);
            }
            Object::Keyring => (pass.view.keyring, pass.overtaken) = (self.objects.keyring.clone(), false),
            Object::Resource if pass.view.resource != self.objects.resource => {
                let spec = |resource: &Option<Shared<Resource>>| {
                    let resource = resource.as_deref()?.clone();
                    Some(Resource { has_finalizer: false, external_name: None, ..resource })
                };
                let is_edited = spec(&pass.view.resource) != spec(&self.objects.resource);
                pass.view.resource = self.objects.resource.clone();
                if is_edited {
                    // What was found out for one spec says nothing about another.
                    let seen = &mut *pass.seen;
                    (seen.made, seen.proofs, seen.resolved) = Default::default();
                    // Nor does a keyring that was read before the edit. It may have been created since.
                    if self.settings.wiring.reads_again_after_an_edit {
                        return Outcome::Conflict;
                    }
                }
            }
            Object::Resource => {}
        }
        if place + 1 < order.len() { Outcome::Then(Next::Read(place + 1)) } else { Outcome::Decide }
    }

    fn go_on(&mut self, pass: Pass, outcome: Outcome) {
        match outcome {
            Outcome::Decide => self.decide(pass),
            Outcome::Then(next) => self.running = Some(Pass { next, ..pass }),
            Outcome::Conflict => self.running = Some(Pass { next: Next::Read(0), ..pass }),
            Outcome::Rested => {}
        }
    }

    pub fn decide(&mut self, mut pass: Pass) {
        let Some(resource) = pass.view.resource.clone() else { return self.tidy_up(&pass) };
        pass.decisions += 1;
        if pass.decisions > MOST_DECISIONS {
            return self.breach(Promise::Settles, format!("a pass goes on and on, at {:?}", pass.step.0));
        }
        let question = (&pass.view, pass.unread, &pass.seen, &self.last_key_ids, self.now);
        let step = match &self.settings.answers {
            Some(answers) => answers.get(&question, || self.ask(&pass, &resource)),
            None => self.ask(&pass, &resource),
        };
        let is_fresh = pass.read_at.is_some_and(|time| self.now <= after(time, SNAPSHOT_AGE));
        pass.next = if is_fresh || step.may_follow_caches() { Next::Step } else { Next::Read(0) };
        (pass.step, pass.decided_at) = (Aside(step), self.now);
        self.running = Some(pass);
    }

    fn ask(&self, pass: &Pass, resource: &Resource) -> Arc<Step> {
        let stored = pass.view.keyring.as_deref();
        let keyring = stored.map(|stored| &stored.keyring);
        let noted = keyring.into_iter().flat_map(|keyring| &keyring.destinations);
        let held = |route: Route| match &pass.view.secrets[route.slot()] {
            _ if pass.unread[route.slot()] => Err("the store is down".to_string()),
            Some(secret) => Ok(secret.inspect(keyring, resource, route)),
            None => Ok(Held::default()),
        };
        let dropped =
            noted.map(|note| Route::of(&note.address)).filter(|route| !resource.routes.contains(route));
        let routes = resource.routes.iter().copied().chain(dropped);
        let mut seen = (*pass.seen).clone();
        seen.destinations = routes.map(|route| (route.address(), held(route))).collect();
        let desired = resource.desired(self.settings.window, &self.last_key_ids);
        (self.settings.wiring.decide)(&desired, stored, &seen, self.now).into()
    }

    /// The resource is gone. A keyring that was created for it meanwhile holds nothing, and goes too.
    fn tidy_up(&mut self, pass: &Pass) {
        let is_empty =
            self.objects.keyring.as_ref().is_some_and(|stored| stored.keyring.keyring_uid.is_empty());
        if is_empty && self.objects.resource.is_none() {
            self.set_keyring(None);
        }
        self.rest(pass, &Outlook::default());
    }

    pub(super) fn rest(&mut self, pass: &Pass, outlook: &Outlook) {
        self.check_ready(pass, outlook);
        let is_idle = !pass.wrote
            && outlook.problems.is_empty()
            && outlook.wake.is_none()
            && !self.cloud.has_stale_reads()
            && self.cloud.in_flight.is_empty()
            && self.due == Timestamp::MAX;
        if is_idle && self.quiet_passes > 0 && *outlook != **self.outlook {
            self.breach(Promise::Settles, format!("status changes for no reason, to {outlook:?}"));
        }
        self.quiet_passes = if is_idle { self.quiet_passes.saturating_add(1).min(2) } else { 0 };
        self.outlook = Aside(outlook.clone().into());
        for holding in &outlook.holdings {
            self.last_key_ids[Route::of(&holding.address).slot()] = holding.key_id.clone();
        }
        let live = pass.view.keyring.as_ref().and_then(|stored| stored.keyring.active()?.id.clone());
        if let Some(resource) = &mut self.objects.resource
            && pass.view.resource.as_ref() == Some(resource)
            && (live.is_some() && live != resource.external_name && !outlook.withheld)
        {
            resource.external_name = live;
        }
        let Settings { poll, grain, .. } = **self.settings;
        let next = outlook.wake.unwrap_or(Timestamp::MAX).min(after(self.now, poll));
        let (next, grain) = (next.max(self.now).as_millisecond(), grain.as_millis() as i64);
        let next = ((next + grain - 1) / grain).max(self.now.as_millisecond() / grain + 1) * grain;
        self.due = self.due.min(Timestamp::from_millisecond(next).unwrap());
    }

    /// The running pass ends where it stands, and its replica starts again with empty caches.
    pub fn crash(&mut self) {
        self.note(|| "the replica crashes".into());
        (self.running, self.listings) = (None, Shared::default());
        self.wake();
    }

    /// The running pass is held up, and the other replica goes on.
    pub fn switch(&mut self) {
        self.note(|| "the other replica goes on".into());
        std::mem::swap(&mut self.running, &mut self.paused);
        self.wake();
    }
}

impl Pass {
    /// The step that it is about to take, unless it must read first.
    pub fn upcoming(&self) -> Option<&Step> {
        (self.next == Next::Step).then_some(&**self.step)
    }

    /// The cloud call that it is about to make, and on which target.
    pub fn call(&self) -> Option<(Call, Option<&Place>)> {
        match (&self.next, &**self.step) {
            (Next::Read(_), _) => None,
            (_, Step::Resolve { .. }) => Some((Call::Resolve, None)),
            (_, Step::List { place, .. }) => Some((Call::List, Some(place))),
            (_, Step::Identify { place, .. }) => Some((Call::Identify, Some(place))),
            (_, Step::Prove { place, .. }) => Some((Call::Prove, Some(place))),
            (_, Step::Reserve(place)) => Some((Call::Reserve, Some(place))),
            (_, Step::Upload { place, .. }) => Some((Call::Upload, Some(place))),
            (_, Step::Disable { place, .. }) => Some((Call::Disable, Some(place))),
            (_, Step::Delete { place, .. }) => Some((Call::Delete, Some(place))),
            _ => None,
        }
    }
}
