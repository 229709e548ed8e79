import os
import re
import sys

import pytest

from respkit import Cassette
from respkit.script import answer

WEATHER = """
    @pytest.mark.respkit
    def test_weather():
        assert "21 C" in ask()
        assert BUG != "fail"
"""
CASSETTE, SNAPSHOT = "cassettes/test_app/test_weather.json", "cassettes/test_app/test_weather.snap"


@pytest.fixture
def recorded(project):
    project.write(WEATHER)
    result = project.record()
    result.assert_outcomes(passed=1)
    assert "2 real calls, 60 tokens of a budget of 500,000, cost $0.0003" in result.text
    assert set(project.files()) == {CASSETTE, SNAPSHOT}
    return project


def test_it_replays_with_no_key_and_recording_again_changes_no_line(recorded):
    before = recorded.files()
    assert "respkit checked 2 requests in 1 test" in recorded.run(fresh=True).text
    recorded.record().assert_outcomes(passed=1)
    assert (recorded.files(), len(recorded.upstream.requests)) == (before, 2)
    recorded.record(mode="all", fresh=True).assert_outcomes(passed=1)
    after = recorded.files()
    assert after[CASSETTE] != before[CASSETTE] and after[SNAPSHOT] == before[SNAPSHOT]


def test_a_changed_request_fails_with_a_short_diff_until_it_is_approved(recorded, monkeypatch):
    monkeypatch.setenv("BUG", "include")
    before = recorded.files()
    result = recorded.run()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["-   include: *", "+   include: [[]]", "To approve*test_app.py::test_weather --snapshot-update`."]
    )
    assert recorded.files() == before
    recorded.run("--snapshot-update").assert_outcomes(passed=1)
    recorded.run().assert_outcomes(passed=1)
    assert recorded.files()[CASSETTE] == before[CASSETTE]


def test_an_edit_to_either_file_is_noticed(recorded):
    snapshot, cassette = recorded.root / SNAPSHOT, recorded.root / CASSETTE
    approved = snapshot.read_text()
    snapshot.write_text(approved.replace("gpt-5", "gpt-4"))
    recorded.run().assert_outcomes(failed=1)
    snapshot.write_text(approved)
    for file in (cassette, recorded.root / "agent.py"):
        file.write_text(file.read_text().replace("gpt-5", "gpt-5.1"))
    recorded.run().assert_outcomes(failed=1)


def test_dropped_reasoning_fails_and_a_refusal_cannot_be_approved(recorded, monkeypatch):
    monkeypatch.setenv("BUG", "no ids")
    result = recorded.run()
    assert (result.ret, "NOT SENT" in result.text, "warning reasoning-dropped" in result.text) == (1, True, True)
    monkeypatch.setenv("BUG", "no reasoning")
    result = recorded.run("--snapshot-update")
    assert (result.ret, "without its required 'reasoning' item" in result.text) == (1, True)


def test_a_failed_test_replaces_nothing(recorded, monkeypatch):
    before = recorded.files()
    monkeypatch.setenv("BUG", "fail")
    recorded.run("--snapshot-update").assert_outcomes(failed=1)
    assert recorded.files() == before
    assert "set aside in cassettes/test_app/test_weather.failed.json" in recorded.record(mode="all").text
    assert before.items() < recorded.files().items()


def test_files_as_git_and_editors_save_them(recorded):
    for name, data in recorded.files().items():
        (recorded.root / name).write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n")
    recorded.run().assert_outcomes(passed=1)
    (recorded.root / SNAPSHOT).write_text("<<<<<<< HEAD\n")
    assert "test_weather.snap: there is an unresolved merge conflict at line 1" in recorded.run().text


@pytest.mark.parametrize(("content", "cause"), [(None, "there is no such cassette"), ("{", "this is no cassette")])
def test_a_bad_cassette_gives_one_message(project, content, cause):
    project.write(WEATHER)
    if content:
        (project.root / CASSETTE).parent.mkdir(parents=True)
        (project.root / CASSETTE).write_text(content)
    result = project.run("-rN")
    result.stdout.fnmatch_lines(
        ["*_ test_weather _*", f"{CASSETTE}: {cause}*--respkit-record=*", "*- respkit -*"], consecutive=True
    )


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
@pytest.mark.parametrize(
    "obstacle",
    [
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))",
        "os.chmod('cassettes/test_app', 0o555); os.geteuid() or os.seteuid(65534)",
    ],
    ids=["no room", "read-only folder"],
)
def test_a_recording_that_cannot_be_written_leaves_the_old_files_whole(recorded, obstacle):
    before = recorded.files()
    recorded.write(f"{WEATHER}\n        {obstacle}\n")
    # Root may write anywhere, so it steps down until the files have been tried.
    recorded.pytester.makeconftest("""
        import os
        def pytest_runtest_makereport(call):
            if call.when == "teardown":
                os.seteuid(os.getuid())
    """)
    result = recorded.record("-s", mode="all")
    os.chmod(recorded.root / "cassettes/test_app", 0o755)
    assert result.ret != 0
    assert re.search(r"test_weather.json: not written: .*No file was replaced", result.text)
    assert recorded.files() == before
    assert not list(recorded.root.rglob("*.tmp"))


def test_markers_fixtures_async_and_xdist(project, monkeypatch):
    project.write("""
        import unittest

        pytestmark = pytest.mark.respkit(ignore=["metadata"])
        CLIENT = OpenAI(base_url=os.environ["UPSTREAM"])

        @pytest.fixture
        def tidy():
            yield ask("Before?", CLIENT)
            ask("After?", CLIENT)

        def test_import_time_client(respkit_session, tidy):
            ask(client=CLIENT, metadata={"pid": str(os.getpid())})
            assert [turn.stop_reason for turn in respkit_session.turns] == ["tool_use", "stop"] * 2

        def test_no_traffic():
            assert get_weather("Paris")

        class TestGroup:
            @pytest.mark.asyncio
            async def test_async(self):
                assert "21 C" in await ask_async()

        class Old(unittest.TestCase):
            def test_it(self):
                self.assertIn("21 C", ask())
    """)
    project.write("def test_unmarked():\n    assert 'OPENAI_API_KEY' not in os.environ", "test_plain")
    monkeypatch.setenv("UPSTREAM", project.upstream.url)
    plugins = ["xdist", "asyncio"]
    assert "3 cassettes written" in project.record("-n2", plugins=plugins).text
    stems = {name.removeprefix("cassettes/test_app/").rpartition(".")[0] for name in project.files()}
    assert stems == {"test_import_time_client", "TestGroup.test_async", "Old.test_it"}
    project.run("-n2", plugins=plugins).assert_outcomes(passed=5)
    project.run(
        "--respkit-fuzz", "--respkit-examples=0", "--respkit-quirks=refusal,error_flat", plugins=plugins
    ).assert_outcomes(passed=5)
    assert len(project.upstream.requests) == 10


def test_odd_test_ids_get_distinct_portable_names(project):
    project.upstream.script(answer("Hi"))
    project.pytester.makeini("[pytest]\nrespkit_cassette_dir = tapes")
    project.write("""
        IDS = ["a", "A", "a/b", "a_b", "../../up", "é", "è", "x" * 400, "x" * 401, "a:b?", "con", "dot."]

        @pytest.mark.respkit
        @pytest.mark.parametrize("name", IDS, ids=IDS)
        def test_id(name):
            ask(name)

        @pytest.mark.respkit
        class TestAb:
            def test_it(self): ask()

        class TestAB(TestAb): pass
    """)
    project.record().assert_outcomes(passed=14)
    assert len({name.lower() for name in project.files()}) == 28
    assert all(
        re.fullmatch(r"tapes/test_app/[\w\[\].-]{1,120}", name, re.A) and ".." not in name for name in project.files()
    )


def test_a_swallowed_failure_and_a_bad_setting_fail_the_test(project):
    project.write("""
        @pytest.mark.respkit
        def test_swallows():
            try:
                ask()
            except Exception:
                pass

        @pytest.mark.respkit(ignor=["x"])
        def test_typo():
            pass

        @pytest.mark.respkit(rules={"include-missing": "error"})
        def test_raised(respkit_session):
            from respkit.script import answer
            respkit_session.script(answer("Hi"))
            ask(store=False, include=[])
    """)
    result = project.run()
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(
        ["*no such cassette*", "*Unknown setting 'ignor'. The nearest are: ignore,*", "error include-missing*"]
    )


def test_hypothesis_records_once_and_replays_each_example(project):
    project.write("""
        from hypothesis import given, settings, strategies as st

        @pytest.mark.respkit
        @settings(max_examples=5, deadline=None)
        @given(st.integers())
        def test_given(respkit_session, number):
            assert "21 C" in ask()
            assert len(respkit_session.requests) == 2
    """)
    project.record().assert_outcomes(passed=1)
    project.run().assert_outcomes(passed=1)
    assert len(project.upstream.requests) == 2


def test_unused_files_are_listed_and_pruned_only_after_a_full_run(recorded):
    recorded.write(WEATHER + "\n    @pytest.mark.skip\n    @pytest.mark.respkit\n    def test_later(): pass")
    recorded.write("pytest.importorskip('nothing_of_the_kind')\ndef test_x(): pass", "test_optional")
    folder = recorded.root / "cassettes"
    stale = ["test_app/test_old.json", "test_gone/test_x.json"]
    for name in [*stale, "test_app/test_later.json", "test_optional/test_x.json", "shared/common.json"]:
        Cassette([]).save(folder / name)
    (folder / "test_app/notes.json").write_text("{}")
    before = recorded.files()
    recorded.run().stdout.fnmatch_lines(["2 files whose test is gone*", "  cassettes/test_app/test_old.json"])
    for partial in (["-k", "weather"], ["test_app.py"]):
        assert "Nothing was pruned" in recorded.run("--respkit-prune", *partial).text
    assert recorded.files() == before
    recorded.run("--respkit-prune", "-n2", plugins=["xdist"])
    assert before.keys() - recorded.files().keys() == {f"cassettes/{name}" for name in stale}


def test_nothing_heavy_is_imported_until_a_test_needs_it(project):
    project.pytester.makepyfile("""
        import sys, freezegun

        @freezegun.freeze_time("2020-01-01")
        def test_light():
            assert not {"httpx", "msgspec", "vcr", "click", "respkit.session"} & set(sys.modules)
    """)
    project.run(fresh=True).assert_outcomes(passed=1)


def test_a_transcript_can_be_asserted_with_syrupys_fixture(project, monkeypatch):
    project.write("""
        from respkit.review.syrupy import TranscriptExtension
        from respkit.script import answer

        def test_it(respkit_session, snapshot):
            respkit_session.script(answer("Hi"))
            ask()
            assert respkit_session == snapshot(extension_class=TranscriptExtension)
    """)
    project.run("--snapshot-update").assert_outcomes(passed=1)
    monkeypatch.setenv("BUG", "include")
    project.run().stdout.fnmatch_lines(["E * +   include: [[]]"])


LIVE = """
    @pytest.mark.respkit_live
    @pytest.mark.parametrize("n", range(6))
    def test_live(n, respkit_model):
        assert ask(model=respkit_model)
"""


def test_the_live_gate(project, monkeypatch):
    project.write(LIVE + "\n    # mark.respkit makes a dummy key be set while this is imported.")
    assert "set OPENAI_API_KEY, or pass --respkit-base-url" in project.run("--respkit-live", "-rs").text
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    monkeypatch.setenv("OPENAI_BASE_URL", project.upstream.url)
    assert "pass --respkit-live" in project.run("-rs").text
    assert project.upstream.requests == []
    project.run("--respkit-live").assert_outcomes(passed=6)
    assert (project.upstream.requests[0].json["model"], project.files()) == ("gpt-6-luna", {})


def test_the_budget_is_shared_by_workers_and_covers_recording(project):
    project.write(LIVE)
    flags = [
        "--respkit-live",
        "--respkit-base-url",
        project.upstream.url,
        "--respkit-budget=100",
        "--respkit-model=mine",
    ]
    result = project.run(*flags, "-n2", plugins=["xdist"])
    calls = len(project.upstream.requests)
    assert calls in (4, 5)
    assert f"{calls} real calls, {30 * calls} tokens of a budget of 100, cost unknown" in result.text
    project.write(WEATHER)
    assert "30 tokens of its budget of 1. Raise --respkit-budget" in project.record("--respkit-budget=1").text


def test_drift_reports_shape_and_writes_nothing(recorded):
    before, flags = recorded.files(), ["--respkit-live", "--respkit-drift", "--respkit-base-url", recorded.upstream.url]
    assert "Drift in 1 test: 0 differences" in recorded.run(*flags).text
    recorded.upstream.script(answer("Other words", quirks=["keepalive", "unknown_item", "no_usage_details@1"]))
    result = recorded.run(*flags)
    result.assert_outcomes(xfailed=1)
    result.stdout.fnmatch_lines(
        ["  + event keepalive *", "  + item context_note *", "  - field usage.input_tokens_details of the response *"]
    )
    assert recorded.files() == before


def test_no_way_round_the_session_reaches_the_network(project, monkeypatch):
    project.pytester.makeconftest("""
        import pytest
        def pytest_collection_modifyitems(items):
            items[0].add_marker(pytest.mark.respkit)
    """)
    project.write("""
        def test_marked_by_the_conftest():
            ask()

        @pytest.fixture
        def early():
            ask()

        @pytest.mark.respkit(ignored=["x"])
        def test_typo(early):
            pass

        @pytest.mark.respkit
        def test_skips_on_any_error():
            try:
                ask()
            except Exception:
                pytest.skip("no API")
    """)
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    monkeypatch.setenv("OPENAI_BASE_URL", project.upstream.url)
    project.run().assert_outcomes(failed=2, errors=1)
    assert project.upstream.requests == []


def test_the_dummy_key_does_not_fool_dotenv_or_skipif(project):
    project.write("""
        GATE = pytest.mark.skipif(not os.getenv("OPENAI_API_KEY"), reason="no key")
        os.environ.setdefault("OPENAI_API_KEY", "from-dotenv")
        CLIENT = OpenAI()

        @pytest.mark.respkit
        def test_recorded():
            ask(client=CLIENT)

        @GATE
        def test_real():
            pass
    """)
    project.record().assert_outcomes(passed=1, skipped=1)
    assert project.upstream.requests[0].headers["authorization"] == "Bearer from-dotenv"


def test_a_dry_run_or_an_interruption_loses_nothing(recorded):
    before = recorded.files()
    recorded.record("--setup-plan", mode="all")
    assert recorded.files() == before
    recorded.write(WEATHER + "        raise KeyboardInterrupt")
    assert "set aside in" in recorded.record(mode="all").text
    assert before.items() < recorded.files().items()
