//! Regression tests and a mock model for LLM agents.
