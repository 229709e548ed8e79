"""Bugs planted in copies of our parser and client, one at a time. The default budget has to catch each."""

import re
import shutil
from pathlib import Path

import respkit

# The file, the right code and the wrong code.
PARSER = [
    ("sse", 'chunk.replace(b"\\r\\n", b"\\n").replace(b"\\r", b"\\n")', 'chunk.replace(b"\\r\\n", b"\\n")'),
    ("sse", 'if pending and pending[-1].endswith(b"\\n"):', "if False:"),
    ("sse", 'return name, b"\\n".join(data)', 'return name, b"".join(data[-1:])'),
    ("sse", 'data.append(value.removeprefix(b" "))', "data.append(value[1:])"),
    ("sse", "blocks = chunk.split(", 'blocks = chunk.replace("\\u2028".encode(), b"\\n").split('),
    ("sse", "if not isinstance(event, dict):", "if False:"),
    ("grammar", '"response.done": "completed",', ""),
    ("grammar", '"response.incomplete": "incomplete",', ""),
    ("grammar", '"error": "failed",\n    "response.error"', '"error": "completed",\n    "response.error"'),
    ("grammar", 'as_str(part.get("text")) or as_str(part.get("refusal"))', 'as_str(part.get("text"))'),
    ("parser", 'if status in ("failed", "cancelled"):', "if False:"),
    (
        "parser",
        "        if self.done:\n            return turn",
        "        if self.done or turn.items:\n            return turn",
    ),
    ("parser", 'self._settle(dicts(response.get("output")))', 'self._settle(response["output"])'),
    ("parser", 'self._settle(dicts(response.get("output")))', "self._settle([])"),
    ("assembly", "final = self.done or self.terminal", "final = self.terminal or self.done"),
    ("assembly", "final = self.done or self.terminal", "final = self.added or self.done"),
    (
        "assembly",
        "            if slot.terminal is None:\n                slots.insert(position, slot)",
        "            pass",
    ),
    (
        "assembly",
        "(spare[kind].popleft() if spare[kind] else self._open(kind, None, []))",
        "self._open(kind, None, [])",
    ),
    ("assembly", "placed = None if index is None else self._by_index.get(index)", "placed = self.slots[index]"),
    ("turn", "value = as_dict(value).get(key)", "value = value.get(key)"),
    ("turn", "if isinstance(value, int | float) and value > 0 else 0", "if value != 0 else 0"),
    ("turn", "else try_loads(text)", 'else __import__("json").loads(text or "{}")'),
    ("errors", 'fields = payload | as_dict(payload.get("error"))', 'fields = payload["error"]'),
]
CLIENT = [
    (
        "core",
        "if call.partial or turn.stop_reason is not StopReason.tool_use:\n",
        "if call.partial:\n            return functions[call.name]('Par')\n        if False:\n",
    ),
    (
        "core",
        " for call in turn.function_calls if call.output is None}",
        " for call in turn.function_calls}",
        "if not calls or turn.stop_reason is not StopReason.tool_use:",
        "if not calls:",
    ),
    (
        "core",
        " for call in turn.function_calls if call.output is None}",
        " for call in turn.function_calls[:1] if call.output is None}",
    ),
    ("core", "httpx.Timeout(timeout).as_dict()", "httpx.Timeout(None).as_dict()"),
    ("core", "while not parser.done and (chunk", "while (chunk", "broken = error", "raise"),
    (
        "core",
        "if ended.turn.id and not parser.streamed:",
        "if ended.turn.id:",
        "if broken:",
        "ended.turn.status = 'completed'\n            if broken:",
    ),
    ("core", 'body = as_dict(try_loads(b"".join(whole)))', 'body = __import__("json").loads(b"".join(whole) or "{}")'),
]
# Three of the bugs look deliberate on the wire, so the test also states what the client promises.
TESTS = """
    import importlib
    from respkit.script import *

    @pytest.mark.parametrize("copy", COPIES)
    @pytest.mark.respkit(watch=[get_weather], must_pass=["refusal", "cut_text"])
    def test_client(respkit_session, copy):
        calling = answer(reasoning(blob="done"), "Looking.", call("get_weather", city="Paris"))
        respkit_session.script(calling, answer("It is 21 C."))
        protocol = importlib.import_module(f"{copy}.protocol")
        client = importlib.import_module(f"{copy}.client").Client(protocol.Model("gpt-5", encrypted_reasoning=True))
        history = client.run("Weather?", [get_weather])
        if {"refusal", "cut_text"} & set(respkit_session.quirks):
            assert history.answer
        else:
            assert (history.answer, history[1].reasoning[0].encrypted_content) == ("It is 21 C.", "done")
"""


def plant(root, name, package=None, file=None, *changes):
    for each in ("protocol", "client"):
        shutil.copytree(
            Path(respkit.__file__).with_name(each), root / name / each, ignore=shutil.ignore_patterns("*.pyc")
        )
    for path in (root / name).rglob("*.py"):
        source = path.read_text().replace("from respkit.", f"from {name}.")
        if path == root / name / f"{package}/{file}.py":
            for right, wrong in zip(changes[::2], changes[1::2], strict=True):
                assert source.count(right) == 1, right
                source = source.replace(right, wrong)
        path.write_text(source)
    return name


def test_the_default_budget_catches_each(project):
    bugs = [("protocol", *bug) for bug in PARSER] + [("client", *bug) for bug in CLIENT]
    copies = [plant(project.root, f"bug{number}", *bug) for number, bug in enumerate(bugs)]
    project.write(f"\n    COPIES = {[plant(project.root, 'sound'), *copies]}{TESTS}")
    result = project.run("--respkit-fuzz", "--respkit-profile=all", "-rf", "--tb=no")
    caught = set(re.findall(r"FAILED .*\[(\w+)\]", result.text))
    failing_as_recorded = re.findall(r"\[(\w+)\]: not fuzzed", result.text)
    assert (caught, failing_as_recorded) == (set(copies), [])
    assert len(caught) >= 25
