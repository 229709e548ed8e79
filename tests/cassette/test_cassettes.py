import gzip
import json
import random
import signal
import subprocess
import sys
import time
import zlib
from compression import zstd

import brotli
import httpx
import pytest
import vcr
import yaml
from helpers import URL, exchange, tool_loop
from hypothesis import given, settings
from hypothesis import strategies as st
from odd_values import anything, mutate

from respkit import Cassette, CassetteError, script
from respkit.protocol import sse
from respkit.traffic import Exchange, Request, Response

posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits and signals")


def test_each_corpus_body_survives_byte_for_byte(conversations, path):
    scrubbed = 0
    for rows in conversations:
        cassette = Cassette([row["exchange"] for row in rows])
        path.write_bytes(cassette.encode())
        assert Cassette.load(path).exchanges == cassette.exchanges
        for before, after in zip(cassette.exchanges, cassette.scrubbed().exchanges, strict=True):
            if after.response.body != before.response.body:
                scrubbed += 1
                assert b'"REDACTED' in after.response.body
                assert after.turn.items == before.turn.items
    assert scrubbed < 60


@given(st.lists(st.binary() | st.sampled_from([b"event: a\n", b'data: {"type":"a"}', b"\n\n", b"\r\n", b"{}", b" "])))
def test_any_body_survives(tmp_path_factory, pieces):
    path, body = tmp_path_factory.getbasetemp() / "any.json", b"".join(pieces)
    Cassette([Exchange(Request("PUT", URL, content=body), Response.from_body(200, {}, body))]).save(path)
    (loaded,) = Cassette.load(path).exchanges
    assert (loaded.request.body, loaded.response.body) == (body, body)


def test_the_file_says_what_it_is_and_has_one_event_a_line(path):
    Cassette(tool_loop(2)).save(path)
    stored = json.loads(path.read_text())
    assert (stored["respkit"], stored["hosts"], stored["models"]) == (2, ["api.openai.com"], ["gpt-5"])
    lines = [line for line in path.read_text().splitlines() if '"sequence_number"' in line]
    assert len(lines) == sum(len(each["response"]["events"]) for each in stored["exchanges"])
    Cassette(tool_loop(2), scripted=True).save(path)
    assert Cassette.load(path).scripted


def test_size_grows_in_line_with_the_turns(path):
    sizes = []
    for turns in (10, 100):
        exchanges = tool_loop(turns)
        Cassette(exchanges).save(path)
        assert Cassette.load(path).exchanges == exchanges
        sizes.append(path.stat().st_size)
    assert sizes[1] < 12 * sizes[0]


def test_a_sliding_window_is_stored_once(path):
    items = [{"role": "user", "content": f"unique {number}"} for number in range(9)]
    exchanges = [exchange({"input": [items[0], *items[start : start + 3]]}, "Hi") for start in range(1, 7)]
    Cassette(exchanges).save(path)
    assert path.read_text().count("unique") == 9
    assert Cassette.load(path).exchanges == exchanges


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: json.dumps(json.loads(data), indent=2, sort_keys=True).encode(),
        lambda data: json.dumps(json.loads(data), separators=(",", ":")).encode(),
        lambda data: data.rstrip(),
    ],
    ids=["crlf", "cr", "bom", "sorted and indented", "minified", "no final newline"],
)
def test_a_file_as_tools_save_it_replays_the_same_events(path, resave):
    exchanges = [*tool_loop(3), exchange({"stream": False}, "Héllo"), exchange({}, "Hi", quirks=["crlf"])]
    Cassette(exchanges).save(path)
    path.write_bytes(resave(path.read_bytes()))
    for before, after in zip(exchanges, Cassette.load(path).exchanges, strict=True):
        assert (after.request, after.turn) == (before.request, before.turn)
        assert sse.events(after.response.body) == sse.events(before.response.body)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "the file is empty"),
        (lambda data: data[:900], "damaged.*truncated.*git checkout"),
        (lambda data: data.replace(b'"respkit": 2', b'"respkit": 3, "x": 1'), "format 3.*pip install --upgrade"),
        (lambda data: b'{"respkit": 7}', "format 7"),
        (lambda data: data.replace(b' "hosts"', b'<<<<<<< HEAD\n "hosts"'), "merge conflict at line 4"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer.*git lfs pull"),
        (lambda data: data.replace(b'"status": 200', b'"status": "ok"'), r"exchanges\[0\].response.status"),
        (lambda data: data.replace(b"request 1, items 0-0", b"request 1, items 0-9"), "items that are not there"),
        (lambda data: data.replace(b"charset=utf-8", b"\\r\\nSet-Cookie: a"), "headers"),
        (lambda data: b'{"name": "package"}', "no cassette"),
    ],
)
def test_a_bad_file_gets_one_clear_error_and_is_left_alone(path, spoil, cause):
    Cassette(tool_loop(2)).save(path)
    path.write_bytes(spoiled := spoil(path.read_bytes()))
    with pytest.raises(CassetteError, match=f"cassette.json.*{cause}"):
        Cassette.load(path)
    assert path.read_bytes() == spoiled


def test_loading_runs_no_code(tmp_path):
    path, marker = tmp_path / "c.yaml", tmp_path / "ran"
    path.write_text(f"interactions: !!python/object/apply:os.mkdir [{marker}]")
    with pytest.raises(CassetteError, match="python/object"):
        Cassette.load(path)
    assert not marker.exists()


SEEDS = [json.dumps(yaml.safe_load(Cassette(tool_loop(2)).encode(suffix))) for suffix in (".json", ".yaml")]
mutants = st.builds(
    lambda seed, steps, new: json.dumps(mutate(json.loads(seed), steps, new)).encode(),
    st.sampled_from(SEEDS),
    st.lists(st.integers(-2, 9), max_size=8),
    anything,
)
yaml_bits = st.sampled_from(
    [b"interactions:", b"\n- ", b"&a ", b"*a", b"!!int x", b"!!binary ", b"[", b"{", b"2020-13-45", b"? "]
)


@settings(max_examples=400)
@given(st.binary() | mutants | st.lists(yaml_bits).map(b"".join))
def test_the_loaders_raise_only_our_own_error(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_bytes(data)
    try:
        cassette = Cassette.load(path)
    except CassetteError as error:
        assert "fuzzed.json" in str(error)
    else:
        assert cassette.scrubbed().encode().startswith(b"{")


def test_a_20_mb_image_event_works(path):
    image = {"type": "image_generation_call", "result": "QUJD" * 5_000_000}
    Cassette([exchange({}, image)]).save(path)
    assert Cassette.load(path).exchanges[0].turn.items[0]["result"] == image["result"]


def vcr_file(body, encoding):
    response = {"status": {"code": 200}, "headers": {"Content-Encoding": [encoding]}, "body": {"string": body}}
    return yaml.safe_dump({"interactions": [{"request": {"method": "GET", "uri": URL}, "response": response}]}).encode()


def zip_bomb():
    packer = zlib.compressobj(1, wbits=31)
    return vcr_file(b"".join(packer.compress(bytes(2**20)) for _ in range(600)) + packer.flush(), "gzip")


def repeat_bomb():
    requests = [{"json": {"input": [{"x": "y" * 1000}]}}]
    for number in range(1, 40):
        requests.append(
            {"repeats": ["input"], "json": {"input": [f"request {number}, items 0-{2 ** min(number - 1, 28) - 1}"] * 2}}
        )
    exchanges = [{"request": {"method": "POST", "url": URL} | each, "response": {"status": 200}} for each in requests]
    return json.dumps({"respkit": 1, "exchanges": exchanges}).encode()


BOMBS = {
    "gzip": (zip_bomb, "decompressed content is over the limit"),
    "repeats": (repeat_bomb, "expand past the limit"),
    "aliases": (
        lambda: b"interactions:\n- &a0 [x]\n" + b"".join(b"- &a%d [*a%d,*a%d]\n" % (n + 1, n, n) for n in range(60)),
        "expanded content is over the limit",
    ),
    "yaml nesting": (lambda: b"interactions: " + b"[" * 10**6, "nest"),
    "json nesting": (lambda: b'{"respkit":1,"x":' + b"[" * 10**6, "nested"),
    "size": (None, "over the limit of 256 MiB"),
}


@posix
@pytest.mark.parametrize("name", BOMBS)
def test_past_a_limit_the_refusal_fits_in_little_memory_and_time(path, name):
    make, cause = BOMBS[name]
    with path.open("wb") as file:
        file.write(make()) if make else file.truncate(2**33)
    limits = "import resource as r; r.setrlimit(r.RLIMIT_AS, (2**30,) * 2); r.setrlimit(r.RLIMIT_CPU, (10, 10))"
    code = f"{limits}; from respkit.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "show", path], capture_output=True, text=True)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


RECORDER = """
import httpx, itertools, sys
from respkit import use_cassette
client = httpx.Client()
for number in itertools.count():
    with use_cassette(sys.argv[1], record="all"):
        client.post(sys.argv[2] + "/responses", json={"input": f"{number} " * 5000})
    number or print(flush=True)
"""


@posix
def test_a_recorder_killed_at_a_random_moment_leaves_both_files_whole(path, upstream):
    def assert_whole():
        assert Cassette.load(path).exchanges[0].turn.items[0]["result"] == image["result"]
        assert path.with_suffix(".snap").read_text().endswith("stop: image_generation_call\n")

    image = {"type": "image_generation_call", "result": "QUJD" * 200_000}
    upstream.script(script.answer(image))
    path.with_suffix(".snap").touch()
    moments = random.Random(0)
    for _ in range(6):
        command = [sys.executable, "-c", RECORDER, path, upstream.url]
        recorder = subprocess.Popen(command, stdout=subprocess.PIPE)
        recorder.stdout.readline()
        until = time.monotonic() + moments.uniform(0.02, 0.3)
        while time.monotonic() < until:
            assert_whole()
        recorder.kill()
        assert recorder.wait() == -signal.SIGKILL
        recorder.stdout.close()
        assert_whole()


def test_all_corpus_cassettes_convert_both_ways(corpus_dir, tmp_path, cli):
    source = corpus_dir / "vcrpy"
    assert "Converted 87, failed 0" in cli("convert", source, tmp_path / "ours").output
    assert "Converted 87, failed 0" in cli("convert", tmp_path / "ours", tmp_path / "back", "--to", "vcrpy").output
    for file in source.rglob("*.yaml"):
        name = file.relative_to(source)
        files = [file, (tmp_path / "ours" / name).with_suffix(".json"), tmp_path / "back" / name]
        first, *others = ([(e.response.status, e.turn) for e in Cassette.load(each).exchanges] for each in files)
        assert others == [first, first]
        assert any(turn.items or status != 200 for status, turn in first), file
        assert all(b"PLANTED-SECRET" not in each.read_bytes() for each in files[1:])
        assert len(vcr.cassette.Cassette.load(path=str(files[2]))) == len(first)


def test_stock_vcrpy_plays_a_converted_cassette(tmp_path, path, cli):

    sample = exchange({}, "Héllo 😀 ")
    Cassette([sample]).save(path)
    assert cli("convert", path, tmp_path / "c.yaml").exit_code == 0
    with vcr.use_cassette(str(tmp_path / "c.yaml"), record_mode="none"):
        assert httpx.post(URL, json=sample.request.json).content == sample.response.body


def test_cassetters_yaml_is_read(tmp_path, upstream):
    cassetter = pytest.importorskip("cassetter")

    upstream.script(script.answer("Hi"), script.answer("Hi"), lambda *_: Response(200, {}, [b"\xff\x00"]))
    with cassetter.use_cassette(str(tmp_path / "c.yaml"), record_mode="all"):
        for streamed in (True, False, False):
            httpx.post(f"{upstream.url}/responses", json={"stream": streamed})
    first, second, third = Cassette.load(tmp_path / "c.yaml").exchanges
    assert (first.turn.text, first.request.json, second.turn.text) == ("Hi", {"stream": True}, "Hi")
    assert third.response.body == b"\xff\x00"


@pytest.mark.parametrize(("encoding", "library"), [("gzip", gzip), ("deflate", zlib), ("br", brotli), ("zstd", zstd)])
def test_a_compressed_body_is_read_and_a_damaged_one_is_named(tmp_path, encoding, library):
    source = tmp_path / "a.yaml"
    source.write_bytes(vcr_file(library.compress(b'{"output":[]}'), encoding))
    assert Cassette.load(source).exchanges[0].response.body == b'{"output":[]}'
    source.write_bytes(vcr_file(b"\xff" * 20, encoding))
    with pytest.raises(CassetteError, match=f"a {encoding} body is damaged"):
        Cassette.load(source)


def test_convert_leaves_sources_and_existing_files_alone(tmp_path, cli):
    source = tmp_path / "a.yaml"
    source.write_bytes(before := vcr_file(gzip.compress(b'{"output":[]}'), "gzip"))
    (tmp_path / "b.yaml").write_text("interactions: [")
    (tmp_path / "compose.yaml").write_text("services: {}")
    result = cli("convert", tmp_path)
    assert (result.exit_code, "Converted 1, failed 1" in result.output, "b.yaml" in result.output) == (2, True, True)
    assert "in the way" in cli("convert", source).output
    assert "in the way" in cli("convert", source, source, "--force").output
    assert cli("convert", source, "--force").exit_code == 0
    assert source.read_bytes() == before
