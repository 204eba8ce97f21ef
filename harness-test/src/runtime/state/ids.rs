//! Ids count up, so that pasted commands replay as they are.

pub(crate) struct Ids {
    pub(crate) threads: Counter,
    pub(crate) runs: Counter,
    pub(crate) messages: Counter,
    pub(crate) asks: Counter,
    pub(crate) files: Counter,
    /// Everything in a `call` counts here, so that it uses up no id that a scenario can name.
    pub(crate) direct: Counter,
}

pub(crate) struct Counter {
    prefix: &'static str,
    last: usize,
}

impl Default for Ids {
    fn default() -> Self {
        let counter = |prefix| Counter { prefix, last: 0 };
        Self {
            threads: counter("t"),
            runs: counter("r"),
            messages: counter("m"),
            asks: counter("act_"),
            files: counter("file_"),
            direct: counter("direct_"),
        }
    }
}

impl Counter {
    pub(crate) fn take(&mut self) -> String {
        self.last += 1;
        format!("{}{}", self.prefix, self.last)
    }

    /// Lets a refused command leave no gap, so that it can be dropped from a reproduction.
    pub(crate) fn give_back(&mut self, id: &str) {
        if id.strip_prefix(self.prefix).is_some_and(|number| number == self.last.to_string()) {
            self.last = self.last.saturating_sub(1);
        }
    }
}
