//! Answers that many objects need and no watch can give: each is fetched once, however many ask.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::lock;

pub struct Recall<Question, Answer, Asker> {
    entries: Mutex<HashMap<Question, Entry<Answer, Asker>>>,
}

struct Entry<Answer, Asker> {
    /// Held during a fetch, so that others wait for its answer.
    answer: Arc<tokio::sync::Mutex<Option<Fetched<Answer>>>>,
    askers: HashSet<Asker>,
    keep_until: Instant,
}

#[derive(Clone)]
pub struct Fetched<Answer> {
    /// A time no later than the request was sent.
    pub started: Timestamp,
    pub answer: Answer,
}

/// How old an answer may be.
#[derive(Clone, Copy)]
pub struct Freshness {
    pub max_age: Duration,
    pub not_before: Option<Timestamp>,
}

impl Freshness {
    fn accepts(self, started: Timestamp) -> bool {
        // An answer from the future means that the clock was set back, and its age is unknown.
        let age = Duration::try_from(Timestamp::now().duration_since(started));
        age.is_ok_and(|age| age < self.max_age) && Some(started) >= self.not_before
    }
}

/// When the oldest answer that a pass went by was fetched.
#[derive(Default)]
pub struct OldestAnswer(Mutex<Option<Timestamp>>);

impl OldestAnswer {
    pub fn note(&self, fetched: Timestamp) {
        let mut oldest = lock(&self.0);
        *oldest = Some(oldest.map_or(fetched, |oldest| oldest.min(fetched)));
    }

    /// How long until it is a poll old. Counting from now would let it grow to twice the poll.
    pub fn expires_in(&self, poll: Duration) -> Duration {
        let age = lock(&self.0).and_then(|at| Timestamp::now().duration_since(at).try_into().ok());
        poll.saturating_sub(age.unwrap_or_default())
    }
}

impl<Question, Answer, Asker> Default for Recall<Question, Answer, Asker> {
    fn default() -> Self {
        Self { entries: Mutex::default() }
    }
}

impl<Question: Clone + Eq + Hash, Answer: Clone + PartialEq, Asker: Clone + Eq + Hash>
    Recall<Question, Answer, Asker>
{
    /// A fresh enough answer. If it has changed, `wake` gets everyone else who was given the old one, so that
    /// sharing an answer never delays the news. Errors are not kept.
    pub async fn get<Error>(
        &self,
        question: &Question,
        asker: &Asker,
        freshness: Freshness,
        fetch: impl Future<Output = Result<Answer, Error>>,
        wake: impl Fn(&Asker),
    ) -> Result<Fetched<Answer>, Error> {
        let slot = self.join(question, asker, freshness.max_age);
        let mut slot = slot.lock().await;
        if let Some(known) = slot.as_ref().filter(|known| freshness.accepts(known.started)) {
            return Ok(known.clone());
        }
        let started = Timestamp::now();
        let fetched = Fetched { started, answer: fetch.await? };
        if slot.replace(fetched.clone()).is_some_and(|old| old.answer != fetched.answer) {
            let askers = lock(&self.entries).get(question).map(|entry| entry.askers.clone());
            askers.iter().flatten().filter(|other| *other != asker).for_each(wake);
        }
        Ok(fetched)
    }

    fn join(
        &self,
        question: &Question,
        asker: &Asker,
        max_age: Duration,
    ) -> Arc<tokio::sync::Mutex<Option<Fetched<Answer>>>> {
        let mut entries = lock(&self.entries);
        let keep_until = Instant::now() + max_age * 2;
        let new = || Entry { answer: Arc::default(), askers: HashSet::new(), keep_until };
        let entry = entries.entry(question.clone()).or_insert_with(new);
        entry.keep_until = entry.keep_until.max(keep_until);
        if !entry.askers.contains(asker) {
            entry.askers.insert(asker.clone());
        }
        entry.answer.clone()
    }

    /// Forgets askers that are gone, and answers that nobody has asked for lately.
    pub fn sweep(&self, exists: impl Fn(&Asker) -> bool) {
        lock(&self.entries).retain(|_, entry| {
            entry.askers.retain(&exists);
            !entry.askers.is_empty() && entry.keep_until > Instant::now()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_poll_is_due_when_the_oldest_answer_expires() {
        let (oldest, hour) = (OldestAnswer::default(), Duration::from_secs(3600));
        assert_eq!(oldest.expires_in(hour), hour);
        for age in [hour / 4, hour / 2, hour / 6] {
            oldest.note(Timestamp::now() - age);
        }
        assert!((hour / 3..=hour / 2).contains(&oldest.expires_in(hour)));
        assert_eq!(oldest.expires_in(hour / 4), Duration::ZERO);
    }

    #[tokio::test]
    async fn an_answer_is_shared_until_someone_needs_a_newer_one_and_then_the_others_hear_of_it() {
        let recall = Recall::<(), u8, char>::default();
        let woken = Mutex::new(Vec::new());
        let ask = async |asker, not_before, truth| {
            let freshness = Freshness { max_age: Duration::from_secs(600), not_before };
            let fetch = async { Ok::<_, ()>(truth) };
            recall.get(&(), &asker, freshness, fetch, |other| lock(&woken).push(*other)).await.unwrap().answer
        };
        assert_eq!(ask('a', None, 1).await, 1);
        assert_eq!(ask('b', None, 2).await, 1);
        assert_eq!(ask('b', Some(Timestamp::MAX), 2).await, 2);
        assert_eq!(*lock(&woken), ['a']);
    }
}
