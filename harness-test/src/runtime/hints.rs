//! The next steps that several failures share.

pub(super) const UNREACHED: &str = "no request reached the mock";

pub(super) const UNREACHED_HELP: &str = "point the agent's client at `env.model_url()` (with `/v1` \
    for OpenAI) or `env.model()`; a program in harness.toml has OPENAI_BASE_URL and the like, or \
    `{model_url}`. A request to a wrong path is in `logs`";

pub(super) const UNGATED_HELP: &str =
    "if the tool should ask, its gate is broken, or does not reach the approver";
