//! Turns the app's `tracing` events into log records.

use std::fmt::{self, Write as _};
use std::path::Path;
use std::sync::Arc;

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Dispatch, Event, Metadata, Subscriber, dispatcher};

use super::log::Stream;
use super::serve::Outbox;
use crate::driver::verbs::Level;
use crate::runtime::AppFn;

pub(super) struct Forwarder(Outbox);

impl Forwarder {
    pub(super) fn new(outbox: Outbox) -> Self {
        Self(outbox)
    }

    /// Listens while `app` is built, and from then on unless it has set a subscriber of its own.
    pub(super) fn listening_to(self, app: AppFn) -> AppFn {
        let dispatch = Dispatch::new(self);
        Arc::new(move |env| {
            let (app, dispatch) = (app.clone(), dispatch.clone());
            Box::pin(async move {
                let mut building = Box::pin(async { app(env).await });
                let built = std::future::poll_fn(|cx| {
                    dispatcher::with_default(&dispatch, || building.as_mut().poll(cx))
                })
                .await;
                dispatcher::set_global_default(dispatch).ok();
                built
            })
        })
    }
}

fn level_of(metadata: &Metadata<'_>) -> Option<Level> {
    match *metadata.level() {
        tracing_core::Level::ERROR => Some(Level::Error),
        tracing_core::Level::WARN => Some(Level::Warn),
        tracing_core::Level::INFO => Some(Level::Info),
        tracing_core::Level::DEBUG => Some(Level::Debug),
        _ => None,
    }
}

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        // A dependency's source has an absolute path. Only its warnings are of interest.
        let is_dependency = metadata.file().is_some_and(|file| Path::new(file).is_absolute());
        metadata.is_event()
            && level_of(metadata).is_some_and(|level| !is_dependency || level >= Level::Warn)
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = Text::default();
        event.record(&mut text);
        if let Some(level) = level_of(event.metadata()) {
            self.0.log(Stream::Tracing, level, format!("{}{}", text.message, text.fields).trim());
        }
    }

    fn new_span(&self, _span: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _span: &Id, _values: &Record<'_>) {}

    fn record_follows_from(&self, _span: &Id, _follows: &Id) {}

    fn enter(&self, _span: &Id) {}

    fn exit(&self, _span: &Id) {}
}

#[derive(Default)]
struct Text {
    message: String,
    fields: String,
}

impl Visit for Text {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        }
        .ok();
    }
}
