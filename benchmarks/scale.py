"""Time and peak memory at a usual size and at ten times that. Each job runs in a process of its own."""

import os
import subprocess
import sys
import time

from inputs import conversation

from respkit.review.transcript import transcript

TURNS = (20, 200)
SEND = """
import sys, httpx, respkit
def send(url):
    with httpx.Client(timeout=60) as client:
        for exchange in respkit.Cassette.load(sys.argv[1]).exchanges:
            assert client.post(url + "/responses", json=exchange.request.json).status_code == 200
"""
REPLAY = SEND + "with respkit.use_cassette(sys.argv[1]):\n    send('https://api.openai.com/v1')"
RECORD = SEND + "with respkit.use_cassette(sys.argv[1] + '.new', record='all'):\n    send(sys.argv[2])"

SOCKET = """
import json, sys, respkit
from websockets.sync.client import connect
with respkit.use_cassette(sys.argv[1] + ".socket", record=sys.argv[3]):
    with connect(sys.argv[2].replace("http", "ws", 1) + "/responses") as socket:
        for exchange in respkit.Cassette.load(sys.argv[1]).exchanges:
            socket.send(json.dumps({"type": "response.create", **exchange.request.json}))
            assert any('"response.completed"' in message for message in socket)
"""


def start(*args, output=subprocess.DEVNULL):
    return subprocess.Popen([sys.executable, *map(str, args)], stdout=output, stderr=subprocess.DEVNULL, text=True)


def usage(process):
    """CPU seconds and peak megabytes. Linux's own count for a child starts at its parent's size."""
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with open(f"/proc/{process.pid}/status") as status:
            peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
        time.sleep(0.005)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    assert process.returncode == 0, process.args
    return ended[2].ru_utime + ended[2].ru_stime, peak / 1000


def jobs(scratch, turns):
    cassette, path = conversation(turns), scratch / f"scale{turns}.json"
    cassette.save(path)
    traffic = sum(len(each.request.body) + len(each.response.body) for each in cassette.exchanges) / 1e6
    yield "traffic", traffic
    path.with_suffix(".snap").write_text(transcript(cassette.exchanges))
    yield "replay, with checks and snapshot", usage(start("-c", REPLAY, path))
    server = start("-m", "respkit", "serve", path, output=subprocess.PIPE)
    url = server.stdout.readline().strip().partition("=")[2]
    yield "record", usage(start("-c", RECORD, path, url))
    yield "record on a WebSocket", usage(start("-c", SOCKET, path, url, "all"))
    server.terminate()
    yield "serve both", usage(server)
    yield "replay on a WebSocket", usage(start("-c", SOCKET, path, url, "none"))
    yield "show, with an HTML report", usage(start("-m", "respkit", "show", path, "--report", scratch / "scale.html"))
    yield "check", usage(start("-m", "respkit", "check", path))
    yield "diff", usage(start("-m", "respkit", "diff", path, path))
    yield "convert to vcrpy", usage(start("-m", "respkit", "convert", path, path.with_suffix(".yaml")))
    yield (
        "convert from vcrpy",
        usage(start("-m", "respkit", "convert", path.with_suffix(".yaml"), scratch / f"back{turns}")),
    )


def table(scratch):
    small, large = (dict(jobs(scratch, turns)) for turns in TURNS)
    yield [
        "job",
        *(
            f"{turns} turns, {each.pop('traffic'):.1f} MB of traffic"
            for turns, each in zip(TURNS, (small, large), strict=True)
        ),
    ]
    yield ["---"] * 3
    for job in small:
        yield [job, *(f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (small[job], large[job]))]
