"""Fixtures of wider scope, shared cassettes, calls made once in a process, and tests that are expected to fail."""

import shutil
from pathlib import Path

import pytest
from helpers import fixed

from respkit.script import answer

WIDE = """
    pytestmark = pytest.mark.respkit

    def embed(text):
        return OpenAI().embeddings.create(model="e", input=text).data[0].embedding

    @pytest.fixture(scope="session")
    def document():
        yield embed("a long document" + (BUG == "fixture") * "!"), ask("From the fixture?")
        embed("done" + (BUG == "teardown") * "!")

    def test_first(document):
        assert (document[0], embed("one")) == ([15], [3])

    def test_second(document):
        assert (document[0], embed("three")) == ([15], [5])

    @pytest.fixture(scope="module", params=[1, 2])
    def size(request):
        return embed("x" * request.param)

    def test_size(size):
        assert size in ([1], [2])
"""


def embeddings(request, number):
    if request.route:
        return answer("Hi")(request, number)
    return fixed({"object": "list", "data": [{"index": 0, "embedding": [len(request.json["input"])]}]})(request, number)


def test_a_wide_fixture_has_a_recording_of_its_own(project, monkeypatch):
    project.upstream.answer = embeddings
    project.write(WIDE)
    project.record().assert_outcomes(passed=4)
    stems = {Path(name).stem for name in project.files()}
    assert stems == {"fixture.document", "fixture.size[1]", "fixture.size[2]", "test_first", "test_second"}
    sent = len(project.upstream.requests)
    assert "checked 7 requests in 4 tests" in project.run().text
    project.run("-k", "second").assert_outcomes(passed=1)
    project.run("-n2", plugins=["xdist"]).assert_outcomes(passed=4)
    for bug in ("fixture", "teardown"):
        monkeypatch.setenv("BUG", bug)
        result = project.run("-k", "second")
        assert (result.ret, "fixture.document.json: the requests differ" in result.text) == (1, True)
    assert project.run("--snapshot-update").ret == project.run().ret == 0
    assert len(project.upstream.requests) == sent


def test_a_project_of_the_first_release_passes_unchanged_and_upgrades_offline(project, monkeypatch):
    """Its files were written by 0.1.0, against a scripted server."""
    shutil.copytree(Path(__file__).parents[1] / "formats/project-1", project.root, dirs_exist_ok=True)
    (project.root / "test_app.txt").rename(project.root / "test_app.py")
    before = project.files()
    project.run().assert_outcomes(passed=4)
    project.run("-k", "second").assert_outcomes(passed=1)
    assert project.files() == before
    monkeypatch.setenv("BUG", "embedding")
    project.run().assert_outcomes(passed=3, failed=1)
    monkeypatch.delenv("BUG")
    project.run("--snapshot-update").assert_outcomes(passed=4)
    assert b"other request" in project.files()["cassettes/test_app/test_first.snap"]
    project.run().assert_outcomes(passed=4)
    project.run("test_app.py::test_second", "test_app.py::test_first").assert_outcomes(passed=2)


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_tests_share_a_cassette_only_if_they_ask_the_same(project, workers):
    project.write("""
        @pytest.mark.respkit("same")
        @pytest.mark.parametrize("n", [1, 2])
        def test_same(n): ask()

        @pytest.mark.respkit("other")
        @pytest.mark.parametrize("n", [1, 2])
        def test_other(n): ask(str(n))
    """)
    result = project.record(*workers, mode="all", plugins=["xdist"])
    result.assert_outcomes(passed=3, failed=1)
    assert ("Give each a cassette of its own" in result.text, len(project.upstream.requests)) == (True, 4)
    project.run().assert_outcomes(passed=3, failed=1)


def test_a_call_that_is_made_once_in_a_process_can_be_declared(project):
    project.upstream.answer = lambda request, n: (answer("Hi") if request.route else fixed({"ok": 1}))(request, n)
    project.write("""
        import functools
        pytestmark = pytest.mark.respkit

        @functools.cache
        def sign_in():
            return OpenAI().post("/oauth/token", body={"client": "a"}, cast_to=object)

        @pytest.mark.parametrize("n", [1, 2])
        def test_it(n):
            assert sign_in() == {"ok": 1} and ask()
    """)
    project.record().assert_outcomes(passed=2)
    assert 'per_process=["/v1/oauth/token"]' in project.run("-k", "2").text
    project.pytester.makeini("[pytest]\nrespkit_per_process = /v1/oauth/token")
    project.run("--snapshot-update").assert_outcomes(passed=2)
    project.run("test_app.py::test_it[2]", "test_app.py::test_it[1]").assert_outcomes(passed=2)


def test_an_expected_failure_records_and_is_still_judged(project, monkeypatch):
    project.write("""
        @pytest.mark.respkit
        @pytest.mark.xfail(strict=True)
        def test_it():
            print("HEARD", ask())
            assert False
    """)
    project.record().assert_outcomes(xfailed=1)
    assert "HEARD It is 21 C" in project.run("-s").text
    monkeypatch.setenv("BUG", "include")
    project.run().assert_outcomes(failed=1)


def test_drift_needs_answers_and_leaves_the_backend_alone(project, monkeypatch):
    from helpers import Upstream

    from respkit.script import error

    project.write("""
        import contextlib, httpx

        @pytest.mark.respkit(record_hosts=[os.environ["SHOP"]])
        def test_it():
            with contextlib.suppress(Exception):
                ask()
            assert httpx.post(f"http://{os.environ['SHOP']}/refund", json={"amount": 42}).json() == {"ok": 1}
    """)
    flags = ["--respkit-live", "--respkit-drift", "--respkit-base-url", project.upstream.url]
    with Upstream() as shop:
        shop.script(fixed({"ok": 1}))
        monkeypatch.setenv("SHOP", f"127.0.0.1:{shop.server_port}")
        project.record().assert_outcomes(passed=1)
        project.run(*flags).assert_outcomes(passed=1)
        project.upstream.script(error(401))
        result = project.run(*flags)
    assert (result.ret, "the live run met HTTP 401" in result.text, len(shop.requests)) == (1, True, 1)


def test_pruning_spares_a_test_that_only_does_not_run_here(project, monkeypatch):
    source = """
        pytestmark = pytest.mark.respkit

        @pytest.mark.parametrize("driver", ["a"] if BUG else ["a", "b"])
        def test_driver(driver): ask()

        class TestOne:
            if not BUG:
                def test_elsewhere(self): ask()
    """
    project.write(source + "\n            def test_removed(self): ask()")
    project.record().assert_outcomes(passed=4)
    before = project.files()
    project.write(source)
    monkeypatch.setenv("BUG", "another platform")
    result = project.run("--respkit-prune")
    assert {Path(name).stem for name in before.keys() - project.files().keys()} == {"TestOne.test_removed"}
    assert "4 files that no test used here" in result.text


@pytest.mark.parametrize(
    "provide", ["os.environ.setdefault(KEY, 'theirs')", "KEY in os.environ or os.environ.update({KEY: 'theirs'})"]
)
def test_the_key_that_a_wide_fixture_provides_outlasts_the_dummy(project, provide):
    project.write(f"""
        KEY = "OPENAI_API_KEY"

        @pytest.fixture(scope="session", autouse=True)
        def keys():
            OpenAI()
            {provide}

        @pytest.mark.respkit
        def test_marked(): pass

        def test_plain():
            assert os.environ[KEY] == "theirs"
    """)
    project.run().assert_outcomes(passed=2)
