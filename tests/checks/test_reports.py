"""Refusals from public bug reports, each rebuilt as a small request beside its nearest valid neighbour."""

from typing import NamedTuple

import pytest
from rule_examples import BARE, OUTPUT, THOUGHT, USER, items, namespace, part, tool

from respkit import check_request

BACKEND = "https://chatgpt.com/backend-api/codex/responses"
IMAGES = {"type": "image_generation"}
WEB = {"type": "web_search_preview"}
FUNCTION = tool()["tools"][0]


class Report(NamedTuple):
    project: str
    refused: dict
    valid: dict
    level: str | None = "error"
    """What the evidence bears today. None where it bears no finding."""
    url: str = "https://api.openai.com/v1/responses"


def tools(*given, **more):
    return {"tools": list(given), **more}


REPORTS = {
    "empty call id": Report("continue", items(BARE | {"call_id": ""}, OUTPUT | {"call_id": ""}), items(BARE, OUTPUT)),
    "empty call name": Report("OmniRoute", items(BARE | {"name": ""}, OUTPUT), items(BARE, OUTPUT)),
    "empty item id": Report("langchainjs", items(THOUGHT | {"id": ""}, USER), items(USER)),
    "odd response id": Report("kaapi", {"previous_response_id": "@results.ress"}, {"previous_response_id": "resp_1"}),
    "text over 10 MiB": Report("bluebox", items(USER | {"content": "a" * 10_485_761}), items(USER)),
    "empty image": Report(
        "opencode",
        part("user", type="input_image", image_url="data:image/png;base64,"),
        part("user", type="input_image", image_url="data:image/png;base64,AA=="),
    ),
    "include_usage": Report(
        "CodexPlusPlus", {"stream": True, "stream_options": {"include_usage": True}}, {"stream": True}
    ),
    "no summaries": Report(
        "superset",
        {"model": "gpt-5.3-codex-spark", "reasoning": {"summary": "detailed"}},
        {"model": "gpt-5.3-codex-spark"},
    ),
    # Recordings show it accepted, and they win over a report.
    "concise summary": Report(
        "codex",
        {"model": "gpt-5", "reasoning": {"summary": "concise"}},
        {"model": "gpt-5", "reasoning": {"summary": "detailed"}},
        None,
    ),
    "logprobs": Report(
        "inspect_ai",
        {"model": "gpt-5", "include": ["message.output_text.logprobs"]},
        {"model": "gpt-4o", "include": ["message.output_text.logprobs"]},
    ),
    "verbosity": Report(
        "big-AGI",
        {"model": "gpt-4.1", "text": {"verbosity": "low"}},
        {"model": "gpt-4.1", "text": {"verbosity": "medium"}},
    ),
    "research with a function": Report(
        "crush", tools(WEB, FUNCTION, model="o3-deep-research"), tools(WEB, model="o3-deep-research")
    ),
    "research with no source": Report(
        "open-webui-developer-toolkit", {"model": "o4-mini-deep-research"}, tools(WEB, model="o4-mini-deep-research")
    ),
    # The report is from June 2025, and OpenAI's own models keep gaining tools, so there is no rule.
    "web search on o3": Report("inspect_ai", tools(WEB, model="o3"), tools(WEB, model="gpt-4o"), None),
    "namespace twice": Report(
        "codex",
        tools(namespace("app"), namespace("app")),
        tools(namespace("app"), namespace("web_app")),
        url="https://api.deepseek.com/responses",
    ),
    "namespace of a hosted tool": Report(
        "cockpit-tools", tools(IMAGES, namespace("image_gen")), tools(IMAGES, namespace("art"))
    ),
    "reserved namespace": Report(
        "vscode",
        tools(namespace("file_search")),
        tools(namespace("finder")),
        level="warning",
        url="https://api.githubcopilot.com/responses",
    ),
    "namespace reserved on Bedrock": Report(
        "litellm",
        tools(namespace("functions"), model="openai.gpt-5.6-sol"),
        tools(namespace("app"), model="openai.gpt-5.6-sol"),
        level="warning",
        url="https://bedrock-mantle.us-east-1.api.aws/openai/v1/responses",
    ),
    "temperature on the backend": Report(
        "helm-api", {"store": False, "temperature": 0.3}, {"store": False}, url=BACKEND
    ),
    "cache retention on the backend": Report(
        "OmniRoute", {"store": False, "prompt_cache_retention": "24h"}, {"store": False}, url=BACKEND
    ),
}


def gravest(body, url):
    levels = {each.severity for each in check_request({"model": "gpt-5.4", "input": "Hi"} | body, url=url)}
    return next((level for level in ("error", "warning") if level in levels), None)


@pytest.mark.parametrize("name", REPORTS)
def test_a_reported_refusal(name):
    report = REPORTS[name]
    assert (gravest(report.refused, report.url), gravest(report.valid, report.url)) == (report.level, None)
