import asyncio
import inspect
import json
import time
from email.utils import formatdate

import pytest
from calls import CLIENT_CALLS, issue, result_for
from helpers import closed_port, fixed

from respkit import (
    AsyncClient,
    Client,
    ContextOverflow,
    Model,
    ProviderError,
    RateLimited,
    Rates,
    StreamEnded,
    ToolResult,
    Turn,
    Usage,
    User,
    cost,
    parse,
)
from respkit.script import answer, build, call, error, reasoning

MODEL = Model("gpt-6-luna", encrypted_reasoning=True)


@pytest.fixture(params=[Client, AsyncClient])
def use(request, upstream):
    """Calls one method of each kind of client, against a real server."""

    def method(name, *args, settings=None, **options):
        client = request.param(MODEL, **{"base_url": upstream.url} | (settings or {}))
        result = getattr(client, name)(*args, **options)
        return asyncio.run(result) if inspect.isawaitable(result) else result

    return method


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"21 C in {city}"


@pytest.mark.respkit
def test_encrypted_reasoning_goes_back_in_place(respkit_session):
    """Its cassette is scripted, by `scripts/generate`."""
    with Client(MODEL) as client:
        first = client.run("Weather in Paris?", [get_weather], instructions="Be brief.", effort="high")
        second = client.run([*first, User("And in Rome?")], [get_weather], instructions="Be brief.", effort="high")
    assert (first.answer, second.answer) == ("It is 21 C in Paris.", "It is 21 C in Rome too.")
    sent = [
        item["encrypted_content"] for item in respkit_session.requests[-1].json["input"] if "encrypted_content" in item
    ]
    assert sent == [thought.encrypted_content for turn in respkit_session.turns[:-1] for thought in turn.reasoning]


def test_deltas_stream_to_a_listener(use, upstream):
    upstream.script(answer("One two three"))
    heard = []
    assert use("respond", "Hi", listener=heard.append).text == "One two three"
    assert [delta.text for delta in heard] == ["One", " two", " three"]


def test_keys_come_from_the_environment(respkit_session, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "one")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "two")
    respkit_session.script(answer("Hi"), answer("Hi"))
    turns = [Client(MODEL, base_url=url).respond("Hi") for url in (None, "https://x.openai.azure.com")]
    openai, azure = respkit_session.requests
    assert (openai.headers["authorization"], azure.headers["api-key"]) == ("Bearer one", "two")
    assert (azure.url, "authorization" in azure.headers) == ("https://x.openai.azure.com/openai/v1/responses", False)
    assert [turn.origin for turn in turns] == ["openai", "azure"]


def test_a_missing_key_or_a_bad_setting_sends_nothing(use, upstream):
    with pytest.raises(ValueError, match="Set OPENAI_API_KEY"):
        Client(MODEL)
    for options in ({"effort": "huge"}, {"temperature": 0}):
        with pytest.raises(ValueError):
            use("respond", "Hi", **options)
    assert upstream.requests == []


def test_the_key_is_never_printed(use, upstream):
    upstream.script(error(401, "Incorrect key: my-own-secret-key"))
    with pytest.raises(ProviderError, match=r"^Incorrect key: REDACTED$") as caught:
        use("respond", "Hi", settings={"api_key": "my-own-secret-key"})
    assert "secret" not in repr(caught.value.turn) + repr(Client(MODEL, api_key="my-own-secret-key"))


def test_a_rate_limit_is_retried_after_the_servers_delay(upstream, monkeypatch):
    limit = {"error": {"code": "rate_limit_exceeded", "message": "Slow down."}}
    upstream.script(fixed(limit, 429, retry_after="7"), fixed(limit, 429), fixed(limit, 429), answer("Hi"))
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    assert Client(MODEL, base_url=upstream.url).respond("Hi").text == "Hi"
    assert slept[0] == 7 and 0.75 <= slept[1] <= 1 < slept[2] <= 2


def test_a_retry_in_mid_stream_voids_the_earlier_deltas(use, upstream):
    upstream.script(answer("One two three four five six", quirks=["rate_limit_in_stream"]), answer("Again"))
    heard = []
    use("respond", "Hi", listener=heard.append)
    assert [(delta.kind, delta.text) for delta in (heard[0], *heard[-2:])] == [
        ("text", "One"),
        ("reset", ""),
        ("text", "Again"),
    ]


@pytest.mark.parametrize(
    ("quirk", "kind", "requests"),
    [
        ("http_429", RateLimited, 5),
        ("http_5xx", ProviderError, 5),
        ("http_quota", ProviderError, 1),
        ("context_overflow", ContextOverflow, 1),
        ("connection_dropped", StreamEnded, 1),
        ("no_terminal", StreamEnded, 1),
    ],
)
def test_what_is_retried(use, upstream, quirk, kind, requests):
    upstream.script(answer("One two", quirks=[quirk]))
    with pytest.raises(kind):
        use("respond", "Hi")
    assert len(upstream.requests) == requests


def test_an_unreachable_server(use):
    with pytest.raises(ProviderError, match=r"No answer from 127\.0\.0\.1"):
        use("respond", "Hi", settings={"base_url": f"http://127.0.0.1:{closed_port()}", "max_retries": 0})


def test_it_returns_at_the_terminal_event_and_times_out_on_a_stall(use, upstream):
    upstream.script(answer("Hi", quirks=["held_open"]), answer("One two", quirks=["stall_before_terminal"]))
    assert use("respond", "Hi", settings={"timeout": 3}).text == "Hi"
    with pytest.raises(StreamEnded, match="ReadTimeout") as caught:
        use("respond", "Hi", settings={"timeout": 1})
    assert caught.value.turn.text == "One two"


def test_create_and_wait_polls_until_it_is_finished(use, upstream):
    final = build(["Done"], {}, 1)
    upstream.script(*(fixed(final | {"status": status}) for status in ("queued", "in_progress", "completed")))
    assert use("respond", "Hi", background=True).text == "Done"
    assert use("retrieve", final["id"]).text == use("respond", "Hi", stream=False).text == "Done"
    assert [each.method for each in upstream.requests] == ["POST", "GET", "GET", "GET", "POST"]
    assert upstream.requests[1].parts.path == "/v1/responses/resp_scripted_1"


def test_the_loop_answers_each_call_once(use, upstream):
    ran = []

    async def double(n: int) -> dict:
        ran.append(n)
        return {"value": 2 // n}

    same = call("double", n=1) | {"call_id": "twice"}
    calls = [same, same, call("double", n=0), call("double", n="x"), call("double", '{"n":'), call("other")]
    upstream.script(answer(reasoning(), *calls), answer("Done"))
    history = use("run", "Go", [double], tool_choice="required")
    outputs = [entry.output for entry in history if isinstance(entry, ToolResult)]
    assert (ran, outputs[0], history.answer) == ([1, 0], '{"value":2}', "Done")
    assert [output.startswith("Error") for output in outputs[1:]] == [True] * 4
    assert upstream.requests[1].json["tool_choice"] == "auto"


def test_an_incomplete_response_is_not_run_again_nor_is_its_cut_call(use, upstream):
    upstream.script(answer(call("get_weather", city="Paris"), quirks=["cut_arguments"]))
    history = use("run", "Go", [get_weather])
    assert (len(upstream.requests), history.turn.stop_reason) == (1, "length")
    assert "not run" in history[-1].output


def test_a_loop_that_fails_or_never_ends_keeps_its_history(use, upstream):
    upstream.script(answer(call("get_weather", city="Paris")), error(400), answer(call("get_weather", city="Paris")))
    with pytest.raises(ProviderError) as caught:
        use("run", "Go", [get_weather])
    assert caught.value.history[-1].output == "21 C in Paris"
    with pytest.raises(ProviderError, match="after 2 turns"):
        use("run", "Go", [get_weather], max_turns=2)


def test_each_bucket_has_its_rate_and_the_tier_follows_the_whole_prompt():
    rates = Rates(1, 10, 0.1, 2, above=(272_000, Rates(100, 1000)))
    small, large = Turn(usage=Usage(1000, 100, 10_000, 3000)), Turn(usage=Usage(1, 0, 272_000))
    assert cost(small, rates) == pytest.approx((1000 + 1000 + 1000 + 6000) / 1e6)
    assert cost([User("Hi"), small, large], rates) == pytest.approx(0.009 + 27.2001)


@pytest.mark.parametrize("model", ["gpt-5.5", "gpt-6-luna"])
def test_listed_prices(model):
    pytest.importorskip("genai_prices")

    def price(**usage):
        return cost(Turn(usage=Usage(**usage), model=model))

    assert 0 < price(cache_read=1000) < price(input=1000) <= price(cache_write=1000) < price(output=1000)
    assert price(cache_read=272_001, output=1000) - price(cache_read=272_001) > 1.2 * price(output=1000)
    assert cost(Turn(usage=Usage(1000), model=model, service_tier="flex")) < price(input=1000)
    assert cost([Turn(model=model), Turn(model="unlisted")]) is None


@pytest.mark.parametrize("kind", sorted(CLIENT_CALLS.keys() - {"function_call"}))
def test_a_call_that_the_loop_cannot_run_is_raised_and_can_be_answered(upstream, kind):
    other = issue(kind, 1)
    upstream.script(answer(call("get_weather", city="Paris"), other), answer("Done"))
    with Client(MODEL, base_url=upstream.url) as client:
        with pytest.raises(ProviderError, match=f"cannot answer: {kind}") as caught:
            client.run("Go", [get_weather])
        assert caught.value.history[-1].output == "21 C in Paris"
        assert client.run([*caught.value.history, result_for(other)], [get_weather]).answer == "Done"


@pytest.mark.parametrize(
    ("status", "advice", "requests"),
    [(408, "", 2), (409, "", 2), (400, "", 1), (400, "true", 2), (500, "false", 1), (429, "false", 1)],
)
def test_the_status_and_the_servers_advice_decide_on_a_retry(use, upstream, status, advice, requests):
    upstream.script(fixed({"error": {"message": "No."}}, status, x_should_retry=advice, retry_after_ms="1"))
    with pytest.raises(ProviderError, match="No"):
        use("respond", "Hi", settings={"max_retries": 1})
    assert len(upstream.requests) == requests


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        (lambda: {"retry_after": formatdate(time.time() + 60, usegmt=True)}, 50, 60),
        (lambda: {"retry_after": "9", "retry_after_ms": "1500"}, 1.5, 1.5),
        (lambda: {"retry_after": "nan"}, 0.375, 0.5),
        (lambda: {"retry_after": "-3"}, 0.375, 0.5),
    ],
)
def test_each_form_of_retry_after(upstream, monkeypatch, headers, least, most):
    upstream.script(fixed({}, 503, **headers()), answer("Hi"))
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    assert Client(MODEL, base_url=upstream.url).respond("Hi").text == "Hi"
    assert least <= slept[0] <= most


def test_too_long_a_delay_is_left_to_the_caller(use, upstream):
    upstream.script(fixed({}, 429, retry_after="121", x_should_retry="true"))
    with pytest.raises(RateLimited) as caught:
        use("respond", "Hi")
    assert (caught.value.retry_after, len(upstream.requests)) == (121, 1)


def test_a_connection_that_closes_before_any_answer_is_retried(upstream, monkeypatch):
    def hang_up(request, number):
        raise ConnectionError

    upstream.script(hang_up, answer("Hi"))
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    assert Client(MODEL, base_url=upstream.url).respond("Hi").text == "Hi"


def test_it_says_who_is_calling_as_the_sdk_does(use, upstream, monkeypatch):
    import openai

    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b")
    openai.OpenAI(base_url=upstream.url, api_key="k").responses.create(model="gpt-5", input="Hi")
    use("respond", "Hi")
    use(
        "respond",
        "Hi",
        settings={"project": "proj_2", "headers": {"User-Agent": "mine"}},
        multi_agent={"enabled": True},
    )
    sdk, ours, given = (request.headers for request in upstream.requests)
    names = ("openai-organization", "openai-project", "x-team")
    assert [ours[name] for name in names] == [sdk[name] for name in names] == ["org-1", "proj_1", "a:b"]
    assert ours["user-agent"].startswith("respkit/Python ")
    assert (given["openai-project"], given["user-agent"]) == ("proj_2", "mine")
    assert (given["openai-beta"], "openai-beta" in ours) == ("responses_multi_agent=v1", False)


def test_the_fees_of_hosted_tools():
    pytest.importorskip("genai_prices")

    def used(*items, **fields):
        return parse(json.dumps({"output": items, **fields}))

    free = Rates(0, 0)
    search, page = ({"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page"))
    assert cost(used(search, search, page, {"type": "file_search_call"}), free) == pytest.approx(0.0225)
    assert cost(used(search, search, tool_usage={"web_search": {"num_requests": 1}}), free) == pytest.approx(0.01)
    assert cost(used(search), Rates(0, 0, web_search=0.025)) == pytest.approx(0.025)
    coded = used({"type": "code_interpreter_call", "container_id": "cntr_1"})
    assert cost([coded, coded], free) == pytest.approx(0.03)
    large = [{"type": "code_interpreter", "container": {"type": "auto", "memory_limit": "16g"}}]
    assert cost(used(*coded.items, tools=large), free) == pytest.approx(0.48)
    large[0]["container"]["memory_limit"] = "16m"
    assert cost(used(*coded.items, tools=large), free) == pytest.approx(0.03)
    previews = [used(search, model=model, tools=[{"type": "web_search_preview"}]) for model in ("gpt-4.1", "gpt-5")]
    assert [cost(each, free) for each in previews] == [0.025, 0.01]
    image = {"type": "image_generation_call"}
    assert (cost(used(image), free), cost(used(image), Rates(0, 0, image=0.04))) == (None, 0.04)
    tools = [{"type": "image_generation", "model": "gpt-image-1"}]
    drawn = used(image, tools=tools, tool_usage={"image_gen": {"input_tokens": 100, "output_tokens": 1000}})
    assert cost(drawn, free) == pytest.approx((100 * 5 + 1000 * 40) / 1e6)
