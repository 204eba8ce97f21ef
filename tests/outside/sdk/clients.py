"""Each official SDK behind one interface. Streams go through the SDK's own accumulator."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import anthropic
import openai
from google import genai
from google.genai import types

SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"invoice": {"type": "string"}, "note": {"type": "string"}},
}


@dataclass
class Call:
    id: str
    input: object


@dataclass
class Reply:
    text: str
    calls: list[Call]
    usage: tuple[int | None, int | None]
    truncated: bool


class Client(Protocol):
    """One conversation."""

    def say(self, text: str) -> Reply: ...

    def answer(self, results: dict[str, str]) -> Reply: ...

    def models(self) -> list[str]: ...


class OpenAI:
    def __init__(self, url: str, stream: bool) -> None:
        self.stream = stream
        self.history: list[Any] = []
        self.sdk = openai.OpenAI(
            base_url=f"{url}/v1",
            api_key="mock",
            max_retries=0,
            _strict_response_validation=True,
        )

    def models(self) -> list[str]:
        return [model.id for model in self.sdk.models.list()]


class Responses(OpenAI):
    previous: str | None = None

    def say(self, text: str) -> Reply:
        return self.send([{"role": "user", "content": text}])

    def answer(self, results: dict[str, str]) -> Reply:
        return self.send(
            [
                {"type": "function_call_output", "call_id": call, "output": output}
                for call, output in results.items()
            ]
        )

    def send(self, items: list[Any]) -> Reply:
        self.history += items
        request: dict[str, Any] = {
            "model": "gpt-5",
            "input": self.history,
            "previous_response_id": self.previous,
            "tools": [{"type": "function", "name": "pay", "parameters": SCHEMA}],
        }
        response: Any
        if self.stream:
            with self.sdk.responses.stream(**request) as stream:
                *_, last = stream
                # The accumulator has no final response for one that is incomplete.
                incomplete = last.type == "response.incomplete"
                response = last.response if incomplete else stream.get_final_response()  # type: ignore[union-attr]
        else:
            response = self.sdk.responses.create(**request)
        self.remember(response)
        calls = [item for item in response.output if item.type == "function_call"]
        return Reply(
            response.output_text,
            [Call(call.call_id, json.loads(call.arguments)) for call in calls],
            (response.usage.input_tokens, response.usage.output_tokens),
            response.status == "incomplete",
        )

    def remember(self, response: Any) -> None:
        self.history += response.output


class ChainedResponses(Responses):
    def remember(self, response: Any) -> None:
        self.history, self.previous = [], response.id


class Chat(OpenAI):
    def say(self, text: str) -> Reply:
        return self.send([{"role": "user", "content": text}])

    def answer(self, results: dict[str, str]) -> Reply:
        return self.send(
            [
                {"role": "tool", "tool_call_id": call, "content": output}
                for call, output in results.items()
            ]
        )

    def send(self, messages: list[Any]) -> Reply:
        self.history += messages
        tool = {"type": "function", "function": {"name": "pay", "parameters": SCHEMA}}
        request: dict[str, Any] = {
            "model": "gpt-5",
            "messages": self.history,
            "tools": [tool],
        }
        completion: Any
        if self.stream:
            with self.sdk.chat.completions.stream(
                **request, stream_options={"include_usage": True}
            ) as stream:
                completion = stream.until_done().current_completion_snapshot
        else:
            completion = self.sdk.chat.completions.create(**request)
        [choice] = completion.choices
        self.history.append(choice.message)
        calls = choice.message.tool_calls or []
        return Reply(
            choice.message.content,
            [Call(call.id, json.loads(call.function.arguments)) for call in calls],
            (completion.usage.prompt_tokens, completion.usage.completion_tokens),
            choice.finish_reason == "length",
        )


class Anthropic:
    def __init__(self, url: str, stream: bool) -> None:
        self.stream = stream
        self.history: list[Any] = []
        self.sdk = anthropic.Anthropic(
            base_url=url,
            api_key="mock",
            max_retries=0,
            _strict_response_validation=True,
        )

    def models(self) -> list[str]:
        return [model.id for model in self.sdk.models.list()]

    def say(self, text: str) -> Reply:
        return self.send(text)

    def answer(self, results: dict[str, str]) -> Reply:
        return self.send(
            [
                {"type": "tool_result", "tool_use_id": call, "content": output}
                for call, output in results.items()
            ]
        )

    def send(self, content: object) -> Reply:
        self.history.append({"role": "user", "content": content})
        request: dict[str, Any] = {
            "model": "claude-opus-4-6",
            "max_tokens": 1024,
            "messages": self.history,
            "tools": [{"name": "pay", "input_schema": SCHEMA}],
        }
        message: Any
        if self.stream:
            with self.sdk.messages.stream(**request) as stream:
                message = stream.get_final_message()
        else:
            message = self.sdk.messages.create(**request)
        blocks = message.content
        self.history.append({"role": "assistant", "content": blocks})
        return Reply(
            "".join(block.text for block in blocks if block.type == "text"),
            [
                Call(block.id, block.input)
                for block in blocks
                if block.type == "tool_use"
            ],
            (message.usage.input_tokens, message.usage.output_tokens),
            message.stop_reason == "max_tokens",
        )


class Gemini:
    """The SDK's chat keeps the history, and sends the thought signatures back."""

    def __init__(self, url: str, stream: bool) -> None:
        self.stream = stream
        self.sdk = genai.Client(api_key="mock", http_options={"base_url": url})
        pay = types.FunctionDeclaration(name="pay", parameters_json_schema=SCHEMA)
        config = types.GenerateContentConfig(
            tools=[types.Tool(function_declarations=[pay])]
        )
        self.chat = self.sdk.chats.create(model="gemini-3-pro", config=config)

    def models(self) -> list[str]:
        return [
            str(model.name).removeprefix("models/") for model in self.sdk.models.list()
        ]

    def say(self, text: str) -> Reply:
        return self.send([text])

    def answer(self, results: dict[str, str]) -> Reply:
        return self.send(
            [
                types.Part.from_function_response(
                    name="pay", response={"result": output}
                )
                for output in results.values()
            ]
        )

    def send(self, parts: list[Any]) -> Reply:
        chunks: list[Any]
        if self.stream:
            chunks = list(self.chat.send_message_stream(parts))
        else:
            chunks = [self.chat.send_message(parts)]
        calls = [call for chunk in chunks for call in chunk.function_calls or []]
        usage = chunks[-1].usage_metadata
        return Reply(
            "".join(chunk.text or "" for chunk in chunks),
            [Call(call.id, call.args) for call in calls],
            (usage.prompt_token_count, usage.candidates_token_count),
            chunks[-1].candidates[0].finish_reason == types.FinishReason.MAX_TOKENS,
        )


Connect = Callable[[str, bool], Client]
