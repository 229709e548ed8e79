"""Runs pytest in forks of one process that has imported the slow libraries. A fresh one takes over a second."""

import gc
import importlib
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

_ALREADY_IMPORTED = "-Wignore::pytest.PytestAssertRewriteWarning"
# pytest would rewrite the assertions of each plugin anew in each fork.
_SLOW_TO_IMPORT = (
    *("anyio.pytest_plugin", "pytest_timeout", "syrupy", "syrupy.extensions.amber", "_hypothesis_pytestplugin"),
    *("httpcore2", "hypothesis.strategies", "respkit.plugin.fuzzing"),
)


@contextmanager
def forks():
    """Gives a function like pytester's `runpytest_subprocess`."""
    with subprocess.Popen(
        [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as parent:

        def run(pytester, *args):
            folder, began = pytester.path.parent / f"{pytester.path.name}-run", time.monotonic()
            folder.mkdir(exist_ok=True)
            path = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
            args = [f"--basetemp={folder / 'temp'}", _ALREADY_IMPORTED, *map(str, args)]
            job = [args, os.environ | {"PYTHONPATH": path}, os.getcwd(), str(folder)]
            print(json.dumps(job), file=parent.stdin, flush=True)
            status = int(parent.stdout.readline())
            out, err = ((folder / name).read_text("utf-8") for name in ("1", "2"))
            print(out, err)
            return pytest.RunResult(status, out.splitlines(), err.splitlines(), time.monotonic() - began)

        yield run


def warm_up():
    """The SDK builds its models when it first meets an event."""
    for name in _SLOW_TO_IMPORT:
        importlib.import_module(name)
    import httpx2
    import openai

    from respkit import script
    from respkit.traffic import Request

    answer = script.answer(script.reasoning("A"), "B", script.call("c", d=1), quirks=["keepalive", "unknown_item"])
    response = answer(Request("POST", "https://api.openai.com/v1/responses", json={"stream": True}), 1)
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=response.headers, content=response.body))
    client = openai.OpenAI(api_key="none", http_client=httpx2.Client(transport=transport))
    list(client.responses.create(model="gpt-5", input="Hi", stream=True))


def become_pytest(args, environment, cwd, folder):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:1], sys.argv[1:] = environment["PYTHONPATH"].split(os.pathsep), args
    # A test may write a file again within the second, which a cached module would hide.
    sys.dont_write_bytecode = True
    for descriptor, path, mode in ((0, os.devnull, "r"), (1, Path(folder, "1"), "w"), (2, Path(folder, "2"), "w")):
        with open(path, mode) as file:
            os.dup2(file.fileno(), descriptor)
    sys.exit(pytest.main(args))


if __name__ == "__main__":
    warm_up()
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            become_pytest(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
