import json
import shutil
from copy import replace

import pytest
from helpers import tool_loop

from respkit import Cassette
from respkit.fuzz.results import FuzzResult
from respkit.report import RunResult, TestResult, writing
from respkit.report.conversations import conversation_of

HOSTILE = "</script><img src=x onerror=document.title='run'> ``` \x1b[2J\n::error::forged"
KEY = "sk-proj-" + "aB3dE6gH9j" * 5
SUITE = f"""
    def naive(question):
        events = OpenAI().responses.create(model="gpt-5", input=question, stream=True)
        return "".join(event.delta for event in events if event.type == "response.output_text.delta")

    @pytest.mark.respkit
    @pytest.mark.parametrize("number", range(2))
    def test_careful(number):
        ask({HOSTILE + " " + KEY!r}, instructions="Be brief." + os.environ.get("EDIT", ""))

    @pytest.mark.respkit
    def test_naive():
        assert naive("Hi")
"""
REPORTS = [f"--respkit-report=out/report.{suffix}" for suffix in ("html", "md", "json")]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


def opened(browser, path, **options):
    page = browser.new_page(**options)
    page.trouble = []
    page.on("pageerror", lambda error: page.trouble.append(error))
    page.on("console", lambda message: page.trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith(path.as_uri()) or page.trouble.append(request.url))
    page.goto(path.as_uri())
    return page


@pytest.fixture
def reported(project, monkeypatch):
    project.write(SUITE)
    project.record()
    monkeypatch.setenv("EDIT", HOSTILE)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    flags = ["--respkit-fuzz", "--respkit-quirks=no_terminal,keepalive", "--respkit-examples=0", "-n2"]
    result = project.run(*flags, *REPORTS, plugins=["xdist"])
    result.assert_outcomes(failed=3)
    return result


def test_each_format_is_whole_under_xdist_and_keeps_text_as_text(project, reported):
    texts = {path.suffix: path.read_text("utf-8") for path in (project.root / "out").iterdir()}
    assert all("aB3dE6" not in text and "\x1b" not in text for text in texts.values())
    report = json.loads(texts[".json"])
    assert [len(test["conversation"]) for test in report["tests"]] == [2, 2, 1]
    assert report["tests"][2]["quirks"] == {"keepalive": "ok", "no_terminal": 0}
    (change,), (finding,) = report["changes"], report["findings"]
    assert len(change["tests"]) == 2
    assert finding["streams"][0]["beats"][-1] == {
        "name": "response.completed",
        "detail": "completed",
        "mark": "missing",
    }
    assert "````diff\n" in texts[".md"] and "</script><img" not in texts[".html"]
    annotations = [line for line in reported.text.splitlines() if line.startswith("::")]
    assert [line.split("::")[1].split(",title=")[1] for line in annotations] == [
        "The client took an unfinished response for a whole one",
        "The requests of 2 tests have changed",
    ]


def test_the_page_works_by_keyboard_and_runs_no_recorded_text(project, reported, browser):
    page = opened(browser, project.root / "out/report.html")
    assert "response.completed completed \u2190\u00a0missing" in page.inner_text("#findings")
    page.focus("#conversations summary")
    page.keyboard.press("Enter")
    page.wait_for_selector("#conversations a")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text(":target") == "goes back, with its blob \u00b7 issued in response 1"
    assert "</script><img src=x" in page.inner_text("#conversations")
    page.click("#finding-0 summary")
    page.focus("#grid td a")
    page.keyboard.press("Enter")
    page.wait_for_selector("#finding-0[open]")
    assert (page.title(), page.locator("img").count(), page.trouble) == ("respkit report", 0, [])
    colors = [
        opened(browser, project.root / "out/report.html", color_scheme=scheme).evaluate(
            "getComputedStyle(document.body).backgroundColor"
        )
        for scheme in ("light", "dark")
    ]
    assert colors == ["rgb(255, 255, 255)", "rgb(13, 17, 23)"]


def test_a_page_of_a_thousand_tests_draws_only_what_is_asked_for(tmp_path, browser):
    fuzzed = FuzzResult(examples=80, tried=[f"quirk_{number}" for number in range(80)])
    test = TestResult("", requests=3, fuzz=fuzzed, conversation=conversation_of(tool_loop(3)))
    writing.write(RunResult([replace(test, test=f"test_{number}") for number in range(1000)]), tmp_path / "r.html")
    page = opened(browser, tmp_path / "r.html")
    assert page.locator("*").count() < 6000
    page.fill("#grid input", "test_999")
    assert page.locator("#grid tbody th").all_inner_texts() == ["test_999"]


def test_the_commands_write_the_same_page(path, cli):
    Cassette(tool_loop(2)).save(path)
    Cassette(tool_loop(2, result="22 C")).save(other := path.with_name("other.json"))
    for command, word in ((["show", path], "get_weather"), (["diff", path, other], "22 C")):
        cli(*command, "--report", page := path.with_suffix(".html"))
        assert word in page.read_text("utf-8")
    assert "ends in .html, .md or .json" in cli("show", path, "--report", "report.txt").output


def test_a_bad_name_is_refused_before_the_run(project):
    assert "ends in .html, .md or .json" in project.run("--respkit-report=report.txt").text
