//! The explicit waits for an effect that lands after its run has ended.

use std::time::{Duration, Instant};

use mock::messages::brief;
use mock::serving::background;
use serde_json::Value;

use super::test_runtime::TestRuntime;
use crate::error::{Code, Error};
use crate::json::{Change, diff};

/// Nothing tells us when an app's data changes, so it is read this often.
const INTERVAL: Duration = Duration::from_millis(10);

impl TestRuntime {
    /// Waits until the state has a value at `pointer` that `is_wanted`, and returns that value.
    #[track_caller]
    pub fn wait_for_state(
        &self,
        pointer: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> impl Future<Output = Result<Value, Error>> {
        self.shared.blamed(self.until_state(pointer, is_wanted, None))
    }

    /// Waits until the state has not changed for `quiet`. Returns what has changed since the last
    /// turn, so that a test can deny a late effect.
    #[track_caller]
    pub fn wait_until_quiet(
        &self,
        quiet: Duration,
    ) -> impl Future<Output = Result<Vec<Change>, Error>> {
        self.shared.blamed(self.until_quiet(quiet, None))
    }

    pub(crate) async fn until_state(
        &self,
        pointer: &str,
        is_wanted: impl Fn(&Value) -> bool,
        limit: Option<Duration>,
    ) -> Result<Value, Error> {
        let (limit, began) = (limit.unwrap_or(self.shared.timeout()), Instant::now());
        loop {
            let found = self.shared.read_state().await?.pointer_mut(pointer).map(Value::take);
            match found {
                Some(value) if is_wanted(&value) => {
                    self.shared.note_late_changes().await;
                    return Ok(value);
                }
                _ if began.elapsed() < limit => pause().await,
                found => {
                    let message = format!("{pointer} did not get its value within {limit:?}");
                    let now = found.map_or("absent".to_owned(), |value| brief(&value));
                    return Err(Error::new(Code::TurnTimeout, message)
                        .label(format!("it is {now}"))
                        .help("check the pointer against the state, or wait longer"));
                }
            }
        }
    }

    pub(crate) async fn until_quiet(
        &self,
        quiet: Duration,
        limit: Option<Duration>,
    ) -> Result<Vec<Change>, Error> {
        let (limit, began) = (limit.unwrap_or(self.shared.timeout()), Instant::now());
        let known = self.read(|log| log.late_changes.len());
        let (mut last, mut since) = (self.shared.read_state().await?, Instant::now());
        loop {
            self.shared.note_late_changes().await;
            pause().await;
            // The read that ends the wait must itself come after the quiet time.
            let is_long_enough = since.elapsed() >= quiet;
            let now = self.shared.read_state().await?;
            if now == last && is_long_enough {
                return Ok(self.read(|log| log.late_changes[known..].to_vec()));
            }
            if let Some(change) = diff(&last, &now).first() {
                if began.elapsed() > limit {
                    let message = format!("the state is still changing after {limit:?}");
                    return Err(Error::new(Code::TurnTimeout, message)
                        .label(format!("its last change was at {}", change.path))
                        .help("leave what always changes out of the state read"));
                }
                (last, since) = (now, Instant::now());
            }
        }
    }

    /// The last read of a scenario.
    pub(crate) async fn note_late_changes(&self) {
        self.shared.note_late_changes().await;
    }
}

async fn pause() {
    background::within(INTERVAL, std::future::pending::<()>()).await;
}
