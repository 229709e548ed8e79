"""Which recorded exchange each request gets."""

import datetime
from dataclasses import replace

import pytest
from helpers import URL, exchange

from respkit import Cassette
from respkit.review.days import today
from respkit.review.mask import Mask
from respkit.sources.likeness import Comparable
from respkit.sources.routing import MAX_REPEATS, Match, Router
from respkit.traffic import Exchange, Request, Response

API, SHOP = "https://api.openai.com/v1", "https://shop.example.com"
FORM = {"content-type": "application/x-www-form-urlencoded"}


def ask(said, url=URL, headers=None, **fields):
    return Request("POST", url, headers or {}, {"model": "m", "input": said, **fields})


def post(url, **body):
    return Request("POST", url, json=body)


def get(url):
    return Request("GET", url)


def upload(boundary, content):
    body = (
        f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n{content}\r\n--{boundary}--'
    )
    return Request(
        "POST", f"{API}/files", {"content-type": f"multipart/form-data; boundary={boundary}"}, None, body.encode()
    )


def after_call(call_id, output, **fields):
    return ask(
        [{"role": "user", "content": "Go"}, {"type": "function_call_output", "call_id": call_id, "output": output}],
        **fields,
    )


def chat(*said):
    return ask([{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)])


def schema(*names):
    return ask("a", text={"schema": {"properties": {name: {"type": "string"} for name in names}}})


def routed(recorded, sent, *, knows_senders=True, **mask):
    """An exchange's number, with `~` if the request has changed, or why there is none."""
    exchanges = [each if isinstance(each, Exchange) else Exchange(each, Response()) for each in recorded]
    router = Router(Cassette(exchanges, recorded_at="2020-02-03T12:00:00Z", knows_senders=knows_senders), Mask(**mask))
    found = map(router.match, sent)
    return " ".join(
        f"{each.index}{'' if each.exact else '~'}" if isinstance(each, Match) else each.why.name for each in found
    )


def on_socket(method="POST", **body):
    return Request(method, "wss://api.openai.com/v1/responses", json=body)


PARIS, ROME = ask("Weather in Paris"), ask("Weather in Rome")
WARM_UP = on_socket(model="m", input="a", generate=False)
ONE, TWO = (exchange({"input": said}, said, number=number) for number, said in enumerate(["one", "two"], 1))
CHAINED = [
    ask(chat(said).json["input"], previous_response_id=each.turn.id) for each, said in ((ONE, "x y z"), (TWO, "w"))
]
CASES = {
    "in any order": ([PARIS, ROME], [ROME, PARIS], "1 0"),
    "equal ones first in, first out": ([PARIS, PARIS], [PARIS, PARIS], "0 1"),
    "a repeat gets the last": ([PARIS, PARIS], [PARIS] * 3, "0 1 1"),
    "a repeat takes no other's": ([PARIS, ROME], [PARIS, PARIS, ROME], "0 0 1"),
    "changed, by content": ([PARIS, ROME], [ask("Weather in Rome today"), ask("Weather in Paris today")], "1~ 0~"),
    "changed, and repeated": ([PARIS, ROME], [ask("Weather in Paris now")] * 2, "0~ 0~"),
    "changed, and two alike": ([PARIS, PARIS], [ask("Rain in Paris")] * 2, "0~ 1~"),
    "changed, after an exact one": ([PARIS, ROME], [PARIS, ask("Jokes")], "0 1~"),
    "changed twice over": ([PARIS], [ask("Rain"), ask("Snow")], "0~ one_more"),
    "a toss-up": ([PARIS, ask("Weather in New York City")], [ask("Weather in Tokyo")], "toss_up"),
    "the one that adds nothing": ([ask("Sum up in French"), ask("Sum up")], [ask("Please. Sum up")], "1~"),
    "the order of words": ([ask("a beats b"), ask("b beats a")], [ask("So b beats a")], "1~"),
    "no spaces": ([ask("東京の天気"), ask("大阪の天気")], [ask("今日の大阪の天気")], "1~"),
    "a number": ([ask("a", top_p=1), ask("a", top_p=0)], [ask("b", top_p=0)], "1~"),
    "a blob is no prose": (
        [ask("a", encrypted_content="x y"), ask("a", encrypted_content="z")],
        [ask("a", encrypted_content="x y w")],
        "toss_up",
    ),
    "nor is an image": ([ask("data:x y"), ask("data:z")], [ask("data:x y w")], "toss_up"),
    "one more": ([PARIS], [PARIS, ROME], "0 one_more"),
    "one more, like a played one": ([PARIS, ask("Tell a joke")], [PARIS, ROME], "0 one_more"),
    "one more, in front": ([PARIS], [ROME, PARIS], "0~ taken"),
    "by the call that it answers": ([after_call("a", "one"), after_call("b", "two")], [after_call("b", "one")], "1~"),
    "by the response that it follows": (
        [ask("x y", previous_response_id="a"), ask("z", previous_response_id="b")],
        [ask("x y", previous_response_id="b")],
        "1~",
    ),
    "by what the model said": ([chat("q", "one", "x y z"), chat("q", "two", "w")], [chat("q", "two", "x y z")], "1~"),
    "a whole history in place of a chain": (
        [ONE, TWO, *CHAINED],
        [ONE.request, TWO.request, chat("two", "two", "x y z")],
        "0 1 3~",
    ),
    "a chain in place of a whole history": (
        [chat("q", "one", "x y z"), chat("q", "two", "w")],
        [replace(ask("x y z", previous_response_id="r"), inherited=chat("q", "two").json["input"])],
        "1~",
    ),
    "a chain that is not known": (
        [chat("q", "two", "w"), chat("x y z")],
        [ask("q two w", previous_response_id="r")],
        "0~",
    ),
    "a warm-up": ([WARM_UP], [on_socket(model="m", input="a"), WARM_UP], "no_such_route 0"),
    "another kind of message": (
        [on_socket("SEND", type="response.steer")],
        [on_socket("SEND", type="response.inject")],
        "no_such_route",
    ),
    "with its history dropped": (
        [chat("q"), chat("q", "a long answer", "r")],
        [chat("q"), ask([{"role": "user", "content": "q"}] * 2)],
        "0 1~",
    ),
    "true is not 1": ([ask("a", tools=[{"x": True}])], [ask("a", tools=[{"x": 1}])], "0~"),
    "1.0 is 1": ([ask("a", top_p=1.0)], [ask("a", top_p=1)], "0"),
    "the order of properties": ([schema("a", "b")], [schema("b", "a")], "0~"),
    "the order of other keys": ([ask("a", metadata={"a": 1, "b": 2})], [ask("a", metadata={"b": 2, "a": 1})], "0"),
    "a beta header": ([PARIS], [ask("Weather in Paris", headers={"openai-beta": "x"})], "0~"),
    "another header": ([PARIS], [ask("Weather in Paris", headers={"x-trace": "1"})], "0"),
    "a query": ([get(f"{SHOP}/a?x=1&y=2")], [get(f"{SHOP}/a?y=2&x=1"), get(f"{SHOP}/a?x=2")], "0 one_more"),
    "another path": ([post(f"{SHOP}/orders/7")], [post(f"{SHOP}/orders/8")], "no_such_route"),
    "another host": ([post(f"{SHOP}/a")], [post("https://other.example.com/a")], "no_such_route"),
    "Responses on any host": (
        [ask("a", "https://one.example.com/v1/responses")],
        [ask("a", "https://two.example.com/v1/responses")],
        "0",
    ),
    "a gateway's other routes": (
        [ask("a", f"{SHOP}/v1/responses"), post(f"{SHOP}/v1/embeddings")],
        [post(f"{API}/embeddings")],
        "1",
    ),
    "a local server's": ([post("http://127.0.0.1:1/v1/embeddings")], [post(f"{API}/embeddings")], "0"),
    "a secret": ([ask("Key: REDACTED.")], [ask("Key: abc123.")], "0"),
    "words in a secret's place": ([ask("Key: REDACTED.")], [ask("Key: none, so guess.")], "0~"),
    "a secret in the path": (
        [get(f"{SHOP}/botREDACTED/send")],
        [get(f"{SHOP}/bot123/send"), get(f"{SHOP}/x")],
        "0 no_such_route",
    ),
    "a form": ([Request("POST", SHOP, FORM, None, b"a=1&b=2")], [Request("POST", SHOP, FORM, None, b"b=2&a=1")], "0"),
    "a multipart boundary": (
        [upload("x1", "same"), upload("x2", "old")],
        [upload("y1", "same"), upload("y2", "new")],
        "0 1~",
    ),
}


@pytest.mark.parametrize(("recorded", "sent", "expected"), CASES.values(), ids=CASES)
def test_routing(recorded, sent, expected):
    assert routed(recorded, sent) == expected


def test_masks_apply_to_the_body_the_query_and_the_path():
    old = Request("POST", f"{SHOP}/runs/111?ts=1", json={"id": 1, "at": "222"})
    new = Request("POST", f"{SHOP}/runs/333?ts=2", json={"id": 2, "at": "444"})
    assert routed([old], [new], ignore=["id", "ts"], hide=[r"\d{3}"]) == "0"


def test_an_older_cassette_settles_a_toss_up_by_order():
    assert routed([ask("One, long"), ask("Two")], [ask("x"), ask("y")], knows_senders=False) == "0~ 1~"


def test_only_a_read_may_repeat_without_end():
    assert routed([PARIS], [PARIS] * (MAX_REPEATS + 2)).endswith("0 endless")
    assert routed([get(SHOP)], [get(SHOP)] * (MAX_REPEATS + 2)).endswith("0 0")


def test_today_stands_for_the_day_of_the_recording():
    assert routed([ask("It is 2020-02-03")], [ask(f"It is {datetime.date.today()}")]) == "0"
    assert routed([ask("It is 2020-02-09")], [ask(f"It is {datetime.date.today()}")]) == "0~"


def test_a_recording_of_today_is_matched_as_it_is():
    cassette = Cassette([Exchange(PARIS, Response())], knows_senders=True, days=sorted(today()))
    assert Router(cassette, Mask()).match(PARIS) == Match(0, exact=True)


def test_a_request_with_no_date_is_not_masked_again():
    plain = Comparable(PARIS, Mask())
    assert plain.on_days(frozenset({"2020-02-03"})) is plain


def test_no_answer_is_parsed_for_a_request_that_is_no_chain():
    recorded = Comparable(chat("q", "said", "r"), Mask(), history=pytest.fail)
    assert recorded.follows == (None, None, "said")
