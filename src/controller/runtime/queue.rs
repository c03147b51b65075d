//! The work queue: one pass at a time for each object, urgent work first, and tenants in turn.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::lock;

/// Passes mostly wait, on the quota or the cloud, so these bound memory rather than CPU. A tenant's share is
/// small enough that its burst, or its hanging cloud, leaves room for others.
const RUNNING_IN_ALL: usize = 256;
const RUNNING_PER_TENANT: usize = 32;

/// Why a pass is wanted. Later ones go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// A poll, or the first look after a start.
    Routine,
    /// A timer, a retry, or a change in something that the object depends on.
    Due,
    /// Someone edited the object or its config.
    Edit,
    /// Consumers have no key, or someone else has one.
    Urgent,
}

pub trait Item: Clone + Ord + Hash {
    fn tenant(&self) -> &str;
}

pub struct Queue<Id> {
    state: Mutex<State<Id>>,
    changed: Notify,
}

struct State<Id> {
    slots: HashMap<Id, Slot>,
    timers: BTreeSet<(Instant, Id)>,
    /// By [`lane`]. An id may be in several; only the one that its slot names counts.
    lanes: [Lane<Id>; 3],
    /// By tenant, and by whether the pass is urgent: urgent passes have a share of their own.
    running: HashMap<(String, bool), usize>,
}

#[derive(Default)]
struct Slot {
    wanted: Option<Cause>,
    running: Option<Cause>,
    timer: Option<(Instant, Cause)>,
}

struct Lane<Id> {
    turns: VecDeque<String>,
    waiting: HashMap<String, VecDeque<Id>>,
}

fn lane(cause: Cause) -> usize {
    match cause {
        Cause::Urgent => 0,
        Cause::Edit | Cause::Due => 1,
        Cause::Routine => 2,
    }
}

impl<Id> Default for Queue<Id> {
    fn default() -> Self {
        let lanes = [(); 3].map(|()| Lane { turns: VecDeque::new(), waiting: HashMap::new() });
        let state = State { slots: HashMap::new(), timers: BTreeSet::new(), lanes, running: HashMap::new() };
        Self { state: Mutex::new(state), changed: Notify::new() }
    }
}

impl<Id: Item> Queue<Id> {
    /// Asks for a pass now. If one is running, another follows it.
    pub fn add(&self, id: &Id, cause: Cause) {
        lock(&self.state).add(id, cause);
        self.changed.notify_one();
    }

    /// Asks for a pass after `delay`, unless one is already due sooner.
    pub fn add_after(&self, id: &Id, delay: Duration, cause: Cause) {
        lock(&self.state).set_timer(id, delay, cause);
        self.changed.notify_one();
    }

    /// Waits for the next pass to start. One task calls this, and [`Queue::done`] must follow.
    pub async fn next(&self) -> (Id, Cause) {
        loop {
            let first_timer = {
                let mut state = lock(&self.state);
                state.fire_timers();
                if let Some(next) = state.start() {
                    return next;
                }
                state.timers.first().map(|(at, _)| *at)
            };
            match first_timer {
                Some(at) => drop(tokio::time::timeout_at(at, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Ends a pass, and says when the next is due.
    pub fn done(&self, id: &Id, again: Option<(Duration, Cause)>) {
        let mut state = lock(&self.state);
        if let Some((delay, cause)) = again {
            state.set_timer(id, delay, cause);
        }
        state.finish(id);
        self.changed.notify_one();
    }

    /// How many objects wait for a pass that is due.
    pub fn depth(&self) -> usize {
        lock(&self.state).slots.values().filter(|slot| slot.wanted.is_some()).count()
    }
}

impl<Id: Item> State<Id> {
    fn add(&mut self, id: &Id, cause: Cause) {
        let slot = self.slots.entry(id.clone()).or_default();
        let before = slot.wanted;
        slot.wanted = before.max(Some(cause));
        if slot.running.is_none() && before.is_none_or(|before| lane(cause) < lane(before)) {
            self.line_up(id, cause);
        }
    }

    fn line_up(&mut self, id: &Id, cause: Cause) {
        let lane = &mut self.lanes[lane(cause)];
        let waiting = lane.waiting.entry(id.tenant().into()).or_insert_with(|| {
            lane.turns.push_back(id.tenant().into());
            VecDeque::new()
        });
        waiting.push_back(id.clone());
    }

    fn set_timer(&mut self, id: &Id, delay: Duration, cause: Cause) {
        let at = Instant::now() + delay;
        let slot = self.slots.entry(id.clone()).or_default();
        if slot.timer.is_some_and(|(sooner, _)| sooner <= at) {
            return;
        }
        if let Some((later, _)) = slot.timer.replace((at, cause)) {
            self.timers.remove(&(later, id.clone()));
        }
        self.timers.insert((at, id.clone()));
    }

    fn fire_timers(&mut self) {
        let now = Instant::now();
        while self.timers.first().is_some_and(|(at, _)| *at <= now)
            && let Some((_, id)) = self.timers.pop_first()
        {
            if let Some((_, cause)) = self.slots.get_mut(&id).and_then(|slot| slot.timer.take()) {
                self.add(&id, cause);
            }
        }
    }

    fn start(&mut self) -> Option<(Id, Cause)> {
        let id = (0..self.lanes.len()).find_map(|index| self.take_turn(index))?;
        let slot = self.slots.get_mut(&id)?;
        let cause = slot.wanted.take()?;
        slot.running = Some(cause);
        // The pass sets its own.
        if let Some((at, _)) = slot.timer.take() {
            self.timers.remove(&(at, id.clone()));
        }
        *self.running.entry((id.tenant().into(), cause == Cause::Urgent)).or_default() += 1;
        Some((id, cause))
    }

    fn take_turn(&mut self, index: usize) -> Option<Id> {
        let urgent = index == lane(Cause::Urgent);
        let running = self.running.iter().filter(|((_, is_urgent), _)| *is_urgent == urgent);
        if running.map(|(_, count)| count).sum::<usize>() >= RUNNING_IN_ALL {
            return None;
        }
        let is_waiting_here = |id: &Id| {
            self.slots
                .get(id)
                .is_some_and(|slot| slot.running.is_none() && slot.wanted.map(lane) == Some(index))
        };
        let Lane { turns, waiting } = &mut self.lanes[index];
        for _ in 0..turns.len() {
            let share = (turns.pop_front()?, urgent);
            let ids = waiting.get_mut(&share.0)?;
            let has_room = self.running.get(&share).is_none_or(|count| *count < RUNNING_PER_TENANT);
            let next =
                has_room.then(|| std::iter::from_fn(|| ids.pop_front()).find(is_waiting_here)).flatten();
            if ids.is_empty() {
                waiting.remove(&share.0);
            } else {
                turns.push_back(share.0);
            }
            if next.is_some() {
                return next;
            }
        }
        None
    }

    fn finish(&mut self, id: &Id) {
        let Some(slot) = self.slots.get_mut(id) else { return };
        let share = (id.tenant().to_owned(), slot.running.take() == Some(Cause::Urgent));
        match (slot.wanted, slot.timer) {
            (Some(cause), _) => self.line_up(id, cause),
            (None, None) => drop(self.slots.remove(id)),
            (None, Some(_)) => {}
        }
        match self.running.get_mut(&share) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.running.remove(&share)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    type Id = (&'static str, usize);

    impl Item for Id {
        fn tenant(&self) -> &str {
            self.0
        }
    }

    fn drain(queue: &Queue<Id>) -> Vec<Id> {
        std::iter::from_fn(|| queue.next().now_or_never()).map(|(id, _)| id).collect()
    }

    #[tokio::test]
    async fn urgent_work_goes_first_and_tenants_take_turns() {
        let queue = Queue::default();
        queue.add(&("c", 0), Cause::Routine);
        (0..3).for_each(|n| queue.add(&("a", n), Cause::Edit));
        queue.add(&("b", 0), Cause::Edit);
        queue.add(&("a", 2), Cause::Urgent);
        assert_eq!(drain(&queue), [("a", 2), ("a", 0), ("b", 0), ("a", 1), ("c", 0)]);
    }

    #[tokio::test]
    async fn a_tenants_burst_leaves_room_for_others_and_for_its_own_urgent_work() {
        let queue = Queue::default();
        (0..1000).for_each(|n| queue.add(&("a", n), Cause::Edit));
        assert_eq!(drain(&queue).len(), RUNNING_PER_TENANT);
        queue.add(&("b", 0), Cause::Routine);
        queue.add(&("a", 999), Cause::Urgent);
        assert_eq!(drain(&queue), [("a", 999), ("b", 0)]);
        queue.done(&("a", 0), None);
        assert_eq!(drain(&queue), [("a", RUNNING_PER_TENANT)]);
    }

    #[tokio::test]
    async fn a_change_during_a_pass_brings_one_more_after_it() {
        let (queue, id) = (Queue::default(), ("a", 0));
        queue.add(&id, Cause::Routine);
        assert_eq!(drain(&queue), [id]);
        queue.add(&id, Cause::Edit);
        queue.add(&id, Cause::Due);
        assert_eq!(drain(&queue), []);
        queue.done(&id, Some((Duration::from_secs(60), Cause::Routine)));
        assert_eq!(queue.next().await, (id, Cause::Edit));
        queue.done(&id, None);
        let state = lock(&queue.state);
        assert!(state.slots.is_empty() && state.timers.is_empty() && state.running.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn the_sooner_timer_fires_when_it_is_due() {
        let (queue, id, start) = (Queue::default(), ("a", 0), Instant::now());
        for seconds in [60, 5, 30] {
            queue.add_after(&id, Duration::from_secs(seconds), Cause::Due);
        }
        assert_eq!(queue.next().await, (id, Cause::Due));
        assert_eq!(start.elapsed(), Duration::from_secs(5));
    }
}
