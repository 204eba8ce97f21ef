//! Someone acting on the app.

use std::sync::Arc;
use std::time::Duration;

use crate::event_log::Identity;
use crate::runtime::state::Shared;

/// One identity's way into the app. It lists only the threads of its own scope, but may act on any:
/// whether that is allowed is for the app to say.
#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) identity: Arc<Identity>,
    pub(super) timeout: Option<Duration>,
}

impl Client {
    pub(crate) fn new(shared: Arc<Shared>, identity: Arc<Identity>) -> Self {
        Self { timeout: shared.chosen_timeout, shared, identity }
    }

    /// Who is acting.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Gives the waits on its threads and runs another deadline.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}
