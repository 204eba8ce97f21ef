//! The reasons for which providers refuse a request, and the checks that need no wire format.

use std::collections::HashSet;

use super::request::{Api, Message, Part, Request, Role};

macro_rules! rules {
    ($($rule:ident = $name:literal,)*) => {
        /// A reason to refuse a request. `docs/providers.md` gives each one's meaning and source.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Rule { $($rule,)* }

        impl Rule {
            pub(crate) const ALL: &[Self] = &[$(Self::$rule,)*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }
        }
    };
}

rules! {
    UnansweredCall = "unanswered-call",
    OrphanResult = "orphan-result",
    DuplicateCallId = "duplicate-call-id",
    DuplicateResult = "duplicate-result",
    OpeningCall = "opening-call",
    NoMessages = "no-messages",
    EmptyContent = "empty-content",
    CallCount = "call-count",
    CallId = "call-id",
    ResultShape = "result-shape",
    Prefill = "prefill",
    ItemId = "item-id",
    DuplicateItem = "duplicate-item",
    UnstoredItem = "unstored-item",
    PreviousResponse = "previous-response",
    MissingReasoning = "missing-reasoning",
    DanglingReasoning = "dangling-reasoning",
    Signature = "signature",
    ToolName = "tool-name",
    ToolCount = "tool-count",
    DuplicateTool = "duplicate-tool",
    ToolSchema = "tool-schema",
    StrictSchema = "strict-schema",
    InvalidJson = "invalid-json",
    BodyTooLarge = "body-too-large",
}

impl Rule {
    /// Whether the rule of this name can be switched off. A body that breaks the others is unreadable.
    pub(crate) fn is_optional(name: &str) -> bool {
        name != Self::InvalidJson.name() && name != Self::BodyTooLarge.name()
    }
}

/// A place where the history breaks a rule.
#[derive(Debug)]
pub(crate) struct Breach<'a> {
    pub(crate) rule: Rule,
    /// An index into the request's messages.
    pub(crate) message: usize,
    /// The first part at fault in that message.
    pub(crate) part: usize,
    /// The call ids of all the parts at fault in it.
    pub(crate) ids: Vec<&'a str>,
}

/// The first breach of each pairing and ordering rule that the request's provider has.
pub(crate) fn breaches(request: &Request) -> Vec<Breach<'_>> {
    let mut check = Check { messages: &request.messages, found: Vec::new() };
    let has_tool_parts = |message: &Message| {
        message.parts.iter().any(|part| call(part).or_else(|| result(part)).is_some())
    };
    if !request.messages.iter().any(has_tool_parts) {
        return check.found;
    }
    match request.api {
        Api::Responses => check.paired_anywhere(),
        Api::Chat => check.paired_by_id(),
        Api::Anthropic => {
            let mut seen = HashSet::new();
            check.rule(Rule::DuplicateCallId, call, |_, _, id| !seen.insert(id));
            check.paired_by_id();
            let mut seen = HashSet::new();
            check.rule(Rule::DuplicateResult, result, |at, _, id| !seen.insert((at, id)));
        }
        Api::Gemini => {
            check.rule(Rule::OpeningCall, call, |at, _, _| at == 0);
            check.paired_by_position();
        }
    }
    check.found
}

/// Picks the id of one kind of part.
type Kind = fn(&Part) -> Option<&str>;

fn call(part: &Part) -> Option<&str> {
    if let Part::Call { id, .. } = part { Some(id) } else { None }
}

fn result(part: &Part) -> Option<&str> {
    if let Part::Result { call_id, .. } = part { Some(call_id) } else { None }
}

/// The ids of that kind in the message at `at`, if there is one.
fn ids(messages: &[Message], at: usize, kind: Kind) -> impl Iterator<Item = &str> {
    messages.get(at).into_iter().flat_map(|message| &message.parts).filter_map(kind)
}

struct Check<'a> {
    messages: &'a [Message],
    found: Vec<Breach<'a>>,
}

impl<'a> Check<'a> {
    /// Records the first message with parts at fault. `breaks` is given the message's index, the
    /// part's place among those of its kind, and its id.
    fn rule(
        &mut self,
        rule: Rule,
        kind: Kind,
        mut breaks: impl FnMut(usize, usize, &'a str) -> bool,
    ) {
        for (at, message) in self.messages.iter().enumerate() {
            let parts = message.parts.iter().enumerate();
            let of_kind = parts.filter_map(|(index, part)| Some((index, kind(part)?)));
            let mut faults = of_kind.enumerate().filter(|(nth, (_, id))| breaks(at, *nth, id));
            if let Some((_, (part, first))) = faults.next() {
                let ids = [first].into_iter().chain(faults.map(|(_, (_, id))| id)).collect();
                return self.found.push(Breach { rule, message: at, part, ids });
            }
        }
    }

    /// A call's result may stand anywhere in the history.
    fn paired_anywhere(&mut self) {
        let all = |kind| -> HashSet<_> {
            self.messages.iter().flat_map(|message| &message.parts).filter_map(kind).collect()
        };
        let (calls, results) = (all(call as Kind), all(result));
        self.rule(Rule::UnansweredCall, call, |_, _, id| !results.contains(id));
        self.rule(Rule::OrphanResult, result, |_, _, id| !calls.contains(id));
    }

    /// The results come straight after their calls, in any order.
    fn paired_by_id(&mut self) {
        let messages = self.messages;
        let mut near = Vec::new();
        let mut lacks = |at: usize, kind: Kind, nth: usize, id: &str| {
            if nth == 0 {
                near.clear();
                near.extend(ids(messages, at, kind));
                near.sort_unstable();
            }
            near.binary_search(&id).is_err()
        };
        self.rule(Rule::UnansweredCall, call, |at, nth, id| lacks(at + 1, result, nth, id));
        self.rule(Rule::OrphanResult, result, |at, nth, id| {
            lacks(at.wrapping_sub(1), call, nth, id)
        });
    }

    /// As many results come straight after the calls as there were calls. Ids are optional.
    fn paired_by_position(&mut self) {
        let messages = self.messages;
        let mut near = 0;
        let mut lacks = |at: usize, kind: Kind, nth: usize| {
            if nth == 0 {
                near = ids(messages, at, kind).count();
            }
            nth >= near
        };
        self.rule(Rule::UnansweredCall, call, |at, nth, _| lacks(at + 1, result, nth));
        self.rule(Rule::OrphanResult, result, |at, nth, _| lacks(at.wrapping_sub(1), call, nth));
    }
}

impl Breach<'_> {
    /// The message at fault, and the one where its other half belongs.
    pub(crate) fn evidence(&self, request: &Request) -> Vec<String> {
        let first = match request.messages[self.message].role {
            Role::Tool => self.message.saturating_sub(1),
            _ => self.message,
        };
        let shown = request.messages[first..].iter().take(2);
        let mut lines: Vec<_> = shown.map(Message::to_string).collect();
        if self.rule == Rule::UnansweredCall && lines.len() == 1 {
            lines.push("(the history ends here)".to_owned());
        }
        lines
    }
}
