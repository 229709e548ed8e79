"""Fuzzes the clients that are programs, with `respkit fuzz`, on a scripted cassette."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from respkit import Cassette
from respkit.fuzz.results import FuzzResult
from respkit.script import answer, call, reasoning, text
from respkit.traffic import Exchange, Request

HERE = Path(__file__).parent
QUESTION = "What is the capital of PotatoLand?"
CODEX = [
    str(HERE / "node_modules/.bin/codex"),
    *("exec", "--strict-config", "--skip-git-repo-check", "--ephemeral", "-s", "read-only"),
    *("-c", "model_providers.respkit.base_url={base_url}", QUESTION),
]
CAPITAL = call("get_capital", country="PotatoLand")
PROGRAMS = {
    "codex": (CODEX, call("exec_command", cmd="echo Potato City")),
    "openai_node": (["node", str(HERE / "openai_node.mjs")], CAPITAL),
    "vercel_ai": (["node", str(HERE / "vercel_ai.mjs")], CAPITAL),
}


def conversation(tool_call):
    def exchange(number, history, *items):
        request = Request("POST", "https://api.openai.com/v1/responses", json={"model": "gpt-5.5", "input": history})
        return Exchange(request, answer(*items)(request, number))

    history = [{"role": "user", "content": QUESTION}]
    first = exchange(1, history, reasoning(), text("I\u2019ll look that up.", phase="commentary"), tool_call)
    output = {"type": "function_call_output", "call_id": first.turn.function_calls[0].call_id, "output": "Potato City"}
    said = text("The capital of PotatoLand is Potato City.", phase="final_answer")
    return Cassette([first, exchange(2, [*history, *first.turn.items, output], said)], scripted=True)


def fuzz(name, *flags):
    command, tool_call = PROGRAMS[name]
    with TemporaryDirectory() as folder:
        conversation(tool_call).save(cassette := Path(folder, "capital.json"))
        shutil.copy(HERE / "codex.toml", Path(folder, "config.toml"))
        flags = "--profile=all", "--examples=0", "--timeout=15", "--jobs=3", *flags
        respkit = [sys.executable, "-m", "respkit", "fuzz", cassette, *flags, "--", *command]
        environment = os.environ | {"CODEX_HOME": folder}
        return subprocess.run(respkit, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True).stdout


def result(name):
    return msgspec.json.decode(fuzz(name, "--json"), type=FuzzResult)


if __name__ == "__main__":
    print(fuzz(*sys.argv[1:]))
