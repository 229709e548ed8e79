import re
import shutil
import subprocess
import sys

import pytest
from generated import PAGES, ROOT

DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [code for page in DOCS for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)]


@pytest.fixture
def app(project):
    shutil.copy(project.root / "agent.py", project.root / "my_app.py")
    return project


def test_the_example_tests_record_and_replay(app):
    tests = [code for code in EXAMPLES if "def test_" in code]
    for number, code in enumerate(tests):
        (app.root / f"test_{number}.py").write_text(code)
    app.record("--snapshot-update", "--respkit-live").assert_outcomes(passed=len(tests))
    sent = len(app.upstream.requests)
    app.run().assert_outcomes(passed=len(tests) - 1, skipped=1)
    assert len(app.upstream.requests) == sent


@pytest.mark.parametrize(
    "code", [code for code in EXAMPLES if "def test_" not in code], ids=lambda code: code.split()[1]
)
def test_the_other_examples_run(app, monkeypatch, code):
    monkeypatch.setenv("OPENAI_BASE_URL", app.upstream.url)
    for record in ("once", "none"):
        monkeypatch.setenv("RECORD", record)
        assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", PAGES)
def test_the_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == PAGES[name](), "Run scripts/generate."


def test_the_readme_shows_a_finding_that_the_demo_makes():
    shown = re.search(r"```text\n(.*?)```", DOCS[0].read_text("utf-8"), re.S)[1]
    *command, _ = shown.rpartition("run it")[2].split()
    command = [sys.executable, "-m", *command, "--respkit-fuzz", "--respkit-examples=0", "-pno:cacheprovider"]
    assert shown in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout


def test_links_lead_somewhere_and_each_option_is_documented(pytestconfig):
    text = "".join(page.read_text("utf-8") for page in DOCS)
    options = {"--" + name.replace("_", "-") for name in vars(pytestconfig.option) if name.startswith("respkit_")}
    assert set(re.findall(r"--respkit-[a-z-]+", text)) == options
    for page in DOCS:
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            headings = re.findall(r"^#+ (.+)", (page.parent / (file or page.name)).read_text("latin-1"), re.M)
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
