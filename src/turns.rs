//! Waiting for something scarce: urgent callers go first, and otherwise tenants take turns.

use std::collections::{HashMap, VecDeque};

/// On whose behalf something waits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    pub tenant: String,
    pub urgent: bool,
}

pub struct Turns<Waiter> {
    /// The urgent line, then the ordinary one.
    lines: [Line<Waiter>; 2],
}

struct Line<Waiter> {
    order: VecDeque<String>,
    waiting: HashMap<String, VecDeque<Waiter>>,
}

impl<Waiter> Default for Turns<Waiter> {
    fn default() -> Self {
        Self { lines: [(); 2].map(|()| Line { order: VecDeque::new(), waiting: HashMap::new() }) }
    }
}

impl<Waiter> Turns<Waiter> {
    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.order.is_empty())
    }

    pub fn push(&mut self, caller: &Caller, waiter: Waiter) {
        let line = &mut self.lines[usize::from(!caller.urgent)];
        let queue = line.waiting.entry(caller.tenant.clone()).or_default();
        if queue.is_empty() {
            line.order.push_back(caller.tenant.clone());
        }
        queue.push_back(waiter);
    }

    pub fn pop(&mut self) -> Option<Waiter> {
        let line = self.lines.iter_mut().find(|line| !line.order.is_empty())?;
        let tenant = line.order.pop_front()?;
        let queue = line.waiting.get_mut(&tenant)?;
        let waiter = queue.pop_front();
        if queue.is_empty() {
            line.waiting.remove(&tenant);
        } else {
            line.order.push_back(tenant);
        }
        waiter
    }
}
