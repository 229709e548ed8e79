"""Hypothesis strategies for people who write parsers."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from hypothesis import strategies as st

from respkit import catalogue, script
from respkit.cassette import Cassette
from respkit.fuzz.drawing import plans
from respkit.protocol import FunctionCall, ProviderError, StopReason, Usage
from respkit.protocol.grammar import is_subagents, open_calls
from respkit.protocol.models import OPENAI_URL
from respkit.protocol.turn import PARTIAL
from respkit.protocol.values import Json
from respkit.quirks import Effect, Over, Quirk, Stage
from respkit.quirks.altering import Original, can_alter
from respkit.quirks.plan import Plan, Use, compatible
from respkit.traffic import Exchange, Request, Response

__all__ = ["Case", "Expected", "faults", "streams", "variations"]

Source = Exchange | bytes | str | os.PathLike[str]

_REQUEST = Request("POST", f"{OPENAI_URL}/responses", json={"model": "scripted", "stream": True})


@dataclass(frozen=True)
class Expected:
    """Worked out from the response that the stream was built from. No parser has a part in it."""

    text: str
    answer: str
    function_calls: list[FunctionCall]
    usage: Usage
    stop_reason: StopReason
    blobs: list[str]
    error: type[ProviderError] | None = None
    """If it is set, the stream fails, and the other fields say only what it would have been."""

    def differences(self, turn: Any) -> dict[str, tuple[Any, Any]]:
        """(expected, found) for each of these attributes that `turn` has and gets wrong."""
        found = {each.name: getattr(turn, each.name) for each in fields(self) if hasattr(turn, each.name)}
        if hasattr(turn, "reasoning"):
            found["blobs"] = [item.encrypted_content for item in turn.reasoning]
        if not found:
            raise TypeError(f"{type(turn).__name__} has none of the attributes of Expected.")
        return {name: (getattr(self, name), value) for name, value in found.items() if value != getattr(self, name)}


@dataclass(frozen=True)
class Case:
    """It is also an answer for `respkit_session.script`."""

    quirks: list[str]
    chunks: list[bytes]
    expected: Expected
    response: Response = field(repr=False)

    def __call__(self, request: Request, number: int) -> Response:
        if self.response.streamed and not request.streams:
            raise AssertionError("This case is a stream, but the request does not ask for one.")
        return self.response


def streams(*, profile: str = "default", quirks: Iterable[str] = (), failures: bool = False) -> st.SearchStrategy[Case]:
    """Whole responses from nothing. With `failures`, some of them fail or break off."""
    in_force = catalogue.in_force()
    chosen = [quirk for quirk in _select(profile, quirks) if failures or quirk.effect is not Effect.failure]
    # Drawn from one list of a hundred, what servers do every day would seldom come up.
    everyday = [quirk for quirk in _select("default", ()) if quirk in chosen and quirk.stage <= Stage.fields]
    kinds = [[quirk for quirk in everyday if quirk.effect is effect] for effect in Effect]
    first = st.one_of([st.just(()), *(st.tuples(st.sampled_from(_uses(kind))) for kind in kinds if kind)])
    habits = plans(_uses([quirk for quirk in everyday if quirk.effect is Effect.same]))
    counts = st.integers(0, 10**6)

    def make(items: list[Json], usage: Usage, *parts: Plan) -> Case:
        built = script.build(items, _REQUEST.fields, 1, usage)
        original = Original(Exchange(_REQUEST, Response.of(built, stream=True)), in_force.quirks, built)
        return _case(original, compatible(use for part in parts for use in part))

    items = st.lists(_items(), min_size=1, max_size=5)
    return st.builds(make, items, st.builds(Usage, *[counts] * 5), first, plans(_uses(chosen)), habits)


def _select(profile: str, names: Iterable[str]) -> list[Quirk]:
    """A case is a body of HTTP that has one right reading. Half of a surrogate pair has several."""
    quirks = catalogue.in_force().select(profile, names)
    return [each for each in quirks if each.over in (Over.anything, Over.http) and each.name != "lone_surrogate"]


def _uses(quirks: list[Quirk]) -> list[Use]:
    return [Use(1, quirk) for quirk in quirks]


def variations(source: Source, *, profile: str = "default", quirks: Iterable[str] = ()) -> st.SearchStrategy[Case]:
    """A recording with the same meaning. `source` is an exchange, a body, or a cassette's path."""
    return _altered(source, profile, quirks, [Effect.same])


def faults(source: Source, *, profile: str = "default", quirks: Iterable[str] = ()) -> st.SearchStrategy[Case]:
    """As `variations`, with at most one fault as well."""
    return _altered(source, profile, quirks, list(Effect))


def _items() -> st.SearchStrategy[Json]:
    words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=30)
    values = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | words
    arguments = st.dictionaries(st.sampled_from(["a", "city", "é"]), values | st.lists(values, max_size=2))
    return st.one_of(
        st.builds(script.text, words, phase=st.sampled_from([None, "final_answer", "commentary"])),
        st.builds(script.call, st.sampled_from(["f", "get_weather"]), arguments | st.just("")),
        st.builds(script.reasoning, st.just("") | words),
        st.builds(script.refusal, words),
    )


def _altered(source: Source, profile: str, quirks: Iterable[str], effects: list[Effect]) -> st.SearchStrategy[Case]:
    if isinstance(source, bytes):
        source = Exchange(_REQUEST, Response.from_body(200, {}, source))
    exchanges = [source] if isinstance(source, Exchange) else Cassette.load(source).exchanges
    in_force = catalogue.in_force()
    originals = [Original(exchange, in_force.quirks) for exchange in exchanges if can_alter(exchange)]
    if not originals:
        raise ValueError("There is no finished response here to vary.")
    chosen = [quirk for quirk in _select(profile, quirks) if quirk.effect in effects]
    return st.one_of([st.builds(_case, st.just(each), plans(each.applicable(chosen))) for each in originals])


def _case(original: Original, plan: Plan) -> Case:
    altered = original.alter(plan)
    error = next((use.quirk.error for use in altered.uses if use.quirk.error), None)
    names = [use.label for use in altered.uses]
    return Case(names, altered.response.chunks(), _expected(altered.result, error), altered.response)


def _expected(response: Json, error: type[ProviderError] | None) -> Expected:
    def of(kind: str) -> list[Json]:
        return [item for item in response["output"] if item["type"] == kind]

    def words(messages: list[Json]) -> str:
        parts = [part for message in messages for part in message.get("content") or []]
        return "".join(part.get("text") or part.get("refusal") or "" for part in parts)

    roots = [message for message in of("message") if not is_subagents(message)]
    refuses = any(part["type"] == "refusal" for message in roots for part in message.get("content") or [])
    outputs = {item["call_id"]: item["output"] for item in of("function_call_output")}
    calls = [
        FunctionCall(
            item.get("call_id") or item["id"],
            item["name"],
            _arguments(item),
            outputs.get(item.get("call_id")),
        )
        for item in of("function_call")
    ]
    reason = (response.get("incomplete_details") or {}).get("reason")
    if reason == "content_filter" or refuses:
        stop = StopReason.refusal
    elif response["status"] == "incomplete":
        stop = StopReason.length
    else:
        stop = StopReason.tool_use if open_calls(response["output"]) else StopReason.stop
    return Expected(
        words(of("message")),
        words([message for message in roots if message.get("phase") != "commentary"]),
        calls,
        _usage(response.get("usage") or {}),
        stop,
        [item.get("encrypted_content") or "" for item in of("reasoning")],
        error,
    )


def _arguments(call: Json) -> Json:
    try:
        value = json.loads(call["arguments"] or ("" if call.get("status") == "incomplete" else "{}"))
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {PARTIAL: call["arguments"]}


def _usage(usage: Json) -> Usage:
    prompt, output = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
    read, write = prompt.get("cached_tokens") or 0, prompt.get("cache_write_tokens") or 0
    fresh = max((usage.get("input_tokens") or 0) - read - write, 0)
    return Usage(fresh, usage.get("output_tokens") or 0, read, write, output.get("reasoning_tokens") or 0)
