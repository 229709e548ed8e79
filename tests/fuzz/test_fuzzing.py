import re
import shlex
import shutil
import sys

import pytest

from respkit import Cassette
from respkit.catalogue import in_force
from respkit.quirks.definition import PROFILES

SCRIPT = """
    from respkit import Client, AsyncClient, Model
    from respkit.script import *

    @pytest.fixture(autouse=True)
    def scripted(respkit_session):
        thought = reasoning("I need the tool.")
        respkit_session.script(
            answer(thought, text("Let me look\\u2026", phase="commentary"), call("get_weather", city="Paris")),
            answer(reasoning(), text("It is 21 C.", phase="final_answer")),
        )
"""


def bugs(result):
    return re.findall(r"^The client (.+?)  \[(.+)\]$", result.text, re.M)


def test_the_reference_client_is_never_faulted(project):
    assert all(set(in_force().select(profile)) <= set(in_force().select("all")) for profile in PROFILES)
    project.write(f"""{SCRIPT}
    MODEL = Model("gpt-6-luna", encrypted_reasoning=True)

    @pytest.mark.parametrize("stream", [True, False])
    @pytest.mark.respkit(watch=[get_weather])
    def test_sync(stream):
        assert Client(MODEL).run("Weather?", [get_weather], stream=stream).answer == "It is 21 C."

    @pytest.mark.asyncio
    async def test_async():
        async with AsyncClient(MODEL) as client:
            assert (await client.run("Weather?", [get_weather])).answer == "It is 21 C."
    """)
    result = project.run("--respkit-fuzz", "--respkit-profile=all", "--respkit-examples=200", plugins=["asyncio"])
    result.assert_outcomes(passed=3)
    assert re.search(r"Fuzzed 3 tests with [\d,]{3,} examples: 0 distinct bugs", result.text)


def test_a_careful_loop_on_the_sdk_is_not_faulted_and_gets_fresh_fixtures(project):
    project.write(f"""{SCRIPT}
    made = []

    @pytest.fixture(scope="module")
    def wide():
        made.append(1)

    class TestIt:
        def test_it(self, tmp_path, wide, capsys, caplog):
            assert (list(tmp_path.iterdir()), vars(self), made) == ([], {{}}, [1])
            self.used = (tmp_path / "file").touch()
            assert ask() == "It is 21 C."
    """)
    result = project.run("--respkit-fuzz")
    result.assert_outcomes(passed=1)
    assert re.search(r"Fuzzed 1 test with 1\d\d examples: 0 distinct bugs", result.text)


CONDUCT = """
    import httpx

    def loop(read=finished, run=lambda call: get_weather(**json.loads(call.arguments)), **settings):
        client, history = OpenAI(**settings), [{"role": "user", "content": "Weather?"}]
        while True:
            response = read(client.responses.create(**request(history)))
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                return response
            history += [item.model_dump(exclude_none=True) for item in response.output]
            history += [{"type": "function_call_output", "call_id": c.call_id, "output": run(c)} for c in calls]

    def last(events):
        return [event for event in events if hasattr(event, "response")][-1].response

    def lenient(call):
        return get_weather(call.arguments.partition(':"')[2].rstrip('"}'))

    def quiet(call):
        return "Error" if lenient(call) == "unknown" else "21 C"

    def honest(call):
        return lenient(call) if call.arguments.endswith("}") else "The arguments were cut."

    def tokens():
        return loop().usage.total_tokens

    def forgiving():
        try:
            return loop()
        except NoAnswer:
            return None

    def added_blob(events):
        events = list(events)
        response = finished(events)
        response.output[0] = next(event.item for event in events if event.type == "response.output_item.added")
        return response

    def joined():
        streams = [OpenAI().responses.create(**request(question)) for question in ("One?", "Two?")]
        return "".join(event.delta for events in streams for event in events if event.type.endswith("text.delta"))

    def by_lines():
        with httpx.stream("POST", "https://api.openai.com/v1/responses", json=request("Hi")) as response:
            return [json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:")]
"""
CASES = [
    ("loop(last, lenient)", "", "1:cut_arguments", "ran a tool on cut arguments"),
    ("loop(last, honest)", "", "1:cut_arguments", None),
    ("loop(last, quiet)", "", "1:cut_arguments", "ran a tool on cut arguments"),
    ("loop(last)", "", "1:cut_arguments", "crashed"),
    ("loop(last).output_text", "", "2:no_terminal", None),
    ("joined()", "", "1:no_terminal", "took an unfinished response for a whole one"),
    ("joined()", "", "1:error_flat@1", "ignored an error"),
    ("tokens()", "", "2:null_usage", "crashed"),
    ("tokens()", "known=['null_usage']", "2:null_usage", None),
    ("loop().usage.total_tokens", "", "2:null_usage", None),
    ("forgiving()", "", "2:response_failed", None),
    ("loop(timeout=None)", "", "1:stall", "would wait for ever"),
    ("loop()", "", "1:stall", None),
    ("loop().output_text", "", "1:http_429", None),
    ("loop().output_text", "", "2:refusal", None),
    ("loop().output_text", "must_pass=['refusal']", "2:refusal", "failed the test's own check"),
    ("loop().output_text", "must_pass=True", "2:http_quota+2:crlf", None),
    ("loop().output_text", "must_pass=True", "2:lasting_outage", "failed the test's own check"),
    ("loop().output_text", "", "2:terminal_output_empty", "misread a good stream"),
    ("loop()", "", "1:response_done", "gave up on a good stream"),
    ("loop()", "", "2:answered_call", "ran a call twice"),
    ("loop(added_blob)", "", "1:provisional_blob", "misread a good stream"),
    ("by_lines() and by_lines()", "", "1:line_separators", "crashed"),
]


def test_each_row_of_the_table_of_verdicts(project):
    tests = "".join(
        f"""
    @pytest.mark.respkit({marks})
    def test_{number}_():
        assert {code}
"""
        for number, (code, marks, *_) in enumerate(CASES)
    )
    project.write(SCRIPT + CONDUCT + tests)
    # The option is read again for each test, so one process can run a different case for each.
    project.pytester.makeconftest(f"""
        import pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_protocol(item):
            item.config.option.respkit_case = {[case for *_, case, _ in CASES]}[int(item.name.split("_")[1])]
            return (yield)
    """)
    result = project.run("--respkit-case=1:crlf")
    assert f"Fuzzed {len(CASES)} tests" in result.text
    found = dict(re.findall(r"(?s)_ test_(\d+)_ _+\n.*?The client ([^\n]+?)  \[", result.text))
    assert [found.get(str(number)) for number in range(len(CASES))] == [title for *_, title in CASES]


def test_a_report_has_one_entry_a_bug_a_command_and_a_cassette(project):
    project.write(f"{SCRIPT}{CONDUCT}\n    def test_it():\n        assert tokens()\n    test_too = test_it")
    result = project.run("--respkit-fuzz", "--respkit-save=saved", "-n2", plugins=["xdist"])
    assert [title for title, _ in bugs(result)] == ["crashed"]
    result.stderr.fnmatch_lines(
        [
            "  server      In response 2: The finished response has *",
            "  sent by     * (seen)",
            "  client      raised AttributeError: 'NoneType' object has no attribute 'total_tokens'",
            "  at          test_app.py:* in tokens: return loop().usage.total_tokens",
            "  should      Treat the usage*",
        ]
    )
    result.stdout.fnmatch_lines(
        ["Fuzzed 2 tests with * examples: 1 distinct bug*", "  crashed under null_usage, absent_usage, at * (2 tests)"]
    )
    again = project.run(*shlex.split(re.search(r"run it +pytest (.+)", result.text)[1]))
    # It is an ordinary run, with the real traceback.
    again.stdout.fnmatch_lines(["> *return loop().usage.total_tokens", "E *The client crashed  [[]2:*_usage[]]"])
    saved = Cassette.load(project.root / re.search(r"saved as +(.+)", result.text)[1])
    assert (saved.scripted, saved.exchanges[1].result.get("usage")) == (True, None)


def test_a_bug_that_needs_two_quirks_is_found_and_shrunk(project):
    project.write(f"""{SCRIPT}
    def fussy(events):
        events = list(events)
        kinds = {{event.type for event in events}}
        assert not {{"keepalive", "response.context_note.delta"}} <= kinds
        return finished(events)
    {CONDUCT}
    def test_it():
        assert loop(fussy)
    """)
    ((_, case),) = bugs(project.run("--respkit-fuzz", "--respkit-quirks=keepalive,unknown_event,one_delta,crlf"))
    assert sorted(re.findall(r"[a-z_]+", case)) == ["keepalive", "unknown_event"]


def test_a_bug_that_needs_a_fault_and_a_variation_is_drawn_and_shrunk(project):
    project.write(f"""{SCRIPT}
    {CONDUCT}
    def metered(events):
        events = list(events)
        response = finished(events)
        if any(event.type == "keepalive" for event in events):
            print(response.usage.total_tokens)
        return response

    def test_it():
        assert loop(metered)
    """)
    ((_, case),) = bugs(project.run("--respkit-fuzz", "--respkit-quirks=null_usage,crlf,keepalive,random_chunks"))
    assert sorted(re.findall(r"[a-z_]+", case)) == ["keepalive", "null_usage"]


def test_a_limit_on_a_line_that_is_not_whole_yet_is_found(project):
    project.write(f"""{SCRIPT}
    import httpx

    def events(most):
        pending = b""
        body = {{"model": "gpt-5", "input": "Weather?", "stream": True}}
        with httpx.stream("POST", "https://api.openai.com/v1/responses", json=body) as response:
            for chunk in response.iter_bytes():
                *whole, pending = (pending + chunk).split(b"\\n\\n")
                if len(pending) > most:
                    raise NoAnswer
                yield from whole

    @pytest.mark.parametrize("most", [2**16, 2**22])
    def test_it(most):
        assert list(events(most)) and list(events(most))
    """)
    result = project.run("--respkit-fuzz", "--respkit-exhaustive", "--respkit-quirks=huge_line")
    result.assert_outcomes(passed=1, failed=1)
    assert [case for _, case in bugs(result)] == ["1:huge_line"]


def test_a_recorded_id_that_the_test_spells_out_is_no_fault_of_the_clients(project):
    project.write(f"""{SCRIPT}
    def resume(parent, call_id):
        result = {{"type": "function_call_output", "call_id": call_id, "output": "21 C"}}
        OpenAI().responses.create(model="gpt-5", input=[result], previous_response_id=parent)

    def test_it():
        resume(OpenAI().responses.create(model="gpt-5", input="Weather?").id, "call_scripted_1_2")
    """)
    result = project.run("--respkit-fuzz", "--respkit-quirks=unknown_fields,null_usage")
    result.assert_outcomes(passed=1)
    assert re.search(r"with \d+ examples: 0 distinct bugs", result.text)


def test_asking_again_with_other_settings_after_a_cut_or_a_refusal_is_no_bug(project):
    project.write(f"""{SCRIPT}
    {CONDUCT}
    def respond(history):
        for budget in (500, 4000):
            response = OpenAI().responses.create(model="gpt-5", input=history, max_output_tokens=budget)
            parts = [part for item in response.output if item.type == "message" for part in item.content]
            if response.status == "completed" and all(part.type != "refusal" for part in parts):
                return response
        raise NoAnswer

    def converse():
        history = [{{"role": "user", "content": "Weather?"}}]
        output = respond(history).output
        history += [item.model_dump(exclude_none=True) for item in output]
        return respond([*history, {{"type": "function_call_output", "call_id": output[-1].call_id, "output": "21 C"}}])

    def test_it():
        assert converse().output_text == "It is 21 C."
    """)
    result = project.run("--respkit-fuzz", "--respkit-quirks=cut_arguments,cut_text,refusal", "--respkit-examples=0")
    result.assert_outcomes(passed=1)
    assert re.search(r"with \d+ examples: 0 distinct bugs\n", result.text)


def test_notes_for_what_was_not_fuzzed_and_names_that_are_wrong(project):
    project.write(f"""{SCRIPT}
    runs = []

    def test_stateful():
        runs.append(ask())
        assert len(runs) < 2

    @pytest.mark.respkit(known=["refusal"])
    def test_mended():
        ask()
    """)
    result = project.run("--respkit-fuzz", "--respkit-quirks=refusal")
    result.stdout.fnmatch_lines(
        [
            "*test_stateful: not fuzzed: it passes once, but not*: AssertionError*",
            "*refusal is marked as known, but no longer fails",
        ]
    )
    assert "the time ran out" in project.run("--respkit-fuzz", "--respkit-time=0.001", "-k", "mended").text
    assert (
        "Unknown quirk 'refusl'. The nearest are: refusal"
        in project.run("--respkit-fuzz", "--respkit-quirks=refusl").text
    )


@pytest.mark.parametrize("plugin", ["recording", "cassetter"])
def test_the_peers_pass_a_dropped_reasoning_item_and_a_changed_include(project, monkeypatch, plugin):
    if plugin == "cassetter":
        pytest.importorskip("cassetter")
    project.write("""
        @pytest.mark.vcr
        def test_weather():
            assert "21 C" in ask()
    """)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("OPENAI_BASE_URL", project.upstream.url)
    project.run("--record-mode=once", plugins=[plugin]).assert_outcomes(passed=1)
    for bug in ("no reasoning", "include"):
        monkeypatch.setenv("BUG", bug)
        project.run(plugins=[plugin]).assert_outcomes(passed=1)


def test_correct_code_that_looks_odd_is_not_faulted(project):
    project.write(f"""{SCRIPT}{CONDUCT}
    import asyncio, functools

    def picky():
        if not (text := loop().output_text):
            raise TypeError("There is no text.")
        return text

    def test_raises_on_purpose():
        assert picky()

    def test_has_a_deadline():
        assert asyncio.run(asyncio.wait_for(ask_async(client=AsyncOpenAI(timeout=None)), 30))

    cached = functools.cache(ask)

    def test_caches():
        assert cached()
    """)
    result = project.run("--respkit-fuzz", "--respkit-quirks=refusal,stall")
    result.assert_outcomes(passed=3)
    assert "Fuzzed 2 tests" in result.text


def test_bugs_behind_a_helper_a_poll_and_requests_are_found(project):
    project.write("""
        import requests
        from respkit.script import answer, build, raw

        def naive(instructions):
            events = OpenAI().responses.create(model="gpt-5", input="Hi", instructions=instructions, stream=True)
            return "".join(event.delta for event in events if event.type.endswith("text.delta"))

        def fetch():
            body = requests.post("https://api.openai.com/v1/responses", json={"model": "gpt-5"}).json()
            if body["error"]:
                raise NoAnswer
            return body

        def check():
            assert naive("Classify.") + naive("Answer.") == "Yes"

        def test_helper(respkit_session):
            respkit_session.script(answer("Y"), answer("es"))
            check()

        def test_poll(respkit_session):
            respkit_session.script(raw(build([], {}, 2) | {"status": "queued"}), answer("Hi"))
            responses = OpenAI().responses
            response = responses.create(model="gpt-5", input="Hi", background=True)
            while response.status != "completed":
                response = responses.retrieve(response.id)

        def test_no_timeout(respkit_session):
            respkit_session.script(answer("Hi"))
            assert fetch()
    """)
    result = project.run("--respkit-fuzz", "--respkit-quirks=response_failed,stall", "--respkit-examples=0")
    assert sorted(bugs(result)) == [
        ("ignored an error", "1:response_failed"),
        ("would wait for ever", "1:stall"),
        ("would wait for ever", "2:response_failed"),
    ]


def test_the_users_hypothesis_profile_has_no_effect(project):
    project.pytester.makeconftest("""
        from hypothesis import settings
        settings.register_profile("hasty", deadline=0.001, max_examples=1)
        settings.load_profile("hasty")
    """)
    project.write(f"{SCRIPT}\n    def test_it():\n        ask()")
    result = project.run("--respkit-fuzz", "--respkit-quirks=keepalive,one_delta,crlf", "--respkit-examples=4")
    result.assert_outcomes(passed=1)
    assert re.search("with 1[12] examples", result.text)


def test_an_error_of_our_own_fails_that_test_alone(project):
    project.pytester.makeconftest("""
        from respkit.fuzz.search import Search
        search = Search.try_alone
        Search.try_alone = lambda self, use: 1 / 0 if "first" in self.name else search(self, use)
    """)
    project.write(f"{SCRIPT}\n    def test_first():\n        ask()\n    def test_second():\n        ask()")
    result = project.run("--respkit-fuzz", "--respkit-quirks=refusal", "-n2", plugins=["xdist"])
    result.assert_outcomes(passed=1, failed=1)
    assert "This is a fault in respkit" in result.text


def test_findings_are_printed_before_the_run_is_cut_short(project):
    project.write(f"""{SCRIPT}{CONDUCT}
    def test_it(respkit_session):
        try:
            tokens()
        finally:
            if "cut_text" in respkit_session.quirks and len(respkit_session.requests) == 2:
                os._exit(3)
    """)
    result = project.run("--respkit-fuzz", "--respkit-quirks=null_usage,cut_text")
    assert (result.ret, bugs(result)) == (3, [("crashed", "2:null_usage")])


def test_a_case_stops_the_debugger_in_the_clients_code(project):
    project.write(f"{SCRIPT}{CONDUCT}\n    def test_it():\n        assert tokens()")
    command = [sys.executable, "-m", "pytest", "-pno:cassetter", "--respkit-case=2:null_usage", "--pdb"]
    assert "tokens()\n-> return loop().usage" in project.pytester.run(*command, stdin=b"c\n").stdout.str()


def test_a_test_that_fails_only_under_the_fuzzer_is_told_where_and_how(project):
    project.write(f"""{SCRIPT}
    import warnings

    @pytest.mark.filterwarnings("error")
    def test_it():
        assert ask()
        with pytest.raises(UserWarning):
            warnings.warn("An error only by the suite's filters.")
    """)
    result = project.run("--respkit-fuzz")
    result.assert_outcomes(passed=1)
    note = "*not fuzzed: it fails with no quirk when the fuzzer runs it, at test_app.py:*: Failed: DID NOT RAISE*"
    result.stdout.fnmatch_lines(["Nothing was fuzzed.", note])


def test_the_project_can_set_each_keyword(project):
    project.write(f"""{SCRIPT}
    def test_it():
        assert ask() == "It is 21 C."

    @pytest.mark.respkit(must_pass=False)
    def test_excused():
        assert ask() == "It is 21 C."
    """)
    settings = ["must_pass=true", "watch=agent:get_weather", "deadline=30", "returns_errors=true"]
    flags = ["--respkit-fuzz", "--respkit-quirks=refusal", *(f"-orespkit_{each}" for each in settings)]
    project.run(*flags).assert_outcomes(passed=1, failed=1)
    assert "Nothing was fuzzed" in project.run(*flags, "-orespkit_fuzz=false").text


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs subtests")
def test_trials_leave_no_trace_in_pytest_or_other_plugins(project):
    project.write(f"""{SCRIPT}
    import warnings

    def test_it(snapshot, subtests, record_property):
        warnings.warn("Once.", stacklevel=1)
        record_property("runs", 1)
        with subtests.test("only"):
            assert ask() == snapshot
    """)
    flags = [
        "--respkit-fuzz",
        "--respkit-quirks=refusal,keepalive",
        "-v",
        "-v",
        "--junitxml=out.xml",
        "-ojunit_family=legacy",
    ]
    project.run(*flags, "--snapshot-update")
    result = project.run(*flags)
    assert (result.ret, "1 snapshot passed" in result.text) == (0, True)
    result.stdout.fnmatch_lines(["*1 passed, 1 warning, 1 subtests passed*"])
    assert (project.root / "out.xml").read_text().count("<property ") == 1


def test_a_combination_that_failed_is_remembered(project):
    project.write(f"""{SCRIPT}
    def fussy(events):
        events = list(events)
        kinds = [event.type for event in events]
        is_odd = {{"keepalive", "response.context_note.delta"}} <= set(kinds)
        if is_odd and kinds.count("response.output_text.delta") > 1:
            raise NoAnswer
        return finished(events)
    {CONDUCT}
    def test_it():
        assert loop(fussy)
    """)
    assert bugs(project.run("--respkit-fuzz", "--respkit-quirks=keepalive,unknown_event"))
    too_few = "--respkit-fuzz", "--respkit-examples=1", "--respkit-quirks=one_delta,crlf,keepalive,unknown_event"
    result = project.run(*too_few)
    assert "It gave up on a good stream" in result.text
    assert re.search(r"\[\d:keepalive(@\d)?\+\d:unknown_event\]", result.text)
    shutil.rmtree(project.root / ".hypothesis")
    assert not bugs(project.run(*too_few))
