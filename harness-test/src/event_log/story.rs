//! What happened instead, in words, for the notes under a failure.

use mock::messages::{brief, shorten};

use super::facts::Answer;
use super::turn::{ToolCall, ToolState, Turn};

/// A failure shows no more calls, and no more changes, than this.
const SHOWN: usize = 8;

impl Turn {
    /// The calls, the changes, the troubles and the answer, a line each.
    pub(crate) fn story(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let earlier = self.tool_calls.len().saturating_sub(SHOWN);
        if earlier > 0 {
            lines.push(format!("({earlier} earlier calls)"));
        }
        lines.extend(self.tool_calls[earlier..].iter().flat_map(ToolCall::story));
        let changes = self.state_changes.as_deref().unwrap_or_default();
        lines.extend(
            changes.iter().take(SHOWN).map(|change| shorten(&change.to_string(), 600).into_owned()),
        );
        if changes.len() > SHOWN {
            lines.push(format!("({} more changes)", changes.len() - SHOWN));
        }
        lines.extend(
            self.troubles
                .iter()
                .filter(|trouble| trouble.tools.is_empty())
                .map(ToString::to_string),
        );
        lines.extend(self.troubles.connection_advice());
        lines.extend(
            self.answer
                .iter()
                .map(|answer| format!("the agent answered {:?}", shorten(answer, 200))),
        );
        lines
    }
}

impl ToolCall {
    pub(crate) fn story(&self) -> [String; 2] {
        let mut steps: Vec<_> = (self.asks.iter())
            .map(|ask| match &ask.answer {
                Some(answer) => format!("asked for `{}`, {}", ask.suspend_name, answer.story()),
                None => format!("asked for `{}` ({})", ask.suspend_name, ask.action_id),
            })
            .collect();
        let end = match (self.state, &self.output, &self.error) {
            (_, Some(output), _) if steps.is_empty() => {
                format!("ran at once and returned {}", brief(output))
            }
            (_, Some(output), _) => format!("returned {}", brief(output)),
            (ToolState::OutputError, _, Some(error)) => {
                format!("failed: {}", shorten(&error.message, 200))
            }
            (ToolState::Suspended, ..) => "is waiting".to_owned(),
            (ToolState::Running, ..) => "has not returned".to_owned(),
            (ToolState::Denied, ..) => "was denied".to_owned(),
            _ => "ended with no result".to_owned(),
        };
        steps.push(if steps.is_empty() { end } else { format!("and {end}") });
        [
            format!("the model called {} {}", self.tool, brief(&self.input)),
            format!("it {}", steps.join(", ")),
        ]
    }
}

impl Answer {
    pub(crate) fn story(&self) -> String {
        match self {
            Self::Submitted { value, .. } => format!("was told {}", brief(value)),
            Self::Cancelled { .. } => "had the ask cancelled".to_owned(),
            Self::Failed { message } => format!("had the ask fail with {message:?}"),
        }
    }
}
