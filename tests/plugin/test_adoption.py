"""A suite that has another recorder is checked, fuzzed and migrated as it is."""

import re

import pytest

ADOPT, MIGRATE = "--respkit-adopt", "--respkit-migrate"
FUZZ = "--respkit-fuzz", "--respkit-quirks=no_terminal,keepalive", "--respkit-examples=0"
HELPERS = """
    import asyncio, aiohttp, httpx, requests, vcr

    URL = os.environ["OPENAI_BASE_URL"] + "/responses"
    MODE = os.environ.get("MODE", "none")
    BODY = {"model": "gpt-4o", "input": "Hi", "stream": True}
    if BUG == "refused":
        BODY["include"] = ["reasoning.encrypted_content"]

    def text_in(stream):
        events = [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")]
        return "".join(event["delta"] for event in events if event["type"] == "response.output_text.delta")

    async def by_aiohttp():
        async with aiohttp.ClientSession() as http, http.post(URL, data=json.dumps(BODY)) as reply:
            return text_in(await reply.text())

    def naive(post=httpx.post):
        return text_in(post(URL, json=BODY).text)
"""
WAYS = """
    @vcr.use_cassette("old/decorator.yaml", record_mode=MODE)
    def test_decorator():
        assert naive()

    def test_context_manager():
        with vcr.use_cassette("old/with.yaml", record_mode=MODE) as cassette:
            assert naive(requests.post)
        assert MODE != "none" or cassette.all_played

    @pytest.fixture
    def opened():
        with vcr.use_cassette("old/fixture.yaml", record_mode=MODE):
            yield

    def test_fixture(opened):
        assert asyncio.run(by_aiohttp())

    @pytest.fixture(scope="module")
    def wide():
        with vcr.use_cassette("old/wide.yaml", record_mode=MODE):
            return naive()

    def test_wide_fixture(wide):
        assert wide

    def test_nothing_of_the_kind():
        pass
"""


@pytest.fixture(autouse=True)
def environment(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setenv("OPENAI_BASE_URL", project.upstream.url)


def record_with_vcrpy(project, monkeypatch, source, *flags, **more):
    project.write(HELPERS + source)
    with monkeypatch.context() as patch:
        patch.setenv("MODE", "once")
        assert project.run(*flags, **more).ret == 0
    project.upstream.requests.clear()


def add_markers(project, result):
    lines = (project.root / "test_app.py").read_text().splitlines()
    listed = result.text.partition("add `@pytest.mark.respkit`\n")[2].partition("Left to edit")[0]
    for number in sorted(map(int, re.findall(r"^  test_app.py:(\d+) test", listed, re.M)), reverse=True):
        lines.insert(number - 1, "@pytest.mark.respkit")
    (project.root / "test_app.py").write_text("\n".join(lines))


@pytest.mark.parametrize("plugin", ["recording", "cassetter"])
def test_a_marked_suite_is_checked_and_fuzzed_with_only_flags_added(project, monkeypatch, plugin):
    if plugin == "cassetter":
        pytest.importorskip("cassetter")
    source = """
    pytestmark = pytest.mark.vcr

    def test_weather(vcr):
        assert "21 C" in ask()
        assert (vcr.play_count, vcr.all_played) == (2, True) or MODE != "none"
        assert len(getattr(vcr, "sent_requests", "12")) == 2

    def test_naive():
        assert naive()
        httpx.post(URL.replace("responses", "other"), json={})

    def test_other_provider():
        httpx.post(URL.replace("responses", "messages"), json={})
    """
    record_with_vcrpy(project, monkeypatch, source, "--record-mode=once", plugins=[plugin])
    before = project.files()
    result = project.run(ADOPT, *FUZZ, plugins=[plugin])
    result.assert_outcomes(passed=2, failed=1)
    assert "test_naive --respkit-adopt --respkit-case=1:no_terminal" in result.text
    assert "Adopted 2 tests of another recorder's, with 3 requests" in result.text
    assert "Fuzzed 2 tests" in result.text
    assert "not adopted: its cassette played it no call to the Responses API (test_app.py::test_other_p" in result.text
    one_case = project.run("-ktest_naive", ADOPT, "--respkit-case=1:no_terminal", plugins=[plugin])
    assert "Adopted 1 test of another recorder's" in one_case.text
    monkeypatch.setenv("BUG", "no reasoning")
    assert "error item-without-reasoning" in project.run(ADOPT, plugins=[plugin]).text
    assert (project.files(), project.upstream.requests) == (before, [])


def test_each_way_to_open_a_cassette_is_adopted_and_migrated(project, monkeypatch):
    record_with_vcrpy(project, monkeypatch, WAYS)
    old = project.files()
    result = project.run(ADOPT, *FUZZ)
    result.assert_outcomes(passed=2, failed=3)
    assert "Adopted 3 tests of another recorder's, with 4 requests" in result.text
    assert "Fuzzed 3 tests" in result.text
    with monkeypatch.context() as patch:
        patch.setenv("BUG", "refused")
        result = project.run(MIGRATE)
        result.assert_outcomes(passed=1, failed=3, errors=1)
        assert "not migrated: it fails as it is" in result.text and project.files() == old

    result = project.run(MIGRATE)
    assert re.search(r"reads the old cassette.*\n  test_app.py:\d+ test_context_manager\n", result.text)
    assert re.search(r"uses this fixture\n  test_app.py:\d+ wide\n", result.text)
    assert old.items() < project.files().items()
    add_markers(project, result)
    source = (project.root / "test_app.py").read_text().replace("or cassette.all_played", "or True")
    (project.root / "test_app.py").write_text(source.replace("def test_wide", "@pytest.mark.respkit\ndef test_wide"))
    for name in old:
        (project.root / name).unlink()
    result = project.run()
    result.assert_outcomes(passed=5)
    assert "respkit checked 4 requests in 4 tests" in result.text
    monkeypatch.setenv("BUG", "refused")
    project.run().assert_outcomes(passed=1, failed=3, errors=1)
    assert project.upstream.requests == []


def test_the_suites_matchers_and_hooks_still_decide(project, monkeypatch):
    source = """
    def shouted(response):
        response["body"]["string"] = response["body"]["string"].replace(b"Let", b"LET")
        return response

    @pytest.mark.vcr(match_on=["method", "uri", "body"])
    def test_matchers():
        httpx.post(URL, json=BODY | {"input": BUG or "Hi"})

    @pytest.mark.vcr(before_record_response=shouted if MODE == "none" else None)
    def test_hooks():
        assert ("LET" in naive()) == (MODE == "none")
    """
    record_with_vcrpy(project, monkeypatch, source, "--record-mode=once", plugins=["recording"])
    project.run(ADOPT, plugins=["recording"]).assert_outcomes(passed=2)
    monkeypatch.setenv("BUG", "Bye")
    project.run(ADOPT, plugins=["recording"]).assert_outcomes(passed=1, failed=1)


def test_our_marker_beside_theirs_carries_settings_until_there_is_a_cassette_of_ours(project, monkeypatch):
    source = """
    pytestmark = pytest.mark.vcr

    @pytest.mark.respkit(rules={"include-unsupported": "warning"})
    def test_lenient():
        naive()

    @pytest.mark.respkit
    def test_strict():
        naive()
    """
    record_with_vcrpy(project, monkeypatch, source, "--record-mode=once", plugins=["recording"])
    with monkeypatch.context() as patch:
        patch.setenv("BUG", "refused")
        for flags in ([], [ADOPT]):
            project.run(*flags, plugins=["recording"]).assert_outcomes(passed=1, failed=1)
    assert "Left to edit" not in project.run(MIGRATE, plugins=["recording"]).text
    monkeypatch.setenv("BUG", "refused")
    assert "the requests differ from the snapshot" in project.run("-klenient", plugins=["recording"]).text


@pytest.mark.parametrize(("questions", "scripted"), [("Paris, please|Rome, please", False), ("Rome|Paris", True)])
def test_migration_keeps_the_answers_of_requests_that_have_changed(project, monkeypatch, questions, scripted):
    source = """
    @pytest.mark.vcr
    def test_it():
        questions = os.environ.get("QUESTIONS", "Paris|Rome").split("|")
        print("SAID", [text_in(httpx.post(URL, json=BODY | {"input": each}).text) for each in questions])
    """
    record_with_vcrpy(project, monkeypatch, source, "--record-mode=once", plugins=["recording"])
    monkeypatch.setenv("QUESTIONS", questions)
    before = project.run(MIGRATE, "-s", plugins=["recording"])
    assert (b'"scripted": true' in project.files()["cassettes/test_app/test_it.json"]) == scripted
    add_markers(project, before)
    after = project.run("-s", plugins=["recording"])
    after.assert_outcomes(passed=1)
    assert "Adopted" not in after.text
    assert re.findall("SAID.*", after.text) == re.findall("SAID.*", before.text)


def test_a_run_that_adopts_nothing_says_why(project):
    project.pytester.makeini("[pytest]\nmarkers = vcr")
    project.write("""
        @pytest.mark.vcr
        def test_no_plugin():
            pass

        @pytest.mark.vcr
        @pytest.mark.skip
        def test_skipped():
            pass
    """)
    project.run(ADOPT).stdout.fnmatch_lines(
        ["Adopted 0 tests *", "  not adopted: no cassette * (*test_no_plugin)", "  not adopted: it was skipped*"]
    )


def test_the_plain_snapshot_fixture_takes_a_session_or_a_request(project):
    project.write("""
        def test_it(respkit_session, snapshot):
            ask(os.environ.get("QUESTION", "Weather in Paris?"), metadata={"key": "sk-proj-" + "aB3dE6gH9j" * 5})
            assert respkit_session == snapshot
            assert respkit_session.requests[1] == snapshot
    """)
    project.record("--snapshot-update").assert_outcomes(passed=1)
    text = (project.root / "__snapshots__" / "test_app.ambr").read_text()
    assert text.count('user  content: "Weather in Paris?"') == text.count("id kept, encrypted_content kept") == 2
    assert "aB3dE6gH9j" not in text
    project.record(mode="all").assert_outcomes(passed=1)
    project.run().assert_outcomes(passed=1)
    project.write((project.root / "test_app.py").read_text().replace("in Paris", "in Rome"))
    assert "1 snapshot failed" in project.run().text
