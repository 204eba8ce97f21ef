"""The official SDKs accept the mock's replies, and raise their own errors for its refusals."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from google.genai import errors as google

from clients import (
    Anthropic,
    Call,
    ChainedResponses,
    Chat,
    Client,
    Connect,
    Gemini,
    Responses,
)

ROUND_TRIP = Path(__file__).with_name("round-trip.model").read_text(encoding="utf-8")
Error = type[Exception]


@dataclass
class Sdk:
    connect: Connect
    bad_request: Error
    rate_limit: Error
    server_error: Error
    dropped: tuple[Error, ...]


OPENAI = (
    openai.BadRequestError,
    openai.RateLimitError,
    openai.APIError,
    (openai.APIConnectionError,),
)
SDKS = {
    "responses": Sdk(Responses, *OPENAI),
    "chained-responses": Sdk(ChainedResponses, *OPENAI),
    "chat": Sdk(Chat, *OPENAI),
    "anthropic": Sdk(
        Anthropic,
        anthropic.BadRequestError,
        anthropic.RateLimitError,
        anthropic.APIStatusError,
        (anthropic.APIConnectionError, httpx2.RemoteProtocolError),
    ),
    "gemini": Sdk(
        Gemini,
        google.ClientError,
        google.ClientError,
        google.ServerError,
        (httpx2.RemoteProtocolError,),
    ),
}

Serve = Callable[[str], Client]


@pytest.fixture(params=SDKS)
def sdk(request: pytest.FixtureRequest) -> Sdk:
    return SDKS[request.param]


@pytest.fixture(params=["whole", "natural", "awkward"])
def serve(request: pytest.FixtureRequest, sdk: Sdk, tmp_path: Path) -> Iterator[Serve]:
    """Serves a script, and connects the SDK to it."""
    stream = request.param != "whole"

    def start(script: str) -> Client:
        file = tmp_path / "script.model"
        file.write_text(script, encoding="utf-8")
        command = [os.environ["CARGO_HARNESS"], "serve", str(file)]
        command += ["--chunking", request.param] if stream else []
        server = cleanup.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE)
        )
        cleanup.callback(server.terminate)
        assert server.stdout
        return sdk.connect(json.loads(server.stdout.readline())["url"], stream)

    with ExitStack() as cleanup:
        yield start


def test_a_tool_round_trip(serve: Serve) -> None:
    client = serve(ROUND_TRIP)
    assert client.models() == ["mock"]

    first = client.say("Pay both invoices")
    assert first.text == "Paying “both” now… 🦀"
    assert first.calls == [
        Call("call_1", {"invoice": "inv-1", "note": 'a "quoted"\nline, é'}),
        Call("call_2", {"invoice": "inv-2"}),
    ]

    second = client.answer({"call_1": "receipt-1", "call_2": "receipt-2"})
    assert (second.text, second.usage) == ("Both are paid.", (120, 8))
    assert not second.truncated


def test_an_unanswered_call_is_a_bad_request(serve: Serve, sdk: Sdk) -> None:
    client = serve(ROUND_TRIP)
    client.say("Pay both invoices")
    with pytest.raises(sdk.bad_request, match="call_1|function response parts"):
        client.answer({"call_2": "receipt-2"})


def test_a_rate_limit(serve: Serve, sdk: Sdk) -> None:
    with pytest.raises(sdk.rate_limit, match="429") as raised:
        serve("model --error 429 --retry-after 7").say("Hi")
    assert vars(raised.value)["response"].headers["retry-after"] == "7"


def test_an_error_in_mid_stream(serve: Serve, sdk: Sdk) -> None:
    words = "Internal Server Error|Overloaded|Service Unavailable"
    with pytest.raises(sdk.server_error, match=words):
        serve("model --text onetwo --stream-error").say("Hi")


def test_a_dropped_connection(serve: Serve, sdk: Sdk) -> None:
    with pytest.raises(sdk.dropped):
        serve("model --text onetwo --cut").say("Hi")


def test_the_token_limit(serve: Serve) -> None:
    reply = serve("model --text onetwo --truncate").say("Hi")
    assert (reply.text, reply.truncated) == ("one", True)
