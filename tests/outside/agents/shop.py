"""A Pydantic AI agent with one gated tool, served over AG-UI: `shop.py PORT`."""

import sys

import uvicorn
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.ui.ag_ui import AGUIAdapter
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

agent = Agent("openai-chat:mock", output_type=[str, DeferredToolRequests])


def record(file: str, line: str) -> str:
    with open(file, "a", encoding="utf-8") as log:
        log.write(f"{line}\n")
    return f"Recorded {line}."


@agent.tool_plain(requires_approval=True)
def refund(order: str) -> str:
    """Refunds an order."""
    return record("refunds.txt", order)


@agent.tool_plain
def add_note(text: str) -> str:
    """Adds a note."""
    return record("notes.txt", text)


async def run(request: Request) -> Response:
    return await AGUIAdapter.dispatch_request(request, agent=agent)


if __name__ == "__main__":
    app = Starlette(routes=[Route("/", run, methods=["POST"])])
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
