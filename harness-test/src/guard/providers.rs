//! How clients find a model provider, pay it, and report on themselves.

/// Each gets a dummy even if it is unset, since a `.env` file fills only what is unset.
pub(super) const KEYS: &[&str] = &[
    "AI_GATEWAY_API_KEY",
    "ANTHROPIC_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AZURE_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "CEREBRAS_API_KEY",
    "COHERE_API_KEY",
    "CO_API_KEY",
    "DASHSCOPE_API_KEY",
    "DEEPSEEK_API_KEY",
    "FIREWORKS_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "GROQ_API_KEY",
    "HF_TOKEN",
    "MINIMAX_API_KEY",
    "MISTRAL_API_KEY",
    "MOONSHOT_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "PERPLEXITY_API_KEY",
    "TOGETHER_API_KEY",
    "XAI_API_KEY",
    "ZAI_API_KEY",
];

/// The base-URL variables, and the path that each wants after the mock's address.
pub(super) const BASE_URLS: &[(&str, &str)] = &[
    ("ANTHROPIC_BASE_URL", ""),
    ("GOOGLE_GEMINI_BASE_URL", ""),
    ("OLLAMA_API_BASE", ""),
    ("OLLAMA_API_BASE_URL", ""),
    ("OLLAMA_BASE_URL", "/v1"),
    ("OLLAMA_HOST", ""),
    ("OPENAI_API_BASE", "/v1"),
    ("OPENAI_BASE_URL", "/v1"),
];

/// The usual switches for background traffic. A value of the user's outranks each.
pub(super) const QUIET: &[(&str, &str)] = &[
    ("ANONYMIZED_TELEMETRY", "false"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("COPILOTKIT_TELEMETRY_DISABLED", "true"),
    ("CREWAI_DISABLE_TELEMETRY", "true"),
    ("DISABLE_TELEMETRY", "1"),
    ("DO_NOT_TRACK", "1"),
    ("HF_HUB_DISABLE_TELEMETRY", "1"),
    ("LANGCHAIN_TRACING_V2", "false"),
    ("LANGSMITH_TRACING", "false"),
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ("LOGFIRE_SEND_TO_LOGFIRE", "false"),
    ("MASTRA_TELEMETRY_DISABLED", "1"),
    ("NEXT_TELEMETRY_DISABLED", "1"),
    ("NO_UPDATE_NOTIFIER", "1"),
    ("OPENAI_AGENTS_DISABLE_TRACING", "1"),
];

/// A part of each provider's host name. Some have a region or an account before or after it.
const HOSTS: &[&str] = &[
    "ai-gateway.vercel.sh",
    "aiplatform.googleapis.com",
    "api.anthropic.com",
    "api.cerebras.ai",
    "api.cohere.",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.minimax.",
    "api.mistral.ai",
    "api.moonshot.",
    "api.openai.com",
    "api.perplexity.ai",
    "api.together.",
    "api.x.ai",
    "api.z.ai",
    "bedrock-runtime.",
    "dashscope",
    "generativelanguage.googleapis.com",
    "ollama.com",
    "openai.azure.com",
    "openrouter.ai",
    "router.huggingface.co",
    "services.ai.azure.com",
];

pub(crate) fn is_provider_host(host: &str) -> bool {
    HOSTS.iter().any(|part| host.contains(part))
}
