"""Times several runs of pytest in turns, a few tests at a time, so that a machine's slow spells fall on all alike."""

import os
import statistics
import subprocess
from contextlib import ExitStack

_TESTS_A_TURN = 10
_CONFTEST = f"""
import os, time
orders, reports = (int(each) for each in os.environ["TURNS"].split())
done = []

def pytest_runtest_logfinish():
    done.append(time.process_time())
    if len(done) % {_TESTS_A_TURN} == 1:
        os.write(reports, b"waiting\\n")
        os.read(orders, 1)

def pytest_unconfigure():
    os.write(reports, b"%f\\n" % ((time.process_time() - done[0]) / (len(done) - 1)))
"""


def milliseconds_a_test(runs, rounds=7):
    """Each run is the keywords of a `Popen`. It is the CPU time after the first test, which pays for imports."""
    for run in runs:
        (run["cwd"] / "conftest.py").write_text(_CONFTEST)
    seconds = [_one_round(runs) for _ in range(rounds)]
    return [1000 * statistics.median(each) for each in zip(*seconds, strict=True)]


def _one_round(runs):
    with ExitStack() as stack:
        players = [_start(run, stack) for run in runs]
        said = ["waiting\n"]
        while "waiting\n" in said:
            said = [_take_turn(orders, reports) for _, orders, reports in players]
        for process, _, _ in players:
            assert process.wait() == 0, process.args
        return list(map(float, said))


def _start(run, stack):
    """Returns when it has run its first test."""
    (their_orders, orders), (reports, their_reports) = os.pipe(), os.pipe()
    theirs = their_orders, their_reports
    keywords = run | {"env": run["env"] | {"TURNS": f"{their_orders} {their_reports}"}}
    process = stack.enter_context(subprocess.Popen(**keywords, pass_fds=theirs, stdout=subprocess.DEVNULL))
    # Two cores may differ in speed.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(process.pid, {min(os.sched_getaffinity(0))})
    for each in theirs:
        os.close(each)
    orders = stack.enter_context(os.fdopen(orders, "wb", buffering=0))
    reports = stack.enter_context(os.fdopen(reports))
    assert reports.readline(), run["args"]
    return process, orders, reports


def _take_turn(orders, reports):
    orders.write(b"!")
    return reports.readline()
