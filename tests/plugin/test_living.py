"""One suite, through the changes of a team's ordinary weeks."""

import subprocess

import pytest
from helpers import fixed

from respkit.protocol.errors import error_body

APP = """
import datetime, json, os, uuid
from openai import AzureOpenAI, OpenAI

PROMPT = "You help the customers of a small shop with their orders. " * 3 + "Be brief. " + "Never guess. " * 9
MODEL = "gpt-5"
TOOLS = ["get_weather", "refund"]

def chat(*questions, client=None, **more):
    client, history = client or OpenAI(), []
    tools = [{"type": "function", "name": name, "strict": False, "parameters": {"type": "object"}} for name in TOOLS]
    instructions = f"{PROMPT}Today is {datetime.date.today():%A, %B %d, %Y}. We opened on 2020-05-17."
    for question in questions:
        history.append({"role": "user", "content": question})
        while history[-1].get("role") != "assistant":
            request = {"model": MODEL, "instructions": instructions, "input": history, "tools": tools}
            response = client.responses.create(**request, **more)
            history += [item.model_dump(exclude_none=True) for item in response.output]
            calls = [item for item in response.output if item.type == "function_call"]
            history += [{"type": "function_call_output", "call_id": c.call_id, "output": "21 C"} for c in calls]
"""
TESTS = """
import os, pytest, shop
pytestmark = pytest.mark.respkit

@pytest.fixture(autouse=True)
def clock():
    from freezegun import freeze_time
    with freeze_time(os.environ["TODAY"], ignore=["openai", "httpx", "httpx2"]):
        yield

def test_hello():
    shop.chat("Hello")

@pytest.mark.parametrize("order", range(3))
def test_order(order):
    shop.chat(f"Where is order {order}?")
"""


class Team:
    def __init__(self, project):
        self.project, self.root = project, project.root
        (self.root / "shop.py").write_text(APP)
        (self.root / "test_shop.py").write_text(TESTS)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def run(self, *flags, calls=0, **outcomes):
        """Counts the calls that reach the server."""
        upstream = self.project.upstream
        before = len(upstream.requests)
        result = self.project.run("--respkit-base-url", upstream.url, "--tb=short", *flags)
        result.assert_outcomes(**outcomes)
        assert len(upstream.requests) - before == calls
        return result.text

    def commit(self):
        for command in ("init -q", "add -A", "-c user.name=A -c user.email=a@example.com commit -qm."):
            subprocess.run(["git", *command.split()], cwd=self.root, check=True)


def test_a_suite_pays_only_for_what_changed(project, cli, monkeypatch):
    team = Team(project)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("TODAY", "2031-03-04")
    team.run("--respkit-record=once", calls=8, passed=4)

    # Tomorrow comes, and then the day of a fixed date. A fixed date is still compared.
    monkeypatch.setenv("TODAY", "2031-03-05")
    assert "stale" not in team.run("--respkit-record=new", passed=4)
    monkeypatch.setenv("TODAY", "2020-05-17")
    team.run(passed=4)
    monkeypatch.setenv("TODAY", "2031-11-30")

    # One more turn.
    team.edit("test_shop.py", 'chat("Hello")', 'chat("Hello", "And tomorrow?")')
    team.run("--respkit-record=new", calls=2, passed=4)
    team.commit()

    # One prompt edit, with a fixed date in it, and a tool at the front.
    team.edit("shop.py", "Be brief.", "Be kind.")
    team.edit("shop.py", 'MODEL = "gpt-5"', 'MODEL = "gpt-5.1"')
    team.edit("shop.py", "2020-05-17", "2020-05-18")
    team.edit("shop.py", '["get_weather"', '["search", "get_weather"')
    text = team.run(failed=4)
    assert text.count("Be kind") == text.count("05-18") == text.count("gpt-5.1") == 1
    assert text.count("+   tools: search, get_weather, refund") == 1
    assert "small shop" not in text and "tool refund" not in text and "This changed in 4 tests" in text
    assert "run `pytest test_shop.py::test_hello 'test_shop.py::test_order[0]' " in text

    # It is approved offline, so the recordings are stale.
    assert "4 stale recordings" in team.run("--snapshot-update", passed=4)
    diff = cli("diff", "--base", "HEAD").stdout
    assert diff.count("Be kind") == 1 and "In 4 files" in diff
    assert "4 stale recordings" in cli("check", "cassettes").stdout

    # A later failure does not blame that edit.
    team.edit("test_shop.py", '"And tomorrow?"', '"And tomorrow?", "Thanks"')
    text = team.run(failed=1, passed=3)
    assert "Thanks" in text and "kind" not in text and "3 stale recordings" in text
    team.run("--respkit-record=new", "-khello", calls=6, passed=1, deselected=3)
    team.run("--respkit-record=new", calls=6, passed=4)
    assert "stale" not in cli("check", "cassettes").stdout
    team.commit()

    # A module and a test are renamed.
    (team.root / "test_shop.py").rename(team.root / "test_store.py")
    team.edit("test_store.py", "test_hello", "test_greeting")
    assert "test_shop/test_hello.json has the same requests" in team.run(failed=4)
    assert "4 cassettes moved" in team.run("--snapshot-update", passed=4)
    assert not (team.root / "cassettes/test_shop").exists()
    diff = cli("diff", "--base", "HEAD").stdout
    assert diff.count("renamed from cassettes/test_shop/") == 4 and len(diff.splitlines()) == 8

    # A value that differs in each run. The failure gives the line, and that line works.
    team.edit(
        "test_store.py", '{order}?")', '{order}? " + shop.uuid.uuid4().hex, metadata={"run": str(shop.uuid.uuid4())})'
    )
    team.run("--respkit-record=new", calls=6, passed=4)
    setting = team.run(failed=3, passed=1).partition("To let it differ, pass `")[2].partition("`")[0]
    assert setting == 'ignore=["metadata.run"], hide=[r"[0-9a-f]{8,}"]'
    team.edit("test_store.py", "mark.respkit", f"mark.respkit({setting})")
    assert "stale" not in team.run("--snapshot-update", passed=4)
    assert "stale" not in cli("check", "cassettes").stdout

    # Azure, behind a host name of its own.
    azure = f"shop.AzureOpenAI(azure_endpoint='{project.upstream.url[:-3]}', api_version='2025-04-01')"
    team.edit("test_store.py", '"Thanks")', f'"Thanks", client={azure})')
    with monkeypatch.context() as patch:
        patch.setenv("AZURE_OPENAI_API_KEY", "0f9e8d7c6b5a49382716f5e4d3c2b1a0")
        team.run("--respkit-record=new", calls=6, passed=4)
    team.run(passed=4)


def test_a_server_that_refuses_the_old_blobs_loses_nothing(project):
    source = """
        @pytest.mark.respkit
        def test_it():
            first = OpenAI().responses.create(model="gpt-5", input="Hi")
            output = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "OUTPUT"}
            OpenAI().responses.create(model="gpt-5", input=[*first.output, output])
    """
    project.write(source)
    project.record().assert_outcomes(passed=1)
    before = project.files()
    project.write(source.replace("OUTPUT", "Another"))
    project.upstream.answer = fixed(error_body("It could not be verified.", "invalid_encrypted_content"), 400)
    result = project.record(mode="new")
    assert "ids or blobs from the old recording" in result.text and "test_it --respkit-record=all`" in result.text
    assert result.ret == 1 and before.items() <= project.files().items()


def test_one_changed_request_of_several_side_by_side(project):
    source = """
        from concurrent.futures import ThreadPoolExecutor

        @pytest.mark.respkit
        def test_it():
            questions = ["One", "Two", "Three"]
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(ask, questions[::-1] if BUG else questions))
    """
    project.upstream.before_chunk = lambda index: index or project.upstream.released.wait(0.2)
    project.write(source)
    project.record().assert_outcomes(passed=1)
    project.write(source.replace("Two", "Zwei"))
    project.record(mode="new").assert_outcomes(passed=1)
    assert len(project.upstream.requests) == 6 + 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BUG", "the other order")
        project.run().assert_outcomes(passed=1)


def test_a_new_test_takes_no_orphan_that_asks_for_other_things(project):
    project.write("@pytest.mark.respkit\ndef test_old(): ask()")
    project.record()
    before = project.files()
    project.write("""
        @pytest.mark.respkit
        def test_new():
            OpenAI().responses.create(**request([{"role": "user", "content": "Weather in Paris?"}]))
    """)
    assert "there is no such cassette. To record it" in project.run("--snapshot-update").text
    assert project.files() == before


def test_a_random_id_that_came_with_an_approved_edit_gets_its_line_too(project):
    source = "import uuid\n@pytest.mark.respkit\ndef test_it(): ask(instructions=f'Be brief.')"
    project.write(source)
    project.record()
    project.write(source.replace("brief.", "brief. Trace {uuid.uuid4()}"))
    project.run("--snapshot-update").assert_outcomes(passed=1)
    assert "To let it differ, pass `hide=" in project.run().text
