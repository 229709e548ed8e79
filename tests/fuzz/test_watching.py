"""The evidence that is not on the wire, on small apps of several styles."""

import re
from pathlib import Path

import pytest

from respkit.fuzz.trial import Ending
from respkit.fuzz.watching.codebase import Codebase
from respkit.fuzz.watching.outcome import classify

SCRIPT = """
    import asyncio, logging, queue, sys, threading, time
    from concurrent.futures import ThreadPoolExecutor
    from dataclasses import dataclass
    import anyio, httpx, openai, requests
    from respkit.script import *

    STORY = "The ferries stayed in port until March."

    def create(**more):
        return OpenAI(**more).responses.create(model="gpt-5", input="Hi")

    def stream(**more):
        return OpenAI(**more).responses.create(model="gpt-5", input="Hi", stream=True)

    async def read(timeout=None):
        events = await AsyncOpenAI(timeout=timeout).responses.create(model="gpt-5", input="Hi", stream=True)
        return finished([event async for event in events]).output_text
"""
TELLS = """
    @pytest.fixture(autouse=True)
    def scripted(respkit_session):
        respkit_session.script(answer(STORY))
"""


def verdicts(project, source, *flags):
    """By test: its bugs' titles, then whether anything was undecided."""
    project.write(SCRIPT + source)
    result = project.run("--respkit-fuzz", "--respkit-examples=0", *flags, plugins=["asyncio"])
    assert "not fuzzed" not in result.text and "Traceback" not in result.text
    found = {
        name: re.findall(r"^It (.+?):", text, re.M)
        for name, text in re.findall(r"(?s)_ test_(\w+) _+\n(.*?)(?=\n[_=-]{5})", result.text)
    }
    assert result.parseoutcomes().get("failed", 0) == len(found)
    return found, re.findall(r"undecided, \d+ examples?: (.+?)[,.]", result.text)


def test_the_caller_has_to_be_told(project):
    source = f"""{TELLS}
    @dataclass
    class Result:
        text: str
        _failed: bool = False
        raw: object = None

    STORE = []

    def summarise(tell):
        response = create()
        result = Result(response.output_text, raw=response)
        if response.status == "failed":
            tell(result)
        return result

    async def pieces(tell):
        yield summarise(tell).text

    def test_logs():
        assert summarise(lambda result: logging.getLogger().error("failed")).text == STORY

    def test_marks_the_result():
        assert summarise(lambda result: setattr(result, "_failed", True)).text == STORY

    def test_prints():
        assert summarise(lambda result: print("failed", file=sys.stderr)).text == STORY

    def test_stores():
        STORE.clear()
        assert summarise(STORE.append).text == STORY
        assert len(STORE) < 2

    @pytest.mark.asyncio
    async def test_yields():
        assert [piece async for piece in pieces(id)] == [STORY]

    def frozen():
        response = create()
        return frozendict(text=response.output_text, is_whole=response.status == "completed")

    def test_marks_a_frozen_result():
        assert frozen()["text"] == STORY

    def test_gets_the_raw_response():
        assert create().output_text == STORY

    def test_parses_for_itself():
        assert json.loads(summarise(print).text.replace(STORY, "[1]")) == [1]
    """
    found, _ = verdicts(project, source, "--respkit-quirks=response_failed,refusal")
    assert found == {"logs": ["ignored an error"], "yields": ["ignored an error"]}


def test_only_a_deadline_that_covers_the_read_counts(project):
    source = f"""{TELLS}
    async def beating(work):
        async def beat():
            while True:
                await asyncio.wait_for(asyncio.sleep(1), 30)

        task = asyncio.create_task(beat())
        try:
            return await work
        finally:
            task.cancel()

    async def with_anyio():
        with anyio.fail_after(600):
            return await read()

    async def by_the_consumer():
        answers = asyncio.Queue()
        task = asyncio.create_task(read())
        task.add_done_callback(answers.put_nowait)
        try:
            return (await asyncio.wait_for(answers.get(), 600)).result()
        finally:
            task.cancel()

    def in_a_thread(**wait):
        return ThreadPoolExecutor(1).submit(lambda: finished(stream(timeout=None))).result(**wait)

    def test_heartbeat():
        asyncio.run(beating(read()))

    def test_wait_for():
        asyncio.run(beating(asyncio.wait_for(read(), 600)))

    def test_anyio():
        anyio.run(with_anyio)

    def test_consumer():
        asyncio.run(by_the_consumer())

    def test_read_timeout():
        asyncio.run(read(5))

    def test_thread():
        in_a_thread()

    def test_thread_with_a_limit():
        in_a_thread(timeout=600)
    """
    found, undecided = verdicts(project, source, "--respkit-quirks=stall")
    assert found == {"heartbeat": ["would wait for ever"], "thread": ["would wait for ever"]}
    assert undecided == ["the client was still reading"]


def test_each_example_has_a_deadline_and_back_off_takes_no_time(project):
    source = f"""{TELLS}
    from time import sleep

    def wait_for_the_end(**limit):
        ended = threading.Event()
        for event in stream():
            if event.type == "response.completed":
                ended.set()
        if not ended.wait(**limit):
            raise NoAnswer

    def back_off():
        for _ in range(3):
            try:
                return finished(stream(max_retries=0)).output_text
            except (NoAnswer, openai.APIError):
                sleep(900)
        raise NoAnswer

    @pytest.mark.respkit(deadline=0.5)
    def test_hangs():
        wait_for_the_end()

    @pytest.mark.respkit(deadline=0.5)
    def test_has_a_limit():
        wait_for_the_end(timeout=600)

    def test_backs_off():
        assert back_off() == STORY
    """
    found, undecided = verdicts(project, source, "--respkit-quirks=no_terminal", "--timeout=600")
    assert (found, undecided) == ({"hangs": ["would wait for ever"]}, ["the client was still running at the deadline"])


def test_pytest_timeout_is_for_one_run_of_the_test(project):
    project.write(f"{SCRIPT}{TELLS}\n    def test_it():\n        time.sleep(0.6), finished(stream())")
    flags = [
        "--respkit-fuzz",
        "--respkit-quirks=keepalive,ends_early,error_flat,http_5xx,cut_text",
        "--respkit-examples=0",
    ]
    project.run(*flags, "--timeout=8").assert_outcomes(passed=1)


def test_a_tool_is_watched_wherever_it_is_defined_and_runs(project):
    source = """
    JOBS = queue.Queue()
    threading.Thread(target=lambda: [job() for job in iter(JOBS.get, None)], daemon=True).start()

    @pytest.fixture(autouse=True)
    def scripted(respkit_session):
        respkit_session.script(answer(call("cancel", order="DE-2041-7788")), answer("Done."))

    def cancel(order):
        return "Error" if len(order) < 12 else "Cancelled"

    class Shop:
        def stop_order(self, order):
            return cancel.__name__ + order

    def on_the_worker(order):
        results = queue.Queue()
        JOBS.put(lambda: results.put(cancel(order)))
        return results.get()

    def agent(tool):
        history = [{"role": "user", "content": "Cancel it."}]
        respond = OpenAI().responses.create
        while calls := [item for item in respond(model="m", input=history).output if item.type == "function_call"]:
            order = calls[0].arguments.partition(':"')[2].rstrip('"}')
            history += [*calls, {"type": "function_call_output", "call_id": calls[0].call_id, "output": tool(order)}]

    def test_on_a_thread_that_exists():
        agent(on_the_worker)

    def test_under_another_name():
        agent(Shop().stop_order)

    def test_defined_in_the_test():
        seen = []

        def cancel(order):
            return str(seen.append(order) or len(order))

        agent(cancel)

    def test_not_found():
        agent(str.upper)
    """
    found, undecided = verdicts(project, source, "--respkit-quirks=cut_arguments")
    caught = ("on_a_thread_that_exists", "under_another_name", "defined_in_the_test")
    assert found == {name: ["ran a tool on cut arguments"] for name in caught}
    assert undecided == ["the client answered a cut call"]


def test_state_of_one_example_is_not_blamed_on_the_next(project):
    source = f"""{TELLS}
    SEEN, BROKEN = set(), []

    def once():
        response = create()
        if response.id in SEEN or response.status != "completed":
            raise NoAnswer
        SEEN.add(response.id)

    def breaker():
        response = BROKEN and BROKEN[1] or create()
        if response.status != "completed":
            BROKEN.append(1)
            raise NoAnswer

    def test_ids_never_repeat():
        once()

    def test_asserts_the_recorded_id():
        assert create().id == "resp_scripted_1"

    def test_stays_broken():
        breaker()
    """
    assert verdicts(project, source, "--respkit-quirks=response_failed,unknown_fields") == (
        {},
        ["an example left state behind"],
    )


def test_a_value_that_is_hard_to_read_does_not_hide_a_bug(project):
    source = f"""{TELLS}
    import asyncio, sys

    class Nameless:
        def __str__(self):
            raise RuntimeError

    def text():
        return create().output_text

    async def a_task():
        return asyncio.current_task()

    def test_with_a_task():
        task = asyncio.run(a_task())
        assert task.done() and text()

    def test_with_a_value_that_raises():
        odd = {{Nameless(), Nameless()}}
        assert odd and text()

    def test_that_fails_when_observed():
        assert "_Tee" not in repr(sys.stdout) and text()
    """
    found, undecided = verdicts(project, source, "--respkit-quirks=response_failed")
    assert list(found) == ["with_a_task"]
    assert {"the verdict needs what the test observes", "the client returned after a failure"} <= set(undecided)


def test_a_library_that_buffers_is_not_given_what_it_cannot_play(project):
    project.write(f"""{SCRIPT}{TELLS}
    def test_it():
        reply = requests.post("https://api.openai.com/v1/responses", json=request("Hi"), stream=True, timeout=5)
        assert any(b"response.completed" in line for line in reply.iter_lines())
    """)
    result = project.run("--respkit-fuzz", "--respkit-quirks=held_open,keepalive")
    assert (result.ret, "could not carry them: held_open" in result.text) == (0, True)


def test_an_error_that_is_unwrapped_from_its_group_is_classified():
    def client():
        try:
            raise BaseExceptionGroup("tasks", [AssertionError("the test's own")])
        except BaseExceptionGroup as group:
            group.exceptions[0].__context__ = group
            raise

    with pytest.raises(BaseExceptionGroup) as raised:
        client()
    codebase = Codebase(Path.cwd())
    sides = iter([False, True] * 2000)
    codebase.failed_in_client = lambda stack: next(sides)
    assert classify(raised.value, codebase).ending is Ending.rejected


def test_a_test_may_call_a_tool_to_look_and_added_items_have_ids_of_their_own(project):
    project.write("""
        from respkit.script import answer, call, reasoning

        def starts_over():
            try:
                return ask()
            except NoAnswer:
                return ask()

        @pytest.fixture(autouse=True)
        def script(respkit_session):
            calls = [answer(reasoning(), call("get_weather", city=city)) for city in ("Paris", "Rome")]
            respkit_session.script(*calls, answer("Warm"))

        def test_it():
            assert starts_over() and get_weather("Paris") and get_weather("Rome")
    """)
    assert "ran get_weather 4 times in place of 2" in project.run("--respkit-case=3:response_failed").text
    project.run("--respkit-case=1:second_reasoning+2:second_reasoning").assert_outcomes(passed=1)


def test_a_client_does_not_wait_between_polls(project):
    project.write("""
        import time
        from respkit.script import answer, raw

        def poll():
            client = OpenAI()
            response = client.responses.create(model="gpt-5", input="Hi", background=True)
            while response.status == "queued":
                began = time.monotonic()
                time.sleep(0.5)
                print(time.monotonic() - began >= 0.5, file=open("waited", "a"))
                response = client.responses.retrieve(response.id)
            return response.output_text

        def test_it(respkit_session):
            respkit_session.script(raw({"id": "resp_1", "object": "response", "status": "queued"}), answer("Hi"))
            assert poll() == "Hi"
    """)
    flags = "--respkit-fuzz", "--respkit-quirks=unknown_fields,null_usage", "--respkit-examples=0"
    project.run(*flags).assert_outcomes(passed=1)
    waited = (project.root / "waited").read_text().split()
    # Only the first run and the reported one are ordinary.
    assert waited == ["True", *["False"] * (len(waited) - 2), "True"] and len(waited) > 4


def test_one_untouched_run_that_fails_by_chance_does_not_make_a_clock_the_quirks_doing(project):
    source = f"""{TELLS}
    RUNS = []

    def test_it():
        RUNS.append(1)
        events = OpenAI().responses.create(model="gpt-5", input="Hi", stream=True, metadata={{"at": str(len(RUNS))}})
        # The survey, the baseline and one example come first.
        assert finished(events) and len(RUNS) != 4
    """
    assert verdicts(project, source, "--respkit-quirks=keepalive,one_delta")[0] == {}
