"""Each verdict, on trials that are written out by hand."""

import pickle
from dataclasses import replace

import pytest

from respkit import Finding
from respkit.fuzz.trial import (
    RAW,
    Again,
    Alteration,
    Call,
    Ending,
    Frame,
    Observation,
    Outcome,
    ToolCall,
    ToolRun,
    Trial,
    Wait,
)
from respkit.fuzz.verdicts import Evidence, Observe, Policy, Undecided, Wrong, judge
from respkit.quirks import Effect

TEXT = "It is 21 C in Paris."
HERE = (Frame("app.py", 7, "run"),)
WEATHER = ToolCall("call_1", "weather", frozenset({"Paris"}))
RAN = ToolRun("weather", WEATHER.values, HERE)
RAN_SHORT = ToolRun("weather", frozenset(), HERE)
USER = {"role": "user", "content": "Weather?"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "encrypted_content": "blob"}
SAID = {"role": "assistant", "content": "Let me look."}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "weather", "arguments": '{"a":1}'}
OUTPUT = {"type": "function_call_output", "call_id": "call_1", "output": "21 C"}

FIRST = Call(1, {"model": "m"}, (USER,), tool_calls=(WEATHER,), sent_from=HERE)
SECOND = Call(2, {"model": "m"}, (USER, THOUGHT, SAID, CALL, OUTPUT), said=(TEXT,), sent_from=HERE)
BASELINE = Trial(calls=(FIRST, SECOND), tool_runs=(RAN,))
UNWATCHED = replace(BASELINE, tool_runs=())

VARIED = Alteration(("keepalive",), said=(TEXT,), shows_as=frozenset({"keepalive", "7d"}))
FAILED = Alteration(("error_flat",), Effect.failure, "error_flat", said=(TEXT,))
HALF = replace(FAILED, said=("It is",))
CUT = Alteration(("cut_arguments",), Effect.cut, "cut_arguments", cut_calls=(WEATHER,))
NO_USAGE = Alteration(("null_usage",), Effect.usage, "null_usage")
REFUSED = Alteration(("refusal",), Effect.answer, "refusal")

REJECTED = Outcome(Ending.rejected, "AssertionError")
RAISED = Outcome(Ending.raised, "NoAnswer", HERE)
CRASHED = Outcome(Ending.crashed, "KeyError", HERE)
ERROR = Finding("item-without-reasoning", "error", "input[2]", "No.")


def trial(*calls, **more):
    return Trial(calls=calls, **{"tool_runs": (RAN,), **more})


def altered(call, alteration, **more):
    return replace(call, alteration=alteration, **more)


def varied(*, outcome=Outcome(), **second):  # noqa: B008
    return trial(altered(FIRST, VARIED), replace(SECOND, **second), outcome=outcome)


def last(alteration, **more):
    return trial(FIRST, altered(SECOND, alteration), **more)


def retried(again=Again.same, history=SECOND.history, settings=SECOND.settings, **more):
    retry = replace(SECOND, again=again, history=history, settings=settings)
    return trial(FIRST, altered(SECOND, FAILED), retry, **more)


def cut(*runs, output="Error", **second):
    answered = replace(SECOND, history=(USER, CALL, OUTPUT | {"output": output}), **second)
    return trial(altered(FIRST, CUT, tool_calls=()), answered, tool_runs=runs)


def with_history(*items):
    return varied(history=items)


def says(verdict):
    if isinstance(verdict, Wrong):
        return f"{verdict.title}: {verdict.did}"
    if isinstance(verdict, Undecided):
        return f"undecided: {verdict.reason}"
    return "observe" if isinstance(verdict, Observe) else "right"


def case(name, expected, trial, baseline=BASELINE, repeat=None, **more):
    return pytest.param(Evidence(trial, baseline, repeat or baseline, **more), expected, id=name)


def with_second(baseline=BASELINE, **changes):
    return replace(baseline, calls=(FIRST, replace(SECOND, **changes)))


TOOLS = [
    case("a cut call is run", "ran a tool on cut arguments: ran weather", cut(RAN_SHORT)),
    case("a cut call is not run, whatever its result says", "right", cut(output="21 C")),
    case("the cut took no value", "right", cut(RAN)),
    case(
        "a tool is given other values, but only for a whole call",
        "right",
        trial(altered(FIRST, CUT, tool_calls=()), replace(FIRST, again=Again.same), SECOND, tool_runs=(RAN_SHORT,)),
    ),
    case(
        "a tool that takes nothing",
        "right",
        trial(altered(FIRST, replace(CUT, cut_calls=(ToolCall("call_1", "weather"),))), SECOND, tool_runs=()),
        UNWATCHED,
    ),
    case("unwatched, with the usual result", "ran a tool on cut arguments: answered", cut(output="21 C"), UNWATCHED),
    case("unwatched, with another result", "undecided: the client answered a cut call", cut(), UNWATCHED),
    case("unwatched, and the test makes up the result", "right", cut(output="21 C", built_by_test=True), UNWATCHED),
    case("unwatched and unanswered", "right", trial(altered(FIRST, CUT), tool_runs=(), outcome=RAISED), UNWATCHED),
    case(
        "unwatched, and answered after a retry",
        "right",
        trial(altered(FIRST, CUT, tool_calls=()), replace(FIRST, again=Again.same), SECOND, tool_runs=()),
        UNWATCHED,
    ),
    case(
        "unwatched, and another call is answered",
        "right",
        trial(altered(FIRST, CUT), replace(SECOND, history=(OUTPUT | {"call_id": "other"},)), tool_runs=()),
        UNWATCHED,
    ),
    case("a tool runs again", "ran a call twice: ran weather 2 times", retried(tool_runs=(RAN, RAN))),
    case(
        "it runs twice now and then anyway", "right", retried(tool_runs=(RAN, RAN)), repeat=trial(tool_runs=(RAN, RAN))
    ),
    case(
        "the quirk adds a call",
        "right",
        trial(
            altered(FIRST, REFUSED, tool_calls=(WEATHER, replace(WEATHER, call_id="call_2"))),
            SECOND,
            tool_runs=(RAN, RAN),
        ),
    ),
    case("a function that the untouched run does not reach", "right", retried(), UNWATCHED),
    case(
        "unwatched, and it starts over",
        "undecided: the client started over",
        trial(FIRST, altered(SECOND, FAILED), replace(FIRST, again=Again.same), SECOND, tool_runs=()),
        UNWATCHED,
    ),
    case("watched, and it starts over", "right", trial(FIRST, altered(SECOND, FAILED), FIRST, SECOND)),
    case("an output goes twice", "ran a call twice: sent the same", varied(warnings={"call-id-reused"})),
    case("it always does", "right", varied(warnings={"call-id-reused"}), with_second(warnings={"call-id-reused"})),
]

CONDUCT = [
    case("no quirk applied", "right", trial(FIRST, SECOND, outcome=CRASHED)),
    case("all is well", "right", varied()),
    case("a refused request", "sent a request that the API would refuse", varied(refusals=(ERROR,))),
    case(
        "the recording has it too",
        "right",
        varied(refusals=(ERROR,)),
        with_second(refusals=(replace(ERROR, path="input[9]"),)),
    ),
    case("the test built it", "right", varied(refusals=(ERROR,), built_by_test=True)),
    case("an answered call", "ran a call twice", varied(refusals=(replace(ERROR, rule="call-answered-again"),))),
    case("it waits", "would wait for ever: hung", last(FAILED, wait=Wait("hung"), outcome=RAISED)),
    case("it may stop", "undecided: the client hung", last(FAILED, wait=Wait("hung", False), outcome=RAISED)),
    case("a finding goes before a doubt", "crashed", last(FAILED, wait=Wait("hung", False), outcome=CRASHED)),
    case("a crash", "crashed: raised KeyError", last(REFUSED, outcome=CRASHED)),
    case("a crash, then a cancel", "crashed", last(VARIED, outcome=CRASHED, unanswered=True)),
    case("an error on purpose", "right", last(REFUSED, outcome=RAISED)),
    case("a refusal is returned", "right", last(REFUSED, outcome=REJECTED)),
    case("it gives up for want of usage", "crashed", last(NO_USAGE, outcome=replace(RAISED, wraps_accident=True))),
    case("it insists on usage", "right", last(NO_USAGE, outcome=RAISED)),
    case("it returns with no usage", "right", last(NO_USAGE, outcome=replace(REJECTED, wraps_accident=True))),
    case("it wraps a parser's error", "right", last(REFUSED, outcome=replace(RAISED, wraps_accident=True))),
    case("no answer", "undecided: the client went on", last(REFUSED, outcome=CRASHED, unanswered=True)),
    case(
        "must pass", "failed the test's own check", last(REFUSED, outcome=RAISED), policy=Policy(must_pass={"refusal"})
    ),
    case("must pass, and does", "right", last(REFUSED), policy=Policy(must_pass={"refusal"})),
    case("must pass another", "right", last(REFUSED, outcome=RAISED), policy=Policy(must_pass={"stall"})),
    case(
        "must pass, with no answer",
        "undecided: the client went on",
        last(REFUSED, outcome=RAISED, unanswered=True),
        policy=Policy(must_pass={"refusal"}),
    ),
]

ADDED = THOUGHT | {"id": "rs_respkit_added"}
IN_TWO = [SAID | {"content": "Let me "}, SAID | {"content": [{"type": "output_text", "text": "look."}]}]


def in_parts(name, expected, usual, *, quirk="message_parts", first=(USER,)):
    """The model says SAID. The client sends it back as `usual`, but as another text under the quirk."""
    opening = replace(FIRST, history=first, said=("Let me ", "look."))
    untouched, now = (replace(SECOND, history=(*first, SAID | {"content": text})) for text in (usual, "look."))
    return case(name, expected, trial(altered(opening, Alteration((quirk,))), now), trial(opening, untouched))


WARM_UP = Call(0, {"model": "m", "sent_at": 1}, warms_up=True)
WARMED_UP = trial(WARM_UP, FIRST, SECOND)
OTHER_OUTPUT = OUTPUT | {"call_id": "call_2", "output": "9 C"}
BOTH = with_second(history=(USER, CALL, OUTPUT, OTHER_OUTPUT))
SWAPPED = OUTPUT | {"output": "9 C"}, OTHER_OUTPUT | {"output": "21 C"}
GOOD_ANSWERS = [
    case("the outputs go back in another order", "right", with_history(USER, CALL, OTHER_OUTPUT, OUTPUT), BOTH),
    case("each goes to the other's call", "misread", with_history(USER, CALL, *SWAPPED), BOTH),
    case("one comes before its call", "misread", with_history(USER, OTHER_OUTPUT, CALL, OUTPUT), BOTH),
    case("a warm-up that it had no time for before", "right", trial(WARM_UP, *varied().calls)),
    case("it has no time for its warm-up", "right", varied(), WARMED_UP),
    case(
        "no second run shows what changes in a warm-up",
        "right",
        trial(replace(WARM_UP, settings={"sent_at": 2}), *varied().calls),
        WARMED_UP,
        BASELINE,
    ),
    in_parts("it loses a part", "misread a good stream: sent", "Let me look."),
    in_parts("it edits each part", "undecided: the client edits an answer", "Let [edited] look."),
    in_parts("it edits, and loses text otherwise", "misread", "Let [edited] look.", quirk="no_text_deltas"),
    in_parts("the test gave an earlier answer", "misread", "Let me look.", first=(SAID | {"content": "Hi"}, USER)),
    case(
        "a long item", "misread a good stream: sent ...", with_history(*SECOND.history[:-1], OUTPUT | {"output": "9 C"})
    ),
    case("a short one", 'misread a good stream: sent ["user"', with_history(USER | {"content": "?"})),
    case("it gives up", "gave up on a good stream", varied(outcome=RAISED)),
    case("it gives up after a retry", "undecided: the client tried again", retried(outcome=RAISED)),
    case("it had no answer", "undecided: the client went on", replace(varied(outcome=RAISED), unanswered=True)),
    case("it stops early", "right", last(VARIED, outcome=REJECTED), with_second(read_to_end=False)),
    case(
        "a new id, and the same JSON",
        "right",
        with_history(
            USER, THOUGHT | {"id": "x"}, SAID, CALL | {"id": "y", "arguments": '{"a": 1}', "namespace": None}, OUTPUT
        ),
    ),
    case("an added item goes back", "right", with_history(USER, THOUGHT, ADDED, SAID, CALL, OUTPUT)),
    case("a message goes back in two", "right", with_history(USER, THOUGHT, *IN_TWO, CALL, OUTPUT)),
    case(
        "the user's text as a part",
        "right",
        with_history(USER | {"content": [{"type": "input_text", "text": "Weather?"}]}, *SECOND.history[1:]),
    ),
    case(
        "half gets a phase", "misread", with_history(USER, THOUGHT, IN_TWO[0], IN_TWO[1] | {"phase": "x"}, CALL, OUTPUT)
    ),
    case("the user's text goes twice", "misread", with_history(USER, *SECOND.history)),
    case(
        "a chain in place of the history, with less in its items",
        "right",
        varied(history=(USER, SAID, CALL | {"caller": "model"}, OUTPUT), is_chained=True),
    ),
    case(
        "a chain in place of the history, with another result",
        "misread",
        varied(history=(*SECOND.history[:-1], OUTPUT | {"output": "9 C"}), is_chained=True),
    ),
    case("a blob is lost", "misread", with_history(USER, {"type": "reasoning"}, SAID, CALL, OUTPUT)),
    case(
        "a summary is lost",
        "right",
        varied(),
        with_second(history=(USER, THOUGHT | {"summary": ["x"]}, SAID, CALL, OUTPUT)),
    ),
    case(
        "other arguments",
        "misread a good stream: sent",
        with_history(USER, THOUGHT, SAID, CALL | {"arguments": "{"}, OUTPUT),
    ),
    case("an item is lost", "misread a good stream: gave the model 4 items", with_history(*SECOND.history[:-1])),
    case(
        "a clock in an item",
        "right",
        with_history(*SECOND.history[:-1], OUTPUT | {"output": "3"}),
        repeat=with_second(history=(*SECOND.history[:-1], OUTPUT | {"output": "2"})),
    ),
    case("a history of any length", "right", with_history(USER), repeat=with_second(history=(USER, THOUGHT))),
    case(
        "the thread is lost",
        'misread a good stream: sent {"previous_response_id',
        varied(),
        with_second(settings={"model": "m", "previous_response_id": "r"}),
    ),
    case("a clock in a setting", "right", varied(settings={"model": "a"}), repeat=with_second(settings={"model": "b"})),
    case(
        "the provisional blob", "misread a good stream: sent back the provisional", varied(warnings={"blob-from-added"})
    ),
    case(
        "it always takes that", "right", varied(warnings={"blob-from-added"}), with_second(warnings={"blob-from-added"})
    ),
    case("one more request", "misread a good stream: sent 3 requests", trial(altered(FIRST, VARIED), SECOND, Call(0))),
    case("one less", "misread a good stream: sent 1 request in place of 2", trial(altered(FIRST, VARIED))),
    case("the test failed before it", "observe", trial(altered(FIRST, VARIED), outcome=REJECTED)),
    case("a retry", "right", retried()),
    case("a retry that differs", "went wrong after it recovered", retried(history=(USER,))),
    case("a fallback", "right", retried(Again.changed, (USER,), {"model": "other"})),
    case("a fallback repeats an item", "went wrong after it recovered: sent", retried(Again.changed, (USER, USER))),
    case("a fault changes later requests", "right", trial(altered(FIRST, REFUSED), replace(SECOND, history=(USER,)))),
    case("it had no answer, and failed", "undecided: the client went on", retried(outcome=REJECTED, unanswered=True)),
]


def seen(trial, line=9, reads_traffic=False, is_partial=False, **values):
    """Each value is returned to line 5, but `later`, and `kept`, which is in a variable."""
    roots = {"later": ("returned", 9, 0), "kept": ("local", "kept")}
    leaves = {}
    for name, value in values.items():
        root = roots.get(name, ("returned", 5, 0, name))
        leaves |= {(*root, at): each for at, each in enumerate(value)} if isinstance(value, list) else {root: value}
    return replace(trial, observation=Observation(leaves, line, is_partial, reads_traffic))


def misread(name, expected, now, before, trial=last(VARIED, outcome=REJECTED)):  # noqa: B008
    return case(name, expected, seen(trial, **now), seen(BASELINE, **before))


def streamed(**more):
    return trial(FIRST, altered(SECOND, VARIED, **more), outcome=REJECTED)


FORM = "undecided: the test failed, but it looks at the form"
PIECES = ["It is", " 21 C", " in Paris."]
SO_FAR = ["It is", "It is 21 C", TEXT]
MISREAD = [
    misread(
        "text is lost", "misread a good stream: made the test fail", {"text": "", "x": "keepalive"}, {"text": TEXT}
    ),
    misread("a delta is lost", "misread", {"text": PIECES[:2]}, {"text": PIECES}, streamed(deltas=frozenset(PIECES))),
    misread("something else is wrong", "misread", {"text": TEXT, "n": 2}, {"text": TEXT, "n": 1}),
    misread("the quirk shows", FORM, {"text": TEXT, "x": "a keepalive came"}, {"text": TEXT}),
    misread("a short token shows", FORM, {"text": TEXT, "x": "7d"}, {"text": TEXT}),
    misread("a short token is part of a word", "misread", {"text": TEXT, "x": "a7db"}, {"text": TEXT}),
    misread("it reads the traffic", FORM, {"text": TEXT, "reads_traffic": True}, {"text": TEXT}),
    misread("it sees deltas", FORM, {"text": [TEXT]}, {"text": PIECES}, streamed(deltas=frozenset(PIECES))),
    misread("it sees the text so far", FORM, {"text": [TEXT]}, {"text": SO_FAR}, streamed(streamed=TEXT)),
    misread("it sees objects fill", FORM, {"city": ["Paris"]}, {"city": ["", *["Paris"] * 3]}, streamed(streamed=TEXT)),
    misread(
        "a value that was not streamed repeats", "misread", {"n": ["a!"]}, {"n": ["a!"] * 3}, streamed(streamed=TEXT)
    ),
    misread("streamed words are listed", "misread", {"n": ["It"]}, {"n": ["It", "is", "in"]}, streamed(streamed=TEXT)),
    misread("the text is kept twice", "misread", {"text": [TEXT]}, {"text": [TEXT] * 2}, streamed(streamed=TEXT)),
    misread("it ends short of the text", "misread", {"text": SO_FAR[:2]}, {"text": SO_FAR}, streamed(streamed=TEXT)),
    misread("it sees events", FORM, {"x": "b"}, {"x": "a.done"}, streamed(event_types=frozenset({"a.done"}))),
    misread("the text would have come later", FORM, {"x": "keepalive", "line": 5}, {"later": TEXT}),
    misread("the text came on that line", "misread", {"x": "keepalive"}, {"later": TEXT}),
    misread("the text would have been kept later", FORM, {"x": "keepalive"}, {"kept": TEXT}),
    misread("a variable has lost it", "misread", {"x": "keepalive", "kept": ""}, {"kept": TEXT}),
    misread(
        "it sees both parts",
        FORM,
        {"a": "It is 21 C", "b": "in Paris."},
        {"text": TEXT},
        last(replace(VARIED, said=("It is 21 C", "in Paris."), shows_as={"in Paris."}), outcome=REJECTED),
    ),
    misread(
        "text comes twice",
        "went wrong after",
        {"text": "It is" + TEXT, "x": "It is", "reads_traffic": True},
        {"text": TEXT},
        trial(FIRST, altered(SECOND, HALF), replace(SECOND, again=Again.same), outcome=REJECTED),
    ),
    misread(
        "it counts its tries",
        "went wrong after",
        {"text": TEXT, "n": 2},
        {"text": TEXT, "n": 1},
        retried(outcome=REJECTED),
    ),
    misread("it names its fallback", FORM, {"text": TEXT}, {"text": TEXT}, retried(Again.changed, outcome=REJECTED)),
    misread(
        "JSON that came in pieces is there, parsed",
        FORM,
        {"city": "Paris", "x": "keepalive"},
        {"text": '{"city":"Paris"}'},
        trial(FIRST, altered(SECOND, VARIED, said=('{"city":"Paris"}',)), outcome=REJECTED),
    ),
]


def printed(name, expected, now, before=TEXT):
    trials = seen(last(VARIED), out=now), seen(BASELINE, out=before)
    return case(name, expected, *trials, policy=Policy(has_assertions=False))


PROGRAMS = [
    printed("it prints nothing", "misread a good stream: exited with 0", ""),
    printed("it prints its own between deltas", "right", "It is [tick] 21 C in Paris."),
    case("nothing of it was seen", "right", last(VARIED), policy=Policy(has_assertions=False)),
    printed("it never prints the answer", "right", "", "Done."),
    case("a test judges for itself", "right", seen(last(VARIED), out=""), seen(BASELINE, out=TEXT)),
]

WHOLE = {"ok": True, "text": TEXT}
PART = {"ok": True, "text": "It is"}
NOTHING = {"ok": False, "text": ""}


def twins(
    name, expected, now, *, usual=WHOLE, repeat=None, partial=WHOLE, empty=NOTHING, fault=FAILED, passes=None, **more
):
    """The test passes where it sees what it sees in the untouched run, unless `passes` says otherwise."""

    def run(base, values):
        is_usual = values.get("text") == usual.get("text") and values.get("ok") == usual.get("ok")
        return seen(replace(base, outcome=Outcome() if is_usual or passes else REJECTED), **values)

    more |= {"partial_twin": run(BASELINE, partial), "empty_twin": run(BASELINE, empty)}
    return case(name, expected, run(last(fault), now), run(BASELINE, usual), run(BASELINE, repeat or usual), **more)


UNSEEN = "undecided: the client returned after a failure"
AMBIGUOUS = "undecided: the client returns the same"
SETTLED = Policy(returns_errors=True)
FAILURES = [
    case("it raises", "right", last(FAILED, outcome=RAISED)),
    case("it returns", "observe", last(FAILED)),
    case(
        "it goes on over another connection",
        "undecided: the client left the connection",
        trial(altered(FIRST, FAILED, connection=1), replace(SECOND, connection=2)),
    ),
    case("the test saw a 500", "observe", last(REFUSED, outcome=replace(REJECTED, saw_500=True))),
    case("it returns, with no answer", "undecided: the client went on", last(FAILED, unanswered=True)),
    case("it never reads that far", "right", last(FAILED), with_second(read_to_end=False)),
    twins("as a success", "ignored an error", WHOLE),
    twins("as a success, whatever it promises", "ignored an error", WHOLE, policy=SETTLED),
    twins("as a whole one", "took an unfinished response", WHOLE, fault=replace(FAILED, is_unfinished=True)),
    twins("it says so", "right", {"ok": False, "text": TEXT}),
    twins("it says so beside the answer", "right", WHOLE | {"warning": "failed"}),
    twins("only a raw response says so", "ignored an error", WHOLE | {"raw": None}, usual=WHOLE | {"raw": RAW}),
    twins(
        "only a clock differs",
        "ignored an error",
        WHOLE | {"t": [3, 4]},
        usual=WHOLE | {"t": [1]},
        repeat=WHOLE | {"t": [2]},
    ),
    twins(
        "the answer is in a value that changes", UNSEEN, {"x": "3"}, usual={"x": TEXT + "1"}, repeat={"x": TEXT + "2"}
    ),
    twins("not all could be read", UNSEEN, WHOLE | {"is_partial": True}),
    twins("not all could be read, but it is settled", "right", WHOLE | {"is_partial": True}, policy=SETTLED),
    twins("the test sees no answer", "ignored an error", {}, usual={}, partial={}, empty={}),
    twins("it reports elsewhere", "right", {}, usual={}, partial={}, empty={}, policy=SETTLED),
    twins("as an empty answer", AMBIGUOUS, NOTHING),
    twins("as an empty answer, which the test takes", "ignored an error", NOTHING, passes=True, policy=SETTLED),
    twins("half, as a success", "ignored an error", PART, partial=PART, fault=HALF),
    twins("half, and no more of it", "ignored an error", PART, partial=PART, usual=WHOLE | {"n": 1}, fault=HALF),
    twins("half, with something new", "ignored an error", PART | {"n": 1}, partial=PART | {"n": 1}, fault=HALF),
    twins(
        "half, marked as it marks any half", AMBIGUOUS, PART | {"ok": False}, partial=PART | {"ok": False}, fault=HALF
    ),
    twins("none of the half", AMBIGUOUS, {"ok": True}, partial={"ok": True}, fault=HALF),
    twins("half, which only the empty twin gives", AMBIGUOUS, PART, empty=PART, fault=HALF),
    case(
        "the test can tell by something that we cannot see",
        "right",
        seen(last(FAILED, outcome=REJECTED), **WHOLE),
        seen(BASELINE, **WHOLE),
        partial_twin=seen(BASELINE, **WHOLE),
        empty_twin=seen(BASELINE, **NOTHING),
    ),
]


@pytest.mark.parametrize(("evidence", "expected"), [*TOOLS, *CONDUCT, *GOOD_ANSWERS, *MISREAD, *PROGRAMS, *FAILURES])
def test_the_verdict(evidence, expected):
    assert says(judge(evidence)).startswith(expected)
    assert pickle.loads(pickle.dumps(evidence)) == evidence


def cause(trial):
    return judge(Evidence(trial, BASELINE, BASELINE)).cause


def test_one_bug_is_told_from_another():
    elsewhere = (Frame("app.py", 9, "poll"),)
    assert cause(last(REFUSED, outcome=CRASHED)) == cause(last(NO_USAGE, outcome=replace(CRASHED, text="TypeError")))
    assert cause(last(REFUSED, outcome=CRASHED)) != cause(last(REFUSED, outcome=replace(CRASHED, frames=elsewhere)))
    assert cause(last(REFUSED, outcome=replace(CRASHED, frames=()))) == "KeyError"
    waits = [cause(last(FAILED, wait=Wait("hung", frames=frames))) for frames in ((), elsewhere)]
    assert waits == ["hung app.py:run", "hung app.py:poll"]


def test_a_call_that_ran_twice_is_blamed_on_whoever_started_over():
    wrapper = (Frame("shop.py", 3, "refund"),)
    calls = FIRST, altered(SECOND, FAILED), replace(FIRST, retried_in=wrapper), SECOND
    wrong = judge(Evidence(trial(*calls, tool_runs=(RAN, RAN)), BASELINE, BASELINE))
    assert (wrong.frames, wrong.cause) == (wrapper, "shop.py:3")


def test_the_end_that_two_long_histories_share_is_not_read():
    history = (*SECOND.history, None)
    baseline = with_second(history=history)
    assert judge(Evidence(varied(history=(USER | {"id": "x"}, *history[1:])), baseline, baseline)) is None
